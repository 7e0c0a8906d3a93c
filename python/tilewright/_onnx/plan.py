"""A model's programs in the order in which they run, and where their tensors lie."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from tilewright._errors import InputError
from tilewright._models.graph import BYTES_OF, Graph, Miss, Value, in_order
from tilewright._models.program import Program, programs_of
from tilewright._models.sizes import largest
from tilewright._onnx.tensors import Alias

# As a workspace needs.
ALIGNMENT = 256


def memory_of(value: Value) -> Value:
    return value.definition.of if isinstance(value.definition, Alias) else value


def results_of(program: Program) -> list[Value]:
    """Its outputs, as the graph knows them. A preset's second is a count or a status."""
    return [*program.region.outputs, *program.outputs[1:]] if program.preset else program.outputs


def _in_running_order(programs: Iterable[Program]) -> list[Program]:
    """As near to the model's own as may be, so that tensors are soon read and freed."""

    def position(program: Program) -> int:
        return min(value.position for value in program.region.outputs)

    writers = {value: program for program in programs for value in results_of(program)}
    sorter = TopologicalSorter(
        {
            program: [writers[v] for v in map(memory_of, program.inputs) if v in writers]
            for program in writers.values()
        }
    )
    sorter.prepare()
    order, ready = [], list[Program]()
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], key=position, reverse=True)
        order.append(ready.pop())
        sorter.done(order[-1])
    return order


def programs_in(graph: Graph, allow: Sequence[str]) -> tuple[list[Program], list[Miss]]:
    programs, misses = programs_of(graph, may_copy=False, may_rescale="rescale" in allow)
    return _in_running_order(programs), list(dict.fromkeys(misses))


def nodes_of(program: Program) -> list[str]:
    """The model's nodes that it computes, and then the views through which it reads."""
    found, waiting = set(), [*program.region.members]
    while waiting:
        if (value := waiting.pop()) not in found:
            found.add(value)
            waiting += (each for each in value.inputs if each.is_view)
    values = sorted(in_order(found), key=lambda value: value.is_view)
    return list(dict.fromkeys(value.node for value in values if value.node))


def refusal_of(misses: Sequence[Miss]) -> InputError:
    names: dict[str, list[str]] = {}
    for node, reason in misses:
        names.setdefault(reason, []).append(repr(node))
    lines = (f"\n  {', '.join(nodes)}: {reason}" for reason, nodes in names.items())
    return InputError(f"these nodes cannot be translated:{''.join(lines)}")


class _Block(NamedTuple):
    """A part of the arena that is in use from one program to another, both included."""

    owner: Value | Program
    size: int
    first: int
    last: int


def _blocks(workspaces: Mapping[Program, int], outside: set[Value]) -> Iterator[_Block]:
    last = {memory_of(v): step for step, program in enumerate(workspaces) for v in program.inputs}
    for step, (program, workspace) in enumerate(workspaces.items()):
        yield _Block(program, workspace, step, step)
        for value, declared in zip(results_of(program), program.outputs, strict=True):
            if value not in outside:
                size = largest(declared.elements) * BYTES_OF[declared.dtype]
                yield _Block(value, size, step, last.get(value, step))


def plan_arena(
    workspaces: Mapping[Program, int], outside: set[Value]
) -> tuple[dict[Value | Program, int], int]:
    """The offset of each result that is not `outside` and of each workspace, and the arena's size.

    The programs come in running order. Every tensor has room for its largest sizes. The largest
    blocks go first, each into the lowest gap among those that are in use at the same time.
    """
    offsets: dict[Value | Program, int] = {}
    placed: list[tuple[int, int, _Block]] = []
    for block in sorted(_blocks(workspaces, outside), key=lambda block: -block.size):
        start, size = 0, -(-block.size // ALIGNMENT) * ALIGNMENT
        taken = [(a, b) for a, b, at in placed if at.first <= block.last and block.first <= at.last]
        for low, high in sorted(taken):
            if start + size <= low:
                break
            start = max(start, high)
        offsets[block.owner] = start
        placed.append((start, start + size, block))
    return offsets, max((end for _, end, _ in placed), default=0)
