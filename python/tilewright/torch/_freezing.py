"""Keeps packed weights packed under Inductor's `freezing`.

Freezing computes all that depends only on weights, before our own pass sees the graph. It would so
store unpacked what a model unpacks before a product.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import fx
from torch._inductor import constant_folding

from tilewright._models.program import Program
from tilewright.torch._aten import ON_BITS


@contextmanager
def keeping_packed(
    translate: Callable[[fx.Graph], Sequence[Program]],
) -> Iterator[Callable[[fx.Graph], None]]:
    """Gives a pass for the graph before it is frozen.

    If a program would unpack, then no shift or mask is folded until the context ends.
    """
    # Inductor can add to this list and clear it, but has no call that takes out only ours.
    unfolded: list[Any] = constant_folding._dont_constant_fold
    added: list[object] = []

    def hold(graph: fx.Graph) -> None:
        if any(node.target in ON_BITS for node in graph.nodes) and any(
            value.bounds for program in translate(graph) for value in program.region.members
        ):
            added.extend(ON_BITS)
            unfolded.extend(ON_BITS)

    try:
        yield hold
    finally:
        for operator in added:
            unfolded.remove(operator)
