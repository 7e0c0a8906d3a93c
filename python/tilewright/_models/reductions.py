"""Reductions, and the operators that are made of them: softmax, the norms and pooling."""

import math
from collections.abc import Sequence

from tilewright._models import views
from tilewright._models.elementwise import Operand, apply, cast
from tilewright._models.expressions import Expr, Index, all_of, call, size
from tilewright._models.graph import (
    FLOATS,
    Product,
    Untranslatable,
    Value,
    check_type,
    define,
    define_reduction,
)
from tilewright._models.sizes import Dim, Shape, dense_strides, largest, order_of, product
from tilewright._models.windows import Slide

# A chunk has so many elements of a column. Rounding in its variance grows with their number.
_LEAST_IN_CHUNK, _MOST_IN_CHUNK = 8, 256
# This many chunks in all keep a GPU's loads going, and their moments stay in its cache.
_FAIR_CHUNKS = 100_000


def _axes(x: Value, axes: Sequence[int] | None) -> list[int]:
    """None stands for all."""
    return list(range(x.rank)) if axes is None or not x.rank else sorted({a % x.rank for a in axes})


def reduce(reduction: str, x: Value, axes: Sequence[int] | None, dtype: str = "f32") -> Value:
    """A "sum", "amax" or "amin" in f32 or i32, which keeps the reduced axes at extent 1."""
    check_type("an operand", x.dtype, FLOATS if dtype == "f32" else ("i32", "i8", "u8", "bool"))
    over = _axes(x, axes)

    def term(at: list[Index], steps: list[Index]) -> Expr:
        return x.at(*(steps[over.index(a)] if a in over else at[a] for a in range(x.rank)))

    shape = [1 if axis in over else extent for axis, extent in enumerate(x.extents)]
    extents = [x.extents[axis] for axis in over]
    return define_reduction(reduction, dtype, shape, extents, term, name=reduction)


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


def _variance(squares: Value, count: Dim, correction: float) -> Value:
    form = "({0} / max({1} - {2}, 0.0))" if correction else "({0} / {1})"
    return define(
        "f32",
        squares.extents,
        lambda at: call(form, squares.at(*at), size(count), float(correction)),
        name="variance",
    )


