"""How long a graph is tuned if the user does not say.

One call of a model may compile many graphs, so they all draw on one reserve, which bounds the wait.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from time import monotonic

from tilewright._tuning import Task

_RESERVE_SECONDS, _SECONDS_TO_REFILL = 15, 60
_SECONDS_FOR_EACH = 3
# A backward graph has twice the products of its forward graph.
_SHARE_OF_FORWARD = 1 / 3
# A dynamic graph is as a rule compiled at a new size, while the model is already serving.
_SECONDS_FOR_RANGES = 4


class Reserve:
    def __init__(self) -> None:
        self._left: float = _RESERVE_SECONDS
        self._since = monotonic()

    @contextmanager
    def spent_on(self, tasks: Sequence[Task], trains: bool) -> Iterator[float]:
        """Gives their seconds, and is charged those that they take."""
        began = monotonic()
        refill = (began - self._since) * _RESERVE_SECONDS / _SECONDS_TO_REFILL
        self._left = min(_RESERVE_SECONDS, self._left + refill)
        share = min(self._left, _RESERVE_SECONDS * (_SHARE_OF_FORWARD if trains else 1))
        limits = [share, _SECONDS_FOR_EACH * len(tasks)]
        try:
            yield min(*limits, *(_SECONDS_FOR_RANGES for task in tasks if task.sizes))
        finally:
            self._since = monotonic()
            self._left = max(0, self._left - (self._since - began))


@cache
def reserve_of(database: Path) -> Reserve:
    return Reserve()
