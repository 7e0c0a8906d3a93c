"""Elementwise operators, casts, and tensors that follow from positions."""

import math
from collections.abc import Sequence
from functools import partial, reduce

from onnx import numpy_helper

from tilewright._models import elementwise, positions, views
from tilewright._models.expressions import call
from tilewright._models.graph import BYTES_OF, FLOATS, Untranslatable, Value, check_type, define
from tilewright._models.sizes import Shape
from tilewright._onnx.formulas import as_number
from tilewright._onnx.tensors import Entry, Node

_BYTES = ("i8", "u8")
# The remainder of a division towards zero, which has the sign of the dividend.
_REST = "({0} % {1} - select({0} % {1} != 0 and ({0} < 0) != ({1} < 0), {1}, 0))"
_WRAPPED = {"u8": "({0} % 256)", "i8": "(({0} + 128) % 256 - 128)"}


def spelled(form: str, dtype: str, shape: Shape, *operands: Value) -> Value:
    """A step that the shared table lacks. It reads its operands as the model rounds them."""
    for operand in operands:
        elementwise.keep_rounding(operand)
    return define(
        dtype, shape, lambda at: call(form, *(x.broadcast_at(at, shape) for x in operands))
    )


def saturated(x: Value) -> Value:
    """An i64 of unknown range as an i32, which compares alike with any smaller number."""
    return spelled("i32({0})", "i32", x.extents, x) if x.dtype == "i64" and not x.span else x


def convert(x: Value, dtype: str) -> Value:
    """As Cast does: a float loses its fraction, and an integer its high bits."""
    if dtype == "bool":
        x = saturated(x)
    elif x.dtype in ("e4m3", "e5m2") and dtype not in FLOATS:
        x = elementwise.cast(x, "f32")
    if dtype in ("e4m3", "e5m2") or (dtype == "i64" and x.dtype not in FLOATS and not x.span):
        return spelled("{0}", dtype, x.extents, x)
    if dtype in ("i32", "i64", *_BYTES) and x.dtype in FLOATS:
        whole = elementwise.apply("trunc", [x], x.dtype, x.extents)
        x = spelled("{0}", "i64" if dtype == "i64" else "i32", x.extents, whole)
    elif dtype in _BYTES and x.dtype == "i64" and not x.span:
        raise Untranslatable("it takes the low bits of an i64")
    if dtype in _BYTES and x.dtype != "bool":
        return spelled(_WRAPPED[dtype], dtype, x.extents, x)
    return x if x.dtype == dtype and x.source is None else elementwise.cast(x, dtype)


def _cast(node: Node) -> Value:
    check_type("its result", node.dtype, list(BYTES_OF))
    if node.dtype in ("e4m3", "e5m2") and not node.get("saturate", 1):
        raise Untranslatable("it does not saturate, as the language does")
    if node.dtype == "i32" and node[0].dtype == "i64" and not node[0].span:
        node.tensor(0).limits.append((node.name, 2**31))
        return saturated(node[0])
    return convert(node[0], node.dtype)


def _operands(node: Node) -> list[Value]:
    if "axis" in node.attributes:
        raise Untranslatable("it broadcasts along an axis, as before version 7")
    return [node[place] for place in range(len(node.inputs))]


def _step(node: Node, name: str, *operands: Value) -> Value:
    if node.dtype not in _BYTES:
        return node.apply(name, *operands)
    wide = "f32" if name == "div" else "i32"
    return convert(elementwise.apply(name, operands, wide, node.shape), node.dtype)


def _plain(name: str, node: Node) -> Value:
    return _step(node, name, *_operands(node))


def _chained(name: str, node: Node) -> Value:
    first, *others = _operands(node)
    return reduce(partial(_step, node, name), others, views.expand(first, node.shape))


def compare(name: str, operands: Sequence[Value], shape: Shape) -> Value:
    if any(operand.span for operand in operands):
        operands = [*map(saturated, operands)]
    return elementwise.apply(name, operands, operands[0].dtype, shape)


def _where(node: Node) -> Value:
    if node.dtype == "i64" and not all(node[place].is_formula for place in range(3)):
        return spelled("select({0}, i64({1}), i64({2}))", "i64", node.shape, *_operands(node))
    return node.apply("where", *_operands(node))


def _mod(node: Node) -> Value:
    if node.dtype in FLOATS:
        return _plain("fmod" if node.get("fmod") else "remainder", node)
    if node.dtype == "i64" and not (node[0].span and node[1].span):
        raise Untranslatable("it computes in i64 on values of an unknown range")
    form = _REST if node.get("fmod") else "({0} % {1})"
    return spelled(form, node.dtype, node.shape, *_operands(node))


