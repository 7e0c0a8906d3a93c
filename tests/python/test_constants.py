"""Constants and coded types: `Kernel.bind`, DLPack, .npy files and the database."""

import copy
import gc
import json
import pickle
import weakref
from functools import cache

import numpy as np
import pytest
import torch
from test_kernel import default_kernel, framework, integers  # noqa: F401
from torch._inductor.utils import run_and_get_code

import tilewright as tw

# Constants stand before and after the input. A preparation can compute T, and B is read as it is.
SCALED = """
    size M in 1..9
    constant W: i4[6]
    input X: f32[M, 6]
    constant B: f32[6]
    let T: f32[j: 6] = 2 * W[j]
    output Y: f32[i: M, j: 6] = X[i, j] * T[j] + B[j]
"""
# Each coded type goes in and comes out.
CODED = """
    size N in 1..3
    input U: u4[N, 4]
    input I: i4[N, 4]
    input F: e2m1[N, 4]
    input S: e8m0[N]
    output Y: f32[i: N, j: 4] = (U[i, j] + I[i, j] + F[i, j]) * S[i]
    output U2: u4[i: N, j: 4] = U[i, 3 - j]
    output I2: i4[i: N, j: 4] = I[i, 3 - j]
    output F2: e2m1[i: N, j: 4] = F[i, 3 - j]
    output S2: e8m0[i: N] = 2 * S[i]
"""
WEIGHTS = np.array([-8, 7, 0, -1, 3, 5], "b")


def packed(codes):
    codes = np.asarray(codes).astype("B") & 15
    return codes[..., ::2] | codes[..., 1::2] << 4


@cache
def preparing_kernel(target):
    """Its launch reads W only in its prepared form."""
    saved = json.loads(default_kernel(SCALED, target).schedule().to_json())
    s = tw.Schedule(tw.parse(SCALED), saved["target"]["architecture"])
    s.prepare(s.get_block(0))
    for block in (s.get_block(0), s.get_block(1)):
        if target == "cuda":
            s.bind(s.get_loops(block)[-1], tw.Unit.THREAD)
    return tw.build(s)


@pytest.fixture(params=["default", "preparing"])
def kernel(request, target):
    return (
        default_kernel(SCALED, target) if request.param == "default" else preparing_kernel(target)
    )


def scaled_case(rows=5):
    x, bias = integers(rows, 6), integers(6)
    return (packed(WEIGHTS), x, bias), x * 2 * WEIGHTS + bias


def test_bound_or_not_a_kernel_gives_the_same_in_any_framework(kernel, framework):  # noqa: F811
    to_theirs, to_numpy = framework
    (w, _, b), _ = scaled_case()
    bound = kernel.bind(B=to_theirs(b), W=to_theirs(w))
    for rows in (1, 9):
        inputs, expected = scaled_case(rows)
        np.testing.assert_array_equal(to_numpy(bound(to_theirs(inputs[1]))), expected)
        np.testing.assert_array_equal(to_numpy(kernel(*map(to_theirs, inputs))), expected)


class Foreign:
    def __init__(self, tensor):
        self.tensor = tensor
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Foreign], ids=["torch", "foreign"])
def test_the_originals_may_be_changed_and_freed(kernel, target, wrap):
    inputs, expected = scaled_case()
    w, x, b = (torch.tensor(each, device=target) for each in inputs)
    bound = kernel.bind(W=wrap(w), B=wrap(b))
    other = kernel.bind(W=wrap(w.zero_()), B=wrap(b.fill_(3)))
    originals = [weakref.ref(w), weakref.ref(b)]
    del w, b
    gc.collect()
    assert [each() for each in originals] == [None, None]
    np.testing.assert_array_equal(bound(x).cpu(), expected)
    np.testing.assert_array_equal(other(x).cpu(), np.full_like(expected, 3))


