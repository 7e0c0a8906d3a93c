"""The `tilewright` command: the library's own, with ONNX and Ray lent to it."""

import os
import signal
import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from tilewright import _native
from tilewright._errors import InputError
from tilewright._ray.address import prepare_to_join


def _require(extra: str) -> None:
    if find_spec(extra) is None:
        raise InputError(f"this needs the package {extra}; install tilewright[{extra}]")


def _onnx() -> ModuleType:
    _require("onnx")
    return import_module("tilewright._onnx.command")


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
    return _native.run_command(words, _onnx, _open_cluster)
