"""Matrix products, and convolutions of any rank with both of their gradients.

Each gives its sums in f32 or i32, which `finish` scales, shifts and rounds to the model's type.
Images are [batch, channels, *pixels], and filters [results, channels of a group, *taps].
"""

from collections.abc import Callable, Sequence

from tilewright._models import views
from tilewright._models.elementwise import Operand, apply, cast, keep_rounding
from tilewright._models.expressions import Expr, Index, Read, all_of, call
from tilewright._models.graph import (
    BYTES_OF,
    FLOATS,
    Derived,
    Linear,
    Product,
    Untranslatable,
    Value,
    check_type,
    define_reduction,
)
from tilewright._models.sizes import Dim, Order, Shape, largest, quotient
from tilewright._models.windows import Slide

_INTEGERS = ("i8", "u8")
_FACTOR_TYPES = (*FLOATS, "e4m3", "e5m2", *_INTEGERS)
# TMA and vector loads take a pixel's channels in units of so many bytes.
_BYTES_IN_UNIT = 16


def _sum_of_products(
    name: str,
    operands: Sequence[Value],
    shape: Sequence[Dim],
    over: Sequence[Dim],
    factors: Callable[[list[Index], list[Index]], tuple[Read, Read]],
    product: Product,
    derived: Sequence[Derived] = (),
    conditions: Callable[[list[Index], list[Index]], list[Expr]] | None = None,
) -> Value:
    """A term exists only where all its `conditions` hold."""
    for operand in operands:
        check_type("an operand", operand.dtype, (*_FACTOR_TYPES, *["i32"] * bool(operand.span)))
        keep_rounding(operand)
    dtype = "i32" if all(operand.dtype in (*_INTEGERS, "i32") for operand in operands) else "f32"

    def term(at: list[Index], steps: list[Index]) -> Expr:
        whole = call("{0} * {1}", *factors(at, steps))
        if not (tests := conditions and conditions(at, steps)):
            return whole
        return call("select({0}, {1}, 0)", all_of(tests), whole)

    return define_reduction("sum", dtype, shape, over, term, derived, name=name, product=product)


def finish(
    sums: Value,
    dtype: str,
    scales: Sequence[Operand] = (),
    bias: Value | None = None,
    bias_scale: float = 1,
) -> Value:
    """As BLAS does, it rounds once, and does not look at a bias that is scaled by 0."""
    check_type("its result", dtype, (*FLOATS, "i32"))
    steps = [("mul", [scale]) for scale in scales if scale != 1]
    if bias is not None and bias_scale != 0:
        steps.append(("add", [bias]) if bias_scale == 1 else ("add_scaled", [bias, bias_scale]))
    for name, operands in steps:
        sums = apply(name, [sums, *operands], "i32" if dtype == "i32" else "f32", sums.extents)
    return cast(sums, dtype)


def matmul(a: Value, b: Value, shape: Shape, allow: Sequence[str] = ()) -> Value:
    """As NumPy's: batches broadcast, and either operand may be a vector."""
    if not a.rank or not b.rank:
        raise Untranslatable("an operand is a scalar")
    k, b_rows = a.extents[-1], b.extents[-min(2, b.rank)]
    if k != b_rows:
        raise Untranslatable(f"one operand has {k} columns, and the other {b_rows} rows")
    lead = len(shape) - (a.rank > 1) - (b.rank > 1)
    rows, columns = slice(lead, lead + (a.rank > 1)), slice(lead + (a.rank > 1), None)

    def factors(at: list[Index], steps: list[Index]) -> tuple[Read, Read]:
        return (
            a.broadcast_at([*at[:lead], *at[rows], *steps], (*shape[:lead], *shape[rows], k)),
            b.broadcast_at([*at[:lead], *steps, *at[columns]], (*shape[:lead], k, *shape[columns])),
        )

    order = tuple(range(len(shape)))
    return _sum_of_products("matmul", [a, b], shape, [k], factors, Product(allow, order))


