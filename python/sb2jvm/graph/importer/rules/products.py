"""Matrix products."""

import math
import re
import string

import numpy as np

from sb2jvm.graph.builder import Tensor
from sb2jvm.graph.chain import lower_layer
from sb2jvm.graph.importer.calls import Call, Operand, Value
from sb2jvm.graph.importer.rules.foreign import keep
from sb2jvm.graph.importer.translator import Outcome, Translator, rule, squeezed
from sb2jvm.policy import layers
from sb2jvm.policy.arrays import Array


def _dense(translator: Translator, x: Operand, weight: Array, bias: Array | None, result: Array) -> Tensor:
    stack = lower_layer(layers.Dense(weight, bias), translator.builder, translator.stacked(x, weight.shape[:1]))
    return translator.unstacked(stack, result)


def with_bias(translator: Translator, call: Call, result: Array) -> Tensor | None:
    """Lowers the Add of a constant row to a product with constant weights as one Gemm. None for any other Add."""
    for product, bias in (call.operands, call.operands[::-1]):
        if isinstance(product, Value) and isinstance(bias, np.ndarray) and product.tensor.name in translator.products:
            x, weight = translator.products[product.tensor.name]
            row = weight.shape[1:]
            fits = bias.shape[-1:] == row and bias.size == row[0] and product.shape[-1:] == row
            if fits and np.isfinite(bias).all():
                return _dense(translator, x, weight, bias, result)
    return None


@rule("MatMul")
def _mat_mul(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    a, b = call.operands
    # A vector counts as one row on the left, and as one column on the right.
    left = a.shape if len(a.shape) > 1 else (1, *a.shape)
    right = b.shape if len(b.shape) > 1 else (*b.shape, 1)
    if isinstance(b, np.ndarray) and b.size == math.prod(right[-2:]):
        weight = b.reshape(right[-2:])
        product = _dense(translator, a, weight, None, results[0])
        translator.products[product.name] = a, weight
        return product
    stack = np.broadcast_shapes(left[:-2], right[:-2])
    axes = squeezed(stack)

    def matrices(shape: tuple[int, ...]) -> tuple[int, ...]:
        padded = (1,) * (len(stack) + 2 - len(shape)) + shape
        return (*(padded[axis] for axis in axes), *shape[-2:])

    tensors = translator.broadcast(a, matrices(left)), translator.broadcast(b, matrices(right))
    return translator.builder.node("MatMul", *tensors, shape=matrices((*stack, left[-2], right[-1])))


@rule("Gemm")
def _gemm(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    def scaled(operand: Operand, name: str) -> Operand:
        factor = call.attribute(name, 1)
        return operand if factor == 1 else translator.op("Mul", operand, factor)

    a, b = (
        translator.op("Transpose", operand) if call.attribute(flag) else operand
        for operand, flag in zip(call.operands, ("transA", "transB"), strict=False)
    )
    product, bias = translator.op("MatMul", a, scaled(b, "alpha")), call.optional(2)
    return product if bias is None else translator.op("Add", product, scaled(bias, "beta"))


@rule("Einsum")
def _einsum(translator: Translator, call: Call, results: list[Array]) -> Outcome | list[Outcome]:
    """A product of two operands, in which each letter stands in at least two of the three terms, is one MatMul."""
    match = re.fullmatch(r"(\w+),(\w+)->(\w*)", _without_ellipsis(call))
    left, right, out = terms = match.groups() if match else ("", "", "")
    letters = "".join(terms)
    if not match or any(len(set(term)) < len(term) for term in terms) or min(map(letters.count, letters)) < 2:
        return keep(translator, call, results)
    a, b = call.operands
    stack = [each for each in left if each in right and each in out]
    summed = [each for each in left if each in right and each not in out]
    rows, columns = [each for each in left if each not in right], [each for each in right if each not in left]

    def arranged(operand: Operand, term: str, down: list[str], across: list[str]) -> Operand:
        size = dict(zip(term, operand.shape, strict=True))
        moved = translator.op("Transpose", operand, perm=[term.index(each) for each in [*stack, *down, *across]])
        matrix = [math.prod(size[each] for each in group) for group in (down, across)]
        return translator.op("Reshape", moved, [*(size[each] for each in stack), *matrix])

    product = translator.op("MatMul", arranged(a, left, rows, summed), arranged(b, right, summed, columns))
    order = [*stack, *rows, *columns]
    product = translator.op("Reshape", product, [results[0].shape[out.index(each)] for each in order])
    return translator.op("Transpose", product, perm=[order.index(each) for each in out]) if out else product


def _without_ellipsis(call: Call) -> str:
    """The equation, with unused letters in place of `...`."""
    equation = str(call.attribute("equation")).replace(" ", "")
    first = re.split(",|->", equation)[0]
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    count = call.rank - len(first.replace("...", ""))
    spelt = equation.replace("...", spare[:count])
    ranks = [len(term) for term in spelt.partition("->")[0].split(",")]
    return spelt if ranks == [len(operand.shape) for operand in call.operands] else equation
