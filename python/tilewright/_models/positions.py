"""Integers that follow from iterators and sizes alone.

The frameworks keep them in i64, and the language computes in i32. Both agree while no value wraps,
so each has a span: its least and its largest value over the ranges of the sizes.
"""

import itertools
import operator
from collections.abc import Callable, Sequence

from tilewright._models.expressions import Index, size
from tilewright._models.graph import Span, Untranslatable, Value, check_type, define
from tilewright._models.sizes import Dim, Shape, Varying

# Half of what i32 holds, since a kernel's range may end a little beyond the model's.
_LIMIT = 1 << 30
# Each is extreme where its operands are, or at 0.
_OPERATIONS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "add_scaled": lambda a, b, scale: a + scale * b,
    "sub_scaled": lambda a, b, scale: a - scale * b,
    "neg": operator.neg,
    "abs": abs,
    "minimum": min,
    "maximum": max,
    "where": lambda condition, a, b: a if condition else b,
}


def _checked(numbers: Sequence[int]) -> Span:
    if max(map(abs, numbers)) > _LIMIT:
        raise Untranslatable("an i64 may not fit in i32")
    return min(numbers), max(numbers)


def integer(number: Dim) -> Index:
    """A sum of sizes is spelled out, since it may be 0 or less, which a kernel's size may not."""
    if isinstance(number, int):
        return number
    span_of(number)
    total: Index = 0
    for factor, part in number.summands or [(1, number)]:
        total = total + size(part) * factor
    return total


def span_of(operand: Value | Varying | float) -> Span:
    if isinstance(operand, Value):
        if operand.span is None and operand.dtype != "bool":
            raise Untranslatable("it computes in i64 on values of an unknown range")
        return operand.span or (0, 1)
    if not isinstance(operand, Varying):
        return _checked([int(operand)])
    if operand.summands:
        terms = [sorted(factor * end for end in span_of(n)) for factor, n in operand.summands]
        return _checked([sum(ends) for ends in zip(*terms, strict=True)])
    if min(operand.values) < 0 or operand.values[0] >= operand.values[1]:
        raise Untranslatable("a dynamic integer has no range of positive values")
    return _checked(operand.values[:2])


def span_after(name: str, operands: Sequence[Value | Varying | float]) -> Span:
    if name not in _OPERATIONS:
        raise Untranslatable(f"it computes {name} in i64")
    extremes = [(low, high, min(max(0, low), high)) for low, high in map(span_of, operands)]
    return _checked([_OPERATIONS[name](*each) for each in itertools.product(*extremes)])


def iota(start: Dim, step: int, dtype: str, shape: Shape) -> Value:
    check_type("its result", dtype, ("i32", "i64"))
    last = step * (span_of(shape[0])[1] - 1)
    return define(
        dtype,
        shape,
        lambda at: at[0] * step + integer(start),
        name="iota",
        is_view=True,
        span=_checked([first + way for first in span_of(start) for way in (0, last)]),
    )
