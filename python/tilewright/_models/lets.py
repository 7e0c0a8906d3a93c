"""A region as plain statements over factors, which `folding` and `axes` then simplify."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from tilewright._models.expressions import (
    Expr,
    Index,
    Loop,
    Node,
    Read,
    reads_in,
    rewritten,
)
from tilewright._models.factors import Factor, leaves, unify
from tilewright._models.graph import FLOATS, Derived, Reshape, Statement, Untranslatable, Value
from tilewright._models.sizes import Dim, Shape, product


@dataclass(eq=False)
class Tensor:
    value: Value
    dtype: str
    # In the order of the value's axes.
    factors: list[Factor]
    # The positions of the factors that the program shows, outermost first.
    shown: list[int] = field(default_factory=list)
    # Of an input or an output, for each factor.
    strides: list[Dim] | None = None
    # The statement, unless it is an input.
    loops: list[Loop] = field(default_factory=list)
    reduction: str | None = None
    terms: list[Loop] = field(default_factory=list)
    body: Expr | None = None

    @property
    def shape(self) -> Shape:
        return tuple(self.factors[place].extent for place in self.shown)


Item = TypeVar("Item")
Digits = list[tuple[Index, Factor]]


def _joined(lists: Sequence[list[Item]]) -> list[Item]:
    return [item for each in lists for item in each]


def _inner(factors: Sequence[Factor]) -> int:
    if not isinstance(extent := product(each.extent for each in factors), int):
        raise Untranslatable("an index would multiply two dynamic sizes")
    return extent


def _flat(digits: Digits) -> Index:
    factors = [factor for _, factor in digits]
    total: Index = 0
    for place, (index, _) in enumerate(digits):
        total = total + index * _inner(factors[place + 1 :])
    return total


def _cut(index: Index, factors: Sequence[Factor]) -> list[Index]:
    """The outermost digit takes what lies beyond the axis, so that a padded read still sees it."""
    digits = [index // _inner(factors[place + 1 :]) for place in range(len(factors))]
    return [each % _inner([factors[i]]) if i else each for i, each in enumerate(digits)]


def _regrouped(digits: Digits, factors: Sequence[Factor]) -> list[Index]:
    given = [digit for digit in digits if digit[1].extent != 1]
    wanted = [factor for factor in factors if factor.extent != 1]
    head: list[Index] = []
    tail: list[Index] = []
    for end, same in ((0, head), (-1, tail)):
        while given and wanted and given[end][1] is wanted[end]:
            same.append(given.pop(end)[0])
            del wanted[end]
    indices = iter([*head, *_cut(_flat(given), wanted), *reversed(tail)])
    return [0 if factor.extent == 1 else next(indices) for factor in factors]


def _strides_of(axes: Sequence[Sequence[Factor]], strides: Shape) -> list[Dim]:
    return [
        stride * product(inner.extent for inner in factors[place + 1 :])
        for factors, stride in zip(axes, strides, strict=True)
        for place in range(len(factors))
    ]


class Lets:
    def __init__(
        self, outputs: Sequence[Value], stored: dict[Value, Shape], *, is_chain: bool = False
    ) -> None:
        """`stored` has the strides of the inputs and the outputs."""
        self.is_chain = is_chain
        self._stored = stored
        self._outputs = outputs
        self._axes: dict[Value | Loop, list[list[Factor]]] = {}
        self._values: list[Value] = []
        self._unpacked: set[Value] = set()
        self.derived: list[Derived] = []
        self.factor_of: dict[Index, Factor] = {}
        for value in outputs:
            self._refine(value)

        self._tensors: dict[Value, Tensor] = {}
        for value in self._values:
            self._tensors[value] = self._tensor(value)
        self.outputs = [self._tensors[value] for value in outputs]
        self.tensors = list(self._tensors.values())

    def statements(self) -> list[tuple[Tensor, Expr]]:
        return [(each, each.body) for each in self.tensors if each.body is not None]

    def _is_input(self, value: Value) -> bool:
        return value in self._stored and value not in self._outputs

    def _refine(self, value: Value) -> None:
        if value in self._axes:
            return
        axes = self._axes[value] = [[Factor(n)] if n != 1 else [] for n in value.extents]
        definition = None if self._is_input(value) else value.definition
        for each in value.inputs if definition else ():
            self._refine(each)
        self._values.append(value)
        is_unpacked = value.bounds or not self._unpacked.isdisjoint(value.inputs)
        if definition and is_unpacked and not value.is_reduction:
            self._unpacked.add(value)
        if isinstance(definition, Reshape):
            # A product keeps one iterator over its terms, however they are packed.
            if not (is_unpacked and value.rank < definition.of.rank):
                unify(_joined(axes), _joined(self._axes[definition.of]))
        elif isinstance(definition, Statement):
            self.derived += definition.derived
            own = zip(definition.axes, axes, strict=True)
            self._axes |= {loop: [axis] for loop, axis in own if isinstance(loop, Loop)}
            self._axes |= {loop: [[Factor(loop.extent)]] for loop in definition.terms}
            for read in reads_in(definition.body):
                self._refine_by(read)

    def _refine_by(self, read: Read) -> None:
        for index, extent, axis in zip(
            read.indices, read.tensor.extents, self._axes[read.tensor], strict=True
        ):
            if isinstance(index, Loop) and index.extent == extent:
                unify(self._axes[index][0], axis)
            elif not axis and read.fill is not None and index != 0:
                axis.append(Factor(1))  # The read can miss its one element.

    def _loops(self, factors: Sequence[Factor]) -> Digits:
        loops: dict[Index, Factor] = {Loop(factor.extent): factor for factor in leaves(factors)}
        self.factor_of |= loops
        return [*loops.items()]

    def _tensor(self, value: Value) -> Tensor:
        axes = [leaves(axis) for axis in self._axes[value]]
        tensor = Tensor(value, value.dtype, _joined(axes))
        if value.span:
            tensor.dtype = "i32"
        elif value.may_widen and value.dtype in FLOATS and not value.is_view:
            tensor.dtype = value.dtype if value in self._stored else "f32"
        if value in self._stored:
            tensor.strides = _strides_of(axes, self._stored[value])
        if self._is_input(value):
            return tensor

        digits = [self._loops(axis) for axis in axes]
        tensor.loops = [loop for axis in digits for loop, _ in axis if isinstance(loop, Loop)]
        definition = value.definition
        if isinstance(definition, Reshape):
            source = self._tensors[definition.of]
            tensor.body = Read(source, tuple(_regrouped(_joined(digits), source.factors)))
            return tensor
        assert isinstance(definition, Statement)
        terms = {loop: self._loops(self._axes[loop][0]) for loop in definition.terms}
        tensor.terms = [
            loop for each in terms.values() for loop, _ in each if isinstance(loop, Loop)
        ]
        tensor.reduction = definition.reduction
        digits_of: dict[Index, Digits] = dict(zip(definition.axes, digits, strict=True)) | terms
        tensor.body = self._over_factors(definition.body, digits_of)
        return tensor

    def _over_factors(self, body: Expr, digits_of: dict[Index, Digits]) -> Expr:
        def substitute(node: Node) -> Expr | None:
            if isinstance(node, Loop):
                return _flat(digits_of[node])
            if not isinstance(node, Read):
                return None
            indices: list[Index] = []
            for index, extent, axis in zip(
                node.indices, node.tensor.extents, self._axes[node.tensor], strict=True
            ):
                if isinstance(index, Loop) and index.extent == extent:
                    indices += _regrouped(digits_of[index], leaves(axis))
                else:
                    indices += _cut(rewritten(index, substitute), leaves(axis))
            return Read(self._tensors[node.tensor], tuple(indices), node.fill)

        result: Expr = rewritten(body, substitute)
        return result
