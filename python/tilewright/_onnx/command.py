"""What the command line asks of a model."""

import os
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import numpy as np

from tilewright._errors import Error, InputError
from tilewright._native import Origin, Workload
from tilewright._onnx.arrays import numpy_type
from tilewright._onnx.importer import import_model
from tilewright._onnx.model import Model
from tilewright._onnx.plan import nodes_of, programs_in
from tilewright._onnx.tensors import Array, Tensor

Sizes = dict[str, tuple[int, int]]
# An .npy file holds these as float32.
_TRAVEL_WIDE = ("bf16", "e4m3", "e5m2")
_TRANSPOSED = "its workload gives a row for each element, which is the transpose of ONNX's result"


class Tasks(NamedTuple):
    # Each with its nodes.
    workloads: list[tuple[Workload, list[str]]]
    # A place, and what is to be said of it.
    notes: list[tuple[str, str]]


def read_model(path: Path, sizes: Sizes, allow: list[str]) -> Tasks:
    programs, misses = programs_in(import_model(path, sizes, allow).graph, allow)
    notes = [(node, f"left to the framework: {reason}") for node, reason in misses]
    for program in programs:
        if program.preset and program.preset.name == "argwhere":
            notes.append((program.region.outputs[0].node, _TRANSPOSED))
    return Tasks(
        [(program.workload(), nodes_of(program)) for program in programs],
        [(f"node {node!r}", text) for node, text in notes],
    )


def _read_array(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is no whole .npy file of numbers: {error}") from None


def _as_input(tensor: Tensor, array: Array) -> Array:
    """It is converted if that keeps its kind and, for integers, its values."""
    wanted = numpy_type(tensor)
    if array.dtype.kind == "f" and (wanted.kind == "f" or tensor.dtype in _TRAVEL_WIDE):
        return array.astype(wanted, copy=False)
    is_exact = array.dtype.kind in "biu" and np.array_equal(array.astype(wanted), array)
    return array.astype(wanted, copy=False) if is_exact else array


def _save(path: Path, array: Array) -> None:
    """A file is replaced whole, and a device is written to."""
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as device:
                np.lib.format.write_array(device, array)
            return
        path = path.resolve()
        with NamedTemporaryFile(dir=path.parent, suffix=".part", delete=False) as file:
            try:
                np.lib.format.write_array(file, array)
                file.flush()
                os.umask(mask := os.umask(0))
                os.fchmod(file.fileno(), 0o666 & ~mask)
                Path(file.name).replace(path)
            finally:
                Path(file.name).unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror or error}") from None


def run_model(
    path: Path,
    sizes: Sizes,
    allow: list[str],
    files: tuple[dict[str, Path], dict[str, Path]],
    database: Path,
    is_named: bool,
    target: str,
) -> tuple[int, int]:
    """`files` are the inputs' and the outputs'. Counts the programs, and the tuned ones."""
    inputs, outputs = {name: _read_array(file) for name, file in files[0].items()}, files[1]
    imported = import_model(path, sizes, allow, {name: a.shape for name, a in inputs.items()})
    for flag, names, known in (("in", inputs, imported.inputs), ("out", outputs, imported.outputs)):
        for name in (name for name in names if name not in known and not imported.graph.misses):
            raise InputError(f"--{flag} names {name!r}, but the {flag}puts are: {', '.join(known)}")
    if (missing := [n for n in imported.inputs if n not in inputs]) and not imported.graph.misses:
        raise InputError(f"inputs are missing: add --in {'=FILE '.join(missing)}=FILE")
    model = Model(imported, allow, database, target, is_named=is_named)
    inputs = {name: _as_input(imported.inputs[name], array) for name, array in inputs.items()}
    results = model(inputs)
    for name, file in outputs.items():
        is_wide = imported.outputs[name][0].dtype in _TRAVEL_WIDE
        _save(file, np.require(results[name], np.float32 if is_wide else None, "C"))
    return len(model.origins), sum(each != Origin.DEFAULT for each in model.origins)
