"""ONNX files, through the command. test_regions.py has how they are cut into programs."""

import random

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

import tilewright as tw
from tilewright._onnx.command import read_model

CLASSIFIER = """
classifier (float[batch, 5, 16] x) => (float[?, 8] y) {
    shape = Shape <end = 1> (x)
    five = Constant <value_ints = [5]> ()
    rows = Mul (shape, five)
    width = Constant <value_ints = [16]> ()
    flat_shape = Concat <axis = 0> (rows, width)
    flat = Reshape (x, flat_shape)
    product = Gemm <transB = 1> (flat, weights, bias)
    y = Relu (product)
}
"""


def model_of(text, **weights):
    header = '<ir_version: 10, opset_import: ["": 20, "other": 1]>'
    model = parser.parse_model(text if text.startswith("<") else header + text)
    for name, shape in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.ones(shape, "f"), name))
    return model


@pytest.fixture
def classifier(tmp_path):
    onnx.save(model_of(CLASSIFIER, weights=(8, 16), bias=(8,)), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def found_in(tmp_path, text, sizes=None, **weights):
    onnx.save(model_of(text, **weights), tmp_path / "model.onnx")
    workloads, notes = read_model(tmp_path / "model.onnx", sizes or {}, [])
    return [workload.text for workload, _ in workloads], [text for _, text in notes]


def count_in(path, sizes):
    return len(read_model(path, sizes, []).workloads)


def test_a_symbolic_dimension_becomes_a_range_that_is_tuned(command, classifier, database):
    line = """size M in 5..20 input X: f32[M, 16] constant W: f32[8, 16] constant B: f32[8]
        let P: f32[i: M, j: 8] = sum(k: 16) X[i, k] * W[j, k]
        output Y: f32[i: M, j: 8] = relu(P[i, j] + B[j])"""
    (task,) = command.objects("tasks model.onnx batch=1..4")
    assert (tw.parse(task["workload"]), task["count"]) == (tw.parse(line), 1)
    assert task["nodes"] == ["product", "y", "flat"]
    (command.folder / "list.txt").write_text(command.run("tasks model.onnx batch=1..4").stdout)
    assert tw.parse(command.objects("tasks list.txt")[0]["workload"]) == tw.parse(line)
    assert "f32[15, 16]" in command.objects("tasks model.onnx batch=3")[0]["workload"]
    command.objects("tune model.onnx batch=1..4 --trials 1")
    assert tw.load(tw.parse(line), database).origin is tw.Origin.TUNED


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "Give each a size or a range after the file's name, as in batch=1..32"),
        ("batch=4 beam=2", "no symbolic dimension named 'beam'; it has batch"),
        ("batch=4..2", "the range 4..2 of batch is empty"),
        ("batch=4 allow=speed", "unknown allowance 'speed'"),
        ("batch=many", "many"),
    ],
)
def test_the_error_says_how_to_give_a_dimension(command, classifier, words, cause):
    command.refuses(f"tune model.onnx {words}", cause)
    assert [path.name for path in command.folder.iterdir()] == ["model.onnx"]


def test_what_is_left_is_listed_and_is_no_failure(command, tmp_path):
    text = """
    two (float[4, 16] x, double[4, 4] d) => (y, z) {
        [first] y = MatMul (x, w)
        [second] z = MatMul (d, d)
    }"""
    onnx.save(model_of(text, w=(16, 8)), tmp_path / "MODEL.ONNX")
    finished = command.run("tasks MODEL.ONNX")
    assert (finished.returncode, finished.stdout.count("sum(")) == (0, 1)
    assert "node 'second': left to the framework: an operand is double" in finished.stderr


def test_a_model_with_nothing_to_tune_says_what_came_near(command, tmp_path):
    text = "one (double[4, 4] x) => (y) { y = MatMul (x, x) }"
    onnx.save(model_of(text), tmp_path / "model.onnx")
    command.refuses("tasks model.onnx", "an operand is double")


def test_weights_in_other_files_are_not_needed(tmp_path):
    model = model_of(CLASSIFIER, weights=(8, 16), bias=(8,))
    onnx.save(
        model, tmp_path / "m.onnx", save_as_external_data=True, location="w", size_threshold=0
    )
    (tmp_path / "w").unlink()
    assert count_in(tmp_path / "m.onnx", {"batch": (2, 2)}) == 1


