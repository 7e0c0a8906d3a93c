"""How a graph is cut into programs, through both importers. Each model is also exported to ONNX."""

import warnings
from typing import NamedTuple

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from torch.nn import functional

import tilewright as tw
import tilewright.onnx
import tilewright.torch
from tilewright._onnx.command import read_model


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


class Found(NamedTuple):
    workloads: list[tw.Workload]
    reasons: str = ""


def from_pytorch(function, tensors, folder=None):
    tasks = tilewright.torch.tasks(lambda *given: function(*given), *tensors)
    return Found(list(tasks.counts.elements()), "\n".join(reason for _, reason in tasks.left))


def exported(function, tensors, folder):
    path = folder / "model.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(Function(function), tuple(tensors), path, dynamo=False, opset_version=20)
    return path


def from_onnx(function, tensors, folder):
    workloads, notes = read_model(exported(function, tensors, folder), {}, [])
    return Found([workload for workload, _ in workloads], "\n".join(text for _, text in notes))


@pytest.fixture(params=[from_pytorch, from_onnx])
def find(request, tmp_path):
    def run(function, *shapes, dtype=torch.float32):
        tensors = [s if torch.is_tensor(s) else torch.ones(s, dtype=dtype) for s in shapes]
        return request.param(function, tensors, tmp_path)

    return run


def found(*texts):
    return Found([tw.parse(text) for text in texts])


A, B, C, COLUMNS, ROWS = (40, 32), (32, 24), (40, 24), (24,), (40, 1)
IMAGES, FILTERS = (2, 4, 9, 9), (6, 4, 3, 3)
MATMUL = "matmul m=40 n=24 k=32 dtype=f32"
OPERANDS = "input A: f32[40, 32] input B: f32[32, 24] "
PRODUCT = " let P: f32[i: 40, j: 24] = sum(k: 32) A[i, k] * B[k, j] "


def test_an_epilogue_keeps_the_graphs_order_of_operations(find):
    result = find(lambda a, b, c, s: ((a @ b - c) * s).sqrt().sin(), A, B, ROWS, COLUMNS)
    assert result == found(
        f"{OPERANDS} input C: f32[40] input S: f32[24] {PRODUCT}"
        "output Y: f32[i: 40, j: 24] = sin(sqrt((P[i, j] - C[i]) * S[j]))"
    )


def test_a_product_is_rounded_to_its_type_and_the_steps_after_it_are_not():
    tensors = [torch.ones(shape).half() for shape in (A, B, C)]
    (workload,) = from_pytorch(lambda a, b, c: (a @ b - c).exp() * c, tensors).workloads
    assert workload.text.count("f16(") + workload.text.count("let mm: f16") == 1


def test_a_linear_layer_takes_its_batch_as_rows(find):
    result = find(
        lambda x, w, b, r: functional.linear(x, w, b) + r, (5, 8, 32), (24, 32), (24,), (5, 8, 24)
    )
    (text,) = (workload.text for workload in result.workloads)
    assert "[i: 40, j: 24] = sum(k: 32) x0[i, k] * x1[j, k]" in text
    assert "x3: f32[40, 24]" in text


@pytest.mark.parametrize(
    ("function", "shapes", "line"),
    [
        (torch.mm, [A, B], MATMUL),
        (lambda q, k: q @ k.transpose(1, 2), [(3, *A), (3, 24, 32)], f"{MATMUL} batch=3 layout=nt"),
    ],
)
def test_a_bare_product_shares_its_presets_records(find, function, shapes, line):
    assert find(function, *shapes) == found(line)


def test_products_that_meet_in_a_gate_are_one_program(find):
    (workload,) = find(lambda x, g, u: functional.gelu(x @ g) * (x @ u), A, B, B).workloads
    assert workload.text.count("sum(") == 2
    assert "gelu(" in workload.text


@pytest.mark.parametrize(("terms", "sums"), [(64, [2, 1]), (256, [1, 1, 1])])
def test_short_products_that_meet_are_one_program_unless_one_waits(find, terms, sums):
    def blocks(x, y, a, b, c):
        z = (x @ a + y @ b).relu()
        return z + z @ c

    found = find(blocks, (40, terms), (40, terms), *[(terms, terms)] * 3).workloads
    assert sorted((workload.text.count("sum(") for workload in found), reverse=True) == sums


def test_the_halves_of_a_gated_layer_are_two_products(find):
    def gated(a, b):
        both = a @ b
        return both[:, :12] * both[:, 12:].sigmoid()

    (workload,) = find(gated, A, B).workloads
    assert workload.text.count("[i: 40, j: 12] = sum(") == 2