def _div(node: Node) -> Value:
    """The language divides only in f32, whose quotient of two i32 needs one correction."""
    if node.dtype != "i32":
        return _plain("div", node)
    a, b = _operands(node)
    multiple = spelled(f"({{0}} - {_REST})", "i32", node.shape, a, b)
    near = spelled("({0} / {1})", "i32", node.shape, multiple, b)
    return spelled("({2} + i32(({0} - {2} * {1}) / {1}))", "i32", node.shape, multiple, b, near)


def _pow(node: Node) -> Value:
    exponent = node[1].constant
    return node.apply("pow", node[0], node[1] if exponent is None else exponent)


def _swish(node: Node) -> Value:
    if (alpha := node.get("alpha", 1)) == 1:
        return node.apply("silu", node[0])
    return node.apply("mul", node[0], node.apply("sigmoid", node.apply("mul", node[0], alpha)))


def _clip(node: Node) -> Value:
    if node.dtype in FLOATS:
        low = node.optional(1) or node.get("min", -math.inf)
        return node.apply("clamp", node[0], low, node.optional(2) or node.get("max", math.inf))
    x = views.expand(node[0], node.shape)
    for name, bound in (("maximum", node.optional(1)), ("minimum", node.optional(2))):
        x = _step(node, name, x, bound) if bound else x
    return x


def _is_infinite(node: Node) -> Value:
    signs = {"-": node.get("detect_negative", 1), "": node.get("detect_positive", 1)}
    tests = [f"{{0}} == {sign}inf" for sign, is_wanted in signs.items() if is_wanted]
    return spelled(f"({' or '.join(tests) or '{0} > inf'})", "bool", node.shape, node[0])


def _range(node: Node) -> Value:
    (start,), (step,) = node.sizes("start", 0), node.constants("delta", 2)
    if node.dtype not in FLOATS:
        return positions.iota(as_number(start), step, node.dtype, node.shape)
    return node.apply("fma", positions.iota(0, 1, "i32", node.shape), step, start)


def _filled(node: Node) -> Value:
    fill = numpy_helper.to_array(node.get("value")).item() if node.get("value") else 0
    return elementwise.full(fill, node.dtype, node.shape)


def _triangle(node: Node) -> Value:
    plane = node.shape[-2:]
    rows, columns = (positions.iota(0, 1, "i64", (extent,)) for extent in plane)
    diagonals = elementwise.apply("sub", [columns, views.along(rows, 0, 2)], "i64", plane)
    edge = node.optional(1) or elementwise.full(0, "i64", ())
    is_kept = compare("ge" if node.get("upper", 1) else "le", [diagonals, edge], plane)
    if node.dtype == "i64" and not node[0].is_formula:
        return spelled("select({0}, {1}, i64(0))", "i64", node.shape, is_kept, node[0])
    return node.apply("where", is_kept, node[0], 0)


_SAME_NAMES = (
    "Add Sub Mul Neg Abs Reciprocal Exp Expm1 Log Log1p Sqrt Sin Cos Tan Sinh Cosh Tanh Atanh "
    "Erf Floor Ceil Round Sign Relu Sigmoid Softplus Softsign"
)
_TESTS = {
    "Less": "lt",
    "LessOrEqual": "le",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
    "Equal": "eq",
    "IsNaN": "isnan",
    **{name: f"logical_{name.lower()}" for name in ("And", "Or", "Xor", "Not")},
}
TABLE: dict[str, Entry] = {
    **{name: partial(_plain, name.lower()) for name in _SAME_NAMES.split()},
    **dict.fromkeys(_TESTS, lambda n: compare(_TESTS[n.op], _operands(n), n.shape)),
    "IsInf": _is_infinite,
    "Where": _where,
    "Sum": partial(_chained, "add"),
    "Mean": lambda n: n.apply("div", _chained("add", n), len(n.inputs)),
    "Min": partial(_chained, "minimum"),
    "Max": partial(_chained, "maximum"),
    "Div": _div,
    "Mod": _mod,
    "Pow": _pow,
    "Clip": _clip,
    "Gelu": lambda n: n.apply("gelu_tanh" if n.get("approximate") == b"tanh" else "gelu", n[0]),
    "LeakyRelu": lambda n: n.apply("leaky_relu", n[0], n.get("alpha", 0.01)),
    "PRelu": partial(_plain, "leaky_relu"),
    "Elu": lambda n: n.apply("elu", n[0], n.get("alpha", 1.0)),
    "HardSigmoid": lambda n: n.apply("hard_sigmoid", n[0], n.get("alpha", 0.2), n.get("beta", 0.5)),
    "HardSwish": lambda n: n.apply("mul", n[0], n.apply("hard_sigmoid", n[0], 1 / 6, 0.5)),
    "Mish": lambda n: n.apply("mul", n[0], n.apply("tanh", n.apply("softplus", n[0]))),
    "Swish": _swish,
    **dict.fromkeys(("Cast", "CastLike"), _cast),
    "Range": _range,
    "ConstantOfShape": _filled,
    "Trilu": _triangle,
}
