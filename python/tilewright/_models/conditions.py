"""Reduces tests of constants, so that the scheduler sees which indices a condition is about.

So `ones(n, n).tril() == 0`, or `select(j - i <= 0, 1.0, 0.0) == 0.0`, becomes `not j - i <= 0`.
"""

import operator
from collections.abc import Callable

from tilewright._models.elementwise import number_in
from tilewright._models.expressions import Call, Expr, Loop, Size, call, reads_in
from tilewright._models.graph import FLOATS
from tilewright._models.lets import Lets

_SELECT, _NOT, _AND, _OR = "select({0}, {1}, {2})", "(not {0})", "({0} and {1})", "({0} or {1})"
_TESTS: dict[str, Callable[..., object]] = {
    "({0} < {1})": operator.lt,
    "({0} <= {1})": operator.le,
    "({0} > {1})": operator.gt,
    "({0} >= {1})": operator.ge,
    "({0} == {1})": operator.eq,
    "({0} != {1})": operator.ne,
    "({0} != 0)": bool,
    "bool({0})": bool,
    _NOT: operator.not_,
    _AND: lambda a, b: a and b,
    _OR: lambda a, b: a or b,
}
_ARITHMETIC: dict[str, Callable[..., float]] = {
    "({0} + {1})": operator.add,
    "({0} - {1})": operator.sub,
    "({0} * {1})": operator.mul,
    "(-{0})": operator.neg,
}
_CASTS = {dtype + "({0})": dtype for dtype in FLOATS}


def _is_test(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.form in _TESTS


def _is_index(expr: Expr) -> bool:
    if isinstance(expr, Call):
        return expr.form in (*_ARITHMETIC, "{0} * {1}") and all(map(_is_index, expr.operands))
    return isinstance(expr, int | Loop | Size)


def _is_choice(expr: Expr) -> bool:
    """Whether it is a number, or selects among numbers."""
    if isinstance(expr, Call):
        return expr.form == _SELECT and all(map(_is_choice, expr.operands[1:]))
    return isinstance(expr, int | float)


def _either(condition: Expr, yes: Expr, no: Expr) -> Expr:
    """As `select` among truths, of which some may be 0 or 1."""
    if isinstance(yes, int) and isinstance(no, int):
        return yes if yes == no else condition if yes else call(_NOT, condition)
    if isinstance(no, int):
        return call(_OR, call(_NOT, condition), yes) if no else call(_AND, condition, yes)
    if isinstance(yes, int):
        return call(_OR, condition, no) if yes else call(_AND, call(_NOT, condition), no)
    return call(_SELECT, condition, yes, no)


def _for_each_case(
    operands: list[Expr], compute: Callable[..., Expr], join: Callable[..., Expr]
) -> Expr | None:
    """None unless all are numbers, but for one choice."""
    choices = [each for each in operands if isinstance(each, Call)]
    if len(choices) > 1 or not all(map(_is_choice, operands)):
        return None
    if not choices:
        return compute(*operands)
    condition, *sides = choices[0].operands
    cases = ([side if each is choices[0] else each for each in operands] for side in sides)
    return join(condition, *(_for_each_case(case, compute, join) for case in cases))


def _evaluated(expr: Expr) -> Expr:
    """With the casts of a choice, and the arithmetic on floats, done on its numbers."""
    if not isinstance(expr, Call) or expr.form not in (*_CASTS, *_ARITHMETIC):
        return expr
    form, operands = expr.form, [*map(_evaluated, expr.operands)]
    if form in _ARITHMETIC and not any(isinstance(each, float) for each in operands):
        return expr

    def compute(*numbers: float) -> float:
        if form in _CASTS:
            return number_in(_CASTS[form], number_in("f32", *numbers))
        return number_in("f32", _ARITHMETIC[form](*(number_in("f32", n) for n in numbers)))

    result = _for_each_case(operands, compute, lambda *parts: call(_SELECT, *parts))
    return expr if result is None else result


def _reduced_test(form: str, operands: list[Expr]) -> Expr:
    def holds(*numbers: float) -> int:
        return int(bool(_TESTS[form](*numbers)))

    if (result := _for_each_case([*map(_evaluated, operands)], holds, _either)) is not None:
        return result
    tests = [each for each in operands if not isinstance(each, int | float)]
    if len(tests) == 1 and _is_test(test := tests[0]):
        cases = ([truth if each is test else each for each in operands] for truth in (1, 0))
        return _either(test, *(_reduced_test(form, case) for case in cases))
    return Call(form, tuple(operands))


def _reduced(expr: Expr) -> Expr:
    if not isinstance(expr, Call):
        return expr
    form, operands = expr.form, [*map(_reduced, expr.operands)]
    if form in _TESTS:
        return _reduced_test(form, operands)
    if form == "{0}" and not reads_in(expr):
        return operands[0]
    if form == "i32({0})" and _is_index(operands[0]):
        return operands[0]
    if form == _SELECT:
        operands[1:] = map(_evaluated, operands[1:])
    return Call(form, tuple(operands))


def reduce_conditions(lets: Lets) -> None:
    for tensor, body in lets.statements():
        tensor.body = _reduced(body)
