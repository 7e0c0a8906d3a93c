"""Indices from data, whose meaning in PyTorch differs from the language's.

A program reads 0 at an index outside its axis, where PyTorch refuses it, or counts a negative one
from the end. So Inductor gets a small kernel for each launch with such indices, which wraps and
checks them. It also turns the offsets of `_grouped_mm` into the group of each row.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import fx

from tilewright._models.expressions import Read, reads_in
from tilewright._models.graph import Opaque, Statement, Value
from tilewright._models.sizes import Dim, Shape, dense_strides

aten, prims = torch.ops.aten, torch.ops.prims

# Adds a node that calls an operator.
Emit = Callable[..., fx.Node]


class Axis(NamedTuple):
    tensor: Value
    position: int

    @property
    def extent(self) -> Dim:
        return self.tensor.extents[self.position]


@dataclass(eq=False, kw_only=True)
class Wrapped(Opaque):
    """Its source's indices, with the negative ones counted from the end of the axis."""

    along: Axis


@dataclass(eq=False, kw_only=True)
class Groups(Opaque):
    """For each row along the axis, how many of its source's offsets it has reached."""

    along: Axis


def _derived(of: Value, kind: type[Wrapped | Groups], along: Axis, shape: Shape) -> Value:
    definition = kind([of], is_fusible=True, along=along)
    value = Value(of.dtype, shape, definition, source=of.source, strides=dense_strides(shape))
    return of.shared.setdefault((kind, along.extent), value)


def wrapped(indices: Value, along: Axis) -> Value:
    return _derived(indices, Wrapped, along, indices.extents)


def groups_of_rows(offsets: Value, rows: Axis) -> Value:
    return _derived(offsets, Groups, rows, (rows.extent,))


def is_derived(value: Value) -> bool:
    """Whether it is not its source's value, but follows from it."""
    return isinstance(value.definition, Wrapped | Groups)


def lookups_in(values: Iterable[Value]) -> Iterator[tuple[Value, Axis]]:
    """Each table that they read, with the axis into which its elements point."""
    for value in values:
        if isinstance(value.definition, Statement):
            for read in reads_in(value.definition.body):
                for position, index in enumerate(read.indices):
                    if isinstance(index, Read):
                        yield index.tensor, Axis(read.tensor, position)


def _reached(emit: Emit, ascending: fx.Node, count: Any, device: torch.device) -> fx.Node:
    """For each number below `count`, how many elements are no greater. It is its own inverse."""
    numbers = emit(
        prims.iota.default,
        count,
        start=0,
        step=1,
        dtype=torch.int32,
        device=device,
        requires_grad=False,
    )
    return emit(aten.searchsorted.Tensor, ascending, numbers, out_int32=True, right=True)


def derive(emit: Emit, value: Value, source: fx.Node, extent: Any) -> fx.Node:
    """The node of a derived value. `extent` is that of its axis."""
    if isinstance(value.definition, Groups):
        return _reached(emit, source, extent, source.meta["val"].device)
    is_negative = emit(aten.lt.Scalar, source, 0)
    return emit(aten.where.self, is_negative, emit(aten.add.Tensor, source, extent), source)


def restore(emit: Emit, value: Value, derived: fx.Node, size: Callable[[Any], Any]) -> fx.Node:
    """What the original nodes take in place of a derived value's source."""
    if isinstance(value.definition, Wrapped):
        return derived
    offsets = value.source.meta["val"]
    return _reached(emit, derived, size(offsets.shape[0]), offsets.device)


def refuse_strays(emit: Emit, indices: fx.Node, extent: Any) -> None:
    below, above = emit(aten.lt.Scalar, indices, 0), emit(aten.ge.Scalar, indices, extent)
    has_stray = emit(aten.any.default, emit(aten.logical_or.default, below, above))
    is_fine = emit(aten.logical_not.default, has_stray)
    emit(aten._assert_async.msg, is_fine, "an index is out of bounds")
