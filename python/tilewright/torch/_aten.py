"""ATen's operators, as Inductor has decomposed them, in terms of the shared table.

Each entry takes the node's result, and then its arguments by their names in ATen's schema, with
each tensor as a Value and each dynamic size as a Varying.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch._inductor.inductor_prims

from tilewright._frameworks import TYPE_NAMES
from tilewright._models import (
    bitfields,
    elementwise,
    gathers,
    indexed,
    positions,
    products,
    reductions,
    views,
)
from tilewright._models.graph import Linear, Untranslatable, Value, check_type
from tilewright._models.sizes import Shape, dense_strides, largest, quotient
from tilewright._models.windows import Slide, slides
from tilewright.torch._lookups import Axis, groups_of_rows, wrapped

aten, prims = torch.ops.aten, torch.ops.prims

TAPS_TO_INDICES = prims._low_memory_max_pool_offsets_to_indices.default

OUR_TYPES = {getattr(torch, theirs): ours for ours, theirs in TYPE_NAMES.items()}


class Out(NamedTuple):
    """What is known of a node's result."""

    dtype: str
    shape: Shape
    device: torch.device
    # The type that its operands are promoted to.
    promoted: Callable[[], str]
    # Which of several results it is.
    place: int = 0
    # The operator that it is a part of.
    whole: object = None


Entry = Callable[..., Value]
TABLE: dict[object, Entry] = {}


def _serve(entry: Entry, *names: str, space: Any = aten) -> None:
    """For each overload that takes no `out`. One version of PyTorch may lack an operator."""
    for name in names:
        operator, _, overload = name.partition(".")
        if packet := getattr(space, operator, None):
            for each in [overload] if overload else packet.overloads():
                if not getattr(packet, each)._schema.is_mutable:
                    TABLE[getattr(packet, each)] = entry


def _entry(*names: str, space: Any = aten) -> Callable[[Entry], Entry]:
    def register(entry: Entry) -> Entry:
        _serve(entry, *names, space=space)
        return entry

    return register


def _constant(what: str, *numbers: Any) -> None:
    if not all(isinstance(number, int | float) for number in numbers):
        raise Untranslatable(f"its {what} is dynamic")


# ---- Elementwise ----


def _apply(name: str, out: Out, *operands: Any) -> Value:
    if out.dtype == "bool":
        name = {"add": "logical_or", "mul": "logical_and"}.get(name, name)
    is_comparison = out.dtype == "bool" and name != "where" and not name.startswith("logical")
    dtype = out.promoted() if is_comparison else out.dtype
    if name.startswith("logical") and all(isinstance(each, Value) for each in operands):
        operands = tuple(x if x.dtype == "bool" else elementwise.cast(x, "bool") for x in operands)
    return elementwise.apply(name, operands, dtype, out.shape)


for _name in elementwise.NAMES - {"add", "sub", "div", "round", "clamp", "gelu", "softplus", "elu"}:
    _serve(partial(_apply, _name), _name)
for _theirs, _name in {
    "clamp_min": "maximum",
    "clamp_max": "minimum",
    "max.other": "maximum",
    "min.other": "minimum",
    "true_divide": "div",
    "round.default": "round",
}.items():
    _serve(partial(_apply, _name), _theirs)
_serve(partial(_apply, "fma"), "fma", space=prims)
_serve(partial(_apply, "div"), "div", space=prims)


def _sum(name: str, out: Out, a: Any, b: Any, alpha: Any = 1) -> Value:
    if alpha != 1:
        return _apply(f"{name}_scaled", out, a, b, alpha)
    return bitfields.shifted(name, a, b, out.dtype, out.shape) or _apply(name, out, a, b)


def _on_bools(name: str, out: Out, *operands: Any) -> Value:
    if name == "and" and out.dtype != "bool":
        return bitfields.mask(*operands, out.dtype, out.shape)  # type: ignore[call-arg]
    if out.dtype != "bool" or not all(isinstance(each, Value) for each in operands):
        raise Untranslatable("the language has no such operation on bits")
    return _apply(f"logical_{name}", out, *operands)


for _name in ("add", "sub"):
    _serve(partial(_sum, _name), f"{_name}.Tensor", f"{_name}.Scalar")
for _name in ("and", "or", "xor", "not"):
    _serve(partial(_on_bools, _name), f"bitwise_{_name}")


