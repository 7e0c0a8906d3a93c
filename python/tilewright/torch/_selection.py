"""Decides which programs get our kernel: it tunes, races, and stores the verdicts."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
from typing import NamedTuple

import torch
from filelock import FileLock
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._python_dispatch import _disable_current_modes

from tilewright import _native
from tilewright._database import Database
from tilewright._errors import Error
from tilewright._kernel import Kernel
from tilewright._models.graph import Graph, Value
from tilewright._models.program import Program
from tilewright._models.sizes import Shape, largest
from tilewright._native import Workload
from tilewright._tuning import Task, tune_model
from tilewright.torch._budget import reserve_of
from tilewright.torch._loading import Stored, load_anew
from tilewright.torch._originals import Originals
from tilewright.torch._passes import Passes, passes_for
from tilewright.torch._race import Race, as_called
from tilewright.torch._symbols import NEEDED, WANTED

_log = logging.getLogger("tilewright")

# A tie goes to us, since our launch costs the host far less than the vendor's.
_TIE = 1.02
_SMALL_WORKSPACE = 32 << 20


def target_of(device: torch.device) -> str:
    return "cpu" if device.type == "cpu" else f"cuda:{device.index}"


@dataclass(frozen=True)
class Policy:
    database: Database
    is_database_named: bool
    time: float | None
    races: bool
    # Whether a backward graph will follow the forward one.
    trains: bool = False

    @cached_property
    def writes(self) -> bool:
        path = self.database.path
        places = [path.absolute().parent, *([path] if path.exists() else [])]
        return self.time != 0 and all(os.access(place, os.W_OK) for place in places)

    def revision(self, device: torch.device) -> str:
        """It changes with whatever in the database could change our choices."""
        return _native.revision(self.database.path, target_of(device), self.writes)


class Choice(NamedTuple):
    program: Program
    originals: Originals
    stored: Stored
    kernel: Future[Kernel]
    # The values of its ranged sizes.
    sizes: Shape


class _Verdict(NamedTuple):
    """In microseconds. Ours is None if we have no kernel, and theirs if there was no race."""

    ours: float | None = None
    theirs: float | None = None


class _Case(NamedTuple):
    """Programs that are equal in this share their verdict."""

    workload: Workload
    passes: Passes
    # The digest of the nodes, with which the kernel is compared.
    nodes: str


@contextmanager
def real_tensors_on(device: torch.device) -> Iterator[None]:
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
    """For the programs of one graph on one device."""

    def __init__(
        self, programs: Sequence[Program], graph: Graph, device: torch.device, policy: Policy
    ) -> None:
        self._device, self._target = device, target_of(device)
        self._policy, self._path = policy, policy.database.path.absolute()
        self._revision = policy.revision(device)
        self._cases: dict[_Case, list[Program]] = defaultdict(list)
        self._originals: dict[Program, Originals] = {}
        # Stored machine code serves only the names that it was tuned with.
        spellings: dict[Workload, Workload] = {}
        epilogues = {v for one in programs if one.region.products for v in one.region.replaces}
        for program in programs:
            workload = spellings.setdefault(own := program.workload(WANTED), own)
            passes = passes_for(program, graph, epilogues)
            originals = self._originals[program] = Originals(program)
            self._cases[_Case(workload, passes, originals.digest)].append(program)
        self._covers: dict[_Case, Workload | None] = {}
        self._kernels: dict[Workload, Future[Kernel]] = {}
        self._verdicts: dict[_Case, _Verdict] = {}
        self._failures: dict[Workload, str] = {}

        with real_tensors_on(device), ExitStack() as stack:
            if policy.writes:
                # Of several processes, one decides, and the others find its verdicts.
                stack.enter_context(FileLock(f"{self._path}.lock"))
            self._decide(self._look_up(list(self._cases)))
        self.choices = self._choose()

    def _key(self, case: _Case) -> tuple[Workload, str]:
        """A range is raced once, at whatever sizes it is first called with."""
        alone, shared = case.passes
        passes = f"passes {len(alone)} + {int(bool(shared))}" if self._policy.races else "no race"
        rival = f"PyTorch {torch.__version__}, nodes {case.nodes}, {passes}"
        return self._covers[case] or case.workload, rival

    def _look_up(self, cases: Sequence[_Case]) -> list[_Case]:
        """Gives those that have no verdict."""
        for case in cases:
            self._covers[case] = self._cover(case)
        found = _native.verdicts(self._path, self._target, [*map(self._key, cases)])
        self._verdicts |= {
            case: _Verdict(*row) for case, row in zip(cases, found, strict=True) if row
        }
        return [case for case in cases if case not in self._verdicts]

    def _cover(self, case: _Case) -> Workload | None:
        """The workload in the database whose kernels serve it."""
        program = self._cases[case][0]
        for workload in dict.fromkeys([case.workload, program.workload(NEEDED)]):
            cover = _native.tuned_cover(workload, self._path, self._target)
            if cover == case.workload:
                return case.workload
            if cover and program.sizes_for(self._kernel(cover).result()) is not None:
                return cover
        return None

    def _choice(self, case: _Case, program: Program) -> Choice:
        cover = self._covers[case]
        assert cover is not None
        kernel, stored = self._kernel(cover), self._stored(cover)
        sizes = program.sizes if cover == case.workload else program.sizes_for(kernel.result())
        return Choice(program, self._originals[program], stored, kernel, tuple(sizes or ()))

    def _stored(self, cover: Workload) -> Stored:
        is_named = self._policy.is_database_named
        return Stored(cover.text, str(self._path), self._target, is_named, self._revision)

    def _kernel(self, cover: Workload) -> Future[Kernel]:
        if cover not in self._kernels:
            self._kernels[cover] = load_anew(self._stored(cover))
        return self._kernels[cover]

    def _decide(self, cases: Sequence[_Case]) -> None:
        began = perf_counter()
        missing = [case for case in cases if self._covers[case] is None]
        if missing and self._policy.writes:
            self._tune(missing)
            self._look_up(missing)
        tuned = perf_counter()
        for case in cases:
            if cover := self._covers[case]:
                self._kernel(cover)
        decided = {}
        for case in cases:
            try:
                if (key := self._key(case)) not in decided:
                    decided[key] = self._judge(case)
                self._verdicts[case] = decided[key]
            except (Error, OSError, RuntimeError) as error:  # Such as for want of memory.
                _log.warning("left to PyTorch: %s: %s", self._title(case), error)
        if self._policy.writes:
            rows = [(*key, *verdict) for key, verdict in decided.items()]
            _native.store_verdicts(self._path, self._target, rows)
        took = len(missing), tuned - began, len(decided), perf_counter() - tuned
        _log.debug("tuned %d workloads in %.1f s, and judged %d in %.1f s", *took)

    def _tune(self, cases: Sequence[_Case]) -> None:
        tasks: dict[Workload, Task] = {}
        for case in cases:
            programs = self._cases[case]
            count = len(programs) + (tasks[case.workload].count if case.workload in tasks else 0)
            tasks[case.workload] = Task(case.workload, count, as_called(tuple(programs[0].sizes)))
        policy, listed = self._policy, [*tasks.values()]
        with reserve_of(self._path).spent_on(listed, policy.trains) as seconds:
            time = seconds if policy.time is None else policy.time
            results = tune_model(listed, policy.database, time=time, target=self._target)
        for workload, result in zip(tasks, results, strict=True):
            if result.failure:
                self._failures[workload] = f"tuning has failed: {result.failure}"

    def _judge(self, case: _Case) -> _Verdict:
        if self._covers[case] is None:
            return _Verdict()
        program, originals, _, kernel, sizes = self._choice(case, self._cases[case][0])
        race = Race(program, originals, kernel.result(), sizes, self._device)
        if not race.agrees():
            return _Verdict()
        return _Verdict(*race.times(case.passes)) if self._policy.races else _Verdict(0)

    def _title(self, case: _Case) -> str:
        first, *others = self._cases[case]
        more = f" and {len(others)} like it" if others else ""
        return f"{first.region.results[0].value.node}{more}, {first.title}"

    def _choose(self) -> list[Choice]:
        choices: list[Choice] = []
        # The results of epilogues that are left, which Inductor computes within their readers.
        absorbed: set[Value] = set()
        for case in sorted(self._cases, key=lambda each: not self._cases[each][0].region.products):
            programs = self._cases[case]
            wins, remark = self._outcome(case)
            free = [p for p in programs if p.region.products or absorbed.isdisjoint(p.inputs)]
            if wins and not free:
                wins, remark = False, "it would part Inductor's epilogue from its reduction"
            _log.info(
                "%s: %s: %s", "taken" if wins else "left to PyTorch", self._title(case), remark
            )
            _log.debug("%s", case.workload)
            if wins:
                choices += (self._choice(case, program) for program in free)
            elif case.passes.shared is not None:
                absorbed.update(value for program in programs for value in program.outputs)
        return choices

    def _stores_its_sums(self, case: _Case) -> bool:
        """For attention that is one operator, whose memory must not grow with a length's square."""
        program, cover = self._cases[case][0], self._covers[case]
        if cover is None or not any(value.starts_chain for value in program.region.products):
            return False
        tensors = sum(largest(value.elements) for value in (*program.inputs, *program.outputs))
        return self._kernel(cover).result().workspace_bytes > max(_SMALL_WORKSPACE, 8 * tensors)

    def _outcome(self, case: _Case) -> tuple[bool, str]:
        """Whether our kernel has won, and why."""
        if case not in self._verdicts:  # A warning has said why.
            return False, "it could not be judged"
        ours, theirs = self._verdicts[case]
        if self._covers[case] is None:
            return False, self._failures.get(
                case.workload, "the database has no kernel for it here"
            )
        if ours is None:
            return False, "on random tensors, its result is far from PyTorch's"
        if theirs is not None and self._stores_its_sums(case):
            return False, "its kernel would store the scores, and PyTorch's does not"
        if theirs is None:
            return True, "there was no race"
        return ours < theirs * _TIE, f"PyTorch takes {theirs:.1f} us, and we take {ours:.1f} us"
