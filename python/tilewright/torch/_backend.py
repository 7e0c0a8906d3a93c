import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
import torch._inductor.config
from torch import fx
from torch._inductor.compile_fx import compile_fx

from tilewright._database import Database
from tilewright._errors import InputError
from tilewright._models.matching import Match, Miss
from tilewright.torch._inductor import compile_with, needs_gradient
from tilewright.torch._operators import Registered
from tilewright.torch._rewriting import device_of, rewrite
from tilewright.torch._selection import Policy, Selection

_log = logging.getLogger("tilewright")

_DEFAULTS: dict[str, Any] = {"database": None, "time": None, "race": True, "mode": None}


def _read_options(options: Mapping[str, Any]) -> tuple[Policy, dict[str, Any]]:
    """Ours, and Inductor's."""
    own = {key: options.get(key, default) for key, default in _DEFAULTS.items()}
    settings = {key.replace("-", "_"): options[key] for key in options if key not in own}
    known = torch._inductor.config.get_config_copy()
    for key in settings:
        if key not in known:
            raise InputError(
                f"the option {key!r} is none of {', '.join(own)}, nor one of Inductor's"
            )
    if own["mode"] is not None:
        settings = torch._inductor.list_mode_options(own["mode"]) | settings

    time, database = own["time"], own["database"]
    if time is not None and not (isinstance(time, int | float) and 0 <= time < math.inf):
        raise InputError(f"the option 'time' takes seconds from 0 on, not {time!r}")
    is_named = database is not None
    if not isinstance(database, Database):
        database = Database(database if is_named else "tilewright.db")
    return Policy(database, is_named, time, bool(own["race"])), settings


def _take_over(policy: Policy, graph: fx.Graph, matches: list[Match], misses: list[Miss]) -> None:
    for miss in misses:
        _log.info("left to PyTorch: %s: %s", *miss)
    by_device = defaultdict(list)
    for match in matches:
        by_device[device_of(match)].append(match)
    taken: list[tuple[Match, Registered]] = []
    for device, own in by_device.items():
        calls = Selection(own, device, policy).calls
        registered = {one: Registered(call, one.text) for one, call in calls.items()}
        for match in own:
            if (workload := match.workload()) in registered:
                taken.append((match, registered[workload]))
    rewrite(graph, taken)


class _Backend:
    """Compiles a graph with Inductor, but for the calls at which a tuned kernel is faster."""

    __name__ = "tilewright"

    def __call__(
        self,
        module: fx.GraphModule,
        inputs: Sequence[Any],
        *,
        mode: str | None = None,
        options: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> Any:
        policy, settings = _read_options({"mode": mode, **(options or {})})
        if needs_gradient(module):
            _log.warning(
                "left to PyTorch: a graph that needs gradients; for inference, use torch.no_grad()"
            )
            return compile_fx(module, inputs, config_patches=settings)
        return compile_with(partial(_take_over, policy), module, inputs, settings)

    def reset(self) -> None:
        """Frees Inductor's CUDA graphs, as its own backend does for `torch.compiler.reset`."""
        if torch.cuda.is_initialized():
            from torch._inductor.cudagraph_trees import reset_cudagraph_trees

            reset_cudagraph_trees()


backend = _Backend()
