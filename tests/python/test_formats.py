"""Each sample of a weight format, against NumPy's unpacking of what a checkpoint stores."""

from pathlib import Path

import numpy as np
import pytest
import torch

import tilewright as tw

SAMPLES = Path(__file__).parents[2] / "workloads"
# With 320 terms, the last group of 128 is short.
N, K = 48, 320
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def every_code(*shape, dtype):
    """Random words, among which each code stands in each position."""
    words = np.random.default_rng(sum(shape)).integers(
        0, 256, (*shape, np.dtype(dtype).itemsize), "B"
    )
    words.reshape(-1, words.shape[-1])[:16] = 0x11 * np.arange(16, dtype="B")[:, None]
    return words.view(dtype)[..., 0]


def nibbles(words, axis):
    """Lowest first."""
    octets = np.ascontiguousarray(np.moveaxis(words, axis, -1)).view("B")
    halves = np.stack([octets & 15, octets >> 4], -1).reshape(*octets.shape[:-1], -1)
    return np.moveaxis(halves, -1, axis).astype(int)


def scales(*shape, dtype):
    return torch.rand(shape, generator=torch.Generator().manual_seed(1)).add(0.1).to(dtype)


def spread(by_group, axis, group, length=K):
    by_group = by_group.double().numpy() if torch.is_tensor(by_group) else by_group
    return np.take(by_group, np.arange(length) // group, axis)


def int4():
    words, scale = every_code(N, 48, dtype="i"), scales(N, 3, dtype=torch.bfloat16)
    weights = (nibbles(words, 1) - 8) * spread(scale, 1, 128, 384)
    return {"Words": words, "Scale": scale}, weights


def gptq():
    words, zeros = every_code(K // 8, N, dtype="i"), every_code(3, N // 8, dtype="i")
    scale = scales(3, N, dtype=torch.half)
    codes = nibbles(words, 0) - spread((nibbles(zeros, 1) + 1) & 15, 0, 128)
    return {"qweight": words, "qzeros": zeros, "scales": scale}, (codes * spread(scale, 0, 128)).T


def awq():
    words, zeros = every_code(K, N // 8, dtype="i"), every_code(3, N // 8, dtype="i")
    scale = scales(3, N, dtype=torch.half)
    order = np.arange(N).reshape(-1, 8)[:, [0, 4, 1, 5, 2, 6, 3, 7]].ravel()
    codes = (nibbles(words, 1) - spread(nibbles(zeros, 1), 0, 128))[:, order]
    return {"qweight": words, "qzeros": zeros, "scales": scale}, (codes * spread(scale, 0, 128)).T


def compressed_tensors():
    words, zeros = every_code(N, K // 8, dtype="i"), every_code(N // 8, 3, dtype="i")
    scale = scales(N, 3, dtype=torch.bfloat16)
    codes = (nibbles(words, 1) - 8) - spread(nibbles(zeros, 0) - 8, 1, 128)
    stored = {"weight_packed": words, "weight_zero_point": zeros, "weight_scale": scale}
    return stored, codes * spread(scale, 1, 128)


def matmul_nbits():
    blobs, zeros = every_code(N, K // 32, 16, dtype="B"), every_code(N, K // 64, dtype="B")
    scale = scales(N, K // 32, dtype=torch.half)
    codes = nibbles(blobs, 2).reshape(N, K) - spread(nibbles(zeros, 1), 1, 32)
    return {"B": blobs, "scales": scale, "zero_points": zeros}, codes * spread(scale, 1, 32)


def mxfp4():
    blocks = every_code(N, K // 2, dtype="B")
    exponents = np.random.default_rng(1).integers(100, 150, (N, K // 32), "B")
    weights = np.ldexp(E2M1[nibbles(blocks, 1)], spread(exponents.astype(int) - 127, 1, 32))
    return {"Code": blocks, "Scale": exponents}, weights


@pytest.mark.parametrize(
    ("sample", "checkpoint", "dtype"),
    [
        ("int4_linear", int4, torch.bfloat16),
        ("gptq_linear", gptq, torch.half),
        ("awq_linear", awq, torch.half),
        ("compressed_tensors_linear", compressed_tensors, torch.bfloat16),
        ("matmul_nbits", matmul_nbits, torch.half),
        ("mxfp4_linear", mxfp4, torch.bfloat16),
    ],
)
def test_an_identity_brings_out_every_weight(sample, checkpoint, dtype, database, target):
    stored, weights = checkpoint()
    terms = weights.shape[1]
    workload = tw.read(SAMPLES / f"{sample}.tw", M=tw.Range(1, terms), N=N, K=terms)
    constants = {name: torch.as_tensor(each).to(target) for name, each in stored.items()}
    layer = tw.load(workload, database, target=target).bind(**constants)
    expected = torch.tensor(weights.T).float().to(dtype)
    for rows in (1, terms):
        result = layer(torch.eye(rows, terms, dtype=dtype, device=target))
        torch.testing.assert_close(result.cpu(), expected[:rows], rtol=0, atol=0)
