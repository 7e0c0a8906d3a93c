"""Chooses the strides of the tensors that nobody but the compiled graph sees.

A tensor is laid out as the product that reads it prefers. Else it follows an operand that has left
the framework's layout, so that a chain between two convolutions is never transposed. Else it keeps
the framework's.
"""

import math
from collections.abc import Sequence

from tilewright._models.expressions import Loop, is_copy, nodes_in, reads_in
from tilewright._models.graph import Graph, Opaque, Preset, Reshape, Statement, Value
from tilewright._models.sizes import Order, Shape, dense_strides, largest, order_of


def _own_order(value: Value) -> Order:
    return tuple(range(value.rank)) if value.strides is None else order_of(value.strides)


def _is_same_layout(shape: Shape, a: Shape, b: Shape) -> bool:
    return all(extent == 1 or x == y for extent, x, y in zip(shape, a, b, strict=True))


def is_dense(shape: Shape, strides: Shape) -> bool:
    return _is_same_layout(shape, strides, dense_strides(shape, order_of(strides)))


def _can_be_declared(shape: Shape, strides: Shape) -> bool:
    """The language takes constant strides that keep the elements apart, or dense ones."""
    if is_dense(shape, strides):
        return True
    span = 1
    for axis in reversed(order_of(strides)):
        stride = strides[axis]
        if shape[axis] != 1:
            if not isinstance(stride, int) or stride < span:
                return False
            span = stride * largest(shape[axis])
    return True


class Layouts:
    def __init__(self, graph: Graph, may_copy: bool) -> None:
        # Whether the framework lays a pinned input out anew for a kernel that asks for it.
        self.may_copy = may_copy
        self.has_framework = graph.has_framework
        self._strides: dict[Value, Shape] = {}
        self._moved: set[Value] = set()
        wanted: dict[Value, Order] = {}
        for value in graph.values:
            wanted |= self._asked_by(value)
        for value in graph.values:
            if value.shape is not None:
                self._choose(value, wanted.get(value))

    @staticmethod
    def _asked_by(reader: Value) -> dict[Value, Order]:
        known = [each for each in reader.operands if each.shape is not None]
        match reader.definition:
            case Preset():
                return {each: tuple(range(each.rank)) for each in known}
            case Opaque(is_fusible=False, takes_any_layout=False):
                return {each: _own_order(each) for each in known}
        if reader.product is None:
            return {}
        if reader.product.has_window:
            return reader.product.operand_orders
        return {each: _own_order(each) for each in known}

    def _choose(self, value: Value, wanted: Order | None) -> None:
        shape = value.extents
        own = dense_strides(shape) if value.strides is None else value.strides
        if value.is_pinned:
            self._strides[value] = own
            return
        order = wanted or (value.product and value.product.order) or self._inherited(value)
        strides = self._strides[value] = dense_strides(shape, order or _own_order(value))
        if value.strides is None or not _is_same_layout(shape, strides, own):
            self._moved.add(value)

    def _inherited(self, value: Value) -> Order | None:
        """That of the first operand which has moved, and has every axis of the value."""
        if not isinstance(value.definition, Statement):
            return None
        axes = value.definition.axes
        for read in reads_in(value.definition.body):
            has_moved = not self._moved.isdisjoint(read.tensor.bases)
            # A copy into another layout serves only the kernels of eager execution.
            if value.strides is None or has_moved or is_copy(value.definition.body):
                steps = _steps_of(axes, read.indices, self.steps(read.tensor))
                if all(step for axis, step in zip(axes, steps, strict=True) if axis != 0):
                    return tuple(sorted(range(len(axes)), key=lambda axis: -steps[axis]))
        return None

    def strides(self, value: Value) -> Shape:
        """As a program declares it. A pinned input whose own cannot be declared is copied."""
        strides = self._strides[value]
        if _can_be_declared(value.extents, strides):
            return strides
        return dense_strides(value.extents, order_of(strides))

    def steps(self, value: Value) -> list[float]:
        """About how far apart the neighbours along each axis are stored. It takes views too."""
        match value.definition:
            case _ if not value.is_view:
                return [largest(stride) for stride in self._strides[value]]
            case Reshape(of=of):
                return _reshaped(self.steps(of), of.extents, value.extents)
            case Statement(axes=axes, body=body) if reads := reads_in(body):
                return _steps_of(axes, reads[0].indices, self.steps(reads[0].tensor))
        return [0] * value.rank


def _steps_of(
    axes: Sequence[object], indices: Sequence[object], steps: Sequence[float]
) -> list[float]:
    """For each of the `axes`, the step of the first index that mentions it, or 0."""
    found: dict[object, float] = {}
    for index, step in zip(indices, steps, strict=True):
        for node in nodes_in(index):  # type: ignore[arg-type]
            if isinstance(node, Loop):
                found.setdefault(node, step)
    return [found.get(axis, 0) for axis in axes]


def _reshaped(steps: Sequence[float], old: Shape, new: Shape) -> list[float]:
    """Each new axis starts within the last old one whose inner elements it spans."""

    def inner(shape: Shape, axis: int) -> int:
        return math.prod(map(largest, shape[axis + 1 :]))

    def step(within: int) -> float:
        fits = [a for a in range(len(old)) if old[a] != 1 and inner(old, a) <= within]
        return steps[fits[0]] * within / inner(old, fits[0]) if fits else 0

    return [step(inner(new, axis)) for axis in range(len(new))]
