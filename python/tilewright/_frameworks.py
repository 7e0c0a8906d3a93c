"""What DLPack leaves to each framework: its current stream, and how it allocates.

None is imported here. An array of one shows that it has been.
"""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from tilewright._errors import InputError

# A framework's own array, or any other object with __dlpack__.
Array = Any

_DLPACK_CUDA = (2, 13)  # Device memory, and managed memory.
_DLPACK_DEFAULT_STREAM = 1
_DLPACK_NO_STREAM = -1

# As NumPy and PyTorch both spell them.
TYPE_NAMES = {
    "bool": "bool",
    "i8": "int8",
    "u8": "uint8",
    "i32": "int32",
    "i64": "int64",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
}


class Layout(NamedTuple):
    dtype: str
    shape: Sequence[int]
    strides: Sequence[int]
    # The elements from the first to the last.
    span: int


def _capsule_by_protocol(array: Array, stream: int) -> object:
    """The array's producer has `stream` wait for its own work."""
    keys = {"stream": stream} if array.__dlpack_device__()[0] in _DLPACK_CUDA else {}
    try:
        return array.__dlpack__(**keys, max_version=(1, 1))
    except TypeError:  # It is older than DLPack 1.
        return array.__dlpack__(**keys)


class Framework:
    """One of which only DLPack is known. A launch takes the default stream, and waits."""

    waits = True
    has_mutable_arrays = True

    def device_of(self, array: Array) -> AbstractContextManager[object]:
        """Makes the array's GPU the current one."""
        return nullcontext()

    def stream_of(self, array: Array) -> int:
        return 0

    def capsule(self, array: Array, stream: int | None) -> object:
        """For a launch on `stream`; or, with None, on this framework's current one."""
        return _capsule_by_protocol(array, stream or _DLPACK_DEFAULT_STREAM)

    def empty(self, like: Array, layout: Layout) -> Array:
        raise InputError(
            f"Tilewright cannot allocate a {type(like).__name__}; pass `out` and `workspace`"
        )


class _NumPy(Framework):
    module = "numpy"

    def empty(self, like: Array, layout: Layout) -> Array:
        module = sys.modules[self.module]
        if layout.dtype in ("bf16", "e4m3", "e5m2"):
            raise InputError(f"{self.module} has no {layout.dtype}; choose another out_dtype")
        flat = module.empty(layout.span, TYPE_NAMES[layout.dtype])
        strides = tuple(stride * flat.itemsize for stride in layout.strides)
        return self._view(flat, tuple(layout.shape), strides)

    def _view(self, flat: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
        return type(flat)(shape, flat.dtype, buffer=flat, strides=strides)


class _CuPy(_NumPy):
    module = "cupy"
    waits = False

    def device_of(self, array: Array) -> AbstractContextManager[object]:
        device: AbstractContextManager[object] = sys.modules["cupy"].cuda.Device(array.device.id)
        return device

    def stream_of(self, array: Array) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream().ptr)

    def capsule(self, array: Array, stream: int | None) -> object:
        if stream is None:
            return _capsule_by_protocol(array, _DLPACK_NO_STREAM)
        return super().capsule(array, stream)

    def _view(self, flat: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
        return type(flat)(shape, flat.dtype, memptr=flat.data, strides=strides)


class _Torch(Framework):
    waits = False

    def device_of(self, array: Array) -> AbstractContextManager[object]:
        return sys.modules["torch"].cuda.device(array.device) if array.is_cuda else nullcontext()

    def stream_of(self, array: Array) -> int:
        if not array.is_cuda:
            return 0
        return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)

    def capsule(self, array: Array, stream: int | None) -> object:
        torch = sys.modules["torch"]
        if array.requires_grad and torch.is_grad_enabled():
            raise BufferError("it needs a gradient; launch under torch.no_grad(), or detach it")
        if array.is_neg():
            raise BufferError("its memory holds its negation; call resolve_neg()")
        if stream is None:
            return torch.utils.dlpack.to_dlpack(array)
        return super().capsule(array.detach(), stream)

    def empty(self, like: Array, layout: Layout) -> Array:
        torch = sys.modules["torch"]
        dtype = getattr(torch, TYPE_NAMES[layout.dtype])
        return torch.empty_strided(layout.shape, layout.strides, dtype=dtype, device=like.device)


class _Jax(Framework):
    """JAX shows no current stream. An output is written before JAX has seen it anywhere."""

    has_mutable_arrays = False

    def capsule(self, array: Array, stream: int | None) -> object:
        # With no stream, JAX waits for the array itself. With no version, it has no read-only flag.
        return array.__dlpack__()

    def empty(self, like: Array, layout: Layout) -> Array:
        jax = sys.modules["jax"]
        dtype = jax.numpy.dtype(getattr(jax.numpy, TYPE_NAMES[layout.dtype]))
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise InputError(f"an output is {layout.dtype}, which JAX has only with jax_enable_x64")
        array = jax.numpy.empty(layout.shape, dtype, device=like.device)
        if array.size != layout.span:
            raise InputError("an output has gaps between its rows, which no array of JAX has")
        return array


# The module, the class of its arrays, and the framework.
_KNOWN = (
    ("torch", "Tensor", _Torch()),
    ("numpy", "ndarray", _NumPy()),
    ("cupy", "ndarray", _CuPy()),
    ("jax", "Array", _Jax()),
)
_OTHER = Framework()


# By the class of an array. A launch asks several times.
_met: dict[type, Framework] = {}


def may_export_copies(array: Array) -> bool:
    """The known frameworks' own classes never do."""
    return not any(
        type(array) is getattr(sys.modules.get(module), name, None) for module, name, _ in _KNOWN
    )


def thread_limit() -> int:
    """What `torch.set_num_threads` has set, or else 0. OpenMP knows it only in some threads."""
    torch = sys.modules.get("torch")
    return 0 if torch is None else int(torch.get_num_threads())


def framework_of(array: Array) -> Framework:
    if type(array) not in _met:
        owners = (
            framework
            for module, name, framework in _KNOWN
            if isinstance(array, getattr(sys.modules.get(module), name, ()))
        )
        _met[type(array)] = next(owners, _OTHER)
    return _met[type(array)]
