"""The process that compiles and times. It answers each line of JSON on its input with one line.

A request names a method of `Worker` and its arguments. Whatever else is printed goes to the log of
the request's model. The process ends at its first failure, which may have spoiled CUDA's context.
"""

import itertools
import json
import logging
import os
import sys
import traceback
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch._dynamo.config
import torch._inductor.compile_fx
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.graph import GraphLowering

import tilewright.torch
from benchmarks.models import timing
from benchmarks.models.case import Case
from benchmarks.models.modules import MODULES
from benchmarks.models.networks import NETWORKS
from benchmarks.models.report import SIDES

_log = logging.getLogger("tilewright.benchmark")


@dataclass
class Settings:
    folder: str
    small: bool
    time: float | None
    keeps: bool


def _cudnn_at_its_best() -> AbstractContextManager[None]:
    """cuDNN times its algorithms, and keeps its choices by the setting of TF32, whatever the type.

    The first calls ran with the other setting, and maybe on a busy card, so here it chooses anew.
    """
    return torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False)


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cases: dict[str, Case] = {}
        self._steps: dict[str, dict[str, timing.Step]] = {}
        self._is_on_gpu = torch.cuda.is_available()
        torch.set_grad_enabled(False)
        # The modules share their `forward`, so Dynamo takes each for a recompilation of the first.
        torch._dynamo.config.recompile_limit = 4 * len(MODULES)
        if self._is_on_gpu:
            AsyncCompile.warm_pool()
            AsyncCompile.wakeup()
            # Autograd returns to the stream on which it first met a tensor, and the default one
            # cannot join a capture. So all work is on the stream that will be captured.
            torch.cuda.set_stream(torch.cuda.Stream())

    def first_call(self, name: str, side: str, is_cold: bool) -> float:
        """Its seconds, once an eager step has loaded the libraries and the compilers are up."""
        case = self._case(name)
        folder = Path(self._settings.folder, name)
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "caches" / side / "inductor")
        os.environ["TRITON_CACHE_DIR"] = str(folder / "caches" / side / "triton")
        numbers = itertools.count()

        def save(code: str) -> None:
            (folder / f"{side}_{next(numbers)}.py").write_text(code)

        GraphLowering.save_output_code = save if is_cold and self._settings.keeps else None
        if side == "inductor":
            compiled = torch.compile(case.model, dynamic=False)
        else:
            options: dict[str, Any] = {"database": str(folder / "tilewright.db")}
            if self._settings.time is not None:
                options["time"] = self._settings.time
            compiled = torch.compile(
                case.model, backend=tilewright.torch.backend, dynamic=False, options=options
            )
        if self._is_on_gpu:
            AsyncCompile.wait_pool_ready()
        step = self._steps[name][side] = partial(case.step, compiled)
        _log.info("%s: the %s first call begins", side, "cold" if is_cold else "warm")
        seconds = timing.seconds_of(case, step)
        _log.info("%s: the first call took %.2f s", side, seconds)
        torch.cuda.empty_cache()
        return seconds

    def load(self, name: str) -> None:
        """Compiles the sides that this process still lacks."""
        for side in SIDES:
            if side not in self._steps.get(name, {}):
                self.first_call(name, side, is_cold=False)

    def measure(self, name: str) -> dict[str, Any]:
        """The errors and the times. Nothing else may be running."""
        self.load(name)
        case, steps = self._cases[name], self._steps[name]
        with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
            wide = case.in_f32()
            truth = wide.first_step(wide.model)
            del wide
        with _cudnn_at_its_best():

            def error_of(step: timing.Step) -> float:
                case.rewind()
                return case.error(step(), truth)

            errors = {side: error_of(step) for side, step in steps.items()}
            errors["eager"] = error_of(partial(case.step, case.model))
            figures: dict[str, Any] = {"error": errors, "plain": timing.alternate(case, steps)}
            _log.info("without CUDA graphs: %s", figures)
            if self._is_on_gpu:
                replays = {side: timing.capture(case, step) for side, step in steps.items()}
                figures["graphed"] = timing.alternate(case, replays)
                for side, replay in replays.items():
                    errors[side] = max(errors[side], error_of(replay))
        device = torch.cuda.get_device_name() if self._is_on_gpu else "the CPU"
        return figures | {"device": device, "torch": torch.__version__}

    def profile(self, name: str) -> None:
        self.load(name)
        for side, step in self._steps[name].items():
            with _cudnn_at_its_best():
                kernels = timing.profile(self._cases[name], step)
            _log.info("%s: a step's profile:\n%s", side, kernels)

    def _case(self, name: str) -> Case:
        if name not in self._cases:
            torch.manual_seed(0)
            with torch.device("cuda" if self._is_on_gpu else "cpu"):
                case = (NETWORKS | MODULES)[name](self._settings.small)
            case.first_step(case.model)
            self._cases[name], self._steps[name] = case, {}
        return self._cases[name]


def main() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    settings = Settings(**json.loads(sys.argv[1]))
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger = logging.getLogger("tilewright")
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG if settings.keeps else logging.WARNING)
    logger.propagate = False

    worker = Worker(settings)
    for line in sys.stdin:
        method, name, *arguments = json.loads(line)
        with Path(settings.folder, name, "log.txt").open("a") as log:
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
                os.dup2(log.fileno(), stream.fileno())
        try:
            print(json.dumps({"result": getattr(worker, method)(name, *arguments)}), file=answers)
        except Exception:
            traceback.print_exc()
            print(json.dumps({"failure": traceback.format_exc(limit=-6)}), file=answers)
            return


if __name__ == "__main__":
    main()
