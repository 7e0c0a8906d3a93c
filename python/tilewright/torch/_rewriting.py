"""Replaces the nodes of each chosen program by a launch of its kernel."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, fx
from torch._inductor.pattern_matcher import stable_topological_sort

from tilewright._frameworks import TYPE_NAMES
from tilewright._models.graph import FLOATS, Value, in_order
from tilewright._models.program import Program
from tilewright._models.sizes import Shape
from tilewright.torch._aten import TF32_IN_CONV, TF32_IN_MATMUL
from tilewright.torch._attention import drop_replaced
from tilewright.torch._hoisting import hoist, join_updates
from tilewright.torch._launch import (
    Launch,
    Output,
    call_lowered,
    emit_launch,
    library,
    with_prepared,
)
from tilewright.torch._lookups import Axis, Groups, Wrapped, derive, lookups_in, refuse_strays
from tilewright.torch._originals import drop_unread_gradients
from tilewright.torch._selection import Choice, real_tensors_on
from tilewright.torch._symbols import Symbols

aten = torch.ops.aten

library.define(
    "first_rows(Tensor rows, Tensor count) -> Tensor",
    tags=(torch.Tag.dynamic_output_shape, torch.Tag.cudagraph_unsafe),
)


@torch.library.impl("tilewright::first_rows", "CompositeExplicitAutograd", lib=library)
def _first_rows(rows: Tensor, count: Tensor) -> Tensor:
    """By columns, as `nonzero` has them. The copy frees the room for rows that did not come."""
    return rows[: int(count)].t().clone(memory_format=torch.contiguous_format).t()


def _foresee_first_rows(rows: Tensor, count: Tensor) -> Tensor:
    return rows.new_empty(rows.shape[1], torch.library.get_ctx().new_dynamic_size()).t()


torch.library.register_fake("tilewright::first_rows", _foresee_first_rows, lib=library)


def device_of(program: Program) -> torch.device:
    device: torch.device = program.inputs[0].source.meta["val"].device
    return device


class _Rewriter:
    def __init__(self, graph: fx.Graph, symbols: Symbols) -> None:
        self._graph = graph
        self._symbols = symbols
        # One region's result is another's operand.
        self._successors: dict[fx.Node, fx.Node] = {}
        self._derived: dict[Value, fx.Node] = {}
        self.replaced: list[fx.Node] = []
        # Those that the epilogues read.
        self.vectors: dict[fx.Node, None] = {}

    def _sizes(self, shape: Shape) -> list[Any]:
        return [*map(self._symbols.size_of, shape)]

    def _output(self, value: Value, program: Program) -> Output:
        dtype = getattr(torch, TYPE_NAMES[value.dtype])
        own = value.source.meta["val"].stride() if value.source else None
        return Output(self._sizes(value.extents), self._sizes(program.strides[value]), dtype, own)

    def _launch(self, choice: Choice) -> Launch:
        program, size_of = choice.program, self._symbols.size_of
        # PyTorch compiles anew when its matmul's precision changes, but not a convolution's.
        flags = [
            TF32_IN_CONV if value.product.has_window else TF32_IN_MATMUL
            for value in program.region.products
            if value.product and "tf32" in value.product.allow
        ]
        return Launch(
            load=f"tilewright.torch._loading.load(tilewright.torch._loading.{choice.stored!r})",
            name=f"tw_{program.name}",
            comment=program.title,
            input_strides=[self._sizes(program.strides[value]) for value in program.inputs],
            outputs=[self._output(value, program) for value in program.outputs],
            workspace_bytes=choice.kernel.result().workspace_bytes,
            ranges=choice.kernel.result()._native.ranges(),
            conditions=sorted(set(flags)),
            equalities=[
                (size_of(extent), (size_of(source) + offset) // divisor)
                for extent, source, offset, divisor in program.derived
            ],
            fallback=choice.originals.source,
            fallback_sizes=choice.originals.sizes,
        )

    def _node_of(self, value: Value) -> fx.Node:
        node = self._successors.get(value.source, value.source)
        if not isinstance(definition := value.definition, Wrapped | Groups):
            return node
        if value not in self._derived:
            extent = self._extent_of(definition.along)
            self._derived[value] = derive(self._emit, value, node, extent)
        return self._derived[value]

    def _extent_of(self, axis: Axis) -> int | fx.Node:
        if isinstance(axis.extent, int):
            return axis.extent
        return self._emit(aten.sym_size.int, self._node_of(axis.tensor), axis.position)

    def _prepare(self, choice: Choice, inputs: Sequence[fx.Node]) -> fx.Node:
        """Prepares the program's constants now, and makes the result an attribute of the graph."""
        program, module = choice.program, self._graph.owning_module
        assert module is not None
        device, tensors = device_of(program), []
        with real_tensors_on(device):
            for value, node in zip(program.inputs, inputs, strict=True):
                tensor: Any = None
                if value.is_constant:
                    weights = getattr(module, str(node.target))
                    strides: Any = program.strides[value]
                    tensor = weights.new_empty_strided(weights.shape, strides).copy_(weights)
                tensors.append(tensor)
            prepared = with_prepared(choice.kernel.result(), tensors)[-1]
        name = f"_tilewright_prepared{len(self.replaced)}"
        module.register_buffer(name, prepared)
        node = self._graph.get_attr(name)
        node.meta["val"] = torch.empty(prepared.shape, dtype=prepared.dtype, device=device)
        return node

    def _with_constants(
        self, choice: Choice, inputs: Sequence[fx.Node]
    ) -> tuple[Launch, Sequence[fx.Node]]:
        """The launch and its inputs. Only a fallback still needs the constants as they were."""
        launch, values = self._launch(choice), choice.program.inputs
        others = [place for place, value in enumerate(values) if not value.is_constant]
        if len(others) == len(values):
            return launch, inputs
        kept = range(len(values)) if launch.ranges or launch.conditions else others
        launch = replace(
            launch,
            input_strides=[*(launch.input_strides[place] for place in kept), [1]],
            kernel_inputs=[*map(kept.index, others), len(kept)],
            fallback_inputs=range(len(kept)),
        )
        return launch, [*(inputs[place] for place in kept), self._prepare(choice, inputs)]

    def replace(self, choice: Choice) -> None:
        program = choice.program
        olds = [result.value.source for result in program.region.results]
        self.replaced += [value.source for value in program.region.replaces if value.source]
        with self._graph.inserting_before(min(olds)), olds[0].meta["val"].fake_mode:
            inputs = [*map(self._node_of, program.inputs)]
            for table, axis in lookups_in(in_order(program.region.members)):
                if not isinstance(table.definition, Groups):
                    refuse_strays(self._emit, self._node_of(table), self._extent_of(axis))
        for value, node in zip(program.inputs, inputs, strict=True):
            is_vector = program.region.products and program.region.is_broadcast(value)
            is_vector = is_vector and not program.region.is_chain
            if is_vector and value.is_map and value.dtype in FLOATS:
                self.vectors[node] = None
        with self._graph.inserting_before(min(olds)), olds[0].meta["val"].fake_mode:
            sizes = self._sizes(choice.sizes)
            outputs = emit_launch(self._graph, *self._with_constants(choice, inputs), sizes)
            outputs[0].meta["tilewright_kernel"] = choice.kernel  # The wrapper will ask for it.
            for result, old in zip(program.region.results, olds, strict=True):
                new = outputs[program.place_of(result)]
                if columns := result.columns:
                    new = self._emit(aten.slice.Tensor, new, -1, columns.start, columns.stop)
                elif program.preset and program.preset.name == "scatter":
                    is_fine = self._emit(aten.eq.Scalar, outputs[1], 0)
                    self._emit(
                        aten._assert_async.msg, is_fine, "scatter: an index is out of bounds"
                    )
                elif program.preset:
                    # Later nodes know its length by the old node's symbol.
                    first_rows = torch.ops.tilewright.first_rows.default
                    new = call_lowered(self._graph, first_rows, *outputs)
                    new.meta |= {key: old.meta[key] for key in ("val", "unbacked_bindings")}
                old.replace_all_uses_with(new)
                self._successors[old] = new

    def _emit(self, operator: Any, *arguments: Any, **keys: Any) -> fx.Node:
        node = self._graph.call_function(operator, arguments, keys)
        node.meta["val"] = operator(*fx.map_arg(arguments, lambda each: each.meta["val"]), **keys)
        return node


def rewrite(graph: fx.Graph, symbols: Symbols, choices: Iterable[Choice]) -> None:
    rewriter = _Rewriter(graph, symbols)
    for choice in choices:
        rewriter.replace(choice)
    stable_topological_sort(graph)
    drop_replaced(graph, rewriter.replaced)
    drop_unread_gradients(graph)
    hoist(graph, [*rewriter.vectors])
    join_updates(graph)
    graph.lint()
