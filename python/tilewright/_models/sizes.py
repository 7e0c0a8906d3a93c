"""Sizes that may depend on a model's symbolic dimensions."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Varying:
    """A size, as its values at a few settings of the symbols.

    The first setting has every symbol at its least, and the second at its largest. An importer may
    add more. Two sizes are the same if they are at every setting, and their formulas agree.
    """

    values: tuple[int, ...]
    # An expression of the symbols, where the importer has one: SymPy's, or one that acts like it.
    formula: Any = None
    # If that is a sum or a multiple, its sizes, each after its factor.
    summands: tuple[tuple[int, "Dim"], ...] = field(default=(), compare=False)

    def __mul__(self, other: "Dim") -> "Dim":
        return _combine(operator.mul, operator.mul, self, other)

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"{self.values[0]}..{self.values[1]}"


Dim = int | Varying
Shape = tuple[Dim, ...]
# A tensor's axes as they are stored, outermost first.
Order = tuple[int, ...]


def dim_of(values: Iterable[int], formula: Any = None) -> Dim:
    values = tuple(values)
    is_fixed = len(set(values)) == 1 if isinstance(formula, int | None) else formula.is_number
    return values[0] if is_fixed else Varying(values, formula)


def value_at(size: Dim, setting: int) -> int:
    return size.values[setting] if isinstance(size, Varying) else size


def largest(size: Dim) -> int:
    return value_at(size, 1)


def pairs(a: Dim, b: Dim) -> list[tuple[int, int]]:
    """Their values at each setting."""
    settings = max((len(size.values) for size in (a, b) if isinstance(size, Varying)), default=1)
    return [(value_at(a, at), value_at(b, at)) for at in range(settings)]


def _combine(
    on_values: Callable[[int, int], int], on_formulas: Callable[[Any, Any], Any], a: Dim, b: Dim
) -> Dim:
    formulas = [size.formula if isinstance(size, Varying) else size for size in (a, b)]
    is_symbolic = None not in formulas and not (isinstance(a, int) and isinstance(b, int))
    formula = on_formulas(*formulas) if is_symbolic else None
    return dim_of((on_values(*pair) for pair in pairs(a, b)), formula)


def quotient(a: Dim, b: Dim) -> Dim | None:
    """None unless it is whole for all values of the symbols."""
    if isinstance(a, Varying) and a == b:  # It may be 0 at a setting.
        return 1
    if any(y <= 0 or x % y for x, y in pairs(a, b)):
        return None
    result = _combine(operator.floordiv, operator.truediv, a, b)
    formula = getattr(result, "formula", None)
    return result if formula is None or formula.is_integer else None


def product(sizes: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for size in sizes:
        result = result * size
    return result


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """By default, row-major."""
    order = list(range(len(shape)) if order is None else order)
    inner = {axis: order[place + 1 :] for place, axis in enumerate(order)}
    return tuple(product(shape[each] for each in inner[axis]) for axis in range(len(shape)))


def order_of(strides: Sequence[Dim]) -> Order:
    """An axis that is broadcast comes first."""
    return tuple(sorted(range(len(strides)), key=lambda a: -(largest(strides[a]) or math.inf)))
