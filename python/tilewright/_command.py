"""The `tilewright` command: the library's own, with ONNX and Ray lent to it."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

from tilewright import _native
from tilewright._errors import InputError
from tilewright._native import Workload
from tilewright._ray.address import prepare_to_join


def _require(extra: str) -> None:
    if find_spec(extra) is None:
        raise InputError(f"this needs the package {extra}; install tilewright[{extra}]")


def _read_model(
    path: Path, sizes: dict[str, tuple[int, int]], may_rescale: bool = False
) -> tuple[list[Workload], list[tuple[str, str]]]:
    _require("onnx")
    from tilewright._models.program import programs_of
    from tilewright._onnx.importer import read_graph

    graph = read_graph(path, sizes)
    programs, misses = programs_of(graph, may_copy=False, may_rescale=may_rescale)
    return (
        [program.workload() for program in programs],
        [(f"node {miss.node!r}", f"left to the framework: {miss.reason}") for miss in misses],
    )


def _open_cluster(address: str, target: str) -> object:
    _require("ray")
    prepare_to_join(address)
    from tilewright._ray.cluster import RayCluster

    return RayCluster(address, target)


def main() -> int:
    # As in any other program. Python's own handling waits for the library to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # The results are the library's to print. What Ray prints, from any thread, is a log.
    sys.stdout = sys.stderr
    words = [b"tilewright", *map(os.fsencode, sys.argv[1:])]
    return _native.run_command(words, _read_model, _open_cluster)
