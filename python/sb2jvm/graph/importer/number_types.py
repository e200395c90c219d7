"""Makes float32 operators follow the types that a foreign network computes in, or refuses where they cannot.

An export holds every tensor as float32. Where a wider type's value may have lost digits that the next operator needs,
the export gives NaN. The check before writing then refuses it, and Java throws in place of giving a wrong action.
"""

from dataclasses import replace

import numpy as np
from onnx import helper

from sb2jvm.errors import Refusal
from sb2jvm.graph import remainders
from sb2jvm.graph.importer.calls import MOVING, Call, Operand, Value, is_wide, sample_of
from sb2jvm.graph.importer.translator import Translator

_EXACT = (
    MOVING
    | {"Where", "Min", "Max", "Clip", "Relu", "ReduceMin", "ReduceMax", "MaxPool", "TopK", "ArgMin", "ArgMax"}
    | {"Floor", "Ceil", "Round", "Sign", "Mod", "OneHot", "Pad", "GatherElements", "GatherND"}
)
"""The operators whose result needs no more digits than their operands have."""
_NEEDS_EVERY_DIGIT = ("Add", "Sub", "Div", "Mod", "Equal")
_PERIODIC = ("Sin", "Cos", "Tan")
_MAY_GIVE_NAN = ("Sqrt", "Log", "Pow", "Asin", "Acos", "Atanh", "Acosh", "ReduceLogSum")
_LARGEST_WHOLE = 2**24 - 1
_LARGEST_ANGLE = 2**12
"""Rounding a float64 angle of this size to float32 moves its sine by up to 2.4e-4."""


class TypedTranslator(Translator):
    def apply_node(self, call: Call) -> list[Operand]:
        if not call.varies:
            return self.apply(call)
        inputs = [None if operand is None else self._guarded(call, operand) for operand in call.inputs]
        if call.op == "Equal" and call.inputs[0] is call.inputs[1]:
            inputs = call.inputs  # This is a test for NaN, which the rule knows by the operands' identity.
        results = self.apply(replace(call, inputs=inputs))
        return [self._as_its_type(call, result) if isinstance(result, Value) else result for result in results]

    def _guarded(self, call: Call, operand: Operand) -> Operand:
        """The operand, with NaN wherever float32 lacks digits that the call needs."""
        dtype = sample_of(operand).dtype
        if not is_wide(dtype):
            return operand
        if dtype.kind == "f":
            if call.op == "Mod" and _is_rounded(operand):
                raise Refusal(
                    "The network takes a remainder or a floor division in float64, and an export's float32 would give "
                    "another. Make the network compute it in float32, if that keeps its actions."
                )
            if call.op in _PERIODIC and isinstance(operand, Value) and operand.rounded:
                return self._nan_beyond(operand, _LARGEST_ANGLE)
            return operand
        if call.op not in _NEEDS_EVERY_DIGIT and not _casts_to_short_integer(call):
            return operand
        if isinstance(operand, Value):
            # Even for an exact integer past 2^24, float32's quotient may be one too large.
            return self._nan_beyond(operand, _LARGEST_WHOLE) if operand.rounded or call.op == "Div" else operand
        if _is_rounded(operand):
            raise Refusal(
                f"The network's {call.op} takes the integer {max(operand.ravel().tolist(), key=abs)}, and an export's "
                "float32 holds whole numbers only up to 2^24. Make that step part of the environment."
            )
        return operand

    def _as_its_type(self, call: Call, result: Value) -> Value:
        dtype = result.sample.dtype
        if dtype.kind == "f" and _may_give_nan(call):
            result = replace(result, may_be_nan=True)
        if call.op in _EXACT:
            return replace(result, rounded=is_wide(dtype) and any(map(_is_rounded, call.operands)))
        if dtype == np.float16:
            raise Refusal(
                f"The network computes its {call.op} in float16, whose rounding an export's float32 does not follow. "
                "Convert the network to float32, as torch's `.float()` does, and export that."
            )
        if dtype.kind in "iu" and not is_wide(dtype):
            whole = self._nan_beyond(result, _LARGEST_WHOLE)
            return replace(result, tensor=remainders.wrapped(self.builder, whole.tensor, dtype))
        return replace(result, rounded=is_wide(dtype))

    def _nan_beyond(self, value: Value, limit: int) -> Value:
        """Adds the root of a number that is 0 within the limit, and negative beyond it."""
        builder = self.builder
        margin = builder.arithmetic("Add", builder.node("Neg", builder.node("Abs", value.tensor)), limit)
        zero_or_nan = builder.node("Sqrt", builder.arithmetic("Min", margin, 0))
        return replace(value, tensor=builder.node("Add", value.tensor, zero_or_nan))


def _is_rounded(operand: Operand) -> bool:
    if isinstance(operand, Value):
        return operand.rounded
    with np.errstate(all="ignore"):
        return is_wide(operand.dtype) and not np.array_equal(operand.astype(np.float32).astype(operand.dtype), operand)


def _casts_to_short_integer(call: Call) -> bool:
    if call.op not in ("Cast", "CastLike"):
        return False
    if call.op == "Cast":
        target = np.dtype(helper.tensor_dtype_to_np_dtype(call.attribute("to")))
    else:
        target = sample_of(call.operands[1]).dtype
    return target.kind in "iu" and not is_wide(target)


def _may_give_nan(call: Call) -> bool:
    if call.op in ("Div", "Mod"):
        divisor = call.operands[1]
        return isinstance(divisor, Value) or not divisor.all()
    return call.op in _MAY_GIVE_NAN
