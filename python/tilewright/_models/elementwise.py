"""Elementwise operators and casts, with NumPy's broadcasting."""

import math
import struct
from collections.abc import Sequence

from tilewright._models import positions
from tilewright._models.expressions import Expr, Index, call, size
from tilewright._models.graph import FLOATS, Untranslatable, Value, check_type, define
from tilewright._models.sizes import Shape, Varying

Operand = Value | Varying | float

_OWN = "exp exp2 expm1 log log1p sqrt rsqrt sin cos tanh erf sigmoid silu gelu gelu_tanh"
# These are exact on i32 too, which wraps as the frameworks' does.
_ARITHMETIC = {
    "add": "({0} + {1})",
    "sub": "({0} - {1})",
    "mul": "({0} * {1})",
    "add_scaled": "({0} + {2} * {1})",
    "sub_scaled": "({0} - {2} * {1})",
    "fma": "({0} * {1} + {2})",
    "addcmul": "({0} + {3} * {1} * {2})",
    "neg": "(-{0})",
    "abs": "abs({0})",
    "relu": "relu({0})",
    "minimum": "min({0}, {1})",
    "maximum": "max({0}, {1})",
    "clamp": "min(max({0}, {1}), {2})",
}
_LN2 = math.log(2)
_ON_FLOATS = {
    **{name: name + "({0})" for name in _OWN.split()},
    "div": "({0} / {1})",
    "addcdiv": "({0} + {3} * ({1} / {2}))",
    "reciprocal": "(1.0 / {0})",
    "pow": "pow({0}, {1})",
    "log2": f"(log({{0}}) * {1 / _LN2})",
    "log10": f"(log({{0}}) * {1 / math.log(10)})",
    "tan": "(sin({0}) / cos({0}))",
    # Halving inside the exponential keeps it finite for as long as the result is.
    "cosh": f"(exp({{0}} - {_LN2}) + exp(-{{0}} - {_LN2}))",
    "sinh": "select(abs({0}) < 10.0, (expm1({0}) - expm1(-{0})) * 0.5, "
    f"exp({{0}} - {_LN2}) - exp(-{{0}} - {_LN2}))",
    "atanh": "((log1p({0}) - log1p(-{0})) * 0.5)",
    "lerp": "select(abs({2}) < 0.5, {0} + {2} * ({1} - {0}), {1} - ({1} - {0}) * (1.0 - {2}))",
    "softplus": "(max({0}, 0.0) + log1p(exp(-abs({0}))))",
    "softsign": "({0} / (1.0 + abs({0})))",
    "leaky_relu": "select({0} < 0.0, {1} * {0}, {0})",
    "elu": "select({0} < 0.0, {1} * expm1({0}), {0})",
    "hard_sigmoid": "min(max({1} * {0} + {2}, 0.0), 1.0)",
}
# These jump, so their operands must be rounded as the model rounds them.
_STEPS = {
    "floor": "floor({0})",
    "ceil": "(-floor(-{0}))",
    "round": "round({0})",
    "trunc": "select({0} < 0.0, -floor(-{0}), floor({0}))",
    "sign": "select({0} > 0.0, 1.0, select({0} < 0.0, -1.0, 0.0))",
    "remainder": "select({0} % {1} == 0.0, {0} * 0.0, {0} % {1})",
    "fmod": "select(1.0 / {0} < 0.0, -(-{0} % abs({1})), {0} % abs({1}))",
}
_COMPARISONS = {
    **{
        name: f"({{0}} {sign} {{1}})"
        for name, sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items()
    },
    "ne": "({0} != {1})",
    "isnan": "({0} != {0})",
    "isinf": "(abs({0}) == inf)",
    "logical_not": "(not {0})",
    "logical_and": "({0} and {1})",
    "logical_or": "({0} or {1})",
    "logical_xor": "((not {0}) != (not {1}))",
}
# As the frameworks compute these powers. They differ from `pow` at -0 and -inf.
_POWERS = {
    2: "({0} * {0})",
    3: "({0} * {0} * {0})",
    0.5: "sqrt({0})",
    -0.5: "rsqrt({0})",
    -1: "(1.0 / {0})",
    -2: "(1.0 / ({0} * {0}))",
}
_EXACT_IN_I32 = ("i32", "i8", "u8", "bool")
# Of a formula. A larger one is a step like any other.
_MOST_NODES = 56

NAMES = frozenset({*_ARITHMETIC, *_ON_FLOATS, *_STEPS, *_COMPARISONS, "where"})


def number_in(dtype: str, number: float) -> float:
    """As that type holds it: an int for an integer type."""
    if dtype not in FLOATS:
        low, high = {"i8": (-128, 127), "u8": (0, 255), "bool": (0, 1)}.get(
            dtype, (-(2**31), 2**31 - 1)
        )
        if dtype not in (*_EXACT_IN_I32, "i64") or not low <= number <= high or number % 1:
            raise Untranslatable(f"{number} is no value of {dtype} that the language can say")
        return int(number)
    if dtype == "bf16" and math.isfinite(number := number_in("f32", number)):
        (bits,) = struct.unpack("I", struct.pack("f", number))
        nearest = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
        return float(struct.unpack("f", struct.pack("I", nearest))[0])
    code = "<e" if dtype == "f16" else "<f"
    try:
        return float(struct.unpack(code, struct.pack(code, float(number)))[0])
    except OverflowError:
        return math.copysign(math.inf, number)


