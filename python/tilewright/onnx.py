"""Runs ONNX models, with no other runtime. docs/models.md is the guide."""

import operator
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from tilewright._database import Database
from tilewright._errors import InputError
from tilewright._native import parse
from tilewright._onnx.importer import import_model
from tilewright._onnx.model import Model
from tilewright._workloads import Range, Size

__all__ = ["Model", "load"]


def _ends(name: str, size: Size) -> tuple[int, int]:
    try:
        low, high = (size.min, size.max) if isinstance(size, Range) else (size, size)
        return operator.index(low), operator.index(high)
    except TypeError:
        raise InputError(f"{name} takes a whole number or a Range, not {size!r}") from None


def _check_allowance(name: str) -> None:
    """The language knows them."""
    try:
        parse(f"allow {name if name.isidentifier() else '_'}\noutput Y: f32[] = 0")
    except InputError as error:
        known = str(error).partition("\n")[0].rpartition("; ")[2]
        raise InputError(f"unknown allowance {name!r}; {known}") from None


def load(
    path: str | os.PathLike[str],
    database: Database | str | os.PathLike[str],
    sizes: Mapping[str, Size] | None = None,
    allow: Sequence[str] = (),
    target: str = "auto",
) -> Model:
    """Gives a callable from a dict of named inputs to a dict of named outputs.

    `sizes` has a number or a Range for each symbolic dimension that does not follow from others.
    Each program takes its best schedule in the database, or else its default. It measures nothing.
    Raises InputError, naming them all, if there are nodes that cannot be translated.
    """
    allow = [allow] if isinstance(allow, str) else list(allow)
    for name in allow:
        _check_allowance(name)
    ends = {name: _ends(name, size) for name, size in (sizes or {}).items()}
    file = Database(database).path
    try:
        return Model(import_model(Path(path), ends, allow), allow, file, target, is_named=True)
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None
