"""What DLPack leaves to each framework: its current stream, and how it allocates.

None is imported here. An array of one shows that it has been.
"""

import sys
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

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
# A tensor of a coded type is of u8. PyTorch also has these, for the same bytes.
CODED_TYPE_NAMES = {"e2m1": "float4_e2m1fn_x2", "e8m0": "float8_e8m0fnu"}

NEEDS_GRADIENT = "it needs a gradient; launch under torch.no_grad(), or detach it"

# An array's type, shape and strides, and the elements from its first to its last.
Layout = tuple[str, tuple[int, ...], tuple[int, ...], int]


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
    # Whether a launch can take an array from `empty` as it is, without `export`.
    has_exchange_api = False

    def __init__(self, module: Any) -> None:
        self.module = module

    def switch_to(self, array: Array) -> AbstractContextManager[object] | None:
        """What makes the array's GPU the current one, unless that is known to be needless."""
        return None

    def stream_of(self, array: Array) -> int:
        return 0

    def export(self, array: Array, stream: int | None) -> object:
        """For a launch on `stream`; or, with None, on this framework's current one.

        It gives a capsule, or an array whose class has DLPack's C exchange API.
        """
        return _capsule_by_protocol(array, stream or _DLPACK_DEFAULT_STREAM)

    def empty(self, like: Array, layout: Layout) -> Array:
        raise InputError(
            f"Tilewright cannot allocate a {type(like).__name__}; pass `out` and `workspace`"
        )

    def lasting_part(self, flat: Array, start: int, length: int) -> Array:
        """A view of an array from `empty`, which many launches will read."""
        return flat[start : start + length]


class _NumPy(Framework):
    def empty(self, like: Array, layout: Layout) -> Array:
        name, shape, strides, span = layout
        if name in ("bf16", "e4m3", "e5m2"):
            raise InputError(f"{self.module.__name__} has no {name}; choose another out_dtype")
        flat = self.module.empty(span, TYPE_NAMES[name])
        return self._view(flat, shape, tuple([stride * flat.itemsize for stride in strides]))

    def _view(self, flat: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
        return type(flat)(shape, flat.dtype, buffer=flat, strides=strides)


class _CuPy(_NumPy):
    waits = False

    def switch_to(self, array: Array) -> AbstractContextManager[object] | None:
        device: AbstractContextManager[object] = self.module.cuda.Device(array.device.id)
        return device

    def stream_of(self, array: Array) -> int:
        return int(self.module.cuda.get_current_stream().ptr)

    def export(self, array: Array, stream: int | None) -> object:
        if stream is None:
            return _capsule_by_protocol(array, _DLPACK_NO_STREAM)
        return super().export(array, stream)

    def _view(self, flat: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
        return type(flat)(shape, flat.dtype, memptr=flat.data, strides=strides)


class _Torch(Framework):
    """A launch must cost no more than `torch.mm`, so it takes the calls of Inductor's wrappers.

    `torch.cuda.current_stream` and `torch.cuda.device` alone would take as long as that.
    """

    waits = False

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.has_exchange_api = hasattr(module.Tensor, "__dlpack_c_exchange_api__")
        # Both allocate on the current device.
        self._empty_on_gpu = module._C._dynamo.guards._empty_strided_cuda
        self._empty_on_cpu = module._C._dynamo.guards._empty_strided_cpu
        self._types = {ours: getattr(module, theirs) for ours, theirs in TYPE_NAMES.items()}

    def switch_to(self, array: Array) -> AbstractContextManager[object] | None:
        torch = self.module
        if not array.is_cuda or array.get_device() == torch._C._cuda_getDevice():
            return None
        device: AbstractContextManager[object] = torch.cuda.device(array.device)
        return device

    def stream_of(self, array: Array) -> int:
        return self.module._C._cuda_getCurrentRawStream(array.get_device()) if array.is_cuda else 0

    def export(self, array: Array, stream: int | None) -> object:
        if array.requires_grad and self.module.is_grad_enabled():
            raise BufferError(NEEDS_GRADIENT)
        if array.is_neg():
            raise BufferError("its memory holds its negation; call resolve_neg()")
        if stream is not None:
            return super().export(array.detach(), stream)
        return array if self.has_exchange_api else self.module.utils.dlpack.to_dlpack(array)

    def empty(self, like: Array, layout: Layout) -> Array:
        name, shape, strides, _ = layout
        allocate = self._empty_on_gpu if like.is_cuda else self._empty_on_cpu
        return allocate(shape, strides, self._types[name])

    def lasting_part(self, flat: Array, start: int, length: int) -> Array:
        # It gets a storage of its own, since Dynamo would guard on a view's offset.
        dlpack = self.module.utils.dlpack
        part = dlpack.from_dlpack(dlpack.to_dlpack(super().lasting_part(flat, start, length)))
        # So that no CUDA graph copies it. `mark_static_address` does this, but imports Dynamo.
        part._dynamo_static_input_type = "unguarded"
        return part


class _Jax(Framework):
    """JAX shows no current stream. An output is written before JAX has seen it anywhere."""

    has_mutable_arrays = False

    def export(self, array: Array, stream: int | None) -> object:
        # With no stream, JAX waits for the array itself. With no version, it has no read-only flag.
        return array.__dlpack__()

    def empty(self, like: Array, layout: Layout) -> Array:
        jax, (name, shape, _, span) = self.module, layout
        dtype = jax.numpy.dtype(getattr(jax.numpy, TYPE_NAMES[name]))
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise InputError(f"an output is {name}, which JAX has only with jax_enable_x64")
        array = jax.numpy.empty(shape, dtype, device=like.device)
        if array.size != span:
            raise InputError("an output has gaps between its rows, which no array of JAX has")
        return array


# The module, the class of its arrays, and the framework.
_KNOWN = (
    ("torch", "Tensor", _Torch),
    ("numpy", "ndarray", _NumPy),
    ("cupy", "ndarray", _CuPy),
    ("jax", "Array", _Jax),
)
_OTHER = Framework(None)


# By the class of an array. A launch asks several times.
_met: dict[type, Framework] = {}


@cache
def may_export_copies(array_class: type) -> bool:
    """The known frameworks' own classes never do."""
    return not any(
        array_class is getattr(sys.modules.get(module), name, None) for module, name, _ in _KNOWN
    )


@cache
def _instance(framework: type[Framework], module: str) -> Framework:
    return framework(sys.modules[module])


def _meet(array: Array) -> Framework:
    owners = (
        _instance(framework, module)
        for module, name, framework in _KNOWN
        if isinstance(array, getattr(sys.modules.get(module), name, ()))
    )
    return _met.setdefault(type(array), next(owners, _OTHER))


def framework_of(array: Array) -> Framework:
    return _met.get(type(array)) or _meet(array)
