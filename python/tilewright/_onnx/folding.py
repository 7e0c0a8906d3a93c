"""Computes on the host what is known before a run: shapes, arithmetic on them, and on weights."""

import math
import operator
import warnings
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import helper

from tilewright._errors import InputError
from tilewright._models.graph import Untranslatable
from tilewright._onnx.formulas import Formula, Size, is_less, maximum, minimum
from tilewright._onnx.tensors import Array, Node, Tensor

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


def by_reference(node: Node, arrays: Sequence[Array | None]) -> list[Array]:
    """The node's results, by ONNX's own implementation. Raises InputError."""
    from onnx.reference import ReferenceEvaluator  # It is slow to import, and seldom needed.

    given = {name: a for name, a in zip(node.proto.input, arrays, strict=True) if a is not None}
    # Given a bare node, it would take the latest version of the operator.
    ins, outs = (
        [helper.make_empty_tensor_value_info(name) for name in names if name]
        for names in (given, node.proto.output)
    )
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            alone = helper.make_graph([node.proto], "alone", ins, outs)
            results = iter(ReferenceEvaluator(alone, opsets=node.opsets).run(None, given))
            return [np.asarray(next(results) if name else ()) for name in node.proto.output]
    except Exception as error:  # ONNX raises all kinds, for what is unknown or malformed.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"the node {node.name!r} cannot be computed: {cause}") from None


def _divide(a: Size, b: Size) -> Size:
    """Towards zero."""
    return -(-a // b) if is_less(a, 0) != is_less(b, 0) else a // b


def _equal(a: Size, b: Size) -> bool:
    return not is_less(a, b) and not is_less(b, a)


def _each(function: Callable[[Size, Size], object]) -> Callable[..., Any]:
    return lambda _, *arrays: reduce(np.frompyfunc(function, 2, 1), (a.astype("O") for a in arrays))


def _reshaped(node: Node, x: Array, *_: Array) -> Array:
    return x.reshape(node.outputs[0].sizes)


def _gathered(node: Node, x: Array, indices: Array) -> Any:
    return np.take(x, indices, node.get("axis", 0))


def _moved(node: Node, *arrays: Array) -> Array:
    return by_reference(node, arrays)[0]


def _remainder(node: Node, a: Array, b: Array) -> Any:
    divide = _divide if node.get("fmod") else operator.floordiv
    return _each(lambda a, b: a - divide(a, b) * b)(node, a, b)


# These take formulas too.
_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast", "CastLike"), _reshaped),
    "Gather": _gathered,
    "Concat": lambda n, *parts: np.concatenate(parts, n.get("axis", 1)),
    "Where": lambda _, *operands: np.where(*operands),
    **dict.fromkeys(("Slice", "Expand", "Transpose", "Tile"), _moved),
    "ReduceProd": lambda n, x, *_: _reshaped(n, np.array(math.prod(x.flat))),
    "Neg": lambda _, x: -x,
    "Add": _each(operator.add),
    "Sub": _each(operator.sub),
    "Mul": _each(operator.mul),
    "Div": _each(_divide),
    "Mod": _remainder,
    "Min": _each(minimum),
    "Max": _each(maximum),
    "Equal": _each(_equal),
    "Less": _each(is_less),
    "Greater": _each(lambda a, b: is_less(b, a)),
    "LessOrEqual": _each(lambda a, b: not is_less(b, a)),
    "GreaterOrEqual": _each(lambda a, b: not is_less(a, b)),
}


def _settle(output: Tensor, result: Any) -> None:
    array = np.array(result, "O")
    if not any(isinstance(each, Formula) for each in array.flat):
        array = array.astype(helper.tensor_dtype_to_np_dtype(output.kind))
    elif output.dtype == "bool":
        raise Untranslatable("it tests a size")
    output.load = lambda: array


def _fold_integers(node: Node) -> bool:
    inputs = node.given[:1] if node.op == "CastLike" else node.given
    if node.op not in _ON_INTEGERS or not node.outputs[0].is_small:
        return False
    if any(t.dtype not in ("i32", "i64", "bool") for t in (*inputs, node.outputs[0])):
        return False
    if any(tensor.array is None for tensor in inputs):
        return False
    try:
        _settle(node.outputs[0], _ON_INTEGERS[node.op](node, *(t and t.array for t in node.inputs)))
    except (Untranslatable, InputError, ArithmeticError, LookupError, TypeError, ValueError):
        return False
    return True


def _results(node: Node) -> list[Array]:
    arrays = [tensor.elements() if tensor else None for tensor in node.inputs]
    if node.op == "CastLike":
        arrays[1] = np.zeros((), helper.tensor_dtype_to_np_dtype(node.tensor(1).kind))
    return by_reference(node, arrays)


def _result(node: Node, place: int) -> Array:
    kind = helper.tensor_dtype_to_np_dtype(node.outputs[place].kind)
    return _results(node)[place].astype(kind, copy=False)


def fold(node: Node) -> bool:
    """Has the outputs know their elements, if they can. Large ones are computed when asked for."""
    if node.op in ("Shape", "Size"):
        sizes = node.tensor(0).sizes[node.get("start", 0) : node.get("end")]
        _settle(node.outputs[0], list(sizes) if node.op == "Shape" else math.prod(sizes))
        return True
    if _fold_integers(node):
        return True
    inputs = node.given[:1] if node.op == "CastLike" else node.given
    is_plain = node.schema and not any(one.HasField("g") for one in node.proto.attribute)
    if not is_plain or node.op.startswith(_RANDOM) or not all(t.is_constant for t in inputs):
        return False
    # Weights stay narrow, and what has no type is no tensor.
    if node.op == "DequantizeLinear" or not all(each.kind for each in node.outputs if each.name):
        return False
    if any(output.shape is None for output in node.outputs):
        if any(tensor.array is None for tensor in inputs):
            return False
        try:
            for output, result in zip(node.outputs, _results(node), strict=True):
                output.shape = result.shape
        except InputError:
            return False
    for place, output in enumerate(node.outputs):
        output.load = partial(_result, node, place)
    return True
