"""ONNX's operators, in terms of the shared table. Each entry takes a node, and gives its result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from tilewright._models import elementwise, indexed, positions, products, reductions, views
from tilewright._models.elementwise import Operand
from tilewright._models.graph import Linear, Untranslatable, Value
from tilewright._models.sizes import Dim, Shape, largest, pairs
from tilewright._models.windows import Slide, slides


@dataclass
class Node:
    # None where an optional one is left out.
    inputs: Sequence[Value | None]
    attributes: dict[str, Any]
    opset: int
    # Which of several results is wanted, and all of them as they were inferred.
    place: int
    outputs: Sequence[Value]
    numbers: Callable[[str], list[Any] | None]

    @property
    def dtype(self) -> str:
        return self.outputs[self.place].dtype

    @property
    def shape(self) -> Shape:
        return self.outputs[self.place].extents

    def __getitem__(self, place: int) -> Value:
        if (value := self.inputs[place]) is None:
            raise IndexError(place)
        return value

    def optional(self, place: int) -> Value | None:
        return self.inputs[place] if place < len(self.inputs) else None

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def constants(self, name: str, place: int, default: Any = None) -> Any:
        """An attribute, which later versions of the operator take as that input."""
        if (value := self.optional(place)) is None:
            return self.get(name, default)
        if (numbers := self.numbers(value.source)) is None:
            raise Untranslatable(f"its {name} is not constant")
        return numbers

    def apply(self, name: str, *operands: Operand) -> Value:
        is_test = self.dtype == "bool" and name != "where"
        return elementwise.apply(
            name, operands, self[0].dtype if is_test else self.dtype, self.shape
        )


Entry = Callable[[Node], Value]
TABLE: dict[str, Entry] = {}
# If one of these is left, the user is told why.
ANCHORS = set[str]()


def _entry(*names: str, is_anchor: bool = False) -> Callable[[Entry], Entry]:
    def register(entry: Entry) -> Entry:
        TABLE.update(dict.fromkeys(names, entry))
        ANCHORS.update(names if is_anchor else ())
        return entry

    return register


# ---- Elementwise ----


def _plain(name: str, node: Node) -> Value:
    if "axis" in node.attributes:
        raise Untranslatable("it broadcasts along an axis, as before version 7")
    return node.apply(name, *(node[place] for place in range(len(node.inputs))))


def _chained(name: str, node: Node) -> Value:
    first, *others = (node[place] for place in range(len(node.inputs)))
    return reduce(partial(node.apply, name), others, views.expand(first, node.shape))


_SAME_NAMES = (
    "Add Sub Mul Div Neg Abs Reciprocal Exp Log Sqrt Sin Cos Tan Sinh Cosh Tanh Atanh Erf Floor "
    "Ceil Round Relu Sigmoid Softplus Softsign Where IsNaN"
)
_OTHER_NAMES = {
    "Less": "lt",
    "LessOrEqual": "le",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
    "Equal": "eq",
    **{name: f"logical_{name.lower()}" for name in ("And", "Or", "Xor", "Not")},
}
TABLE |= {name: partial(_plain, name.lower()) for name in _SAME_NAMES.split()}
TABLE |= {name: partial(_plain, ours) for name, ours in _OTHER_NAMES.items()}
TABLE |= {
    "Sum": partial(_chained, "add"),
    "Min": partial(_chained, "minimum"),
    "Max": partial(_chained, "maximum"),
    "Gelu": lambda n: n.apply("gelu_tanh" if n.get("approximate") == b"tanh" else "gelu", n[0]),
    "LeakyRelu": lambda n: n.apply("leaky_relu", n[0], n.get("alpha", 0.01)),
    "PRelu": partial(_plain, "leaky_relu"),
    "Elu": lambda n: n.apply("elu", n[0], n.get("alpha", 1.0)),
    "HardSigmoid": lambda n: n.apply("hard_sigmoid", n[0], n.get("alpha", 0.2), n.get("beta", 0.5)),
    "HardSwish": lambda n: n.apply("mul", n[0], n.apply("hard_sigmoid", n[0], 1 / 6, 0.5)),
    "Mish": lambda n: n.apply("mul", n[0], n.apply("tanh", n.apply("softplus", n[0]))),
    **dict.fromkeys(("Cast", "CastLike"), lambda n: elementwise.cast(n[0], n.dtype)),
}


@_entry("Range")
def _range(node: Node) -> Value:
    (start,), (step,) = node.constants("start", 0), node.constants("delta", 2)
    return positions.iota(start, step, node.dtype, node.shape)


@_entry("Pow")
def _pow(node: Node) -> Value:
    known = node.numbers(node[1].source) or []
    return node.apply("pow", node[0], known[0] if len(known) == 1 else node[1])


@_entry("Swish")
def _swish(node: Node) -> Value:
    if (alpha := node.get("alpha", 1)) == 1:
        return node.apply("silu", node[0])
    return node.apply("mul", node[0], node.apply("sigmoid", node.apply("mul", node[0], alpha)))


@_entry("Clip")
def _clip(node: Node) -> Value:
    low = node.optional(1) or node.get("min", -math.inf)
    return node.apply("clamp", node[0], low, node.optional(2) or node.get("max", math.inf))


# ---- Views ----


@_entry("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")
def _reshape(node: Node) -> Value:
    return views.reshape(node[0], node.shape)


@_entry("Dropout")
def _dropout(node: Node) -> Value:
    if node.place or any(node.constants("training_mode", 2, [False])):
        raise Untranslatable("it is random")
    return _reshape(node)


TABLE |= {
    "Transpose": lambda n: views.permute(n[0], n.get("perm") or range(n[0].rank)[::-1]),
    "Expand": lambda n: views.expand(n[0], n.shape),
    "Concat": lambda n: views.concatenate([*filter(None, n.inputs)], n.get("axis"), n.shape),
}


@_entry("Slice")
def _slice(node: Node) -> Value:
    x, starts = node[0], node.constants("starts", 1)
    axes = node.constants("axes", 3, range(len(starts)))
    for axis, start, step in zip(
        axes, starts, node.constants("steps", 4, [1] * len(starts)), strict=True
    ):
        if step < 1:
            raise Untranslatable("it steps backwards")
        if node.shape[axis] != x.extents[axis]:
            x = views.narrow(x, axis, max(start, -largest(x.extents[axis])), node.shape[axis], step)
    return views.reshape(x, node.shape)


@_entry("Split")
def _split(node: Node) -> Value:
    axis = node.get("axis", 0)
    before = [each.extents[axis] for each in node.outputs[: node.place]]
    if not all(isinstance(extent, int) for extent in before):
        raise Untranslatable("its start is dynamic")
    return views.narrow(node[0], axis, sum(map(largest, before)), node.shape[axis])


@_entry("Gather")
def _gather(node: Node) -> Value:
    if node[1].elements != 1:
        raise Untranslatable("its indices are not one constant")
    (index,) = node.constants("index", 1)
    return views.reshape(views.select(node[0], node.get("axis", 0), index), node.shape)


@_entry("Pad")
def _pad(node: Node) -> Value:
    if node.get("mode", b"constant") != b"constant" or node.optional(3):
        raise Untranslatable("it pads with no constant, or only some axes")
    (fill,) = node.constants("constant_value", 2, [node.get("value", 0)])
    return views.pad(node[0], node.constants("pads", 1)[: node[0].rank], node.shape, fill)


# ---- Reductions, norms and pooling ----


def _finished(node: Node, wide: Value) -> Value:
    return elementwise.cast(views.reshape(wide, node.shape), node.dtype)


def _reduction(compute: Callable[[Value, Sequence[int] | None], Value], node: Node) -> Value:
    axes = node.constants("axes", 1) or ([] if node.get("noop_with_empty_axes") else None)
    return _finished(node, compute(node[0], axes))


def _softmax(node: Node, *, takes_log: bool) -> Value:
    """Before version 13, it took all the axes from that one on."""
    x = node[0]
    axes = [node.get("axis", -1)] if node.opset >= 13 else range(x.rank)[node.get("axis", 1) :]
    return reductions.softmax(x, axes, takes_log=takes_log)


def _scaled(node: Node, x: Value, gain: Value, bias: Value | None) -> Value:
    if node.place:
        raise Untranslatable("it gives its statistics")
    x = elementwise.apply("mul", [x, gain], "f32", node.shape)
    return _finished(node, elementwise.apply("add", [x, bias], "f32", node.shape) if bias else x)


def _layer_norm(node: Node, *, centres: bool) -> Value:
    axes = range(node[0].rank)[node.get("axis", -1) :]
    normal = reductions.normalise(node[0], axes, node.get("epsilon", 1e-5), centres=centres)
    return _scaled(node, normal, node[1], node.optional(2))


def _per_channel(node: Node, *places: int) -> list[Value]:
    return [views.along(node[place], 1, node[0].rank) for place in places]


@_entry("InstanceNormalization")
def _instance_norm(node: Node) -> Value:
    normal = reductions.normalise(node[0], range(2, node[0].rank), node.get("epsilon", 1e-5))
    gain, bias = _per_channel(node, 1, 2)
    return _scaled(node, normal, gain, bias)


@_entry("BatchNormalization")
def _batch_norm(node: Node) -> Value:
    if node.get("training_mode"):
        raise Untranslatable("it learns its statistics")
    gain, bias, mean, variance = _per_channel(node, 1, 2, 3, 4)

    def wide(name: str, x: Value, *others: Operand) -> Value:
        return elementwise.apply(name, [x, *others], "f32", x.extents)

    scale = wide("rsqrt", wide("add", variance, node.get("epsilon", 1e-5)))
    return _scaled(node, wide("mul", wide("sub", node[0], mean), scale), gain, bias)


def _same_padding(slide: Slide, source: Dim, result: Dim, is_odd_first: bool) -> Slide:
    totals = {max(0, (b - 1) * slide.stride + slide.span - a) for a, b in pairs(source, result)}
    # Equal ends of a range say nothing of the sizes between them.
    if len(totals) > 1 or (not isinstance(source, int) and slide.stride != 1):
        raise Untranslatable("its padding depends on a symbolic dimension")
    before = ((total := totals.pop()) + is_odd_first) // 2
    return slide._replace(before=before, after=total - before)


def _window(node: Node, taps: Sequence[Dim], sources: Shape, results: Shape) -> list[Slide]:
    axes = len(taps)
    stride, dilation = (node.get(key) or [1] * axes for key in ("strides", "dilations"))
    if min(*stride, *dilation) < 1:
        raise ValueError(stride)
    pads = node.get("pads") or [0] * 2 * axes
    window = slides(taps, stride, pads[:axes], pads[axes:], dilation)
    if not (mode := node.get("auto_pad", b"")).startswith(b"SAME"):
        return window
    padded = partial(_same_padding, is_odd_first=mode == b"SAME_LOWER")
    return [*map(padded, window, sources[2:], results[2:])]


def _pool_window(node: Node) -> list[Slide]:
    if node.place:
        raise Untranslatable("it gives the place of its result")
    if node.get("ceil_mode") and not all(isinstance(extent, int) for extent in node.shape[2:]):
        raise Untranslatable("it rounds a symbolic dimension up")
    return _window(node, node.get("kernel_shape"), node[0].extents, node.shape)


TABLE |= {
    "ReduceSum": partial(_reduction, partial(reductions.reduce, "sum")),
    "ReduceMax": partial(_reduction, partial(reductions.reduce, "amax")),
    "ReduceMin": partial(_reduction, partial(reductions.reduce, "amin")),
    "ReduceMean": partial(_reduction, reductions.mean),
    "Softmax": partial(_softmax, takes_log=False),
    "LogSoftmax": partial(_softmax, takes_log=True),
    "LayerNormalization": partial(_layer_norm, centres=True),
    "RMSNormalization": partial(_layer_norm, centres=False),
    "GlobalAveragePool": lambda n: _finished(n, reductions.mean(n[0], range(2, n[0].rank))),
    "GlobalMaxPool": lambda n: _finished(n, reductions.reduce("amax", n[0], range(2, n[0].rank))),
    "MaxPool": lambda n: reductions.max_pool(n[0], _pool_window(n), n.shape),
    "AveragePool": lambda n: reductions.average_pool(
        n[0], _pool_window(n), n.shape, bool(n.get("count_include_pad")), None
    ),
}


# ---- Products ----


def _check_no_zero_points(node: Node) -> None:
    points = (node.numbers(point.source) for point in node.inputs[2:] if point)
    if any(numbers is None or any(numbers) for numbers in points):
        raise Untranslatable("it has zero points")


@_entry("MatMul", "MatMulInteger", is_anchor=True)
def _matmul(node: Node) -> Value:
    _check_no_zero_points(node)
    return products.linear(Linear(node[0], node[1], None, ()), node.dtype, node.shape)


@_entry("Gemm", is_anchor=True)
def _gemm(node: Node) -> Value:
    a, b = (views.transpose(node[i]) if node.get(f"trans{'AB'[i]}") else node[i] for i in (0, 1))
    sums, alpha = products.matmul(a, b, node.shape), node.get("alpha", 1)
    return products.finish(sums, node.dtype, [alpha], node.optional(2), node.get("beta", 1))


def _convolve(node: Node, *, is_transposed: bool, is_integer: bool = False) -> Value:
    x, filters, groups = node[0], node[1], node.get("group", 1)
    if is_integer:
        _check_no_zero_points(node)
    is_automatic = node.get("auto_pad", b"").startswith(b"SAME") and any(
        node.get("output_padding", ())
    )
    if is_transposed and (node.get("output_shape") or is_automatic):
        raise Untranslatable("its padding follows from the shape of its result")
    shapes = (node.shape, x.extents) if is_transposed else (x.extents, node.shape)
    convolve = products.transposed_convolution if is_transposed else products.convolution
    sums = convolve(x, filters, _window(node, filters.extents[2:], *shapes), groups, node.shape)
    bias = None if is_integer else node.optional(2)
    return products.finish(sums, node.dtype, bias=bias and views.along(bias, 1, x.rank))


_entry("Conv", is_anchor=True)(partial(_convolve, is_transposed=False))
_entry("ConvInteger", is_anchor=True)(partial(_convolve, is_transposed=False, is_integer=True))
_entry("ConvTranspose", is_anchor=True)(partial(_convolve, is_transposed=True))


@_entry("Scatter", "ScatterElements", is_anchor=True)
def _scatter(node: Node) -> Value:
    reduction = bytes(node.get("reduction", b"none")).decode(errors="replace")
    return indexed.scatter(node[0], node[1], node[2], axis=node.get("axis", 0), reduce=reduction)


_entry("NonZero", is_anchor=True)(lambda node: indexed.argwhere(node[0]))

# Anchors that have no entry, and why.
UNTRANSLATED = {
    "DeformConv": "it is a deformable convolution",
    **dict.fromkeys(("Attention", "Einsum", "GRU", "LSTM", "RNN"), "it is not translated"),
    "ScatterND": "it scatters whole slices",
    **dict.fromkeys(("QLinearConv", "QLinearMatMul"), "it has zero points"),
}
