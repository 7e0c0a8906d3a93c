"""A user's Kernel as an operator, which is what Dynamo traces in place of its launch.

The operator names its kernel by a digest of the schedules, so a cached graph can only ever find
the same kernel. Inductor lowers it to a native launch. Any other backend calls the Kernel.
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
from tilewright._frameworks import NEEDS_GRADIENT, TYPE_NAMES
from tilewright._kernel import Formula, Kernel, find_kernel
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


def _read_sizes(kernel: Kernel, tensors: Sequence[Tensor]) -> list[Size]:
    sizes: list[Size] = [0] * len(kernel._native.ranges())
    for size, tensor, axis in kernel._native.size_sources(len(tensors)):
        extent = kernel._tensors[tensor].shape[axis]
        offset = _value(extent, sizes)
        sizes[size] = 1
        sizes[size] = (tensors[tensor].shape[axis] - offset) // (_value(extent, sizes) - offset)
    return sizes


def _layouts(
    kernel: Kernel, tensors: Sequence[Tensor], sizes: Sequence[Size]
) -> tuple[Sequence[Size], list[Output]]:
    """The sizes, and every tensor's layout at them. Checks what a native launch takes on trust."""
    given = list(zip(kernel._tensors, tensors, strict=False))
    for declared, tensor in given:
        name, rank, device = declared.name, len(declared.shape), tensors[0].device
        if tensor.dtype != getattr(torch, TYPE_NAMES[declared.dtype]):
            raise InputError(f"'{name}' must be {declared.dtype}, but is {tensor.dtype}")
        if tensor.dim() != rank:
            raise InputError(f"'{name}' must have {rank} axes, but has {tensor.dim()}")
        if tensor.device != device:
            raise InputError(f"'{name}' is on {tensor.device}, but the first tensor on {device}")
    sizes, count = sizes or _read_sizes(kernel, tensors), len(kernel._native.ranges())
    if len(sizes) != count:
        raise InputError(f"expected {count} sizes, but got {len(sizes)}")

    layouts = [
        Output(
            [_value(extent, sizes) for extent in declared.shape],
            [_value(stride, sizes) for stride in declared.strides],
            getattr(torch, TYPE_NAMES[declared.dtype]),
        )
        for declared in kernel._tensors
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
    "kernel(str digest, Tensor[] inputs, Tensor[] outs, SymInt[] sizes) -> Tensor[]",
    tags=torch.Tag.flexible_layout,
)
_OPERATOR = torch.ops.tilewright.kernel.default


@torch.library.impl("tilewright::kernel", "default", lib=library)
def _run(digest: str, inputs: list[Tensor], outs: list[Tensor], sizes: list[int]) -> list[Tensor]:
    kernel, tensors = kernel_of(digest), inputs + outs
    _, layouts = _layouts(kernel, tensors, sizes)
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
    digest: str, inputs: list[Tensor], outs: list[Tensor], sizes: list[Size]
) -> list[Tensor]:
    tensors = [*inputs, *outs]
    _, layouts = _layouts(kernel_of(digest), tensors, sizes)
    return empty_outputs(layouts[len(inputs) :], tensors[0].device)


torch.library.register_fake("tilewright::kernel", _foresee, lib=library)


@register_lowering(_OPERATOR, type_promotion_kind=None)
def _lower(digest: str, inputs: Sequence[ir.IRNode], *others: Any) -> Any:
    if V.graph.cpp_wrapper or V.graph.fx_wrapper:
        return fallback_handler(_OPERATOR, add_to_fallback_set=False)(digest, inputs, *others)
    kernel = kernel_of(digest)
    values: Any = map_arg(V.graph.current_node.args[1:], lambda node: node.meta["val"])
    tensors = [*values[0], *values[1]]
    sizes, layouts = _layouts(kernel, tensors, values[2])
    launch = Launch(
        load=f"tilewright.torch._operator.kernel_of({digest!r})",
        name="tilewright",
        comment=_native.title_of(kernel.schedule().workload),
        input_strides=[layout.strides for layout in layouts[: len(inputs)]],
        outputs=layouts[len(inputs) :],
        workspace_bytes=kernel.workspace_bytes,
    )
    return lower_launch(launch, inputs, sizes, tensors[0].device)


def call_operator(
    kernel: Kernel, inputs: Sequence[Tensor], outs: list[Tensor], sizes: Sequence[Size]
) -> list[Tensor]:
    """Dynamo traces this."""
    for declared, tensor in zip(kernel._tensors, (*inputs, *outs), strict=False):
        if tensor.requires_grad and torch.is_grad_enabled():
            raise InputError(f"'{declared.name}' cannot be passed: {NEEDS_GRADIENT}")
    results: list[Tensor] = _OPERATOR(kernel._digest, list(inputs), outs, list(sizes))
    for declared, out, result in zip(kernel._tensors[len(inputs) :], outs, results, strict=False):
        if declared.row_count is None:
            out.copy_(result)
        else:
            count = results[kernel._outputs.index(declared.row_count)]
            is_written = torch.arange(out.shape[0], device=out.device) < count
            out.copy_(torch.where(is_written.view(-1, *[1] * (out.dim() - 1)), result, out))
    return outs or results
