import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

import tilewright as tw

LINEAR = "matmul m=1..64 n=24 k=16 dtype=f32 layout=nt epilogue=bias"
SCATTER = "scatter shape=50x4 indices=900x4 reduce=add dtype=f32 index_dtype=i32"


@cache
def default_kernel(line, target="cpu"):
    return tw.load(tw.parse(line), tw.Database("no-such.db"), target=target)


def integers(*shape, dtype="f"):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def linear_case(m=5):
    a, b, bias = integers(m, 16), integers(24, 16), integers(24)
    return (a, b, bias), a @ b.T + bias


@pytest.fixture(params=["numpy", "torch", "cupy", "jax"])
def framework(request, target):
    """Makes its arrays of NumPy's, and NumPy's of its arrays."""
    if (request.param, target) in (("numpy", "cuda"), ("cupy", "cpu")):
        pytest.skip("it has no arrays there")
    module = pytest.importorskip(request.param)
    return {
        "numpy": (np.asarray, np.asarray),
        "torch": (
            lambda array: torch.tensor(array, device=target),
            lambda ours: ours.cpu().numpy(),
        ),
        "cupy": (lambda array: module.asarray(array), lambda ours: ours.get()),
        "jax": (lambda array: module.device_put(array, module.devices(target)[0]), np.asarray),
    }[request.param]


def test_the_output_is_an_array_of_the_inputs_framework(framework, target):
    to_theirs, to_numpy = framework
    kernel = default_kernel(LINEAR, target)
    cases = [linear_case(m) for m in (1, 37, 64, 37)]
    results = [kernel(*map(to_theirs, inputs)) for inputs, _ in cases]
    for result, (inputs, expected) in zip(results, cases, strict=True):
        assert type(result) is type(to_theirs(inputs[0]))
        np.testing.assert_array_equal(to_numpy(result), expected)


def test_several_outputs_and_a_workspace_are_allocated(framework, target):
    to_theirs, to_numpy = framework
    program = """
        input X: f32[33, 70]
        let S: f32[i: 33] = sum(j: 70) X[i, j]
        output Total: f32[] = sum(i: 33) S[i]
        output Y: f32[i: 33, j: 70] = X[i, j] - S[32 - i]
    """
    kernel = default_kernel(program, target)
    assert kernel.workspace_bytes > 0
    x = integers(33, 70)
    (total, y), (other_total, _) = kernel(to_theirs(x)), kernel(to_theirs(x + 1))
    assert (to_numpy(total), to_numpy(other_total)) == (x.sum(), (x + 1).sum())
    np.testing.assert_array_equal(to_numpy(y), x - x.sum(1)[::-1, None])


def test_given_arrays_are_written_in_place_whatever_their_framework():
    kernel = default_kernel(SCATTER)
    data, updates = torch.zeros(50, 4), integers(900, 4)
    indices = np.random.default_rng(0).integers(0, 50, (900, 4), "i")
    expected = data.scatter_add(0, torch.tensor(indices).long(), torch.tensor(updates))
    status, workspace = np.ones((), "q"), np.empty(kernel.workspace_bytes + 1, "B")[1:]
    out, _ = kernel(data, indices, updates, out=(data, status), workspace=workspace)
    assert out is data
    assert torch.equal(data, expected)
    assert status == 0


def test_an_output_has_the_pitch_of_its_workload():
    kernel = default_kernel("matmul m=5 n=3 k=4 lda=9 ldc=8 dtype=f32")
    a, b = integers(5, 9)[:, 2:6], integers(4, 3)
    assert kernel(a, b).strides == (32, 4)
    np.testing.assert_array_equal(kernel(a, b), a @ b)
    np.testing.assert_array_equal(kernel(torch.from_numpy(a), b), a @ b)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.int8])
def test_pytorchs_narrow_types_pass(dtype):
    kernel = default_kernel(tw.matmul(m=4, n=8, k=16, dtype=dtype, out_dtype="f32").text)
    a, b = torch.tensor(integers(4, 16)), torch.tensor(integers(16, 8))
    assert torch.equal(kernel(a.to(dtype), b.to(dtype)), a @ b)


