"""A kernel's launch as a step of Inductor's wrapper code.

`emit_launch` puts an operator into a post-grad graph, which is lowered to a `_LaunchNode`. In the
wrapper, that is one call of a native launcher, on buffers that Inductor allocates:

    matmul_0_kernel = (<Launch.load>)
    def call(args):
        buf0 = empty_strided_cuda((s0, 64), (64, 1), torch.float16)
        matmul_0(arg0_1, arg1_1, buf0, s0, stream0)
    matmul_0 = tilewright.torch._launch.launcher(matmul_0_kernel, 0, 0)

The wrapper's text holds all that it needs, so it also works when it comes from the graph cache.
"""

import itertools
import logging
import operator
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import sympy
import torch
from torch import Tensor, fx
from torch._inductor import ir
from torch._inductor.codegen.wrapper import PythonWrapperCodegen, SubgraphPythonWrapperCodegen
from torch._inductor.lowering import register_lowering
from torch._inductor.virtualized import V

from tilewright._errors import InputError
from tilewright._kernel import Kernel
from tilewright.torch._strides import laid_out

_log = logging.getLogger("tilewright")

Size = int | torch.SymInt


class Output(NamedTuple):
    shape: Sequence[Size]
    strides: Sequence[Size]
    dtype: torch.dtype
    # Those that later nodes were traced with, if they differ. `as_strided` depends on them.
    traced_strides: Sequence[Size] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Launch:
    """`load` and `fallback` are the source of expressions, which see `import tilewright.torch`."""

    # It gives a Kernel, or a Future of one. Importing the wrapper evaluates each distinct text
    # once, and all of them before it waits for any.
    load: str
    # That of the wrapper's variable, but for a number.
    name: str
    comment: str = ""
    # What the kernel needs for each input's shape, whatever strides its node has.
    input_strides: Sequence[Sequence[Size]]
    outputs: Sequence[Output]
    # At least `Kernel.workspace_bytes`.
    workspace_bytes: int = 0
    # The least and the largest of each size.
    ranges: Sequence[tuple[int, int]] = ()
    # What else must hold at each call: the source of tests, and pairs of sizes that are equal.
    conditions: Sequence[str] = ()
    equalities: Sequence[tuple[Size, Size]] = ()
    # It gives a function from the inputs, then `fallback_sizes`, to a tuple of results. That runs
    # where a condition fails, or a size is outside its range, which is otherwise an InputError.
    fallback: str | None = None
    fallback_sizes: Sequence[Size] = ()
    # The positions of the inputs that the kernel takes, and that the fallback does, unless all.
    kernel_inputs: Sequence[int] | None = None
    fallback_inputs: Sequence[int] | None = None


# ---- What a wrapper calls ----


def launcher(kernel: Kernel | Future[Kernel], gpu: int | None, workspace_bytes: int) -> Any:
    loaded = kernel.result() if isinstance(kernel, Future) else kernel
    return loaded._native.launcher(gpu, workspace_bytes, torch.get_num_threads)


def with_prepared(kernel: Kernel, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The inputs as a launcher takes them: the constants are prepared, into one last tensor."""
    named = dict(zip(kernel._inputs, inputs, strict=True))
    constants = {name: named.pop(name) for name in kernel._constants}
    prepared: list[Any] = [kernel.bind(**constants)._prepared_array] if constants else []
    return [*named.values(), *prepared]


class Fallback:
    """Writes a launch's outputs where its kernel does not apply."""

    def __init__(
        self,
        make: Callable[[], Callable[..., Sequence[Tensor]]],
        name: str,
        ranges: Sequence[tuple[int, int]],
    ) -> None:
        self._make = make
        self._name = name
        self._ranges = ranges
        self._has_warned = False

    @cached_property
    def _function(self) -> Callable[..., Sequence[Tensor]]:
        return self._make()

    def __call__(
        self, sizes: Sequence[int], arguments: Sequence[Tensor | int], outputs: Sequence[Tensor]
    ) -> None:
        if not self._has_warned:
            self._has_warned = True
            pairs = zip(sizes, self._ranges, strict=True)
            strays = (
                f"a size is {size}, outside its range {least}..{largest}"
                for size, (least, largest) in pairs
                if not least <= size <= largest
            )
            why = next(strays, "it was compiled for other settings or shapes")
            _log.warning("PyTorch runs %s: %s", self._name, why)
        with torch.no_grad():
            for output, result in zip(outputs, self._function(*arguments), strict=True):
                output.copy_(result)


# ---- In Inductor's IR ----


def _expressions(sizes: Sequence[Size]) -> list[sympy.Expr]:
    return [
        size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size) for size in sizes
    ]


