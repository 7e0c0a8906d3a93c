"""Tunes, loads and launches tensor kernels. docs/python.md is the guide."""

from tilewright import _native, _nvrtc
from tilewright._database import Database
from tilewright._errors import Error, InputError, ScheduleError
from tilewright._kernel import BoundKernel, Kernel, build, check, load
from tilewright._native import (
    REST,
    RESULT,
    BlockRef,
    Eviction,
    IntrinsicName,
    LoopRef,
    Origin,
    Schedule,
    Scope,
    TileRef,
    Unit,
    Workload,
    has_gpu,
)
from tilewright._results import CheckResult, Progress, TuneResult
from tilewright._tuning import tune
from tilewright._workloads import Range, argwhere, conv2d, matmul, parse, read, scatter

__all__ = [
    "REST",
    "RESULT",
    "BlockRef",
    "BoundKernel",
    "CheckResult",
    "Database",
    "Error",
    "Eviction",
    "InputError",
    "IntrinsicName",
    "Kernel",
    "LoopRef",
    "Origin",
    "Progress",
    "Range",
    "Schedule",
    "ScheduleError",
    "Scope",
    "TileRef",
    "TuneResult",
    "Unit",
    "Workload",
    "argwhere",
    "build",
    "check",
    "conv2d",
    "has_gpu",
    "load",
    "matmul",
    "parse",
    "read",
    "scatter",
    "tune",
]
__version__ = _native.version()

_nvrtc.offer_wheels()
