"""Lists by name what the functions and methods of Python and of well-known libraries do with their arguments.

A call that is in none of these tables, and whose source cannot be read, may write into any of its arguments.
"""

import sys
from collections.abc import Mapping
from types import FunctionType, MethodType
from typing import Any, cast

import numpy as np

from sb2jvm.wrappers.live.source.syntax import Arguments, SyntaxWalk
from sb2jvm.wrappers.live.source.values import UNKNOWN_RANK_LAYOUT, UNTRACKED_VALUE, AbstractValue, PossibleValues


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PACKAGES_COVERED_BY_CALL_TABLES = _word_set("""
    numpy scipy torch cv2 PIL imageio pandas matplotlib gym gymnasium stable_baselines3 tensorboardX wandb mlflow
    loguru sklearn
""").union(sys.stdlib_module_names)
"""The tables of function names apply only to these packages. Another package's `clip` may well work in place."""
_READ_ONLY_MODULES = _word_set("math cmath statistics hashlib _hashlib")

_READ_ONLY_CALLS = _word_set("""
    float int bool abs len str repr hash id type isinstance hasattr callable format range pow divmod bytes

    array astype deepcopy norm where hstack vstack column_stack append delete repeat tile roll pad diff interp digitize
    searchsorted cross inner vdot average count_nonzero nonzero flatnonzero argwhere argsort sort unique bincount
    histogram isclose allclose array_equal array_equiv isin isscalar shape ndim size zeros_like ones_like full_like
    nan_to_num ravel_multi_index unravel_index flatten item tolist tobytes array2string tensor clone euclidean cityblock
    cosine cdist pdist entropy softmax normal uniform integers randint contains count index asdict astuple
    predict pdf logpdf det inv trace polyval cov corrcoef gradient trapezoid convolve tensordot kron angle unwrap
    select full linspace fft rfft from_quat from_euler

    print pprint debug info warning warn error exception critical log record record_mean log_value log_metric
    log_metrics add_scalar add_scalars add_histogram add_image add_text write writelines writerow writerows join dump
    dumps save savez savez_compressed savetxt to_csv imwrite imshow imsave mimsave append_data plot scatter
""")
"""These functions only read their arguments, and their results share no memory with the arguments."""
_INPUT_COUNT_BEFORE_OUT_ARGUMENT = {
    **dict.fromkeys(_word_set("max min amax amin nanmax nanmin any all argmax argmin median ptp round around"), 2),
    **dict.fromkeys(_word_set("dot outer concatenate concat cat stack cvtColor resize"), 2),
    **dict.fromkeys(_word_set("sum nansum mean nanmean prod std var cumsum clip take percentile quantile"), 3),
}
"""Each function here only reads as many leading arguments as its number says. A further one may be its `out`."""
_CALLS_RETURNING_VIEWS = _word_set("""
    reshape ravel squeeze expand_dims transpose swapaxes moveaxis flip flipud fliplr rot90 view diagonal split
    array_split atleast_1d atleast_2d broadcast_to as_tensor from_numpy fromarray unsqueeze detach cpu numpy to
    diag einsum Tensor FloatTensor DoubleTensor LongTensor
""")
"""These functions only read their arguments, but may return a view that shares an argument's memory."""
_CALLS_RETURNING_THE_SAME_ARRAY = _word_set(
    "asarray asanyarray ascontiguousarray float16 float32 float64 int8 int32 int64 uint8"
)
"""These functions may return the very array that they are given."""
_CALLS_BUILDING_CONTAINERS = _word_set("""
    list tuple set frozenset dict deque OrderedDict defaultdict Counter SimpleNamespace DataFrame Series
    sorted reversed iter filter map chain islice copy values keys
""")
"""These functions make a container that holds the elements of their arguments."""
_CALLS_RETURNING_AN_ELEMENT = _word_set("get next popleft popitem choice sample")
"""These functions may return an argument, or one of an argument's elements."""
_KNOWN_CALLS = _READ_ONLY_CALLS.union(
    _INPUT_COUNT_BEFORE_OUT_ARGUMENT,
    _CALLS_RETURNING_VIEWS,
    _CALLS_RETURNING_THE_SAME_ARRAY,
    _CALLS_BUILDING_CONTAINERS,
    _CALLS_RETURNING_AN_ELEMENT,
)

