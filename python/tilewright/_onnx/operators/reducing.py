"""Reductions, norms and pooling."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from tilewright._models import elementwise, reductions, views
from tilewright._models.elementwise import Operand
from tilewright._models.expressions import Expr, Index, call, size
from tilewright._models.graph import FLOATS, Untranslatable, Value, check_type, define_reduction
from tilewright._models.windows import Slide
from tilewright._onnx.operators.arithmetic import convert, spelled
from tilewright._onnx.operators.windows import window_of
from tilewright._onnx.tensors import Entry, Node

Reduce = Callable[[Value, Sequence[int] | None], Value]


def _finished(node: Node, wide: Value) -> Value:
    return convert(views.reshape(wide, node.shape), node.dtype)


def _in_its_type(reduction: str, x: Value, axes: Sequence[int] | None) -> Value:
    return reductions.reduce(reduction, x, axes, "f32" if x.dtype in FLOATS else "i32")


def _reduction(compute: Reduce, of_nothing: float, node: Node) -> Value:
    if node.tensor(0).is_empty:
        return elementwise.full(
            max(of_nothing, 0) if node.dtype == "bool" else of_nothing, node.dtype, node.shape
        )
    axes = node.constants("axes", 1) or ([] if node.get("noop_with_empty_axes") else None)
    return _finished(node, compute(node[0], axes))


def _place_of_extreme(reduction: str, node: Node) -> Value:
    """A NaN is extreme."""
    x, axis = node[0], node.get("axis", 0) % node[0].rank
    elementwise.keep_rounding(x)
    extreme, is_last = _in_its_type(reduction, x, [axis]), node.get("select_last_index")

    def term(at: list[Index], steps: list[Index]) -> Expr:
        element = x.at(*at[:axis], *steps, *at[axis + 1 :])
        other = 0 if is_last else size(x.extents[axis])
        form = "select({0} == {1} or {0} != {0}, {2}, {3})"
        return call(form, element, extreme.at(*at), *steps, other)

    choice, over = "amax" if is_last else "amin", [x.extents[axis]]
    return _finished(
        node, define_reduction(choice, "i32", extreme.extents, over, term, name="place")
    )


def _running_sum(node: Node) -> Value:
    """Each result sums its own terms, so the time is quadratic in the axis."""
    x, (axis,) = node[0], node.constants("axis", 1)
    check_type("an operand", x.dtype, (*FLOATS, "i32"))
    axis %= x.rank
    test = (">" if node.get("reverse") else "<") + ("" if node.get("exclusive") else "=")

    def term(at: list[Index], steps: list[Index]) -> Expr:
        element = x.at(*at[:axis], *steps, *at[axis + 1 :])
        return call(f"select({{0}} {test} {{1}}, {{2}}, 0)", *steps, at[axis], element)

    return define_reduction("sum", x.dtype, x.extents, [x.extents[axis]], term)


def _softmax(node: Node, *, takes_log: bool) -> Value:
    """Before version 13, it took all the axes from that one on."""
    x = node[0]
    axes = [node.get("axis", -1)] if node.opset >= 13 else range(x.rank)[node.get("axis", 1) :]
    return reductions.precise_log_softmax(x, axes) if takes_log else reductions.softmax(x, axes)


def _scaled(node: Node, x: Value, gain: Value, bias: Value | None) -> Value:
    x = elementwise.apply("mul", [x, gain], "f32", node.shape)
    return _finished(node, elementwise.apply("add", [x, bias], "f32", node.shape) if bias else x)


def _layer_norm(node: Node, *, centres: bool) -> Value:
    axes = range(node[0].rank)[node.get("axis", -1) :]
    normal = reductions.normalise(node[0], axes, node.get("epsilon", 1e-5), centres=centres)
    return _scaled(node, normal, node[1], node.optional(2))


def _per_channel(node: Node, *places: int) -> list[Value]:
    return [views.along(node[place], 1, node[0].rank) for place in places]


def _instance_norm(node: Node) -> Value:
    normal = reductions.normalise(node[0], range(2, node[0].rank), node.get("epsilon", 1e-5))
    gain, bias = _per_channel(node, 1, 2)
    return _scaled(node, normal, gain, bias)


def _batch_norm(node: Node) -> Value:
    if node.get("training_mode"):
        raise Untranslatable("it learns its statistics")
    gain, bias, mean, variance = _per_channel(node, 1, 2, 3, 4)

    def wide(name: str, x: Value, *others: Operand) -> Value:
        return elementwise.apply(name, [x, *others], "f32", x.extents)

    epsilon, known = node.get("epsilon", 1e-5), node.tensor(4)
    if known.is_constant:
        scale = known.derived("f32", variance.extents, lambda v: (v.astype("f") + epsilon) ** -0.5)
    else:
        scale = wide("rsqrt", wide("add", variance, epsilon))
    return _scaled(node, wide("mul", wide("sub", node[0], mean), scale), gain, bias)


def _unit_length(node: Node) -> Value:
    x, is_squared = node[0], node.get("p", 2) == 2
    terms = spelled("({0} * {0})" if is_squared else "abs({0})", "f32", x.extents, x)
    total = reductions.reduce("sum", terms, [node.get("axis", -1)])
    form = f"select({{1}} == 0.0, 0.0, {{0}} / {'sqrt' * is_squared}({{1}}))"
    return spelled(form, node.dtype, node.shape, x, total)


def _local_response_norm(node: Node) -> Value:
    x, taps = node[0], node.get("size")

    def term(at: list[Index], steps: list[Index]) -> Expr:
        return call("{0} * {0}", x.at(at[0], at[1] + steps[0] - (taps - 1) // 2, *at[2:], fill=0.0))

    squares = define_reduction("sum", "f32", x.extents, [taps], term, name="squares")
    scale = [squares, node.get("alpha", 1e-4) / taps, node.get("bias", 1.0)]
    base = elementwise.apply("fma", scale, "f32", x.extents)
    return node.apply(
        "div", x, elementwise.apply("pow", [base, node.get("beta", 0.75)], "f32", x.extents)
    )


def _pool_window(node: Node) -> list[Slide]:
    if node.get("ceil_mode") and not all(isinstance(extent, int) for extent in node.shape[2:]):
        raise Untranslatable("it rounds a symbolic dimension up")
    return window_of(node, node.get("kernel_shape"), node[0].extents, node.shape)


def _max_pool(node: Node) -> Value:
    if node.dtype in FLOATS:
        return reductions.max_pool(node[0], _pool_window(node), node.shape)
    wide = reductions.max_pool(elementwise.cast(node[0], "f32"), _pool_window(node), node.shape)
    return spelled("{0}", node.dtype, node.shape, wide)


TABLE: dict[str, Entry] = {
    "ReduceSum": partial(_reduction, partial(_in_its_type, "sum"), 0),
    "ReduceMax": partial(_reduction, partial(_in_its_type, "amax"), -math.inf),
    "ReduceMin": partial(_reduction, partial(_in_its_type, "amin"), math.inf),
    "ReduceMean": partial(_reduction, reductions.mean, math.nan),
    "ReduceLogSumExp": partial(_reduction, reductions.log_sum_exp, -math.inf),
    "ArgMax": partial(_place_of_extreme, "amax"),
    "ArgMin": partial(_place_of_extreme, "amin"),
    "CumSum": _running_sum,
    "Softmax": partial(_softmax, takes_log=False),
    "LogSoftmax": partial(_softmax, takes_log=True),
    "LayerNormalization": partial(_layer_norm, centres=True),
    "RMSNormalization": partial(_layer_norm, centres=False),
    "InstanceNormalization": _instance_norm,
    "BatchNormalization": _batch_norm,
    "LpNormalization": _unit_length,
    "LRN": _local_response_norm,
    "GlobalAveragePool": lambda n: _finished(n, reductions.mean(n[0], range(2, n[0].rank))),
    "GlobalMaxPool": lambda n: _finished(n, reductions.reduce("amax", n[0], range(2, n[0].rank))),
    "MaxPool": _max_pool,
    "AveragePool": lambda n: reductions.average_pool(
        n[0], _pool_window(n), n.shape, bool(n.get("count_include_pad")), None
    ),
}