def test_a_weight_passes_only_where_no_gradient_is_wanted():
    (a, b, bias), expected = linear_case()
    weight = torch.nn.Parameter(torch.tensor(b))
    with pytest.raises(tw.InputError, match="'B' cannot be passed: it needs a gradient"):
        default_kernel(LINEAR)(a, weight, bias)
    with torch.no_grad():
        np.testing.assert_array_equal(default_kernel(LINEAR)(a, weight, bias), expected)


def test_any_producer_of_dlpack_passes_but_cannot_be_allocated():
    class Foreign:
        def __init__(self, array):
            self.__dlpack__ = lambda: array.__dlpack__()
            self.__dlpack_device__ = array.__dlpack_device__

    inputs, expected = linear_case()
    kernel, out = default_kernel(LINEAR), np.empty_like(expected)
    kernel(*map(Foreign, inputs), out=out, workspace=np.empty(kernel.workspace_bytes, "B"))
    np.testing.assert_array_equal(out, expected)
    with pytest.raises(tw.InputError, match="cannot allocate a Foreign"):
        kernel(*map(Foreign, inputs))


class Copying:
    """Exports a copy, which it flags or does not."""

    def __init__(self, array, flags):
        self.array, self.flags = array, flags
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, **keys):
        if self.flags:
            return self.array.__dlpack__(**keys, copy=True)
        return self.array.copy().__dlpack__()


@pytest.mark.parametrize("flags", [True, False])
def test_an_array_that_exports_a_copy_is_an_input_but_no_output(flags):
    (a, b, bias), expected = linear_case()
    kernel = default_kernel(LINEAR)
    np.testing.assert_array_equal(kernel(a, Copying(b, flags), bias), expected)
    with pytest.raises(tw.InputError, match="'C' is exported as a copy"):
        kernel(a, b, bias, out=Copying(np.zeros_like(expected), flags))


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("launch", "cause"),
    [
        (lambda run, a, b, c: run(a, b), r"3 inputs \(A, B, bias\), but got 2"),
        (lambda run, a, b, c: run(a, b, [0.0] * 24), "'bias' must be an array with __dlpack__"),
        (lambda run, a, b, c: run(a.astype("d"), b, c), "'A' must be f32, but is float64"),
        (lambda run, a, b, c: run(a.astype("O"), b, c), "'A' cannot be passed"),
        (lambda run, a, b, c: run(a, b.T, c), r"'B' must have the shape \[24, 16\]"),
        (lambda run, a, b, c: run(a[::-1], b, c), "'A' must have the strides"),
        (lambda run, a, b, c: run(a[0], b, c), "'A' must have 2 axes"),
        (lambda run, a, b, c: run(integers(65, 16), b, c), "outside its range 1..64"),
        (lambda run, a, b, c: run(a, b, c, sizes=[6]), r"'A' must have the shape \[6, 16\]"),
        (lambda run, a, b, c: run(a, b, c, out=read_only(integers(5, 24))), "'C' is read-only"),
        (lambda run, a, b, c: run(a, b, c, out=b.reshape(16, 24)[:5]), "overlap"),
        (lambda run, a, b, c: run(a, b, c, out=[a, a]), "1 outputs"),
    ],
)
def test_a_bad_argument_is_named(launch, cause):
    with pytest.raises(tw.InputError, match=cause):
        launch(default_kernel(LINEAR), *linear_case()[0])


def test_a_workspace_that_is_too_small_is_refused():
    kernel = default_kernel("matmul m=300 n=300 k=300 dtype=f32 layout=tt")
    assert kernel.workspace_bytes > 0
    a = integers(300, 300)
    with pytest.raises(tw.InputError, match=f"at least {kernel.workspace_bytes} bytes"):
        kernel(a, a, workspace=np.empty(kernel.workspace_bytes - 1, "B"))


