"""Products with a norm, a reduction or another product, beside Inductor."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.programs.line import COMPARED_ROWS, Call, Inputs, Line, Side, calling, compiled


def linear_norm(x: Tensor, w: Tensor, skip: Tensor, gain: Tensor) -> Tensor:
    return functional.layer_norm(functional.linear(x, w) + skip, gain.shape, gain)


def norm_linear(x: Tensor, gain: Tensor, w: Tensor) -> Tensor:
    return functional.linear(functional.rms_norm(x, list(gain.shape), gain, 1e-5), w)


def linear_logsumexp(x: Tensor, w: Tensor) -> Tensor:
    return functional.linear(x, w).to(torch.promote_types(x.dtype, torch.float32)).logsumexp(-1)


def narrow_mlp(x: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return functional.linear(functional.gelu(functional.linear(x, up)), down)


# The function, the sizes, and the shape of each input. A matrix without M holds weights.
CHAINS: dict[str, tuple[Call, dict[str, int], str]] = {
    "linear_norm": (linear_norm, {"M": 4096, "N": 768, "K": 768}, "MK NK MN N"),
    "norm_linear": (norm_linear, {"M": 1, "N": 6144, "K": 4096}, "MK K NK"),
    "linear_logsumexp": (linear_logsumexp, {"M": 4096, "N": 32000, "K": 1024}, "MK NK"),
    "narrow_mlp": (narrow_mlp, {"M": 100352, "D": 96, "H": 384}, "MD HD DH"),
}


@dataclass(frozen=True)
class Chain(Line):
    @property
    def shapes(self) -> list[str]:
        return CHAINS[self.program][2].split()

    def inputs(self, device: torch.device) -> list[Tensor]:
        inputs = []
        for axes in self.shapes:
            shape = [self.sizes[axis] for axis in axes]
            scale = shape[-1] ** -0.5 if len(axes) == 2 and "M" not in axes else 1
            inputs.append(self.normal(device, *shape, scale=scale))
        return inputs

    def peers(self, device: torch.device) -> dict[str, Side]:
        return {"inductor": calling(compiled(CHAINS[self.program][0]))}

    def errors(self, result: Tensor, inputs: Inputs) -> Tensor:
        parts = [
            (tensor[-COMPARED_ROWS:] if "M" in axes else tensor).double()
            for tensor, axes in zip(inputs, self.shapes, strict=True)
        ]
        return result[-COMPARED_ROWS:] - CHAINS[self.program][0](*parts)


def lines() -> Iterator[Line]:
    for program, (_, sizes, _) in CHAINS.items():
        yield Chain("chains", program, sizes)
