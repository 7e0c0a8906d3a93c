"""Cuts axes into factors, until every reshape only regroups them.

A product of [B * S, N] that is read as [B, S, H, D] has the factors B, S, H and D on both sides.
Its readers then need no division, and may have two ranged sizes where the product has one.
"""

from collections.abc import Sequence

from tilewright._models.sizes import Dim, quotient


class Factor:
    def __init__(self, extent: Dim) -> None:
        self.extent = extent
        # What it has turned out to be: another factor, or an outer and an inner one.
        self.parts: Sequence[Factor] = ()


def leaves(factors: Sequence[Factor]) -> list[Factor]:
    return [leaf for each in factors for leaf in (leaves(each.parts) if each.parts else [each])]


def unify(first: Sequence[Factor], second: Sequence[Factor]) -> None:
    """Makes two lists with equal products the same, from the inside, for as long as they divide."""
    while True:
        a, b = ([each for each in leaves(side) if each.extent != 1] for side in (first, second))
        while a and b and a[-1] is b[-1]:
            del a[-1], b[-1]
        if not a or not b:
            return
        for whole, part in ((a[-1], b[-1]), (b[-1], a[-1])):
            if (rest := quotient(whole.extent, part.extent)) is not None:
                whole.parts = [part] if rest == 1 else [Factor(rest), part]
                break
        else:
            return
