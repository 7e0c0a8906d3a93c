"""Quantised weights, beside the vendor's product of unpacked ones, or its scaled product."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

import tilewright as tw
from benchmarks.programs.line import COMPARED_ROWS, Inputs, Line, Side

GROUP = 128
E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


def _nibbles(words: Tensor) -> Tensor:
    """Along the last axis, lowest first."""
    octets = words.contiguous().view(torch.uint8)
    return torch.stack([octets & 15, octets >> 4], -1).flatten(-2).int()


def _int4(words: Tensor, scales: Tensor) -> Tensor:
    return (_nibbles(words) - 8) * scales.repeat_interleave(GROUP, 1)


def _less_zeros(codes: Tensor, zeros: Tensor, scales: Tensor) -> Tensor:
    return ((codes - zeros.repeat_interleave(GROUP, 0)) * scales.repeat_interleave(GROUP, 0)).T


def _gptq(words: Tensor, zeros: Tensor, scales: Tensor) -> Tensor:
    return _less_zeros(_nibbles(words.T).T, (_nibbles(zeros) + 1) % 16, scales)


def _awq(words: Tensor, zeros: Tensor, scales: Tensor) -> Tensor:
    codes, zeros = (_nibbles(t).unflatten(1, (-1, 2, 4)).mT.flatten(1) for t in (words, zeros))
    return _less_zeros(codes, zeros, scales)


def _mxfp4(codes: Tensor, exponents: Tensor) -> Tensor:
    values = torch.tensor([*E2M1, *(-each for each in E2M1)], device=codes.device)
    return values[_nibbles(codes)] * torch.exp2(exponents - 127.0).repeat_interleave(32, 1)


# The names of each format's tensors, and its weights as [N, K].
FORMATS: dict[str, tuple[Sequence[str], Callable[..., Tensor]]] = {
    "int4_linear": (("Words", "Scale"), _int4),
    "gptq_linear": (("qweight", "qzeros", "scales"), _gptq),
    "awq_linear": (("qweight", "qzeros", "scales"), _awq),
    "mxfp4_linear": (("Code", "Scale"), _mxfp4),
}


@dataclass(frozen=True)
class Packed(Line):
    is_ranged: bool = False

    SMALL: ClassVar = {"K": 2 * GROUP}

    @property
    def constants(self) -> Sequence[str]:
        return FORMATS[self.program][0]

    @property
    def ranges(self) -> Mapping[str, tw.Range]:
        return {"M": tw.Range(1, 2048)} if self.is_ranged else {}

    def inputs(self, device: torch.device) -> list[Tensor]:
        m, n, k = (self.sizes[size] for size in "MNK")
        octets = partial(torch.randint, dtype=torch.uint8, device=device)

        def words(rows: int, codes: int) -> Tensor:
            return octets(256, (rows, codes // 2)).view(torch.int32)

        x, scale = self.normal(device, m, k), k**-0.5 / 4
        if self.program == "mxfp4_linear":
            return [x, octets(256, (n, k // 2)), octets(118, 122, (n, k // 32))]
        if self.program == "int4_linear":
            return [x, words(n, k), self.normal(device, n, k // GROUP, scale=scale)]
        codes = words(k // 8, 8 * n) if self.program == "gptq_linear" else words(k, n)
        return [x, codes, words(k // GROUP, n), self.normal(device, k // GROUP, n, scale=scale)]

    def _weights(self, inputs: Inputs) -> Tensor:
        return FORMATS[self.program][1](*inputs[1:]).to(self.dtype).contiguous()

    def peers(self, device: torch.device) -> dict[str, Side]:
        return {"unpacked": Side(lambda t: partial(functional.linear, t[0], self._weights(t)))}

    def errors(self, result: Tensor, inputs: Inputs) -> Tensor:
        exact = inputs[0][-COMPARED_ROWS:].double() @ self._weights(inputs).double().T
        return result[-COMPARED_ROWS:] - exact


@dataclass(frozen=True)
class BlockScaled(Line):
    SMALL: ClassVar = {"N": GROUP, "K": 4 * GROUP}

    def inputs(self, device: torch.device) -> list[Tensor]:
        m, n, k = (self.sizes[size] for size in "MNK")
        factors = [self.normal(device, rows, k).to(torch.float8_e4m3fn) for rows in (m, n)]
        shapes = (k // GROUP, m), (n // GROUP, k // GROUP)
        return [*factors, *(torch.rand(shape, device=device) + 0.5 for shape in shapes)]

    def peers(self, device: torch.device) -> dict[str, Side]:
        def prepare(inputs: Inputs) -> Callable[[], Tensor]:
            x, w, of_x, of_w = inputs
            return partial(torch._scaled_mm, x, w.T, of_x.T, of_w.T, out_dtype=self.dtype)

        return {"scaled_mm": Side(prepare)} if device.type == "cuda" else {}

    def errors(self, result: Tensor, inputs: Inputs) -> Tensor:
        x, w, of_x, of_w = inputs
        x = x[-COMPARED_ROWS:].double() * of_x.T[-COMPARED_ROWS:].repeat_interleave(GROUP, 1)
        w = w.double() * of_w.repeat_interleave(GROUP, 0).repeat_interleave(GROUP, 1)
        return result[-COMPARED_ROWS:] - x @ w.T


def lines() -> Iterator[Line]:
    for rows in (1, 16, 128, 2048):
        sizes, label = {"M": rows, "N": 14336, "K": 4096}, str(rows)
        yield Packed("4-bit", "int4_linear", sizes, label=label)
        yield Packed("range", "int4_linear", sizes, label=label, is_ranged=True)
        for program in ("gptq_linear", "awq_linear"):
            yield Packed("4-bit", program, sizes, torch.half, label=label)
        if rows <= 16:
            yield Packed("4-bit", "mxfp4_linear", {"M": rows, "N": 5760, "K": 2880}, label=label)
            yield Packed("mma", "int4_linear", sizes, intrinsics=["mma"], label=label)
    for rows in (64, 4096):
        yield BlockScaled("fp8", "fp8_blocks", {"M": rows, "N": 4096, "K": 7168}, label=str(rows))
