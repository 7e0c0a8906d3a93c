"""The nodes that a program came from. They check it, race it, and run where it cannot."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from tilewright._models.program import Program
from tilewright.torch._aten import INDEXED, VENDOR_CALLS

aten = torch.ops.aten


def drop_unread_gradients(graph: fx.Graph) -> None:
    """Each gradient of a convolution is a region of its own."""
    for node in graph.find_nodes(op="call_function", target=aten.convolution_backward.default):
        if all(user.target is operator.getitem for user in node.users):
            read = {user.args[1] for user in node.users}
            node.update_arg(-1, [place in read for place in range(3)])


class Originals:
    """`module` takes the program's inputs and then `sizes`, and gives the region's results."""

    def __init__(self, program: Program) -> None:
        graph = fx.Graph()
        inputs = [value.source for value in program.inputs]
        copies = {node: graph.placeholder(f"x{i}") for i, node in enumerate(dict.fromkeys(inputs))}
        needed: set[fx.Node] = set()
        sizes: list[fx.Node] = []
        waiting = [result.value.source for result in program.region.results]
        while waiting:
            if (node := waiting.pop()) in copies or node in needed:
                continue
            if isinstance(node.meta.get("val"), int | torch.SymInt):
                copies[node] = graph.placeholder(f"size{len(sizes)}")
                sizes.append(node)
            else:
                needed.add(node)
                waiting += node.all_input_nodes

        for place, node in enumerate(sorted(needed)):
            target, arguments, keys = node.target, node.args, node.kwargs
            if target is aten.as_strided.default:  # It was translated, so it is a reshape.
                target, arguments, keys = aten.reshape.default, arguments[:2], {}
            arguments, keys = fx.map_arg((arguments, keys), copies.__getitem__)
            copies[node] = graph.create_node("call_function", target, arguments, keys, f"v{place}")
        graph.output(tuple(copies[result.value.source] for result in program.region.results))
        drop_unread_gradients(graph)
        self._places = [inputs.index(node) for node in dict.fromkeys(inputs)]
        self._count = len(inputs)
        self.graph = graph
        self.sizes: list[Any] = [node.meta["val"] for node in sizes]

    def source(self) -> str:
        """That of an expression which gives them as a function of the inputs and the sizes."""
        code = self.graph.python_code("self").src
        return f"tilewright.torch._originals.function({code!r}, {self._places}, {self._count})"

    def run(self, tensors: Sequence[Tensor], sizes: Sequence[int]) -> tuple[Any, list[Any]]:
        """Gives the results, and the calls of the vendor's libraries, to be made again."""
        calls = []

        class Recorder(fx.Interpreter):
            def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
                if target in VENDOR_CALLS or target in INDEXED:
                    calls.append((target, args, kwargs))
                return target(*args, **kwargs)

        recorder = Recorder(torch.nn.Module(), graph=self.graph)
        return recorder.run(*(tensors[place] for place in self._places), *sizes), calls


def function(code: str, places: Sequence[int], count: int) -> Callable[..., Sequence[Tensor]]:
    """`code` is FX's own, with the names that FX gives it."""
    names: dict[str, Any] = {"torch": torch, "device": torch.device}
    names |= {"inf": torch.inf, "nan": torch.nan}
    exec(code, names)
    return lambda *given: names["forward"](None, *(given[i] for i in places), *given[count:])
