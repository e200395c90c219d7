"""Finds a frame stack or a delay that keeps the environment's own array, which a later step then changes."""

import ast
from collections import deque
from collections.abc import Sequence
from types import FunctionType

import numpy as np

from sb2jvm.wrappers.live.live_spaces import GymEnv
from sb2jvm.wrappers.live.source_finding import syntax_nodes
from sb2jvm.wrappers.live.values import arrays_of
from sb2jvm.wrappers.live.variables import attributes_of


def find_reused_array(wrapper: GymEnv, inner_envs: Sequence[GymEnv]) -> str:
    """Returns the name of a changing array that a library wrapper keeps as a frame, or "" if there is none.

    The search covers the attributes of the inner environments, and of the objects that those hold.
    """
    queues = [value for value in vars(wrapper).values() if isinstance(value, deque) and value]
    newest = [array for frames in queues for array in arrays_of(frames[-1])]
    if not newest:
        return ""
    held = [value for env in inner_envs for value in vars(env).values()]
    for owner in [*inner_envs, *held]:
        for name, value in attributes_of(owner).items():
            is_kept = isinstance(value, np.ndarray) and any(np.may_share_memory(value, frame) for frame in newest)
            if is_kept and any(_changes_before_replacing(method, name) for method in _methods_in_steps(owner)):
                return name
    return ""


def _methods_in_steps(owner: object) -> list[FunctionType]:
    methods = [each for kind in type(owner).__mro__ for each in vars(kind).values() if isinstance(each, FunctionType)]
    return [method for method in methods if method.__name__ != "reset"]


def _changes_before_replacing(method: FunctionType, name: str) -> bool:
    """Returns whether a method changes the array `self.<name>` in place, before it makes that a new array."""
    code = method.__code__
    if name not in code.co_names or not code.co_argcount:
        return False
    nodes = syntax_nodes(method)
    statements = [node for node in nodes if isinstance(node, ast.Assign | ast.AugAssign | ast.keyword)]
    aliases = {f"{code.co_varnames[0]}.{name}"}
    for node in sorted(statements, key=lambda each: (each.end_lineno, each.end_col_offset)):
        match node:
            case (
                ast.AugAssign(ast.Subscript(changed) | changed)
                | ast.keyword("out", changed)
                | ast.Assign([ast.Subscript(changed)])
            ):
                if ast.unparse(changed) in aliases:
                    return True
            case ast.Assign(targets, value) if ast.unparse(value) in aliases:
                aliases.update(map(ast.unparse, targets))
            case ast.Assign(targets):
                aliases.difference_update(map(ast.unparse, targets))
    return False
