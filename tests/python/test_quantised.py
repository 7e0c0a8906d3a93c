"""Scales by block, quantised results, and weights that a PyTorch model unpacks."""

import logging
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import tilewright as tw
import tilewright.torch
from tilewright._kernel import Kernel
from tilewright.torch._inductor import _translate

WORKLOADS = Path(__file__).parents[2] / "workloads"
FP8 = torch.float8_e4m3fn


@pytest.fixture(autouse=True)
def inference(caplog):
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad(), caplog.at_level(logging.INFO, "tilewright"):
        yield


def default_kernel(name, target, **sizes):
    workload = tw.read(WORKLOADS / f"{name}.tw", **sizes)
    return tw.load(workload, tw.Database("no-such.db"), target=target)


def quantised(rows):
    """NumPy's codes and scales, for each 128 columns. PyTorch only rounds to FP8."""
    groups = rows.reshape(len(rows), -1, 128)
    scales = np.maximum(np.abs(groups).max(-1, keepdims=True), np.float32(1e-4)) / np.float32(448)
    return torch.from_numpy(groups / scales).to(FP8).float().numpy(), scales


def test_a_checkpoints_blocks_are_read_as_they_are_stored(target):
    x, weight = torch.randn(5, 384).bfloat16(), (torch.randn(200, 384) * 64).to(FP8)
    scales = torch.rand(2, 3) + 0.5
    kernel = default_kernel("fp8_checkpoint", target, M=5, N=200, K=384)
    bound = kernel.bind(Weight=weight.to(target), WeightScaleInv=scales.to(target))

    whole = weight.float().numpy() * np.kron(scales.numpy(), np.ones((128, 128)))[:200]
    expected = np.multiply(*quantised(x.float().numpy())).reshape(5, 384) @ whole.T
    result = bound(x.to(target)).float().cpu().numpy()
    np.testing.assert_allclose(result, expected, rtol=2**-8, atol=np.abs(expected).max() / 1000)


def test_a_product_writes_codes_and_scales(target):
    x, w = (torch.randint(-4, 5, (rows, 64)).bfloat16() for rows in (9, 256))
    kernel = default_kernel("linear_quantise", target, M=9, N=256, K=64)
    scales, codes = (each.float().cpu().numpy() for each in kernel(x.to(target), w.to(target)))

    sums = x.float().numpy() @ w.float().numpy().T
    np.testing.assert_allclose(scales.T, quantised(sums)[1][..., 0], rtol=1e-6)
    np.testing.assert_allclose(codes * scales.T.repeat(128, 1), sums, rtol=2**-4 * 1.001)


def compiled(model, database, **options):
    options = {"database": database.path, "time": 0.01, "race": False} | options
    return torch.compile(model, backend=tilewright.torch.backend, options=options)


def programs_of(model, *tensors):
    found = tilewright.torch.tasks(model, *tensors)
    assert not found.left
    return [workload.text for workload in found.counts]


def by_shifts(words):
    shifts = torch.arange(0, 32, 4, dtype=torch.int32, device=words.device)
    return ((words.unsqueeze(-1) >> shifts) & 15).flatten(1).to(torch.int8) - 8


def by_stack(pairs):
    return torch.stack([pairs & 0x0F, pairs >> 4], -1).flatten(1)


def by_signed_halves(pairs):
    return torch.cat([(pairs << 4) >> 4, pairs >> 4], -1)


def by_high_mask(pairs):
    return torch.stack([((pairs & 0xF0) >> 4).float(), (pairs & 15).float()], 2).flatten(1)


UNPACKINGS = {
    by_shifts: (torch.int32, 16),
    by_stack: (torch.uint8, 64),
    by_signed_halves: (torch.int8, 64),
    by_high_mask: (torch.uint8, 64),
}


class Packed(nn.Module):
    """32 rows of 128 weights, with a scale for each 64."""

    def __init__(self, unpack):
        super().__init__()
        dtype, columns = UNPACKINGS[unpack]
        ends = torch.iinfo(dtype)
        self.unpack = unpack
        self.words = nn.Buffer(torch.randint(ends.min, ends.max + 1, (32, columns), dtype=dtype))
        self.scales = nn.Buffer(torch.randint(1, 5, (32, 2, 1)) / 4)

    def forward(self, x):
        weights = self.unpack(self.words).view(32, 2, 64).float() * self.scales
        return (x @ weights.view(32, 128).t()).relu()