def _shift(shift: Entry, out: Out, x: Any, places: Any) -> Value:
    return shift(x, places, out.dtype, out.shape)


_RIGHT, _LEFT = ("bitwise_right_shift", "__rshift__"), ("bitwise_left_shift", "__lshift__")
_serve(partial(_shift, bitfields.shift_right), *_RIGHT)
_serve(partial(_shift, bitfields.shift_left), *_LEFT)
_serve(partial(_on_bools, "and"), "__and__")
ON_BITS = [
    overload
    for name in (*_RIGHT, *_LEFT, "bitwise_and", "__and__")
    for overload in TABLE
    if getattr(overload, "overloadpacket", None) is getattr(aten, name)
]


_serve(lambda out, x, kind: _apply("gelu_tanh" if kind == "tanh" else "gelu", out, x), "gelu")


@_entry("div")
def _div(out: Out, a: Any, b: Any, rounding_mode: str | None = None) -> Value:
    if rounding_mode is not None:
        raise Untranslatable("it rounds its quotient")
    return _apply("div", out, a, b)


@_entry("_to_copy")
@_entry("convert_element_type", space=prims)
def _cast(out: Out, x: Value, *_: Any) -> Value:
    return bitfields.cast(x, out.dtype) or elementwise.cast(x, out.dtype)


_serve(_cast, "clone")


@_entry("full.default")
def _full(out: Out, _: Any, number: Any, *__: Any) -> Value:
    _constant("value", number)
    return elementwise.full(number, out.dtype, out.shape)


_serve(lambda out, number, *_: _full(out, (), number), "scalar_tensor")


@_entry("iota", space=prims)
def _iota(out: Out, _: Any, start: Any, step: Any, *__: Any) -> Value:
    """What `arange`, `tril` and `triu` are made of."""
    _constant("step", step)
    return positions.iota(start, step, out.dtype, out.shape)


@_entry("glu")
def _glu(out: Out, x: Value, axis: int) -> Value:
    _constant("extent", half := out.shape[axis])
    values, gates = (views.narrow(x, axis, start, half) for start in (0, largest(half)))
    return _apply("mul", out, values, _apply("sigmoid", out, gates))


# ---- Views ----

_serve(
    lambda out, x, *_: views.reshape(x, out.shape),
    *("reshape", "view.default", "_unsafe_view", "squeeze", "unsqueeze", "alias", "detach"),
)
_serve(lambda out, x, *_: views.expand(x, out.shape), "expand")
_serve(lambda _, x, order: views.permute(x, order), "permute")
_serve(lambda _, x, axes: views.flip(x, axes) if x.rank else views.reshape(x, ()), "flip")
_serve(TABLE[aten.flip.default], "rev", space=prims)


@_entry("as_strided")
def _as_strided(out: Out, x: Value, _: Any, strides: Shape, offset: Any) -> Value:
    """Only where it is a reshape."""

    def steps(shape: Shape, strides: Shape) -> Shape:
        return tuple(each for extent, each in zip(shape, strides, strict=True) if extent != 1)

    own, new = steps(x.extents, x.strides or ()), steps(out.shape, strides)
    is_same = own == new and steps(x.extents, x.extents) == steps(out.shape, out.shape)
    are_dense = (own, new) == tuple(steps(s, dense_strides(s)) for s in (x.extents, out.shape))
    if offset is not None or not (is_same or are_dense):
        raise Untranslatable("it looks at the storage")
    return views.reshape(x, out.shape)


@_entry("slice.Tensor")
def _slice(out: Out, x: Value, axis: int, start: Any, _: Any, step: Any) -> Value:
    _constant("start or step", start := start or 0, step)
    if out.shape == x.shape:
        return views.reshape(x, out.shape)
    if isinstance(extent := x.extents[axis], int):
        start = max(start, -extent)
    return views.narrow(x, axis, start, out.shape[axis], step)


@_entry("select.int")
def _select(_: Out, x: Value, axis: int, index: Any) -> Value:
    _constant("index", index)
    return views.select(x, axis, index)


_serve(lambda out, x, axis: views.select(x, axis, out.place), "unbind.int")


