"""Finds chains: regions that never store the sums of their first product.

A chain is a product, then elementwise steps and reductions along its columns, then perhaps a second
product that sums over those columns, with its epilogue. Attention is one, whether it is an operator
or is spelled out. So are a norm after a projection, and a narrow MLP.

After a convolution, the reductions are along its channels, or pool its pixels.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from tilewright._models.expressions import Index, Loop, Read, is_copy, reads_in
from tilewright._models.graph import BYTES_OF, Reshape, Statement, Value, ancestors, in_order
from tilewright._models.sizes import Dim, largest, product, quotient

_MOST_STEPS, _MOST_SPREAD_STEPS = 64, 8
# A tile keeps a row of the first operand and one of the second product's sums, whole.
_WIDEST_HEAD = 256
# A result that is as wide as the first product keeps its rows in the registers of one cluster.
_WIDEST_ROW = 1024
# Tiles of whole rows leave a device idle if there are fewer. Attention splits its keys instead.
_FEWEST_ROWS = 1024
# As many as the rules take in a product's kernel.
_MOST_POOLED_PLACES = 27


class Chain(NamedTuple):
    members: set[Value]
    outputs: list[Value]
    # Whether it needs `allow rescale`.
    rescales: bool


def operator_of(sums: Value, readers: Mapping[Value, Sequence[Value]]) -> set[Value]:
    """All that the model's operator with that product computes, with its results."""
    found: set[Value] = set()
    waiting = [sums]
    while waiting:
        if (value := waiting.pop()) not in found:
            found.add(value)
            waiting += [each for each in value.operands if each.source is None]
            waiting += readers[value] if value.source is None else []
    return found


def _reads_whole(value: Value, bases: set[Value], *, keeps_order: bool) -> bool:
    """Whether it reads them by its own iterators alone, with no slice and no padding."""
    definition = value.definition
    if isinstance(definition, Statement):
        loops = [*definition.axes, *definition.terms]
        for read in reads_in(definition.body):
            if bases.isdisjoint(read.tensor.bases):
                continue
            axes = zip(read.indices, read.tensor.extents, strict=True)
            if any((i.extent if isinstance(i, Loop) else i == 0) != extent for i, extent in axes):
                return False
            places = [loops.index(index) for index in read.indices if isinstance(index, Loop)]
            if read.fill is not None or (keeps_order and places != sorted(places)):
                return False
    elif not isinstance(definition, Reshape):
        return False
    views = (each for each in value.inputs if each.is_view and not bases.isdisjoint(each.bases))
    return all(_reads_whole(view, bases, keeps_order=keeps_order) for view in views)


def _sole_read(value: Value) -> Read | None:
    assert isinstance(value.definition, Statement)
    reads = reads_in(value.definition.body)
    return reads[0] if reads and all(read is reads[0] for read in reads) else None


def _is_pooling(value: Value) -> bool:
    """Whether it reduces small windows, which cover its operand and do not overlap."""
    read = _sole_read(value)
    if read is None or read.fill is not None or not value.is_reduction:
        return False
    is_even = read.tensor.elements == value.elements * value.term_count
    is_small = largest(value.term_count) <= _MOST_POOLED_PLACES
    return is_even and is_small and not all(map(_is_whole_axis, read.indices))


def _is_whole_axis(index: Index) -> bool:
    return isinstance(index, Loop | int)


def _reduces_channels(value: Value, channels: Dim) -> bool:
    assert isinstance(value.definition, Statement)
    terms = value.definition.terms
    reads = [read for read in reads_in(value.definition.body) if len(read.indices) > 1]
    return value.term_count == channels and any(read.indices[1] in terms for read in reads)


