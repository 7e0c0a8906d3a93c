"""The window that a convolution or a pooling slides over the axes after the channels."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright._models.expressions import Index
from tilewright._models.graph import Derived, Untranslatable
from tilewright._models.sizes import Dim, Varying, largest


class Slide(NamedTuple):
    """Along one axis."""

    taps: int
    stride: int = 1
    # The padding before the first element, and after the last.
    before: int = 0
    after: int = 0
    dilation: int = 1

    @property
    def span(self) -> int:
        return self.dilation * (self.taps - 1) + 1

    def source(self, position: Index, tap: Index) -> Index:
        return position * self.stride + tap * self.dilation - self.before

    def positions(self, source: Dim, result: Dim) -> Derived:
        """The result's extent, which may count a last window that overhangs."""
        offset = self.before + self.after - self.span + self.stride
        for slack in range(self.stride):
            if (derived := Derived(result, source, offset + slack, self.stride)).holds():
                return derived
        raise Untranslatable(f"its window does not turn the extent {source} into {result}")

    def overhangs(self, source: Dim, result: Dim) -> bool:
        if isinstance(source, Varying):
            reach = self.positions(source, result).offset - self.stride + self.span
            return self.before > 0 or reach > self.before
        return self.before > 0 or (largest(result) - 1) * self.stride + self.span > source


def slides(
    taps: Sequence[Dim],
    stride: Sequence[int],
    before: Sequence[int],
    after: Sequence[int],
    dilation: Sequence[int],
) -> list[Slide]:
    columns = list(zip(taps, stride, before, after, dilation, strict=True))
    if not all(isinstance(each, int) for column in columns for each in column):
        raise Untranslatable("the size, stride or padding of its window is dynamic")
    return [Slide(largest(size), *rest) for size, *rest in columns]