@_entry("split.Tensor", "split_with_sizes")
def _split(out: Out, x: Value, sizes: Any, axis: int) -> Value:
    before = sizes[: out.place] if isinstance(sizes, Sequence) else [sizes] * out.place
    _constant("start", *before)
    return views.narrow(x, axis, sum(before), out.shape[axis])


@_entry("cat.default")
def _cat(out: Out, parts: Sequence[Value], axis: int) -> Value:
    """Inductor pads an unaligned product's operands with a concatenation."""
    if len(parts) == 2 and (fill := parts[1].constant) is not None and parts[0].dtype == out.dtype:
        return views.pad(parts[0], [0] * len(out.shape), out.shape, fill)
    fields = bitfields.concatenate(parts, axis, out.shape)
    return fields or views.concatenate(parts, axis, out.shape)


@_entry("constant_pad_nd")
def _pad(out: Out, x: Value, amounts: Sequence[int], fill: Any) -> Value:
    _constant("padding", *amounts, fill)
    starts = [*amounts[::2], *[0] * x.rank][: x.rank]
    return views.pad(x, starts[::-1], out.shape, fill)


# ---- Reductions and pooling ----


def _finished(out: Out, wide: Value) -> Value:
    return elementwise.cast(views.reshape(wide, out.shape), out.dtype)


def _reduce(name: str, out: Out, x: Value, axes: Any = None, *_: Any) -> Value:
    """In place of the axes, an overload for all of them has its type."""
    axes = [axes] if isinstance(axes, int) else axes if isinstance(axes, Sequence) else None
    if out.place:
        raise Untranslatable("it gives the place of its result")
    if name == "any":
        name, x = "amax", elementwise.cast(elementwise.cast(x, "bool"), "f32")
    if name in ("sum", "mean") and x.dtype != out.dtype:
        x = elementwise.cast(x, out.dtype)
    if name == "mean":
        return _finished(out, reductions.mean(x, axes or None))
    if name != "sum":
        elementwise.keep_rounding(x)
    return _finished(out, reductions.reduce(name, x, axes or None))


for _name, _theirs_of in {
    "sum": ("sum.default", "sum.dim_IntList"),
    "mean": ("mean.default", "mean.dim"),
    "any": ("any.default", "any.dim", "any.dims"),
    "amax": ("amax", "max.default", "max.dim"),
    "amin": ("amin", "min.default", "min.dim"),
}.items():
    _serve(partial(_reduce, _name), *_theirs_of)


@_entry("logsumexp.default")
def _log_sum_exp(out: Out, x: Value, axes: Sequence[int], _: bool) -> Value:
    elementwise.keep_rounding(x)
    return _finished(out, reductions.log_sum_exp(x, axes or None))


@_entry("var.correction", "var_mean.correction")
def _variance(out: Out, x: Value, axes: Any, correction: Any, _: bool) -> Value:
    _constant("correction", correction := 1 if correction is None else correction)
    return _finished(out, reductions.moments(x, axes or None, correction)[out.place])


