"""Times calls in turn, as `tilewright bench` does: on a GPU from CUDA graphs and from memory."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from benchmarks.programs.line import Inputs, Side

ROUNDS = 7
# Launches rotate through copies of the inputs, which together are larger than any cache.
ROTATED_BYTES = 200e6
MOST_COPIES = 256
CPU_CALLS = 5


def _captured(side: Side, copies: Sequence[Inputs]) -> Callable[[], float]:
    """The side has run before on the current stream, which is not the default one."""
    launches = [side.prepare(inputs) for inputs in copies]
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    # torch.cuda.graph would first collect all garbage, which takes longer than the timing.
    graph.capture_begin(capture_error_mode="thread_local")
    try:
        for launch in launches:
            launch()
    finally:
        graph.capture_end()

    def microseconds() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()  # The device is busy while the timed one is launched.
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return 1e3 * float(start.elapsed_time(end)) / len(launches)

    return microseconds


def _fastest_on_host(launch: Callable[[], Tensor]) -> float:
    times = []
    for _ in range(CPU_CALLS):
        began = time.perf_counter()
        launch()
        times.append(time.perf_counter() - began)
    return 1e6 * min(times)


def race(sides: Mapping[str, Side], inputs: Inputs) -> dict[str, float]:
    """Each one's median microseconds. The order turns round in each round."""
    timers: dict[str, Callable[[], float]]
    if inputs[0].is_cuda:
        count = min(2 + int(ROTATED_BYTES / sum(each.nbytes for each in inputs)), MOST_COPIES)
        copies = [inputs, *([each.clone() for each in inputs] for _ in range(count - 1))]
        timers = {name: _captured(side, copies) for name, side in sides.items()}
    else:
        timers = {
            name: partial(_fastest_on_host, side.prepare(inputs)) for name, side in sides.items()
        }
    times: dict[str, list[float]] = {name: [] for name in sides}
    for turn in range(ROUNDS):
        for name in reversed(times) if turn % 2 else times:
            times[name].append(timers[name]())
    return {name: statistics.median(each) for name, each in times.items()}
