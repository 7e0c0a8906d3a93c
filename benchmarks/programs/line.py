"""What is timed: a line's program and inputs, its peers in PyTorch, and its exact result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

import tilewright as tw

Call = Callable[..., Tensor]
Inputs = Sequence[Tensor]
# The rows of a result that are compared with f64.
COMPARED_ROWS = 512


@dataclass(frozen=True)
class Side:
    # Does what is not timed, such as unpacking weights, and gives the launch.
    prepare: Callable[[Inputs], Callable[[], Tensor]]
    # In place of the line's, if its result is another.
    errors: Callable[[Tensor, Inputs], Tensor] | None = None


def calling(call: Call) -> Side:
    return Side(lambda inputs: partial(call, *inputs))


def compiled(function: Call) -> Call:
    return torch.compile(function, dynamic=False, fullgraph=True)


@dataclass(frozen=True)
class Line:
    # Its class, for which there is one geometric mean.
    group: str
    # A file of workloads/.
    program: str
    sizes: Mapping[str, int]
    dtype: torch.dtype = torch.bfloat16
    intrinsics: Sequence[str] = ()
    is_for_cpu: bool = False
    # Tells it from the other lines of its class and program.
    label: str = ""

    # The most that a size is under --small, if that is not 48.
    SMALL: ClassVar[Mapping[str, int]] = {}

    @property
    def name(self) -> str:
        return "/".join(filter(None, [self.group, self.program, self.label]))

    @property
    def constants(self) -> Sequence[str]:
        """The names of the last inputs, which are bound."""
        return ()

    @property
    def ranges(self) -> Mapping[str, tw.Range]:
        """The sizes that are tuned as ranges. Lines that differ only in those share a tuning."""
        return {}

    def timed_on(self, inputs: Inputs) -> Mapping[str, Tensor]:
        """The inputs whose values the search is to time its kernels on."""
        return {}

    def small(self) -> "Line":
        sizes = {name: min(size, self.SMALL.get(name, 48)) for name, size in self.sizes.items()}
        return replace(self, sizes=sizes)

    def normal(self, device: torch.device, *shape: int, scale: float = 1) -> Tensor:
        return torch.randn(shape, dtype=self.dtype, device=device).mul_(scale)

    def inputs(self, device: torch.device) -> list[Tensor]:
        raise NotImplementedError

    def peers(self, device: torch.device) -> dict[str, Side]:
        raise NotImplementedError

    def errors(self, result: Tensor, inputs: Inputs) -> Tensor:
        """Of a part of the result, against f64."""
        raise NotImplementedError
