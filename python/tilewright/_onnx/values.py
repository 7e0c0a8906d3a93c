"""Joins the inferences at several settings of the symbols into the values of our graph."""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import TensorProto

from tilewright._models.graph import Value
from tilewright._models.sizes import dim_of
from tilewright._onnx.dimensions import Setting
from tilewright._onnx.inference import Inference

_TYPES: dict[int, str] = {
    TensorProto.BOOL: "bool",
    TensorProto.INT8: "i8",
    TensorProto.UINT8: "u8",
    TensorProto.INT32: "i32",
    TensorProto.INT64: "i64",
    TensorProto.FLOAT8E4M3FN: "e4m3",
    TensorProto.FLOAT8E5M2: "e5m2",
    TensorProto.FLOAT16: "f16",
    TensorProto.BFLOAT16: "bf16",
    TensorProto.FLOAT: "f32",
}


class Values(dict[str, Value]):
    """By their names. Until a node is translated, its results are opaque."""

    def __init__(self, model: onnx.ModelProto, settings: Sequence[Setting]) -> None:
        self._inferences = [Inference(model, *setting) for setting in settings]
        # A model may take only some sizes, such as multiples of 32, and so not those in between.
        ends, between = self._inferences[:2], self._inferences[2:]
        known = {name for end in ends for name in end.failures}
        self._inferences = ends + [one for one in between if known.issuperset(one.failures)]

    def __missing__(self, name: str) -> Value:
        value = self[name] = Value("unknown", None, source=name, node=name, is_pinned=True)
        kind = self._inferences[0].types.get(name, TensorProto.UNDEFINED)
        if kind in TensorProto.DataType.values():
            value.dtype = _TYPES.get(kind) or TensorProto.DataType.Name(kind).lower()
        self._set_shape(value)
        return value

    def numbers(self, name: str) -> list[Any] | None:
        """The elements of a small tensor, if they are known and no symbol changes them."""
        data = [known.values.get(name) for known in self._inferences]
        lists = [None if one is None else one.ravel().tolist() for one in data]
        is_fixed = all(repr(one) == repr(lists[0]) for one in lists)
        return lists[0] if is_fixed else None

    def _set_shape(self, value: Value) -> None:
        shapes = []
        for known in self._inferences:
            if (shape := known.shapes.get(value.source)) is None:
                value.why_no_shape = known.failures.get(value.source, "the model declares none")
                return
            shapes.append(shape)
        axes = list(zip(*shapes, strict=False))
        if len(set(map(len, shapes))) > 1:
            value.why_no_shape = "its rank depends on a symbolic dimension"
        elif any(not min(each[:2]) <= min(each) <= max(each) <= max(each[:2]) for each in axes):
            value.why_no_shape = "it both rises and falls within the ranges"
        else:
            value.shape = tuple(map(dim_of, axes))
