"""Launches that a pass of ours has put into Inductor's graph."""

import re
from concurrent.futures import Future
from dataclasses import replace
from functools import cache

import pytest
import torch
from torch._inductor.utils import run_and_get_code, run_fw_bw_and_get_code

import tilewright as tw
from tilewright.torch._launch import Launch, Output, emit_launch, launcher

# The product, its rows' sums, and a temporary in the workspace.
PROGRAM = """
    size M in 1..16
    input A: f32[M, 8]
    input B: f32[8, 8]
    let T: f32[i: M, j: 8] = sum(k: 8) A[i, k] * B[j, k]
    output Sums: f32[i: M] = sum(j: 8) T[i, j]
    output C: f32[i: M, j: 8] = T[M - 1 - (M - 1 - i), j] + 0 * T[0, 7 - j]
"""
FALLBACK = "lambda a, b, rows: ((a @ b).sum(1), (a @ b).view(rows, 8))"


@cache
def kernel_for(target):
    return tw.load(tw.parse(PROGRAM), "no-such.db", target=target)


def later(target):
    future = Future()
    future.set_result(kernel_for(target))
    return future


def launch_products(graph, **changes):
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.mm.default):
        a, b = (each.meta["val"] for each in node.args)
        if b.shape[0] != 8 or b.shape[1] != 8:
            continue
        rows, target = a.shape[0], a.device.type
        launch = Launch(
            load=f"__import__({__name__!r}).later({target!r})",
            name="product",
            comment="two\nlines",
            input_strides=[(8, 1), (1, 8)],
            outputs=[Output([rows], [1], a.dtype), Output([rows, 8], [8, 1], a.dtype)],
            workspace_bytes=kernel_for(target).workspace_bytes,
            ranges=[(1, 16)],
            fallback=FALLBACK,
            fallback_sizes=[rows],
        )
        with graph.inserting_before(node):
            _, product = emit_launch(graph, replace(launch, **changes), node.args, [rows])
        node.replace_all_uses_with(product)
        graph.erase_node(node)


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def compiled(function, options=(), **changes):
    settings = {
        "post_grad_custom_pre_pass": lambda graph: launch_products(graph, **changes),
        "shape_padding": False,
        **dict(options),
    }
    return torch.compile(function, fullgraph=True, options=settings)


def integers(*shape, device="cpu"):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randint(-3, 4, shape, generator=generator).float().to(device)


def launches(code):
    return re.findall(r"^ +product_\d+\((.*)\)$", code, re.MULTILINE)


def test_a_chain_takes_base_buffers_and_loads_its_kernel_once(target):
    def chain(x, w):
        return (x.view(-1, 8) @ w.T) @ w.T @ w.T

    x, w = integers(2, 3, 8, device=target), integers(8, 8, device=target)
    result, [code] = run_and_get_code(compiled(chain), x, w)
    assert torch.equal(result, chain(x, w))
    assert len(launches(code)) == 3
    assert "reinterpret_tensor" not in "".join(launches(code))
    assert code.count(".later(") == 1
    assert "# reuse" in code
    assert "async_compile.cpp" not in code
    assert "async_compile.triton" not in code


def test_inputs_are_laid_out_as_the_kernel_needs(target):
    def function(x, w, flat):
        # A computed value under two views, a weight that must be copied, and an odd offset.
        y = (x + 1).permute(1, 2, 0)
        return y.reshape(6, 8) @ w, y.reshape(6, 8) @ flat[1:].view(8, 8).T

    tensors = integers(8, 2, 3), integers(8, 8), integers(65)
    tensors = [each.to(target) for each in tensors]
    results, [code] = run_and_get_code(compiled(function), *tensors)
    torch.testing.assert_close(results, function(*tensors), rtol=0, atol=0)
    first, second = (line.split(", ")[0] for line in launches(code))
    assert first == second
    assert ("reinterpret_tensor" in launches(code)[1]) == (target == "cpu")


def test_a_size_outside_its_range_falls_back_with_one_warning(target, caplog):
    function, w = compiled(lambda x, w: x @ w.T), integers(8, 8, device=target)
    for rows in (5, 16, 17, 40, 3):
        x = integers(rows, 8, device=target)
        torch._dynamo.mark_dynamic(x, 0)
        assert torch.equal(function(x, w), x @ w.T)
        warnings = [line for line in caplog.messages if "17, outside its range 1..16" in line]
        assert len(warnings) == (rows not in (5, 16))


@pytest.mark.parametrize("strides", [(0, 1), (12, 1)])
def test_an_input_may_be_broadcast_or_have_gaps(strides):
    def function(x, w):
        given = x[:1].expand_as(x)
        return given @ w.T, (given + 1) @ w.T, given.clone().add_(2) @ w.T

    # The fallback sees what the kernel would: only the address, with these strides.
    fallback = f"lambda a, b, rows: (a.sum(1), a.as_strided((rows, 8), {strides}) @ b)"
    run = compiled(function, input_strides=[strides, (1, 8)], ranges=[(0, 0)], fallback=fallback)
    x, w = integers(5, 8), integers(8, 8)
    torch._dynamo.mark_dynamic(x, 0)
    results, [code] = run_and_get_code(run, x, w)
    torch.testing.assert_close(results, function(x, w), rtol=0, atol=0)
    assert sum(line.startswith("arg") for line in launches(code)) == (strides == (0, 1))


def test_a_backward_graph_launches(target):
    def loss(x, w):
        return ((x @ w.T).relu() @ w.T).sum()

    x, w = (integers(rows, 8, device=target).requires_grad_() for rows in (5, 8))
    _, codes = run_fw_bw_and_get_code(lambda: compiled(loss)(x, w))
    assert [len(launches(code)) for code in codes] == [2, 2]
    torch.testing.assert_close((x.grad, w.grad), torch.autograd.grad(loss(x, w), (x, w)))


def test_launches_replay_in_the_cuda_graphs_of_partitions(gpu):
    def function(x, w):
        return (x @ w.T).cpu().add(1).cuda() @ w.T

    run, w = compiled(function, {"triton.cudagraphs": True}), integers(8, 8, device="cuda")
    torch._dynamo.utils.counters.clear()
    for step in range(8):
        x = integers(5 if step < 4 else 7, 8, device="cuda") + step
        assert torch.equal(run(x, w), function(x, w))
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def test_a_launcher_refuses_what_would_fault(target):
    kernel, gpu = kernel_for(target), 0 if target == "cuda" else None
    needed = kernel.workspace_bytes
    with pytest.raises(tw.InputError, match=f"needs a workspace of {needed} bytes"):
        launcher(kernel, gpu, needed - 1)
    with pytest.raises(tw.InputError, match="but its tensors are on"):
        launcher(kernel, None if target == "cuda" else 0, needed)

    launch = launcher(kernel, gpu, needed)
    a, b, sums, c, workspace = (torch.ones(needed + 256, device=target) for _ in range(5))
    launch(a, b, sums, c, workspace, 16, 0)
    assert sums[:17].tolist() == [64] * 16 + [1]
    with pytest.raises(tw.InputError, match=r"outside its range 1\.\.16"):
        launch(a, b, sums, c, workspace, 17, 0)
    with pytest.raises(tw.InputError, match="needs 'A' at a multiple of"):
        launch(a.view(torch.uint8)[1:], b, sums, c, workspace, 16, 0)
    with pytest.raises(tw.InputError, match="takes 7 arguments, but got 6"):
        launch(a, b, sums, c, 16, 0)
