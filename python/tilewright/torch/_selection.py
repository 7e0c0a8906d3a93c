"""Decides which matches get our kernel: it loads, tunes what is missing, and races."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._python_dispatch import _disable_current_modes

from tilewright import _native
from tilewright._database import Database
from tilewright._errors import Error
from tilewright._kernel import Kernel
from tilewright._models.formulas import OPERATIONS
from tilewright._models.graph import Mismatch, Value
from tilewright._models.matching import PATTERNS, Match
from tilewright._native import Origin, Workload
from tilewright._tuning import tune_in_turn
from tilewright.torch import _race
from tilewright.torch._calls import CALLS, Call
from tilewright.torch._symbols import NEEDED, WANTED

_log = logging.getLogger("tilewright")

# The budget, unless one is given: so much for each missing workload, up to the last figure.
_SECONDS_FOR_FIXED, _SECONDS_FOR_RANGE, _MOST_SECONDS = 4, 20, 100


@dataclass(frozen=True)
class Policy:
    database: Database
    # A database that the user did not name may have come with the folder, and so may its code.
    is_database_named: bool
    time: float | None
    races: bool


@contextmanager
def _real_tensors_on(device: torch.device) -> Iterator[None]:
    """The compiler, which calls us, works on fake ones."""
    with ExitStack() as stack:
        stack.enter_context(unset_fake_temporarily())
        stack.enter_context(_disable_current_modes())
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.autocast(device.type, enabled=False))
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        yield


class Selection:
    """For the matches of one graph on one device."""

    def __init__(self, matches: Sequence[Match], device: torch.device, policy: Policy) -> None:
        self._device = device
        self._policy = policy
        self._target = "cpu" if device.type == "cpu" else f"cuda:{device.index}"
        self._matched = {node for match in matches for node in match.chain.nodes}
        self.calls: dict[Workload, Call] = {}
        workloads = [match.workload(WANTED) for match in matches]
        distinct = dict(zip(workloads, matches, strict=True))

        with _real_tensors_on(device):
            missing = {one for one, match in distinct.items() if self._cover(match) is None}
            failures = self._tune(Counter(one for one in workloads if one in missing))
            for workload, match in distinct.items():
                try:
                    if workload in failures:
                        raise Mismatch(failures[workload])
                    self.calls[workload] = self._choose(match)
                except Mismatch as mismatch:
                    _log.info("left to PyTorch: %s: %s", workload, mismatch)
                except RuntimeError as error:  # Ours and PyTorch's, such as for want of memory.
                    _log.warning("left to PyTorch: %s: %s", workload, error)

    def _is_absorbed(self, value: Value) -> bool:
        """Whether only Inductor's own kernels read it, as a layer normalisation does."""
        readers = list(value.readers)
        while views := [node for node in readers if node.op == "reshape"]:
            readers = [node for node in readers if node not in views]
            readers += [reader for view in views for reader in view.output.readers]
        return any(node.op in OPERATIONS for node in readers) and not any(
            node in self._matched or node.op in PATTERNS for node in readers
        )

    def _cover(self, match: Match) -> Workload | None:
        """The workload in the database whose kernels serve it."""
        path = self._policy.database.path
        covers = (
            _native.tuned_cover(match.workload(ends), path, self._target)
            for ends in (WANTED, NEEDED)
        )
        return next((cover for cover in covers if cover is not None), None)

    def _tune(self, counts: Counter[Workload]) -> dict[Workload, str]:
        time = self._policy.time
        if time is None:
            each = (
                _SECONDS_FOR_RANGE if ".." in one.text else _SECONDS_FOR_FIXED for one in counts
            )
            time = min(_MOST_SECONDS, sum(each))
        if not counts or time == 0:
            return {}
        failures = tune_in_turn(counts, self._policy.database, time=time, target=self._target)
        for workload, why in failures.items():
            _log.warning("tuning %s has failed: %s", workload, why)
        return failures

    def _choose(self, match: Match) -> Call:
        cover = self._cover(match)
        path, is_named = self._policy.database.path, self._policy.is_database_named
        kernel = cover and Kernel(_native.load(cover, path, self._target, is_named))
        if not kernel or kernel.origin is not Origin.TUNED:
            raise Mismatch("the database has no kernel that was tuned for it here")
        op = match.chain.anchor.op
        call = CALLS[op](match.keys, kernel)
        tensors = _race.example_tensors(match, self._device)
        if op in ("matmul", "conv2d") and not _race.agrees(call, tensors):
            raise Error("its result is not PyTorch's; please report this")
        if not self._policy.races:
            _log.info("taken: %s", cover)
            return call
        ours, theirs = _race.race(call, tensors, self._is_absorbed(match.chain.value))
        if theirs <= ours:
            raise Mismatch(f"PyTorch takes {theirs:.1f} us, and we take {ours:.1f} us")
        _log.info("taken: %s: PyTorch takes %.1f us, and we take %.1f us", cover, theirs, ours)
        return call
