import os
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from tilewright import _native
from tilewright._database import Database
from tilewright._native import Workload
from tilewright._progress import ProgressLines
from tilewright._results import Progress, TuneResult


def tune(
    workload: Workload,
    database: Database | str | os.PathLike[str],
    *,
    time: float | None = None,
    trials: int | None = None,
    seed: int = 0,
    target: str = "auto",
    intrinsics: Sequence[str] = (),
    on_progress: Callable[[Progress], bool | None] | None = None,
) -> TuneResult:
    """Searches for the fastest kernel, resuming from the database, and stores every trial.

    With neither `time`, in seconds, nor `trials`, it ends when it has converged. Other threads run
    meanwhile. Ctrl-C ends it with its trials stored, and raises KeyboardInterrupt.

    Progress is shown on standard error, unless `on_progress` takes it. If that returns False, the
    search ends and keeps its best so far.
    """
    with closing(ProgressLines()) as lines:

        def tell(*facts: Any) -> bool:
            if on_progress is None:
                return lines.show(workload, Progress(*facts))
            answer = on_progress(Progress(*facts))
            return answer is None or bool(answer)

        families = [intrinsics] if isinstance(intrinsics, str) else intrinsics
        path = Database(database).path
        return TuneResult(*_native.tune(workload, path, time, trials, seed, target, families, tell))


class Task(NamedTuple):
    """A workload of a model."""

    workload: Workload
    # How often one call of the model launches it.
    count: int  # type: ignore[assignment]
    # The values of its ranged sizes in the call at hand.
    sizes: Sequence[int] = ()


class Tuned(NamedTuple):
    """One of the two is set."""

    # At the task's sizes.
    microseconds: float | None
    failure: str | None


def tune_model(
    tasks: Sequence[Task], database: Database, *, time: float, target: str
) -> list[Tuned]:
    """Stores a checked kernel for each task, even if that takes longer than `time` seconds.

    What is left of them goes into searches where the model's time is. Ctrl-C keeps what has been
    stored, and raises KeyboardInterrupt.
    """
    return [Tuned(*row) for row in _native.tune_model(tasks, database.path, time, target)]
