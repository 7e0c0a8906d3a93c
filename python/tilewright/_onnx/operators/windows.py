"""The windows of convolutions and poolings, from their attributes."""

from collections.abc import Sequence

from tilewright._models.graph import Untranslatable
from tilewright._models.sizes import Dim, Shape, pairs
from tilewright._models.windows import Slide, slides
from tilewright._onnx.tensors import Node


def _padded_to_fit(slide: Slide, source: Dim, result: Dim, extra: int, is_odd_first: bool) -> Slide:
    ends = pairs(source, result)
    totals = {max(0, (b - 1) * slide.stride + slide.span + extra - a) for a, b in ends}
    # Equal ends of a range say nothing of the sizes between them.
    if len(totals) > 1 or (not isinstance(source, int) and slide.stride != 1):
        raise Untranslatable("its padding depends on a symbolic dimension")
    before = ((total := totals.pop()) + is_odd_first) // 2
    return slide._replace(before=before, after=total - before)


def window_of(node: Node, taps: Sequence[Dim], sources: Shape, results: Shape) -> list[Slide]:
    """For a transposed convolution, the `sources` are its results."""
    axes = len(taps)
    stride, dilation = (node.get(key) or [1] * axes for key in ("strides", "dilations"))
    if min(*stride, *dilation) < 1:
        raise ValueError(stride)
    pads = node.get("pads") or [0] * 2 * axes
    window = slides(taps, stride, pads[:axes], pads[axes:], dilation)
    mode = node.get("auto_pad", b"")
    if not mode.startswith(b"SAME") and not node.get("output_shape"):
        return window
    extras = node.get("output_padding") or [0] * axes
    cases = zip(window, sources[2:], results[2:], extras, strict=True)
    return [_padded_to_fit(*case, mode != b"SAME_UPPER") for case in cases]