def test_a_bad_constant_is_named():
    kernel, ((w, x, b), _) = preparing_kernel("cpu"), scaled_case()
    for constants, cause in [
        ({"W": w}, r"the constants to bind are \(W, B\), but got \(W\)"),
        ({"W": w, "B": b, "X": x}, r"but got \(W, B, X\)"),
        ({"W": WEIGHTS, "B": b}, r"'W' must be u8 \(two i4 to a byte.*but is i8"),
        ({"W": WEIGHTS.view("B"), "B": b}, r"'W' must have the shape \[3\] \(two i4"),
        ({"W": w, "B": [1]}, "'B' must be an array with __dlpack__"),
    ]:
        with pytest.raises(tw.InputError, match=cause):
            kernel.bind(**constants)
    bound = kernel.bind(W=w, B=b)
    with pytest.raises(tw.InputError, match=r"has 1 inputs \(X\), but got 3"):
        bound(w, x, b)
    with pytest.raises(tw.InputError, match="bind it again"):
        pickle.dumps(bound)
    assert copy.deepcopy(bound) is bound


@pytest.mark.parametrize("backend", ["eager", "inductor"])
def test_one_graph_serves_any_constants_and_sizes(backend, target):
    torch.compiler.reset()
    kernel, (inputs, _) = preparing_kernel(target), scaled_case()
    w, x, b = (torch.tensor(each, device=target) for each in inputs)
    run = torch.compile(lambda each, x: each(x), backend=backend, fullgraph=True, dynamic=True)
    if backend == "inductor":
        _, [code] = run_and_get_code(run, kernel.bind(W=w, B=b), x)
        assert "torch.ops.tilewright" not in code.split("def call(")[1]
    for step, rows in enumerate((5, 3, 9)):
        (_, given, _), expected = scaled_case(rows)
        bound, given = kernel.bind(W=w, B=b + step), torch.tensor(given, device=target)
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            result = run(bound, given)
        np.testing.assert_array_equal(result.cpu(), expected + step)

    unbound = torch.compile(lambda *each: kernel(*each), backend=backend, fullgraph=True)
    np.testing.assert_array_equal(unbound(w, x, b).cpu(), scaled_case()[1])


