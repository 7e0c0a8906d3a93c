"""The kernels that Inductor would generate in place of a region, as ideal passes through memory.

So a race errs on Inductor's side, and compiles nothing.
"""

from collections import defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple

import torch

from tilewright._models.graph import BYTES_OF, Graph, Value, ancestors
from tilewright._models.program import Program
from tilewright._models.regions import Region, is_fusible
from tilewright._models.sizes import largest, value_at
from tilewright.torch._symbols import AS_CALLED

aten = torch.ops.aten

# On an H100, Inductor's reductions down the columns take 1.1 to 1.6 times as long as an ideal pass.
_COLUMN_COST = 1.4
_BYTES_OF_PARTS = 1 << 20
# Results that are so many times smaller than what is reduced need no second pass.
_LEAST_REDUCTION = 16


def bytes_of(values: Iterable[Value]) -> int:
    return sum(value_at(v.elements, AS_CALLED) * BYTES_OF[v.dtype] for v in values)


def _bytes_read(values: Iterable[Value], region: Region) -> int:
    """Of a tensor that the region only gathers from, no more than it picks."""
    total = 0
    for value in values:
        readers = [each for each in region.members if value in each.operands]
        picks = readers and all(each.is_map and each.tables for each in readers)
        total += min(bytes_of([value]), bytes_of(readers)) if picks else bytes_of([value])
    return total


class Passes(NamedTuple):
    """The bytes that Inductor's own kernels would move in place of a region."""

    # In kernels that it would launch for this alone.
    alone: tuple[int, ...] = ()
    # In the next kernel, if that would absorb the epilogue.
    shared: int | None = None


def _passes_around_calls(chain: Region, graph: Graph) -> tuple[int, ...]:
    """One for the steps before a chain's first call of a library, and one for those after each."""
    calls = chain.bare_products() or [chain]
    stages: dict[int, set[Value]] = defaultdict(set)
    for value in chain.members.difference(*(call.members for call in calls)):
        before = ancestors([value], chain.members.__contains__)
        stages[sum(call.outputs[0] in before for call in calls)].add(value)
    return tuple(
        bytes_of(Region(steps, []).inputs)
        + bytes_of(value for value in steps if not steps.issuperset(graph.readers[value]))
        for _, steps in sorted(stages.items())
    )


def passes_for(program: Program, graph: Graph, epilogues: Container[Value]) -> Passes:
    """`epilogues` are the values in all the regions that have products."""
    region = program.region
    if program.preset:
        return Passes()
    if region.is_chain:
        return Passes(_passes_around_calls(region, graph))
    whole = _bytes_read(program.inputs, region) + bytes_of(program.outputs)
    if program.rereads_columns:
        # One kernel reduces parts of the columns, and another combines the parts.
        reductions = (value for value in region.members if value.is_reduction)
        terms = ancestors(reductions, region.members.__contains__)
        reduced = _bytes_read({v for term in terms for v in term.operands} - region.members, region)
        rereads = bytes_of(program.outputs) * _LEAST_REDUCTION > reduced
        return Passes((int(reduced * _COLUMN_COST), _BYTES_OF_PARTS, *[whole] * rereads))
    if not region.products:
        return Passes((int(whole * _COLUMN_COST) if program.reduces_columns else whole,))
    if (first := region.products[0]).product and first.product.is_generated:
        # It gathers element by element, anew for each term.
        return Passes((whole, *[bytes_of(program.outputs)] * (largest(first.term_count) - 1)))
    if len(region.results) > 1:  # Bare products.
        return Passes()

    operands = {each for product in region.products for each in product.operands}
    prologue = ancestors(operands, region.members.__contains__)
    before = {each for value in prologue for each in value.operands} - prologue
    alone = (_bytes_read(before, region) + bytes_of(operands & prologue),) if prologue else ()
    calls = [part.outputs[0] for part in region.bare_products() or [region]]
    (output,) = region.outputs
    # cuBLAS adds a bias itself, and cuDNN does not.
    has_bias = output.source.target is aten.convolution.default and output.source.args[2]
    if calls == [output] and not has_bias:
        return Passes(alone)
    read = bytes_of(calls) + _bytes_read(set(program.inputs) - operands - before, region)
    readers = graph.readers[output]
    # Inductor stores what overlapping windows read.
    is_reread = any(
        largest(reader.elements * reader.term_count) > largest(output.elements)
        for reader in readers
        if reader.is_reduction
    )
    has_own_reader = any(reader not in epilogues for reader in readers)
    if all(map(is_fusible, readers)) and has_own_reader and not is_reread:
        # Its next kernel reads those in place of the output, unless a later one needs that too.
        is_kept = len(readers) > 1 and any(reader in epilogues for reader in readers)
        return Passes(alone, max(0, read - (0 if is_kept else bytes_of([output]))))
    return Passes((*alone, read + bytes_of([output])))
