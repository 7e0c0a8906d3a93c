"""A loaded model: its kernels with their prepared constants, and the launch of them all."""

import math
import os
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tilewright import _native
from tilewright._errors import Error, InputError
from tilewright._frameworks import Array, Framework, framework_of
from tilewright._models.graph import BYTES_OF, Value
from tilewright._models.program import Program
from tilewright._models.sizes import Varying, order_of
from tilewright._native import Origin, Workload
from tilewright._onnx import arrays
from tilewright._onnx.arrays import Located
from tilewright._onnx.formulas import Size, Sizes
from tilewright._onnx.importer import Imported
from tilewright._onnx.plan import (
    ALIGNMENT,
    memory_of,
    nodes_of,
    plan_arena,
    programs_in,
    refusal_of,
    results_of,
)
from tilewright._onnx.tensors import KINDS, Tensor

_MOST_SHAPES_KEPT = 1024


class _Call(NamedTuple):
    """What follows from the shapes of the inputs."""

    symbols: dict[str, int]
    sizes: list[int]
    result_shapes: list[tuple[int, ...]]


def _load_kernels(
    programs: Sequence[Program], database: Path, target: str, is_named: bool
) -> list[_native.Kernel]:
    """Equal programs share one."""
    workloads = [program.workload() for program in programs]
    first: dict[Workload, Program] = dict(zip(workloads[::-1], programs[::-1], strict=True))

    def load(workload: Workload) -> _native.Kernel:
        try:
            return _native.load(workload, database, target, is_named)
        except Error as error:
            nodes = ", ".join(map(repr, nodes_of(first[workload])))
            raise type(error)(f"the program of {nodes}: {error}") from None

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        kernels = dict(zip(first, pool.map(load, first), strict=True))
    return [kernels[workload] for workload in workloads]


def _sizes_of(value: Value) -> Sizes:
    return tuple(n.formula if isinstance(n, Varying) else n for n in value.extents)


