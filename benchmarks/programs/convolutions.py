"""Planar and transposed convolutions, beside eager PyTorch and Inductor."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.programs.line import Call, Inputs, Line, Side, calling, compiled


def planar(x: Tensor, w: Tensor) -> Tensor:
    return functional.hardswish(functional.conv2d(x, w))


def planar_3d(x: Tensor, w: Tensor) -> Tensor:
    return functional.conv3d(x, w).relu()


def upsampling(x: Tensor, w: Tensor) -> Tensor:
    result = functional.conv_transpose2d(x.movedim(3, 1), w.movedim(3, 1), stride=2, padding=1)
    return result.movedim(1, 3)


# The function, and the shapes of the images and the filter. A letter stands for a size.
CONVOLUTIONS: dict[str, tuple[Call, str, str]] = {
    "conv_planar": (planar, "N C S S", "K C 3 3"),
    "conv3d_planar": (planar_3d, "N C 16 S S", "K C 3 3 3"),
    "conv_upsampling": (upsampling, "N S S C", "C 4 4 C"),
}


@dataclass(frozen=True)
class Convolution(Line):
    SMALL: ClassVar = {"N": 2, "C": 8, "K": 16, "S": 10}

    def inputs(self, device: torch.device) -> list[Tensor]:
        shapes = (each.split() for each in CONVOLUTIONS[self.program][1:])
        return [self.normal(device, *(self.sizes.get(n) or int(n) for n in s)) for s in shapes]

    def peers(self, device: torch.device) -> dict[str, Side]:
        function = CONVOLUTIONS[self.program][0]
        return {"eager": calling(function), "inductor": calling(compiled(function))}

    def errors(self, result: Tensor, inputs: Inputs) -> Tensor:
        x, w = inputs
        return result[-1:] - CONVOLUTIONS[self.program][0](x[-1:].double(), w.double())


def lines() -> Iterator[Line]:
    yield Convolution("convolutions", "conv_planar", {"N": 128, "C": 8, "K": 64, "S": 128})
    yield Convolution("convolutions", "conv3d_planar", {"N": 16, "C": 8, "K": 64, "S": 64})
    yield Convolution("convolutions", "conv_upsampling", {"N": 32, "C": 128, "S": 32})
