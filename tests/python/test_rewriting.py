"""Seeded random graphs keep their results when every match is replaced.

The calls run PyTorch's operators on the preset's tensors, so that no kernel is compiled.
"""

import random
from collections import Counter

import pytest
import torch
from torch.nn import functional

from tilewright.torch._calls import CALLS
from tilewright.torch._inductor import compile_with
from tilewright.torch._operators import Registered
from tilewright.torch._rewriting import rewrite

ACTIVATIONS = [torch.relu, torch.sigmoid, torch.tanh, functional.silu, functional.gelu]
BINARY = [
    torch.add,
    torch.add,
    torch.sub,
    torch.mul,
    lambda x, y: x / (abs(y) + 1),
    lambda x, y: y - x,
]


def random_model(chance):
    """A product and a few steps. Each step takes the values so far, and the model's tensors."""
    tensors = []

    def new(*shape):
        flip = len(shape) == 2 and chance.random() < 0.3
        tensors.append(torch.randn(shape[::-1]).t() if flip else torch.randn(shape))
        return len(tensors) - 1

    # Equal extents make a wrong axis fit.
    m, n, k = (chance.choice([1, 4, 4, 6]) for _ in range(3))
    product, a, b = chance.choice(
        [
            lambda: (torch.matmul, new(m, k), new(k, n)),
            lambda: (functional.linear, new(2, m, k), new(n, k)),
            lambda: (torch.matmul, new(4, m, k), new(4, k, n)),
            lambda: (torch.conv2d, new(m, k, 5, 5), new(n, k, 2, 2)),
        ]
    )()

    channel_axis = -3 if product is torch.conv2d else -1

    def random_step(shape):
        binary, activation = chance.choice(BINARY), chance.choice(ACTIVATIONS)
        spread = chance.choice([channel_axis] * 4 + [-1, -2, None, "all", "all"])
        axes = range(-len(shape), 0)
        other = new(*(shape[axis] if spread in (axis, "all") else 1 for axis in axes))
        earlier = chance.randrange(3)
        return chance.choice(
            [lambda values, given: binary(values[-1], given[other])] * 5
            + [
                lambda values, given: binary(values[-1], 0.75),
                lambda values, given: values[-1] + values[-1 - earlier % len(values)].sum(),
                lambda values, given: values[-1] * values[0].reshape(shape),
                lambda values, given: activation(values[-1]),
                lambda values, given: values[-1].reshape(-1, shape[-1]),
                lambda values, given: values[-1].mT,
            ]
        )

    steps, values = [], [product(tensors[a], tensors[b])]
    for _ in range(chance.randint(0, 4)):
        steps.append(random_step(values[-1].shape))
        values.append(steps[-1](values, tensors))
    last = chance.choice(ACTIVATIONS)
    also_returned = chance.choice([-1, -1, -1, chance.randrange(len(values))])

    def model(*given):
        values = [product(given[a], given[b])]
        for step in steps:
            values.append(step(values, given))
        values.append(last(values[-1]))
        return values[-1], values[also_returned]

    return model, tensors


def rewritten_results(model, tensors, steps_seen, graphs):
    def replace_all(graph, matches, _):
        calls = []
        for match in matches:
            steps_seen.update(match.keys["epilogue"])
            call = CALLS[match.chain.anchor.op](match.keys, kernel=None)
            call.ours = call.theirs
            calls.append((match, Registered(call, "")))
        rewrite(graph, calls)
        graphs.append(graph)
        raise RuntimeError("it is rewritten")

    def backend(module, inputs):
        with pytest.raises(Exception, match="it is rewritten"):
            compile_with(replace_all, module, inputs, {})
        return torch.fx.Interpreter(graphs[-1].owning_module, graph=graphs[-1]).run

    torch.compiler.reset()
    return torch.compile(model, backend=backend, fullgraph=True)(*tensors)


def test_random_graphs_keep_their_results():
    steps_seen = Counter()
    for seed in range(60):
        torch.manual_seed(seed)
        model, tensors = random_model(random.Random(seed))
        torch.testing.assert_close(
            rewritten_results(model, tensors, steps_seen, []),
            model(*tensors),
            rtol=1e-4,
            atol=1e-4,
            msg=lambda text, seed=seed: f"seed {seed}: {text}",
        )
    assert set(steps_seen) >= {"scale", "bias", "residual", "relu", "silu", "gelu"}


def test_vectors_are_computed_together_unless_they_are_given_or_must_wait():
    def model(x, w, scale, bias):
        first = x @ w * scale.exp() + bias
        second = first @ w + bias.sin()
        third = second @ w + bias
        return (third @ w + second[0].cos(),)

    tensors, graphs = [torch.randn(4, 4), torch.randn(4, 4), torch.randn(4), torch.randn(4)], []
    torch.testing.assert_close(
        rewritten_results(model, tensors, Counter(), graphs), model(*tensors)
    )
    (together,) = graphs[0].find_nodes(
        op="call_function", target=torch.ops.aten._foreach_mul.Scalar
    )
    assert len(together.args[0]) == 2


def test_a_single_number_is_repeated_before_the_call():
    def model(x, w):
        return (x @ w / 8,)

    tensors, graphs = [torch.randn(4, 4), torch.randn(4, 6)], []
    torch.testing.assert_close(
        rewritten_results(model, tensors, Counter(), graphs), model(*tensors)
    )
    (call,) = graphs[0].find_nodes(op="call_function", target=torch.ops.tilewright.call.default)
    scale = call.args[2][-1].meta["val"]
    assert (scale.shape, scale.stride()) == ((6,), (1,))
