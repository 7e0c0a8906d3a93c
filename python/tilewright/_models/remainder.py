"""Cuts what no product has taken into regions, for a graph that has no framework to compute it.

The values that are still needed fall into stages: a path within one stage passes through no other
region, and through no table of indices. Each connected part of a stage is a region, so no path
leaves one and returns to it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tilewright._models.graph import Graph, Statement, Value, in_order
from tilewright._models.regions import Region


def _connected(
    values: set[Value], readers: Mapping[Value, Sequence[Value]]
) -> Iterator[set[Value]]:
    for start in in_order(values):
        part, waiting = set(), [start]
        while waiting:
            if (value := waiting.pop()) in values:
                values.remove(value)
                part.add(value)
                waiting += [*value.operands, *readers[value]]
        if part:
            yield part


def remainder_of(graph: Graph, taken: Iterable[Region]) -> list[Region]:
    inputs_of = {result.value: region.inputs for region in taken for result in region.results}
    needs: dict[Value, list[Value]] = {}
    readers: dict[Value, list[Value]] = defaultdict(list)
    for value in reversed(graph.values):
        if value in readers or not graph.readers[value]:
            needs[value] = inputs_of.get(value, value.operands)
            for operand in needs[value]:
                readers[operand].append(value)
    rest = {v for v in needs if v not in inputs_of and isinstance(v.definition, Statement)}

    stage: dict[Value, int] = {}
    stages: dict[int, set[Value]] = defaultdict(set)
    for value in reversed(needs):
        fused = rest.intersection(needs[value]) - value.tables if value in rest else set()
        stage[value] = max((stage[v] + (v not in fused) for v in needs[value]), default=0)
        if value in rest:
            stages[stage[value]].add(value)
    return [
        Region(part, in_order(v for v in part if not part.issuperset(readers[v])))
        for values in stages.values()
        for part in _connected(values, readers)
    ]


def halves_of(region: Region) -> list[Region]:
    """For one of those that is too much for one program. None, if it has a single value."""
    members = in_order(region.members)
    first, second = members[: len(members) // 2], members[len(members) // 2 :]
    stored = {*region.outputs, *(operand for value in second for operand in value.operands)}
    outputs = [v for v in first if v in stored], [v for v in second if v in region.outputs]
    return [*map(Region, (set(first), set(second)), outputs)] if first else []
