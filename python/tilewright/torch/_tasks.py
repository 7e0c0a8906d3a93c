import copy
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

from tilewright import _native
from tilewright._native import Workload
from tilewright.torch._inductor import Translation, compile_with


@dataclass
class Tasks:
    """A model's workloads. As text, it is a list that the command line takes."""

    counts: Counter[Workload] = field(default_factory=Counter)
    # The products and scatters that are left to PyTorch, each with the reason.
    left: list[tuple[str, str]] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [_native.list_entry(*counted).rstrip() for counted in self.counts.items()]
        lines += [f"# left to PyTorch: {node}: {reason}" for node, reason in self.left]
        return "".join(f"{line}\n" for line in lines)


class _Seen(Exception):  # noqa: N818
    """Stops Inductor before it generates code."""


def tasks(model: Callable[..., Any], /, *arguments: Any, **keys: Any) -> Tasks:
    """Calls the model once, without gradients, and gives what the backend would tune for that call.

    Like `torch._dynamo.explain`, it clears what `torch.compile` has compiled in this process.
    """
    found = Tasks()

    def look_at(module: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        seen = False

        def note(translation: Translation) -> None:
            nonlocal seen
            seen = True
            found.counts.update(program.workload() for program in translation.programs)
            found.left += [(miss.node, miss.reason) for miss in translation.misses]
            raise _Seen

        try:
            compile_with(note, copy.deepcopy(module), inputs, {})
        except Exception:  # Inductor wraps ours in one of its own.
            if not seen:
                raise
        return module.forward

    torch.compiler.reset()
    try:
        with torch.no_grad():
            torch.compile(model, backend=look_at)(*arguments, **keys)
    finally:
        torch.compiler.reset()
    return found
