"""Masks and biases that a model builds from `arange` and its kin become a part of the program."""

import math
import re

import pytest
import torch
from test_attention import assert_near, attend, exactly, heads
from test_backend import compiled, inference, launches  # noqa: F401

import tilewright.torch

# ruff: noqa: F811 (The fixtures are imported.)


def distances(q, k):
    """The last query is at the last key."""
    queries, keys = q.shape[-2], k.shape[-2]
    own = torch.arange(keys - queries, keys, device=q.device)
    return own[:, None] - torch.arange(keys, device=q.device)


def ones(q, k):
    return torch.ones(q.shape[-2], k.shape[-2], device=q.device)


def causal(q, k, v):
    return (q @ k.mT / 4).masked_fill(ones(q, k).tril() == 0, -math.inf).softmax(-1) @ v


def window(q, k, v):
    behind = distances(q, k)
    return torch.where((behind >= 0) & (behind < 9), q @ k.mT / 4, -math.inf).softmax(-1) @ v


def band(q, k, v):
    return attend(q, k, v, ones(q, k).tril(2).triu(-7).bool())


def two_layers_of_alibi(q, k, v):
    slopes = 2 ** -torch.arange(1.0, 5, device=q.device)
    behind = distances(q, k)
    bias = (-slopes[:, None, None] * behind).masked_fill(behind < 0, -math.inf).to(q.dtype)[None]
    return attend(attend(q, k, v, bias), k, v, bias)


def padded(q, k, v):
    is_token = k[:, :1, None, :, 0].cumsum(-1) < math.inf
    return attend(q, k, v, (distances(q, k) >= 0) & is_token)


# Each with its count of layers, and the ends of the keys at which it has nothing to do.
MODELS = [(causal, 1, 1), (window, 1, 2), (band, 1, 2), (two_layers_of_alibi, 2, 1), (padded, 1, 1)]


@pytest.mark.parametrize(("model", "layers", "ends"), MODELS)
def test_tiles_that_a_built_mask_hides_are_skipped(command, model, layers, ends):
    counts = tilewright.torch.tasks(model, *heads("cpu", 1024, 1024, 64)).counts
    ((workload, count),) = counts.items()
    assert count == layers
    assert not re.search(r"input .*1024, 1024", workload.text)
    (command.folder / "layer.tw").write_text(workload.text)
    shown = command.run("show layer.tw --target sm_90 --as ir").stdout
    (guard,) = re.findall(r"for \w+ < .* if (.*)", shown)
    assert guard.count("<") == ends


@pytest.mark.parametrize(("model", "layers"), [case[:2] for case in MODELS])
def test_a_built_mask_gives_what_pytorch_gives(database, target, launches, model, layers):
    tensors = heads(target)
    assert_near(compiled(model, database)(*tensors), exactly(model, *tensors))
    assert launches == {"product": layers}


def test_a_built_mask_follows_dynamic_lengths(database, target, launches):
    model = compiled(window, database)
    for queries, keys in ((5, 20), (33, 33), (2, 64)):
        tensors = heads(target, queries, keys)
        for tensor in tensors:
            torch._dynamo.mark_dynamic(tensor, 2, min=2, max=64)
        assert_near(model(*tensors), exactly(window, *tensors))
    assert launches == {"product": 3}


@pytest.mark.parametrize(
    ("positions", "inputs"),
    [
        (lambda i: (i.view(6, 4) * 3 - 7).abs().t().flatten() * 0.5, 2),
        (lambda i: i[:6, None].expand(6, 4).flatten().flip(0).float(), 2),
        (lambda i: (i + 2040).half() == 2048, 2),
        (lambda i: i * 2**28 * 8 > 2**30, 3),
    ],
)
def test_positions_keep_their_values(database, launches, positions, inputs):
    def model(a, b):
        return (a @ b) * positions(torch.arange(24))

    tensors = torch.randn(40, 32), torch.randn(32, 24)
    (workload,) = tilewright.torch.tasks(model, *tensors).counts
    assert workload.text.count("input ") == inputs
    result = compiled(model, database)(*tensors)
    torch.testing.assert_close(result, model(*tensors), rtol=1e-4, atol=1e-3)
    assert launches == {"product": 1}


def test_products_of_different_triangles_are_not_joined(database, launches):
    def model(x, y):
        return [(torch.ones(40, 40).tril(n) @ w).cumsum(0) for n, w in enumerate((x, y))]

    tensors = torch.randn(40, 64), torch.randn(40, 64)
    results = compiled(model, database)(*tensors)
    torch.testing.assert_close(results, model(*tensors), rtol=1e-4, atol=1e-3)
    assert launches == {"product": 2}
