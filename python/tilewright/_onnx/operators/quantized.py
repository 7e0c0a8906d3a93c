"""Quantising, dequantising, and products of codes.

A product with zero points is that of the bare codes, which tensor cores take, less the zero points
times the sums of the other operand's codes. In i32 that is exact.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tilewright._errors import InputError
from tilewright._models import elementwise, products, reductions, views
from tilewright._models.elementwise import Operand
from tilewright._models.expressions import Expr, Index, call
from tilewright._models.graph import FLOATS, Untranslatable, Value, check_type, define
from tilewright._models.sizes import Shape, largest
from tilewright._models.windows import Slide
from tilewright._onnx.operators.arithmetic import spelled
from tilewright._onnx.operators.windows import window_of
from tilewright._onnx.tensors import Array, Entry, Node, Quantized, Tensor

_BYTES = ("i8", "u8")
_NIBBLES = ("int4", "uint4")
Reader = Callable[[list[Index]], Expr]


def _in_shape(tensor: Tensor, shape: Shape) -> Value:
    """A constant stays in memory however small it is, so that layers share their programs."""
    if tensor.dtype in _NIBBLES:
        return tensor.derived("i8", shape, lambda array: array.astype(np.int8))
    if tensor.is_constant:
        return tensor.derived(tensor.dtype, shape, np.asarray)
    return views.reshape(tensor.value, shape)


def _is_single(tensor: Tensor) -> bool:
    return all(extent == 1 for extent in tensor.sizes)


def _unless_zero(point: Tensor | None) -> Tensor | None:
    with suppress(InputError):
        if point and point.load and point.is_constant and not point.load().astype(np.float32).any():
            return None
    return point


def _along(parameter: Tensor, axis: int, rank: int) -> Value:
    """A scale or a zero point, as it broadcasts: one, or a vector along that axis."""
    if _is_single(parameter):
        return _in_shape(parameter, ())
    ones = (1,) * (rank - 1 - axis % rank) if len(parameter.sizes) == 1 else ()
    return _in_shape(parameter, (*parameter.extents, *ones))


def _parameter(node: Node, parameter: Tensor) -> Reader:
    axis, block = node.get("axis", 1), node.get("block_size", 0)
    if not block:
        value = _along(parameter, axis, len(node.shape))
        return lambda at: value.broadcast_at(at, node.shape)
    value, axis = _in_shape(parameter, parameter.extents), axis % len(node.shape)
    return lambda at: value.at(*at[:axis], at[axis] // block, *at[axis + 1 :])


def _unpacked(words: Value, at: Sequence[Index], bits: int) -> Expr:
    """The bytes hold their codes along the last axis, the lowest bits first."""
    word = words.at(*at[:-1], at[-1] // (8 // bits))
    return (
        word if bits == 8 else call("bits({0}, {1}, {2})", word, at[-1] % (8 // bits) * bits, bits)
    )


def _codes(tensor: Tensor) -> Reader:
    if tensor.dtype not in _NIBBLES:
        return lambda at: tensor.value.at(*at)
    offset, (*lead, last) = 8 * (tensor.dtype == "int4"), tensor.extents or (1,)

    def pack(array: Array) -> Array:
        codes = (np.atleast_1d(array).astype(np.int8) + offset).astype(np.uint8)
        codes = np.pad(codes, [*[(0, 0)] * len(lead), (0, largest(last) % 2)])
        return codes[..., ::2] | codes[..., 1::2] << 4

    words = tensor.derived("u8", (*lead, (largest(last) + 1) // 2), pack)
    return lambda at: call("({0} - {1})", _unpacked(words, at or [0], 4), offset)


def _dequantize(node: Node) -> Value:
    codes, scale, zero = node.tensor(0), node.tensor(1), _unless_zero(node.optional_tensor(2))
    readers = [_codes(codes), *(_parameter(node, each) for each in (scale, zero) if each)]
    form = "(f32({0} - {2}) * {1})" if zero else "(f32({0}) * {1})"
    if codes.dtype in _BYTES and not node.get("block_size"):
        axis = None if _is_single(scale) else node.get("axis", 1) % len(node.shape)
        node.outputs[0].quantized = Quantized(codes, scale, zero, axis)
    return define(node.dtype, node.shape, lambda at: call(form, *(read(at) for read in readers)))


def _quantize(node: Node) -> Value:
    x, scale, zero = node[0], node.tensor(1), _unless_zero(node.optional_tensor(2))
    if not node.get("saturate", 1):
        raise Untranslatable("it does not saturate, as the language does")
    precision = Tensor("", node.get("precision") or scale.kind).dtype
    check_type("its division", precision, FLOATS)
    elementwise.keep_rounding(x)
    readers = [_parameter(node, each) for each in (scale, zero) if each]
    form = f"{'round' * (node.dtype in _BYTES)}({precision}({{0}} / {{1}})){' + {2}' * bool(zero)}"
    return define(
        node.dtype,
        node.shape,
        lambda at: call(f"({form})", x.at(*at), *(read(at) for read in readers)),
        is_costly=True,
    )


def _quantize_dynamically(node: Node) -> list[Value]:
    x = node[0]
    low, high = (views.reshape(reductions.reduce(end, x, None), ()) for end in ("amin", "amax"))
    width = spelled("(max({1}, 0.0) - min({0}, 0.0))", "f32", (), low, high)
    scale = spelled("select({0} == 0.0, 1.0, {0} / 255.0)", "f32", (), width)
    zero = spelled("(-min({0}, 0.0) / {1})", "u8", (), low, scale)
    codes = spelled("(round({0} / {1}) + {2})", "u8", x.extents, x, scale, zero)
    codes.is_costly = True
    return [codes, scale, zero]


# ---- Products ----


class _Factor(NamedTuple):
    codes: Tensor
    zero: Tensor | None

    def total(self, axes: Sequence[int]) -> Value:
        """The sums of its codes, with those axes kept."""
        if not self.codes.is_constant:
            return reductions.reduce("sum", self.codes.value, axes, "i32")
        rank = len(self.codes.sizes)
        over = tuple(axis % rank for axis in axes)
        shape = tuple(1 if axis in over else n for axis, n in enumerate(self.codes.extents))
        return self.codes.derived("i32", shape, lambda array: array.sum(over, dtype=np.int32))

    def centred(self, axis: int) -> Value:
        """Less its zero point, which takes more than a byte."""
        x = self.codes.value
        if self.zero is None:
            return x
        x = _integers("sub", x.extents, x, _along(self.zero, axis, x.rank))
        x.span = -255, 255
        return x


def _factor(node: Node, codes: int, zero: int) -> _Factor:
    check_type("an operand", node.tensor(codes).dtype, _BYTES)
    return _Factor(node.tensor(codes), _unless_zero(node.optional_tensor(zero)))


def _integers(name: str, shape: Shape, *operands: Operand) -> Value:
    return elementwise.apply(name, operands, "i32", shape)


def _matmul(
    node: Node, a: _Factor, b: _Factor, transposes: Sequence[bool] = (False, False)
) -> Value:
    def turned(place: int, x: Value) -> Value:
        return views.transpose(x) if transposes[place] else x

    shape = node.shape
    if min(len(each.codes.sizes) for each in (a, b)) < 2:
        return products.matmul(a.centred(-2), b.centred(-1), shape, node.allow)
    first, second = turned(0, a.codes.value), turned(1, b.codes.value)
    sums = products.matmul(first, second, shape, node.allow)
    if a_zero := a.zero and _along(a.zero, -2, 2):
        columns = turned(1, b.total([-1 if transposes[1] else -2]))
        sums = _integers("sub_scaled", shape, sums, columns, a_zero)
    if b.zero:
        rows = turned(0, a.total([-2 if transposes[0] else -1]))
        if a_zero:
            rows = _integers("sub_scaled", rows.extents, rows, a_zero, first.extents[-1])
        sums = _integers("sub_scaled", shape, sums, rows, _along(b.zero, -1, 2))
    return sums


def _convolution(node: Node, x: _Factor, filters: _Factor) -> Value:
    images, weights, shape = x.codes.value, filters.codes.value, node.shape
    window, groups = (
        window_of(node, weights.extents[2:], images.extents, shape),
        node.get("group", 1),
    )
    # The padding stands for 0, so it holds the zero point, which the program has to know.
    fill = x.zero.value.constant if x.zero else 0
    pads = any(map(Slide.overhangs, window, images.extents[2:], shape[2:]))
    if filters.zero or (pads and fill is None):
        return products.convolution(
            x.centred(1), filters.centred(0), window, groups, shape, node.allow
        )
    sums = products.convolution(images, weights, window, groups, shape, node.allow, int(fill or 0))
    if x.zero is None:
        return sums
    totals = views.along(filters.total(range(1, weights.rank)), 1, len(shape))
    return _integers("sub_scaled", shape, sums, totals, _in_shape(x.zero, ()))


def _scaled(sums: Value, single: Value, by_column: Value) -> Value:
    both = elementwise.apply("mul", [single, by_column], "f32", by_column.extents)
    return elementwise.apply("mul", [sums, both], "f32", sums.extents)


def _dequantized(node: Node, axis: int) -> tuple[Quantized, Quantized] | None:
    """The first two inputs, if their scales vary along no axis but that one of the second."""
    a, b = (node.tensor(place).quantized for place in (0, 1))
    if a and b and a.axis is None and b.axis in (None, axis % len(b.codes.sizes)):
        return (a, b) if len(b.codes.sizes) > 1 or b.axis is None else None
    return None


def matmul_of_codes(node: Node, transposes: tuple[bool, bool]) -> Value | None:
    """In f32. None unless both operands come from DequantizeLinear."""
    if (pair := _dequantized(node, -2 if transposes[1] else -1)) is None:
        return None
    a, b = pair
    sums = _matmul(node, _Factor(a.codes, a.zero), _Factor(b.codes, b.zero), transposes)
    return _scaled(sums, _in_shape(a.scale, ()), _along(b.scale, -1, 2))


def convolution_of_codes(node: Node) -> Value | None:
    """Likewise."""
    if (pair := _dequantized(node, 0)) is None:
        return None
    x, filters = pair
    sums = _convolution(node, _Factor(x.codes, x.zero), _Factor(filters.codes, filters.zero))
    return _scaled(sums, _in_shape(x.scale, ()), _along(filters.scale, 1, sums.rank))


def _requantized(node: Node, sums: Value, first_axis: int, second_axis: int) -> Value:
    rank = max(sums.rank, 2)
    scales = _along(node.tensor(1), first_axis, rank), _along(node.tensor(4), second_axis, rank)
    scale, zero = (_in_shape(node.tensor(place), ()) for place in (6, 7))
    form = "(round(f32({0}) * (f32({1}) * {2} / {3})) + {4})"
    return spelled(form, node.dtype, node.shape, sums, *scales, scale, zero)


def _linear_convolution(node: Node) -> Value:
    sums = _convolution(node, _factor(node, 0, 2), _factor(node, 3, 5))
    if bias := node.optional_tensor(8):
        sums = _integers("add", node.shape, sums, _along(bias, 1, sums.rank))
    return _requantized(node, sums, 1, 1)


def _packed_weights(node: Node) -> Value:
    """MatMulNBits."""
    terms, columns, bits, block = (node.get(key, 4) for key in ("K", "N", "bits", "block_size"))
    if bits not in (2, 4, 8) or node.optional_tensor(4):
        raise Untranslatable(
            "its codes do not have 2, 4 or 8 bits, or its groups are given by index"
        )
    blocks = -(-terms // block)
    words = _in_shape(node.tensor(1), (columns, blocks * block * bits // 8))
    scales, zeros = _in_shape(node.tensor(2), (columns, blocks)), node.optional_tensor(3)
    zero_bits = bits if zeros and zeros.dtype == "u8" else 8
    points = zeros and _in_shape(zeros, (columns, -(-blocks * zero_bits // 8)))

    def weight(at: list[Index]) -> Expr:
        group = at[0], at[1] // block
        zero = _unpacked(points, group, zero_bits) if points else 1 << (bits - 1)
        return call("(({0} - {1}) * {2})", _unpacked(words, at, bits), zero, scales.at(*group))

    weights = define(node.dtype, (columns, terms), weight, name="weights")
    sums = products.matmul(node[0], views.transpose(weights), node.shape, node.allow)
    return products.finish(sums, node.dtype, bias=node.optional(5))


TABLE: dict[str, Entry] = {
    "DequantizeLinear": _dequantize,
    "QuantizeLinear": _quantize,
    "DynamicQuantizeLinear": _quantize_dynamically,
    "MatMulInteger": lambda n: _matmul(n, _factor(n, 0, 2), _factor(n, 1, 3)),
    "ConvInteger": lambda n: _convolution(n, _factor(n, 0, 2), _factor(n, 1, 3)),
    "QLinearMatMul": lambda n: _requantized(
        n, _matmul(n, _factor(n, 0, 2), _factor(n, 3, 5)), -2, -1
    ),
    "QLinearConv": _linear_convolution,
    "com.microsoft.MatMulNBits": _packed_weights,
}