def test_an_array_of_jax_is_never_overwritten():
    jax = pytest.importorskip("jax")
    inputs, expected = linear_case()
    with pytest.raises(tw.InputError, match="immutable"):
        default_kernel(LINEAR)(*inputs, out=jax.numpy.asarray(expected))


def test_many_threads_launch_one_kernel():
    kernel, cases = default_kernel(LINEAR), [linear_case(m) for m in range(1, 65)]
    with ThreadPoolExecutor(4) as pool:
        for result, (_, expected) in zip(
            pool.map(lambda c: kernel(*c[0]), cases), cases, strict=True
        ):
            np.testing.assert_array_equal(result, expected)


@pytest.fixture
def doubling():
    """A kernel for four cores."""
    schedule = tw.Schedule(
        tw.parse("input X: f32[64]\noutput Y: f32[i: 64] = 2 * X[i]"), "portable"
    )
    schedule.parallel(schedule.get_loops(schedule.get_block(0))[0])
    return tw.build(schedule)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_kernel_keeps_to_pytorchs_number_of_threads_in_any_thread(doubling, threads):
    def threads_used():
        x, tasks = np.ones(64, "f"), Path("/proc/self/task")
        before = set(tasks.iterdir())
        assert (doubling(x) == 2).all()
        return 1 + len(set(tasks.iterdir()) - before)

    earlier = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(threads_used).result() == threads
    finally:
        torch.set_num_threads(earlier)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kernel_answers_in_a_forked_worker_of_a_data_loader(doubling):
    rows = [np.full(64, row, "f") for row in range(3)]
    expected = [doubling(row) for row in rows]
    loader = torch.utils.data.DataLoader(
        rows,
        batch_size=None,
        collate_fn=doubling,
        num_workers=1,
        multiprocessing_context="fork",
        timeout=60,
    )
    np.testing.assert_array_equal(list(loader), expected)


def test_a_kernel_runs_its_own_code_after_every_descriptor_was_closed():
    code = """if True:
        import os, numpy, tilewright as tw
        def kernel(factor):
            text = f"input X: f32[]\\noutput Y: f32[] = {factor} * X[]"
            return tw.build(tw.Schedule(tw.parse(text), "portable"))
        first = kernel(2)
        os.closerange(3, 1024)
        print(*(each(numpy.ones((), "f")) for each in (first, kernel(3))))
    """
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"2.0", b"3.0"]


def test_a_graph_outlives_its_kernel_and_another_may_be_collected_during_the_capture(gpu):
    def new_kernel():
        return default_kernel.__wrapped__(LINEAR, "cuda")

    kernel, other = new_kernel(), new_kernel()
    inputs, expected = linear_case()
    tensors = [torch.tensor(each, device="cuda") for each in inputs]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = kernel(*tensors)
        del kernel, other
        gc.collect()
    new_kernel()  # It unloads whatever nothing holds.
    graph.replay()
    np.testing.assert_array_equal(result.cpu(), expected)


def test_a_launch_joins_pytorchs_current_stream_and_its_graph(gpu):
    """A launch on any other stream would be missing from the graph."""
    kernel = default_kernel(LINEAR, "cuda")
    inputs, expected = linear_case()
    a, b, bias = (torch.tensor(each, device="cuda") for each in inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = kernel(a, b, bias)
    bias += 1
    graph.replay()
    np.testing.assert_array_equal(result.cpu(), expected + 1)


def test_a_launch_joins_cupys_current_stream(gpu):
    cupy = pytest.importorskip("cupy")
    kernel = default_kernel(LINEAR, "cuda")
    inputs, expected = linear_case()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        a, b, bias, out = map(cupy.asarray, (*inputs, np.zeros_like(expected)))
        workspace = cupy.empty(kernel.workspace_bytes, "B")
        stream.begin_capture()
        kernel(a, b, bias, out=out, workspace=workspace)
        graph = stream.end_capture()
        assert not out.get().any()
        graph.launch()
        np.testing.assert_array_equal(out.get(), expected)