class ChainFinder:
    def __init__(
        self,
        readers: Mapping[Value, Sequence[Value]],
        is_free: Callable[[Value], bool],
        may_rescale: bool,
        has_framework: bool,
    ) -> None:
        self._readers = readers
        self._is_free = is_free
        self._may_rescale = may_rescale
        self._has_framework = has_framework

    def at(self, sums: Value) -> Chain | None:
        """The longest that starts at this product, if one pays."""
        own = operator_of(sums, self._readers)
        results = in_order(value for value in own if value.source is not None)
        is_attention = sums.starts_chain
        if is_attention and len(results) > 1:
            return Chain(own, results, True)
        if not is_attention and (sums.product is None or sums.rank < 2):
            return None
        slides = not is_attention and sums.product is not None and sums.product.has_window
        if slides:
            steps = self._steps_after_convolution(sums, own)
        else:
            steps = self._steps_after(sums, own, set(results) if is_attention else set())
        for end in reversed(in_order(steps)):
            members = ancestors([end], steps.__contains__)
            is_closed = all(members.issuperset(self._readers[v]) for v in members - {end})
            if end.source is None or not is_closed or self._is_widened(end, members - own):
                continue
            if is_attention:
                return Chain(members, [end], True)
            if slides:
                is_reduced = any(value.is_reduction for value in members - own)
                return Chain(members, [end], False) if is_reduced else None
            if chain := self._if_it_pays(sums, members, end):
                return chain
        return None

    def _is_widened(self, end: Value, steps: set[Value]) -> bool:
        """What is widened on its way into a norm is better stored narrow."""
        narrow = (v for v in end.operands if v in steps or v.source is not None)
        is_wider = any(BYTES_OF.get(v.dtype, 8) < BYTES_OF[end.dtype] for v in narrow)
        is_cast = isinstance(end.definition, Statement) and is_copy(end.definition.body)
        return end in steps and is_cast and is_wider and any(v.is_map for v in self._readers[end])

    def _steps_after(self, sums: Value, own: set[Value], epilogue: set[Value]) -> set[Value]:
        """`epilogue` has the second product, once there is one, and what follows from it."""
        rows, columns = product(sums.extents[:-1]), sums.extents[-1]
        found = set(own)
        waiting = {reader for value in found for reader in self._readers[value]} - found
        while waiting and len(found) < _MOST_STEPS:
            waiting.remove(value := in_order(waiting)[0])
            followed = found.intersection(value.operands)
            if not (self._is_free(value) and isinstance(value.definition, Statement)):
                continue
            if followed & epilogue:
                is_alike = all(v.elements == value.elements for v in followed & epilogue)
                joins = value.is_map and is_alike and _reads_whole(value, found, keeps_order=False)
            elif value.is_map:
                is_tile = value.elements == sums.elements and value.extents[-1:] == (columns,)
                joins = is_tile or value.elements == rows
                joins = joins and _reads_whole(value, found, keeps_order=True)
            elif value.product:
                joins = not epilogue and not value.product.has_window and len(followed) == 1
                joins = joins and product(value.extents[:-1]) == rows and value.rank > 1
                joins = joins and value.term_count == columns
                joins = joins and _reads_whole(value, found, keeps_order=True)
            else:
                joins = value.elements == rows and value.term_count == columns
                joins = joins and _reads_whole(value, found, keeps_order=True)
            if joins:
                found.add(value)
                waiting.update(self._readers[value])
                if value.product or followed & epilogue:
                    epilogue.add(value)
        return found

    def _steps_after_convolution(self, sums: Value, own: set[Value]) -> set[Value]:
        """Empty unless tensor cores could take it. Only elementwise steps follow a pooling."""
        assert sums.product is not None
        (result,) = (value for value in own if value.source is not None)
        channels, pixels = result.extents[1], quotient(result.elements, result.extents[1])
        is_dense = sums.product.order and not sums.product.is_generated
        if not is_dense or largest(pixels or 0) < _FEWEST_ROWS:
            return set()
        found, reduced = set(own), set[Value]()
        waiting = set(self._readers[result])
        while waiting and len(found) < _MOST_STEPS:
            waiting.remove(value := in_order(waiting)[0])
            if not (self._is_free(value) and isinstance(value.definition, Statement)):
                continue
            if value.is_map:
                joins = _reads_whole(value, found, keeps_order=True)
                joins = joins and largest(value.elements) <= largest(result.elements)
            elif value.product:
                joins = False
            elif _is_pooling(value):
                joins = not reduced
            else:
                joins = _reduces_channels(value, channels) and value.elements == pixels
                joins = joins and largest(channels) <= _WIDEST_HEAD
                joins = joins and not any(map(_is_pooling, reduced))
            if joins:
                found.add(value)
                waiting.update(self._readers[value])
                reduced |= {value} if value.is_reduction else set()
        return found

    def _if_it_pays(self, sums: Value, members: set[Value], end: Value) -> Chain | None:
        second = next((v for v in members - {sums} if v.product), None)
        kinds = {
            value.definition.reduction
            for value in members
            if isinstance(value.definition, Statement) and value.is_reduction and not value.product
        }
        is_softmax = {"amax", "sum"} <= kinds
        columns = largest(sums.extents[-1])
        has_rows = largest(sums.elements) // columns >= _FEWEST_ROWS
        is_reduced = largest(end.elements) * columns == largest(sums.elements)
        if second is not None:
            width = max(largest(sums.term_count), largest(second.extents[-1]))
            pays = width <= _WIDEST_HEAD and (is_softmax or (has_rows and columns >= 2 * width))
        else:
            pays = bool(kinds) and has_rows and (is_reduced or columns <= _WIDEST_ROW)
        rescales = is_softmax and (second is not None or is_reduced)
        if not pays or (rescales and not self._may_rescale):
            return None
        return Chain(members, [end], rescales)

    def steps_before(self, members: set[Value]) -> set[Value]:
        """Those that the chain does better to repeat than to read: copies, such as of keys for each
        of their heads, and cheap steps from narrower or smaller tensors, as from a mask's bits to
        its -inf, or from a slope for each head to a bias.
        """
        factors = {each for value in members if value.product for each in value.operands}
        found: set[Value] = set()

        def take(roots: Iterable[Value], *, only_copies: bool) -> None:
            for root in roots:
                if root not in members | found and self._is_repeated(root, only_copies):
                    found.add(root)
                    take(root.operands, only_copies=only_copies)

        take(factors, only_copies=True)
        take({each for value in members for each in value.operands} - factors, only_copies=False)
        return found

    def _is_repeated(self, step: Value, only_if_copy: bool) -> bool:
        if not self._is_cheap(step):
            return False
        assert isinstance(step.definition, Statement)
        if len(step.operands) == 1:
            (operand,) = step.operands
            if is_copy(step.definition.body) and operand.dtype == step.dtype:
                return self._has_framework  # Else it is there to give its reader a layout.
            if BYTES_OF[operand.dtype] < BYTES_OF[step.dtype] or operand.dtype == "bool":
                return not only_if_copy
        return not only_if_copy and self._is_spread(step, _MOST_SPREAD_STEPS)

    def _is_cheap(self, step: Value) -> bool:
        if not (step.is_map and self._is_free(step)) or step.is_costly:
            return False
        assert isinstance(step.definition, Statement)
        is_padded = any(read.fill is not None for read in reads_in(step.definition.body))
        return not is_padded and all(each.source is not None for each in step.operands)

    def _is_spread(self, step: Value, depth: int) -> bool:
        """Whether it follows from smaller tensors, by at most so many cheap steps in a row."""
        if depth == 0 or not self._is_cheap(step):
            return False
        large = (v for v in step.operands if largest(v.elements) >= largest(step.elements))
        return all(self._is_spread(each, depth - 1) for each in large)
