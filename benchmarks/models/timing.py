"""Times several steps in alternation, and captures them in CUDA graphs."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.profiler import ProfilerActivity

from benchmarks.models.case import MOST_STEPS, Case

Step = Callable[[], Any]

ROUNDS = 7
SECONDS_A_ROUND = 0.025
LEAST_STEPS = 5


def _wait() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def seconds_of(case: Case, step: Step, count: int = 1) -> float:
    """The wall time of one of `count` steps, back to back."""
    case.rewind()
    _wait()
    start = time.perf_counter()
    for _ in range(count):
        step()
    _wait()
    return (time.perf_counter() - start) / count


def alternate(case: Case, steps: Mapping[str, Step]) -> dict[str, float]:
    """Each one's median time. All run equally often, and the order turns round in each round."""
    slowest = max(seconds_of(case, step, 2) for step in steps.values())
    count = min(max(round(SECONDS_A_ROUND / slowest), LEAST_STEPS), MOST_STEPS)
    times: dict[str, list[float]] = {name: [] for name in steps}
    for turn in range(ROUNDS):
        for name in reversed(times) if turn % 2 else times:
            times[name].append(seconds_of(case, steps[name], count))
    return {name: statistics.median(each) for name, each in times.items()}


def capture(case: Case, step: Step) -> Step:
    """Captures a step that has run before on the current stream, which is not the default one."""
    graph = torch.cuda.CUDAGraph()
    case.rewind()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        result = step()

    def replay() -> Any:
        graph.replay()
        return result

    return replay


def profile(case: Case, step: Step) -> str:
    """A step's kernels, or its operators on the CPU, by their total time."""
    repeats = 3
    is_on_gpu = torch.cuda.is_available()
    activity = ProfilerActivity.CUDA if is_on_gpu else ProfilerActivity.CPU
    case.rewind()
    _wait()
    with torch.profiler.profile(activities=[activity]) as profiler:
        for _ in range(repeats):
            step()
        _wait()
    totals: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for event in profiler.events():
        if event.device_type.name == "CUDA" or not is_on_gpu:
            totals[event.name] += event.device_time_total or event.self_cpu_time_total
            counts[event.name] += 1
    rows = [(totals.total(), counts.total(), "in all")]
    rows += [(total, counts[name], name) for name, total in totals.most_common()]
    return "\n".join(
        f"{total / repeats:10.1f} us {count / repeats:5.0f} x  {name[:200]}"
        for total, count, name in rows
    )
