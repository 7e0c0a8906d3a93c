"""Checks a kernel against the nodes that it would replace, and times it beside Inductor's work.

That work is the vendor's calls, and an ideal pass through memory for each kernel that Inductor
would generate. So the race errs on Inductor's side, and compiles nothing.
"""

import statistics
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache
from time import perf_counter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tilewright._frameworks import TYPE_NAMES
from tilewright._kernel import Kernel
from tilewright._models.graph import BYTES_OF, Graph, Value, ancestors
from tilewright._models.program import Program
from tilewright._models.regions import is_fusible
from tilewright._models.sizes import Shape, largest, value_at
from tilewright.torch._launch import launcher
from tilewright.torch._originals import Originals
from tilewright.torch._symbols import AS_CALLED

aten = torch.ops.aten

_ROUNDS = 5
# A round is so many launches in a CUDA graph, or else calls for about that long.
_LAUNCHES_IN_GRAPH = 8
_SECONDS_IN_ROUND = 0.002
# The kernel has had an exact check; this one is for its translation, and for how it is called. An
# element may be off by that share of the largest. A few may be off by more, where a function jumps.
_TOLERANCE, _SHARE_OF_OUTLIERS = 0.03, 0.02

# A model's weights come from memory, so on a GPU each launch of a round reads its own copy of an
# input that is smaller than this, and reading so many bytes clears the cache before it.
_CACHE_BYTES = 128 << 20

# It takes the number of the launch.
Run = Callable[[int], object]


def as_called(shape: Shape) -> list[int]:
    return [value_at(extent, AS_CALLED) for extent in shape]


def _bytes(values: Iterable[Value]) -> int:
    return sum(value_at(v.elements, AS_CALLED) * BYTES_OF[v.dtype] for v in values)


class Passes(NamedTuple):
    """The bytes that Inductor's own kernels would move in place of a region."""

    # In kernels that it would launch for this alone, and in those that it runs anyway.
    alone: tuple[int, ...] = ()
    shared: int = 0


