"""Makes float32 operators imitate the types that an imported network computes in, or refuses where they cannot.

An export holds every tensor as float32. Where a more precise type's value may have lost digits that the next operator
needs, the export gives NaN. The check before writing then refuses the export, and Java throws in place of giving a
wrong action.
"""

from dataclasses import replace

import numpy as np
from onnx import helper

from sb2jvm.errors import Refusal
from sb2jvm.graph import remainders
from sb2jvm.graph.importer.calls import (
    VALUE_PRESERVING_OPS,
    DynamicTensor,
    NodeCall,
    Operand,
    example_value,
    is_wider_than_float32,
)
from sb2jvm.graph.importer.translator import Translator

_OPS_WITHOUT_ROUNDING = (
    VALUE_PRESERVING_OPS
    | {"Where", "Min", "Max", "Clip", "Relu", "ReduceMin", "ReduceMax", "MaxPool", "TopK", "ArgMin", "ArgMax"}
    | {"Floor", "Ceil", "Round", "Sign", "Mod", "OneHot", "Pad", "GatherElements", "GatherND"}
)
"""The results of these operators need no more digits than their operands have."""
_OPS_SENSITIVE_TO_LOST_DIGITS = ("Add", "Sub", "Div", "Mod", "Equal")
_PERIODIC_OPS = ("Sin", "Cos", "Tan")
_INDEX_POSITION_BY_OP = {
    **dict.fromkeys(("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"), 1),
    "OneHot": 0,
}
_OPS_THAT_MAY_GIVE_NAN = ("Sqrt", "Log", "Pow", "Asin", "Acos", "Atanh", "Acosh", "ReduceLogSum")
_LARGEST_EXACT_INTEGER = 2**24 - 1
_MAX_ACCURATE_FLOAT32_ANGLE = 2**12
"""Rounding a float64 angle of this size to float32 moves its sine by up to 2.4e-4."""


class DtypeAwareTranslator(Translator):
    _marks_lost_digits = False
    """This is true once some tensor holds NaN wherever float32 lacks digits."""

    def convert_original_node(self, call: NodeCall) -> list[Operand]:
        if not call.has_dynamic_input:
            return self.constant_fold_or_convert(call)
        inputs = [None if operand is None else self._nan_where_imprecise(call, operand) for operand in call.inputs]
        if call.op == "Equal" and call.inputs[0] is call.inputs[1]:
            # Comparing a tensor with itself tests for NaN, which is only recognised if both operands stay one object.
            inputs = call.inputs
        results = self.constant_fold_or_convert(replace(call, inputs=inputs))
        if self._marks_lost_digits and call.op in _INDEX_POSITION_BY_OP:
            results = [self._nan_if_any_index_is(call.operands[_INDEX_POSITION_BY_OP[call.op]], results[0])]
        return [
            self._imitate_result_dtype(call, result) if isinstance(result, DynamicTensor) else result
            for result in results
        ]

    def _nan_where_imprecise(self, call: NodeCall, operand: Operand) -> Operand:
        """Returns the operand, with NaN wherever float32 lacks digits that the node needs."""
        dtype = example_value(operand).dtype
        if not is_wider_than_float32(dtype):
            return operand
        if dtype.kind == "f":
            if call.op == "Mod" and _may_have_lost_digits(operand):
                raise Refusal(
                    "The network takes a remainder or a floor division in float64, and an export's float32 would give "
                    "another. Make the network compute it in float32, if that keeps its actions."
                )
            if call.op in _PERIODIC_OPS and isinstance(operand, DynamicTensor) and operand.rounded:
                return self._nan_beyond_limit(operand, _MAX_ACCURATE_FLOAT32_ANGLE)
            return operand
        if call.op not in _OPS_SENSITIVE_TO_LOST_DIGITS and not _casts_to_8_or_16_bit_integer(call):
            return operand
        if isinstance(operand, DynamicTensor):
            # Even for an exact integer past 2^24, float32's quotient may be one too large.
            return (
                self._nan_beyond_limit(operand, _LARGEST_EXACT_INTEGER)
                if operand.rounded or call.op == "Div"
                else operand
            )
        if _may_have_lost_digits(operand):
            raise Refusal(
                f"The network's {call.op} takes the integer {max(operand.ravel().tolist(), key=abs)}, and an export's "
                "float32 holds whole numbers only up to 2^24. Make that step part of the environment."
            )
        return operand

    def _imitate_result_dtype(self, call: NodeCall, result: DynamicTensor) -> DynamicTensor:
        dtype = result.sample.dtype
        if dtype.kind == "f" and _may_give_nan(call):
            result = replace(result, may_be_nan=True)
        if call.op in _OPS_WITHOUT_ROUNDING:
            return replace(
                result, rounded=is_wider_than_float32(dtype) and any(map(_may_have_lost_digits, call.operands))
            )
        if dtype == np.float16:
            raise Refusal(
                f"The network computes its {call.op} in float16, whose rounding an export's float32 does not follow. "
                "Convert the network to float32, as torch's `.float()` does, and export that."
            )
        if dtype.kind in "iu" and not is_wider_than_float32(dtype):
            whole = self._nan_beyond_limit(result, _LARGEST_EXACT_INTEGER)
            return replace(result, tensor=remainders.wrap_on_overflow(self.builder, whole.tensor, dtype))
        return replace(result, rounded=is_wider_than_float32(dtype))

    def _nan_if_any_index_is(self, indices: Operand, result: Operand) -> Operand:
        """Passes an index's NaN on to the result, in which that index would otherwise just match no position."""
        if (
            not (isinstance(indices, DynamicTensor) and isinstance(result, DynamicTensor))
            or result.sample.dtype == bool
        ):
            return result
        op = self.apply_operator
        zero_or_nan = op("ReduceSum", op("Sub", indices, indices), keepdims=0)
        marked = op("Add", result, op("Cast", zero_or_nan, to=helper.np_dtype_to_tensor_dtype(result.sample.dtype)))
        assert isinstance(marked, DynamicTensor)
        return replace(result, tensor=marked.tensor, repeated_axes=marked.repeated_axes)

    def _nan_beyond_limit(self, value: DynamicTensor, limit: int) -> DynamicTensor:
        """Replaces values larger in size than `limit` by NaN, by adding the square root of `min(limit - |x|, 0)`."""
        self._marks_lost_digits = True
        builder = self.builder
        margin = builder.apply_with_constant("Add", builder.node("Neg", builder.node("Abs", value.tensor)), limit)
        zero_or_nan = builder.node("Sqrt", builder.apply_with_constant("Min", margin, 0))
        return replace(value, tensor=builder.node("Add", value.tensor, zero_or_nan))


def _may_have_lost_digits(operand: Operand) -> bool:
    if isinstance(operand, DynamicTensor):
        return operand.rounded
    with np.errstate(all="ignore"):
        return is_wider_than_float32(operand.dtype) and not np.array_equal(
            operand.astype(np.float32).astype(operand.dtype), operand
        )


def _casts_to_8_or_16_bit_integer(call: NodeCall) -> bool:
    if call.op == "Cast":
        target = np.dtype(helper.tensor_dtype_to_np_dtype(call.attribute("to")))
    elif call.op == "CastLike":
        target = example_value(call.operands[1]).dtype
    else:
        return False
    return target.kind in "iu" and not is_wider_than_float32(target)


def _may_give_nan(call: NodeCall) -> bool:
    if call.op in ("Div", "Mod"):
        divisor = call.operands[1]
        return isinstance(divisor, DynamicTensor) or not divisor.all()
    return call.op in _OPS_THAT_MAY_GIVE_NAN
