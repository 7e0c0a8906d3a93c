"""Cuts a graph into regions, each of which becomes one program.

0. A product that starts a chain (see `chains`) takes all of it.
1. Each product takes the longest run of elementwise steps after it that leaves one result. Products
   that meet in that run are one region, if they share an operand, as in a gate, or are short.
2. It takes the elementwise steps before it, and before the other operands of that run, if they
   start from tensors that are stored anyway and would not be repeated at a cost.
3. Bare products that share their first operand become one, of their concatenated second ones.
4. The reductions next to a product are grouped with their elementwise neighbours, as a norm, a
   softmax or a pooling. They are kernels of their own, so they are tuned and judged apart.

A graph with no framework skips 3 and 4; `remainder` takes all that is left of it.

No path leaves a region and returns to it, so each can run as one call.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from tilewright._models import products, views
from tilewright._models.chains import ChainFinder, operator_of
from tilewright._models.expressions import Loop, Read, reads_in, shifted_loop
from tilewright._models.graph import (
    BYTES_OF,
    Graph,
    Linear,
    Opaque,
    Preset,
    Reshape,
    Statement,
    Value,
    ancestors,
    in_order,
)
from tilewright._models.sizes import largest

# Of a product's epilogue, and of any region. The language takes 256 statements.
_MOST_STEPS, _MOST_VALUES = 64, 160
# As many as the rules tile as one.
_MOST_SIBLINGS = 4
# Storing a result takes longer than summing so many terms, so such products gain by meeting in one
# kernel even if they share no operand.
_MOST_TERMS_OF_SHORT = 128
# A tile must lie within one part of a concatenated operand.
_COLUMNS_IN_TILE = 64


class Result(NamedTuple):
    """A value of the graph that a region computes."""

    value: Value
    # The program's output that holds it, and its columns there, if it has only some.
    output: int
    columns: range | None = None


@dataclass(eq=False)
class Region:
    members: set[Value]
    outputs: list[Value]
    # The graph's own values that it computes. Joined products have other members.
    replaces: set[Value] = field(default_factory=set)
    results: list[Result] = field(default_factory=list)
    is_chain: bool = False
    rescales: bool = False

    def __post_init__(self) -> None:
        self.replaces = self.replaces or self.members
        self.results = self.results or [Result(v, place) for place, v in enumerate(self.outputs)]

    @property
    def inputs(self) -> list[Value]:
        operands = (each for value in in_order(self.members) for each in value.operands)
        return [each for each in dict.fromkeys(operands) if each not in self.members]

    @property
    def products(self) -> list[Value]:
        return in_order(value for value in self.replaces if value.product)

    def is_broadcast(self, value: Value) -> bool:
        """Whether it is smaller than the results, and no operand of a product."""
        is_factor = any(value in product.operands for product in self.products)
        return not is_factor and largest(value.elements) < largest(self.outputs[0].elements)

    def bare_products(self) -> list["Region"]:
        """One region for each product's own operator. None, if this is one already."""
        regions = []
        for end in in_order(value for value in self.replaces if value.source is not None):
            members = {end} | ancestors(end.operands, lambda value: value.source is None)
            if any(value.product for value in members):
                regions.append(Region(members, [end]))
        return [] if [region.members for region in regions] == [self.members] else regions


def _follows(value: Value, base: Value) -> bool:
    """Whether each of its elements reads `base` at one place in each of a few boxes.

    No two elements read the same place. Several boxes are the halves of a gated layer, say.
    """
    if value is base:
        return True
    if isinstance(value.definition, Reshape):
        return _follows(value.definition.of, base)
    assert isinstance(value.definition, Statement)
    reads = [read for read in reads_in(value.definition.body) if base in read.tensor.bases]
    return base not in value.tables and all(
        read.fill is None
        and None not in (loops := [*map(shifted_loop, read.indices)])
        and {*loops, 0} == {*value.definition.axes, 0}
        and _follows(read.tensor, base)
        for read in reads
    )


def _follows_from_given(step: Value) -> bool:
    """Whether only elementwise steps lead to it from what the framework computes."""
    steps = ancestors([step], lambda value: value.is_map)
    return all(isinstance(each.definition, Opaque) for each in Region(steps, []).inputs)


def _most_boxes(members: set[Value]) -> int:
    """How many slices of the members the members read."""
    views = {each for value in members for each in value.inputs if each.is_view}
    slices = [v for v in views if any(v.elements != b.elements for b in members & {*v.bases})]
    return max(1, len(slices))


