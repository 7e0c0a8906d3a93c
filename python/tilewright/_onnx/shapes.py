"""The types and shapes of a node's results.

ONNX's own inference gives them, with each formula passed to it as a name. The rules here are for
the operators that do arithmetic on extents, or that need two of them to be equal.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import onnx
from onnx import TensorProto, helper, numpy_helper

from tilewright._models.graph import Untranslatable
from tilewright._onnx.formulas import Size, Sizes, is_less, maximum, minimum
from tilewright._onnx.tensors import Node, Tensor


def broadcast(node: Node, *shapes: Sequence[Size]) -> Sizes:
    """A symbolic extent is taken to be no 1 that is spread."""
    result: list[Size] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent != 1:
                node.equate(result[axis], extent)
    return tuple(result)


def _replaced(shape: Sizes, axis: int, extent: Size) -> Sizes:
    axis = range(len(shape))[axis]
    return (*shape[:axis], extent, *shape[axis + 1 :])


def _steps(length: Size, step: int) -> Size:
    return (maximum(length, 0) + step - 1) // step


def _matmul(node: Node, second: int = 1) -> Sizes:
    a, b = node.tensor(0).sizes, node.tensor(second).sizes
    node.equate(a[-1], b[-min(2, len(b))])
    return (*broadcast(node, a[:-2], b[:-2]), *a[-2:-1], *b[-1:][: len(b) - 1])


def _reshape(node: Node) -> Sizes:
    old, new = node.tensor(0).sizes, list(node.sizes("shape", 1))
    if not node.get("allowzero"):
        new = [old[axis] if extent == 0 else extent for axis, extent in enumerate(new)]
    if -1 in new:
        new[new.index(-1)] = math.prod(old) // math.prod(each for each in new if each != -1)
    node.equate(math.prod(old), math.prod(new))
    return tuple(new)


def _flatten(node: Node) -> Sizes:
    shape, axis = node.tensor(0).sizes, node.get("axis", 1)
    return math.prod(shape[:axis]), math.prod(shape[axis:])


def _concat(node: Node) -> Sizes:
    shapes, axis = [tensor.sizes for tensor in node.given], node.get("axis", 1)
    for shape in shapes:
        for a, b in zip(_replaced(shapes[0], axis, 0), _replaced(shape, axis, 0), strict=True):
            node.equate(a, b)
    return _replaced(shapes[0], axis, sum(shape[axis] for shape in shapes))


class Cut(NamedTuple):
    """What a Slice takes of one axis."""

    axis: int
    first: Size
    length: Size
    step: int


def cuts_of(node: Node) -> list[Cut]:
    shape, starts = node.tensor(0).sizes, node.sizes("starts", 1)
    axes = node.constants("axes", 3, range(len(starts)))
    steps = node.constants("steps", 4, [1] * len(starts))
    cuts = []
    for axis, start, end, step in zip(axes, starts, node.sizes("ends", 2), steps, strict=True):
        whole = shape[axis]
        last = whole - (step < 0)
        start, end = (each + whole if is_less(each, 0) else each for each in (start, end))
        start, end = minimum(maximum(start, 0), last), minimum(maximum(end, -(step < 0)), last)
        count = _steps(end - start if step > 0 else start - end, abs(step))
        cuts.append(Cut(axis % len(shape), start, count, step))
    return cuts


def _slice(node: Node) -> Sizes:
    shape = node.tensor(0).sizes
    for cut in cuts_of(node):
        shape = _replaced(shape, cut.axis, cut.length)
    return shape


def _split(node: Node) -> list[Sizes]:
    shape, axis, count = node.tensor(0).sizes, node.get("axis", 0), len(node.outputs)
    part = _steps(shape[axis], count)
    parts = node.sizes("split", 1) or [*[part] * (count - 1), shape[axis] - part * (count - 1)]
    node.equate(sum(parts), shape[axis])
    return [_replaced(shape, axis, extent) for extent in parts]


def _range(node: Node) -> Sizes:
    (start,), (limit,) = node.sizes("start", 0), node.sizes("limit", 1)
    (step,) = node.constants("delta", 2)
    if not isinstance(step, int):
        return (max(0, math.ceil((limit - start) / step)),)
    return (_steps(limit - start if step > 0 else start - limit, abs(step)),)


def padding_of(node: Node) -> list[tuple[Size, Size]]:
    """Before and after each axis."""
    rank, pads = len(node.tensor(0).sizes), node.sizes("pads", 1) or node.get("paddings")
    axes = [range(rank)[axis] for axis in node.constants("axes", 3, range(rank))]
    ends = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :], strict=True), strict=True))
    return [ends.get(axis, (0, 0)) for axis in range(rank)]


def _pad(node: Node) -> Sizes:
    return tuple(
        n + sum(ends) for n, ends in zip(node.tensor(0).sizes, padding_of(node), strict=True)
    )


def _windowed(node: Node, filters: int | None = None, *, is_transposed: bool = False) -> Sizes:
    batch, channels, *pixels = node.tensor(0).sizes
    taps, axes, mode = node.get("kernel_shape"), len(pixels), node.get("auto_pad", b"")
    if filters is not None:
        first, second, *taps = node.tensor(filters).sizes
        groups = node.get("group", 1)
        node.equate(channels, first if is_transposed else second * groups)
        channels = second * groups if is_transposed else first
    strides, dilations = (node.get(key) or [1] * axes for key in ("strides", "dilations"))
    pads, extra = node.get("pads") or [0] * 2 * axes, node.get("output_padding") or [0] * axes
    for axis, (extent, stride) in enumerate(zip(pixels, strides, strict=True)):
        lost = dilations[axis] * (taps[axis] - 1) + 1 - pads[axis] - pads[axes + axis]
        if mode.startswith(b"SAME"):
            pixels[axis] = extent * stride if is_transposed else _steps(extent, stride)
        elif is_transposed:
            pixels[axis] = (extent - 1) * stride + lost + extra[axis]
        else:
            pixels[axis] = (extent - lost) // stride + 1
    return (batch, channels, *node.get("output_shape", pixels)[-axes:])


def _resize(node: Node) -> Sizes:
    shape = list(node.tensor(0).sizes)
    axes = node.get("axes", range(len(shape)))
    if node.get("keep_aspect_ratio_policy", b"stretch") != b"stretch":
        raise Untranslatable("it keeps the aspect ratio")
    sizes = node.sizes("sizes", 3) or [
        shape[axis] * Fraction(scale).numerator // Fraction(scale).denominator
        for axis, scale in zip(axes, scales_of(node), strict=True)
    ]
    for axis, size in zip(axes, sizes, strict=True):
        shape[axis] = size
    return tuple(shape)


def scales_of(node: Node) -> list[float]:
    """A Resize's or an Upsample's. There are none if it is given sizes."""
    return list(node.constants("scales", 2 if node.opset > 10 else 1) or [])


def _tile(node: Node) -> Sizes:
    return tuple(a * b for a, b in zip(node.tensor(0).sizes, node.sizes("repeats", 1), strict=True))


_TESTS = "Less LessOrEqual Greater GreaterOrEqual Equal And Or Xor"
_BROADCASTS = f"Add Sub Mul Div Pow Mod Min Max Sum Mean Where PRelu {_TESTS}"
_RULES: dict[str, Callable[[Node], Sizes | list[Sizes]]] = {
    **dict.fromkeys(_BROADCASTS.split(), lambda n: broadcast(n, *(t.sizes for t in n.given))),
    **dict.fromkeys(("MatMul", "MatMulInteger"), _matmul),
    "QLinearMatMul": lambda n: _matmul(n, 3),
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Concat": _concat,
    "Slice": _slice,
    "Split": _split,
    "Expand": lambda n: broadcast(n, n.tensor(0).sizes, n.sizes("shape", 1)),
    "ConstantOfShape": lambda n: tuple(n.sizes("shape", 0)),
    "Range": _range,
    "Pad": _pad,
    "Tile": _tile,
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(("MaxPool", "AveragePool"), _windowed),
    **dict.fromkeys(("Conv", "ConvInteger"), lambda n: _windowed(n, 1)),
    "QLinearConv": lambda n: _windowed(n, 3),
    "ConvTranspose": lambda n: _windowed(n, 1, is_transposed=True),
    "com.microsoft.MatMulNBits": lambda n: (*n.tensor(0).sizes[:-1], n.get("N")),
}


def type_of(tensor: Tensor) -> onnx.TypeProto:
    sizes = [size if isinstance(size, int) else str(size) for size in tensor.shape or ()]
    return helper.make_tensor_type_proto(tensor.kind, None if tensor.shape is None else sizes)


def _ask_onnx(node: Node, schema: onnx.defs.OpSchema) -> None:
    inputs = {name: t for name, t in zip(node.proto.input, node.inputs, strict=True) if t}
    data = {
        name: numpy_helper.from_array(tensor.array, name)
        for name, tensor in inputs.items()
        if tensor.array is not None and tensor.is_constant
    }
    opsets = [helper.make_opsetid(*each) for each in node.opsets.items()]
    types = {name: type_of(tensor) for name, tensor in inputs.items()}
    try:
        found = onnx.shape_inference.infer_node_outputs(
            schema, node.proto, types, data, opset_imports=opsets
        )
    except Exception as error:  # ONNX raises all kinds, for what is malformed.
        cause = str(error).strip().partition("\n")[0]
        raise Untranslatable(f"it is no valid {node.op}: {cause}") from None
    named = {str(size): size for tensor in node.given for size in tensor.sizes}
    for name, output in zip(node.proto.output, node.outputs, strict=True):
        if name in found:
            output.kind = found[name].tensor_type.elem_type
            output.shape = shape_in(found[name], named.get)


def shape_in(kind: onnx.TypeProto, size_named: Callable[[str], Size | None]) -> Sizes | None:
    dims = kind.tensor_type.shape.dim
    sizes = [d.dim_value if d.HasField("dim_value") else size_named(d.dim_param) for d in dims]
    known = tuple(size for size in sizes if size is not None and not is_less(size, 0))
    return known if kind.tensor_type.HasField("shape") and len(known) == len(dims) else None


def infer(node: Node) -> None:
    """Fills in the node's outputs. A shape that depends on the data stays None."""
    is_static = all(isinstance(size, int) for tensor in node.given for size in tensor.sizes)
    # For these two, ONNX's inference refuses operands that its own tests have.
    is_strict = node.op in ("Pad", "Range")
    if node.schema and node.schema.has_type_and_shape_inference_function and not is_strict:
        _ask_onnx(node, node.schema)
    elif node.op in _RULES:
        is_test = node.op in _TESTS.split()
        node.outputs[0].kind = TensorProto.BOOL if is_test else node.tensor(0).kind
    if node.op in _RULES and not (is_static and all(each.is_static for each in node.outputs)):
        for output in node.outputs:
            output.shape = None
        shapes = _RULES[node.op](node)
        for place, output in enumerate(node.outputs):
            output.shape = shapes[place] if isinstance(shapes, list) else shapes
