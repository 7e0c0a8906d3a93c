"""A user's Kernel as an operator, which is what Dynamo traces in place of its launch.

The operator names its kernel by a digest of the schedules, so a cached graph can only ever find
the same kernel. Inductor lowers it to a native launch. Any other backend calls the Kernel. A bound
kernel's prepared memory is one more input of the graph, so one graph serves any constants.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._inductor import ir
from torch._inductor.lowering import fallback_handler, register_lowering
from torch._inductor.utils import GPU_ALIGN_BYTES
from torch._inductor.virtualized import V
from torch.fx.node import map_arg

from tilewright import _native
from tilewright._errors import InputError
from tilewright._frameworks import CODED_TYPE_NAMES, NEEDS_GRADIENT, TYPE_NAMES, framework_of
from tilewright._kernel import BoundKernel, Declared, Formula, Kernel, find_kernel
from tilewright.torch._launch import Launch, Output, Size, empty_outputs, library, lower_launch

_OPERATORS: dict[str, Callable[[Size, Size], Size]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": torch.sym_min,
}


@cache
def kernel_of(digest: str) -> Kernel:
    """It keeps the kernel for ever, since nothing tells when the last graph that calls it ends."""
    return find_kernel(digest)


def _value(formula: Formula, sizes: Sequence[Size]) -> Size:
    match formula:
        case "size", position:
            return sizes[int(position)]
        case name, first, second:
            return _OPERATORS[name](_value(first, sizes), _value(second, sizes))
    return int(formula)


def _passed(kernel: Kernel, is_bound: bool) -> list[Declared]:
    return [each for each in kernel._tensors if not (is_bound and each.is_constant)]


def _read_sizes(
    kernel: Kernel, passed: Sequence[Declared], tensors: Sequence[Tensor]
) -> list[Size]:
    sizes: list[Size] = [0] * len(kernel._native.ranges())
    left_out = len(kernel._tensors) - len(passed)
    for size, position, axis in kernel._native.size_sources(len(tensors) + left_out):
        declared = kernel._tensors[position]
        tensor, extent = passed.index(declared), declared.shape[axis]
        offset = _value(extent, sizes)
        sizes[size] = 1
        sizes[size] = (tensors[tensor].shape[axis] - offset) // (_value(extent, sizes) - offset)
    return sizes


def _layouts(
    kernel: Kernel, tensors: Sequence[Tensor], sizes: Sequence[Size], is_bound: bool
) -> tuple[Sequence[Size], list[Output]]:
    """The sizes, and every tensor's layout at them. Checks what a native launch takes on trust."""
    passed = _passed(kernel, is_bound)
    given = list(zip(passed, tensors, strict=False))
    for declared, tensor in given:
        name, rank, device = declared.name, len(declared.shape), tensors[0].device
        if tensor.dtype != getattr(torch, TYPE_NAMES[declared.dtype]):
            raise InputError(f"'{name}' must be {declared.dtype}, but is {tensor.dtype}")
        if tensor.dim() != rank:
            raise InputError(f"'{name}' must have {rank} axes, but has {tensor.dim()}")
        if tensor.device != device:
            raise InputError(f"'{name}' is on {tensor.device}, but the first tensor on {device}")
    sizes, count = sizes or _read_sizes(kernel, passed, tensors), len(kernel._native.ranges())
    if len(sizes) != count:
        raise InputError(f"expected {count} sizes, but got {len(sizes)}")

    layouts = [
        Output(
            [_value(extent, sizes) for extent in declared.shape],
            [_value(stride, sizes) for stride in declared.strides],
            getattr(torch, TYPE_NAMES[declared.dtype]),
        )
        for declared in passed
    ]
    for (declared, tensor), (shape, *_) in zip(given, layouts, strict=False):
        # A comparison of symbolic extents becomes a guard of the graph.
        if list(tensor.shape) != shape:
            raise InputError(
                f"'{declared.name}' must have the shape {shape}, but has {list(tensor.shape)}"
            )
    return sizes, layouts


# It only reads the shapes of `outs`, which may give sizes.
library.define(
    "kernel(str digest, Tensor[] inputs, Tensor[] outs, SymInt[] sizes, Tensor? prepared)"
    " -> Tensor[]",
    tags=torch.Tag.flexible_layout,
)
_OPERATOR = torch.ops.tilewright.kernel.default