def is_fusible(value: Value) -> bool:
    """Whether the framework would compute it in one kernel with its elementwise neighbours."""
    if isinstance(value.definition, Opaque):
        return value.definition.is_fusible
    return isinstance(value.definition, Statement) and not value.product


class _Cutter:
    def __init__(self, graph: Graph, may_rescale: bool, parted: Container[Value]) -> None:
        self._graph = graph
        self._readers = graph.readers
        self._owners: dict[Value, Region] = {}
        self._parted = parted
        self.regions: list[Region] = []

        chains = self._take_chains(may_rescale)
        for value in graph.values:
            if value.product and value not in self._owners:
                self._add(self._with_epilogue(value))
        for region in self.regions:
            self._take_prologues(region)
        if graph.has_framework:
            self._join_products()
        self.regions += chains
        if graph.has_framework:
            self._group_reductions()
        for value in graph.values:
            if isinstance(value.definition, Preset):
                self._add(Region({value}, [value]))

    def _add(self, region: Region) -> None:
        self.regions.append(region)
        self._owners |= dict.fromkeys(region.replaces, region)

    def _is_free(self, value: Value) -> bool:
        """A table of indices is left out, since its reader takes it only from memory."""
        return value not in self._owners and value not in self._graph.tables

    def _is_free_map(self, value: Value) -> bool:
        return value.is_map and self._is_free(value)

    def _is_apart(self, value: Value) -> bool:
        """Whether it is in no kernel that the framework generates."""
        return not self._is_free(value) or not is_fusible(value)

    def _is_stored(self, value: Value) -> bool:
        """Whether it is in memory, however the graph is cut."""
        if value.source is None:
            return False
        return any(map(self._is_apart, [value, *self._readers[value]]))

    def _take_chains(self, may_rescale: bool) -> list[Region]:
        """A parted attention operator stays with the framework, and its values in no region."""
        finder = ChainFinder(self._readers, self._is_free, may_rescale, self._graph.has_framework)
        regions = []
        for sums in self._graph.values:
            if not sums.product or sums in self._owners:
                continue
            if sums in self._parted:
                own = operator_of(sums, self._readers) if sums.starts_chain else set()
                self._owners |= dict.fromkeys(own, Region(own, []))
            elif chain := finder.at(sums):
                own, before = set(chain.members), finder.steps_before(chain.members)
                for step in reversed(in_order(before)):
                    own |= {step} if own.issuperset(self._readers[step]) else set()
                # A step that others read too is repeated, if no region can hide its operands.
                members = own | {v for v in before if _follows_from_given(v)}
                members = ancestors(chain.outputs, members.__contains__)
                region = Region(members, chain.outputs, own, is_chain=True, rescales=chain.rescales)
                self._owners |= dict.fromkeys(own, region)
                regions.append(region)
        return regions

    # ---- Products ----

    def _steps_after(self, starts: Iterable[Value]) -> set[Value]:
        """With the `starts`, the elementwise values that follow from them, element by element."""
        found = set(starts)
        waiting = {reader for value in found for reader in self._readers[value]}
        while waiting and len(found) < _MOST_STEPS:
            waiting.remove(value := in_order(waiting)[0])
            followed = found.intersection(value.operands)
            if self._is_free_map(value) and all(_follows(value, v) for v in followed):
                found.add(value)
                waiting.update(self._readers[value])
        return found

    def _ends(self, starts: Sequence[Value]) -> Iterator[Region]:
        """Each run from all the `starts` that has one result, the longest first."""
        steps = self._steps_after(starts)
        for end in reversed(in_order(steps)):
            members = ancestors([end], steps.__contains__)
            is_closed = all(members.issuperset(self._readers[v]) for v in members - {end})
            if end.source is None or not is_closed or not members.issuperset(starts):
                continue
            # The sums are computed for each box that is read, so the boxes may not overlap.
            if _most_boxes(members) * largest(end.elements) > largest(starts[0].elements):
                continue
            # What is widened on its way into a norm is better stored narrow.
            widths = [BYTES_OF[v.dtype] for v in members if v.source and v.dtype != "bool"]
            is_widened = BYTES_OF[end.dtype] > min(widths, default=1)
            if not (is_widened and any(map(is_fusible, self._readers[end]))):
                yield Region(members, [end])

    def _products_meeting(self, steps: set[Value]) -> list[Value]:
        """Those whose results reach the steps elementwise, and which do not wait for them."""
        maps = ancestors(
            (v for step in steps if step.is_map for v in step.operands), self._is_free_map
        )
        sources = {each for value in maps for each in value.operands}
        return in_order(v for v in sources - steps if v.product and steps.isdisjoint(v.operands))

    def _with_epilogue(self, sums: Value) -> Region:
        met = self._steps_after([sums])
        others = [other for shared in sums.operands[:1] for other in self._readers[shared]]
        if largest(sums.term_count) <= _MOST_TERMS_OF_SHORT:
            others += self._products_meeting(met)
        alike = (
            other
            for other in dict.fromkeys(others)
            if other.product and other not in self._owners
            if (other.shape, other.term_count) == (sums.shape, sums.term_count)
            if other.position >= sums.position
        )
        nearest = islice(alike, 2 * _MOST_SIBLINGS)
        siblings = [other for other in nearest if not met.isdisjoint(self._steps_after([other]))]
        for count in range(min(len(siblings), _MOST_SIBLINGS), 1, -1):
            if gated := next(self._ends(siblings[:count]), None):
                return gated
        if whole := next(self._ends([sums]), None):
            return whole
        # An operator that adds up the sums of groups does so in the product's own kernel.
        alone = self._alone(sums)
        has_groups = any(value.is_reduction for value in alone.members - {sums})
        longer = next(self._ends(alone.outputs), None) if has_groups else None
        return Region(alone.members | longer.members, longer.outputs) if longer else alone

    def _alone(self, sums: Value) -> Region:
        end = sums
        while end.source is None:
            (end,) = self._readers[end]
        return Region({end} | ancestors(end.operands, lambda value: value.source is None), [end])

    def _take_prologues(self, region: Region) -> None:
        def is_only_for_region(root: Value) -> bool:
            return region.members.issuperset(self._readers[root])

        for root in region.inputs:
            if root.source is not None and not (
                self._is_free_map(root) and is_only_for_region(root)
            ):
                continue
            steps = {root} | ancestors(
                root.operands, lambda value: self._is_free_map(value) and not self._is_stored(value)
            )
            leaves = Region(steps, []).inputs
            fits = len(region.members) + len(steps) <= _MOST_VALUES
            # An epilogue would repeat a vector's steps for every row.
            is_repeated = region.is_broadcast(root) and any(step.is_costly for step in steps)
            is_free = fits and not is_repeated and all(map(self._is_stored, leaves))
            if root.source is None or is_free:
                region.members |= steps
                self._owners[root] = region

    def _join_products(self) -> None:
        """Their other operands must be the model's own, so that none waits for another."""

        def is_given(value: Value | None) -> bool:
            return value is None or all(not base.inputs and base.is_pinned for base in value.bases)

        families = defaultdict(list)
        for region in self.regions:
            (result,) = region.outputs
            if (own := result.linear) is None or result.is_pinned or own.a.dtype != own.b.dtype:
                continue
            columns = result.extents[-1]
            is_whole = isinstance(columns, int) and columns % _COLUMNS_IN_TILE == 0
            is_bare = region.members.isdisjoint(own.a.bases)
            is_parted = any(value in self._parted for value in region.products)
            if is_whole and is_bare and not is_parted and is_given(own.b) and is_given(own.bias):
                types = result.dtype, own.bias and own.bias.dtype
                families[_spelling(own.a), _stored_by_rows(own.b), types].append(region)
        for family in families.values():
            for first in range(0, len(family) - 1, _MOST_SIBLINGS):
                parts = family[first : first + _MOST_SIBLINGS]
                self.regions = [region for region in self.regions if region not in parts]
                self._add(_joined(parts))

    # ---- Reductions ----

    def _group_reductions(self) -> None:
        def is_free(value: Value) -> bool:
            return isinstance(value.definition, Statement) and self._is_free(value)

        # A path between two values of one stage passes through no other kind of value.
        stage: dict[Value, int] = {}
        for value in self._graph.values:
            steps = (stage[v] + (not is_free(v) or not is_free(value)) for v in value.operands)
            stage[value] = max(steps, default=0)

        seen: set[Value] = set()
        groups = []
        for value in self._graph.values:
            if value.is_reduction and is_free(value) and value not in seen:
                group, waiting = set(), [value]
                while waiting:
                    each = waiting.pop()
                    if each not in group and is_free(each) and stage[each] == stage[value]:
                        group.add(each)
                        waiting += [*each.operands, *self._readers[each]]
                seen |= group
                groups.append(group)
        grouped = set().union(*groups)
        for group in groups:
            group -= self._left_to_readers(group, grouped)
        # The reductions, and what follows from them within their group.
        results: set[Value] = set()
        for group in groups:
            for value in in_order(group):
                if value.is_reduction or any(v in results and v in group for v in value.operands):
                    results.add(value)
        # All are judged beside the products alone, so that their order does not matter.
        regions = [self._around_reductions(group, results) for group in groups]
        for region in filter(None, regions):
            self._add(region)

    def _left_to_readers(self, group: set[Value], grouped: set[Value]) -> set[Value]:
        """Its last steps that only other groups need, as one norm does that is added to another.

        Those compute them from the reductions' results, so that they are never stored.
        """
        most = max(largest(v.elements) for value in group for v in value.operands or [value])
        left: set[Value] = set()
        for value in reversed(in_order(group)):
            readers = self._readers[value]
            is_needed = any(r not in grouped or (r in group and r not in left) for r in readers)
            if value.is_map and largest(value.elements) == most and not is_needed:
                left.add(value)
        return left

    def _around_reductions(self, group: set[Value], results: set[Value]) -> Region | None:
        """None if it is far from any product, or the framework would fuse it with more."""
        # The framework computes a step before the reductions anew, wherever else it needs it.
        outputs = [
            value
            for value in in_order(group)
            if any(
                reader not in group and (value in results or self._is_apart(reader))
                for reader in self._readers[value]
            )
        ]

        def is_member(value: Value) -> bool:
            is_step = self._is_free_map(value) and value not in results
            return value in group or (is_step and not self._is_stored(value))

        members = ancestors(outputs, is_member)
        region = Region(members, outputs, replaces=members & group)
        ends = [*region.inputs, *outputs]
        if not outputs or len(members) > _MOST_VALUES or not all(v.source for v in ends):
            return None

        # A large tensor that only the framework's own kernels touch need not be stored at all.
        gathered = {each for value in members if value.tables for each in value.operands}
        most = max(largest(value.elements) for value in ends if value not in gathered - {*outputs})
        is_cut_off = any(
            largest(value.elements) * 2 > most and not self._is_stored(value)
            for value in ends
            if value in outputs or value not in results
        )
        readers = (reader for value in outputs for reader in self._readers[value])
        is_near = any(each in self._owners for each in (*region.inputs, *readers))
        return region if is_near and not is_cut_off else None


