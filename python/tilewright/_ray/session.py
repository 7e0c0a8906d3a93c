"""Joining a Ray cluster, and hearing of its nodes."""

import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any, NoReturn

import ray
from ray.exceptions import RayError

from tilewright._errors import InputError

_SECONDS_TO_JOIN = 25
_SECONDS_TO_LEAVE = 10
_SECONDS_BETWEEN_ROLL_CALLS = 5
_EXIT_FOR_BAD_INPUT = 2


def _give_up(address: str) -> NoReturn:
    """Ray would try again for many minutes, and cannot be interrupted. Nothing is written yet."""
    print(
        f"error: cannot join the Ray cluster at {address!r}: no head has answered in "
        f"{_SECONDS_TO_JOIN} s. Name one that listens on loopback alone as 127.0.0.1:PORT",
        file=sys.stderr,
        flush=True,
    )
    os._exit(_EXIT_FOR_BAD_INPUT)


def _connect(address: str) -> None:
    keys: dict[str, Any] = {"include_dashboard": False} if address == "local" else {}
    deadline = threading.Timer(_SECONDS_TO_JOIN, _give_up, [address])
    # A new cluster, and Ray's client, start processes, for which Ray has limits of its own.
    if address != "local" and "://" not in address:
        deadline.start()
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **keys)
    except (ConnectionError, ImportError, RayError, RuntimeError, ValueError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from error
    finally:
        deadline.cancel()


class Session:
    def __init__(self, address: str) -> None:
        _connect(address)
        # Ray's own handler would print a dump of the stack.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self.nodes: list[dict[str, Any]] = ray.nodes()
        self._has_ended = threading.Event()
        # Asking blocks while the head is down, when the members may still have answers to store.
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def _watch(self) -> None:
        while not self._has_ended.wait(_SECONDS_BETWEEN_ROLL_CALLS):
            with suppress(RayError):
                self.nodes = ray.nodes()

    def close(self) -> None:
        self._has_ended.set()
        self._watcher.join(_SECONDS_TO_LEAVE)
        ray.shutdown()
