"""Reductions, and the operators that are made of them: softmax, the norms and pooling."""

import math
from collections.abc import Sequence

from tilewright._models.elementwise import Operand, apply, cast
from tilewright._models.expressions import Expr, Index, call, size
from tilewright._models.graph import FLOATS, Value, check_type, define, define_reduction
from tilewright._models.sizes import Dim, Shape, product
from tilewright._models.windows import Slide


def _axes(x: Value, axes: Sequence[int] | None) -> list[int]:
    """None stands for all."""
    return list(range(x.rank)) if axes is None or not x.rank else sorted({a % x.rank for a in axes})


def reduce(reduction: str, x: Value, axes: Sequence[int] | None) -> Value:
    """A "sum", "amax" or "amin" in f32, which keeps the reduced axes at extent 1."""
    check_type("an operand", x.dtype, FLOATS)
    over = _axes(x, axes)

    def term(at: list[Index], steps: list[Index]) -> Expr:
        return x.at(*(steps[over.index(a)] if a in over else at[a] for a in range(x.rank)))

    shape = [1 if axis in over else extent for axis, extent in enumerate(x.extents)]
    extents = [x.extents[axis] for axis in over]
    return define_reduction(reduction, "f32", shape, extents, term, name=reduction)


def _count(x: Value, axes: Sequence[int] | None) -> Dim:
    return product(x.extents[axis] for axis in _axes(x, axes))


def _wide(name: str, *operands: Operand) -> Value:
    """In f32, and in the shape of the first operand."""
    assert isinstance(operands[0], Value)
    return apply(name, operands, "f32", operands[0].extents)


def mean(x: Value, axes: Sequence[int] | None) -> Value:
    """A variance shares it with whoever else asks."""
    key = "mean", *_axes(x, axes)
    if key not in x.shared:
        x.shared[key] = _wide("div", reduce("sum", x, axes), _count(x, axes))
    return x.shared[key]


def _variance(centred: Value, axes: Sequence[int] | None, correction: float) -> Value:
    squares, count = reduce("sum", _wide("pow", centred, 2), axes), size(_count(centred, axes))
    form = "({0} / max({1} - {2}, 0.0))" if correction else "({0} / {1})"
    return define(
        "f32",
        squares.extents,
        lambda at: call(form, squares.at(*at), count, float(correction)),
        name="variance",
    )


def variance(x: Value, axes: Sequence[int] | None, correction: float) -> Value:
    """In two passes, so that a large mean costs no precision."""
    return _variance(_wide("sub", x, mean(x, axes)), axes, correction)


def normalise(x: Value, axes: Sequence[int], epsilon: float, *, centres: bool = True) -> Value:
    """A layer norm, or an RMS norm, before its gain. It is in f32."""
    centred = _wide("sub", x, mean(x, axes)) if centres else x
    variance = _variance(centred, axes, 0)
    return _wide("mul", centred, _wide("rsqrt", _wide("add", variance, epsilon)))


def softmax(x: Value, axes: Sequence[int], *, takes_log: bool = False) -> Value:
    shifted = _wide("sub", x, reduce("amax", x, axes))
    weights = _wide("exp", shifted)
    total = reduce("sum", weights, axes)
    result = (
        _wide("sub", shifted, _wide("log", total)) if takes_log else _wide("div", weights, total)
    )
    return cast(result, x.dtype)


def softmax_parts(x: Value, axes: Sequence[int] | None) -> tuple[Value, Value, Value]:
    """The maximum, the total of the weights, and the weights."""
    top = reduce("amax", x, axes)
    weights = _wide("exp", _wide("sub", x, top))
    return top, reduce("sum", weights, axes), weights


def log_of_total(top: Value, total: Value) -> Value:
    return _wide("add", top, _wide("log", total))


def log_sum_exp(x: Value, axes: Sequence[int] | None) -> Value:
    """An infinite maximum is looked at last, so that the weights are those of a softmax."""
    top, total, _ = softmax_parts(x, axes)
    is_infinite = apply("isinf", [top], "f32", top.extents)
    return apply("where", [is_infinite, top, log_of_total(top, total)], "f32", top.extents)


def unless_hidden(top: Value, x: Value, fill: float) -> Value:
    """`fill` in the rows whose maximum is -inf."""
    is_hidden = apply("eq", [top, -math.inf], "f32", top.extents)
    return apply("where", [is_hidden, fill, x], "f32", x.extents)


def _pool(reduction: str, x: Value, window: Sequence[Slide], shape: Shape, fill: float) -> Value:
    check_type("an operand", x.dtype, FLOATS)
    lead = x.rank - len(window)
    axes = list(zip(window, x.extents[lead:], shape[lead:], strict=True))
    overhangs = any(slide.overhangs(*extents) for slide, *extents in axes)

    def term(at: list[Index], taps: list[Index]) -> Expr:
        pixel = (slide.source(*pair) for slide, *pair in zip(window, at[lead:], taps, strict=True))
        return x.at(*at[:lead], *pixel, fill=fill if overhangs else None)

    derived = [slide.positions(*extents) for slide, *extents in axes]
    taps = [slide.taps for slide in window]
    return define_reduction(reduction, "f32", shape, taps, term, derived, name="pool")


def max_pool(x: Value, window: Sequence[Slide], shape: Shape) -> Value:
    """Over the last axes."""
    return cast(_pool("amax", x, window, shape, -math.inf), x.dtype)


def average_pool(
    x: Value, window: Sequence[Slide], shape: Shape, counts_padding: bool, divisor: int | None
) -> Value:
    """Over the last axes. A `divisor` replaces the count of each window's elements."""
    total, lead = _pool("sum", x, window, shape, 0.0), x.rank - len(window)

    def taps_inside(slide: Slide, position: Index, source: Dim, result: Dim) -> Expr:
        if not slide.overhangs(source, result):
            return slide.taps
        low, high = (-slide.before, slide.after) if counts_padding else (0, 0)
        first = slide.source(position, 0)
        # The taps before `low`, and those from the end on, rounded up by a negated floor.
        lost = "max(-floor(-{0} / {2}), 0) - max(-floor(-{1} / {2}), 0)"
        beyond = first + slide.span - (size(source) + high)
        return call(f"({slide.taps} - {lost})", low - first, beyond, slide.dilation)

    def body(at: list[Index]) -> Expr:
        counts = [*map(taps_inside, window, at[lead:], x.extents[lead:], shape[lead:])]
        counted = call(" * ".join(f"{{{place}}}" for place in range(len(counts))), *counts)
        return call("({0} / ({1}))", total.at(*at), divisor or counted)

    return define(x.dtype, shape, body, name="average", may_widen=True)
