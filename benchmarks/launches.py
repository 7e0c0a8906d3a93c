"""Prints the host's time for a launch: from a compiled graph, and by a bare call.

python benchmarks/launches.py
"""

import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch._inductor.test_operators import realize
from torch._inductor.utils import run_and_get_code

import tilewright as tw

DEVICE = "cuda" if tw.has_gpu() else "cpu"
# On the CPU, a call lasts as long as its kernel, so that must be next to nothing.
SIDE, DTYPE = (256, torch.float16) if DEVICE == "cuda" else (4, torch.float32)


def host_microseconds(calls: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """They take turns. Each starts on an idle GPU, so that no launch waits for a full queue."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(300):
        for name, call in calls.items():
            if DEVICE == "cuda":
                torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            samples[name].append(1e6 * (time.perf_counter() - start) / repeats)
    return {name: statistics.median(times) for name, times in samples.items()}


def in_a_graph(step: Callable[[Tensor], Tensor], x: Tensor, launch: str) -> float:
    """What one more launch adds to a compiled chain of steps. `launch` marks one in its wrapper."""

    def chain(x: Tensor, length: int) -> Tensor:
        for _ in range(length):
            x = step(x)
        return x

    calls: dict[str, Callable[[], object]] = {}
    launches = {}
    for name, length in (("short", 8), ("long", 72)):
        calls[name] = partial(torch.compile(chain, fullgraph=True, dynamic=False), x, length)
        _, [code] = run_and_get_code(calls[name])
        launches[name] = code.count(launch)
    times = host_microseconds(calls, repeats=1)
    return (times["long"] - times["short"]) / (launches["long"] - launches["short"])


def main() -> None:
    a, b, c = (torch.zeros(SIDE, SIDE, dtype=DTYPE, device=DEVICE) for _ in range(3))
    fixed, ranged = (
        tw.load(tw.matmul(m=rows, n=SIDE, k=SIDE, dtype=DTYPE), "tilewright.db", target=DEVICE)
        for rows in (SIDE, tw.Range(1, 16 * SIDE))
    )
    times = {"in a graph: kernel(a, b)": in_a_graph(lambda x: fixed(x, b), a, "  tilewright_1(")}
    if DEVICE == "cuda":
        # Inductor cannot fuse steps of which each reads another row of the one before.
        times["in a graph: Triton"] = in_a_graph(lambda x: realize(x + x.flip(0)), a, ".run(")
    bare: dict[str, Callable[[], object]] = {
        "kernel(a, b)": lambda: fixed(a, b),
        "kernel(a, b), with a range": lambda: ranged(a, b),
        "torch.mm(a, b)": lambda: torch.mm(a, b),
        "kernel(a, b, out=c)": lambda: fixed(a, b, out=c),
        "torch.mm(a, b, out=c)": lambda: torch.mm(a, b, out=c),
    }
    print(f"{DEVICE}; workspaces of {fixed.workspace_bytes} and {ranged.workspace_bytes} bytes")
    for name, microseconds in (times | host_microseconds(bare, repeats=50)).items():
        print(f"{name:<30}{microseconds:6.2f} us")


if __name__ == "__main__":
    main()
