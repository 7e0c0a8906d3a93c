"""One residual block and one transformer of SDXL's U-Net, as at its level of 640 channels."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

HEAD = 64
GROUPS = 32
DEPTH = 2


def _normed_convolution(width: int) -> nn.Module:
    return nn.Sequential(
        nn.GroupNorm(GROUPS, width), nn.SiLU(), nn.Conv2d(width, width, 3, padding=1)
    )


class Attention(nn.Module):
    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(context, width, bias=False)
        self.value = nn.Linear(context, width, bias=False)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, context: Tensor) -> Any:
        query, key, value = (
            each.unflatten(2, (-1, HEAD)).transpose(1, 2)
            for each in (self.query(x), self.key(context), self.value(context))
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        return self.out(attended.transpose(1, 2).flatten(2))


class TransformerLayer(nn.Module):
    def __init__(self, width: int, text: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.to_image = Attention(width, width)
        self.to_text = Attention(width, text)
        self.up = nn.Linear(width, 8 * width)
        self.down = nn.Linear(4 * width, width)

    def forward(self, x: Tensor, text: Tensor) -> Any:
        normed = self.norms[0](x)
        x = x + self.to_image(normed, normed)
        x = x + self.to_text(self.norms[1](x), text)
        hidden, gate = self.up(self.norms[2](x)).chunk(2, -1)
        return x + self.down(hidden * functional.gelu(gate))


class Blocks(nn.Module):
    def __init__(self, width: int, time: int, text: int) -> None:
        super().__init__()
        self.first = _normed_convolution(width)
        self.time = nn.Sequential(nn.SiLU(), nn.Linear(time, width))
        self.second = _normed_convolution(width)
        self.norm = nn.GroupNorm(GROUPS, width, eps=1e-6)
        self.enter = nn.Linear(width, width)
        self.layers = nn.ModuleList(TransformerLayer(width, text) for _ in range(DEPTH))
        self.leave = nn.Linear(width, width)

    def forward(self, x: Tensor, time: Tensor, text: Tensor) -> Any:
        x = x + self.second(self.first(x) + self.time(time)[:, :, None, None])
        tokens = self.enter(self.norm(x).permute(0, 2, 3, 1).flatten(1, 2))
        for layer in self.layers:
            tokens = layer(tokens, text)
        return x + self.leave(tokens).unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)
