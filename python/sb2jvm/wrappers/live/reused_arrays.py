"""Finds a frame stack whose frames are all one array, because the environment overwrites that array at each step."""

import ast
from collections import deque
from collections.abc import Sequence
from types import FunctionType

import numpy as np

from sb2jvm.wrappers.live.live_spaces import GymEnv
from sb2jvm.wrappers.live.source_finding import syntax_nodes
from sb2jvm.wrappers.live.values import arrays_of


def find_reused_array(wrapper: GymEnv, inner_envs: Sequence[GymEnv]) -> str:
    """Returns the name of an array, of an inner environment or its parts, that is kept as several frames, or ""."""
    for frames in vars(wrapper).values():
        if not isinstance(frames, deque) or len(frames) < 2:
            continue
        pairs = zip(arrays_of(frames[-1]), arrays_of(frames[-2]), strict=False)
        repeated = [newest for newest, older in pairs if np.may_share_memory(newest, older)]
        held = [value for env in inner_envs for value in vars(env).values() if type(value).__dictoffset__]
        for owner in [*inner_envs, *held] if repeated else []:
            for name, value in vars(owner).items():
                is_kept = isinstance(value, np.ndarray) and any(np.may_share_memory(value, each) for each in repeated)
                # A reset repeats the first frame too, so the repetition alone shows nothing.
                if is_kept and _is_overwritten_in_place(owner, name):
                    return name
    return ""


def _is_overwritten_in_place(owner: object, name: str) -> bool:
    """Returns whether a method changes the array `self.<name>` without first making it a new array."""
    methods = [each for kind in type(owner).__mro__ for each in vars(kind).values() if isinstance(each, FunctionType)]
    for method in methods:
        nodes = syntax_nodes(method) if name in method.__code__.co_names and method.__name__ != "reset" else []
        assigned = [target for node in nodes if isinstance(node, ast.Assign) for target in node.targets]
        changed: list[ast.expr] = [node.target for node in nodes if isinstance(node, ast.AugAssign)]
        changed += [node.value for node in [*assigned, *changed] if isinstance(node, ast.Subscript)]
        if f"self.{name}" in map(ast.unparse, changed) and f"self.{name}" not in map(ast.unparse, assigned):
            return True
    return False
