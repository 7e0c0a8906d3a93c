"""Attention, beside cuDNN and flash attention, or FlexAttention for a variant."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from benchmarks.programs.line import COMPARED_ROWS, Call, Inputs, Line, Side, calling, compiled


@dataclass(frozen=True)
class Variant:
    """As FlexAttention takes it. `score` also takes the inputs after the values."""

    sees: Callable[[Tensor, Tensor, Mapping[str, int]], Tensor] | None = None
    score: Call = lambda score, h, i, j: score


def _causal(i: Tensor, j: Tensor, sizes: Mapping[str, int]) -> Tensor:
    return j <= i


VARIANTS = {
    "attention": Variant(),
    "attention_causal": Variant(_causal),
    "attention_window": Variant(
        lambda i, j, sizes: (j <= i) & (i - j < sizes["Window"]),
        lambda score, h, i, j: 30 * torch.tanh(score / 30),
    ),
    "attention_alibi": Variant(_causal, lambda score, h, i, j, slope: score - slope[h] * (i - j)),
    "attention_bias": Variant(None, lambda score, h, i, j, bias: score + bias[h, i, j]),
}
BACKENDS = {"cudnn": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}


@dataclass(frozen=True)
class Attention(Line):
    # With none, the peer is FlexAttention.
    backends: Sequence[str] = field(default=tuple(BACKENDS))

    SMALL: ClassVar = {"B": 1, "H": 4, "D": 16, "Window": 24}

    @property
    def name(self) -> str:
        shape = "x".join(str(self.sizes[size]) for size in "BHSD")
        return f"{self.group}/{shape}{self.program.removeprefix('attention')}"

    def inputs(self, device: torch.device) -> list[Tensor]:
        b, h, g, q, s, d = (self.sizes[size] for size in "BHGQSD")
        shapes: list[tuple[int, ...]] = [(b, h, q, d), (b, h // g, s, d), (b, h // g, s, d)]
        if self.program == "attention_bias":
            shapes.append((h, q, s))
        inputs = [self.normal(device, *shape) for shape in shapes]
        if self.program == "attention_alibi":
            inputs.append(torch.exp2(-8 * torch.arange(1, h + 1, device=device) / h))
        return inputs

    def _dot_product(self, backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(
                q,
                k,
                v,
                is_causal=self.program == "attention_causal",
                enable_gqa=self.sizes["G"] > 1,
            )

    def _flex(self, device: torch.device) -> Call:
        sizes, sees, modify = self.sizes, VARIANTS[self.program].sees, VARIANTS[self.program].score
        mask = None
        if sees is not None:
            mask = create_block_mask(
                lambda b, h, i, j: sees(i, j, sizes), None, None, sizes["Q"], sizes["S"], device
            )

        def call(query: Tensor, key: Tensor, value: Tensor, *others: Tensor) -> Any:
            def score_mod(score: Tensor, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
                return modify(score, h, i, j, *others)

            return flex_attention(query, key, value, score_mod, mask)

        return compiled(call)

    def peers(self, device: torch.device) -> dict[str, Side]:
        sides = {
            name: calling(partial(self._dot_product, BACKENDS[name])) for name in self.backends
        }
        return sides or {"flex": calling(self._flex(device))}

    def errors(self, result: Tensor, inputs: Inputs) -> Tensor:
        query, key, value, *others = inputs
        batch, heads, group, q, s, d = (self.sizes[size] for size in "BHGQSD")
        variant = VARIANTS[self.program]
        rows = torch.arange(q - 1, -1, -(1 + q // COMPARED_ROWS), device=result.device)
        i, j = rows[:, None], torch.arange(s, device=result.device)[None]
        errors = []
        for number in range(4):
            b, h = number * (batch - 1) // 3, number * (heads - 1) // 3
            score = query[b, h, rows].double() @ key[b, h // group].double().T / d**0.5
            score = variant.score(score, h, i, j, *others)
            if variant.sees is not None:
                score = score.masked_fill(~variant.sees(i, j, self.sizes), -torch.inf)
            errors.append(result[b, h, rows] - score.softmax(-1) @ value[b, h // group].double())
        return torch.stack(errors)


def _attention(group: str, shape: str, variant: str = "", **options: Any) -> Attention:
    b, h, s, d = map(int, shape.split("x"))
    is_decoding = group in ("decoding", "paged")
    sizes = {"B": b, "H": h, "G": 4 if is_decoding else 1, "Q": 1 if is_decoding else s}
    sizes |= {"S": s, "D": d} | ({"Window": 1024} if variant == "window" else {})
    return Attention(group, f"attention_{variant}".rstrip("_"), sizes, **options)


def lines() -> Iterator[Line]:
    for heads, width in ((16, 128), (32, 64)):
        for batch, length in ((4, 2048), (2, 4096), (2, 16384)):
            for variant in ("", "causal"):
                yield _attention("long", f"{batch}x{heads}x{length}x{width}", variant)
    for shape in ("8x12x128x64", "32x12x197x64", "16x16x577x64"):
        yield _attention("short", shape)
    for shape in ("32x8x77x64", "8x16x512x128", "8x12x1024x64"):
        yield _attention("short", shape, "causal")
    for shape in ("8x32x4096x128", "1x32x2048x64", "1x32x16384x128", "32x32x1024x128"):
        yield _attention("decoding", shape)
    for variant in ("window", "alibi", "bias"):
        yield _attention("variants", "2x16x4096x128", variant, backends=())
    yield _attention("paged", "16x32x4096x128")
    yield _attention("mma", "2x16x4096x128", backends=["flash"], intrinsics=["mma"])
    yield _attention(
        "cpu", "1x12x1024x64", backends=["flash"], dtype=torch.float32, is_for_cpu=True
    )
