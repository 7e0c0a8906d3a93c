"""Reads at indices that are elements of integer tensors. An index outside its axis reads 0.

A program takes such a table of indices only from memory, so no region both computes and uses one.
"""

from collections.abc import Callable, Mapping, Sequence

from tilewright._models.elementwise import number_in
from tilewright._models.expressions import Index, Read
from tilewright._models.graph import Reshape, Statement, Untranslatable, Value, check_type, define
from tilewright._models.sizes import Dim, Shape


def _shows_memory(value: Value) -> bool:
    """Whether it is stored, or is a view of what is, with no padding."""
    match value.definition:
        case _ if not value.is_view:
            return True
        case Reshape(of=of) | Statement(body=Read(tensor=of, fill=None)):
            return _shows_memory(of)
    return False


def looked_up(
    x: Value, shape: Sequence[Dim], indices: Callable[[list[Index]], Sequence[Index]]
) -> Value:
    """Any of the `indices` into `x` may be a read of a table."""

    def body(at: list[Index]) -> Read:
        read = x.at(*indices(at), fill=number_in(x.dtype, 0))
        for table in (index.tensor for index in read.indices if isinstance(index, Read)):
            check_type("an index", table.dtype, ("i64", "i32", "i8", "u8"))
            if not _shows_memory(table):
                raise Untranslatable("its indices are padded, or follow from positions alone")
        return read

    return define(x.dtype, shape, body, name="gather", may_widen=True)


def gather(x: Value, table: Value, axis: int) -> Value:
    """As NumPy's `take`: the table's axes replace that one."""
    axis %= x.rank
    end = axis + table.rank
    shape = [*x.extents[:axis], *table.extents, *x.extents[axis + 1 :]]
    return looked_up(x, shape, lambda at: [*at[:axis], table.at(*at[axis:end]), *at[end:]])


def gather_elements(x: Value, table: Value, axis: int) -> Value:
    """As NumPy's `take_along_axis`, with no broadcasting: the result has the table's shape."""
    axis %= x.rank
    return looked_up(x, table.extents, lambda at: [*at[:axis], table.at(*at), *at[axis + 1 :]])


def gather_together(x: Value, tables: Mapping[int, Value], shape: Shape) -> Value:
    """As NumPy's indexing by arrays, of which `tables` has one for some axes.

    They broadcast. Their axes replace those that they index if those are adjacent, and else lead.
    """
    start = min(tables) if max(tables) - min(tables) < len(tables) else 0
    end = start + len(shape) - x.rank + len(tables)

    def indices(at: list[Index]) -> list[Index]:
        others = iter([*at[:start], *at[end:]])
        return [
            tables[axis].broadcast_at(at[start:end], shape[start:end])
            if axis in tables
            else next(others)
            for axis in range(x.rank)
        ]

    return looked_up(x, shape, indices)