@pytest.mark.parametrize("unpack", UNPACKINGS)
def test_unpacking_joins_its_product(database, caplog, unpack):
    model, x = Packed(unpack), torch.randint(-4, 5, (3, 128)).float()
    (text,) = programs_of(model, x)
    assert (text.count("bits(x"), "select" in text, "constant" in text) == (1, False, False)
    assert "sum(k: 128)" in text

    ours = compiled(model, database)
    assert ours(x).equal(model(x))
    assert "taken: " in caplog.text
    model.words.copy_(model.words.flip(0))
    assert ours(x).equal(model(x))


def test_what_would_wrap_or_keep_a_sign_is_left(database):
    def model(x, pairs, signed):
        return x @ ((pairs & 15) - 8).float().t(), x @ ((signed >> 6) & 15).float().t()

    pairs = torch.arange(256, dtype=torch.uint8).view(8, 32)
    tensors = torch.ones(2, 32), pairs, pairs.view(torch.int8)
    assert all(map(torch.equal, compiled(model, database)(*tensors), model(*tensors)))


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_frozen_weights_stay_packed_and_are_prepared_once(
    database, target, caplog, monkeypatch, is_dynamic
):
    model = nn.ModuleList(Packed(by_shifts) for _ in range(2)).to(target).eval()

    def both(x):
        return model[0](x) - model[1](x + 1)

    x = torch.randint(-4, 5, (3, 128), device=target).float()
    if is_dynamic:
        torch._dynamo.mark_dynamic(x, 0, min=2, max=8)
    expected = both(x)
    with caplog.at_level(logging.DEBUG, "tilewright"), torch._inductor.config.patch(freezing=True):
        ours = compiled(both, database)
        assert ours(x).equal(expected)
        assert "constant x0: i32[32, 16]" in caplog.text
        monkeypatch.setattr(Kernel, "bind", None)
        assert ours(x).equal(expected)
    assert not torch._inductor.constant_folding._dont_constant_fold


def test_weights_of_8_bits_are_scaled_after_their_sums(database, target, caplog):
    x = torch.randint(-4, 5, (4, 64), device=target).bfloat16()
    weights = torch.randint(-128, 128, (32, 64), dtype=torch.int8, device=target)
    scales = torch.rand(32, device=target).bfloat16()
    result = compiled(torch._weight_int8pack_mm, database)(x, weights, scales)
    torch.testing.assert_close(result, (x.float() @ weights.float().t() * scales).bfloat16())
    assert "taken: " in caplog.text


def block_scaled(a, b, of_a, of_b):
    return torch._scaled_mm(a, b.t(), of_a.t(), of_b, out_dtype=torch.bfloat16).relu()


def block_scaled_case(device, rows_in_block):
    """The scales' strides are those that cuBLAS wants."""
    a, b = (torch.randint(-4, 5, (rows, 512), device=device).to(FP8) for rows in (64, 256))
    of_a, of_b = (torch.rand(4, n, device=device) + 0.5 for n in (64, 256 // rows_in_block))
    wide_a = a.float() * of_a.t().repeat_interleave(128, 1)
    wide_b = b.float() * of_b.t().repeat_interleave(128, 1).repeat_interleave(rows_in_block, 0)
    of_b = of_b if rows_in_block == 1 else of_b.t().contiguous().t()
    return (a, b, of_a, of_b), (wide_a @ wide_b.t()).relu().bfloat16()


@pytest.mark.parametrize("rows_in_block", [128, 1])
def test_scales_by_block_are_one_program(rows_in_block):
    """PyTorch runs it only on a GPU, so here it is traced but not called."""
    tensors, expected = block_scaled_case("cpu", rows_in_block)
    traced = make_fx(block_scaled, tracing_mode="fake")(*tensors).graph
    (program,) = _translate(traced, {}).programs
    kernel = tw.load(program.workload(), tw.Database("no-such.db"), target="cpu")
    given = dict(zip(traced.find_nodes(op="placeholder"), tensors, strict=True))
    for node in traced.find_nodes(op="call_function", target=torch.ops.aten.t.default):
        given[node] = given[node.args[0]].t()
    inputs = [given[value.source] for value in program.inputs]
    as_declared = [each if each.is_contiguous() else each.t() for each in inputs]
    torch.testing.assert_close(kernel(*as_declared), expected, rtol=2**-7, atol=0.01)


def test_scales_by_block_are_taken(database, gpu, caplog):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("cuBLAS has scales by block only on Hopper")
    tensors, expected = block_scaled_case("cuda", 128)
    result = compiled(block_scaled, database)(*tensors)
    torch.testing.assert_close(result, expected, rtol=2**-7, atol=0.01)
    assert "taken: " in caplog.text
