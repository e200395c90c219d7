"""What a pickled policy class shows: its name, and whether its own code takes part in acting."""

from collections.abc import Iterator
from typing import Any

from sb2jvm.loading.records import Global, Record

_STOCK_MODULES = ("ray.rllib.", "marllib.")
# Methods of a Policy, and arguments of the templates that build one.
_ACTING = (
    "compute_actions",
    "compute_actions_from_input_dict",
    "compute_single_action",
    "_compute_action_helper",
    "_compute_actions_helper",
    "make_model",
    "make_model_and_action_dist",
    "make_rl_module",
    "action_sampler_fn",
    "action_distribution_fn",
)


def is_stock(value: Any) -> bool:
    """Whether a class or function is RLlib's or MARLlib's own."""
    if isinstance(value, Record):
        return any(str(part.get("__module__")).startswith(_STOCK_MODULES) for part in _own_dicts(value))
    return isinstance(value, str) or (isinstance(value, Global) and value.module.startswith(_STOCK_MODULES))


def lineage(maker: Any) -> list[Any]:
    """A class and its ancestors, as far as they are saved by value."""
    found = [maker]
    for each in found:
        bases = each.args[2] if isinstance(each, Record) and len(each.args) > 2 else ()
        found += [base for base in bases if base not in found] if isinstance(bases, tuple) else []
    return found


def acting_override(maker: Any) -> str | None:
    """The name of a method or template argument through which the user's code chooses actions."""
    for each in lineage(maker):
        if not isinstance(each, Record):
            continue
        # A template's class keeps the arguments that built it in the closure of with_updates.
        built = [found for part in _own_dicts(each) for found in _template_arguments(part.get("with_updates"))]
        for part in built if is_stock(each) else _own_dicts(each):
            for name in _ACTING:
                if part.get(name) is not None and not is_stock(part[name]):
                    return name
    return None


def _own_dicts(record: Record) -> list[dict[str, Any]]:
    parts = record.state if isinstance(record.state, tuple) else (record.state,)
    return [part for part in parts if isinstance(part, dict)]


def _template_arguments(value: Any) -> Iterator[dict[str, Any]]:
    pending, seen = [value], set()
    while pending:
        each = pending.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, dict) and "loss_fn" in each:
            yield each
        elif isinstance(each, Record):
            pending += [each.args, each.state]
        elif isinstance(each, dict | list | tuple):
            pending += each.values() if isinstance(each, dict) else each
