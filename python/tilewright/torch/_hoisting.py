"""Gathers small computations into one kernel, where Inductor would give each its own.

With a batch normalisation after every convolution, those launches are a tenth of a model's time on
a GPU. The vectors that epilogues read go to the start of the graph, and updates of small buffers,
such as running statistics, to its end.
"""

import operator
from collections.abc import Sequence

import torch
from torch import fx
from torch._ops import OpOverload

_GIVEN = ("placeholder", "get_attr")
# Updating a tensor of so many elements takes less than a launch does.
_MOST_IN_SMALL_UPDATE = 1 << 14


def _is_view(node: fx.Node) -> bool:
    return isinstance(node.target, OpOverload) and node.target.is_view


def _is_pointwise(node: fx.Node) -> bool:
    return isinstance(node.target, OpOverload) and (
        torch.Tag.pointwise in node.target.tags or node.target is torch.ops.aten.full.default
    )


def _is_launched(node: fx.Node) -> bool:
    return node.target is operator.getitem and "tilewright_launch" in node.all_input_nodes[0].meta


def _needs_a_kernel(node: fx.Node) -> bool:
    while _is_view(node):
        node = node.all_input_nodes[0]
    return node.op not in _GIVEN


def _early_nodes(graph: fx.Graph) -> dict[fx.Node, None]:
    """In order, those that follow elementwise from what the graph is given."""
    early: dict[fx.Node, None] = {}
    for node in graph.nodes:
        is_cheap = node.op in _GIVEN or _is_pointwise(node) or _is_view(node)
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


def _is_alone(value: fx.Node, buffer: fx.Node) -> bool:
    """Whether it follows elementwise from the buffer and our kernels' results.

    It can then be written over the buffer at any time, and no kernel of Inductor's would take it.
    """
    seen, waiting = {buffer}, [value]
    while waiting:
        if (node := waiting.pop()) not in seen and not _is_launched(node):
            if not _is_pointwise(node):
                return False
            seen.add(node)
            waiting += node.all_input_nodes
    return True


def _is_small_update(node: fx.Node) -> bool:
    if node.users or len(node.all_input_nodes) != 2:
        return False
    buffer, value = node.all_input_nodes
    old, new = buffer.meta["val"], value.meta["val"]
    if buffer.op != "placeholder" or not all(isinstance(n, int) for n in (*old.shape, *new.shape)):
        return False
    is_alike = (old.shape, old.dtype, old.device) == (new.shape, new.dtype, new.device)
    return is_alike and old.numel() <= _MOST_IN_SMALL_UPDATE and _is_alone(value, buffer)


def join_updates(graph: fx.Graph) -> None:
    """Inductor turns copies from one operator on a list into that operator in place."""
    copies = graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
    if len(updates := [*filter(_is_small_update, copies)]) < 2:
        return
    buffers, values = ([each.all_input_nodes[place] for each in updates] for place in (0, 1))
    operation = torch.ops.aten._foreach_copy.default
    with graph.inserting_before(updates[-1]):
        together = graph.call_function(operation, (buffers, values))
    with values[0].meta["val"].fake_mode:
        together.meta["val"] = operation(*fx.map_arg(together.args, lambda n: n.meta["val"]))
    for index, update in enumerate(updates):
        updates[-1].prepend(item := graph.call_function(operator.getitem, (together, index)))
        item.meta["val"] = together.meta["val"][index]
        update.update_arg(1, item)
        item.append(update)
