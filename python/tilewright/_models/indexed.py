"""Scatter and argwhere, whose addresses depend on the data. Each is a preset."""

from typing import Any

from tilewright._models.graph import (
    BYTES_OF,
    FLOATS,
    Preset,
    Untranslatable,
    Value,
    check_not_empty,
    check_type,
)
from tilewright._models.sizes import Dim, Varying


def _dynamic(*sizes: Dim) -> list[Varying]:
    return [size for size in sizes if isinstance(size, Varying)]


def _keys(data: Value) -> dict[str, Any]:
    check_type("its data", data.dtype, list(BYTES_OF))
    check_not_empty(data.extents)
    if not data.extents:
        raise Untranslatable("its data is a scalar")
    return {"shape": data.extents, "dtype": data.dtype}


def scatter(data: Value, indices: Value, updates: Value, **keys: Any) -> Value:
    """`keys` are the preset's `axis`, `reduce` and `negative`."""
    keys |= _keys(data)
    check_not_empty(indices.extents)
    if keys["reduce"] in ("add", "mul"):
        # Ours saturate in 8 bits, where a framework's wrap.
        check_type("its result", data.dtype, (*FLOATS, "i32", "i64", "bool"))
    if updates.extents != indices.extents or not indices.extents:
        raise Untranslatable("its updates and its indices are scalars, or differ in shape")
    keys |= {"indices": indices.extents, "index_dtype": indices.dtype}
    axis = keys["axis"] % data.rank
    for other, (own, whole) in enumerate(zip(indices.extents, data.extents, strict=False)):
        if other != axis and own != whole and _dynamic(own, whole):
            raise Untranslatable("its indices and its data differ in a dynamic size")
    sizes = _dynamic(*data.extents, *indices.extents[axis : axis + 1])
    outputs = [Value(data.dtype, data.shape), Value("i64", ())]
    definition = Preset("scatter", keys, [data, indices, updates], outputs, sizes)
    return Value(data.dtype, data.shape, definition)


def argwhere(x: Value) -> Value:
    keys, sizes = _keys(x), _dynamic(*x.extents)
    if len(sizes) > 1:
        raise Untranslatable("it has several dynamic sizes")
    outputs = [Value("i64", (x.elements, x.rank)), Value("i64", ())]
    return Value("i64", None, Preset("argwhere", keys, [x], outputs, sizes))