_METHODS_STORING_THEIR_ARGUMENT = _word_set(
    "append appendleft add insert extend update put put_nowait clear remove discard"
)
"""These methods of Python's containers keep their arguments, or the elements of their arguments."""
_MUTATING_METHODS = _METHODS_STORING_THEIR_ARGUMENT | _word_set(
    "fill sort resize partition itemset setfield reverse pop popitem setdefault"
)
"""These methods change the array, list or dictionary that they are called on."""


def package_of(function: object) -> str:
    """Returns a function's top-level package. A native function that names no module counts as a built-in."""
    return str(getattr(function, "__module__", None) or "builtins").partition(".")[0]


def is_covered_by_call_tables(function: Any) -> bool:
    """Returns whether a function is judged by this module's tables of names, so that its source need not be read."""
    package = package_of(function)
    is_opaque = package in sys.stdlib_module_names or package == "numpy"
    return is_opaque or (package in _PACKAGES_COVERED_BY_CALL_TABLES and function.__name__ in _KNOWN_CALLS)


def is_read_only_torch_module(layer: Any) -> bool:
    """Returns whether a torch module is sure to leave its input unchanged.

    That holds for torch's own layers with weights, and for a Sequential that only flattens before such a layer.
    """
    if not type(layer).__module__.startswith("torch.nn.modules.") or layer._forward_pre_hooks or layer._forward_hooks:
        return False
    if type(layer).__name__ != "Sequential":
        return bool(layer._parameters)
    first = next((each for each in layer if type(each).__name__ != "Flatten"), None)
    return is_read_only_torch_module(first)