def test_products_that_share_an_input_are_joined():
    def attention(x, *weights):
        heads = (functional.linear(x, w).view(1, 40, -1, 32).transpose(1, 2) for w in weights)
        return functional.scaled_dot_product_attention(*heads, enable_gqa=True)

    result = from_pytorch(attention, [torch.ones(n, 32) for n in (40, 128, 64, 64)])
    joined, chain = result.workloads
    assert "[i: 40, j: 256] = sum(" in joined.text
    assert chain.text.count("strides [256, ") == 3, "it reads the parts where they lie"


def test_onnx_has_attention_as_one_program_only_with_the_allowance(tmp_path, command):
    def attention(q, k, v):
        return (q @ k.transpose(1, 2) / 4).softmax(-1) @ v

    assert (
        len(from_onnx(attention, [torch.ones(2, 24, 16) for _ in "qkv"], tmp_path).workloads) == 3
    )
    (task,) = command.objects("tasks model.onnx allow=rescale")
    assert task["workload"].count("sum(") == 3


def test_a_mask_of_positions_is_no_input_of_an_onnx_program(tmp_path):
    def model(a, b):
        i = torch.arange(a.shape[0])
        return torch.where(i[:, None] - i < 5, a @ b, 0.0)

    path = tmp_path / "model.onnx"
    axes = {"input_names": ["a", "b"], "dynamic_axes": {"a": {0: "n"}, "b": {1: "n"}}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tensors = torch.ones(8, 4), torch.ones(4, 8)
        torch.onnx.export(Function(model), tensors, path, dynamo=False, **axes)
    assert [workload for workload, _ in read_model(path, {"n": (2, 64)}, []).workloads] == [
        tw.parse(
            "size N in 2..64 input A: f32[N, 4] input B: f32[4, N] "
            "let P: f32[i: N, j: N] = sum(k: 4) A[i, k] * B[k, j] "
            "output Y: f32[i: N, j: N] = select(i - j < 5, P[i, j], 0.0)"
        )
    ]


def test_of_two_products_in_one_sum_the_first_takes_it_unless_both_are_short(find):
    def model(a, b, c, d):
        return (a @ b + c @ d).relu()

    second, first = find(model, *[(40, 160), (160, 24)] * 2).workloads
    assert "relu(" in first.text
    assert second == tw.parse("matmul m=40 n=24 k=160 dtype=f32")
    (both,) = find(model, A, B, A, B).workloads
    assert both.text.count("= sum(") == 2


def test_steps_before_a_product_are_taken_if_they_would_be_a_kernel_of_their_own(find):
    (workload,) = find(lambda a, b: a.tanh() @ b, A, B).workloads
    assert "tanh(" in workload.text


@pytest.mark.parametrize(
    "after",
    [
        lambda y: y.softmax(1),
        lambda y: functional.layer_norm(y, (24,)),
        lambda y: functional.max_pool1d(y[None], 2),
        lambda y: y.mean(0),
    ],
)
def test_a_reduction_after_a_product_is_a_program_of_its_own(find, after):
    product, reduction = find(lambda a, b: after(a @ b), A, B).workloads
    assert product == tw.parse(MATMUL)
    assert "sum(" in reduction.text or "amax(" in reduction.text


def test_a_reduction_that_is_far_from_any_product_is_left_to_pytorch():
    assert from_pytorch(lambda a: a.softmax(1), [torch.ones(A)]) == found()


@pytest.mark.parametrize("second", [lambda y: y, lambda y: y.cumsum(0)])
def test_an_intermediate_with_a_second_reader_ends_the_epilogue(find, second):
    def model(a, b, c):
        y = a @ b * c
        return y.relu(), second(y)

    assert find(model, A, B, COLUMNS).workloads[0] == tw.parse(
        f"{OPERANDS} input C: f32[24] {PRODUCT} output Y: f32[i: 40, j: 24] = P[i, j] * C[j]"
    )


def test_a_long_run_of_forks_is_not_followed_down_every_path(find):
    def model(a, b):
        y = a @ b
        for _ in range(40):
            y = (y + 1) * (y - 2)
        return y

    assert max(len(workload.text) for workload in find(model, (1, 32), B).workloads) < 4000


def test_deep_views_and_long_concatenations_end_a_region():
    def model(x, w):
        for _ in range(400):
            x = x[1:]
        return x @ w, torch.cat([x, w] * 600) @ w

    result = from_pytorch(model, [torch.ones(432, 32), torch.ones(32, 32)])
    assert (len(result.workloads), result.reasons) == (2, "")


def test_scatter_and_argwhere_are_found(find):
    def both(data, indices, updates):
        return data.scatter_add(1, indices, updates), torch.nonzero(data)

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        result = find(both, (5, 9), torch.zeros(5, 20, dtype=torch.int64), (5, 20))
    scatter, argwhere = sorted((each.text for each in result.workloads), reverse=True)
    assert scatter.startswith("scatter shape=5x9 indices=5x20 axis=1 reduce=add")
    assert argwhere == "argwhere shape=5x9 dtype=f32"


def test_an_unsupported_type_is_left(find):
    result = find(lambda a, b: a @ b, A, B, dtype=torch.float64)
    assert result.workloads == []
    assert "must be one of f16, bf16, f32" in result.reasons


def test_a_sum_that_would_saturate_where_the_frameworks_wraps_is_left(find):
    indices = torch.zeros(9, dtype=torch.int64)
    result = find(lambda d, i, u: d.scatter_add(0, i, u), (5,), indices, (9,), dtype=torch.int8)
    assert result.workloads == []
    assert "its result is i8" in result.reasons


# ---- Layouts in PyTorch. test_onnx_run.py has ONNX's. ----


@pytest.mark.parametrize(
    ("operand", "declared"),
    [
        (torch.ones(32, 50)[:, :40].t(), "f32[32, 40] strides [50, 1]"),
        (torch.ones(40, 64)[:, ::2], "f32[40, 32] strides [64, 2]"),
        (torch.ones(32).expand(A), "f32[40, 32]\n"),
    ],
)
def test_an_input_is_read_in_place_unless_its_elements_overlap(operand, declared):
    (workload,) = from_pytorch(torch.mm, [operand, torch.ones(B)]).workloads
    assert f"x0: {declared}" in workload.text


def test_planar_images_are_channels_last_between_convolutions():
    def model(x, first, norm, second):
        y = functional.group_norm(torch.conv2d(x, first), 2, norm, norm)
        return torch.conv2d(functional.silu(y), second)

    shapes = (2, 3, 9, 9), (8, 3, 3, 3), (8,), (6, 8, 3, 3)
    first, _, second = from_pytorch(model, [*map(torch.ones, shapes)]).workloads
    assert "x0: f32[2, 3, 9, 9]" in first.text
    assert "[i: 2, j: 7, m: 7, n: 8] =" in first.text
    assert "x0: f32[2, 7, 7, 8]" in second.text
    assert "[i: 2, j: 6, m: 5, n: 5] =" in second.text


# ---- Results in ONNX. test_random_graphs.py has PyTorch's. ----


def convolutions(x, w, v):
    y = functional.batch_norm(torch.conv2d(x, w, v, (2, 1), (1, 0), (1, 2)), v, v, v, v)
    y = functional.avg_pool2d(functional.hardswish(y), 3, 2, 1, count_include_pad=False)
    y = functional.conv_transpose2d(functional.instance_norm(y), w, None, 2, 1, 1)
    return functional.max_pool2d(
        functional.pad(functional.leaky_relu(y), (1, 2)), 2, ceil_mode=True
    )


def rows(x, w, v):
    y = functional.layer_norm(torch.addmm(v, x, w.t(), alpha=0.5, beta=2), (6,), v, v)
    first, second = (y @ w).clamp(-1, 2).chunk(2, 1)
    joined = torch.cat([functional.elu(first), second**2], 1)
    return (torch.where(joined > 0, joined, -joined) @ w.t()).log_softmax(0).amax(1)


@pytest.mark.parametrize(
    ("model", "shapes"), [(convolutions, [IMAGES, FILTERS, (6,)]), (rows, [A, (6, 32), (6,)])]
)
def test_an_onnx_model_gives_what_its_nodes_give(model, shapes, database, tmp_path):
    torch.manual_seed(0)
    tensors = [
        torch.rand(shape) + 0.5 if len(shape) == 1 else torch.randn(shape) for shape in shapes
    ]
    path = exported(model, tensors, tmp_path)
    evaluator = ReferenceEvaluator(onnx.load(path))
    given = dict(zip(evaluator.input_names, (each.numpy() for each in tensors), strict=True))
    (result,) = tilewright.onnx.load(path, database, target="cpu")(given).values()
    np.testing.assert_allclose(result, evaluator.run(None, given)[0], rtol=1e-4, atol=1e-4)
