"""Keeps whole the operators for which our own code is quicker or more exact than their parts."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._inductor.decomposition import select_decomp_table
from torch.fx.experimental.proxy_tensor import make_fx

_KEPT = (
    torch.ops.aten.silu.default,
    torch.ops.aten.gelu.default,
    # The parts of these guard against infinities in a way that no running maximum can.
    torch.ops.aten.logsumexp.default,
    torch.ops.aten._safe_softmax.default,
)
# Inductor also has a lowering of this, so it need not be decomposed if it is left.
_LOWERED = (torch.ops.aten.max_pool2d_with_indices_backward.default,)


class Decompositions(dict[Any, Callable[..., Any]]):
    """Inductor's, but for those."""

    def __init__(self) -> None:
        rules = select_decomp_table().items()
        super().__init__(item for item in rules if item[0] not in (*_KEPT, *_LOWERED))

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """The graph cache's key pickles it, and the rules themselves have no pickle."""
        return Decompositions, ()


def _parts_of(node: Any, fake: Any) -> fx.Graph:
    def call(x: Any) -> Any:
        return node.target(x, *node.args[1:], **node.kwargs)

    with fake.fake_mode:
        parts: fx.Graph = make_fx(call, select_decomp_table())(fake).graph
    return parts


def decompose_the_rest(graph: fx.Graph) -> None:
    """Those that are left become what Inductor would have made of them."""
    for operator in _KEPT:
        for node in graph.find_nodes(op="call_function", target=operator):
            (operand,) = node.all_input_nodes
            parts = _parts_of(node, operand.meta["val"])
            copies = dict.fromkeys(parts.find_nodes(op="placeholder"), operand)
            with graph.inserting_before(node):
                result = graph.graph_copy(parts, copies)
            for copy in set(copies.values()) - {operand}:
                copy.meta = node.meta | {"val": copy.meta["val"]}
            assert isinstance(result, fx.Node)
            node.replace_all_uses_with(result)
            graph.erase_node(node)
