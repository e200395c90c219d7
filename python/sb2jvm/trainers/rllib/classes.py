"""Inspects a pickled RLlib policy class, to tell whether the user's code takes part in choosing actions."""

import re
from collections.abc import Iterator
from typing import Any

from sb2jvm.loading.pickled_objects import PickledName, PickledObject, class_name, full_name

# Code in ray.rllib.examples counts as the user's, except the critic mixin that MARLlib's HAPPO takes from there.
_LIBRARY_MODULE_PATTERN = re.compile(r"marllib\.|ray\.rllib\.(?!examples\.)|ray\.rllib\.examples\.centralized_critic\.")
_STDLIB_AND_NUMPY_MODULES = ("builtins", "abc", "typing", "copy", "collections", "logging", "numpy")
# Tune's params.json stores a class as its repr.
_CLASS_REPR_PATTERN = re.compile(r"<class '(.*)'>")

# These Policy methods, and arguments of RLlib's policy templates, take part in choosing the action.
_ACTING_METHODS = (
    "compute_actions",
    "compute_actions_from_input_dict",
    "compute_single_action",
    "_compute_action_helper",
    "_compute_actions_helper",
    "_build_compute_actions",
    "_create_exploration",
    "_init_model_and_dist_class",
    "extra_compute_action_feed_dict",
    "get_initial_state",
    "make_model",
    "make_model_and_action_dist",
    "make_rl_module",
    "action_sampler_fn",
    "action_distribution_fn",
)
_INIT_METHOD_AND_HOOK_NAMES = ("__init__", "before_init", "before_loss_init", "_after_loss_init", "after_init")
# A policy's constructor can choose the model or the action distribution through these attributes and arguments.
_ACTION_AFFECTING_NAMES = frozenset(
    {
        *_ACTING_METHODS,
        *("model", "existing_model", "custom_model", "model_gpu_towers", "ModelCatalog"),
        *("dist_class", "action_distribution_class", "custom_action_dist", "exploration"),
        *("agent_connectors", "action_connectors", "normalize_actions", "clip_actions", "setattr", "__dict__"),
    }
)


def is_instance_of_ray_class(value: object, *names: str) -> bool:
    return any(kind.__module__.startswith("ray.") and kind.__name__ in names for kind in type(value).__mro__)


def is_defined_by_rllib_or_marllib(value: object) -> bool:
    """Returns whether a class or function is RLlib's or MARLlib's own. RLlib saves some of its own as a bare name."""
    if isinstance(value, PickledObject):
        return any(
            _LIBRARY_MODULE_PATTERN.match(f"{part.get('__module__')}.") for part in _dicts_in_pickled_state(value)
        )
    if isinstance(value, str):
        as_text = _CLASS_REPR_PATTERN.fullmatch(value)
        return not as_text or bool(_LIBRARY_MODULE_PATTERN.match(as_text[1]))
    return isinstance(value, PickledName) and bool(_LIBRARY_MODULE_PATTERN.match(value.path))


def class_and_bases(maker: object) -> list[object]:
    """Returns a pickled class and its base classes, as far as the pickle holds their definitions."""
    found = [maker]
    for each in found:
        if isinstance(each, PickledObject) and len(each.args) > 2 and isinstance(each.args[2], tuple):
            found += [base for base in each.args[2] if base not in found]
    return found


def has_user_code(maker: object) -> bool:
    """Returns whether the user's code has any part in a policy class, even if only in training."""
    for each in class_and_bases(maker):
        if _is_user_code_saved_by_name(each) or (
            isinstance(each, PickledObject) and not is_defined_by_rllib_or_marllib(each)
        ):
            return True
    return any(_user_defined_members(maker, (*_ACTING_METHODS, *_INIT_METHOD_AND_HOOK_NAMES)))


def user_acting_method(maker: object) -> str | None:
    """Returns the name of a policy method or template argument through which the user's code chooses actions."""
    return next((name for name, _ in _user_defined_members(maker, _ACTING_METHODS)), None)


def reason_to_suspect_user_code(maker: object) -> str | None:
    """Returns why a policy class may act differently from RLlib's own, if the files cannot rule that out."""
    for each in class_and_bases(maker):
        if _is_user_code_saved_by_name(each):
            return f"Only the name of the policy class {full_name(each)} is saved"
    for name, function in _user_defined_members(maker, _INIT_METHOD_AND_HOOK_NAMES):
        if _may_choose_model_or_distribution(function, maker):
            return f"The {name} of the policy class {class_name(maker)} may choose the model or the distribution"
    return None


def walk_pickled_values(value: object) -> Iterator[object]:
    """Yields each container, pickled object and global name inside a pickled value once."""
    pending, seen = [value], set()
    while pending:
        each = pending.pop()
        if id(each) in seen or not isinstance(
            each, PickledObject | PickledName | dict | list | tuple | set | frozenset
        ):
            continue
        seen.add(id(each))
        yield each
        if isinstance(each, PickledObject):
            pending += [each.maker, each.args, each.kwargs, each.state]
        elif isinstance(each, dict):
            pending += each.values()
        elif not isinstance(each, PickledName):
            pending += each


def _is_user_code_saved_by_name(value: object) -> bool:
    """Returns whether a value is a class or function of the user's that was pickled by name, without its code."""
    if isinstance(value, PickledName) and value.module.partition(".")[0] in _STDLIB_AND_NUMPY_MODULES:
        return False
    return isinstance(value, PickledName | str) and not is_defined_by_rllib_or_marllib(value)


def _user_defined_members(maker: object, names: tuple[str, ...]) -> Iterator[tuple[str, object]]:
    """Yields the methods and template arguments of a policy class that have one of `names` and are the user's."""
    for each in class_and_bases(maker):
        if not isinstance(each, PickledObject):
            continue
        for members in (
            _policy_template_arguments(each) if is_defined_by_rllib_or_marllib(each) else _dicts_in_pickled_state(each)
        ):
            for name in names:
                if members.get(name) is not None and not is_defined_by_rllib_or_marllib(members[name]):
                    yield name, members[name]


def _may_choose_model_or_distribution(constructor: object, maker: object) -> bool:
    """Returns whether a constructor, or any code that it calls, mentions a name that can affect the action."""
    pending, seen = [constructor], set()
    while pending:
        function = pending.pop()
        if _is_user_code_saved_by_name(function) and isinstance(function, PickledName):
            return True
        if not isinstance(function, PickledObject) or is_defined_by_rllib_or_marllib(function) or id(function) in seen:
            continue
        seen.add(id(function))
        # A pickled code object keeps its names and constants in tuples, in every version of Python.
        tuples = [each for each in walk_pickled_values(function.args[:1]) if isinstance(each, tuple)]
        words = {word for each in tuples for word in each if isinstance(word, str)}
        if words & _ACTION_AFFECTING_NAMES:
            return True
        pending += [method for _, method in _user_defined_members(maker, tuple(words))]
        for part in _dicts_in_pickled_state(function):
            pending += (part.get("__globals__") or part.get("globals") or {}).values()
    return False


def _dicts_in_pickled_state(record: PickledObject) -> list[dict[str, Any]]:
    parts = record.state if isinstance(record.state, tuple) else (record.state,)
    return [part for part in parts if isinstance(part, dict)]


def _policy_template_arguments(built: PickledObject) -> list[dict[str, Any]]:
    """Returns the arguments of the RLlib template that built a policy class, from the closure of with_updates."""
    closures = [part.get("with_updates") for part in _dicts_in_pickled_state(built)]
    return [each for each in walk_pickled_values(closures) if isinstance(each, dict) and "loss_fn" in each]
