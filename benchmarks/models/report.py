"""The figures of each model, and their tables."""

import math
import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

SIDES = ("inductor", "tilewright")
# Our error may be so many times the larger of eager PyTorch's and Inductor's.
MOST_ERROR = 2


@dataclass
class Result:
    """Each dictionary is by side, and times are in seconds."""

    name: str
    device: str = ""
    torch: str = ""
    plain: dict[str, float] = field(default_factory=dict)
    graphed: dict[str, float] = field(default_factory=dict)
    cold: dict[str, float] = field(default_factory=dict)
    warm: dict[str, float] = field(default_factory=dict)
    error: dict[str, float] = field(default_factory=dict)
    failure: str | None = None

    def judge(self) -> None:
        if self.failure is None:
            ours, theirs = (
                self.error["tilewright"],
                max(self.error["eager"], self.error["inductor"]),
            )
            if not ours <= MOST_ERROR * theirs < math.inf:
                self.failure = f"our error is {ours:.1e}, and PyTorch's is {theirs:.1e}"


def _speed_up(times: dict[str, float]) -> float:
    return times["inductor"] / times["tilewright"]


def _cells(figures: dict[str, float], keys: Iterable[str], form: str, unit: float = 1) -> list[str]:
    return [format(figures[key] / unit, form) if key in figures else "" for key in keys]


def _race(times: dict[str, float]) -> list[str]:
    return [*_cells(times, SIDES, ".3f", 1e-3), f"{_speed_up(times):.2f}" if times else ""]


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heads, ["---"] * len(heads), *rows])


def tables(results: Sequence[Result], modules: Collection[str]) -> str:
    parts = sorted({f"On {one.device}, with PyTorch {one.torch}." for one in results if one.device})
    heads = ["Inductor, ms", "Ours, ms", "Speed-up"]
    parts.append(
        _table(
            ["Model", *heads, "In CUDA graphs: Inductor, ms", *heads[1:]],
            ([one.name, *_race(one.plain), *_race(one.graphed)] for one in results),
        )
    )
    heads = ["Cold: Inductor, s", "Ours, s", "Warm: Inductor, s", "Ours, s"]
    parts.append(
        _table(
            ["Model", *heads, "Error: eager", "Inductor", "Ours"],
            (
                [
                    one.name,
                    *_cells(one.cold, SIDES, ".1f"),
                    *_cells(one.warm, SIDES, ".1f"),
                    *_cells(one.error, ["eager", *SIDES], ".1e"),
                ]
                for one in results
            ),
        )
    )
    right = [one for one in results if one.name in modules and one.failure is None]
    for manner, races in (
        ("without", [one.plain for one in right]),
        ("with", [one.graphed for one in right if one.graphed]),
    ):
        if races:
            mean = statistics.geometric_mean(map(_speed_up, races))
            parts.append(
                f"The geometric mean of {len(races)} of the {len(modules)} modules, "
                f"{manner} CUDA graphs: {mean:.2f}."
            )
    parts += [f"{one.name} FAILED: {one.failure}" for one in results if one.failure is not None]
    return "\n\n".join(parts)
