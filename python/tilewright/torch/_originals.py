"""The nodes that a program came from. They check it, race it, and run where it cannot."""

import hashlib
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, fx

from tilewright._models.graph import Value, ancestors, in_order
from tilewright._models.program import Program
from tilewright.torch._aten import INDEXED, VENDOR_CALLS
from tilewright.torch._attention import ATTENTION
from tilewright.torch._lookups import is_derived, restore

aten = torch.ops.aten


def drop_unread_gradients(graph: fx.Graph) -> None:
    """Each gradient of a convolution is a region of its own."""
    for node in graph.find_nodes(op="call_function", target=aten.convolution_backward.default):
        if all(user.target is operator.getitem for user in node.users):
            read = {user.args[1] for user in node.users}
            node.update_arg(-1, [place in read for place in range(3)])


def _nodes_of(program: Program) -> list[fx.Node]:
    """In order, those from its inputs to its results, with the views between."""
    seen, waiting = set(program.inputs), [result.value for result in program.region.results]
    nodes: set[fx.Node] = set()
    while waiting:
        if (value := waiting.pop()) not in seen:
            seen.add(value)
            waiting += [*value.inputs, *value.skipped]
            if node := value.source:
                nodes |= {node, node.args[0]} if node.target is operator.getitem else {node}
    return sorted(nodes)


def _derived_operands(program: Program) -> dict[fx.Node, list[Value]]:
    """For each node, those of its operands that the program is not given as they are."""

    def is_inner(value: Value) -> bool:
        return value.source is None or is_derived(value)

    return {
        value.source: in_order(filter(is_derived, ancestors(value.operands, is_inner)))
        for value in program.region.members
        if value.source
    }


class Originals:
    """`graph` takes the program's distinct inputs and then `sizes`, and gives its outputs."""

    def __init__(self, program: Program) -> None:
        graph = self.graph = fx.Graph()
        inputs = [value if is_derived(value) else value.source for value in program.inputs]
        self._places = [inputs.index(node) for node in dict.fromkeys(inputs)]
        self._count = len(inputs)
        self._copies = {inputs[place]: graph.placeholder(f"x{place}") for place in self._places}
        self._last_placeholder = self._copies[inputs[self._places[-1]]]
        self.sizes: list[Any] = []
        derived = _derived_operands(program)
        for place, node in enumerate(_nodes_of(program)):
            target, arguments, keys = node.target, node.args, node.kwargs
            if target is aten.as_strided.default:  # It was translated, so it is a reshape.
                target, arguments, keys = aten.reshape.default, arguments[:2], {}
            own = {each.source: self._restored(each) for each in derived.get(node, ())}

            def copy(each: fx.Node, own: dict[Any, fx.Node] = own) -> fx.Node:
                return own.get(each) or self._copy(each)

            arguments, keys = fx.map_arg((arguments, keys), copy)
            self._copies[node] = graph.create_node(node.op, target, arguments, keys, f"v{place}")
        parts: dict[int, list[fx.Node]] = defaultdict(list)
        for result in program.region.results:
            parts[program.place_of(result)].append(self._copies[result.value.source])
        graph.output(tuple(self._joined(parts[place]) for place in sorted(parts)))
        drop_unread_gradients(graph)
        self._preset = program.preset and program.preset.name

    def _joined(self, parts: list[fx.Node]) -> fx.Node:
        return self.graph.call_function(aten.cat.default, (parts, -1)) if parts[1:] else parts[0]

    def _restored(self, value: Value) -> fx.Node:
        def emit(target: Any, *arguments: Any, **keys: Any) -> fx.Node:
            return self.graph.call_function(target, arguments, keys)

        return restore(emit, value, self._copies[value], self._size)

    def _size(self, size: Any) -> Any:
        if isinstance(size, int):
            return size
        with self.graph.inserting_after(self._last_placeholder):
            self._last_placeholder = self.graph.placeholder(f"size{len(self.sizes)}")
        self.sizes.append(size)
        return self._last_placeholder

    def _copy(self, node: fx.Node) -> Any:
        if node in self._copies:
            return self._copies[node]
        if not isinstance(fake := node.meta["val"], Tensor):
            return self._size(fake)
        # Only its shape is looked at, as that of the images is by their own gradient.
        layout = [*map(self._size, fake.shape)], [*map(self._size, fake.stride())]
        keys: dict[str, Any] = {"dtype": fake.dtype, "device": fake.device}
        return self.graph.call_function(aten.empty_strided.default, layout, keys)

    @cached_property
    def source(self) -> str:
        """That of an expression which gives them as a function of the inputs and the sizes."""
        arguments = self.graph.python_code("self").src, self._places, self._count, self._preset
        return f"tilewright.torch._originals.function{arguments}"

    @property
    def digest(self) -> str:
        """The same on every GPU."""
        return hashlib.sha256(re.sub(r"index=\d+", "", self.source).encode()).hexdigest()[:16]

    def run(self, tensors: Sequence[Tensor], sizes: Sequence[int]) -> tuple[Any, list[Any]]:
        """Gives the results, and the calls of the vendor's libraries, to be made again."""
        calls = []

        class Recorder(fx.Interpreter):
            def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
                if target in VENDOR_CALLS or target in INDEXED or target in ATTENTION:
                    calls.append((target, args, kwargs))
                return target(*args, **kwargs)

        recorder = Recorder(torch.nn.Module(), graph=self.graph)
        return recorder.run(*(tensors[place] for place in self._places), *sizes), calls


def function(
    code: str, places: Sequence[int], count: int, preset: str | None
) -> Callable[..., Sequence[Tensor]]:
    """`code` is FX's own, with the names that FX gives it."""
    names: dict[str, Any] = {"torch": torch, "device": torch.device}
    names |= {"inf": torch.inf, "nan": torch.nan}
    exec(code, names)

    def run(*given: Any) -> Sequence[Tensor]:
        first, *others = names["forward"](None, *(given[i] for i in places), *given[count:])
        if preset == "scatter":  # Its status is 0.
            return first, first.new_zeros(())
        if preset == "argwhere":  # It has a row for every element, and their count.
            spare = given[0].numel() - len(first)
            return torch.constant_pad_nd(first, (0, 0, 0, spare)), first.new_full((), len(first))
        return first, *others

    return run
