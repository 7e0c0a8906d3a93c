"""Says which elements of a compiled graph's results cannot be blamed on rounding.

The truth is eager PyTorch in f64. An element may be as far from it as a few times the farthest of
its witnesses: eager PyTorch in the graph's own types and in f32, and runs in f64 in which every
operator errs at random by about a rounding (Monte Carlo arithmetic). So the tolerance follows
cancellation, and opens at just those elements that a comparison, a tie or an overflow makes
unstable. Where all witnesses agree on NaN, an infinity or the sign of a zero, that is demanded.
"""

import torch
from random_graphs import tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

# A result may be so many times farther from the truth than any witness.
MARGIN = 3
# A rare flip escapes the first witnesses, so a suspect is heard again with many more.
FIRST_WITNESSES = 6
MORE_WITNESSES = 120
# Of functions and sums that are computed in f32.
F32_ERROR = 2**-21

# fmt: off
# These neither round, nor have any freedom in the sign of a zero.
_EXACT = {
    "_to_copy", "_unsafe_view", "abs", "cat", "ceil", "clone", "constant_pad_nd", "copysign",
    "flip", "floor", "masked_fill", "nan_to_num", "neg", "roll", "round", "scalar_tensor",
    "select_backward", "slice_backward", "stack", "tril", "triu", "trunc", "where",
}
# If the exact result of these fits the type, as with small whole numbers, it is the only right one.
# That does not hold with a constant such as 0.1, which is itself rounded.
_SHARP = {
    "add", "addmm", "amax", "amin", "baddbmm", "bmm", "clamp", "convolution",
    "convolution_backward", "max", "max_pool2d_with_indices", "max_pool3d_with_indices", "maximum",
    "min", "minimum", "mm", "mul", "relu", "rsub", "sgn", "sign", "sub", "sum",
    "threshold_backward",
}
_SIGNED_ZEROS = {"add", "div", "mul", "reciprocal", "rsub", "sub"}
# fmt: on


def _is_wide(value):
    return isinstance(value, torch.Tensor) and value.dtype == torch.float64


class _Noise(TorchDispatchMode):
    """Disturbs the operands and the results of each operator in f64, as `dtype` might."""

    def __init__(self, dtype, seed):
        super().__init__()
        self._dtype = dtype
        self._error = max(torch.finfo(dtype).eps / 2, F32_ERROR)
        self._generator = torch.Generator().manual_seed(seed)

    def _draw(self, like):
        return torch.empty_like(like).uniform_(-1, 1, generator=self._generator)

    def _disturb(self, value):
        return value * (1 + self._error * self._draw(value)) if _is_wide(value) else value

    def __torch_dispatch__(self, operator, types, arguments=(), keys=None):
        name, keys = operator.overloadpacket.__name__, keys or {}
        exact = operator(*arguments, **keys)
        results = tree_leaves(exact)
        if operator.is_view or operator._schema.is_mutable or not any(map(_is_wide, results)):
            return exact
        if name in _EXACT or name.endswith("_like") or not any(map(_is_wide, arguments)):
            return exact
        # A compiler may keep any value wide, or round it.
        rounds = torch.rand((), generator=self._generator) < 0.5
        numbers = [each for each in (*arguments, *keys.values()) if isinstance(each, float)]
        is_sharp = name in _SHARP and all((256 * each).is_integer() for each in numbers)
        disturbed = tree_leaves(operator(*tree_map(self._disturb, arguments), **keys))
        for result, noisy in zip(results, disturbed, strict=True):
            if not _is_wide(result):
                continue
            noisy = self._disturb(noisy)
            if is_sharp:
                noisy = noisy.where(result.to(self._dtype) != result, result)
            elif name not in _SIGNED_ZEROS:
                # Such as 1 + erf(x), within GELU, have an absolute error.
                noisy = noisy.where(noisy == 0, noisy + F32_ERROR * self._draw(noisy))
            if name not in _SIGNED_ZEROS:
                noisy = noisy.where(noisy != 0, 0 * self._draw(noisy))
            result.copy_(noisy.to(self._dtype) if rounds else noisy)
        return exact


def run(graph, function, inputs):
    """The outputs, and then the inputs' gradients if the graph has them, on the CPU."""
    leaves = [x.requires_grad_() for x in inputs if graph.has_gradients and x.is_floating_point()]
    with torch.set_grad_enabled(graph.has_gradients):
        results = function(*inputs)
    if leaves:
        ends = {place: y for place, y in enumerate(results) if y.requires_grad}
        seeds = [tensor(place, y.shape, graph.coarsest).to(y) for place, y in ends.items()]
        found = [None] * len(leaves)
        if ends:
            found = torch.autograd.grad([*ends.values()], leaves, seeds, allow_unused=True)
        pairs = zip(leaves, found, strict=True)
        results = [*results, *(torch.zeros_like(x) if dx is None else dx for x, dx in pairs)]
    return [each.detach().cpu() for each in results]


class Oracle:
    """Of one call of a graph."""

    def __init__(self, graph, call):
        self._graph = graph
        self._wide = graph.function(torch.float64), graph.inputs(call, torch.float64)
        self.truths = run(graph, *self._wide)
        self.eager = run(graph, graph.function(), graph.inputs(call))
        in_f32 = run(graph, graph.function(torch.float32), graph.inputs(call, torch.float32))
        self._witnesses = [self.truths, self.eager, in_f32]
        self._hear(FIRST_WITNESSES)

    def faults(self, results):
        """For each result, a mask of its wrong elements."""
        masks = self._faults(results)
        if any(mask.any() for mask in masks) and len(self._witnesses) < MORE_WITNESSES:
            self._hear(MORE_WITNESSES)
            masks = self._faults(results)
        return masks

    def _hear(self, count):
        for _ in range(count):
            with _Noise(self._graph.coarsest, len(self._witnesses)):
                self._witnesses.append(run(self._graph, *self._wide))

    def _faults(self, results):
        kinds = [[(each.dtype, each.shape) for each in side] for side in (results, self.eager)]
        assert kinds[0] == kinds[1]
        return [
            self._judge(result, torch.stack([each.double() for each in witnesses]))
            for result, *witnesses in zip(results, *self._witnesses, strict=True)
        ]

    def _judge(self, result, witnesses):
        truth, is_float, result = witnesses[0], result.is_floating_point(), result.double()
        tolerance = MARGIN * (witnesses - truth).abs().amax(0)
        if is_float:
            limits = torch.finfo(self._graph.coarsest)
            typical = truth[truth.isfinite()].abs().median().nan_to_num(0)
            tolerance += limits.eps * (truth.abs() + typical + limits.tiny)
        wrong = witnesses.isfinite().all(0) & ~((result - truth).abs() <= tolerance)
        wrong |= witnesses.isnan().all(0) & ~result.isnan()
        is_certain = (witnesses == truth).all(0)
        wrong |= is_certain & truth.isinf() & (result != truth)
        if self._graph.has_specials:
            is_certain &= (truth == 0) & (witnesses.signbit() == truth.signbit()).all(0)
            wrong |= is_certain & (result == 0) & (result.signbit() != truth.signbit())
        return wrong
