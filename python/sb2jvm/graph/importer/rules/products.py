"""Converts ONNX's matrix products: MatMul, Gemm and Einsum."""

import math
import re
import string

import numpy as np

from sb2jvm.graph.builder import Tensor
from sb2jvm.graph.importer.calls import DynamicTensor, NodeCall, Operand
from sb2jvm.graph.importer.rules.fallback import copy_unsupported_node
from sb2jvm.graph.importer.translator import RuleResult, Translator, non_singleton_axes, rule_for
from sb2jvm.graph.layer_dispatch import lower_layer
from sb2jvm.policy import layers
from sb2jvm.policy.arrays import Array


def _add_dense_layer(translator: Translator, x: Operand, weight: Array, bias: Array | None, result: Array) -> Tensor:
    stack = lower_layer(
        layers.Dense(weight, bias), translator.builder, translator.merge_into_batch(x, weight.shape[:1])
    )
    return translator.split_from_batch(stack, result)


def fuse_bias_into_gemm(translator: Translator, call: NodeCall, result: Array) -> Tensor | None:
    """Fuses the Add of a constant bias and the matrix product before it into one Gemm. Returns None for other Adds."""
    for product, bias in (call.operands, call.operands[::-1]):
        if (
            isinstance(product, DynamicTensor)
            and isinstance(bias, np.ndarray)
            and product.tensor.name in translator.products
        ):
            x, weight = translator.products[product.tensor.name]
            row = weight.shape[1:]
            fits = bias.shape[-1:] == row and bias.size == row[0] and product.shape[-1:] == row
            if fits and np.isfinite(bias).all():
                return _add_dense_layer(translator, x, weight, bias, result)
    return None


@rule_for("MatMul")
def _import_matmul(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    a, b = call.operands
    # As in NumPy's matmul, a left operand that is a vector is one row, and a right one is one column.
    left = a.shape if len(a.shape) > 1 else (1, *a.shape)
    right = b.shape if len(b.shape) > 1 else (*b.shape, 1)
    if isinstance(b, np.ndarray) and b.size == math.prod(right[-2:]):
        weight = b.reshape(right[-2:])
        product = _add_dense_layer(translator, a, weight, None, results[0])
        translator.products[product.name] = a, weight
        return product
    stack = np.broadcast_shapes(left[:-2], right[:-2])
    axes = non_singleton_axes(stack)

    def matmul_operand_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
        padded = (1,) * (len(stack) + 2 - len(shape)) + shape
        return (*(padded[axis] for axis in axes), *shape[-2:])

    tensors = (
        translator.as_broadcast_operand(a, matmul_operand_shape(left)),
        translator.as_broadcast_operand(b, matmul_operand_shape(right)),
    )
    return translator.builder.node("MatMul", *tensors, shape=matmul_operand_shape((*stack, left[-2], right[-1])))


@rule_for("Gemm")
def _import_gemm(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    def scale_by_attribute(operand: Operand, name: str) -> Operand:
        factor = call.attribute(name, 1)
        return operand if factor == 1 else translator.apply_operator("Mul", operand, factor)

    a, b = call.operands[:2]
    if call.attribute("transA"):
        a = translator.apply_operator("Transpose", a)
    if call.attribute("transB"):
        b = translator.apply_operator("Transpose", b)
    product, bias = translator.apply_operator("MatMul", a, scale_by_attribute(b, "alpha")), call.optional_input(2)
    return product if bias is None else translator.apply_operator("Add", product, scale_by_attribute(bias, "beta"))


@rule_for("Einsum")
def _import_einsum(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult | list[RuleResult]:
    """Converts an Einsum of two operands to one MatMul, if each letter occurs in at least two of its three terms."""
    match = re.fullmatch(r"(\w+),(\w+)->(\w*)", _expand_einsum_ellipsis(call))
    if not match:
        return copy_unsupported_node(translator, call, results)
    left, right, out = match.groups()
    letters = left + right + out
    repeats_a_letter = any(len(set(term)) < len(term) for term in (left, right, out))
    if repeats_a_letter or min(map(letters.count, letters)) < 2:
        return copy_unsupported_node(translator, call, results)
    a, b = call.operands
    stack = [each for each in left if each in right and each in out]
    summed = [each for each in left if each in right and each not in out]
    rows, columns = [each for each in left if each not in right], [each for each in right if each not in left]

    def reshape_to_matrices(operand: Operand, term: str, down: list[str], across: list[str]) -> Operand:
        size = dict(zip(term, operand.shape, strict=True))
        moved = translator.apply_operator(
            "Transpose", operand, perm=[term.index(each) for each in [*stack, *down, *across]]
        )
        matrix = [math.prod(size[each] for each in group) for group in (down, across)]
        return translator.apply_operator("Reshape", moved, [*(size[each] for each in stack), *matrix])

    product = translator.apply_operator(
        "MatMul", reshape_to_matrices(a, left, rows, summed), reshape_to_matrices(b, right, summed, columns)
    )
    order = [*stack, *rows, *columns]
    product = translator.apply_operator("Reshape", product, [results[0].shape[out.index(each)] for each in order])
    return translator.apply_operator("Transpose", product, perm=[order.index(each) for each in out]) if out else product


def _expand_einsum_ellipsis(call: NodeCall) -> str:
    """Returns an Einsum's equation, with unused letters in place of `...`."""
    equation = str(call.attribute("equation")).replace(" ", "")
    first = re.split(",|->", equation)[0]
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    count = call.input_rank - len(first.replace("...", ""))
    spelt = equation.replace("...", spare[:count])
    ranks = [len(term) for term in spelt.partition("->")[0].split(",")]
    return spelt if ranks == [len(operand.shape) for operand in call.operands] else equation