class Model:
    """From `tilewright.onnx.load`. Any number of threads may call it."""

    def __init__(
        self, model: Imported, allow: Sequence[str], database: Path, target: str, *, is_named: bool
    ) -> None:
        programs, misses = programs_in(model.graph, allow)
        if misses:
            raise refusal_of(misses)
        for tensor in (tensor for tensor in model.inputs.values() if tensor.shape is None):
            raise InputError(tensor.why_no_shape)
        self._inputs = [
            Tensor(t.name, t.kind, t.sizes, limits=t.limits) for t in model.inputs.values()
        ]
        self._names = list(model.outputs)
        self._launches = _native.Launches(target)
        kernels = _load_kernels(programs, database, target, is_named)
        self._origins = [kernel.origin() for kernel in kernels]

        # A launch is given the arena, the inputs and the results: the outputs, and then the count
        # or the status of each preset.
        results = {
            value: Tensor(name, t.kind, t.shape) for name, (t, value) in model.outputs.items()
        }
        self._counts: dict[str, int] = {}
        self._statuses: dict[str, int] = {}
        for program in programs:
            if program.preset:
                value, number = results_of(program)
                if program.preset.name == "scatter":
                    self._statuses[value.node] = len(results)
                else:
                    results[value].shape = _sizes_of(program.outputs[0])
                    self._counts[results[value].name] = len(results)
                results[number] = Tensor(value.node, KINDS["i64"], ())
        self._results = list(results.values())
        given = [*(tensor.stored for tensor in model.inputs.values()), *results]
        slots = {value: slot for slot, value in enumerate(given, 1)}

        workspaces = {p: k.workspace_bytes() for p, k in zip(programs, kernels, strict=True)}
        offsets, self._arena_bytes = plan_arena(workspaces, set(results))
        self._sizes: list[Size] = [*{size.formula for p in programs for size in p.sizes}]
        for program, kernel in zip(programs, kernels, strict=True):
            passed = [memory_of(value) for value in program.inputs if not value.is_constant]
            places = [
                (slots[value], 0) if value in slots else (0, offsets[value])
                for value in (*passed, *results_of(program))
            ]
            constants = [
                self._placed(value, program) for value in program.inputs if value.is_constant
            ]
            sizes = [self._sizes.index(size.formula) for size in program.sizes]
            self._launches.add(kernel, places, sizes, offsets[program], constants)

        self._calls: dict[tuple[tuple[int, ...], ...], _Call] = {}
        # By slot: the arena, and room on a GPU for the arrays that lie on the host.
        self._own: dict[int, _native.Memory] = {}
        self._lock = threading.Lock()

    def _placed(self, constant: Value, program: Program) -> _native.Memory:
        array = constant.source.load().transpose(order_of(program.strides[constant]))
        array = np.require(array, requirements="C")
        memory = self._launches.allocate(array.nbytes)
        self._launches.upload(memory.address, array.ctypes.data, array.nbytes)
        return memory

    @property
    def inputs(self) -> list[str]:
        return [tensor.name for tensor in self._inputs]

    @property
    def outputs(self) -> list[str]:
        return list(self._names)

    @property
    def origins(self) -> list[Origin]:
        """For each program that a call runs, where its schedule came from."""
        return list(self._origins)

    @property
    def arena_bytes(self) -> int:
        """What the tensors between the programs take, at the largest sizes."""
        return self._arena_bytes

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs are new arrays, of the first input's framework and on its device.

        Where the arrays are on the model's GPU, the kernels are queued on that framework's current
        stream. Arrays on the host are copied there and back.
        """
        _check_names(self.inputs, inputs)
        like = inputs[self._inputs[0].name] if self._inputs else np.empty(0)
        framework = framework_of(like)
        with framework.switch_to(like) or nullcontext():
            stream = framework.stream_of(like)
            given = [arrays.locate(t, inputs[t.name], framework, stream) for t in self._inputs]
            call = self._call_for(tuple(each.shape for each in given))
            for tensor, each in zip(self._inputs, given, strict=True):
                arrays.check_limits(tensor, each, call.symbols)
            cases = zip(self._results, call.result_shapes, strict=True)
            results = [arrays.allocate(tensor, shape, like) for tensor, shape in cases]
            cases_made = zip(self._results, results, strict=True)
            made = [arrays.locate(tensor, new, framework, stream) for tensor, new in cases_made]
            self._launch([*given, *made], call.sizes, framework, like, stream)

        for node, place in self._statuses.items():
            if made[place].gpu is None and (status := int(results[place])):
                raise InputError(f"the index at {status - 1} of the node {node!r} is out of range")
        outputs = dict(zip(self._names, results, strict=False))
        for name, place in self._counts.items():
            outputs[name] = outputs[name][: int(results[place])].T
        return outputs

    def _call_for(self, shapes: tuple[tuple[int, ...], ...]) -> _Call:
        if (call := self._calls.get(shapes)) is None:
            symbols = arrays.symbols_of(self._inputs, shapes)
            results = [arrays.at(tensor.sizes, symbols) for tensor in self._results]
            call = _Call(symbols, [*arrays.at(self._sizes, symbols)], results)
            if len(self._calls) >= _MOST_SHAPES_KEPT:
                self._calls = {}
            self._calls[shapes] = call
        return call

    def _launch(
        self,
        places: list[Located],
        sizes: list[int],
        framework: Framework,
        like: Array,
        stream: int,
    ) -> None:
        """`places` has the inputs and the results."""
        gpu, tensors = self._launches.gpu, [*self._inputs, *self._results]
        slots, copied = [0], dict[int, int]()
        for tensor, place in zip(tensors, places, strict=True):
            if place.gpu is not None and place.gpu != gpu:
                where = "the CPU" if gpu is None else f"cuda:{gpu}"
                raise InputError(
                    f"{tensor.name!r} is on cuda:{place.gpu}, and the model on {where}"
                )
            if place.gpu != gpu:
                copied[len(slots)] = math.prod(place.shape) * BYTES_OF.get(tensor.dtype, 0)
            slots.append(place.address)

        if gpu is not None and not copied and not framework.waits:
            # The framework's allocator knows the streams, and keeps a captured graph's memory.
            size = self._arena_bytes + ALIGNMENT
            arena = framework.empty(like, ("u8", (size,), (1,), size))
            first = _native.describe(framework.export(arena, None), "arena")[0]
            slots[0] = first + -first % ALIGNMENT
            self._launches.run(slots, sizes, stream, False, 0)
            return

        # OpenMP knows what `torch.set_num_threads` has set only in some threads.
        threads = torch.get_num_threads() if (torch := sys.modules.get("torch")) else 0
        with self._lock:
            for slot, size in {0: self._arena_bytes, **copied}.items():
                if slot not in self._own or self._own[slot].size < size:
                    self._own[slot] = self._launches.allocate(size)
                slots[slot] = self._own[slot].address
            for slot, size in copied.items():
                if slot <= len(self._inputs):
                    self._launches.upload(slots[slot], places[slot - 1].address, size)
            self._launches.run(slots, sizes, stream, True, threads)
            for slot, size in copied.items():
                if slot > len(self._inputs):
                    self._launches.download(places[slot - 1].address, slots[slot], size)


def _check_names(wanted: Sequence[str], given: Iterable[str]) -> None:
    if not isinstance(given, Mapping):
        raise InputError(f"a model takes a dict of its inputs, which are: {', '.join(wanted)}")
    if missing := [name for name in wanted if name not in given]:
        raise InputError(f"these inputs are missing: {', '.join(missing)}")
    for name in (name for name in given if name not in wanted):
        raise InputError(f"the model has no input {name!r}; it has: {', '.join(wanted)}")
