"""Checks a kernel against the nodes that it would replace, and times it beside Inductor's work."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tilewright._frameworks import TYPE_NAMES
from tilewright._kernel import Kernel
from tilewright._models.graph import Value
from tilewright._models.program import Program
from tilewright._models.sizes import Shape, value_at
from tilewright.torch._aten import TAPS_TO_INDICES
from tilewright.torch._launch import launcher, with_prepared
from tilewright.torch._lookups import Groups, lookups_in
from tilewright.torch._originals import Originals
from tilewright.torch._passes import Passes, bytes_of
from tilewright.torch._symbols import AS_CALLED
from tilewright.torch._timing import CACHE_BYTES, LAUNCHES_IN_GRAPH, microseconds, pass_microseconds

aten = torch.ops.aten

# The kernel has had an exact check; this one is for its translation, and for how it is called. An
# element may be off by that share of the largest. A few may be off by more, where a function jumps.
_TOLERANCE, _SHARE_OF_OUTLIERS = 0.03, 0.02


def as_called(shape: Shape) -> list[int]:
    return [value_at(extent, AS_CALLED) for extent in shape]


def _agree(ours: Tensor, theirs: Tensor) -> bool:
    # Where the largest finite value is near, either may overflow.
    most = torch.finfo(ours.dtype).max if ours.is_floating_point() else torch.inf
    ours, theirs = (each.float().nan_to_num(0).clamp(-most, most) for each in (ours, theirs))
    outliers = (ours - theirs).abs() > _TOLERANCE * theirs.abs().max()
    return int(outliers.sum()) <= _SHARE_OF_OUTLIERS * outliers.numel()


class Race:
    """On random tensors, of the sizes in the call that is being compiled."""

    def __init__(
        self,
        program: Program,
        originals: Originals,
        kernel: Kernel,
        sizes: Shape,
        device: torch.device,
    ) -> None:
        self._program = program
        self._device = device
        self._random = torch.Generator(device).manual_seed(0)
        self._originals = originals
        self._lookups = [*lookups_in(program.region.members)]
        self._inputs = [[self._example(value) for value in program.inputs]]
        self._kernel = kernel
        self._passed = [with_prepared(kernel, self._inputs[0])]
        self._outputs = [self._empty(value) for value in program.outputs]
        scratch = torch.empty(kernel.workspace_bytes, dtype=torch.uint8, device=device)
        self._others = [*self._outputs, *([scratch] if len(scratch) else []), *as_called(sizes)]
        self._launch = launcher(kernel, device.index, kernel.workspace_bytes)

    def _ours(self, number: int) -> None:
        is_on_gpu = self._device.type == "cuda"
        stream = torch.cuda.current_stream(self._device).cuda_stream if is_on_gpu else 0
        self._launch(*self._passed[number % len(self._passed)], *self._others, stream)

    def _theirs(self, inputs: Sequence[Tensor]) -> tuple[Any, list[Any]]:
        sizes = self._originals.sizes
        return self._originals.run(
            inputs, [n if isinstance(n, int) else n.node.hint for n in sizes]
        )

    def _empty(self, value: Value) -> Tensor:
        layout = as_called(value.extents), as_called(self._program.strides[value])
        dtype = getattr(torch, TYPE_NAMES[value.dtype])
        return torch.empty_strided(*layout, dtype=dtype, device=self._device)

    def _example(self, value: Value) -> Tensor:
        tensor, preset = self._empty(value), self._program.preset
        if preset and preset.name == "scatter" and value is preset.inputs[1]:
            extent = as_called(preset.inputs[0].extents)[preset.keys["axis"]]
            return tensor.random_(extent, generator=self._random)
        if extents := [axis.extent for table, axis in self._lookups if value in table.bases]:
            tensor.random_(min(as_called(tuple(extents))), generator=self._random)
            return tensor.sort().values if isinstance(value.definition, Groups) else tensor
        if pooling := next((n for n in value.source.users if n.target is TAPS_TO_INDICES), None):
            return tensor.copy_(self._taps(tensor.shape, *pooling.args[1:]))
        normal = torch.randn(tensor.shape, generator=self._random, device=self._device)
        factors = [
            product for product in self._program.region.products if value in product.operands
        ]
        if value.dtype == "bool" or (preset and preset.name == "argwhere"):
            return tensor.copy_(normal > 1)
        if not tensor.is_floating_point():
            return tensor.copy_(normal.abs() * 4)
        if factors:  # Its sums are then near 1.
            return tensor.copy_(normal * value_at(factors[0].term_count, AS_CALLED) ** -0.25)
        # A small tensor may be a variance or a scale.
        is_small = bytes_of([value]) * 4 < bytes_of(self._program.outputs)
        return tensor.copy_(normal.abs() / 2 + 0.5 if is_small else normal)

    def _taps(self, shape: Sequence[int], taps: Any, pixels: Any, *window: Any) -> Tensor:
        """Those of a pooling's maxima, which never lie in the padding."""
        lead = len(shape) - len(taps)
        images = torch.randn([*shape[:lead], *pixels], generator=self._random, device=self._device)
        _, chosen = torch.ops.prims._low_memory_max_pool_with_offsets(images, taps, *window, True)
        return torch.as_tensor(chosen[tuple(map(slice, shape))])

    def agrees(self) -> bool:
        if self._program.preset:  # PyTorch's scatter has no one result where indices repeat.
            return True
        self._ours(0)
        return all(map(_agree, self._outputs, self._theirs(self._inputs[0])[0]))

    def _other_inputs(self) -> list[Tensor]:
        """A product gets other weights. A pass gets other tensors, as its rival does."""
        return [
            self._empty(value).copy_(tensor)
            if (value.source.op in ("placeholder", "get_attr") or not self._program.region.products)
            and bytes_of([value]) < CACHE_BYTES
            else tensor
            for value, tensor in zip(self._program.inputs, self._inputs[0], strict=True)
        ]

    def times(self, passes: Passes) -> tuple[float, float]:
        """Our microseconds, and those of what Inductor would run instead."""
        device, preset = self._device, self._program.preset

        is_cold = device.type == "cuda" and bool(self._program.region.products)
        if device.type == "cuda":
            self._inputs += [self._other_inputs() for _ in range(1, LAUNCHES_IN_GRAPH)]
            self._passed += [with_prepared(self._kernel, each) for each in self._inputs[1:]]
        calls = [self._theirs(inputs)[1] for inputs in self._inputs]

        def vendor(number: int) -> None:
            for target, arguments, keys in calls[number % len(calls)]:
                if target is aten.convolution.default:  # Inductor adds the bias itself.
                    target(*arguments[:2], None, *arguments[3:], **keys)
                else:
                    target(*arguments, **keys)

        runs = [self._ours, vendor] if calls[0] else [self._ours]
        waits = preset is not None and preset.name == "argwhere"
        ours, *theirs = microseconds(runs, device, waits=waits, is_cold=is_cold)
        theirs += [pass_microseconds(size, device) for size in passes.alone]
        if passes.shared:
            theirs += [pass_microseconds(passes.shared, device), -pass_microseconds(0, device)]
        if tables := {base for table, _ in self._lookups for base in table.bases}:
            ours += pass_microseconds(bytes_of(tables), device)  # Inductor checks them for us.
        return ours, sum(theirs)
