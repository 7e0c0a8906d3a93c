"""Runs the node tests of the package `onnx`. As a script, it runs and counts them all."""

import importlib
import pkgutil
import sys
import tempfile
import warnings
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node as definitions

import tilewright as tw
import tilewright.onnx

FAMILIES = sorted(module.name for module in pkgutil.iter_modules(definitions.__path__))
# A test passes as an input even what a model has as a constant, such as a Reshape's shape.
NEEDS_CONSTANTS = ("not constant", "depends on the data")
# The cases whose outputs differ from ours, and why.
DIFFERENCES = {
    "test_logsoftmax_small_log_probability_*_expanded*": "ONNX's own evaluator fails it",
    "test_averagepool_3d_dilations_large_*_is_1_ceil_mode_is_True": (
        "it counts what lies beyond the pads, which ONNX Runtime and PyTorch do not"
    ),
    "test_attention_4d_causal_fp16*": "two elements are off by two of f16's last places",
}


def cases_of(families):
    """Importing a family's module makes its cases."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for family in families:
            importlib.import_module(f"{definitions.__name__}.{family}")
    return definitions._NodeTestCases


def as_array(data):
    return numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data


def loaded(model, inputs, constants, folder, target):
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for value in model.graph.input:
        if dims := value.type.tensor_type.shape.dim:
            for dim, extent in zip(dims, inputs[value.name].shape, strict=True):
                dim.dim_value = extent
    for name in constants:
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(inputs[name]), name))
    onnx.save(model, folder / "case.onnx")
    return tilewright.onnx.load(folder / "case.onnx", folder / "none.db", target=target)


def refusal_of(case, folder, target):
    """None if it gives the expected outputs. Fails if it gives others, or a refusal has no name."""
    given, expected = ([*map(as_array, side)] for side in case.data_sets[0])
    inputs = dict(zip((value.name for value in case.model.graph.input), given, strict=False))
    arrays = [name for name, one in inputs.items() if isinstance(one, np.ndarray | np.generic)]
    parameters = [name for name in arrays if inputs[name].dtype == np.int64]
    refusal = None
    for constants in ([], parameters, arrays[1:], arrays):
        try:
            model = loaded(case.model, inputs, constants, folder, target)
            break
        except tw.InputError as error:
            refusal = str(error)
        assert "cannot be translated:\n  '" in refusal, refusal
        if not any(words in refusal for words in NEEDS_CONSTANTS) or arrays != [*inputs]:
            return refusal
    else:
        return refusal
    outputs = model({name: inputs[name] for name in model.inputs})
    for ours, theirs in zip(outputs.values(), expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs)
        else:
            # As the package's own runner has it, a bfloat16 may be off by two of its last places.
            rtol = max(case.rtol, 2**-6) if theirs.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(ours.astype("f"), theirs.astype("f"), rtol, case.atol)
    return None


def main(families):
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for case in cases_of(families or FAMILIES):
            try:
                refusal = refusal_of(case, Path(folder), "auto")
                outcome, note = (
                    ("refused", refusal.partition("\n")[2]) if refusal else ("right", "")
                )
            except (AssertionError, tw.Error) as error:
                reasons = [why for name, why in DIFFERENCES.items() if fnmatch(case.name, name)]
                outcome, note = ("different", reasons[0]) if reasons else ("wrong", str(error))
            counts[outcome] += 1
            print(outcome, case.name, " ".join(note.split())[:300])
    print(dict(counts))
    return min(counts["wrong"], 1)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
