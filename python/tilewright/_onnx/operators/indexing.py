"""Operators that move elements: views, gathers, resizing, and the presets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx

from tilewright._models import elementwise, gathers, indexed, positions, views
from tilewright._models.expressions import Expr, Index, Loop, Read, call, size
from tilewright._models.graph import (
    FLOATS,
    Reshape,
    Statement,
    Untranslatable,
    Value,
    check_type,
    define,
    define_reduction,
)
from tilewright._models.sizes import Dim, Shape, Varying, largest
from tilewright._onnx.folding import by_reference
from tilewright._onnx.formulas import Size, as_extent, as_number
from tilewright._onnx.operators.arithmetic import spelled
from tilewright._onnx.shapes import Cut, cuts_of, padding_of, scales_of
from tilewright._onnx.tensors import Alias, Array, Entry, Node, constant

# A Resize's taps are found from a square matrix of so many rows at most.
_LONGEST_RESIZED = 4096
# As the shared table takes in one concatenation.
_MOST_PARTS = 32


def _stored(x: Value) -> Value:
    return spelled("{0}", x.dtype, x.extents, x) if x.is_view else x


# ---- Views ----


def _is_transposition(x: Value) -> bool:
    match x.definition:
        case Statement(axes=axes, body=Read(indices=indices, tensor=of)) if x.is_view:
            loops = [[i for i in each if isinstance(i, Loop)] for each in (axes, indices)]
            return of.elements == x.elements and loops[0] != loops[1]
    return False


def _reshape(node: Node) -> Value:
    """Axes that a transposition has parted are merged in a copy, which their writer takes over.

    So the heads of an attention are stored side by side for the projection after it.
    """
    x = node[0]
    merges = sum(n != 1 for n in node.shape) < sum(n != 1 for n in x.extents)
    if merges and _is_transposition(x) and not x.is_formula:
        x = elementwise.cast(x, x.dtype)
        x.is_pinned = True
    return views.reshape(x, node.shape)


def _dropout(node: Node) -> list[Value]:
    if any(node.constants("training_mode", 2, [False])) and any(node.constants("ratio", 1, [0.5])):
        raise Untranslatable("it is random")
    return [_reshape(node), elementwise.full(1, "bool", node.shape)]


def _cut(x: Value, whole: Size, cut: Cut) -> Value:
    axis, first, count, step = cut
    if step < 0:
        x, first, step = views.flip(x, [axis]), whole - 1 - first, -step
    if (first, count) == (0, whole):
        return x
    if isinstance(count, int) and isinstance(first - whole, int):
        first = first - whole
    if isinstance(first, int) and (isinstance(count, int) or isinstance(whole - count, int)):
        return views.narrow(x, axis, first, as_extent(count), step)
    return views.shifted(x, axis, positions.integer(as_number(first)), as_extent(count), step)


def _slice(node: Node) -> Value:
    x = node[0]
    for cut in cuts_of(node):
        x = _cut(x, node.tensor(0).sizes[cut.axis], cut)
    return views.reshape(x, node.shape)


def _split(node: Node) -> list[Value]:
    axis = node.get("axis", 0) % node[0].rank
    whole, counts = node.tensor(0).sizes[axis], [each.sizes[axis] for each in node.outputs]
    return [
        _cut(node[0], whole, Cut(axis, sum(counts[:place]), count, 1)) if count else output.stored
        for place, (count, output) in enumerate(zip(counts, node.outputs, strict=True))
    ]


def _concat(node: Node) -> Value:
    axis, shape = node.get("axis", 1) % len(node.shape), node.shape
    parts = [(tensor.value, tensor.sizes[axis]) for tensor in node.given if not tensor.is_empty]
    while len(parts) > 1:
        values, extents = zip(*parts[:_MOST_PARTS], strict=True)
        joined = (*shape[:axis], as_extent(sum(extents)), *shape[axis + 1 :])
        parts[:_MOST_PARTS] = [(views.concatenate(values, axis, joined), sum(extents))]
    return views.reshape(x, shape) if (x := parts[0][0]).source else x


def _repeated(x: Value, axis: int, times: Dim, *, each_element: bool) -> Value:
    if times == 1:
        return x
    head, extent, tail = x.extents[:axis], x.extents[axis], x.extents[axis + 1 :]
    single, many = ((extent, n) if each_element else (n, extent) for n in (1, times))
    spread = views.expand(views.reshape(x, (*head, *single, *tail)), (*head, *many, *tail))
    return views.reshape(spread, (*head, extent * times, *tail))


def _tile(node: Node) -> Value:
    x = views.reshape(node[0], node[0].extents)
    for axis, times in enumerate(node.sizes("repeats", 1)):
        x = _repeated(x, axis, as_extent(times), each_element=False)
    return x


def _pad(node: Node) -> Value:
    x, ends, mode = node[0], padding_of(node), node.get("mode", b"constant").decode()
    if mode == "constant":
        (fill,) = node.constants("constant_value", 2, [node.get("value", 0)])
        starts = [positions.integer(as_number(before)) for before, _ in ends]
        return views.pad(x, starts, node.shape, fill)
    for axis, (extent, (before, after)) in enumerate(zip(x.extents, ends, strict=True)):
        if (before, after) != (0, 0):
            if not (isinstance(extent, int) and isinstance(before, int) and isinstance(after, int)):
                raise Untranslatable(f"it pads a symbolic dimension in the mode {mode!r}")
            kept = np.arange(extent)[max(-before, 0) : extent - max(-after, 0)]
            places = np.pad(kept, (max(before, 0), max(after, 0)), mode)
            x = gathers.gather(x, _table(node, places), axis)
    return views.reshape(x, node.shape)


# ---- Gathers ----


def _table(node: Node, places: Array) -> Value:
    return constant(node.name, "i32", places.shape, lambda: places.astype(np.int32)).stored


def _from_the_start(indices: Value, extent: Dim) -> Value:
    """A table in which a negative index has counted from the end."""
    form = "select(i32({0}) < 0, i32({0}) + {1}, i32({0}))"
    return define("i32", indices.extents, lambda at: call(form, indices.at(*at), size(extent)))


def _indices(node: Node, axis: int, indices: Value | None = None) -> Value:
    if indices is None:
        node.tensor(1).limits.append((node.name, node.tensor(0).sizes[axis]))
    return _from_the_start(indices or node[1], node[0].extents[axis])


def _addressable(x: Value) -> Value:
    """An index cannot be cut into two symbolic extents, so their tensor is read as it is stored."""
    if not isinstance(x.definition, Reshape) or not isinstance(x.elements, Varying) or x.is_formula:
        return x
    of = _stored(x.definition.of)
    of.is_pinned = True
    return Value(x.dtype, x.shape, Alias([of]), is_pinned=True)


def _gather(node: Node) -> Value:
    axis, indices = node.get("axis", 0) % node[0].rank, node.tensor(1).array
    if indices is not None and indices.size == 1 and isinstance(first := indices.item(), int):
        whole = node.tensor(0).sizes[axis]
        cut = Cut(axis, first + whole if first < 0 else first, 1, 1)
        return views.reshape(_cut(node[0], whole, cut), node.shape)
    return gathers.gather(_addressable(node[0]), _indices(node, axis), axis)


def _gather_elements(node: Node) -> Value:
    axis = node.get("axis", 0)
    return gathers.gather_elements(_addressable(node[0]), _indices(node, axis), axis)


def _gather_tuples(node: Node) -> Value:
    batch, lead, width = node.get("batch_dims", 0), node[1].rank - 1, largest(node[1].extents[-1])
    tables = [_indices(node, batch + i, views.select(node[1], -1, i)) for i in range(width)]
    return gathers.looked_up(
        _addressable(node[0]),
        node.shape,
        lambda at: [*at[:batch], *(table.at(*at[:lead]) for table in tables), *at[lead:]],
    )


# ---- Resizing ----


def _weights_along(node: Node, extent: int, scale: float | None, result: int) -> Array:
    """As [result, extent]: what ONNX's own Resize makes of an identity matrix."""
    factors = np.array([scale, 1], np.float32) if scale else np.array([result, extent], np.int64)
    gaps = 0 if node.opset <= 10 else 1 if scale else 2
    arrays = [np.eye(extent, dtype=np.float32), *[None] * gaps, factors]
    names = [f"in{place}" if array is not None else "" for place, array in enumerate(arrays)]
    proto = onnx.helper.make_node("Resize", names, ["out"])
    proto.attribute.extend(one for one in node.proto.attribute if one.name != "axes")
    return by_reference(replace(node, proto=proto), arrays)[0]