def _spelling(value: Value) -> object:
    """Equal for two views of one tensor that are made in the same way."""
    match value.definition:
        case Reshape(of=of):
            return value.shape, _spelling(of)
        case Statement(axes=axes, body=Read() as read) if value.is_view:
            places = tuple(
                ("axis", axes.index(index)) if isinstance(index, Loop) and index in axes else index
                for index in read.indices
            )
            return value.shape, places, _spelling(read.tensor)
    return value


def _stored_by_rows(matrix: Value) -> bool:
    return matrix.strides is None or matrix.strides[-1] == 1


def _joined(parts: Sequence[Region]) -> Region:
    values = [part.outputs[0] for part in parts]
    layers = [value.linear for value in values if value.linear]
    widths = [largest(value.extents[-1]) for value in values]
    (a, b, bias, allow), columns = layers[0], sum(widths)
    weights = views.concatenate([one.b for one in layers], 1, (b.extents[0], columns))
    biases = bias and views.concatenate([one.bias for one in layers if one.bias], 0, (columns,))
    shape = (*values[0].extents[:-1], columns)
    joined = products.linear(Linear(a, weights, biases, allow), values[0].dtype, shape)
    joined.name = values[0].name
    starts = [sum(widths[:place]) for place in range(len(widths) + 1)]
    return Region(
        ancestors([joined], lambda value: value.source is None),
        [joined],
        set().union(*(part.members for part in parts)),
        [Result(value, 0, range(*starts[i : i + 2])) for i, value in enumerate(values)],
    )


def regions_of(graph: Graph, may_rescale: bool, parted: Container[Value]) -> list[Region]:
    """The `parted` products start no chain, and are joined with no other."""
    regions = _Cutter(graph, may_rescale, parted).regions
    return sorted(regions, key=lambda region: region.results[0].value.position)