def _chunks(x: Value, axes: Sequence[int] | None) -> Value | None:
    """As [element, chunk, *kept axes]. None unless the axes run down static columns of memory."""
    if x.strides is None or not isinstance(x.elements, int):
        return None
    steps = [*map(largest, x.strides)]
    over = sorted(_axes(x, axes), key=lambda axis: -steps[axis] * (x.extents[axis] != 1))
    kept = [axis for axis in range(x.rank) if axis not in over]
    if not any(x.extents[axis] != 1 and steps[axis] < steps[over[0]] for axis in kept):
        return None
    # A chunk spans whole outer axes and a divisor of the next, so that no index is divided.
    lengths, outer = [], 1
    for extent in (largest(x.extents[axis]) for axis in over):
        lengths += [outer * n for n in range(1, _MOST_IN_CHUNK // outer + 1) if extent % n == 0]
        outer *= extent
    wanted = x.elements / _FAIR_CHUNKS
    fitting = (n for n in lengths if _LEAST_IN_CHUNK <= n < outer)
    if (length := min(fitting, key=lambda n: abs(math.log(n / wanted)), default=None)) is None:
        return None
    shape = [length, outer // length, *(x.extents[axis] for axis in kept)]
    return views.reshape(views.permute(x, [*over, *kept]), shape)


def moments(x: Value, axes: Sequence[int] | None, correction: float) -> tuple[Value, Value]:
    """The variance and the mean. A large mean costs no precision.

    A row is centred in a second pass, which a kernel makes in registers. A column is too long for
    that, so each of its chunks is centred on its own first element, and the chunks are combined.
    """
    keys = [(name, correction, *_axes(x, axes)) for name in ("variance", "centre")]
    if keys[0] not in x.shared:
        if (chunks := _chunks(x, axes)) is None:
            centre = mean(x, axes)
            squares = reduce("sum", _wide("pow", _wide("sub", x, centre), 2), axes)
        else:
            squares, centre = _combined(chunks)
        x.shared |= {keys[0]: _variance(squares, _count(x, axes), correction), keys[1]: centre}
    return x.shared[keys[0]], x.shared[keys[1]]


def _combined(chunks: Value) -> tuple[Value, Value]:
    """The sum of the squared deviations, and the mean (Chan, Golub and LeVeque, 1983)."""
    length = largest(chunks.extents[0])
    shifted = _wide("sub", chunks, views.narrow(chunks, 0, 0, 1))
    total, drift, squares = (
        reduce("sum", each, [0]) for each in (chunks, shifted, _wide("pow", shifted, 2))
    )
    centre = _wide("div", reduce("sum", total, [1]), length * chunks.extents[1])

    # Squares that have overflowed stay infinite.
    form = "select({0} < inf, max({0} - {1} * ({1} * {2}), 0.0), {0})"
    within = define(
        "f32",
        total.extents,
        lambda at: call(form, squares.at(*at), drift.at(*at), 1 / length),
        name="deviations",
    )

    def term(at: list[Index], steps: list[Index]) -> Expr:
        chunk = 0, *steps, *at[2:]
        gap = call("({0} * {1} - {2})", total.at(*chunk), 1 / length, centre.at(*at))
        return call("({0} + {1} * {2} * {2})", within.at(*chunk), float(length), gap)

    return define_reduction(
        "sum", "f32", centre.extents, total.extents[1:2], term, name="sum"
    ), centre


def normalise(x: Value, axes: Sequence[int], epsilon: float, *, centres: bool = True) -> Value:
    """A layer norm, or an RMS norm, before its gain. It is in f32."""
    centred = _wide("sub", x, mean(x, axes)) if centres else x
    variance = _variance(reduce("sum", _wide("pow", centred, 2), axes), _count(x, axes), 0)
    return _wide("mul", centred, _wide("rsqrt", _wide("add", variance, epsilon)))


def softmax(x: Value, axes: Sequence[int], *, takes_log: bool = False) -> Value:
    shifted = _wide("sub", x, reduce("amax", x, axes))
    weights = _wide("exp", shifted)
    total = reduce("sum", weights, axes)
    result = (
        _wide("sub", shifted, _wide("log", total)) if takes_log else _wide("div", weights, total)
    )
    return cast(result, x.dtype)


def precise_log_softmax(x: Value, axes: Sequence[int]) -> Value:
    """One maximum's weight stays out of the sum, so that a result near 0 keeps its digits."""
    shifted = _wide("sub", x, reduce("amax", x, axes))
    is_top = apply("eq", [shifted, 0.0], "f32", x.extents)
    lesser, tops = (
        reduce("sum", apply("where", [is_top, *sides], "f32", x.extents), axes)
        for sides in ((0.0, _wide("exp", shifted)), (1.0, 0.0))
    )
    rest = _wide("add", lesser, apply("sub", [tops, 1.0], "f32", tops.extents))
    return cast(_wide("sub", shifted, _wide("log1p", rest)), x.dtype)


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


def max_pool_gradient(slopes: Value, taps: Value, window: Sequence[Slide], shape: Shape) -> Value:
    """`taps` numbers each window's maximum, in row-major order.

    Each pixel gathers from the windows that cover it. It is split into a quotient and a residue of
    the stride, so that the pixels of one quotient read the same windows. It is a product with a
    one-hot mask, and like any other has a region of its own.
    """
    check_type("an operand", slopes.dtype, FLOATS)
    lead = len(shape) - len(window)
    if any(slide.dilation != 1 for slide in window) or not isinstance(product(shape[lead:]), int):
        raise Untranslatable("its window is dilated, or its pixels are dynamic")
    firsts = [-((slide.taps - 1 - slide.before) // slide.stride) for slide in window]
    ends = [(slide.before + slide.stride - 1) // slide.stride + 1 for slide in window]
    digits = [
        (-(-largest(n) // s.stride), s.stride) for n, s in zip(shape[lead:], window, strict=True)
    ]

    def term(at: list[Index], steps: list[Index]) -> Expr:
        place, tests = at[:lead], []
        number: Index = 0
        for axis, slide in enumerate(window):
            shift = steps[axis] + firsts[axis]
            place.append(at[lead + 2 * axis] + shift)
            tap = at[lead + 2 * axis + 1] + slide.before - shift * slide.stride
            tests.append(call("{0} >= 0 and {0} < {1}", tap, slide.taps))
            number = number * slide.taps + tap
        tests.append(call("{0} == {1}", taps.at(*place, fill=0), number))
        return call("select({0}, {1}, 0.0)", all_of(tests), slopes.at(*place, fill=0))

    cells = [*shape[:lead], *(extent for pair in digits for extent in pair)]
    counts = [end - first for first, end in zip(firsts, ends, strict=True)]
    places = [[a] if a < lead else [2 * a - lead, 2 * a - lead + 1] for a in range(len(shape))]
    order = [each for a in order_of(slopes.strides or dense_strides(shape)) for each in places[a]]
    gather = Product(order=tuple(order), has_window=True, is_generated=True)
    sums = define_reduction("sum", "f32", cells, counts, term, name="pool_gradient", product=gather)
    result = views.reshape(sums, [*shape[:lead], *map(math.prod, digits)])
    for axis in range(lead, len(shape)):
        if result.extents[axis] != shape[axis]:
            result = views.narrow(result, axis, 0, shape[axis])
    return cast(result, slopes.dtype)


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
