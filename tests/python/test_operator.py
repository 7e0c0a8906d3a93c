"""A user's Kernel under torch.compile, and its pickle."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from test_kernel import LINEAR, default_kernel, integers, linear_case
from torch._inductor.utils import run_and_get_code

import tilewright as tw

# Its size is an extent of no input. It has two outputs, of which one has gaps, and a workspace.
DIFFERENCES = """
    size N in 1..40
    input X: f32[2 * N + 1, 4]
    let S: f32[j: 4] = sum(i: N) X[2 * i, j]
    output Total: f32[] = sum(j: 4) S[j]
    output Y: f32[i: N, j: 4] strides [8, 1] = X[2 * i + 2, j] - S[3 - j]
"""


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def tensors(arrays, device="cpu"):
    return [torch.tensor(array, device=device) for array in arrays]


@pytest.mark.parametrize("backend", ["eager", "inductor", "tilewright"])
def test_one_graph_serves_every_size(backend, target):
    kernel = default_kernel(DIFFERENCES, target)

    def function(x):
        total, y = kernel(x.T.contiguous().T)
        return total, y

    if backend == "tilewright":
        from tilewright.torch import backend
    run = torch.compile(function, backend=backend, fullgraph=True, dynamic=True)
    for step, rows in enumerate((7, 21, 81)):
        [x] = tensors([integers(rows, 4)], target)
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            torch.testing.assert_close(run(x), kernel(x), rtol=0, atol=0, check_stride=True)
    with pytest.raises(tw.InputError, match=r"outside its range 1\.\.40"):
        run(torch.zeros(83, 4, device=target))


def test_inductor_launches_natively_and_each_kernel_is_its_own(target):
    def scaling(factor):
        return default_kernel(f"input X: f32[4]\noutput Y: f32[i: 4] = {factor} * X[i]", target)

    run, x = (
        torch.compile(lambda kernel, x: kernel(x), fullgraph=True),
        torch.ones(4, device=target),
    )
    result, [code] = run_and_get_code(run, scaling(2), x)
    assert "torch.ops.tilewright" not in code.split("def call(")[1]
    assert result.tolist() == [2] * 4
    assert run(scaling(3), x).tolist() == [3] * 4


@pytest.mark.parametrize("backend", ["eager", "inductor"])
def test_out_is_written_but_for_the_rows_that_did_not_come(backend, target):
    kernel = default_kernel("argwhere shape=6 dtype=f32", target)
    x = torch.tensor([0.0, 1, 0, 1, 1, 0], device=target)
    rows, count = torch.full((6, 1), -1, device=target), torch.tensor(0, device=target)
    run = torch.compile(lambda: kernel(x, out=(rows, count)), backend=backend, fullgraph=True)
    assert run()[0] is rows
    assert (rows.flatten().tolist(), count.item()) == ([1, 3, 4, -1, -1, -1], 3)


@pytest.mark.parametrize(
    ("launch", "cause"),
    [
        (lambda run, a, b, c: run(a.double(), b, c), "'A' must be f32"),
        (lambda run, a, b, c: run(a[0], b, c), "'A' must have 2 axes"),
        (lambda run, a, b, c: run(a, b.T, c), r"'B' must have the shape \[24, 16\]"),
        (lambda run, a, b, c: run(a, b, c, sizes=[6]), r"'A' must have the shape \[6, 16\]"),
        (lambda run, a, b, c: run(a, b, c, out=a), r"'C' must have the shape \[5, 24\]"),
        (lambda run, a, b, c: run(a, b, c.to("meta")), "'bias' is on meta"),
    ],
)
def test_a_bad_argument_is_named_while_compiling(launch, cause):
    with pytest.raises(Exception, match=cause):
        torch.compile(launch, fullgraph=True)(default_kernel(LINEAR), *tensors(linear_case()[0]))


def test_no_gradient_is_lost_in_silence():
    kernel, (a, b, bias) = default_kernel(LINEAR), tensors(linear_case()[0])
    with pytest.raises(tw.InputError, match="'B' cannot be passed: it needs a gradient"):
        torch.compile(lambda *each: kernel(*each), backend="eager")(a, b.requires_grad_(), bias)


def test_a_pickle_runs_in_another_process_where_the_graph_cache_serves_it():
    code = """if True:
        import pickle, sys
        kernel, inputs = pickle.load(sys.stdin.buffer)
        assert "torch" not in sys.modules
        import torch
        result = torch.compile(lambda *each: kernel(*each))(*map(torch.tensor, inputs))
        hits = torch._dynamo.utils.counters["inductor"]["fxgraph_cache_hit"]
        pickle.dump((result.numpy(), hits), sys.stdout.buffer)
    """
    kernel, (inputs, expected) = default_kernel(LINEAR), linear_case()
    torch.compile(lambda *each: kernel(*each))(*tensors(inputs))
    output = subprocess.check_output(
        [sys.executable, "-c", code], input=pickle.dumps((kernel, inputs))
    )
    np.testing.assert_equal(pickle.loads(output), (expected, 1))


def test_a_pickle_keeps_each_schedule_of_a_tuned_range(database):
    workload = tw.matmul(m=tw.Range(1, 256), n=32, k=32, dtype="f32")
    tw.tune(workload, database, trials=12, target="cpu", on_progress=lambda _: None)
    kernel = tw.load(workload, database, target="cpu")
    restored = pickle.loads(pickle.dumps(kernel))
    assert restored.origin == tw.Origin.TUNED
    for rows in range(1, 257):
        assert restored.source([rows]) == kernel.source([rows])
    a, b = integers(9, 32), integers(32, 32)
    np.testing.assert_array_equal(restored(a, b), a @ b)
    assert copy.deepcopy([kernel])[0] is kernel
