"""Tunes the programs of workloads/, and times them beside PyTorch in one run."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import tilewright as tw
from benchmarks.programs import attention, chains, convolutions, lookups, quantised
from benchmarks.programs.line import Inputs, Line, Side
from benchmarks.programs.timing import race

WORKLOADS = Path(__file__).resolve().parents[2] / "workloads"
OURS = "tilewright"
# Of the root mean square, over the peer's.
MOST_ERROR = 1.5
# Lines that differ only in their data, or in the size at which they call a range, are tuned once.
TUNED: set[tw.Workload] = set()


@dataclass
class Result:
    line: str
    microseconds: dict[str, float] = field(default_factory=dict)
    # Root mean squares, against f64.
    errors: dict[str, float] = field(default_factory=dict)
    # Both against the fastest peer.
    speedup: float | None = None
    error_ratio: float | None = None
    # Not counted on a CPU.
    kernels: int | None = None
    workspace_bytes: int = 0
    trials: int = 0
    failed_trials: int = 0
    decisions: str = ""
    # Why a side has no time.
    failures: dict[str, str] = field(default_factory=dict)

    def fail(self, side: str, error: Exception) -> None:
        self.failures[side] = f"{type(error).__name__}: {error}"[:600]

    @property
    def is_sound(self) -> bool:
        is_accurate = self.error_ratio is None or self.error_ratio <= MOST_ERROR
        return OURS not in self.failures and is_accurate

    def __str__(self) -> str:
        cells = [f"{name} {time:.1f} us" for name, time in self.microseconds.items()]
        if self.speedup is not None:
            cells = [f"{self.speedup:.3f}x", *cells, f"error {self.error_ratio:.2f}x"]
        elif OURS in self.errors:
            cells.append(f"error {self.errors[OURS]:.2g}")
        if self.kernels is not None:
            cells.append(f"kernels {self.kernels}")
        if OURS in self.microseconds:
            cells.append(f"workspace {self.workspace_bytes}")
            cells.append(f"trials {self.trials} ({self.failed_trials} failed)")
        notes = [self.decisions, *(f"{side} FAILED: {why}" for side, why in self.failures.items())]
        return "\n    ".join([f"{self.line:<40}{', '.join(cells)}", *filter(None, notes)])


def tune_on(arrays: Mapping[str, Tensor], workload: tw.Workload, flags: Sequence[str]) -> None:
    """By the command, which alone takes arrays."""
    with tempfile.TemporaryDirectory() as folder:
        (program := Path(folder, "program.tw")).write_text(workload.text)
        for name, array in arrays.items():
            np.save(Path(folder, name), array.cpu().numpy())
        given = [f"{name}={Path(folder, name)}.npy" for name in arrays]
        command = [sys.executable, "-m", "tilewright", "tune", str(program), *flags, "--in", *given]
        subprocess.run(command, check=True, capture_output=True)


def tuned(
    line: Line, inputs: Inputs, target: str, options: argparse.Namespace, result: Result
) -> tw.Kernel:
    text = (WORKLOADS / f"{line.program}.tw").read_text()
    sizes: dict[str, int | tw.Range] = {**line.sizes, **line.ranges}
    workload = tw.parse(text.replace("bf16", "f32") if line.is_for_cpu else text, **sizes)
    intrinsics = () if target == "cpu" else line.intrinsics
    arrays = line.timed_on(inputs)
    # Loading takes the best kernel of any intrinsics and data, so those have their own databases.
    database = options.db.with_name("-".join([*intrinsics, *arrays, options.db.name]))
    if options.time > 0 and arrays:
        tune_on(
            arrays, workload, [f"--db={database}", f"--time={options.time}", f"--target={target}"]
        )
    elif (options.time > 0 and workload not in TUNED) or intrinsics:
        search = tw.tune(
            workload,
            database,
            time=options.time or None,
            trials=None if options.time else 1,
            target=target,
            intrinsics=intrinsics,
            on_progress=lambda _: None,
        )
        result.trials, result.failed_trials = search.trials, search.failed
        TUNED.update([] if intrinsics else [workload])
    kernel = tw.load(workload, database, target=target)
    called = [line.sizes[name] for name in line.ranges]
    result.kernels = None if target == "cpu" else kernel.source(called).count("__global__")
    result.workspace_bytes = kernel.workspace_bytes
    choices = re.findall(r"name: (.+), choice: (.+)\)", kernel.schedule(called).trace())
    result.decisions = " ".join(f"{name}={choice}" for name, choice in choices)
    return kernel


def bound(kernel: tw.Kernel, constants: Sequence[str], inputs: Inputs) -> Callable[[], Tensor]:
    passed = len(inputs) - len(constants)
    named = dict(zip(constants, inputs[passed:], strict=True))
    return partial(kernel.bind(**named) if named else kernel, *inputs[:passed])


def measure(line: Line, options: argparse.Namespace, result: Result) -> None:
    target = "cpu" if line.is_for_cpu or not torch.cuda.is_available() else "cuda"
    device = torch.device(target)
    torch.manual_seed(0)
    inputs = line.inputs(device)
    sides: dict[str, Side] = {}

    def admit(name: str, side: Side) -> None:
        errors = (side.errors or line.errors)(side.prepare(inputs)(), inputs)
        result.errors[name] = float(errors.square().mean().sqrt())
        sides[name] = side

    # The peers compile meanwhile, which takes about as long, and hardly uses a GPU.
    with ThreadPoolExecutor(1) as pool:
        kernel = pool.submit(tuned, line, inputs, target, options, result)
        if target == "cpu":
            kernel.exception()
        for name, side in ({} if options.alone else line.peers(device)).items():
            try:
                admit(name, side)
            except Exception as error:
                result.fail(name, error)
    admit(OURS, Side(partial(bound, kernel.result(), line.constants)))

    result.microseconds = times = race({OURS: sides.pop(OURS), **sides}, inputs)
    if sides:
        peer = min(sides, key=times.__getitem__)
        result.speedup = times[peer] / times[OURS]
        result.error_ratio = result.errors[OURS] / result.errors[peer]


def print_means(results: Sequence[Result]) -> None:
    groups: dict[str, list[float | None]] = {}
    for result in results:
        groups.setdefault(result.line.split("/")[0], []).append(result.speedup)
    for group, all_speedups in groups.items():
        if speedups := [each for each in all_speedups if each is not None]:
            print(
                f"{group}: geometric mean {statistics.geometric_mean(speedups):.3f}x,"
                f" least {min(speedups):.3f}x, of {len(speedups)} in {len(all_speedups)} lines"
            )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.programs", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", default=["*"], help="a class, or a pattern for the lines' names")
    add("--list", action="store_true", help="only name the lines")
    add(
        "--time", type=float, default=15, help="seconds to tune each; with 0, the stored or default"
    )
    add("--db", type=Path, help="a database to resume from and to keep")
    add("--json", type=Path, help="a file to which each line is added, as an object")
    add("--alone", action="store_true", help="leave out the peers")
    add("--small", action="store_true", help="tiny sizes, to try the benchmark itself")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    modules = attention, chains, convolutions, quantised, lookups
    known: list[Line] = [line for module in modules for line in module.lines()]
    lines: dict[str, Line] = {}
    for pattern in options.patterns:
        found = [one for one in known if pattern == one.group or fnmatchcase(one.name, pattern)]
        if not found:
            sys.exit(f"no line matches '{pattern}'; --list names them")
        lines |= {line.name: line.small() if options.small else line for line in found}
    if options.list:
        print("\n".join(lines))
        return 0

    card = "no GPU"
    if torch.cuda.is_available():
        card = torch.cuda.get_device_name()
        torch.backends.cudnn.benchmark = True
        torch.cuda.set_stream(torch.cuda.Stream())  # The default one cannot be captured.
    print(f"{card}, PyTorch {torch.__version__}", flush=True)
    results = []
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        options.db = options.db or Path(scratch, "tilewright.db")
        for name, line in lines.items():
            results.append(result := Result(name))
            try:
                measure(line, options, result)
            except Exception as error:
                result.fail(OURS, error)
            print(result, flush=True)
            if options.json:
                with options.json.open("a") as file:
                    print(json.dumps({"card": card, **asdict(result)}), file=file)
            # The worker that tunes is another process, and needs the memory.
            torch.cuda.empty_cache()
    print_means(results)
    return int(not all(result.is_sound for result in results))


if __name__ == "__main__":
    sys.exit(main())