def test_a_cuda_graph_replays_a_bound_kernel_and_an_unbound_one(gpu):
    kernel, (inputs, expected) = preparing_kernel("cuda"), scaled_case()
    w, x, b = (torch.tensor(each, device="cuda") for each in inputs)
    bound, graph = kernel.bind(W=w, B=b), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kept, prepared_anew = bound(x), kernel(w, x, b)
    b += 1
    graph.replay()
    np.testing.assert_array_equal(kept.cpu(), expected)
    np.testing.assert_array_equal(prepared_anew.cpu(), expected + 1)

    torch.compiler.reset()
    run = torch.compile(lambda x: bound(x) + 2, mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        np.testing.assert_array_equal(run(x).cpu(), expected + 2)


# ---- Coded types ----

VALUES = {
    "U": np.array([[0, 15, 3, 8], [1, 2, 9, 4]], "B"),
    "I": np.array([[-8, 7, -1, 0], [2, -3, 4, 5]], "b"),
    "F": np.array([[0.5, -6, 1.5, 0], [3, -1, 4, 2]], "f"),
    "S": np.array([0.25, 8], "f"),
}
EXPECTED = {
    "Y": (VALUES["F"] + VALUES["U"] + VALUES["I"]) * VALUES["S"][:, None],
    **{f"{name}2": VALUES[name][:, ::-1] for name in "UIF"},
    "S2": 2 * VALUES["S"],
}
E2M1_CODES = np.array([[1, 15, 3, 0], [5, 10, 6, 4]])


@pytest.mark.parametrize("backend", [None, "inductor"])
def test_pytorchs_own_coded_types_pass_as_their_bytes(backend):
    kernel = default_kernel(CODED)
    u, i, f = (torch.tensor(packed(each)) for each in (VALUES["U"], VALUES["I"], E2M1_CODES))
    f, s = f.view(torch.float4_e2m1fn_x2), torch.tensor(VALUES["S"]).to(torch.float8_e8m0fnu)
    # Inductor cannot write a tensor of float4.
    outs = [torch.zeros(2, 4), *map(torch.empty_like, (u, i, u if backend else f, s))]

    def launch(*inputs):
        kernel(*inputs, out=outs)

    (torch.compile(launch, backend=backend, fullgraph=True) if backend else launch)(u, i, f, s)
    np.testing.assert_array_equal(outs[0], EXPECTED["Y"])
    np.testing.assert_array_equal(outs[3].view(torch.uint8), packed(E2M1_CODES[:, ::-1]))
    np.testing.assert_array_equal(outs[4].float(), EXPECTED["S2"])
    with pytest.raises(tw.InputError, match=r"'U' must be u8 .* but is float4_e2m1fn_x2"):
        kernel(f, i, f, s)


def arguments(flag, names):
    return " ".join([flag, *(f"{name}={name}.npy" for name in names)])


@pytest.mark.parametrize(
    ("order", "how"),
    [("C", "--target cpu"), ("F", "--target cpu"), ("F", "--simulate --target sm_80")],
)
def test_files_hold_the_values_in_the_declared_shape(command, order, how):
    (command.folder / "coded.tw").write_text(CODED)
    for name, values in VALUES.items():
        np.save(command.folder / name, np.asarray(values, order=order))
    line = f"run coded.tw {how} {arguments('--in', VALUES)} {arguments('--out', EXPECTED)}"
    assert "U: u4[N, 4], I: i4[N, 4], F: e2m1[N, 4], S: e8m0[N]" in command.run(line).stdout
    for name, values in EXPECTED.items():
        np.testing.assert_array_equal(np.load(command.folder / f"{name}.npy"), values, strict=True)


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("U", VALUES["U"] + 1, "element 1 (16) is no value of u4"),
        ("I", VALUES["I"] / 2, "element 1 (3.5) is no value of i4"),
        ("F", E2M1_CODES, "element 1 (15) is no value of e2m1"),
        ("F", VALUES["F"] * np.nan, "is no value of e2m1"),
        ("S", np.array([125, 130], "B"), "element 0 (125) is no value of e8m0"),
        ("U", packed(VALUES["U"]), "has the shape [2, 2], but U must be [2, 4]"),
    ],
)
def test_a_file_that_the_type_cannot_hold_is_refused(command, name, values, cause):
    (command.folder / "coded.tw").write_text(CODED)
    for each, array in (VALUES | {name: values}).items():
        np.save(command.folder / each, array)
    command.refuses(f"run coded.tw N=2 --target cpu {arguments('--in', VALUES)}", cause)


def test_a_workload_with_constants_goes_through_the_database_and_its_records(command, tmp_path):
    (command.folder / "scaled.tw").write_text(SCALED)
    (w, x, b), expected = scaled_case()
    for name, array in {"W": WEIGHTS, "X": x, "B": b}.items():
        np.save(command.folder / name, array)
    [tuned] = command.objects("tune scaled.tw M=5 --target cpu --trials 2 --in W=W.npy")
    assert tuned["prepared_bytes"] > 0
    assert command.run("db export --to records.jsonl").returncode == 0
    command.objects("db import records.jsonl --db copy.db")
    assert [each["status"] for each in command.objects("replay --db copy.db")] != ["skipped"]

    kernel = tw.load(tw.parse(SCALED, M=5), tmp_path / "copy.db", target="cpu")
    assert kernel.origin is tw.Origin.TUNED
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(kernel)).bind(W=w, B=b)(x), expected)
    varying = tw.parse(SCALED.replace("constant", "input"), M=5)
    assert tw.load(varying, tmp_path / "copy.db", target="cpu").origin is tw.Origin.DEFAULT

    line = f"run scaled.tw M=5 --db copy.db --target cpu {arguments('--in', 'WXB')} --out Y=Y.npy"
    assert command.objects(line)[0]["origin"] == "tuned"
    np.testing.assert_array_equal(np.load(command.folder / "Y.npy"), expected)
