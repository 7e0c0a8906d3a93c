import hashlib
import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config
from torch import fx
from torch._inductor.compile_fx import compile_fx
from torch.utils._pytree import tree_leaves

import tilewright
from tilewright._database import Database
from tilewright._errors import InputError
from tilewright._models.graph import Graph, Value
from tilewright._models.program import Program, programs_of, sliced_for
from tilewright.torch._aten import uses_tf32
from tilewright.torch._inductor import Translation, compile_with
from tilewright.torch._rewriting import device_of, rewrite
from tilewright.torch._selection import Choice, Policy, Selection

_log = logging.getLogger("tilewright")

_DEFAULTS: dict[str, Any] = {"database": None, "time": None, "race": True, "mode": None}


def _read_options(options: Mapping[str, Any], trains: bool) -> tuple[Policy, dict[str, Any]]:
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
    return Policy(database, is_named, time, bool(own["race"]), trains), settings


def _select(programs: Sequence[Program], graph: Graph, policy: Policy) -> list[Choice]:
    by_device = defaultdict(list)
    for program in programs:
        by_device[device_of(program)].append(program)
    return [
        choice
        for device, own in by_device.items()
        for choice in Selection(own, graph, device, policy).choices
    ]


def _identity(program: Program) -> object:
    """The same whenever one graph is cut."""
    return frozenset(program.region.replaces), program.workload()


def _take_over(policy: Policy, translation: Translation) -> None:
    """A chain that loses is cut into its parts, which are raced in turn. So are joined products
    that lose, if a chain was written to read their results in place."""
    for miss in translation.misses:
        _log.info("left to PyTorch: %s: %s", *miss)
    given = translation.original.find_nodes(op="placeholder")
    if any(node.name.startswith("tangents") for node in given):  # This is the backward graph.
        policy = replace(policy, trains=False)
    graph, programs = translation.graph, translation.programs
    choices: dict[object, Choice | None] = {}
    parted: set[Value] = set()
    while new := [program for program in programs if _identity(program) not in choices]:
        time = policy.time and policy.time * len(new) / len(programs)
        choices |= dict.fromkeys(map(_identity, new))
        for choice in _select(new, graph, replace(policy, time=time)):
            choices[_identity(choice.program)] = choice
        regions = [program.region for program in programs]
        lost = {program.region for program in programs if not choices[_identity(program)]}
        # A chain that has lost to PyTorch would not win with other strides.
        sliced = {each for chain in {*regions} - lost for each in sliced_for(chain, regions)}
        if parts := [region for region in lost if region.is_chain or region in sliced]:
            parted.update(value for region in parts for value in region.products)
            programs, _ = programs_of(graph, may_copy=True, may_rescale=True, parted=parted)
    if taken := [*filter(None, (choices[_identity(program)] for program in programs))]:
        rewrite(translation.original, translation.symbols, taken)


@cache
def _own_digest() -> str:
    """Of this package's code, which a cached graph calls."""
    package = Path(tilewright.__file__).parent
    files = [*sorted(package.rglob("*.py")), *package.glob("_native*.so")]
    facts = [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _tensors_in(module: fx.GraphModule) -> list[torch.Tensor]:
    values = tree_leaves([node.meta.get("example_value") for node in module.graph.nodes])
    return [value for value in values if isinstance(value, torch.Tensor)]


def _cache_key(policy: Policy, devices: set[torch.device]) -> object:
    revisions = sorted(policy.revision(one) for one in devices if one.type in ("cpu", "cuda"))
    options = policy.database.path.absolute(), policy.is_database_named, policy.races
    return _own_digest(), options, revisions, uses_tf32()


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
        tensors = _tensors_in(module)
        trains = any(tensor.grad_fn is not None for tensor in tensors)
        policy, settings = _read_options({"mode": mode, **(options or {})}, trains)
        wrappers = ("cpp_wrapper", "fx_wrapper")
        if any(settings.get(each, getattr(torch._inductor.config, each)) for each in wrappers):
            _log.warning("left to PyTorch: our launches need Inductor's Python wrapper")
            return compile_fx(module, inputs, config_patches=settings)
        key = _cache_key(policy, {tensor.device for tensor in tensors})
        return compile_with(partial(_take_over, policy), module, inputs, settings, key)

    def reset(self) -> None:
        """Frees Inductor's CUDA graphs, as its own backend does for `torch.compiler.reset`."""
        if torch.cuda.is_initialized():
            from torch._inductor.cudagraph_trees import reset_cudagraph_trees

            reset_cudagraph_trees()


backend = _Backend()