class LibraryCalls:
    """Models calls of library code. Each method returns what a call may return, and reports what the call writes."""

    def __init__(self, walk: SyntaxWalk, has_fields: bool) -> None:
        self._walk = walk
        self._heap = walk.heap
        self._has_fields = has_fields

    def call_function(self, function: object, arguments: Arguments) -> PossibleValues:
        if isinstance(function, np.ufunc):
            return self._model_read_only_call(function.nin, arguments)
        if function is min or function is max:
            return self.call_by_name("choice", arguments)
        if function is cast and len(arguments.positional) == 2:
            return arguments.positional[1]
        if package_of(function) in _READ_ONLY_MODULES:
            return {UNTRACKED_VALUE}
        name = getattr(function, "__name__", "") if package_of(function) in _PACKAGES_COVERED_BY_CALL_TABLES else ""
        return self.call_by_name(name, arguments)

    def call_method(self, receiver: AbstractValue, name: str, arguments: Arguments) -> PossibleValues:
        if receiver.source:
            return self._call_method_of_tracked(receiver, name, arguments)
        if name in ("get", "pop", "setdefault"):
            defaults = Arguments(arguments.positional[1:]).all_values()
            if name == "setdefault":
                self._walk.store_into(receiver, arguments.constant_at(0), defaults)
            return self._heap.elements([receiver], arguments.constant_at(0)) | defaults | {UNTRACKED_VALUE}
        if name not in _METHODS_STORING_THEIR_ARGUMENT:
            return self.call_by_name(name, arguments.with_first(receiver))
        given = arguments.all_values()
        if name in ("extend", "update"):
            given = self._heap.elements(Arguments(arguments.positional).all_values()).union(
                *arguments.keywords.values()
            )
        self._walk.store_into(receiver, None, given)
        return {UNTRACKED_VALUE}

    def _call_method_of_tracked(self, receiver: AbstractValue, name: str, arguments: Arguments) -> PossibleValues:
        layout, key = receiver.layout, arguments.constant_at(0)
        is_observations_method = hasattr(np.ndarray, name) or (self._has_fields and hasattr(dict, name))
        if receiver.source is self._walk.info_entry and not is_observations_method:
            return {receiver, self._walk.new_object(arguments.all_values())}
        # The names of torch's in-place methods end with an underscore.
        if name in _MUTATING_METHODS or name.endswith("_"):
            self._walk.note_write(receiver)
            return {UNTRACKED_VALUE}
        if name == "get" and isinstance(layout, Mapping) and key in layout:
            return {self._heap.view_of(receiver, layout[key])}
        return self.call_by_name("to" if name in ("float", "double") else name, arguments.with_first(receiver))

    def call_by_name(self, name: str, arguments: Arguments) -> PossibleValues:
        """Models a library call by its name. For a method, the first argument is the object that it is called on."""
        walk, heap = self._walk, self._heap
        given, first = arguments.all_values(), next(iter(arguments.positional), set())
        elements = heap.elements(given)
        callbacks = {each for each in given if each.definition or isinstance(each.live, FunctionType | MethodType)}
        callbacks |= first if name in ("map", "filter") else arguments.keywords.get("key", set())
        if callbacks:
            elements |= walk.call(callbacks, Arguments(loose=elements))
        self._model_read_only_call(_INPUT_COUNT_BEFORE_OUT_ARGUMENT.get(name, len(arguments.positional)), arguments)
        may_skip_copy = bool(arguments.keywords.keys() & {"copy", "inplace", "overwrite_input"})
        # NumPy's `flatten` copies, but torch's gives a view.
        may_be_torchs_flatten = name == "flatten" and any(each.layout == UNKNOWN_RANK_LAYOUT for each in first)
        if name in _CALLS_RETURNING_VIEWS or may_be_torchs_flatten or (name in ("array", "astype") and may_skip_copy):
            return {heap.view_of(each, UNKNOWN_RANK_LAYOUT) for each in heap.tracked_values_within(given)} or {
                UNTRACKED_VALUE
            }
        if name in _CALLS_RETURNING_THE_SAME_ARRAY:
            return {UNTRACKED_VALUE, *(each for each in first if each.is_mutable_tracked_value)}
        if may_skip_copy or (name == "nan_to_num" and len(arguments.positional) > 1):
            return walk.call_unknown(arguments)
        if name in ("copy", "deepcopy", "array", "int") and len(arguments.positional) == 1 and not arguments.keywords:
            return {self._model_copying_call(each, name) for each in first}
        if name in ("zip", "enumerate", "items"):
            columns = [heap.loop_elements(each) for each in arguments.positional]
            row = {
                "zip": columns,
                "enumerate": [{UNTRACKED_VALUE}, *columns[:1]],
                "items": [{UNTRACKED_VALUE}, elements],
            }[name]
            further = heap.elements(arguments.loose) if arguments.loose else set()
            return {walk.new_object([walk.new_tuple(row, further)], list)}
        if name in ("list", "tuple") and len(first) == 1 and (whole := next(iter(first))).parts is not None:
            return {walk.new_tuple(whole.parts, whole.items)}
        if name in _CALLS_BUILDING_CONTAINERS:
            contents = elements.union(*arguments.keywords.values())
            return {walk.new_object(contents, None if name == "defaultdict" else list)}
        if name in _CALLS_RETURNING_AN_ELEMENT:
            return elements | given if len(arguments.positional) > 1 else elements
        return {UNTRACKED_VALUE} if name in _KNOWN_CALLS else walk.call_unknown(arguments)

    def _model_copying_call(self, value: AbstractValue, name: str) -> AbstractValue:
        # A shallow copy of a list or a dictionary shares its elements with the original.
        if name == "copy" and not isinstance(value.layout, int) and value is not UNTRACKED_VALUE:
            return self._walk.new_object(self._heap.elements([value]), dict if value.kind is dict else list)
        return UNTRACKED_VALUE if name == "int" and value.layout != 0 else self._walk.tracked_copy_of(value)

    def _model_read_only_call(self, count: int, arguments: Arguments) -> PossibleValues:
        """Models a call that reads its first `count` arguments, and writes into any further one and into its `out`."""
        targets = [*arguments.positional[count:], *(arguments.keywords.get(name, set()) for name in ("out", "dst"))]
        for value in self._heap.tracked_values_within(Arguments(targets).all_values()):
            self._walk.note_write(value)
        return {UNTRACKED_VALUE}