class _Globals:
    """Ours in a wrapper's module. Its graph's partitions and subgraphs share them."""

    # For each module, the variable that holds the value of each source.
    _defined: ClassVar = WeakKeyDictionary[PythonWrapperCodegen, dict[str, str]]()

    def __init__(self, wrapper: PythonWrapperCodegen) -> None:
        if isinstance(wrapper, SubgraphPythonWrapperCodegen):
            wrapper = wrapper.get_root_graph()
        self._names = self._defined.setdefault(wrapper, {})
        self._header, self._suffix = wrapper.header, wrapper.suffix
        if not self._names:
            self._header.writeline("import tilewright.torch._launch")

    def _define(self, name: str, source: str, code: Any) -> str:
        if source not in self._names:
            self._names[source] = re.sub(
                r"^(?=\d)|\W", "_", f"{name}_{len(self._names)}", flags=re.A
            )
            code.writeline(f"{self._names[source]} = {source}")
        return self._names[source]

    def launcher(self, launch: Launch, gpu: int | None) -> str:
        kernel = self._define(f"{launch.name}_kernel", f"({launch.load})", self._header)
        # The suffix ends the module, so every kernel has begun to load.
        source = f"tilewright.torch._launch.launcher({kernel}, {gpu}, {launch.workspace_bytes})"
        return self._define(launch.name, source, self._suffix)

    def fallback(self, launch: Launch) -> str:
        ranges = [(int(least), int(largest)) for least, largest in launch.ranges]
        arguments = f"lambda: ({launch.fallback}), {launch.name!r}, {ranges}"
        source = f"tilewright.torch._launch.Fallback({arguments})"
        return self._define(f"{launch.name}_fallback", source, self._suffix)


class _FurtherBuffer(ir.InputsKernel):
    """An output of a launch other than its first, or its workspace.

    It is no operation of the graph. But Inductor takes a plain Buffer for one not yet computed.
    """

    def __init__(self, layout: ir.Layout, writer: ir.Operation) -> None:
        super().__init__(name=None, layout=layout, inputs=[])
        self.writer = writer
        self.name = V.graph.register_buffer(self)

    def get_defining_op(self) -> ir.Operation:
        return self.writer

    def get_operation_name(self) -> str:
        return self.writer.get_operation_name()

    def should_allocate(self) -> bool:
        return True


def _address(view: ir.ReinterpretView) -> str:
    """A tensor that starts where the view does. `reinterpret_tensor` costs as much as a launch."""
    return view.get_name() if view.layout.offset == 0 else view.codegen_reference()


class _LaunchNode(ir.ExternKernel):
    """As a buffer, it is its first output."""

    def __init__(
        self,
        launch: Launch,
        inputs: Sequence[ir.ReinterpretView],
        sizes: Sequence[Size],
        device: torch.device,
    ) -> None:
        written = [*launch.outputs]
        if launch.workspace_bytes:
            written.append(Output([launch.workspace_bytes], [1], torch.uint8))
        first, *others = (
            ir.FixedLayout(device, dtype, _expressions(shape), _expressions(strides))
            for shape, strides, dtype, _ in written
        )
        self.launch = launch
        self.views = inputs
        self.sizes = _expressions(sizes)
        self.fallback_sizes = _expressions(launch.fallback_sizes)
        # A partition is passed the symbols of its nodes' constant arguments.
        super().__init__(None, first, inputs, (*self.sizes, *self.fallback_sizes))
        self.name = V.graph.register_buffer(self)
        self.further = [_FurtherBuffer(layout, self) for layout in others]
        V.graph.register_operation(self)

    def get_outputs(self) -> list[ir.Buffer]:
        return [self, *self.further]

    def should_allocate(self) -> bool:
        return True

    def _views_at(self, places: Sequence[int] | None) -> Sequence[ir.ReinterpretView]:
        return self.views if places is None else [self.views[place] for place in places]

    def codegen(self, wrapper: PythonWrapperCodegen) -> None:
        for buffer in self.get_outputs():
            # The scheduler drops a buffer that nothing reads, but the kernel still writes it.
            if buffer.get_name() in V.graph.removed_buffers:
                V.graph.removed_buffers.remove(buffer.get_name())
                wrapper.codegen_allocation(buffer)
        for line in self.launch.comment.splitlines():
            wrapper.make_comment(f"# {line}")

        device = self.get_device_or_error()
        gpu, stream = None if device.type == "cpu" else device.index, "0"
        if gpu is not None:
            # The class's method asks for the stream anew, as for each launch of Triton's.
            stream = PythonWrapperCodegen.write_get_raw_stream(wrapper, gpu, V.graph.name)
        written = [buffer.get_name() for buffer in self.get_outputs()]
        sizes = [wrapper.codegen_python_sizevar(size) for size in self.sizes]
        passed = map(_address, self._views_at(self.launch.kernel_inputs))
        arguments = ", ".join([*passed, *written, *sizes, stream])
        call = f"{_Globals(wrapper).launcher(self.launch, gpu)}({arguments})"
        if self.launch.fallback is None or not (sizes or self.launch.conditions):
            wrapper.writeline(call)
            return

        pairs = zip(sizes, self.launch.ranges, strict=True)
        tests = [f"{least} <= ({size}) <= {largest}" for size, (least, largest) in pairs]
        tests += self.launch.conditions
        for pair in map(_expressions, self.launch.equalities):
            if pair[0] != pair[1]:
                tests.append("({}) == ({})".format(*map(wrapper.codegen_python_sizevar, pair)))
        theirs = [view.codegen_reference() for view in self._views_at(self.launch.fallback_inputs)]
        theirs += map(wrapper.codegen_python_sizevar, self.fallback_sizes)
        lists = (", ".join(each) for each in (sizes, theirs, written[: len(self.launch.outputs)]))
        wrapper.writeline(f"if {' and '.join(tests)}:")
        wrapper.writeline(f"    {call}")
        wrapper.writeline("else:")
        wrapper.writeline(f"    {_Globals(wrapper).fallback(self.launch)}([{'], ['.join(lists)}])")