def test_a_dimension_with_no_name_goes_by_its_place(tmp_path):
    text = "one (float[?, 16] x) => (y) { y = MatMul (x, w) }"
    with pytest.raises(tw.InputError, match=r"as in x\.0=1\.\.32"):
        found_in(tmp_path, text, w=(16, 8))
    assert " in 1..9" in found_in(tmp_path, text, {"x.0": (1, 9)}, w=(16, 8))[0][0]


def test_dimensions_that_are_all_called_none_go_by_their_places(tmp_path):
    text = "one (float[None, None, 16] x) => (y) { y = MatMul (x, w) }"
    assert (
        "x0: f32[6, 16]"
        in found_in(tmp_path, text, {"x.0": (2, 2), "x.1": (3, 3)}, w=(16, 8))[0][0]
    )


def test_sizes_that_must_be_equal_are_one_range(tmp_path):
    text = "one (float[a, 16] x, float[b, 8] c) => (y) { p = MatMul (x, w) y = Add (p, c) }"
    for sizes in ({"a": (1, 9)}, {"b": (1, 9)}, {"a": (1, 9), "b": (1, 9)}):
        (line,), _ = found_in(tmp_path, text, sizes, w=(16, 8))
        assert line.count("size ") == line.count(" in 1..9") == 1


def test_a_shape_that_the_model_declares_yields_to_its_inputs(tmp_path):
    text = """one (float[n, 16] x) => (float[1, 8] y) <float[1, 16] stale> {
        stale = Relu (x)
        y = MatMul (stale, w)
    }"""
    assert "f32[i: 32, j: 8]" in found_in(tmp_path, text, {"n": (32, 32)}, w=(16, 8))[0][0]


def test_nodes_need_not_be_sorted(tmp_path):
    text = "one (float[4, 16] x) => (y) { y = Relu (p) p = MatMul (x, w) }"
    assert "relu(matmul[" in found_in(tmp_path, text, w=(16, 8))[0][0]


def test_a_causal_mask_by_less_or_equal_at_version_14_is_spelled_out(tmp_path):
    text = """<ir_version: 7, opset_import: ["": 14]>
    one (float[n, 16] x) => (y)
        <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}, float none = {0}> {
        shape = Shape (x)
        count = Gather (shape, zero)
        columns = Range (zero, count, one)
        rows = Unsqueeze (columns, last)
        is_seen = LessOrEqual (columns, rows)
        q = MatMul (x, w)
        k = Transpose (x)
        dots = MatMul (q, k)
        masked = Where (is_seen, dots, none)
        y = MatMul (masked, x)
    }"""
    lines, notes = found_in(tmp_path, text, {"n": (1, 64)}, w=(16, 16))
    assert ("".join(lines).count("= sum("), notes) == (3, [])
    assert "select((j <= i)," in "".join(lines)


@pytest.mark.parametrize(
    ("mode", "pad"), [("SAME_UPPER", "(2 * j + k),"), ("SAME_LOWER", "+ k) - 1),")]
)
def test_automatic_padding_is_worked_out(tmp_path, mode, pad):
    conv = f'Conv <auto_pad = "{mode}", strides = [2, 2]> (x, w)'
    text = f"one (float[1, 4, side, side] x) => (y) {{ y = {conv} }}"
    assert pad in found_in(tmp_path, text, {"side": (8, 8)}, w=(4, 4, 3, 3))[0][0]
    lines, (note,) = found_in(tmp_path, text, {"side": (8, 16)}, w=(4, 4, 3, 3))
    assert not lines
    assert "padding depends on a symbolic dimension" in note


def test_an_integer_product_takes_its_dequantisation(tmp_path):
    text = """
    one (uint8[4, 16] x, int8[16, 8] w) => (y) {
        sums = MatMulInteger (x, w)
        wide = Cast <to = 1> (sums)
        scaled = Mul (wide, scale)
        y = Cast <to = 10> (scaled)
    }"""
    (line,), () = found_in(tmp_path, text, scale=(8,))
    assert "let matmulinteger: i32[i: 4, j: 8]" in line
    assert "f16[i: 4, j: 8] = (f32(matmulinteger[i, j]) * x2[j])" in line


