"""The caller's arrays: that they suit the model, and where they lie."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from tilewright import _native
from tilewright._errors import InputError
from tilewright._frameworks import Array, Framework, framework_of
from tilewright._kernel import _export
from tilewright._onnx.formulas import Formula, Size, evaluate
from tilewright._onnx.tensors import Tensor

# DLPack's code for each type, and its bits.
_CODES = {"i8": (0, 8), "i32": (0, 32), "i64": (0, 64), "u8": (1, 8), "f16": (2, 16)}
_CODES |= {"f32": (2, 32), "bf16": (4, 16), "bool": (6, 8), "e4m3": (10, 8), "e5m2": (12, 8)}


class Located(NamedTuple):
    """A dense, row-major array."""

    # It keeps the memory alive.
    owner: object
    address: int
    # The ordinal of its GPU, or None for the host.
    gpu: int | None
    shape: tuple[int, ...]


def numpy_type(tensor: Tensor) -> np.dtype[Any]:
    return np.dtype(helper.tensor_dtype_to_np_dtype(tensor.kind))


def locate(tensor: Tensor, array: Array, launcher: Framework, stream: int) -> Located:
    """An array on the host is copied if it is not dense."""
    if isinstance(array, np.ndarray | np.generic):  # It has types that its DLPack lacks.
        has_type = array.dtype.newbyteorder("=") == numpy_type(tensor)
        array = np.require(array, numpy_type(tensor) if has_type else array.dtype, ["C", "A", "E"])
        found, is_dense = Located(array, array.ctypes.data, None, array.shape), True
    else:
        owner = _export(tensor.name, array, launcher, stream)
        address, gpu, code, shape, is_dense = _native.describe(owner, tensor.name)
        found, has_type = (
            Located(owner, address, gpu, tuple(shape)),
            code == _CODES.get(tensor.dtype),
        )
    if not has_type:
        actual = getattr(array, "dtype", "of another type")
        raise InputError(f"{tensor.name!r} must be {numpy_type(tensor)}, but is {actual}")
    if is_dense:
        return found
    if found.gpu is not None or tensor.dtype in ("bf16", "e4m3", "e5m2"):
        raise InputError(f"{tensor.name!r} must be dense and row-major")
    return locate(tensor, np.from_dlpack(array), launcher, stream)


def allocate(tensor: Tensor, shape: tuple[int, ...], like: Array) -> Array:
    """In the framework of `like`, or else in NumPy."""
    framework = framework_of(like)
    if framework.module in (None, np):
        return np.empty(shape, numpy_type(tensor))
    strides = np.cumprod((1, *shape[::-1])).tolist()
    return framework.empty(like, (tensor.dtype, shape, tuple(strides[-2::-1]), strides[-1]))


def symbols_of(inputs: Sequence[Tensor], shapes: Sequence[Sequence[int]]) -> dict[str, int]:
    """The value of each symbolic dimension, if the shapes are those of the inputs."""
    values: dict[str, int] = {}
    for tensor, shape in zip(inputs, shapes, strict=True):
        for size, extent in zip(tensor.sizes, shape, strict=False):
            if isinstance(size, Formula) and (atom := size.symbol) and atom.text not in values:
                if not atom.low <= extent <= atom.high:
                    raise InputError(
                        f"{tensor.name!r} has {size} = {extent}, "
                        f"outside its range {atom.low}..{atom.high}"
                    )
                values[atom.text] = extent
    wrong = [(t, s) for t, s in zip(inputs, shapes, strict=True) if len(t.sizes) != len(s)] or [
        (t, s) for t, s in zip(inputs, shapes, strict=True) if at(t.sizes, values) != tuple(s)
    ]
    for tensor, shape in wrong:
        where = "".join(f", {name} = {value}" for name, value in values.items())
        raise InputError(
            f"{tensor.name!r} has the shape {list(shape)}, but must be {list(tensor.sizes)}"
            + where.replace(",", ", with", 1)
        )
    return values


def at(sizes: Sequence[Size], symbols: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(
        size if isinstance(size, int) else evaluate(size, lambda atom: symbols[atom.text])
        for size in sizes
    )


def check_limits(tensor: Tensor, found: Located, symbols: Mapping[str, int]) -> None:
    """Of an input that nodes take as indices. On a GPU, that would have to wait for the device."""
    if not tensor.limits or found.gpu is not None or 0 in found.shape:
        return
    array = found.owner if isinstance(found.owner, np.ndarray) else _on_host(tensor, found)
    ends = int(array.min()), int(array.max())
    for node, size in tensor.limits:
        (limit,) = at([size], symbols)
        for index in (end for end in ends if not -limit <= end < limit):
            raise InputError(
                f"{tensor.name!r} holds {index}, but the node {node!r} takes only "
                f"{-limit}..{limit - 1}"
            )


def _on_host(tensor: Tensor, found: Located) -> Array:
    pointer = ctypes.POINTER(np.ctypeslib.as_ctypes_type(numpy_type(tensor)))
    return np.ctypeslib.as_array(ctypes.cast(found.address, pointer), found.shape or (1,))