def block_scaled(
    a: Value, b: Value, scales: Sequence[Value], block: int, shape: Shape, allow: Sequence[str]
) -> Value:
    """A product of matrices with a scale for each `block` terms of a row or of `block` rows of `a`,
    and likewise of the columns of `b`. The scales' axes are in the order of their operands'."""
    (rows, columns), groups = shape, quotient(a.extents[1], block)
    if groups is None:
        raise Untranslatable(f"its {a.extents[1]} terms are not whole blocks of {block}")

    def factors(at: list[Index], steps: list[Index]) -> tuple[Read, Read]:
        (g, i, j), (k,) = at, steps
        return a.at(i, g * block + k), b.at(g * block + k, j)

    def place(index: Index, count: Dim, whole: Dim) -> Index:
        if count == whole:
            return index
        if not isinstance(whole, int) or count != -(-whole // block):
            raise Untranslatable(f"it has {count} scales for {whole} rows or columns")
        return index // block

    parts = _sum_of_products("part", [a, b], (groups, *shape), [block], factors, Product(allow))
    of_a, of_b = scales

    def term(at: list[Index], steps: list[Index]) -> Expr:
        (i, j), (g,) = at, steps
        first = of_a.at(place(i, of_a.extents[0], rows), g)
        second = of_b.at(g, place(j, of_b.extents[1], columns))
        return call("{0} * ({1} * {2})", parts.at(g, i, j), first, second)

    return define_reduction("sum", "f32", shape, [groups], term, name="matmul")


def linear(operands: Linear, dtype: str, shape: Shape) -> Value:
    a, b, bias, allow = operands
    result = finish(matmul(a, b, shape, allow), dtype, bias=bias)
    if b.rank == 2 and (bias is None or bias.extents == shape[-1:]):
        result.linear = operands
    return result


def grouped(a: Value, matrices: Value, groups: Value, allow: Sequence[str]) -> Value:
    """Each row of `a` times the one of the `matrices` that its group names."""

    def factors(at: list[Index], steps: list[Index]) -> tuple[Read, Read]:
        return a.at(at[0], *steps), matrices.at(groups.at(at[0]), *steps, at[1], fill=0)

    shape, product = (a.extents[0], matrices.extents[2]), Product(allow, (0, 1))
    return _sum_of_products("matmul", [a, matrices], shape, a.extents[1:], factors, product)


def _grouped(x: Value, axis: int, groups: int) -> Value:
    """With that axis cut into the groups and their members."""
    members = quotient(x.extents[axis], groups)
    if members is None:
        raise Untranslatable(f"{groups} groups do not divide {x.extents[axis]} channels")
    return views.reshape(x, [*x.extents[:axis], groups, members, *x.extents[axis + 1 :]])


def _channels_last(rank: int, channel_axes: Sequence[int]) -> Order:
    return (*(axis for axis in range(rank) if axis not in channel_axes), *channel_axes)


def _on_images(images: Sequence[Value], groups: int, allow: Sequence[str], order: Order) -> Product:
    """Tensor cores want the channels last. A depthwise layer has no work for them."""
    channels = {x: largest(x.extents[1]) // groups for x in images}
    if groups > 1 and 1 in channels.values():
        return Product(allow, has_window=True)
    whole_units = [x for x in images if channels[x] * BYTES_OF[x.dtype] % _BYTES_IN_UNIT == 0]
    return Product(allow, order, True, {x: _channels_last(x.rank, [1]) for x in whole_units})


def _pixel(
    images: Value,
    lead: Sequence[Index],
    window: Sequence[Slide],
    positions: Sequence[Index],
    taps: Sequence[Index],
    results: Sequence[Dim],
    fill: int = 0,
) -> Read:
    sources = images.extents[len(lead) :]
    overhangs = any(map(Slide.overhangs, window, sources, results))
    pixel = map(Slide.source, window, positions, taps)
    return images.at(*lead, *pixel, fill=fill if overhangs else None)


def _check_filters(x: Value, channels: Dim, window: Sequence[Slide], shape: Shape) -> None:
    if not x.rank == len(shape) == len(window) + 2:
        raise Untranslatable("its images and its filters differ in rank")
    if x.extents[1] != channels:
        raise Untranslatable(f"its images have {x.extents[1]} channels, and its filters {channels}")


def convolution(
    x: Value,
    filters: Value,
    window: Sequence[Slide],
    groups: int,
    shape: Shape,
    allow: Sequence[str] = (),
    fill: int = 0,
) -> Value:
    """The images are padded with `fill`."""
    _check_filters(x, filters.extents[1] * groups, window, shape)
    images, weights = _grouped(x, 1, groups), _grouped(filters, 0, groups)

    def factors(at: list[Index], steps: list[Index]) -> tuple[Read, Read]:
        (n, g, o, *positions), (*taps, c) = at, steps
        pixel = _pixel(images, [n, g, c], window, positions, taps, shape[2:], fill)
        return pixel, weights.at(g, o, c, *taps)

    product = _on_images([x], groups, allow, _channels_last(len(shape) + 1, [1, 2]))
    if filters.is_constant and product.order:
        product.operand_orders[filters] = _channels_last(filters.rank, [1])
    sums = _sum_of_products(
        "conv",
        [x, filters],
        [shape[0], *weights.extents[:2], *shape[2:]],
        [*filters.extents[2:], filters.extents[1]],
        factors,
        product,
        [*map(Slide.positions, window, x.extents[2:], shape[2:])],
    )
    return views.reshape(sums, shape)


def filter_gradient(
    x: Value,
    result_gradient: Value,
    window: Sequence[Slide],
    groups: int,
    shape: Shape,
    allow: Sequence[str] = (),
) -> Value:
    """That of `convolution(x, filters)`, where the filters have that shape."""
    images, slopes = _grouped(x, 1, groups), _grouped(result_gradient, 1, groups)
    results = result_gradient.extents[2:]

    def factors(at: list[Index], steps: list[Index]) -> tuple[Read, Read]:
        (g, o, c, *taps), (n, *positions) = at, steps
        pixel = _pixel(images, [n, g, c], window, positions, taps, results)
        return slopes.at(n, g, o, *positions), pixel

    sums = _sum_of_products(
        "conv_filter_gradient",
        [x, result_gradient],
        [*slopes.extents[1:3], *shape[1:]],
        [x.extents[0], *results],
        factors,
        _on_images([x, result_gradient], groups, allow, _channels_last(len(shape) + 1, [2])),
        [*map(Slide.positions, window, x.extents[2:], results)],
    )
    return views.reshape(sums, shape)


def _is_pointwise(slide: Slide, source: Dim, result: Dim) -> bool:
    return slide == Slide(1) and source == result


def transposed_convolution(
    x: Value,
    filters: Value,
    window: Sequence[Slide],
    groups: int,
    shape: Shape,
    allow: Sequence[str] = (),
) -> Value:
    """The gradient of `convolution(images, filters)` for images of that shape, given `x`."""
    _check_filters(x, filters.extents[0], window, shape)
    images, weights = _grouped(x, 1, groups), _grouped(filters, 0, groups)

    def taps_at(steps: list[Index]) -> list[Index]:
        """Where no remainder picks them, rising steps go forwards in the image, as TMA does."""
        pairs = zip(window, steps, strict=False)
        return [slide.taps - 1 - step if slide.stride == 1 else step for slide, step in pairs]

    def shifted(at: list[Index], steps: list[Index]) -> list[Index]:
        places = zip(window, at[3:], taps_at(steps), strict=True)
        return [position + slide.before - tap * slide.dilation for slide, position, tap in places]

    def factors(at: list[Index], steps: list[Index]) -> tuple[Read, Read]:
        (n, g, o, *_), c = at, steps[-1]
        pixel = (
            each // slide.stride for each, slide in zip(shifted(at, steps), window, strict=True)
        )
        fill = None if all(map(_is_pointwise, window, x.extents[2:], shape[2:])) else 0
        return images.at(n, g, c, *pixel, fill=fill), weights.at(g, c, o, *taps_at(steps))

    def hits(at: list[Index], steps: list[Index]) -> list[Expr]:
        pairs = zip(shifted(at, steps), window, strict=True)
        return [call("{0} == 0", each % slide.stride) for each, slide in pairs if slide.stride > 1]

    sums = _sum_of_products(
        "conv_transposed",
        [x, filters],
        [shape[0], groups, filters.extents[1], *shape[2:]],
        [*(slide.taps for slide in window), weights.extents[1]],
        factors,
        _on_images([x], groups, allow, _channels_last(len(shape) + 1, [1, 2])),
        conditions=hits,
    )
    return views.reshape(sums, shape)