def test_a_subgraph_is_a_reader(tmp_path):
    text = """
    one (float[4, 16] x, bool flag) => (y, z) {
        product = MatMul (x, w)
        y = Relu (product)
        z = If (flag) <then_branch = a () => (p) { p = Neg (product) },
                       else_branch = b () => (q) { q = MatMul (x, w) }>
    }"""
    (product, relu), (note,) = found_in(tmp_path, text, w=(16, 8))
    assert ("relu" in product, "relu" in relu) == (False, True)
    assert "its condition depends on the data" in note


def test_after_an_unknown_operator_the_declared_shapes_serve(tmp_path):
    text = """
    one (float[batch, 16] x) => (y, z) <float[batch, 16] declared> {
        declared = other.Norm (x)
        y = MatMul (declared, w)
        undeclared = other.Norm (x)
        z = MatMul (undeclared, w)
    }"""
    (line,), notes = found_in(tmp_path, text, {"batch": (1, 7)}, w=(16, 8))
    assert " in 1..7" in line
    assert "the operator other.Norm is not translated" in notes[0]
    assert len(notes) == 3


def test_a_shape_is_computed_by_the_operators_of_the_models_own_version(tmp_path):
    text = """<ir_version: 6, opset_import: ["": 11]>
    one (float[batch, 2, 8] x) => (y) <int64 first = {0}, int64[1] width = {16}> {
        shape = Shape (x)
        rows = Gather (shape, first)
        listed = Unsqueeze <axes = [0]> (rows)
        flat_shape = Concat <axis = 0> (listed, width)
        flat = Reshape (x, flat_shape)
        y = MatMul (flat, w)
    }"""
    assert " in 1..4" in found_in(tmp_path, text, {"batch": (1, 4)}, w=(16, 8))[0][0]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("(float[a, 5] x) => (y) { y = MatMul (x, w) }", "it is no valid MatMul"),
        ('(float[a, 16] x) => (y) { y = Gemm <alpha = "big"> (x, w) }', "no valid Gemm"),
        (
            "(float[a, 16] x, int64[2] s) => (y) { [shaped] z = Reshape (x, s) y = MatMul (z, w) }",
            "its input 'shape' is not constant",
        ),
        (
            """(float[a, 16] x) => (y) <int64[1] window = {24}, int64[1] zero = {0}> {
                rows = Shape <end = 1> (x)
                rest = Mod (rows, window)
                z = Slice (x, zero, rest)
                y = MatMul (z, w)
            }""",
            "changes within the ranges",
        ),
    ],
)
def test_a_node_that_cannot_be_understood_is_left_with_the_cause(tmp_path, text, note):
    lines, notes = found_in(tmp_path, f"one {text}", {"a": (1, 25)}, w=(16, 8))
    assert not lines
    assert note in notes[0]


def test_a_cycle_and_functions_that_explode_are_refused(tmp_path):
    with pytest.raises(tw.InputError, match="'y' depends on itself"):
        found_in(tmp_path, "one (float[4, 4] x) => (y) { y = MatMul (x, y) }")
    functions = "".join(
        f'<domain: "other", opset_import: ["other": 1]> f{i} (a) => (c) '
        f"{{ b = other.f{i + 1} (a) c = other.f{i + 1} (b) }}"
        for i in range(30)
    )
    with pytest.raises(tw.InputError, match="over 1000000 nodes"):
        found_in(tmp_path, "one (float[4] x) => (y) { y = other.f0 (x) }" + functions)


def test_a_damaged_file_is_read_or_refused_but_raises_nothing_else(classifier):
    whole, chance = classifier.read_bytes(), random.Random(0)
    for length in range(0, len(whole), 37):
        classifier.write_bytes(whole[:length])
        with pytest.raises(tw.InputError, match="cut short"):
            count_in(classifier, {"batch": (1, 4)})
    outcomes = set()
    for _ in range(400):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(256)
        classifier.write_bytes(damaged)
        try:
            outcomes.add(count_in(classifier, {"batch": (1, 4)}))
        except tw.InputError:
            outcomes.add("refused")
    assert outcomes == {0, 1, "refused"}
