"""A region as plain statements over factors, with few names and few axes.

Views, and steps that are read once, are folded into their readers. Factors that lie side by side
wherever they occur are one axis again.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TypeVar

from tilewright._models.expressions import (
    Call,
    Expr,
    Index,
    Loop,
    Node,
    Read,
    call,
    is_copy,
    nodes_in,
    reads_in,
    rewritten,
    shifted_loop,
    spelling,
)
from tilewright._models.factors import Factor, leaves, unify
from tilewright._models.graph import FLOATS, Derived, Reshape, Statement, Untranslatable, Value
from tilewright._models.sizes import Dim, Shape, largest, product

# A step that is folded into its reader has at most so many nodes, which bounds the depth.
_MOST_NODES = 48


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
    def __init__(self, outputs: Sequence[Value], stored: dict[Value, Shape]) -> None:
        """`stored` has the strides of the inputs and the outputs."""
        self._stored = stored
        self._outputs = outputs
        self._axes: dict[Value | Loop, list[list[Factor]]] = {}
        self._values: list[Value] = []
        self.derived: list[Derived] = []
        self.factor_of: dict[Index, Factor] = {}
        for value in outputs:
            self._refine(value)

        self._tensors: dict[Value, Tensor] = {}
        for value in self._values:
            self._tensors[value] = self._tensor(value)
        self.outputs = [self._tensors[value] for value in outputs]
        self.tensors = list(self._tensors.values())
        self._fold()
        self._follow_slices()
        self._order()
        self._merge()

    def _is_input(self, value: Value) -> bool:
        return value in self._stored and value not in self._outputs

    @property
    def rereads_columns(self) -> bool:
        """Whether a reduction across the rows of memory is applied to what it has reduced."""

        def is_across(tensor: Tensor, body: Expr) -> bool:
            read = max(reads_in(body), key=lambda each: len(each.tensor.shown))
            inner = {read.indices[place] for place in read.tensor.shown[-len(tensor.terms) :]}
            return not inner.issuperset(tensor.terms) and inner <= {*tensor.terms, *tensor.loops}

        after: set[Tensor] = set()
        for tensor, body in self._statements():
            reads = [read for read in reads_in(body) if read.tensor in after]
            rank = len(tensor.shown) + len(tensor.terms)
            if any(len(read.tensor.shown) < rank for read in reads):
                return True
            is_source = tensor.terms and not tensor.value.product and reads_in(body)
            if reads or (is_source and is_across(tensor, body)):
                after.add(tensor)
        return False

    # ---- From values to statements over factors ----

    def _refine(self, value: Value) -> None:
        if value in self._axes:
            return
        axes = self._axes[value] = [[Factor(n)] if n != 1 else [] for n in value.extents]
        definition = None if self._is_input(value) else value.definition
        for each in value.inputs if definition else ():
            self._refine(each)
        self._values.append(value)
        if isinstance(definition, Reshape):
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
        is_wide = value.may_widen and value.dtype in FLOATS and value not in self._stored
        tensor = Tensor(value, "f32" if is_wide else value.dtype, _joined(axes))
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

    # ---- Fewer names ----

    def _statements(self) -> list[tuple[Tensor, Expr]]:
        return [(each, each.body) for each in self.tensors if each.body is not None]

    def _fold(self) -> None:
        uses = Counter(read.tensor for _, body in self._statements() for read in reads_in(body))
        # Whoever reads a view reads what it shows.
        for tensor, body in reversed(self._statements()):
            if tensor.value.is_view:
                for read in reads_in(body):
                    uses[read.tensor] += uses[tensor] - 1
        for tensor, body in self._statements():
            tensor.body = self._folded(tensor, body, uses)
            self._take_over_reduction(tensor, uses)
        self._drop_unread()

    def _drop_unread(self) -> None:
        needed = set(self.outputs)
        for tensor, body in reversed(self._statements()):
            if tensor in needed:
                needed.update(read.tensor for read in reads_in(body))
        self.tensors = [each for each in self.tensors if each in needed]

    def _folded(self, reader: Tensor, body: Expr, uses: Counter[Tensor]) -> Expr:
        def substitute(read: Node) -> Expr | None:
            if not isinstance(read, Read) or (source := read.tensor).body is None:
                return None
            if source.reduction or source.value.product or source in self.outputs:
                return None
            indices = dict(zip(source.loops, read.indices, strict=True))
            inner: Expr = rewritten(source.body, indices.get)
            if source.value.is_view:
                shown: Expr | None = rewritten(_padded(source, inner, read.fill), substitute)
                return shown
            if source.dtype == "f32" and is_copy(inner) and read.fill is None:
                return _converted(inner, "f32") if reader.value.product is None else None
            is_small = sum(1 for _ in nodes_in(inner)) <= _MOST_NODES
            is_read_once = uses[source] == 1 and not reader.reduction and not reader.value.is_view
            # An index's quotient rounds down, and a value's does not.
            would_divide = _has_loose_loops(source.body) and None in map(shifted_loop, read.indices)
            if not (is_small and is_read_once) or would_divide or read.fill is not None:
                return None
            return _converted(inner, source.dtype)

        result: Expr = rewritten(body, substitute)
        return result

    def _take_over_reduction(self, tensor: Tensor, uses: Counter[Tensor]) -> None:
        """An output that only rounds a reduction's results is that reduction."""
        read = tensor.body
        if tensor not in self.outputs or tensor.reduction or not is_copy(read):
            return
        (read,) = reads_in(read or 0)
        source = read.tensor
        is_whole = [source.factors[i] for i in range(len(read.indices))] == [
            self.factor_of.get(index) for index in read.indices
        ]
        is_each_once = Counter(read.indices) == Counter(tensor.loops)
        is_own = uses[source] == 1 and source not in self.outputs
        if source.reduction and is_whole and is_each_once and is_own and read.fill is None:
            indices = dict(zip(source.loops, read.indices, strict=True))
            tensor.body = rewritten(source.body, indices.get)
            tensor.reduction, tensor.terms = source.reduction, source.terms

    def _follow_slices(self) -> None:
        """Computes a product's sums, and the steps after them, only for each box that is read.

        The halves of a gated layer so become two products, which are read at the same element.
        """
        if len(self.outputs) > 1 or any(t.reduction and not t.value.product for t in self.tensors):
            return
        epilogue: set[Tensor] = set()
        for tensor, body in self._statements():
            if tensor.value.product or any(read.tensor in epilogue for read in reads_in(body)):
                epilogue.add(tensor)
        (output,) = self.outputs
        boxes: dict[object, Tensor] = {}

        def follow(read: Node) -> Expr | None:
            if not isinstance(read, Read) or (source := read.tensor) not in epilogue:
                return None
            if {*map(shifted_loop, read.indices), 0} != {*output.loops, 0} or read.fill is not None:
                return None
            if (key := (source, *map(spelling, read.indices))) not in boxes:
                body = rewritten(
                    source.body, dict(zip(source.loops, read.indices, strict=True)).get
                )
                box = replace(source, factors=output.factors, loops=output.loops)
                box.body = body if source.reduction else rewritten(body, follow)
                boxes[key] = box
            return Read(boxes[key], tuple(output.loops))

        size = product(factor.extent for factor in output.factors)
        if not output.reduction and any(
            product(f.extent for f in t.factors) != size for t in epilogue
        ):
            output.body = rewritten(output.body, follow)
            self.tensors[-1:-1] = boxes.values()
            self._drop_unread()

    # ---- Fewer axes ----

    def _order(self) -> None:
        """What is not stored follows the first output, or else what it reads, to fuse with it."""
        for tensor in self.tensors:
            if (strides := tensor.strides) is not None:
                steps = [-largest(stride) for stride in strides]
                tensor.shown = sorted(range(len(steps)), key=steps.__getitem__)
        last = [self.outputs[0].factors[place] for place in self.outputs[0].shown]
        for tensor, body in self._statements():
            reads = sorted(reads_in(body), key=lambda read: -len(read.indices))
            mentioned = [
                node
                for read in reads
                for place in read.tensor.shown
                for node in nodes_in(read.indices[place])
            ]

            def place_of(loop: Loop, mentioned: list[Expr] = mentioned) -> int:
                return mentioned.index(loop) if loop in mentioned else -1

            tensor.terms.sort(key=place_of)
            if tensor.strides is not None:
                continue
            if set(tensor.factors) <= set(last):
                keys = [last.index(factor) for factor in tensor.factors]
            elif tensor.value.product and not tensor.value.product.has_window:
                keys = list(range(len(tensor.loops)))
            else:
                keys = [*map(place_of, tensor.loops)]
            tensor.shown = sorted(range(len(keys)), key=keys.__getitem__)

    def _merge(self) -> None:
        after: dict[Factor | None, set[Factor | None]] = defaultdict(set)
        before: dict[Factor | None, set[Factor | None]] = defaultdict(set)

        def link(outer: Factor | None, inner: Factor | None, is_joint: bool = True) -> None:
            after[outer].add(inner if is_joint else None)
            before[inner].add(outer if is_joint else None)

        def keep_apart(factor: Factor) -> None:
            link(factor, None)
            link(None, factor)

        for tensor in self.tensors:
            factors, strides = tensor.factors, tensor.strides
            for a, b in pairwise([None, *tensor.shown, None]):
                outer, inner = (None if place is None else factors[place] for place in (a, b))
                has_gap = (
                    strides is not None
                    and a is not None
                    and b is not None
                    and strides[a] != strides[b] * factors[b].extent
                )
                link(outer, inner, not has_gap)
        for tensor, body in self._statements():
            for outer, inner in pairwise([None, *map(self.factor_of.get, tensor.terms), None]):
                link(outer, inner)
            spatial = [tensor.loops[place] for place in tensor.shown]
            neighbours = {*pairwise(spatial), *pairwise(tensor.terms)}
            loose = Counter(node for node in nodes_in(body) if isinstance(node, Loop))
            for read in reads_in(body):
                axes = [(read.indices[i], read.tensor.factors[i]) for i in read.tensor.shown]
                for index, factor in axes:
                    if isinstance(index, Loop) and self.factor_of[index] is factor:
                        loose[index] -= 1
                    else:
                        keep_apart(factor)
                for (i, outer), (j, inner) in pairwise(axes):
                    link(outer, inner, (i, j) in neighbours)
            for loop in +loose:
                keep_apart(self.factor_of[loop])

        joints = {
            outer: inner
            for outer, (inner, *others) in ((key, [*each]) for key, each in after.items())
            if outer and inner and not others and before[inner] == {outer}
        }
        self._absorb(joints)

    def _absorb(self, joints: dict[Factor, Factor]) -> None:
        """The innermost factor of each run stands for all of it."""
        for outer in joints.keys() - joints.values():
            while (inner := joints.get(outer)) is not None:
                inner.extent = outer.extent * inner.extent
                outer = inner
        for tensor in self.tensors:
            tensor.shown = [place for place in tensor.shown if tensor.factors[place] not in joints]
            tensor.terms = [loop for loop in tensor.terms if self.factor_of[loop] not in joints]


