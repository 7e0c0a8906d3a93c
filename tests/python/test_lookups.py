"""Indices from data in `torch.compile`: embeddings, gathers, indexing and grouped products."""

import logging
import math

import pytest
import torch
from torch.nn import functional

import tilewright as tw
import tilewright.torch


@pytest.fixture
def compiled(database, target, caplog):
    """Every region runs our kernel."""
    torch.manual_seed(0)
    torch.compiler.reset()
    options = {"database": database.path, "time": 0.01, "race": False, "fx_graph_cache": False}
    with torch.no_grad(), caplog.at_level(logging.DEBUG, "tilewright"):
        yield lambda model: torch.compile(model, backend=tilewright.torch.backend, options=options)
    logged = "\n".join(record.getMessage() for record in caplog.get_records("call"))
    assert "taken: " in logged
    assert "left to PyTorch" not in logged


def programs(model, *tensors):
    return list(tilewright.torch.tasks(model, *tensors).counts.elements())


def grouped_operands(rows, device="cpu"):
    x = torch.randn(rows, 32, device=device).bfloat16()
    return x, torch.randn(4, 24, 32, device=device).bfloat16()


def test_a_grouped_product_is_one_whose_rows_pick_their_weights():
    offsets = torch.tensor([3, 3, 9, 20], dtype=torch.int32)
    found = programs(lambda x, w, o: torch._grouped_mm(x, w.mT, o), *grouped_operands(20), offsets)
    assert found == [
        tw.parse(
            "input X: bf16[20, 32] input W: bf16[4, 24, 32] input E: i32[20] "
            "output Y: bf16[i: 20, j: 24] = sum(k: 32) X[i, k] * pad(W[E[i], j, k], 0)"
        )
    ]


def test_a_gather_that_joins_no_region_is_left():
    assert programs(lambda x, i: x[i].sin(), torch.ones(9, 8), torch.arange(4)) == []


def test_each_kind_of_gather_is_right_and_refuses_what_pytorch_does(compiled, target, caplog):
    def model(table, x, w, words, rows, columns, any_rows):
        h = functional.rms_norm(functional.embedding(words, table), [16])
        y = h @ w + x.gather(1, columns)
        return y, x.index_select(0, rows) @ w + x[any_rows]

    table, x, w = (torch.randn(rows, 16, device=target) for rows in (50, 7, 16))
    indices = [[49, 0, 3, 3, 7], [6, 0, 0], [[15 - j for j in range(16)]] * 5, [-7, 6, -1]]
    indices = [torch.tensor(each, device=target) for each in indices]
    ours = compiled(model)
    torch.testing.assert_close(ours(table, x, w, *indices), model(table, x, w, *indices))
    assert caplog.text.count("pad(") == 4
    # On a GPU, as with PyTorch's own, the context would be lost.
    for place, stray in [(0, -1), (0, 50), (1, -1), (2, 16), (3, -8), (3, 7)] * (target == "cpu"):
        given = [each.clone() for each in indices]
        given[place].view(-1)[-1] = stray
        for function in (model, ours):
            with pytest.raises((IndexError, RuntimeError), match=r"out of (bounds|range)"):
                function(table, x, w, *given)


def test_several_indices_broadcast_and_wrap_at_their_own_extents(compiled, target, caplog):
    def model(x, y, w, i, j):
        return x[i, :, j].flatten(0, 1) @ w + y[i].expand(2, 3, 8).flatten(0, 1)

    x, y, w = (torch.randn(shape, device=target) for shape in [(4, 16, 5), (9, 8), (16, 8)])
    i, j = torch.tensor([[-1], [2]], device=target), torch.tensor([-5, 4, -2], device=target)
    torch.testing.assert_close(compiled(model)(x, y, w, i, j), model(x, y, w, i, j))
    assert caplog.text.count("pad(") == 2


def test_a_routed_layer_is_right_at_any_number_of_rows(compiled, target, caplog):
    def model(x, gate, up, order, offsets):
        rows = x[order]
        gates = functional.silu(torch._grouped_mm(rows, gate.mT, offsets))
        return gates * torch._grouped_mm(rows, up.mT, offsets)

    ours = compiled(model)
    # The last lies beyond the range, where the original nodes run.
    for rows, ends in [(20, [3, 3, 9, 20]), (33, [0, 0, 33, 33]), (1 << 14, [0, 1, 8, 1 << 14])]:
        (x, gate), (_, up) = (grouped_operands(math.ceil(rows / 2), target) for _ in range(2))
        order = torch.randint(-len(x), len(x), (rows,), device=target)
        offsets = torch.tensor(ends, dtype=torch.int32, device=target)
        for tensor in (x, order):
            torch._dynamo.mark_dynamic(tensor, 0)
        tensors = x.div_(4), gate, up, order, offsets
        torch.testing.assert_close(ours(*tensors), model(*tensors), rtol=0.03, atol=0.03)
    assert caplog.text.count("taken: ") == 1
