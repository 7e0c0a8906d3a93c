"""Attention and the other chains, from PyTorch. test_regions.py has them from ONNX."""

import logging
import math

import pytest
import torch
from test_backend import compiled, inference, launches  # noqa: F401
from torch._inductor.utils import run_and_get_code
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import tilewright as tw
import tilewright.torch
from tilewright._models.program import programs_of
from tilewright.torch import _race
from tilewright.torch._importer import read_graph
from tilewright.torch._symbols import Symbols

# ruff: noqa: F811 (The fixtures are imported.)

aten = torch.ops.aten
attend = functional.scaled_dot_product_attention
# For cuDNN, some versions of PyTorch turn a boolean mask into finite numbers.
MASKS_WITH_INFINITY = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]


def heads(target, queries=19, keys=37, width=16, groups=1):
    shapes = (2, 4, queries, width), *[(2, 4 // groups, keys, width)] * 2
    return [torch.randn(shape).to(target, torch.float16) for shape in shapes]


def exactly(model, *tensors):
    with sdpa_kernel(SDPBackend.MATH):
        return model(*(each.double() if each.is_floating_point() else each for each in tensors))


def assert_near(result, exact):
    torch.testing.assert_close(result.double(), exact, rtol=5e-3, atol=5e-3, equal_nan=True)


def repeated(x):
    return x[:, :, None].expand(-1, -1, 2, -1, -1).flatten(1, 2)


def by_tokens(*tensors):
    """As a layer has them: [batch, tokens, heads, width]."""
    stored = (each.transpose(1, 2).contiguous().cumsum(0) for each in tensors)
    return attend(*(each.transpose(1, 2) for each in stored)).transpose(1, 2).flatten(2)


def spelled_out(q, k, v, mask):
    return (q @ k.transpose(-1, -2) / 4).masked_fill(~mask, -math.inf).softmax(-1) @ v


@pytest.mark.parametrize(
    ("model", "sizes"),
    [
        (lambda *x: attend(*x, is_causal=True, scale=0.4), {}),
        (lambda *x: attend(*x, enable_gqa=True), {"queries": 1, "keys": 197, "groups": 2}),
        (lambda q, k, v: attend(q, repeated(k), repeated(v), is_causal=True), {"groups": 2}),
        (lambda q, k, v: attend(q, k, v[..., :8], is_causal=True), {"keys": 19}),
        (by_tokens, {"width": 40}),
        (attend, {"queries": 1, "keys": 1}),
    ],
)
def test_attention_is_one_launch(database, target, launches, model, sizes):
    tensors = heads(target, **sizes)
    assert_near(compiled(model, database)(*tensors), exactly(model, *tensors))
    assert launches == {"product": 1}


@pytest.mark.parametrize("is_additive", [False, True])
def test_a_wholly_masked_row_gives_zero(database, target, launches, is_additive):
    q, k, v = heads(target, keys=40)
    sees = torch.rand(2, 1, 19, 40, device=target) < 0.5
    sees[:, :, 3] = sees[:, :, 4, :-1] = False
    sees[:, :, 4, -1] = True
    mask = torch.randn(sees.shape).to(q).masked_fill(~sees, -math.inf) if is_additive else sees
    with sdpa_kernel(MASKS_WITH_INFINITY):
        result = compiled(attend, database)(q, k, v, mask)
    assert_near(result, exactly(attend, q, k, v, mask))
    assert not result[:, :, 3].any()
    assert launches == {"product": 1}


def test_a_nan_shows_only_in_the_rows_that_see_it(database, target):
    model = compiled(lambda q, k, v, mask: attend(q, k, v, mask), database)
    q, k, v = heads(target, keys=40)
    mask = torch.ones(19, 40, dtype=torch.bool, device=target).tril()
    exact = exactly(attend, q, k, v, mask)
    q[0, 1, 5, 2] = k[:, :, 30] = exact[0, 1, 5] = math.nan
    with sdpa_kernel(MASKS_WITH_INFINITY):
        assert_near(model(q, k, v, mask), exact)


def test_attention_that_a_model_spells_out_keeps_its_nan(database, target, launches):
    mask = torch.ones(19, 37, dtype=torch.bool, device=target).tril(-1)
    tensors = (*heads(target), mask)
    result = compiled(spelled_out, database)(*tensors)
    assert_near(result, exactly(spelled_out, *tensors))
    assert result[:, :, 0].isnan().all()
    assert launches == {"product": 1}


def test_one_kernel_serves_all_lengths(database, target, launches):
    model = compiled(lambda *x: attend(*x, enable_gqa=True), database)
    for keys in (20, 3, 64):
        tensors = heads(target, queries=2, keys=keys, groups=2)
        for tensor in tensors[1:]:
            torch._dynamo.mark_dynamic(tensor, 2, min=2, max=64)
        assert_near(model(*tensors), exactly(lambda *x: attend(*x, enable_gqa=True), *tensors))
    assert launches == {"product": 3}


def test_the_log_sum_exp_serves_a_backward_pass(database, launches):
    tensors = [each.float().requires_grad_() for each in heads("cpu")]
    with torch.enable_grad():
        ours, theirs = (
            torch.autograd.grad(model(*tensors, is_causal=True).square().sum(), tensors)
            for model in (compiled(attend, database), attend)
        )
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    assert launches == {"product": 1}


def flash(q, k, v):
    return aten._scaled_dot_product_flash_attention(q, k, v, is_causal=True)[:2]


def efficient(q, k, v):
    return aten._scaled_dot_product_efficient_attention(q, k, v, None, True, is_causal=True)[:2]


def cudnn(q, k, v):
    return aten._scaled_dot_product_cudnn_attention(q, k, v, None, True, is_causal=True)[:2]


@pytest.mark.parametrize(("operator", "diagonal"), [(flash, 8), (efficient, 0), (cudnn, 0)])
def test_the_operators_of_cuda_align_their_masks_as_pytorch_does(database, operator, diagonal):
    tensors = heads("cpu", queries=32, keys=40)
    graph = make_fx(operator, tracing_mode="fake")(*tensors).graph
    graph.eliminate_dead_code()
    found = read_graph(graph, Symbols(graph, {}))
    (program,), _ = programs_of(found, may_copy=False, may_rescale=True)
    kernel = tw.load(program.workload(), database, target="cpu")
    # A program shows its tensors' axes as they are stored, and joins those that it can.
    outputs = kernel(*map(torch.reshape, tensors, (each.shape for each in kernel._tensors)))
    result, log_sum_exp = (
        output.as_strided(value.extents, program.strides[value])
        for output, value in zip(outputs, program.outputs, strict=True)
    )
    q, k, v = (each.double() for each in tensors)
    scores = (q @ k.mT / 4).masked_fill(torch.ones(32, 40).tril(diagonal) == 0, -math.inf)
    assert_near(result, scores.softmax(-1) @ v)
    assert_near(log_sum_exp.flatten(2), scores.logsumexp(-1))


@pytest.mark.parametrize("operator", [flash, efficient, cudnn])
def test_the_operators_of_cuda_are_replaced(database, gpu, launches, operator):
    tensors = heads("cuda", queries=64, keys=96, width=64)
    results, (code,) = run_and_get_code(compiled(operator, database), *tensors)
    torch.testing.assert_close(results, operator(*tensors), rtol=5e-3, atol=5e-3)
    assert launches == {"product": 1}
    assert "= torch.ops.aten._scaled_dot_product" not in code.partition("def call(")[2]


def narrow_mlp(x, w):
    return functional.linear(functional.gelu(functional.linear(x, w)), w.T)


@pytest.mark.parametrize(
    ("model", "rescales"),
    [
        (narrow_mlp, False),
        (lambda x, w: functional.layer_norm(functional.linear(x, w), (48,)), False),
        (lambda x, w: functional.linear(x, w).softmax(-1), False),
        (lambda x, w: functional.linear(x, w).logsumexp(-1), True),
    ],
)
def test_a_chain_of_many_rows_is_one_program(database, target, launches, model, rescales):
    tensors = [torch.randn(rows, 16, device=target) / 2 for rows in (1024, 48)]
    (workload,) = tilewright.torch.tasks(model, *tensors).counts
    assert ("rescale" in workload.text) == rescales
    assert_near(compiled(model, database)(*tensors), exactly(model, *tensors))
    assert launches == {"product": 1}


def test_a_chain_that_loses_gives_way_to_its_parts(database, launches, monkeypatch, caplog):
    def model(x, w, *layers):
        tokens = narrow_mlp(x, w)[:20]
        parts = (functional.linear(tokens, each).view(1, 20, 4, 16) for each in layers)
        return attend(*(each.transpose(1, 2) for each in parts)), tokens.cumsum(0).logsumexp(0)

    def times(race, _):
        return 2 if race._program.region.is_chain else 0.5, 1

    monkeypatch.setattr(_race.Race, "times", times)
    tensors = [torch.randn(rows, 16) / 2 for rows in (1024, 48, 64, 64, 64)]
    with caplog.at_level(logging.INFO, "tilewright"):
        results = compiled(model, database, race=True)(*tensors)
    torch.testing.assert_close(results, model(*tensors), rtol=1e-3, atol=1e-3)
    assert caplog.text.count("left to PyTorch") == 2
    assert launches["product"] == 3
