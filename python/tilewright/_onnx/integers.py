"""Arithmetic on i64 data, which the language does in i32. Both agree while no value is large.

So each integer tensor has a bound on the size of its elements, if one can be found. An input of the
model is taken to be as small as masks, lengths and token ids are, which a call then checks.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from onnx import TensorProto

from tilewright._errors import InputError
from tilewright._models.graph import Untranslatable, Value
from tilewright._onnx.formulas import bounds
from tilewright._onnx.operators.arithmetic import saturated, spelled
from tilewright._onnx.tensors import Bound, Node, Tensor

_LIMIT_OF_INPUT = 1 << 18
_BY_TYPE = {"bool": 1, "i8": 128, "u8": 255}
# The elements of their results are among those of their first operands.
_MOVES = (
    "Reshape Flatten Squeeze Unsqueeze Transpose Expand Slice Split Tile Trilu Gather "
    "GatherElements GatherND Cast CastLike Neg Abs Div ReduceMax ReduceMin"
)
_OF_ALL: dict[str, Callable[[Sequence[int]], int]] = {
    **dict.fromkeys(("Add", "Sub", "Sum", "Mod"), sum),
    **dict.fromkeys(("Min", "Max", "Clip", "Where", "Concat"), max),
    "Mul": math.prod,
}


def _bound_of(tensor: Tensor) -> Bound | None:
    if tensor.dtype in _BY_TYPE:
        return Bound(_BY_TYPE[tensor.dtype])
    if tensor.dtype not in ("i32", "i64") or tensor.bound:
        return tensor.bound
    if tensor.load:
        with suppress(InputError):
            array = tensor.load() if tensor.array is None else tensor.array
            ends = (
                array.flat
                if array.dtype == object
                else (array.min(initial=0), array.max(initial=0))
            )
            return Bound(max(abs(int(end)) for each in ends for end in bounds(each)))
        return None
    if span := tensor.value.span:
        return Bound(max(map(abs, span)))
    return Bound(_LIMIT_OF_INPUT, frozenset([tensor])) if tensor.is_input else None


def bound_after(node: Node) -> Bound | None:
    """That of the node's results, which are integers."""
    if node.op in ("ArgMax", "ArgMin"):
        return Bound(bounds(node.tensor(0).sizes[node.get("axis", 0)])[1])
    if node.op not in (*_OF_ALL, *_MOVES.split(), "CumSum", "ReduceSum"):
        return None
    operands = [*map(_bound_of, node.given if node.op in _OF_ALL else node.given[:1])]
    if len(known := [each for each in operands if each]) < len(operands):
        return None
    most = _OF_ALL.get(node.op, max)([each.most for each in known])
    if node.op == "CumSum":
        most *= bounds(node.tensor(0).sizes[node.constants("axis", 1)[0]])[1]
    elif node.op == "ReduceSum":
        most *= bounds(math.prod(node.tensor(0).sizes) // math.prod(node.outputs[0].sizes))[1]
    return Bound(most, frozenset().union(*(each.inputs for each in known)))


def in_i32(node: Node, translate: Callable[[Node], list[Value]]) -> list[Value]:
    """Translates the node as if its i64 operands and results were i32. Raises Untranslatable."""
    narrowed = [tensor for tensor in (*node.given, *node.outputs) if tensor.dtype == "i64"]
    for bound in map(_bound_of, narrowed):
        if bound is None or bound.most >= 2**31:
            raise Untranslatable("it computes in i64 on values that may not fit in i32")
        for tensor in bound.inputs:
            tensor.limits.append((node.name, _LIMIT_OF_INPUT))

    def narrow(tensor: Tensor) -> Tensor:
        if tensor.dtype != "i64":
            return tensor
        narrower = Tensor(tensor.name, TensorProto.INT32, tensor.shape, load=tensor.load)
        if tensor not in node.outputs:
            x = tensor.value
            narrower.value = spelled("{0}", "i32", x.extents, x) if x.span else saturated(x)
        return narrower

    inputs = [tensor and narrow(tensor) for tensor in node.inputs]
    results = translate(replace(node, inputs=inputs, outputs=[*map(narrow, node.outputs)]))
    return [
        spelled("{0}", "i64", x.extents, x) if output.dtype == "i64" else x
        for x, output in zip(results, node.outputs, strict=False)
    ]
