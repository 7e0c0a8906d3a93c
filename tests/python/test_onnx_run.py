"""Whole ONNX models, against ONNX Runtime. test_onnx.py has how their files are read."""

import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx_cases
import onnxruntime
import pytest
from onnx import numpy_helper, parser

import tilewright as tw
import tilewright.onnx
from tilewright._onnx.command import read_model

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def codes(dtype, *shape):
    """Of 7 bits, since some of ONNX Runtime's kernels saturate a pair of products."""
    return RANDOM.integers(-64 * (dtype == "b"), 64, shape).astype(dtype)


def saved(folder, text, opset=23, **weights):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = parser.parse_model(f"{header} model {text}")
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in weights.items())
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def load(path, target="cpu", allow=(), **sizes):
    return tilewright.onnx.load(path, path.with_name("tilewright.db"), sizes, allow, target)


def assert_agrees(model, path, tolerance=1e-4, **inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = onnxruntime.InferenceSession(path, options).run(model.outputs, inputs)
    for ours, theirs in zip(model(inputs).values(), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)


def texts_of(path, **sizes):
    return [workload.text for workload, _ in read_model(path, sizes, []).workloads]


# ---- Models ----

DECODER = """
(int64[batch, new] ids, int64[batch, total] mask, float[batch, 2, past, 8] keys)
    => (float[?, ?, 16] y, float[?, 2, ?, 8] present)
    <int64 zero = {0}, int64 one = {1}, int64[4] heads = {0, 0, 2, 8}, int64[3] flat = {0, 0, -1},
     int64[1] last = {1}, int64[2] middle = {1, 2}, float hidden = {-1e9}> {
    kept = Shape <start = 2, end = 3> (keys)
    added = Shape <start = 1> (ids)
    length = Add (kept, added)
    word_rows = Gather (words, ids)
    place_rows = Slice (places, kept, length)
    embedded = Add (word_rows, place_rows)
    x = LayerNormalization (embedded, gain, gain)
    projected = MatMul (x, w)
    split = Reshape (projected, heads)
    q = Transpose <perm = [0, 2, 1, 3]> (split)
    present = Concat <axis = 2> (keys, q)
    k = Transpose <perm = [0, 1, 3, 2]> (present)
    dots = MatMul (q, k)
    first = Squeeze (kept)
    end = Squeeze (length)
    rows = Range (first, end, one)
    column = Unsqueeze (rows, last)
    columns = Range (zero, end, one)
    is_before = LessOrEqual (columns, column)
    wide_mask = Unsqueeze (mask, middle)
    is_token = Cast <to = 9> (wide_mask)
    is_seen = And (is_before, is_token)
    scores = Where (is_seen, dots, hidden)
    shares = Softmax (scores)
    means = MatMul (shares, present)
    by_token = Transpose <perm = [0, 2, 1, 3]> (means)
    joined = Reshape (by_token, flat)
    y = MatMul (joined, w)
}"""


def test_a_decoder_with_a_cache_agrees_over_its_ranges(tmp_path, target):
    weights = {"words": normal(50, 16), "places": normal(32, 16), "w": normal(16, 16) / 4}
    path = saved(tmp_path, DECODER, gain=normal(16), **weights)
    model = load(path, target, batch=tw.Range(1, 2), new=tw.Range(1, 5), past=tw.Range(0, 20))
    for batch, new, past in [(1, 5, 0), (2, 1, 20), (2, 3, 7)]:
        mask = np.ones((batch, past + new), np.int64)
        mask[-1, -1] = 0
        ids = RANDOM.integers(-50, 50, (batch, new))
        assert_agrees(model, path, ids=ids, mask=mask, keys=normal(batch, 2, past, 8))

    inputs = {"ids": ids, "mask": mask, "keys": normal(2, 2, 7, 8)}
    for change, cause in [
        ({"mask": mask[:, 1:]}, r"'mask' has the shape \[2, 9\], but must be \[batch, past \+ new"),
        ({"keys": normal(2, 2, 21, 8)}, "past = 21, outside its range 0..20"),
        ({"ids": ids * 0 + 50}, "'ids' holds 50, but the node 'word_rows' takes only -50..49"),
        ({"ids": ids.astype(np.int32)}, "'ids' must be int64, but is int32"),
        ({"other": ids}, "no input 'other'"),
    ]:
        with pytest.raises(tw.InputError, match=cause):
            model(inputs | change)


def test_an_empty_cache_is_left_out(tmp_path):
    weights = {"words": normal(50, 16), "places": normal(32, 16), "w": normal(16, 16)}
    path = saved(tmp_path, DECODER, gain=normal(16), **weights)
    texts = texts_of(path, batch=(1, 1), new=(3, 3), past=(0, 0))
    assert sum(text.count("] * x") for text in texts) >= 4


CONVOLUTIONS = """
(float[batch, 3, side, side] x) => (float[?, 8] y, float[?, 8, ?, ?] large)
    <float[4] scales = {1, 1, 2, 2}> {
    stem = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, first, bias)
    a = Relu (stem)
    b = Conv <pads = [1, 1, 1, 1]> (a, second)
    normal = BatchNormalization (b, bias, bias, bias, variance)
    c = Add (normal, a)
    pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (c)
    large = Resize (pooled, "", scales)
    mean = GlobalAveragePool (c)
    y = Flatten (mean)
}"""


@pytest.fixture
def network(tmp_path):
    filters = {"first": normal(8, 3, 3, 3) / 4, "second": normal(8, 8, 3, 3) / 8}
    return saved(tmp_path, CONVOLUTIONS, bias=normal(8), variance=normal(8) ** 2 + 1, **filters)


def test_a_convolutional_network_agrees_on_any_arrays_and_from_any_thread(network, target):
    torch = pytest.importorskip("torch")
    model = load(network, target, batch=tw.Range(1, 2), side=tw.Range(4, 17))
    for shape in [(1, 3, 4, 4), (2, 3, 17, 17), (1, 3, 10, 10)]:
        assert_agrees(model, network, x=normal(*shape))

    class Other:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    x = normal(2, 3, 9, 9)
    expected = model({"x": x})["y"]
    strided = torch.from_numpy(x).contiguous(memory_format=torch.channels_last)
    for array, kind in [
        (np.asfortranarray(x), np.ndarray),
        (Other(x), np.ndarray),
        (strided, torch.Tensor),
    ]:
        y = model({"x": array})["y"]
        assert isinstance(y, kind)
        np.testing.assert_array_equal(y, expected)
    batches = [{"x": normal(2, 3, 9, 9)} for _ in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for outputs, inputs in zip(pool.map(model, batches), batches, strict=True):
            np.testing.assert_array_equal(outputs["y"], model(inputs)["y"])


def test_images_and_filters_are_channels_last_between_convolutions(network):
    second = texts_of(network, batch=(2, 2), side=(10, 10))[1]
    assert "input x0: f32[2, 5, 5, 8]\nconstant x1: f32[8, 3, 3, 8]" in second


def test_a_run_can_be_captured_in_a_cuda_graph(network, gpu):
    torch = pytest.importorskip("torch")
    model = load(network, "cuda", batch=2, side=16)
    x = torch.zeros(2, 3, 16, 16, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = model({"x": x})["y"]
    for images in normal(2, 2, 3, 16, 16):
        x.copy_(torch.from_numpy(images))
        graph.replay()
        np.testing.assert_array_equal(y.cpu(), model({"x": images})["y"])


def test_tensors_that_are_not_alive_together_share_the_arena(tmp_path):
    layers = " ".join(f"t{i + 1} = MatMul (t{i}, w)" for i in range(8))
    text = f"(float[64, 16] t0) => (float[64, 16] t8) {{ {layers} }}"
    path = saved(tmp_path, text, w=normal(16, 16) / 4)
    model = load(path)
    assert_agrees(model, path, t0=normal(64, 16))
    assert 2 * 4096 <= model.arena_bytes < 7 * 4096


def test_a_branch_on_a_shape_folds_and_any_tensor_can_be_an_output(tmp_path):
    text = """(float[n, 4] x) => (float[?, 4] y, float[?, 4] same, int64[2] shape, int64[2, ?] at)
        <int64[1] four = {4}> {
        shape = Shape (x)
        width = Shape <start = 1> (x)
        is_four = Equal (width, four)
        y = If (is_four) <then_branch = a () => (float[?, 4] p) { p = Relu (x) },
                          else_branch = b () => (float[?, 4] q) { q = Acos (x) }>
        same = Identity (y)
        at = NonZero (y)
    }"""
    path = saved(tmp_path, text)
    assert_agrees(load(path, n=tw.Range(1, 9)), path, x=normal(5, 4))
    assert "transpose of ONNX's result" in read_model(path, {"n": (2, 2)}, []).notes[0][1]


def test_long_concatenations_and_long_chains_of_views_are_cut(tmp_path):
    steps = " ".join(f"t{i + 1} = Transpose (t{i})" for i in range(41))
    parts = ", ".join(["t0", "t41"] * 17)
    text = f"(float[2, 2] t0) => (float[68, 2] y) {{ {steps} y = Concat <axis = 0> ({parts}) }}"
    assert_agrees(load(path := saved(tmp_path, text)), path, t0=normal(2, 2))


def test_small_integers_are_computed_in_i32_and_large_ones_refused(tmp_path):
    text = """(int64[2, 6] mask) => (int64[2, 6] places) <int64 one = {1}> {
        counts = CumSum (mask, one)
        places = Sub (counts, one)
    }"""
    model = load(path := saved(tmp_path, text))
    assert_agrees(model, path, mask=RANDOM.integers(0, 2, (2, 6)))
    with pytest.raises(tw.InputError, match="'mask' holds 1099511627776"):
        model({"mask": np.full((2, 6), 2**40)})
    with pytest.raises(tw.InputError, match="may not fit in i32"):
        load(saved(tmp_path, "(int64[4] x) => (int64[4] y) { y = Mul (x, x) }"))


def test_every_node_that_cannot_be_translated_is_named(tmp_path):
    text = """(float[4, 4] x, double[4] d) => (float[4, 4] y, double[4] e) {
        [first] a = Acos (x)
        [fine] b = MatMul (a, x)
        [second] y = Asin (b)
        [third] e = Relu (d)
        [unused] u = Atan (x)
    }"""
    with pytest.raises(tw.InputError, match="cannot be translated") as refusal:
        load(saved(tmp_path, text))
    named = [n for n in ("first", "fine", "second", "third", "unused") if n in str(refusal.value)]
    assert named == ["first", "second", "third"]


# ---- Quantised models ----


def test_a_product_of_dequantised_operands_is_one_of_integers(tmp_path, target):
    text = """(float[2, 4, 5, 5] x) => (float[2, 6] y)
        <float scale = {0.05}, uint8 zero = {40}, float later_scale = {0.5}> {
        q = QuantizeLinear (x, scale, zero)
        images = DequantizeLinear (q, scale, zero)
        filters = DequantizeLinear <axis = 0> (filter_codes, filter_scales)
        features = Conv <pads = [1, 1, 1, 1]> (images, filters)
        flat = Flatten (features)
        r = QuantizeLinear (flat, later_scale, zero)
        rows = DequantizeLinear (r, later_scale, zero)
        w = DequantizeLinear <axis = 0> (weight_codes, weight_scales, weight_zeros)
        y = Gemm <transB = 1> (rows, w)
    }"""
    weights = {"filter_codes": codes("b", 8, 4, 3, 3), "weight_codes": codes("b", 6, 200)}
    weights |= {"filter_scales": np.full(8, 0.01371, "f"), "weight_scales": abs(normal(6)) / 500}
    path = saved(tmp_path, text, weight_zeros=codes("b", 6), **weights)
    assert_agrees(load(path, target), path, x=np.random.default_rng(1).random((2, 4, 5, 5), "f"))
    assert re.findall(r"let (conv|matmul): (\w+)", "".join(texts_of(path))) == [
        ("conv", "i32"),
        ("matmul", "i32"),
    ]


def test_dynamic_quantisation_with_zero_points_agrees(tmp_path, target):
    text = """(float[n, 32] x) => (int32[?, 8] y, float scale) {
        q, scale, zero = DynamicQuantizeLinear (x)
        y = MatMulInteger (q, w, zero, zeros)
    }"""
    path = saved(tmp_path, text, w=codes("B", 32, 8), zeros=np.array(31, "B"))
    model = load(path, target, n=tw.Range(1, 6))
    for x in (normal(6, 32), abs(normal(1, 32)), np.zeros((2, 32), "f")):
        assert_agrees(model, path, x=x)


@pytest.mark.parametrize(("bits", "zeros"), [(4, ""), (4, "zeros"), (8, "zeros")])
def test_packed_weights_agree_with_a_last_block_that_is_short(tmp_path, target, bits, zeros):
    text = f"""(float[3, 80] x) => (float[3, 8] y) {{
        y = com.microsoft.MatMulNBits <K = 80, N = 8, bits = {bits}, block_size = 32>
            (x, words, scales, "{zeros}")
    }}"""
    weights = {"words": (8, 3, 4 * bits), "zeros": (8, -(-3 * bits // 8))}
    weights = {name: RANDOM.integers(0, 256, shape, np.uint8) for name, shape in weights.items()}
    path = saved(tmp_path, text, scales=normal(8, 3) / 64, **weights)
    assert_agrees(load(path, target), path, x=normal(3, 80))


def test_the_fused_operators_of_onnx_runtime_agree(tmp_path):
    text = """(int32[2, 5] ids, int32[2, 5] mask) => (float[2, 5, 8] y) {
        x, lengths = com.microsoft.EmbedLayerNormalization (ids, "", words, places, "", v, v, mask)
        a = com.microsoft.Attention <num_heads = 2> (x, w, bias, lengths)
        b = com.microsoft.MultiHeadAttention <num_heads = 2> (a, x, x, bias, mask)
        c = com.microsoft.BiasGelu (b, v)
        y = com.microsoft.SkipLayerNormalization (c, x, v, v)
    }"""
    weights = {"words": normal(9, 8), "places": normal(7, 8), "w": normal(8, 24) / 3}
    path = saved(tmp_path, text, v=normal(8), bias=normal(24), **weights)
    mask = np.array([[1] * 5, [1, 1, 1, 0, 0]], np.int32)
    assert_agrees(load(path), path, ids=RANDOM.integers(0, 9, (2, 5), np.int32), mask=mask)


# ---- The command ----


def test_the_command_runs_a_model_with_what_it_has_tuned(command, tmp_path):
    text = "(float[n, 16] x) => (float[?, 8] y) { [layer] p = MatMul (x, w) [cut] y = Relu (p) }"
    saved(tmp_path, text, w=(w := normal(16, 8)))
    np.save(tmp_path / "x.npy", x := normal(3, 16))
    (tuned,) = command.objects("tune model.onnx n=1..4 allow=tf32 --trials 1")
    assert (tuned["nodes"], "allow tf32" in tuned["workload"]) == (["layer", "cut"], True)
    (ran,) = command.objects("run model.onnx allow=tf32 --in x=x.npy --out y=y.npy")
    assert (ran["programs"], ran["tuned"]) == (1, 1)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), np.maximum(x @ w, 0), atol=0.02)

    command.refuses("run model.onnx --in x=x.npy --out z=z.npy", "the outputs are: y")
    command.refuses("run model.onnx n=4 --in x=x.npy --out y=z.npy", "must be [4, 16]")
    command.refuses("run model.onnx --in x=model.onnx", "no whole .npy file")
    command.refuses("run model.onnx --in x=x.npy --out y=tilewright.db", "replace the database")
    assert not (tmp_path / "z.npy").exists()


def test_a_model_runs_with_its_weights_in_another_file_and_with_no_other_runtime(tmp_path):
    path = saved(tmp_path, "(float[4] x) => (float[4] y) { y = Add (x, w) }", w=np.ones(4, "f"))
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w", size_threshold=0)
    code = f"""if True:
        import sys, numpy, tilewright.onnx
        model = tilewright.onnx.load({str(path)!r}, {str(tmp_path / "none.db")!r})
        y = model({{"x": numpy.ones(4, "f")}})["y"]
        print(y, {{"torch", "onnxruntime"}} & {{*sys.modules}})"""
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True) == "[2. 2. 2. 2.] set()\n"
    )
    (tmp_path / "w").unlink()
    with pytest.raises(tw.InputError, match="the weights 'w' cannot be read"):
        load(path)


# ---- The node tests of the package ----


def test_a_log_probability_near_zero_keeps_its_digits(tmp_path, target):
    text = """<ir_version: 9, opset_import: ["": 17]>
        scores (float[3, 3] x) => (float[3, 3] y) { y = LogSoftmax(x) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "scores.onnx")
    model = tilewright.onnx.load(tmp_path / "scores.onnx", tmp_path / "none.db", target=target)
    x = np.array([[0, -18, -18], [4, 4, 3], [0, -np.inf, -np.inf]])
    expected = x - np.log(np.exp(x).sum(1, keepdims=True))
    np.testing.assert_allclose(model({"x": x.astype("f")})["y"], expected, rtol=1e-5)


def test_a_sample_of_the_node_tests_is_right_or_refused_by_name(tmp_path, target):
    chance = random.Random(0)
    families = ["attention", *chance.sample(onnx_cases.FAMILIES, 30)]
    cases = sorted(onnx_cases.cases_of(families), key=lambda case: case.name)
    refusals = [onnx_cases.refusal_of(case, tmp_path, target) for case in chance.sample(cases, 24)]
    assert refusals.count(None) >= 10