def _each_axis(numbers: Sequence[Any], count: int) -> list[Any]:
    return list(numbers) * (count // len(numbers))


def _window(taps: Sequence[Any], stride: Any, padding: Any, dilation: Any) -> list[Slide]:
    stride, padding, dilation = (_each_axis(n, len(taps)) for n in (stride, padding, dilation))
    return slides(taps, stride, padding, padding, dilation)


@_entry("_low_memory_max_pool_with_offsets", space=prims)
def _max_pool(
    out: Out, x: Value, taps: Any, stride: Any, padding: Any, dilation: Any, _: bool
) -> Value:
    if out.place:
        raise Untranslatable("it gives the place of its result")
    return reductions.max_pool(x, _window(taps, stride or taps, padding, dilation), out.shape)


@_entry("max_pool2d_with_indices_backward.default")
def _max_pool_gradient(
    out: Out, slopes: Value, _: Value, taps: Any, stride: Any, *rest: Any
) -> Value:
    """Inductor keeps each maximum's tap, from which the indices are computed."""
    padding, dilation, _, indices = rest
    if indices.source.target is not TAPS_TO_INDICES:
        raise Untranslatable("its indices are data")
    chosen = views.reshape(indices.inputs[0], indices.extents)
    chosen.source = indices.source
    window = _window(_each_axis(taps, 2), stride or taps, padding, dilation)
    return reductions.max_pool_gradient(slopes, chosen, window, out.shape)


def _average_pool(
    axes: int, out: Out, x: Value, taps: Any, stride: Any, padding: Any, _: bool, *counting: Any
) -> Value:
    window = _window(_each_axis(taps, axes), stride or taps, padding, [1])
    return reductions.average_pool(x, window, out.shape, *counting)


def _adaptive_pool(out: Out, x: Value, sizes: Sequence[Any]) -> Value:
    taps = [*map(quotient, x.extents[-len(sizes) :], sizes)]
    if None in taps:
        raise Untranslatable("its windows differ in size")
    return reductions.average_pool(x, _window(taps, taps, [0], [1]), out.shape, True, None)


for _axes in (2, 3):
    _serve(partial(_average_pool, _axes), f"avg_pool{_axes}d")
    _serve(_adaptive_pool, f"_adaptive_avg_pool{_axes}d")
    _serve(
        lambda out, x, taps, *rest, axes=_axes: _max_pool(out, x, _each_axis(taps, axes), *rest),
        f"max_pool{_axes}d_with_indices",
    )


# ---- Products ----

# Python's expressions for whether PyTorch may use TF32 now.
TF32_IN_MATMUL = "torch.backends.cuda.matmul.fp32_precision == 'tf32'"
TF32_IN_CONV = "torch.backends.cudnn.conv.fp32_precision == 'tf32'"
# What `_scaled_mm` has one scale for: so many terms, of one row or of as many.
_SCALED_BLOCK = 128


def uses_tf32() -> tuple[bool, bool]:
    """In a matmul, and in a convolution."""
    conv = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    return torch.backends.cuda.matmul.fp32_precision == "tf32", conv.fp32_precision == "tf32"


def allowances(out: Out, operand: Value, *, is_conv: bool = False) -> list[str]:
    is_f32_on_gpu = (out.device.type, operand.dtype) == ("cuda", "f32")
    return ["tf32"] if is_f32_on_gpu and uses_tf32()[is_conv] else []


@_entry("addmm.default", "baddbmm.default", "addmv.default")
def _addmm(out: Out, bias: Value | None, a: Value, b: Value, beta: Any, alpha: Any) -> Value:
    _constant("alpha or beta", alpha, beta)
    if alpha == 0:
        raise Untranslatable("its alpha is 0, so its product is not computed")
    if alpha == beta == 1:
        return products.linear(Linear(a, b, bias, allowances(out, a)), out.dtype, out.shape)
    sums = products.matmul(a, b, out.shape, allowances(out, a))
    return products.finish(sums, out.dtype, [alpha], bias, beta)


_serve(lambda out, a, b, *_: _addmm(out, None, a, b, 1, 1), "mm", "bmm", "mv", "dot", "_int_mm")


@_entry("_scaled_mm.default")
def _scaled_mm(
    out: Out, a: Value, b: Value, a_scale: Value, b_scale: Value, bias: Value | None, *rest: Any
) -> Value:
    result_scale, _, has_fast_sums = rest
    rows, columns = out.shape
    is_by_tensor = a_scale.elements == b_scale.elements == 1
    is_by_row = (a_scale.shape, b_scale.shape) == ((rows, 1), (1, columns))
    if {a_scale.dtype, b_scale.dtype} != {"f32"}:
        raise Untranslatable("its scales are not f32")
    if result_scale is not None:
        raise Untranslatable("it scales its result")
    allow = ["fp8_sums"] if has_fast_sums else []
    if not (is_by_tensor or is_by_row):
        if (a_scale.rank, b_scale.rank) != (2, 2):
            raise Untranslatable("its scales are neither by tensor, by row nor by block")
        sums = products.block_scaled(a, b, [a_scale, b_scale], _SCALED_BLOCK, out.shape, allow)
        return products.finish(sums, out.dtype, bias=bias)
    scales = [views.reshape(each, ()) if is_by_tensor else each for each in (a_scale, b_scale)]
    return products.finish(products.matmul(a, b, out.shape, allow), out.dtype, scales, bias)


@_entry("_weight_int8pack_mm.default")
def _weight_int8pack_mm(out: Out, x: Value, weights: Value, scales: Value) -> Value:
    sums = products.matmul(x, views.transpose(weights), out.shape)
    return products.finish(sums, out.dtype, [scales])


@_entry("convolution")
def _convolution(out: Out, x: Value, filters: Value, bias: Value | None, *rest: Any) -> Value:
    *geometry, is_transposed, _, groups = rest
    _constant("count of groups", groups)
    convolve = products.transposed_convolution if is_transposed else products.convolution
    window, allow = _window(filters.extents[2:], *geometry), allowances(out, x, is_conv=True)
    sums = convolve(x, filters, window, groups, out.shape, allow)
    return products.finish(sums, out.dtype, bias=bias and views.along(bias, 1, x.rank))


@_entry("convolution_backward")
def _gradient(out: Out, slopes: Value, x: Value, filters: Value, _: Any, *rest: Any) -> Value:
    *geometry, is_transposed, _, groups, _ = rest
    if out.place == 0:
        return _convolution(out, slopes, filters, None, *geometry, not is_transposed, (), groups)
    if out.place == 2:
        return _reduce("sum", out._replace(place=0), slopes, [0, *range(2, slopes.rank)])
    _constant("count of groups", groups)
    window, allow = _window(filters.extents[2:], *geometry), allowances(out, x, is_conv=True)
    pair = (slopes, x) if is_transposed else (x, slopes)
    return products.finish(
        products.filter_gradient(*pair, window, groups, out.shape, allow), out.dtype
    )


# ---- Indices from data ----

_serve(lambda _, x, indices, *__: gathers.gather(x, indices, 0), "embedding.default")


@_entry("gather.default")
def _gather(_: Out, x: Value, axis: int, indices: Value, __: bool) -> Value:
    if not x.rank:
        raise Untranslatable("its data is a scalar")
    return gathers.gather_elements(x, indices, axis)


@_entry("index.Tensor")
def _index(out: Out, x: Value, indices: Sequence[Value | None]) -> Value:
    """`index_select` becomes this too, but takes no negative index."""
    tables = {axis: each for axis, each in enumerate(indices) if each is not None}
    for axis, table in tables.items():
        check_type("an index", table.dtype, ("i64", "i32"))
        if out.whole is not aten.index_select.default:
            tables[axis] = wrapped(table, Axis(x, axis))
    if len({each.source for each in (x, *tables.values())}) <= len(tables):
        raise Untranslatable("it takes one tensor twice")
    return gathers.gather_together(x, tables, out.shape)


@_entry("_grouped_mm.default")
def _grouped_mm(out: Out, a: Value, b: Value, offsets: Value | None, bias: Any, _: Any) -> Value:
    """PyTorch leaves the rows after the last offset unwritten. Ours are products with zero."""
    if bias is not None or b.rank != 3 or (offsets is None) != (a.rank == 3):
        raise Untranslatable("it has a bias, or its groups are not of rows")
    if offsets is None:
        return _addmm(out, None, a, b, 1, 1)
    groups = groups_of_rows(offsets, Axis(a, 0))
    return products.finish(products.grouped(a, b, groups, allowances(out, a)), out.dtype)


# ---- Scatter and argwhere ----


@_entry("scatter.src", "scatter_reduce.two")
def _scatter(
    _: Out, data: Value, axis: int, indices: Value, updates: Value, *reduction: Any
) -> Value:
    name, includes_data = reduction or ("none", True)
    if not includes_data:
        raise Untranslatable("it leaves its data out of the reduction")
    reduce = {"sum": "add", "prod": "mul", "amin": "min", "amax": "max"}.get(name, name)
    return indexed.scatter(data, indices, updates, axis=axis, reduce=reduce, negative="invalid")


_serve(lambda *arguments: _scatter(*arguments, "sum", True), "scatter_add.default")
_serve(lambda _, x: indexed.argwhere(x), "nonzero.default")

_PRODUCTS = "mm bmm mv dot addmm baddbmm addmv _int_mm _scaled_mm convolution convolution_backward"
_PRODUCTS += " _weight_int8pack_mm _grouped_mm"
VENDOR_CALLS = {
    getattr(packet, overload)
    for packet in (getattr(aten, name) for name in _PRODUCTS.split())
    for overload in packet.overloads()
}
INDEXED = {
    aten.scatter.src,
    aten.scatter_reduce.two,
    aten.scatter_add.default,
    aten.nonzero.default,
}
