"""Random graphs under our backend agree with eager PyTorch. Many are run by

    TILEWRIGHT_SEEDS=0,2000 pytest tests/python/test_random_graphs.py -k "agrees and cpu" -n 8

Inductor's own code takes seconds to compile, so most graphs leave what we do not take to eager
kernels. Every tenth is compiled as a user's would be.
"""

import logging
import os
from dataclasses import replace

import pytest
import random_graphs
import torch
import torch._inductor.graph
from graph_oracle import Oracle, run
from random_graphs import Graph, generate

import tilewright.torch

FIRST, COUNT = map(int, os.environ.get("TILEWRIGHT_SEEDS", "1,10").split(","))
# Copies between layouts are still Inductor's C++, which compiles sooner without vectors.
QUICK = {"fallback_by_default": True, "cpp.simdlen": 1}
# Any other warning means that a kernel has failed, and that PyTorch's result was judged instead.
HARMLESS = ["PyTorch runs"]

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


@pytest.fixture(autouse=True)
def without_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture(autouse=True)
def no_second_guard(monkeypatch):
    """The backend's own comparison would leave a wrong translation to PyTorch, and so hide it."""
    monkeypatch.setattr(tilewright.torch._race.Race, "agrees", lambda _: True)


@pytest.fixture(autouse=True)
def sizes_are_lowered(monkeypatch):
    """Inductor's `fallback_by_default` would also pass over the lowering of sizes."""
    falls_back = torch._inductor.graph.should_fallback_by_default

    def spare(node):
        return not node.target.__name__.startswith("sym_") and falls_back(node)

    monkeypatch.setattr(torch._inductor.graph, "should_fallback_by_default", spare)


def compile_and_run(graph, device, **keys):
    """Each call's results."""
    torch.compiler.reset()
    compiled = torch.compile(graph.function(), fullgraph=True, **keys)
    calls = [graph.inputs(call, device=device) for call in range(graph.calls)]
    for first, second in zip(calls[0], calls[-1], strict=True):
        for axis in range(first.dim()):
            if first.shape[axis] != second.shape[axis]:
                torch._dynamo.maybe_mark_dynamic(first, axis)
    return [run(graph, compiled, inputs) for inputs in calls]


def complaints(graph, calls, rival=None):
    """What is wrong in the calls' results. An element at which `rival()` errs too is excused."""
    oracles = [Oracle(graph, call) for call in range(graph.calls)]
    found, rivals = [], None
    for call, (oracle, results) in enumerate(zip(oracles, calls, strict=True)):
        masks = oracle.faults(results)
        if rival and any(mask.any() for mask in masks):
            rivals = rivals or rival()
            excuses = oracle.faults(rivals[call])
            masks = [mask & ~excuse for mask, excuse in zip(masks, excuses, strict=True)]
        for place, mask in enumerate(masks):
            if mask.any():
                at = tuple(mask.nonzero()[0].tolist())
                found.append(
                    f"call {call}, result {place}: {mask.sum()} of {mask.numel()} are wrong; at "
                    f"{at} it is {results[place][at]}, where eager PyTorch has "
                    f"{oracle.eager[place][at]}, and {oracle.truths[place][at]} in f64"
                )
    return found


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_a_random_graph_agrees_with_eager_pytorch(seed, target, database, caplog):
    caplog.set_level(logging.INFO, "tilewright")
    graph = generate(seed)
    story = f"seed {seed}{', with gradients after the outputs' * graph.has_gradients}:\n\n"
    story += graph.source
    settings = {"fx_graph_cache": False} | (QUICK if seed % 10 else {})
    options = {"database": database.path, "time": 0.01, "race": False} | settings

    def by_inductor():
        return compile_and_run(graph, target, options=settings)

    try:
        calls = compile_and_run(graph, target, backend=tilewright.torch.backend, options=options)
    except Exception as ours:
        try:
            by_inductor()
        except Exception as theirs:
            # The usual seeds are known to compile.
            if type(theirs) is type(ours) and "TILEWRIGHT_SEEDS" in os.environ:
                pytest.skip(f"Inductor alone fails too: {str(theirs)[:200]}")
        raise AssertionError(story) from ours
    records = [each for each in caplog.records if each.name.startswith("tilewright")]
    warnings = [each.getMessage() for each in records if each.levelno >= logging.WARNING]
    found = [text for text in warnings if not any(part in text for part in HARMLESS)]
    if found := found + complaints(graph, calls, by_inductor):
        pytest.fail("\n".join([story, *found]), pytrace=False)
    if not any(each.getMessage().startswith("taken") for each in records):
        pytest.skip("no kernel of ours was taken")


def test_a_seed_gives_one_graph_and_the_seeds_give_every_step():
    assert generate(7) == generate(7) != generate(8)
    steps = {step for seed in range(150) for step in random_graphs.steps_of(seed)}
    assert steps >= {
        *random_graphs.PRODUCTS,
        *random_graphs.SEVERAL_PRODUCTS,
        *random_graphs.OTHERS,
    }


def eagerly(graph):
    return [run(graph, graph.function(), graph.inputs(call)) for call in range(graph.calls)]


def test_other_roundings_are_no_fault():
    """Decomposed operators round elsewhere than eager ones."""
    for seed in range(4):
        graph = generate(seed)
        calls = compile_and_run(graph, "cpu", backend="aot_eager_decomp_partition")
        assert not complaints(graph, calls), graph.source


def written(body, dtype, values="normal", has_gradients=False):
    source = (
        f"def graph(a, b):\n    return [{body}]\n"
        f"def inputs(call):\n    return [tensor(n, [24, 24], {dtype}, {values!r}) for n in (1, 2)]"
    )
    return Graph(source, random_graphs.TYPES[dtype], 1, has_gradients, values == "special")


@pytest.mark.parametrize(
    ("graph", "right", "planted"),
    [
        (written("a @ b", "bf16"), "a @ b", "a[:, 1:] @ b[1:]"),
        (written("a @ b", "f16"), "a @ b", "a @ b * 1.02"),
        (written("a @ b", "f32"), "a @ b", "a.half().float() @ b"),
        (written("F.gelu(a @ b)", "f32"), "a @ b", "a @ b, approximate='tanh'"),
        (written("(a @ b).var(1)", "f16"), "var(1)", "var(1, correction=0)"),
        (written("(a @ b / 4).floor()", "bf16"), "floor", "trunc"),
        (written("a @ b > 0", "bf16", "whole"), ">", ">="),
        (written("(a @ b / 2).round()", "f32"), "round()", "add(0.49).floor()"),
        (written("(a @ b * 0.5).round()", "f16", "whole"), "round()", "add(0.5).floor()"),
        (written("(a @ b).relu()", "f32", "special"), "relu()", "fmax(torch.zeros(()))"),
        (written("a @ b", "bf16", "special"), "a @ b", "(a @ b).nan_to_num(torch.nan)"),
        (written("-a", "f32", "special"), "-a", "0 - a"),
        (written("a @ b * a", "bf16", has_gradients=True), "* a", "* a.detach()"),
        (written("(a @ b).amax(1)", "f32", "whole", True), "amax(1)", "max(1).values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_planted_fault_is_found_unless_the_rival_has_it_too(graph, right, planted):
    faulty = eagerly(replace(graph, source=graph.source.replace(right, planted)))
    assert complaints(graph, faulty, rival=lambda: eagerly(graph))
    assert not complaints(graph, faulty, rival=lambda: faulty)
