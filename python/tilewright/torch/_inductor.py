"""Where we join Inductor: after it has decomposed a forward or a backward graph."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torch._inductor.config
from torch import fx
from torch._inductor.compile_fx import compile_fx
from torch._inductor.custom_graph_pass import CustomGraphPass

from tilewright._models.graph import Graph, Miss
from tilewright._models.program import Program, programs_of
from tilewright.torch._decomposing import Decompositions, decompose_the_rest
from tilewright.torch._freezing import keeping_packed
from tilewright.torch._importer import read_graph
from tilewright.torch._symbols import Symbols, declared_maxima

_log = logging.getLogger("tilewright")

_HOOK, _HOOK_BEFORE_FREEZING = "post_grad_custom_pre_pass", "joint_custom_post_pass"


class Translation(NamedTuple):
    original: fx.Graph
    symbols: Symbols
    graph: Graph
    programs: list[Program]
    misses: list[Miss]


class _Pass(CustomGraphPass):
    def __init__(self, run: Callable[[fx.Graph], None], key: str | None) -> None:
        self._run = run
        self._key = key

    def __call__(self, graph: fx.Graph) -> None:
        self._run(graph)

    def __deepcopy__(self, memo: object) -> "_Pass":
        return self

    def uuid(self) -> str | None:
        return self._key


def _translate(original: fx.Graph, maxima: Mapping[Any, int]) -> Translation:
    try:
        symbols = Symbols(original, maxima)
        graph = read_graph(original, symbols)
        found = programs_of(graph, may_copy=True, may_rescale=True)
        return Translation(original, symbols, graph, *found)
    except Exception as error:  # The graph is unchanged, so a fault of ours need not stop Inductor.
        _log.warning("a graph is left to PyTorch; please report this", exc_info=True)
        misses = [Miss("the whole graph", repr(error))]
        return Translation(original, Symbols(fx.Graph(), {}), Graph([], misses), [], misses)


def _setting(settings: Mapping[str, Any], name: str) -> Any:
    return settings.get(name, getattr(torch._inductor.config, name))


def _users_passes(settings: Mapping[str, Any], hook: str) -> list[Any]:
    theirs = _setting(settings, hook) or []
    return list(theirs) if isinstance(theirs, Sequence) else [theirs]


def _after(passes: Sequence[Any], own: Callable[[fx.Graph], None], key: object | None) -> _Pass:
    """One pass for the user's and then ours."""

    def run(graph: fx.Graph) -> None:
        for each in (*passes, own):
            each(graph)

    keys = [key, *(each.uuid() if isinstance(each, CustomGraphPass) else None for each in passes)]
    return _Pass(run, None if None in keys else repr(keys))


def compile_with(
    on_translation: Callable[[Translation], None],
    module: fx.GraphModule,
    inputs: Sequence[Any],
    settings: Mapping[str, Any],
    key: object | None = None,
) -> Any:
    """`on_translation` may change the graph. The `settings` are Inductor's.

    Inductor's cache may stand in for it if it has a `key`, whose `repr` holds all that it looks at.
    """
    maxima = declared_maxima(module, inputs)

    def run(original: fx.Graph) -> None:
        on_translation(_translate(original, maxima))
        decompose_the_rest(original)

    # A range depends on the first call's sizes, of which the cache knows nothing.
    scales = [size.node.hint.bit_length() // 2 for size in inputs if _has_hint(size)]
    # It would also keep what we prepare of frozen weights, and serve that for other weights.
    freezes = _setting(settings, "freezing")
    key = None if freezes or key is None else [key, sorted(maxima.values()), scales]
    with keeping_packed(lambda graph: _translate(graph, maxima).programs) as hold:
        hooks = {_HOOK: run} | ({_HOOK_BEFORE_FREEZING: hold} if freezes else {})
        own = {hook: _after(_users_passes(settings, hook), hooks[hook], key) for hook in hooks}
        patches = {**settings, **own}
        return compile_fx(module, inputs, config_patches=patches, decompositions=Decompositions())


def _has_hint(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and isinstance(size.node.hint, int)
