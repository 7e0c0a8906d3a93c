"""Small modules in bf16 and PyTorch's default layout: a large product, then two to five steps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.models.case import Case

Shape = tuple[int, ...]


class Apply(nn.Module):
    """A function of the tensor, and of a random parameter if that has a `shape`."""

    def __init__(self, function: Callable[..., Tensor], shape: Shape | None = None) -> None:
        super().__init__()
        self.function = function
        self.operand = None if shape is None else nn.Parameter(torch.randn(shape))

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x) if self.operand is None else self.function(x, self.operand)


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.branch = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Any:
        return x + self.branch(x)


# The shape of the input, and the layers. Batch normalisations are for inference unless they say so.
_TABLE: dict[str, Callable[[], tuple[Shape, list[nn.Module]]]] = {
    "linear-scale-leaky": lambda: (
        (8192, 8192),
        [nn.Linear(8192, 8192), Apply(lambda x: x * 2), nn.LeakyReLU(0.1)],
    ),
    "linear-gelu-softmax": lambda: (
        (16384, 4096),
        [nn.Linear(4096, 4096), nn.GELU(), nn.Softmax(1)],
    ),
    "linear-residual-layernorm": lambda: (
        (64, 1024, 1024),
        [Residual(nn.Linear(1024, 1024), nn.ReLU()), nn.LayerNorm(1024)],
    ),
    "linear-groupnorm-hardtanh": lambda: (
        (4096, 8192),
        [nn.Linear(8192, 8192), nn.GroupNorm(32, 8192), nn.Hardtanh(-2, 2)],
    ),
    "linear-sigmoid-sum": lambda: (
        (128, 16384),
        [nn.Linear(16384, 16384), nn.Sigmoid(), Apply(lambda x: x.sum(1))],
    ),
    "linear-tanh-logsumexp": lambda: (
        (16384, 1024),
        [nn.Linear(1024, 10000), Apply(lambda x: (30 * torch.tanh(x / 30)).logsumexp(1))],
    ),
    "linear-batchstats-silu": lambda: (
        (32768, 2048),
        [
            nn.Linear(2048, 2048),
            nn.BatchNorm1d(2048, track_running_stats=False),
            Apply(torch.add, (2048,)),
            nn.SiLU(),
        ],
    ),
    "linear-glu-rmsnorm": lambda: (
        (262144, 256),
        [nn.Linear(256, 512, bias=False), nn.GLU(), nn.RMSNorm(256, eps=1e-6)],
    ),
    "linear-maxpool-mean": lambda: (
        (32, 2000, 500),
        [nn.Linear(500, 1500), nn.Mish(), nn.MaxPool1d(2), Apply(lambda x: x.mean(1))],
    ),
    "conv1d-batchnorm-maxpool": lambda: (
        (64, 64, 16384),
        [nn.Conv1d(64, 128, 3, padding=1), nn.BatchNorm1d(128), nn.ReLU(), nn.MaxPool1d(4)],
    ),
    "conv1d-audio-groupnorm": lambda: (
        (16, 1, 80000),
        [nn.Conv1d(1, 512, 10, stride=5, bias=False), nn.GroupNorm(512, 512), nn.GELU()],
    ),
    "conv1d-dilated-gate": lambda: (
        (32, 256, 8192),
        [
            nn.Conv1d(256, 512, 3, padding=4, dilation=4),
            Apply(lambda x: x[:, :256].tanh() * x[:, 256:].sigmoid()),
        ],
    ),
    "depthwise1d-silu-scale": lambda: (
        (16, 2048, 4096),
        [
            nn.Conv1d(2048, 2048, 4, padding=3, groups=2048),
            Apply(lambda x: x[..., :-3]),
            nn.SiLU(),
            Apply(torch.mul, (2048, 1)),
        ],
    ),
    "transposed1d-leaky-clamp": lambda: (
        (32, 256, 4096),
        [nn.ConvTranspose1d(256, 128, 16, 8, 4), nn.LeakyReLU(0.1), nn.Hardtanh()],
    ),
    "conv2d-stem-maxpool": lambda: (
        (128, 3, 224, 224),
        [
            nn.Conv2d(3, 64, 7, 2, 3, bias=False),
            nn.BatchNorm2d(64),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
        ],
    ),
    "conv2d-relu-bias": lambda: (
        (64, 64, 128, 128),
        [nn.Conv2d(64, 128, 3), nn.ReLU(), Apply(torch.add, (128, 1, 1))],
    ),
    "conv2d-min-tanh": lambda: (
        (64, 16, 256, 256),
        [nn.Conv2d(16, 64, 3), Apply(lambda x: torch.min(x, 1, keepdim=True).values), nn.Tanh()],
    ),
    "conv2d-instancenorm-prelu": lambda: (
        (32, 32, 256, 256),
        [nn.Conv2d(32, 32, 5, padding=2), nn.InstanceNorm2d(32, affine=True), nn.PReLU(32)],
    ),
    "conv2d-wide-residual": lambda: (
        (128, 512, 32, 32),
        [Residual(nn.Conv2d(512, 512, 3, padding=1), nn.GroupNorm(32, 512), nn.SiLU())],
    ),
    "conv2d-pointwise-avgpool": lambda: (
        (128, 256, 56, 56),
        [nn.Conv2d(256, 512, 1), nn.Hardswish(), nn.AdaptiveAvgPool2d(1), nn.Flatten()],
    ),
    "grouped2d-batchnorm-relu": lambda: (
        (128, 256, 56, 56),
        [nn.Conv2d(256, 256, 3, padding=1, groups=32), nn.BatchNorm2d(256), nn.ReLU()],
    ),
    "depthwise2d-batchnorm-relu6": lambda: (
        (128, 96, 112, 112),
        [nn.Conv2d(96, 96, 3, 2, 1, groups=96, bias=False), nn.BatchNorm2d(96), nn.ReLU6()],
    ),
    "transposed2d-bias-tanh": lambda: (
        (32, 64, 128, 128),
        [
            nn.ConvTranspose2d(64, 64, 4, 2, 1),
            Apply(torch.sub, (64, 1, 1)),
            nn.Tanh(),
            Apply(lambda x: x / 2),
        ],
    ),
    "transposed2d-softmax-scale": lambda: (
        (64, 128, 96, 96),
        [
            nn.ConvTranspose2d(128, 21, 3, 2, 1, output_padding=1),
            nn.Softmax(1),
            Apply(torch.mul, (21, 1, 1)),
            nn.Sigmoid(),
        ],
    ),
    "conv3d-softmax-maxpool": lambda: (
        (64, 3, 32, 64, 64),
        [nn.Conv3d(3, 16, 3), nn.Softmax(1), nn.MaxPool3d(2), nn.MaxPool3d(2)],
    ),
    "conv3d-groupnorm-mean": lambda: (
        (16, 32, 32, 64, 64),
        [
            nn.Conv3d(32, 64, 3, padding=1),
            nn.GroupNorm(8, 64),
            nn.Hardswish(),
            Apply(lambda x: x.mean((2, 3, 4))),
        ],
    ),
    "conv3d-leaky-clamp-gelu": lambda: (
        (64, 8, 16, 64, 64),
        [
            nn.Conv3d(8, 64, 3),
            nn.LeakyReLU(0.2),
            Apply(torch.add, (64, 1, 1, 1)),
            Apply(lambda x: x.clamp(-1, 1)),
            nn.GELU(),
        ],
    ),
    "depthwise3d-silu-avgpool": lambda: (
        (16, 96, 16, 56, 56),
        [nn.Conv3d(96, 96, 3, padding=1, groups=96), nn.SiLU(), nn.AdaptiveAvgPool3d(1)],
    ),
    "transposed3d-batchnorm-maxpool": lambda: (
        (16, 32, 16, 32, 32),
        [nn.ConvTranspose3d(32, 64, 3, 2, 1), nn.BatchNorm3d(64), nn.ELU(), nn.MaxPool3d(2)],
    ),
    "transposed3d-logsumexp-relu": lambda: (
        (16, 64, 24, 48, 48),
        [
            nn.ConvTranspose3d(64, 32, 2, 2),
            Apply(lambda x: 4 * x),
            Apply(lambda x: x.logsumexp(1, keepdim=True)),
            nn.ReLU(),
        ],
    ),
}


def _build(name: str, small: bool) -> Case:
    shape, layers = _TABLE[name]()
    if small:
        kept = len(shape) - 1 if name.startswith("linear") else 1
        shape = (4, *(n if axis == kept else min(n, 12) for axis, n in enumerate(shape) if axis))
    model = nn.Sequential(*layers).eval()
    # A normalisation starts as ones and zeros, with which a kernel could leave them out unseen.
    for tensor in model.state_dict().values():
        if tensor.is_floating_point() and tensor.min() == tensor.max():
            tensor += 0.5 * torch.rand_like(tensor)
    return Case(model, [torch.randn(shape)]).to(torch.bfloat16)


MODULES: dict[str, Callable[[bool], Case]] = {name: partial(_build, name) for name in _TABLE}