@torch.library.impl("tilewright::kernel", "default", lib=library)
def _run(
    digest: str, inputs: list[Tensor], outs: list[Tensor], sizes: list[int], prepared: Tensor | None
) -> list[Tensor]:
    kernel, tensors = kernel_of(digest), inputs + outs
    _, layouts = _layouts(kernel, tensors, sizes, prepared is not None)
    if prepared is not None:
        memory = framework_of(prepared).export(prepared, None)
        kernel = BoundKernel(kernel, kernel._native.prepared_in(memory), prepared)
    device = tensors[0].device
    # The compiler, not the user, has chosen the strides and the offsets.
    inputs = [
        tensor
        if list(tensor.stride()) == layout.strides and tensor.data_ptr() % GPU_ALIGN_BYTES == 0
        else empty_outputs([layout], device)[0].copy_(tensor)
        for tensor, layout in zip(inputs, layouts, strict=False)
    ]
    outputs = empty_outputs(layouts[len(inputs) :], device)
    with torch.no_grad():
        kernel(*inputs, out=outputs, sizes=sizes)
    return outputs


def _foresee(
    digest: str,
    inputs: list[Tensor],
    outs: list[Tensor],
    sizes: list[Size],
    prepared: Tensor | None,
) -> list[Tensor]:
    tensors = [*inputs, *outs]
    if prepared is not None and prepared.device != (device := tensors[0].device):
        raise InputError(
            f"the constants are on {prepared.device}, but the first tensor on {device}"
        )
    _, layouts = _layouts(kernel_of(digest), tensors, sizes, prepared is not None)
    return empty_outputs(layouts[len(inputs) :], tensors[0].device)


torch.library.register_fake("tilewright::kernel", _foresee, lib=library)


@register_lowering(_OPERATOR, type_promotion_kind=None)
def _lower(digest: str, inputs: Sequence[ir.IRNode], *others: Any) -> Any:
    kernel, prepared = kernel_of(digest), others[2]
    must_prepare = prepared is None and kernel._room_to_prepare is not None
    if V.graph.cpp_wrapper or V.graph.fx_wrapper or must_prepare:
        return fallback_handler(_OPERATOR, add_to_fallback_set=False)(digest, inputs, *others)
    values: Any = map_arg(V.graph.current_node.args[1:], lambda node: node.meta["val"])
    tensors = [*values[0], *values[1]]
    sizes, layouts = _layouts(kernel, tensors, values[2], prepared is not None)
    strides, outputs = [layout.strides for layout in layouts[: len(inputs)]], layouts[len(inputs) :]
    if prepared is not None:
        inputs, strides = [*inputs, prepared], [*strides, [1]]
    launch = Launch(
        load=f"tilewright.torch._operator.kernel_of({digest!r})",
        name="tilewright",
        comment=_native.title_of(kernel.schedule().workload),
        input_strides=strides,
        outputs=outputs,
        workspace_bytes=kernel.workspace_bytes,
    )
    return lower_launch(launch, inputs, sizes, tensors[0].device)


def _as_declared(declared: Declared, tensor: Tensor) -> Tensor:
    name = CODED_TYPE_NAMES.get(declared.coding or "")
    return tensor.view(torch.uint8) if name and tensor.dtype == getattr(torch, name) else tensor


def _prepared_tensor(kernel: Kernel) -> Tensor | None:
    array = kernel._prepared_array
    if isinstance(array, Tensor):
        return array
    if len(kernel._inputs) + len(kernel._outputs) < len(kernel._tensors):
        raise InputError("inside torch.compile, a kernel must be bound to PyTorch's tensors")
    return None


def call_operator(
    kernel: Kernel, inputs: Sequence[Tensor], outs: list[Tensor], sizes: Sequence[Size]
) -> list[Tensor]:
    """Dynamo traces this."""
    prepared, count = _prepared_tensor(kernel), len(inputs)
    passed, tensors = _passed(kernel, prepared is not None), []
    for declared, tensor in zip(passed, (*inputs, *outs), strict=False):
        if tensor.requires_grad and torch.is_grad_enabled():
            raise InputError(f"'{declared.name}' cannot be passed: {NEEDS_GRADIENT}")
        tensors.append(_as_declared(declared, tensor))
    results: list[Tensor] = _OPERATOR(
        kernel._digest, tensors[:count], tensors[count:], list(sizes), prepared
    )
    for declared, out, result in zip(passed[count:], tensors[count:], results, strict=False):
        if declared.row_count is None:
            out.copy_(result)
        else:
            rows = results[kernel._outputs.index(declared.row_count)]
            is_written = torch.arange(out.shape[0], device=out.device) < rows
            out.copy_(torch.where(is_written.view(-1, *[1] * (out.dim() - 1)), result, out))
    return outs or results
