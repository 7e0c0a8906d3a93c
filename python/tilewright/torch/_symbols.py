"""The ranges over which a graph's dynamic sizes are tuned."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy
import torch
from torch import fx

from tilewright._models.sizes import Dim, Shape, Varying, dim_of
from tilewright.torch._attention import ATTENTION

# The settings of the symbols, as a Varying has them. The two ends of what is tuned come first.
WANTED = (0, 1)
# The ends of what a range in the database must cover to be used instead.
NEEDED = (2, 3)
# As in the call that is being compiled.
AS_CALLED = 4
# So many more follow it, so that sizes which only happen to agree are told apart.
_NEIGHBOURS = 16

# A size with no declared maximum is tuned up to at least so many times its value. Several sizes
# multiply, and so get less.
_HEADROOM_OF_ONE, _HEADROOM_OF_SEVERAL = 4, 2
# It reaches further while the largest tensor stays below so many elements, since kernels are
# checked at their largest sizes.
_MOST_ELEMENTS = {"cuda": 1 << 26, "cpu": 1 << 18}
_LONGEST_REACH = 1 << 16
_SCORES_FOR_AN_ELEMENT = 16


def declared_maxima(module: fx.GraphModule, inputs: Sequence[object]) -> dict[sympy.Expr, int]:
    """Those of `mark_dynamic`. The symbols' own bounds also come from guards, and are huge."""
    maxima = {}
    for node, given in zip(module.graph.find_nodes(op="placeholder"), inputs, strict=False):
        for marked in getattr(given, "_dynamo_dynamic_range", ()):
            size = node.meta["example_value"].shape[marked.dim]
            if marked.max is not None and isinstance(size, torch.SymInt):
                maxima[size.node.expr] = marked.max
    return maxima


def _tensors(graph: fx.Graph) -> Iterator[Any]:
    values = (node.meta.get("val") for node in graph.nodes)
    return (v for v in values if isinstance(v, torch.Tensor) and v.layout is torch.strided)


def _counts(graph: fx.Graph) -> Iterator[tuple[Any, str]]:
    """What a check's cost grows with, and on which kind of device. A score is never stored."""
    yield from ((tensor.numel(), tensor.device.type) for tensor in _tensors(graph))
    for node in graph.nodes:
        if node.target in ATTENTION:
            query, key = (each.meta["val"] for each in node.args[:2])
            scores = math.prod(query.shape[:-1]) * key.shape[-2]
            yield scores // _SCORES_FOR_AN_ELEMENT, query.device.type


def _input_sizes(graph: fx.Graph) -> Iterator[Any]:
    for node in graph.find_nodes(op="placeholder"):
        value = node.meta.get("val")
        is_strided = isinstance(value, torch.Tensor) and value.layout is torch.strided
        for size in (*value.shape, *value.stride()) if is_strided else (value,):
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                yield size.node


def _reaches(graph: fx.Graph, hints: Mapping[sympy.Expr, int]) -> dict[sympy.Expr, int]:
    """Powers of two."""
    headroom = _HEADROOM_OF_ONE if len(hints) == 1 else _HEADROOM_OF_SEVERAL
    reaches = {symbol: 1 << (headroom * now - 1).bit_length() for symbol, now in hints.items()}
    counts = {
        (count.node.expr, _MOST_ELEMENTS.get(device, 0))
        for count, device in _counts(graph)
        if isinstance(count, torch.SymInt) and count.node.expr.free_symbols <= hints.keys()
    }
    while reaches and max(reaches.values()) < _LONGEST_REACH:
        further = {symbol: sympy.Integer(2 * reach) for symbol, reach in reaches.items()}
        if any(count.xreplace(further) > most for count, most in counts):
            break
        reaches = {symbol: int(reach) for symbol, reach in further.items()}
    return reaches


class Symbols:
    def __init__(self, graph: fx.Graph, maxima: Mapping[sympy.Expr, int]) -> None:
        symbols = {size.expr: size for size in _input_sizes(graph) if size.hint is not None}
        reaches = _reaches(graph, {symbol: int(size.hint) for symbol, size in symbols.items()})
        self._settings: list[dict[sympy.Expr, sympy.Integer]] = [
            {} for _ in range(AS_CALLED + 1 + _NEIGHBOURS)
        ]
        self._dims: dict[sympy.Expr, Dim] = {}
        self._shape_env: Any = None
        for place, (symbol, size) in enumerate(symbols.items()):
            self._shape_env = size.shape_env
            now, bounds = int(size.hint), size.shape_env.bound_sympy(symbol)
            # PyTorch's least is 2, as it compiles apart for 1. One range serves both graphs.
            least = int(bounds.lower) if bounds.lower > 2 else 1
            most = int(min(maxima.get(symbol, reaches[symbol]), bounds.upper))
            needed = (least, most) if symbol in maxima else (max(least, now - 1), now)
            near = [now + step * (2 * place + 1) for step in range(1 + _NEIGHBOURS)]
            for setting, value in zip(self._settings, (least, most, *needed, *near), strict=True):
                setting[symbol] = sympy.Integer(value)

    def shape_of(self, sizes: Sequence[int | torch.SymInt]) -> Shape | None:
        """None if a size depends on the data."""
        try:
            return tuple(self._dim_of(size) for size in sizes)
        except (TypeError, ZeroDivisionError):
            return None

    def _dim_of(self, size: int | torch.SymInt) -> Dim:
        return size if isinstance(size, int) else self._dim_for(size.node.expr)

    def _dim_for(self, formula: sympy.Expr) -> Dim:
        if formula not in self._dims:
            values = [int(formula.xreplace(setting)) for setting in self._settings]
            dim, terms = dim_of(values, formula), formula.as_coefficients_dict()
            is_sum = formula not in terms and all(n.is_Integer for n in terms.values())
            if isinstance(dim, Varying) and is_sum:
                parts = sorted(terms, key=str)
                dim = replace(dim, summands=tuple((int(terms[p]), self._dim_for(p)) for p in parts))
            self._dims[formula] = dim
        return self._dims[formula]

    def size_of(self, dim: Dim) -> Any:
        """As PyTorch has it."""
        if not isinstance(dim, Varying):
            return dim
        return self._shape_env.create_symintnode(dim.formula, hint=dim.values[AS_CALLED])
