"""Compiles a small residual network with tuned kernels, on the GPU or else on the CPU.

    python examples/compile_model.py [DATABASE [SECONDS]]

The first run tunes. Later ones find the kernels in the database.
"""

import logging
import sys

import torch
from torch import nn

import tilewright.torch


class Classifier(nn.Module):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, width, 5, stride=2, padding=2)
        self.conv = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(width)
        self.depthwise = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.head = nn.Linear(width, 91)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        x = self.stem(images).relu()
        x = (self.norm(self.conv(x)) + x).relu()
        scores: torch.Tensor = self.head(self.depthwise(x).mean((2, 3)))
        return scores


def main(database: str | None = None, seconds: str = "10") -> None:
    device, dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
    model = Classifier().eval().to(device, dtype)
    model.to(memory_format=torch.channels_last)
    images = torch.randn(8, 3, 64, 64).to(device, dtype, memory_format=torch.channels_last)

    # What will be tuned, and why the rest is left to PyTorch.
    print(tilewright.torch.tasks(model, images))

    # The log says which side has won each race.
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tilewright").setLevel(logging.INFO)
    options = {"database": database, "time": float(seconds)}
    compiled = torch.compile(model, backend="tilewright", options=options)  # type: ignore[arg-type]
    with torch.no_grad():
        torch.testing.assert_close(compiled(images), model(images), rtol=1e-3, atol=1e-3)
    print("The compiled model agrees with the eager one.")


if __name__ == "__main__":
    main(*sys.argv[1:])
