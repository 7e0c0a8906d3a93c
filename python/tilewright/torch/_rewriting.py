"""Replaces the nodes of each match by one of our operators."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import fx

from tilewright._frameworks import TYPE_NAMES
from tilewright._models.epilogue import PerChannel
from tilewright._models.graph import Value
from tilewright._models.matching import Match
from tilewright._models.sizes import Dim
from tilewright.torch._hoisting import hoist
from tilewright.torch._operators import Registered

aten, prims = torch.ops.aten, torch.ops.prims


def _fake(node: fx.Node) -> Any:
    return node.meta["val"]


def device_of(match: Match) -> torch.device:
    device: torch.device = _fake(match.chain.value.source).device
    return device


def rewrite(graph: fx.Graph, calls: Iterable[tuple[Match, Registered]]) -> None:
    rewriter = _Rewriter(graph)
    for match, call in calls:
        rewriter.replace(match, call)
    hoist(graph, rewriter.vectors)
    graph.lint()


class _Rewriter:
    def __init__(self, graph: fx.Graph) -> None:
        self._graph = graph
        # Those that the epilogues read.
        self.vectors: list[fx.Node] = []
        # One match's result is another's operand.
        self._successors: dict[fx.Node, fx.Node] = {}

    def replace(self, match: Match, call: Registered) -> None:
        chain = match.chain
        old = [node.output.source for node in chain.nodes if node.output.source is not None]
        last, device = old[-1], device_of(match)
        with self._graph.inserting_before(last), _fake(last).fake_mode:
            tensors = [self._node_of(value) for value in chain.nodes[0].inputs]
            for step, (tensor, dtype) in chain.tensors.items():
                if step == "residual" and isinstance(tensor, Value):
                    tensors.append(self._node_of(tensor))
                else:
                    vector = self._vector(tensor, getattr(torch, TYPE_NAMES[dtype]), device)
                    channels = chain.value.extents[chain.anchor.channel_axis]
                    tensors.append(self._spread(vector, channels))
                    self.vectors.append(tensors[-1])
            new = self._call(call, tensors, last)
            for view in reversed(old):
                if view.target in (aten.reshape.default, aten.view.default):
                    new = self._emit(aten.reshape.default, new, view.args[1])
                    break
        last.replace_all_uses_with(new)
        self._successors[last] = new
        for node in reversed(old):
            self._graph.erase_node(node)

    def _node_of(self, value: Value) -> fx.Node:
        node: fx.Node = self._successors.get(value.source, value.source)
        return node

    def _emit(self, operator: Any, *arguments: Any, **keys: Any) -> fx.Node:
        node = self._graph.call_function(operator, arguments, keys)
        node.meta["val"] = operator(*fx.map_arg(arguments, _fake), **keys)
        return node

    def _call(self, call: Registered, tensors: list[fx.Node], old: fx.Node) -> fx.Node:
        if "unbacked_bindings" in old.meta:
            # Its length depends on the data, and later nodes know that by the old node's symbol.
            node = self._graph.call_function(call.operator, (*call.arguments, tensors))
            node.meta |= {key: old.meta[key] for key in ("val", "unbacked_bindings")}
        else:
            node = self._emit(call.operator, *call.arguments, tensors)
        # Inductor is free to lay tensors out as it likes, but for what this pins.
        node.meta["eager_input_vals"] = (fx.map_arg(node.args, _fake), {})
        return node

    def _spread(self, vector: fx.Node, channels: Dim) -> fx.Node:
        """Repeats a single value here, where Inductor can fuse that, rather than in each call."""
        if not isinstance(channels, int) or _fake(vector).numel() == channels:
            return vector
        repeated = self._emit(aten.expand.default, vector, [channels])
        return self._emit(aten.clone.default, repeated, memory_format=torch.contiguous_format)

    def _vector(self, vector: PerChannel, dtype: torch.dtype, device: torch.device) -> fx.Node:
        """It has a value for each channel, or just one."""
        if isinstance(vector, tuple):
            op, *operands = vector
            nodes = [self._vector(each, torch.float32, device) for each in operands]
            node = self._emit(getattr(aten, op).Tensor, *nodes)
        elif vector.constant is not None:
            node = self._emit(aten.full.default, [1], vector.constant, dtype=dtype, device=device)
        else:
            node = self._emit(aten.reshape.default, self._node_of(vector), [-1])
        if _fake(node).dtype == dtype:
            return node
        return self._emit(prims.convert_element_type.default, node, dtype)
