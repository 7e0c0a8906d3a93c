"""Times launches in turn: on a GPU from CUDA graphs, so that the host's part does not count."""

import statistics
from collections.abc import Callable, Sequence
from functools import cache
from time import perf_counter

import torch
from torch import Tensor

_ROUNDS = 5
# A median this far above the least time shows that another process has the device too. That can
# only add time, so more rounds are then run, and the least counts.
_DISTURBED, _MORE_ROUNDS = 1.25, 20
# A round is so many launches in a CUDA graph, or else calls for about that long.
LAUNCHES_IN_GRAPH = 8
_SECONDS_IN_ROUND = 0.002
# A model's weights come from memory, so on a GPU each launch of a round reads its own copy of an
# input that is smaller than this, and reading so many bytes clears the cache before it.
CACHE_BYTES = 128 << 20

# It takes the number of the launch.
Run = Callable[[int], object]


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Always the same, since cuBLAS keeps a workspace for each stream that it meets."""
    return torch.cuda.Stream(device)


def _seconds(run: Callable[[], object], device: torch.device) -> float:
    if device.type == "cuda":
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        run()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3
    began = perf_counter()
    run()
    return perf_counter() - began


def _captured(run: Run, device: torch.device, ballast: Tensor | None) -> Callable[[], float]:
    stream, graph = _side_stream(device), torch.cuda.CUDAGraph()
    torch.cuda.synchronize(device)
    with torch.cuda.stream(stream):
        _seconds(lambda: run(0), device)  # The libraries choose and allocate at their first call.
        # torch.cuda.graph would first collect all garbage, which takes longer than the race.
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            for number in range(LAUNCHES_IN_GRAPH):
                run(number)
        finally:
            graph.capture_end()

    before = graph.replay if ballast is None else ballast.sum

    def seconds() -> float:
        before()  # The device is busy while the timed one is launched.
        return _seconds(graph.replay, device) / LAUNCHES_IN_GRAPH

    return seconds


def _repeated(run: Run, device: torch.device) -> Callable[[], float]:
    count = 1 + int(_SECONDS_IN_ROUND / min(_seconds(lambda: run(0), device) for _ in range(2)))
    return lambda: _seconds(lambda: [run(0) for _ in range(count)], device) / count


def microseconds(
    runs: Sequence[Run], device: torch.device, *, waits: bool = False, is_cold: bool = False
) -> list[float]:
    """Times them in turn. One that `waits` for the device cannot be captured."""
    if device.type == "cuda" and not waits:
        ballast = torch.zeros(CACHE_BYTES // 4, device=device) if is_cold else None
        timers = [_captured(run, device, ballast) for run in runs]
    else:
        timers = [_repeated(run, device) for run in runs]
    return [1e6 * seconds for seconds in in_turn(timers)]


def in_turn(timers: Sequence[Callable[[], float]]) -> list[float]:
    def times(rounds: int) -> list[tuple[float, ...]]:
        return [*zip(*([seconds() for seconds in timers] for _ in range(rounds)), strict=True)]

    first = times(_ROUNDS)
    if all(statistics.median(each) < _DISTURBED * min(each) for each in first):
        return [*map(statistics.median, first)]
    return [min(*some, *more) for some, more in zip(first, times(_MORE_ROUNDS), strict=True)]


@cache
def pass_microseconds(size: int, device: torch.device) -> float:
    """Between two uses of a large tensor, a model pushes it out of the cache."""
    copies = LAUNCHES_IN_GRAPH if size < CACHE_BYTES else 1
    pairs = [
        [*pair] for pair in torch.ones(copies, 2, 64 + size // 512 * 64, device=device).float()
    ]

    def run(number: int) -> None:
        source, target = pairs[number % copies]
        torch.neg(source, out=target)

    return microseconds([run], device)[0]
