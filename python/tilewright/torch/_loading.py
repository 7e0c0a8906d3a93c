"""Loads the kernels that a compiled graph names, several at once."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from tilewright import _native
from tilewright._kernel import Kernel


class Stored(NamedTuple):
    """A tuned kernel. Its `repr` is how a wrapper names it."""

    workload: str
    database: str
    target: str
    # A database that the user did not name may have come with the folder, and so may its code.
    is_named: bool
    # The database's, so that the wrapper's text changes when the winner does.
    revision: str


# The wrapper that Inductor is about to import needs those that were just raced.
_loaded: WeakValueDictionary[Stored, Future[Kernel]] = WeakValueDictionary()


def _load(stored: Stored) -> Kernel:
    workload, path = _native.parse(stored.workload), Path(stored.database)
    native = _native.load_tuned(workload, path, stored.target, stored.is_named)
    if native is None:
        # Inductor takes an OSError from a cached graph for a miss, and compiles the graph anew.
        raise FileNotFoundError(f"{path} has lost its kernel for {_native.title_of(workload)}")
    return Kernel(native)


@cache
def _pool_of(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads."""
    return ThreadPoolExecutor()


def load_anew(stored: Stored) -> Future[Kernel]:
    future = _loaded[stored] = _pool_of(os.getpid()).submit(_load, stored)
    return future


def load(stored: Stored) -> Future[Kernel]:
    return _loaded.get(stored) or load_anew(stored)