def _interpolated(node: Node, x: Value, axis: int, matrix: Array, shape: Shape) -> Value:
    taps = int((matrix != 0).sum(1).max())
    places = np.argsort(matrix == 0, 1, kind="stable")[:, :taps]
    factors = np.take_along_axis(matrix, places, 1).astype(np.float32)
    if taps == 1 and (factors == 1).all():
        return gathers.gather(x, _table(node, places[:, 0]), axis)
    check_type("an operand", x.dtype, FLOATS)
    table = _table(node, np.where(factors == 0, -1, places))
    weights = constant(node.name, "f32", factors.shape, lambda: factors).stored

    def term(at: list[Index], steps: list[Index]) -> Expr:
        pixel = x.at(*at[:axis], table.at(at[axis], *steps), *at[axis + 1 :], fill=0.0)
        return call("{0} * {1}", pixel, weights.at(at[axis], *steps))

    return define_reduction("sum", "f32", shape, [taps], term, name="resize")


def _resize(node: Node) -> Value:
    if node.get("coordinate_transformation_mode") == b"tf_crop_and_resize":
        raise Untranslatable("it crops")
    if node.get("keep_aspect_ratio_policy", b"stretch") != b"stretch":
        raise Untranslatable("it keeps the aspect ratio")
    x, is_nearest = node[0], node.get("mode", b"nearest") == b"nearest"
    if node.opset <= 10 and not is_nearest:
        raise Untranslatable("it interpolates as before version 11")
    scales = dict(zip(node.get("axes", range(x.rank)), scales_of(node), strict=False))
    for axis, (old, new) in enumerate(
        zip(node.tensor(0).sizes, node.outputs[0].sizes, strict=True)
    ):
        scale = scales.get(axis, scales.get(axis - x.rank))
        if old == new and scale in (None, 1):
            continue
        if isinstance(old, int) and isinstance(new, int) and old <= _LONGEST_RESIZED:
            times, probe = max(new // old, 1), old
        elif is_nearest and isinstance(ratio := new // old, int) and ratio * old == new:
            times, probe = ratio, 2 * ratio + 1
        else:
            raise Untranslatable("it interpolates along a symbolic or a very long dimension")
        repeats = np.eye(probe).repeat(times, 0)
        if node.opset <= 10 and scale == times:
            matrix = repeats
        else:
            matrix = _weights_along(node, probe, scale, new if probe == old else probe * times)  # type: ignore[arg-type]
        if np.array_equal(matrix, repeats):
            x = _repeated(x, axis, times, each_element=True)
        elif probe == old:
            x = _interpolated(
                node, x, axis, matrix, (*node.shape[: axis + 1], *x.extents[axis + 1 :])
            )
        else:
            raise Untranslatable("it does not just repeat the pixels of a symbolic dimension")
    return elementwise.cast(x, node.dtype)


# ---- Presets ----


def _scatter(node: Node) -> Value:
    reduction = bytes(node.get("reduction", b"none")).decode(errors="replace")
    operands: Sequence[Value] = [_stored(node[place]) for place in range(3)]
    allow = [name for name in node.allow if name == "atomics"]
    return indexed.scatter(*operands, axis=node.get("axis", 0), reduce=reduction, allow=allow)


TABLE: dict[str, Entry] = {
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"), _reshape),
    "Dropout": _dropout,
    "Transpose": lambda n: views.permute(n[0], n.get("perm") or range(n[0].rank)[::-1]),
    "Expand": lambda n: views.expand(n[0], n.shape),
    "Slice": _slice,
    "Split": _split,
    "Concat": _concat,
    "Tile": _tile,
    "Pad": _pad,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_tuples,
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(("Scatter", "ScatterElements"), _scatter),
    "NonZero": lambda n: indexed.argwhere(_stored(n[0])),
}