def lower_launch(
    launch: Launch, inputs: Sequence[ir.IRNode], sizes: Sequence[Size], device: torch.device
) -> list[Any]:
    """Gives the outputs, for an operator's lowering to return."""
    if V.graph.cpp_wrapper or V.graph.fx_wrapper:
        raise InputError("Tilewright's launches need Inductor's Python wrapper")
    views = [
        laid_out(tensor, _expressions(strides))
        for tensor, strides in zip(inputs, launch.input_strides, strict=True)
    ]
    buffers = _LaunchNode(launch, views, sizes, device).get_outputs()
    return [ir.TensorBox.create(buffer) for buffer in buffers[: len(launch.outputs)]]


# ---- In an FX graph ----


def empty_outputs(outputs: Sequence[Output], device: torch.device) -> list[Tensor]:
    return [
        torch.empty_strided(shape, traced or strides, dtype=dtype, device=device)
        for shape, strides, dtype, traced in outputs
    ]


@dataclass(frozen=True, eq=False)
class _Emitted:
    launch: Launch
    sizes: Sequence[Size]
    device: torch.device


# An operator's arguments can hold only a number. The node's `meta` keeps its entry alive.
_emitted: WeakValueDictionary[int, _Emitted] = WeakValueDictionary()
_numbers = itertools.count()

library = torch.library.Library("tilewright", "FRAGMENT")
library.define("launch(int number, Tensor[] inputs) -> Tensor[]", tags=torch.Tag.flexible_layout)


def _foresee(number: int, inputs: Sequence[Tensor]) -> list[Tensor]:
    return empty_outputs(_emitted[number].launch.outputs, _emitted[number].device)


torch.library.register_fake("tilewright::launch", _foresee, lib=library)


@register_lowering(torch.ops.tilewright.launch.default, type_promotion_kind=None)
def _lower(number: int, inputs: Sequence[ir.IRNode]) -> list[Any]:
    emitted = _emitted[number]
    return lower_launch(emitted.launch, inputs, emitted.sizes, emitted.device)


def call_lowered(graph: fx.Graph, target: Any, *arguments: Any) -> fx.Node:
    """Adds an operator that has only a lowering, which even `fallback_by_default` must use."""
    node = graph.call_function(target, arguments)
    node.meta["custom"] = {**node.meta.get("custom", {}), "compile_with_inductor": {}}
    return node


def emit_launch(
    graph: fx.Graph, launch: Launch, inputs: Sequence[fx.Node], sizes: Sequence[Size]
) -> list[fx.Node]:
    """Adds a launch on the first input's device, at the insertion point, and gives its outputs."""
    values = [node.meta["val"] for node in inputs]
    number, emitted = next(_numbers), _Emitted(launch, sizes, values[0].device)
    _emitted[number] = emitted
    node = call_lowered(graph, torch.ops.tilewright.launch.default, number, list(inputs))
    node.meta["tilewright_launch"] = emitted
    with values[0].fake_mode:
        node.meta["val"] = empty_outputs(launch.outputs, emitted.device)
    outputs = []
    # Under `inserting_after`, each new node would come before the one that it reads.
    with graph.inserting_before(node.next):
        for position, value in enumerate(node.meta["val"]):
            outputs.append(graph.call_function(operator.getitem, (node, position)))
            outputs[-1].meta["val"] = value
    return outputs
