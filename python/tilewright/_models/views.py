"""Operators that only move elements: each is an index map."""

from collections.abc import Callable, Sequence
from typing import Any

from tilewright._models.elementwise import number_in
from tilewright._models.expressions import Expr, Index, call, size
from tilewright._models.graph import Derived, Reshape, Untranslatable, Value, define
from tilewright._models.sizes import Dim, Shape, Varying, largest, product

# Of a chain of views, and of a concatenation's parts. Each nests an expression more deeply.
_MOST_LINKS = 32


def _one_deeper(x: Value) -> dict[str, Any]:
    if x.view_depth >= _MOST_LINKS:
        raise Untranslatable(f"it ends a chain of over {_MOST_LINKS} views")
    return {"name": "view", "is_view": True, "view_depth": x.view_depth + 1, "span": x.span}


def _view(
    x: Value,
    shape: Sequence[Dim],
    indices: Callable[[list[Index]], Sequence[Index]],
    derived: Sequence[Derived] = (),
    fill: float | None = None,
) -> Value:
    return define(
        x.dtype, shape, lambda at: x.at(*indices(at), fill=fill), derived, **_one_deeper(x)
    )


def _replaced(items: Sequence[Index], axis: int, item: Index) -> list[Index]:
    return [*items[:axis], item, *items[axis + 1 :]]


def reshape(x: Value, shape: Sequence[Dim]) -> Value:
    x.at(*[0] * x.rank)  # It checks that the language can read it.
    if product(shape) != x.elements:
        raise Untranslatable(f"the shape {list(x.extents)} cannot become {list(shape)}")
    return Value(x.dtype, tuple(shape), Reshape(x), **_one_deeper(x))


def permute(x: Value, order: Sequence[int]) -> Value:
    order = [axis % x.rank for axis in order]
    shape = [x.extents[axis] for axis in order]
    return _view(x, shape, lambda at: [at[order.index(axis)] for axis in range(x.rank)])


def transpose(x: Value) -> Value:
    return permute(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


def expand(x: Value, shape: Shape) -> Value:
    return _view(x, shape, lambda at: x.broadcast_at(at, shape).indices)


def with_sizes(x: Value, sizes: Sequence[Dim | None]) -> Value:
    """For an operator that needs its last extents to be these, though their symbols may differ."""
    shape, derived = list(x.extents), []
    for axis, new in zip(reversed(range(x.rank)), reversed(sizes), strict=False):
        if isinstance(new, Varying) and isinstance(own := shape[axis], Varying) and own != new:
            shape[axis] = new
            derived.append(Derived(own, new, 0))
    return _view(x, shape, lambda at: at, derived) if derived else x


def along(vector: Value, axis: int, rank: int) -> Value:
    """As it broadcasts along that axis of a tensor."""
    return reshape(vector, (vector.elements, *[1] * (rank - axis - 1)))


def narrow(x: Value, axis: int, start: int, extent: Dim, step: int = 1) -> Value:
    """A slice. A negative `start` counts from the end."""
    axis %= x.rank
    whole = x.extents[axis]
    first = size(whole) + start if start < 0 else start
    lengths = range(step * (largest(extent) - 1) + 1, step * largest(extent) + 1)
    guesses = (Derived(extent, whole, n + step - 1 - largest(whole), step) for n in lengths)
    derived = [guess for guess in guesses if guess.holds()]
    derived = derived if len(derived) == 1 else []
    shape = [*x.extents[:axis], extent, *x.extents[axis + 1 :]]
    # The slice lies inside, but the language cannot know that of two independent sizes.
    fill = None if derived or isinstance(extent, int) else 0
    return _view(x, shape, lambda at: _replaced(at, axis, at[axis] * step + first), derived, fill)


def shifted(x: Value, axis: int, start: Index, extent: Dim, step: int) -> Value:
    """A slice that is known to lie inside, though its start may depend on the sizes."""
    shape = [*x.extents[:axis], extent, *x.extents[axis + 1 :]]
    return _view(x, shape, lambda at: _replaced(at, axis, at[axis] * step + start), fill=0)


def select(x: Value, axis: int, index: int) -> Value:
    axis %= x.rank
    return reshape(narrow(x, axis, index, 1), [*x.extents[:axis], *x.extents[axis + 1 :]])


def flip(x: Value, axes: Sequence[int]) -> Value:
    flipped = {axis % x.rank for axis in axes}

    def indices(at: list[Index]) -> list[Index]:
        return [size(x.extents[a]) - 1 - i if a in flipped else i for a, i in enumerate(at)]

    return _view(x, x.extents, indices)


def pad(x: Value, starts: Sequence[Index], shape: Shape, fill: float) -> Value:
    """`starts` has the elements that come first along each axis. A negative number crops."""
    return define(
        x.dtype,
        shape,
        lambda at: x.at(
            *(index - start for index, start in zip(at, starts, strict=True)),
            fill=number_in(x.dtype, fill),
        ),
        name="pad",
        may_widen=True,
    )


def concatenate(parts: Sequence[Value], axis: int, shape: Shape) -> Value:
    axis %= len(shape)
    if len(parts) > _MOST_LINKS:
        raise Untranslatable(f"it has over {_MOST_LINKS} parts")
    if any(part.dtype != parts[0].dtype for part in parts):
        raise Untranslatable("the parts of a concatenation differ in type")

    def body(at: list[Index]) -> Expr:
        choices: list[tuple[Index, Expr]] = []
        start: Index = 0
        for part in parts:
            read = part.at(*_replaced(at, axis, at[axis] - start), fill=0)
            start = start + size(part.extents[axis])
            choices.append((start, read))
        result = choices.pop()[1]
        for end, choice in reversed(choices):
            result = call("select({0} < {1}, {2}, {3})", at[axis], end, choice, result)
        return result

    return define(parts[0].dtype, shape, body, name="cat")
