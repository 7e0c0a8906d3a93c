"""Programs, and the presets, whose keys docs/workloads.md has."""

import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright import _native
from tilewright._errors import InputError
from tilewright._native import Workload


@dataclass(frozen=True)
class Range:
    """The values that a size may take at a call, both ends included."""

    min: int
    max: int


Size = int | Range
# A name such as "f16", or a framework's own object for the type.
DType = object


def _spelling(key: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Range):
        return f"{_spelling(key, value.min)}..{_spelling(key, value.max)}"
    if isinstance(value, Sequence) and not isinstance(value, range):
        are_words = all(isinstance(item, str) for item in value)
        return ("," if are_words else "x").join(_spelling(key, item) for item in value)
    try:
        return str(operator.index(value))
    except TypeError:
        raise InputError(f"{key} takes whole numbers or a Range, not {value!r}") from None


def _overrides(sizes: Mapping[str, Size]) -> list[str]:
    return [f"{name}={_spelling(name, size)}" for name, size in sizes.items()]


def parse(text: str, **sizes: Size) -> Workload:
    """Reads a preset line, or a program, in which `sizes` replace the sizes of those names."""
    return _native.parse(text, _overrides(sizes))


def read(path: str | os.PathLike[str], **sizes: Size) -> Workload:
    """As `parse`, for the program in a file."""
    return _native.read(path, _overrides(sizes))


def preset(op: str, keys: Mapping[str, object]) -> Workload:
    """A key that is None or empty keeps its default."""
    words = {key: _spelling(key, value) for key, value in keys.items() if value is not None}
    return _native.preset([op, *(f"{key}={word}" for key, word in words.items() if word)])


def _types(*types: DType) -> list[str]:
    return [_native.type_name(one) for one in types if one is not None]


def matmul(
    *,
    m: Size,
    n: Size,
    k: Size,
    batch: Size | None = None,
    dtype: DType = "f16",
    b_dtype: DType = None,
    out_dtype: DType = None,
    layout: str = "nn",
    lda: int | None = None,
    ldb: int | None = None,
    ldc: int | None = None,
    epilogue: Sequence[str] = (),
    allow: Sequence[str] = (),
) -> Workload:
    """C = epilogue(A B). A layout of "nt" takes B as [n, k], as a linear layer stores it."""
    return preset(
        "matmul",
        {"m": m, "n": n, "k": k, "batch": batch, "layout": layout}
        | {"lda": lda, "ldb": ldb, "ldc": ldc, "epilogue": epilogue, "allow": allow}
        | {"dtype": _types(dtype, b_dtype), "out_dtype": _types(out_dtype)},
    )


def conv2d(
    *,
    n: Size,
    h: Size,
    w: Size,
    c: Size,
    k: Size,
    r: Size,
    s: Size,
    stride: int | Sequence[int] = 1,
    pad: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    dtype: DType = "f16",
    w_dtype: DType = None,
    out_dtype: DType = None,
    layout: str = "nhwc",
    epilogue: Sequence[str] = (),
    allow: Sequence[str] = (),
) -> Workload:
    """Y = epilogue(X * W). A pair is height and width. `pad` may be top, left, bottom, right."""
    return preset(
        "conv2d",
        {"n": n, "h": h, "w": w, "c": c, "k": k, "r": r, "s": s, "layout": layout}
        | {"stride": stride, "pad": pad, "dilation": dilation, "groups": groups}
        | {"epilogue": epilogue, "allow": allow}
        | {"dtype": _types(dtype, w_dtype), "out_dtype": _types(out_dtype)},
    )


def scatter(
    *,
    shape: Sequence[Size],
    indices: Sequence[Size] = (),
    axis: int = 0,
    reduce: str = "none",
    dtype: DType = "f16",
    index_dtype: DType = "i64",
    negative: str = "wrap",
    allow: Sequence[str] = (),
) -> Workload:
    """ONNX's ScatterElements. Its kernel turns data, indices and updates into out and status."""
    return preset(
        "scatter",
        {"shape": shape, "indices": indices, "axis": axis, "reduce": reduce, "allow": allow}
        | {"dtype": _types(dtype), "index_dtype": _types(index_dtype), "negative": negative},
    )


def argwhere(
    *, shape: Sequence[Size], capacity: Size | None = None, dtype: DType = "f16"
) -> Workload:
    """The coordinates of the elements that are not zero. Its kernel gives out and count."""
    return preset("argwhere", {"shape": shape, "capacity": capacity, "dtype": _types(dtype)})
