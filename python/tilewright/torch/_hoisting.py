"""Computes the vectors that epilogues read together, at the start of the graph.

Inductor would give each a kernel of its own, just before the launch that reads it. With a batch
normalisation after every convolution, those launches are a tenth of a model's time on a GPU.
"""

import operator
from collections.abc import Sequence

import torch
from torch import fx
from torch._ops import OpOverload

_GIVEN = ("placeholder", "get_attr")


def _is_view(node: fx.Node) -> bool:
    return isinstance(node.target, OpOverload) and node.target.is_view


def _needs_a_kernel(node: fx.Node) -> bool:
    while _is_view(node):
        node = node.all_input_nodes[0]
    return node.op not in _GIVEN


def _early_nodes(graph: fx.Graph) -> dict[fx.Node, None]:
    """In order, those that follow elementwise from what the graph is given."""
    early: dict[fx.Node, None] = {}
    for node in graph.nodes:
        is_elementwise = isinstance(node.target, OpOverload) and (
            torch.Tag.pointwise in node.target.tags or node.target is torch.ops.aten.full.default
        )
        is_cheap = node.op in _GIVEN or is_elementwise or _is_view(node)
        if is_cheap and all(each in early for each in node.all_input_nodes):
            early[node] = None
    return early


def hoist(graph: fx.Graph, vectors: Sequence[fx.Node]) -> None:
    """Leaves those that are views of an input, and those that wait for another result."""
    early = _early_nodes(graph)
    movable = [vector for vector in vectors if vector in early and _needs_a_kernel(vector)]
    if len(movable) < 2:
        return
    needed = set(movable)
    for node in reversed(early):
        if node in needed:
            needed.update(node.all_input_nodes)
    start = next(node for node in graph.nodes if node.op != "placeholder" and node not in needed)
    for node in early:
        if node in needed and node.op != "placeholder":
            start.prepend(node)

    # Inductor makes one kernel of an operator on a list, and of all that it can inline there.
    times = torch.ops.aten._foreach_mul.Scalar
    fakes = [vector.meta["val"] for vector in movable]
    with graph.inserting_before(start), fakes[0].fake_mode:
        together = graph.call_function(times, (movable, 1))
        needed.add(together)
        together.meta["val"] = times(fakes, 1)
        for index, vector in enumerate(movable):
            item = graph.call_function(operator.getitem, (together, index))
            item.meta["val"] = together.meta["val"][index]
            vector.replace_all_uses_with(item, lambda user: user not in needed)
