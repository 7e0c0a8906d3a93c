from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tilewright._errors import InputError
from tilewright._native import Event, EventKind
from tilewright._ray.member import Member
from tilewright._ray.session import Session

# How often Ray makes a member anew on its node, and repeats the slice that it was searching.
_RESTARTS = 2
# A search has no bound on its time, but its process answers a ping at once unless it is frozen.
_SECONDS_BETWEEN_PINGS = 5
_SECONDS_OF_SILENCE = 60
_SECONDS_TO_CLOSE = 5


def _reason(error: RayError) -> str:
    cause = error.cause if isinstance(error, RayTaskError) else error
    lines = str(cause).strip().splitlines() or [type(cause).__name__]
    # A traceback, which is how Ray tells of a member that could not start, ends in its cause.
    has_traceback = any(line.lstrip().startswith('File "') for line in lines)
    return lines[-1] if has_traceback else " ".join(lines)


@dataclass
class _Actor:
    handle: Any
    # Its latest ping, and when that was sent.
    ping: Any = None
    pinged: float = field(default_factory=monotonic)

    def is_frozen(self) -> bool:
        waited = monotonic() - self.pinged
        if waited < _SECONDS_BETWEEN_PINGS:
            return False
        if self.ping is not None and not ray.wait([self.ping], timeout=0)[0]:
            return waited > _SECONDS_OF_SILENCE
        self.ping, self.pinged = self.handle.ping.remote(), monotonic()
        return False


class RayCluster:
    """search/remote/transport.h has the interface. Nodes that join later get members too."""

    def __init__(self, address: str, target: str) -> None:
        self._session = Session(address)
        has_gpus = ray.cluster_resources().get("GPU", 0) >= 1
        self._target = ("cuda" if has_gpus else "cpu") if target == "auto" else target
        self._nodes: set[str] = set()
        self._actors: dict[str, _Actor] = {}
        # What each member owes us, and the event that its arrival is.
        self._awaited: dict[Any, tuple[EventKind, str]] = {}
        self._welcome_nodes()
        if not self._actors:
            self.close()
            wanted = "GPU" if self._target == "cuda" else "node with a CPU for Ray to use"
            raise InputError(f"the Ray cluster at {address} has no {wanted}")

    def starting(self) -> int:
        return sum(kind is EventKind.GREETED for kind, _ in self._awaited.values())

    def next(self, seconds: float) -> Event | None:
        self._welcome_nodes()
        ready, _ = ray.wait(list(self._awaited), timeout=seconds)
        if ready:
            kind, member = self._awaited.pop(ready[0])
            try:
                return Event(kind, member, ray.get(ready[0]))
            except RayError as error:
                return self._lose(member, _reason(error))
        for owed, (kind, member) in self._awaited.items():
            if kind is EventKind.ANSWERED and self._actors[member].is_frozen():
                del self._awaited[owed]
                return self._lose(member, f"it has been silent for {_SECONDS_OF_SILENCE} s")
        return None

    def send(self, member: str, work: str) -> None:
        owed = self._actors[member].handle.answer.remote(work)
        self._awaited[owed] = (EventKind.ANSWERED, member)

    def interrupt(self, member: str) -> None:
        self._actors[member].handle.interrupt.remote()

    def dismiss(self, member: str) -> None:
        """Ray ends an actor that has no handle, once its calls are done."""
        self._actors.pop(member).handle.close.remote()

    def close(self) -> None:
        busy = {member for _, member in self._awaited.values()}
        idle = [actor.handle for member, actor in self._actors.items() if member not in busy]
        with suppress(RayError):
            ray.get([handle.close.remote() for handle in idle], timeout=_SECONDS_TO_CLOSE)
        self._session.close()

    def _lose(self, member: str, why: str) -> Event:
        ray.kill(self._actors.pop(member).handle)
        return Event(EventKind.LOST, member, why)

    def _welcome_nodes(self) -> None:
        for node in self._session.nodes:
            if node["Alive"] and node["NodeID"] not in self._nodes:
                self._nodes.add(node["NodeID"])
                self._start_members(node)

    def _start_members(self, node: dict[str, Any]) -> None:
        """One for each GPU, or one for the CPU. They share all the cores that Ray has there."""
        cores, gpus = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))
        on_gpu = self._target == "cuda"
        count = gpus if on_gpu else min(cores, 1)
        for number in range(count):
            name = f"{node['NodeManagerAddress']}/{node['NodeID'][:6]}"
            name += f"/{number}" if on_gpu else ""
            placed = ray.remote(Member).options(
                num_cpus=cores // count,
                num_gpus=int(on_gpu),
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
                max_restarts=_RESTARTS,
                max_task_retries=_RESTARTS,
                max_concurrency=2,  # The second thread is for `ping` and `interrupt`.
            )
            actor = self._actors[name] = _Actor(placed.remote(self._target, count))
            self._awaited[actor.handle.greeting.remote()] = (EventKind.GREETED, name)
