"""Times models with random weights under our backend, beside Inductor.

Each side's cold first call has a process and empty caches of its own, and so has its warm one. The
process of our warm call then loads Inductor's side too, and times both while all others wait.
"""

import argparse
import fnmatch
import json
import os
import select
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.models.modules import MODULES
from benchmarks.models.networks import NETWORKS
from benchmarks.models.report import SIDES, Result, tables

MODULES_A_PROCESS = 5
STARTED = time.monotonic()


def say(text: str) -> None:
    print(f"[{time.monotonic() - STARTED:4.0f} s] {text}", file=sys.stderr, flush=True)


class Process:
    """A worker for one side, which starts when it is asked something, and again after a failure."""

    def __init__(self, options: argparse.Namespace, folder: Path, side: str) -> None:
        self._options, self._folder, self._side = options, folder, side
        self._child: subprocess.Popen[str] | None = None

    def ask(self, method: str, result: Result, *arguments: object) -> Any:
        """Gives None, and notes the failure in `result`, if the worker fails."""
        log = self._folder / result.name / "log.txt"
        child = self._child = self._child or self._start(log)
        assert child.stdin and child.stdout
        with suppress(BrokenPipeError):
            os.write(
                child.stdin.fileno(), f"{json.dumps([method, result.name, *arguments])}\n".encode()
            )
        if not select.select([child.stdout], [], [], self._options.timeout)[0]:
            failure = f"no answer in {self._options.timeout:g} s, after:\n{log.read_text()[-600:]}"
        elif not (line := child.stdout.readline()):
            failure = f"the process ended with {child.wait()}, after:\n{log.read_text()[-600:]}"
        elif (failure := (answer := json.loads(line)).get("failure")) is None:
            return answer["result"]
        result.failure = f"{method}{list(arguments) or ''}: {failure}"
        say(f"{result.name} failed in {result.failure}")
        self.close()
        return None

    def close(self, patience: float = 0) -> None:
        """The worker has `patience` seconds to end by itself. Its own children end with it."""
        if self._child is not None:
            with self._child as child:
                with suppress(subprocess.TimeoutExpired):
                    child.communicate(timeout=patience)
                child.kill()
            self._child = None

    def _start(self, log: Path) -> "subprocess.Popen[str]":
        settings = {
            "folder": str(self._folder),
            "small": self._options.small,
            "time": self._options.time,
            "keeps": self._options.keep is not None,
        }
        # The driver's cache also serves NVRTC.
        cache = {"CUDA_CACHE_PATH": str(log.parent / "caches" / self._side / "cuda")}
        with log.open("a") as errors:
            return subprocess.Popen(
                [sys.executable, "-m", "benchmarks.models.worker", json.dumps(settings)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                env=os.environ | cache,
            )


class Group:
    """Models that share their processes."""

    def __init__(self, options: argparse.Namespace, folder: Path, names: list[str]) -> None:
        self.results = [Result(name) for name in names]
        self._options = options
        self._processes = {side: Process(options, folder, side) for side in SIDES}

    def prepare(self, cores: list[int]) -> None:
        os.sched_setaffinity(0, cores)  # Of this thread, and so of the processes that it starts.
        for side in SIDES:
            self.close()
            self._call_first(side, is_cold=True)
            self._processes[side].close(patience=15)
            self._call_first(side, is_cold=False)
        for result in self._sound():
            self._processes["tilewright"].ask("load", result)

    def finish(self, result: Result) -> None:
        process = self._processes["tilewright"]
        if result.failure is None:
            vars(result).update(process.ask("measure", result) or {})
        result.judge()
        if self._options.json:
            with self._options.json.open("a") as lines:
                print(json.dumps(asdict(result)), file=lines)
        say(f"{result.name}: {result.plain}, in CUDA graphs {result.graphed}")

    def profile(self, result: Result) -> None:
        self._processes["tilewright"].ask("profile", result)

    def close(self) -> None:
        for process in self._processes.values():
            process.close()

    def _sound(self) -> list[Result]:
        return [result for result in self.results if result.failure is None]

    def _call_first(self, side: str, is_cold: bool) -> None:
        for result in self._sound():
            seconds = self._processes[side].ask("first_call", result, side, is_cold)
            if seconds is not None:
                (result.cold if is_cold else result.warm)[side] = seconds
                say(f"{result.name}: {side}, {'cold' if is_cold else 'warm'}: {seconds:.1f} s")


def run_together(groups: list[Group], profiles: bool) -> None:
    cores = sorted(os.sched_getaffinity(0))
    count = len(groups)
    shares = [
        cores[len(cores) * n // count : len(cores) * (n + 1) // count] or [cores[n % len(cores)]]
        for n in range(count)
    ]
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(Group.prepare, groups, shares))
    for group in groups:
        with closing(group):
            for result in group.results:
                group.finish(result)
            # The profiler slows every later launch of its process, so it comes last.
            for result in group.results:
                if profiles and result.plain:
                    group.profile(result)


def read_options() -> argparse.Namespace:
    known = [*NETWORKS, *MODULES]
    parser = argparse.ArgumentParser(
        "python -m benchmarks.models", description=__doc__, epilog=f"The names: {' '.join(known)}"
    )
    add = parser.add_argument
    add("names", nargs="*", help="names, patterns such as 'conv3d*', 'networks' or 'modules' [all]")
    add("--jobs", type=int, default=1, help="prepare so many at once, sharing the cores and GPU")
    add("--time", type=float, help="the backend's option of that name")
    add("--timeout", type=float, default=240, help="seconds for one stage of one model [240]")
    add("--json", type=Path, help="append a line to this file as each model is done")
    add("--keep", type=Path, help="keep logs, generated code, databases and caches in this folder")
    add("--profile", action="store_true", help="add each side's kernels to the logs of --keep")
    add("--small", action="store_true", help="tiny sizes, to try the benchmark itself")
    options = parser.parse_args()

    sets = {"networks": list(NETWORKS), "modules": list(MODULES)}
    names = []
    for pattern in options.names or ["*"]:
        if not (found := sets.get(pattern) or fnmatch.filter(known, pattern)):
            parser.error(f"no model is called {pattern!r}; --help lists them")
        names += found
    options.names = list(dict.fromkeys(names))
    if options.jobs < 1:
        parser.error("--jobs takes a number from 1 on")
    if options.profile and not options.keep:
        parser.error("--profile writes to the logs, so it needs --keep")
    for name in options.names:
        if options.keep and (options.keep / name).exists():
            parser.error(f"{options.keep / name} exists, and a cold call needs empty caches")
    if options.json:
        options.json.parent.mkdir(parents=True, exist_ok=True)
    return options


def main() -> int:
    options = read_options()
    batches = [[name] for name in options.names if name not in MODULES]
    modules = [name for name in options.names if name in MODULES]
    # The modules fill the jobs that the last networks leave free.
    least = -(-len(modules) // MODULES_A_PROCESS)
    count = min(least + -(len(batches) + least) % options.jobs, len(modules))
    batches += [modules[first::count] for first in range(count)]

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        for name in options.names:
            (folder / name).mkdir(parents=True)
        groups = [Group(options, folder, names) for names in batches]
        for first in range(0, len(groups), options.jobs):
            run_together(groups[first : first + options.jobs], options.profile)
    results = [result for group in groups for result in group.results]
    results.sort(key=lambda result: options.names.index(result.name))
    print(tables(results, MODULES))
    return 1 if any(result.failure is not None for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