def keep_rounding(value: Value) -> None:
    """Its readers need the very value that the model's type holds."""
    for base in value.bases:
        base.may_widen = False


def _term(
    operand: Operand, dtype: str, is_exact: bool, indices: Sequence[Index], shape: Shape
) -> Expr:
    """An operand of an operation in `dtype`, which works in f32 on any float."""
    is_float = dtype in FLOATS
    if isinstance(operand, Varying):
        return call("f32({0})", size(operand)) if is_float else positions.integer(operand)
    if not isinstance(operand, Value):
        if is_exact or not is_float:
            return number_in(dtype, operand)
        rounded = number_in("f32", operand)
        return float(operand) if math.isfinite(rounded) and rounded else rounded
    read = operand.broadcast_at(indices, shape)
    if not is_float and not (operand.span and dtype in ("i32", "i64")):
        check_type("an operand of integer arithmetic", operand.dtype, _EXACT_IN_I32)
    if is_exact:
        keep_rounding(operand)
    fits = operand.dtype == dtype or (operand.dtype in FLOATS and (dtype == "f32" or not is_exact))
    return read if fits or not is_float else call(dtype + "({0})", read)


def _as_formula(step: Value) -> Value:
    """A cheap step on formulas is one too, and so becomes a part of whatever reads it."""
    is_free = not step.is_costly and all(each.is_formula for each in step.inputs)
    if is_free and step.spelled_nodes <= _MOST_NODES:
        step.is_view = True
        step.view_depth = max((each.view_depth for each in step.inputs), default=0)
    elif step.span:
        raise Untranslatable("it computes in i64, and not from positions alone")
    return step


def apply(name: str, operands: Sequence[Operand], dtype: str, shape: Shape) -> Value:
    """`dtype` is the type that the operands are promoted to. A comparison gives a bool."""
    if name == "where":
        return _where(operands, dtype, shape)
    span = None
    if name in _COMPARISONS:
        check_type("an operand", dtype, (*FLOATS, *_EXACT_IN_I32, "i64"))
    elif dtype == "i64":
        span = positions.span_after(name, operands)
    else:
        check_type("its result", dtype, (*FLOATS, "i32") if name in _ARITHMETIC else FLOATS)
    form = (_ARITHMETIC | _ON_FLOATS | _STEPS | _COMPARISONS)[name]
    if name == "pow" and isinstance(operands[1], int | float):
        form = _POWERS.get(operands[1], form)
    is_exact = name in _STEPS or name in _COMPARISONS
    step = define(
        "bool" if name in _COMPARISONS else dtype,
        shape,
        lambda at: call(form, *(_term(each, dtype, is_exact, at, shape) for each in operands)),
        name=name,
        is_costly=name in _ON_FLOATS,
        may_widen=True,
        span=span,
    )
    return _as_formula(step)


def _where(operands: Sequence[Operand], dtype: str, shape: Shape) -> Value:
    check_type("its result", dtype, (*FLOATS, *_EXACT_IN_I32, "i64"))
    span = positions.span_after("where", operands) if dtype == "i64" else None

    def body(at: list[Index]) -> Expr:
        condition, *choices = operands
        return call(
            "select({0}, {1}, {2})",
            _term(condition, "bool", False, at, shape),
            *(_term(each, dtype, not isinstance(each, Value), at, shape) for each in choices),
        )

    return _as_formula(define(dtype, shape, body, name="where", may_widen=True, span=span))


def cast(x: Value, dtype: str) -> Value:
    """Refuses where the language saturates and the frameworks do not. To its own type, a copy."""
    span = x.span if dtype in ("i32", "i64") else None
    if dtype in (x.dtype, *FLOATS) or span or (dtype == "i32" and x.dtype in _EXACT_IN_I32):
        form = "{0}"
    elif dtype == "bool" and (x.dtype != "i64" or x.span):
        form = "({0} != 0)"
    elif dtype in _EXACT_IN_I32 and x.dtype == "bool":
        form = "{0}"
    else:
        raise Untranslatable(f"a cast from {x.dtype} to {dtype} may not wrap or round as ours")
    if dtype == "bool":
        keep_rounding(x)
    step = define(dtype, x.extents, lambda at: call(form, x.at(*at)), name="cast", span=span)
    return _as_formula(step)


def full(number: float, dtype: str, shape: Shape) -> Value:
    number = number_in(dtype, number)
    span = (int(number), int(number)) if dtype == "i64" else None
    return define(dtype, shape, lambda _: number, name="full", is_view=True, span=span)