def passes_for(program: Program, graph: Graph, epilogues: Container[Value]) -> Passes:
    """`epilogues` are the values in all the regions that have products."""
    region = program.region
    if program.preset:
        return Passes()
    if not region.products:
        return Passes((_bytes([*program.inputs, *program.outputs]),))
    if len(region.results) > 1:  # Bare products.
        return Passes()

    operands = {each for product in region.products for each in product.operands}
    prologue = ancestors(operands, region.members.__contains__)
    before = {each for value in prologue for each in value.operands} - prologue
    alone = (_bytes([*before, *(operands & prologue)]),) if prologue else ()
    calls = [part.outputs[0] for part in region.bare_products() or [region]]
    (output,) = region.outputs
    # cuBLAS adds a bias itself, and cuDNN does not.
    has_bias = output.source.target is aten.convolution.default and output.source.args[2]
    if calls == [output] and not has_bias:
        return Passes(alone)
    read = _bytes([*calls, *(set(program.inputs) - operands - before)])
    readers = graph.readers[output]
    # Inductor stores what overlapping windows read.
    is_reread = any(
        largest(reader.elements * reader.term_count) > largest(output.elements)
        for reader in readers
        if reader.is_reduction
    )
    if all(map(is_fusible, readers)) and not is_reread:
        # Its next kernel reads those in place of the output, unless a later one needs that too.
        is_kept = len(readers) > 1 and any(reader in epilogues for reader in readers)
        return Passes(alone, max(0, read - (0 if is_kept else _bytes([output]))))
    return Passes((*alone, read + _bytes([output])))


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Always the same, since cuBLAS keeps a workspace for each stream that it meets."""
    return torch.cuda.Stream(device)


def _seconds(run: Callable[[], object], device: torch.device) -> float:
    if device.type == "cuda":
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        run()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3
    began = perf_counter()
    run()
    return perf_counter() - began


def _captured(run: Run, device: torch.device, ballast: Tensor | None) -> Callable[[], float]:
    stream, graph = _side_stream(device), torch.cuda.CUDAGraph()
    torch.cuda.synchronize(device)
    with torch.cuda.stream(stream):
        _seconds(lambda: run(0), device)  # The libraries choose and allocate at their first call.
        # torch.cuda.graph would first collect all garbage, which takes longer than the race.
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            for number in range(_LAUNCHES_IN_GRAPH):
                run(number)
        finally:
            graph.capture_end()

    before = graph.replay if ballast is None else ballast.sum

    def seconds() -> float:
        before()  # The device is busy while the timed one is launched.
        return _seconds(graph.replay, device) / _LAUNCHES_IN_GRAPH

    return seconds


def _repeated(run: Run, device: torch.device) -> Callable[[], float]:
    count = 1 + int(_SECONDS_IN_ROUND / min(_seconds(lambda: run(0), device) for _ in range(2)))
    return lambda: _seconds(lambda: [run(0) for _ in range(count)], device) / count


def microseconds(
    runs: Sequence[Run], device: torch.device, *, waits: bool = False, is_cold: bool = False
) -> list[float]:
    """Times them in turn. One that `waits` for the device cannot be captured."""
    if device.type == "cuda" and not waits:
        ballast = torch.zeros(_CACHE_BYTES // 4, device=device) if is_cold else None
        timers = [_captured(run, device, ballast) for run in runs]
    else:
        timers = [_repeated(run, device) for run in runs]
    rounds = [[seconds() for seconds in timers] for _ in range(_ROUNDS)]
    return [1e6 * statistics.median(each) for each in zip(*rounds, strict=True)]


@cache
def _pass_microseconds(size: int, device: torch.device) -> float:
    """Between two uses of a large tensor, a model pushes it out of the cache."""
    copies = _LAUNCHES_IN_GRAPH if size < _CACHE_BYTES else 1
    pairs = [
        [*pair] for pair in torch.ones(copies, 2, 64 + size // 512 * 64, device=device).float()
    ]

    def run(number: int) -> None:
        source, target = pairs[number % copies]
        torch.neg(source, out=target)

    return microseconds([run], device)[0]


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
        self._inputs = [[self._example(value) for value in program.inputs]]
        self._outputs = [self._empty(value) for value in program.outputs]
        scratch = torch.empty(kernel.workspace_bytes, dtype=torch.uint8, device=device)
        self._others = [*self._outputs, *([scratch] if len(scratch) else []), *as_called(sizes)]
        self._launch = launcher(kernel, device.index, kernel.workspace_bytes)

    def _ours(self, number: int) -> None:
        is_on_gpu = self._device.type == "cuda"
        stream = torch.cuda.current_stream(self._device).cuda_stream if is_on_gpu else 0
        self._launch(*self._inputs[number % len(self._inputs)], *self._others, stream)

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
        is_small = _bytes([value]) * 4 < _bytes(self._program.outputs)
        return tensor.copy_(normal.abs() / 2 + 0.5 if is_small else normal)

    def agrees(self) -> bool:
        if self._program.preset:  # PyTorch's scatter has no one result where indices repeat.
            return True
        self._ours(0)
        return all(map(_agree, self._outputs, self._theirs(self._inputs[0])[0]))

    def _other_inputs(self) -> list[Tensor]:
        """A product gets other weights. A pass gets other tensors, as its rival does."""
        return [
            self._empty(value).copy_(tensor)
            if (value.source.op == "placeholder" or not self._program.region.products)
            and _bytes([value]) < _CACHE_BYTES
            else tensor
            for value, tensor in zip(self._program.inputs, self._inputs[0], strict=True)
        ]

    def times(self, passes: Passes) -> tuple[float, float]:
        """Our microseconds, and those of what Inductor would run instead."""
        device, preset = self._device, self._program.preset

        is_cold = device.type == "cuda" and bool(self._program.region.products)
        if device.type == "cuda":
            self._inputs += [self._other_inputs() for _ in range(1, _LAUNCHES_IN_GRAPH)]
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
        theirs += [_pass_microseconds(size, device) for size in passes.alone]
        if passes.shared:
            theirs += [_pass_microseconds(passes.shared, device), -_pass_microseconds(0, device)]
        return ours, sum(theirs)
