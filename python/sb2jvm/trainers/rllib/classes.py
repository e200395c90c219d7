"""What a pickled policy class shows: whose it is, and whether the user's code takes part in acting."""

import re
from collections.abc import Iterator
from typing import Any

from sb2jvm.loading.pickled_objects import Global, PickledObject, class_name, full_name

# Ray's examples are users' code in all but their place. MARLlib's HAPPO takes a mixin for its critic from one.
_STOCK_MODULES = re.compile(r"marllib\.|ray\.rllib\.(?!examples\.)|ray\.rllib\.examples\.centralized_critic\.")
_PYTHON_MODULES = ("builtins", "abc", "typing", "copy", "collections", "logging", "numpy")
# params.json holds a class as its repr.
_CLASS_AS_TEXT = re.compile(r"<class '(.*)'>")

# These methods of a Policy, and arguments of the templates that build one, take part in choosing the action.
_ACTING = (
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
_CONSTRUCTORS = ("__init__", "before_init", "before_loss_init", "_after_loss_init", "after_init")
# The attributes and arguments through which a constructor can choose the model or the action distribution.
_CHOICES = frozenset(
    {
        *_ACTING,
        *("model", "existing_model", "custom_model", "model_gpu_towers", "ModelCatalog"),
        *("dist_class", "action_distribution_class", "custom_action_dist", "exploration"),
        *("agent_connectors", "action_connectors", "normalize_actions", "clip_actions", "setattr", "__dict__"),
    }
)


def is_stock(value: Any) -> bool:
    """Whether a class or function is RLlib's or MARLlib's own. RLlib saves some of its own as a bare name."""
    if isinstance(value, PickledObject):
        return any(_STOCK_MODULES.match(f"{part.get('__module__')}.") for part in _own_dicts(value))
    if isinstance(value, str):
        as_text = _CLASS_AS_TEXT.fullmatch(value)
        return not as_text or bool(_STOCK_MODULES.match(as_text[1]))
    return isinstance(value, Global) and bool(_STOCK_MODULES.match(value.path))


def lineage(maker: Any) -> list[Any]:
    """A class and its ancestors, as far as they are saved with their code."""
    found = [maker]
    for each in found:
        if isinstance(each, PickledObject) and len(each.args) > 2 and isinstance(each.args[2], tuple):
            found += [base for base in each.args[2] if base not in found]
    return found


def is_users(maker: Any) -> bool:
    """Whether the user's code has any part in a policy class, be it only in training."""
    if any(_is_users_name(each) for each in lineage(maker)):
        return True
    if any(isinstance(each, PickledObject) and not is_stock(each) for each in lineage(maker)):
        return True
    return any(_users_members(maker, (*_ACTING, *_CONSTRUCTORS)))


def acting_override(maker: Any) -> str | None:
    """The name of a method or template argument through which the user's code chooses actions."""
    return next((name for name, _ in _users_members(maker, _ACTING)), None)


def doubt(maker: Any) -> str | None:
    """Why a policy class may act otherwise than a stock one, where the files cannot tell whether it does."""
    for each in lineage(maker):
        if _is_users_name(each):
            return f"Only the name of the policy class {full_name(each)} is saved"
    for name, function in _users_members(maker, _CONSTRUCTORS):
        if _may_choose(function, maker):
            return f"The {name} of the policy class {class_name(maker)} may choose the model or the distribution"
    return None


def reachable(value: Any) -> Iterator[Any]:
    """Every container, record and global inside a pickled value, once."""
    pending, seen = [value], set()
    while pending:
        each = pending.pop()
        if id(each) in seen or not isinstance(each, PickledObject | Global | dict | list | tuple | set | frozenset):
            continue
        seen.add(id(each))
        yield each
        if isinstance(each, PickledObject):
            pending += [each.maker, each.args, each.kwargs, each.state]
        elif isinstance(each, dict):
            pending += each.values()
        elif not isinstance(each, Global):
            pending += each


def _is_users_name(value: Any) -> bool:
    """Whether this is a class or function of the user's own, saved without its code."""
    if isinstance(value, Global) and value.module.partition(".")[0] in _PYTHON_MODULES:
        return False
    return isinstance(value, Global | str) and not is_stock(value)


def _users_members(maker: Any, names: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """The user's own methods and template arguments of these names."""
    for each in lineage(maker):
        if not isinstance(each, PickledObject):
            continue
        for members in _template_arguments(each) if is_stock(each) else _own_dicts(each):
            for name in names:
                if members.get(name) is not None and not is_stock(members[name]):
                    yield name, members[name]


def _may_choose(constructor: Any, maker: Any) -> bool:
    """Whether a constructor names what decides the action, itself or in the functions and methods that it calls."""
    pending, seen = [constructor], set()
    while pending:
        function = pending.pop()
        if _is_users_name(function) and isinstance(function, Global):
            return True
        if not isinstance(function, PickledObject) or is_stock(function) or id(function) in seen:
            continue
        seen.add(id(function))
        # A code object holds its names and its constants in tuples, in every version of Python.
        tuples = [each for each in reachable(function.args[:1]) if isinstance(each, tuple)]
        words = {word for each in tuples for word in each if isinstance(word, str)}
        if words & _CHOICES:
            return True
        pending += [method for _, method in _users_members(maker, tuple(words))]
        for part in _own_dicts(function):
            pending += (part.get("__globals__") or part.get("globals") or {}).values()
    return False


def _own_dicts(record: PickledObject) -> list[dict[str, Any]]:
    parts = record.state if isinstance(record.state, tuple) else (record.state,)
    return [part for part in parts if isinstance(part, dict)]


def _template_arguments(built: PickledObject) -> list[dict[str, Any]]:
    """The arguments of the template that built a policy class, which keeps them in the closure of with_updates."""
    closures = [part.get("with_updates") for part in _own_dicts(built)]
    return [each for each in reachable(closures) if isinstance(each, dict) and "loss_fn" in each]