def _has_loose_loops(body: Expr) -> bool:
    """Whether an iterator is used as a value."""
    bare = rewritten(body, lambda node: 0 if isinstance(node, Read) else None)
    return any(isinstance(node, Loop) for node in nodes_in(bare))


def _converted(body: Expr, dtype: str) -> Expr:
    """As a statement of that type would hold it."""
    form = dtype + "({0})"
    if isinstance(body, Call) and body.form == "{0}":
        (body,) = body.operands
        is_same = isinstance(body, Read) and body.tensor.dtype == dtype
        return body if is_same or getattr(body, "form", None) == form else call(form, body)
    is_exact = dtype in ("f32", "i32", "bool") or isinstance(body, Read)
    return body if is_exact else call(form, body)


def _padded(view: Tensor, inner: Expr, fill: float | None) -> Expr | None:
    """None unless the view's bounds are those of what it shows."""
    if fill is None:
        return inner if isinstance(inner, Read) else call(view.dtype + "({0})", inner)
    body = view.body
    if not isinstance(body, Read) or not isinstance(inner, Read) or body.fill is not None:
        return None
    own: dict[Index, Factor] = dict(zip(view.loops, view.factors, strict=True))
    is_whole = [own.get(index) for index in body.indices] == body.tensor.factors
    is_each_once = Counter(body.indices) == Counter(view.loops)
    return Read(inner.tensor, inner.indices, fill) if is_whole and is_each_once else None
