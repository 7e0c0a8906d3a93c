"""Exact sizes: polynomials in a model's symbolic dimensions, and in their quotients and minima.

Equal polynomials have one form, so sizes that are always equal compare equal. Arithmetic whose
result cannot vary gives an int.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from tilewright._models.graph import Untranslatable
from tilewright._models.sizes import Dim, Varying

# At how many settings of the symbols a `Varying` has values.
SETTINGS = 4


@dataclass(frozen=True, order=True)
class Atom:
    """A symbol, a quotient or a minimum. Its text identifies it."""

    text: str
    low: int = field(compare=False)
    high: int = field(compare=False)
    # Gives its value, from a function that gives each symbol's.
    compute: Callable[[Callable[["Atom"], Any]], Any] | None = field(default=None, compare=False)
    # A symbol's value at each setting.
    samples: tuple[int, ...] = field(default=(), compare=False)


Monomial = tuple[Atom, ...]


@dataclass(frozen=True)
class Formula:
    # Sorted, each with its coefficient. One at least has an atom.
    terms: tuple[tuple[Monomial, int], ...]

    # `sizes` asks these of a formula, by SymPy's names.
    is_number = False
    is_integer = True

    def __add__(self, other: "Size") -> "Size":
        terms = Counter(dict(self.terms))
        terms.update(_terms(other))
        return _of(terms)

    def __mul__(self, other: "Size") -> "Size":
        terms: Counter[Monomial] = Counter()
        for first, a in self.terms:
            for second, b in _terms(other).items():
                terms[tuple(sorted(first + second))] += a * b
        return _of(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Size":
        return self * -1

    def __sub__(self, other: "Size") -> "Size":
        return self + -other

    def __rsub__(self, other: int) -> "Size":
        return -self + other

    def __floordiv__(self, other: "Size") -> "Size":
        return _floor(self, other)

    def __rfloordiv__(self, other: int) -> "Size":
        return _floor(other, self)

    def __truediv__(self, other: "Size") -> Any:
        whole = _whole_quotient(self, other)
        return _FRACTION if whole is None else whole

    def __rtruediv__(self, other: int) -> Any:
        return _FRACTION

    def __repr__(self) -> str:
        def text(atoms: Monomial, factor: int) -> str:
            return " * ".join([str(factor)] * (factor != 1 or not atoms) + [a.text for a in atoms])

        return " + ".join(text(*term) for term in self.terms[::-1]).replace("+ -", "- ")

    @property
    def symbol(self) -> Atom | None:
        """If it is just one."""
        (atoms, factor), *others = self.terms
        is_bare = not others and factor == len(atoms) == 1 and atoms[0].compute is None
        return atoms[0] if is_bare else None

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """It lies within these, though it may not reach them."""
        low = high = 0
        for atoms, factor in self.terms:
            ends = [factor]
            for atom in atoms:
                ends = [end * each for end in ends for each in (atom.low, atom.high)]
            low, high = low + min(ends), high + max(ends)
        return low, high


Size = int | Formula
Sizes = tuple[Size, ...]
_FRACTION = SimpleNamespace(is_number=False, is_integer=False)


def _terms(size: Size) -> dict[Monomial, int]:
    return dict(size.terms) if isinstance(size, Formula) else {(): int(size)}


def _of(terms: Mapping[Monomial, int]) -> Size:
    kept = sorted(term for term in terms.items() if term[1])
    return Formula(tuple(kept)) if any(atoms for atoms, _ in kept) else terms.get((), 0)


def _of_atom(atom: Atom) -> Size:
    return atom.low if atom.low == atom.high else Formula((((atom,), 1),))


def symbol(name: str, samples: tuple[int, ...]) -> Size:
    """Its first two samples are the ends of its range."""
    return _of_atom(Atom(name, samples[0], samples[1], samples=samples))


def bounds(size: Size) -> tuple[int, int]:
    return size.bounds if isinstance(size, Formula) else (size, size)


def evaluate(size: Size, value_of: Callable[[Atom], Any]) -> Any:
    """`value_of` gives each symbol a number, or another size."""
    return sum(
        math.prod((a.compute(value_of) if a.compute else value_of(a) for a in atoms), start=factor)
        for atoms, factor in _terms(size).items()
    )


def linear_symbols(size: Size) -> dict[str, Size]:
    """For each symbol that is one whole term and in no other, its value where `size` is 0."""
    terms, solutions = _terms(size), {}
    for atoms, factor in terms.items():
        if len(atoms) == 1 and abs(factor) == 1 and atoms[0].compute is None:
            rest, seen = _of({**terms, atoms: 0}), list[Atom]()
            evaluate(rest, lambda atom, seen=seen: seen.append(atom) or 1)  # type: ignore[misc]
            if atoms[0] not in seen:
                solutions[atoms[0].text] = rest * -factor
    return solutions


def _whole_quotient(a: Size, b: Size) -> Size | None:
    """Long division, by the terms of the highest degree."""

    def leading(size: Size) -> tuple[Monomial, int]:
        return max(_terms(size).items(), key=lambda term: (len(term[0]), term[0][::-1]))

    divisor_atoms, divisor = leading(b)
    result: Size = 0
    while a != 0:
        atoms, factor = leading(a)
        if factor % divisor or Counter(divisor_atoms) - Counter(atoms):
            return None
        rest = tuple(sorted((Counter(atoms) - Counter(divisor_atoms)).elements()))
        step = _of({rest: factor // divisor})
        result, a = result + step, a - step * b
    return result


def _floor(a: Size, b: Size) -> Size:
    if (whole := _whole_quotient(a, b)) is not None:
        return whole
    if not isinstance(b, int) or b < 0:
        raise Untranslatable(f"it divides the size {a} by {b}")
    # Whole multiples leave the quotient, which gives equal ones the same form.
    outside = _of({atoms: factor // b for atoms, factor in _terms(a).items()})
    inside = a - outside * b
    low, high = (end // b for end in bounds(inside))
    atom = Atom(f"(({inside}) / {b})", low, high, lambda of: evaluate(inside, of) // b)
    return outside + _of_atom(atom)


def minimum(a: Size, b: Size) -> Size:
    low, high = bounds(a - b)
    if high <= 0 or low >= 0:
        return a if high <= 0 else b
    low, high = map(min, bounds(a), bounds(b))
    text = "min({}, {})".format(*sorted(map(str, (a, b))))
    return _of_atom(Atom(text, low, high, lambda of: minimum(evaluate(a, of), evaluate(b, of))))


def maximum(a: Size, b: Size) -> Size:
    return -minimum(-a, -b)


def is_less(a: Size, b: Size) -> bool:
    """Raises Untranslatable unless the answer is the same throughout the ranges."""
    low, high = bounds(a - b)
    if low < 0 <= high:
        raise Untranslatable(f"whether {a} is less than {b} changes within the ranges")
    return high < 0


def _samples(size: Size) -> tuple[int, ...]:
    return tuple(evaluate(size, lambda atom, at=at: atom.samples[at]) for at in range(SETTINGS))  # type: ignore[misc]


def as_extent(size: Size) -> Dim:
    """As the shared table takes it. A kernel's range is from its first value to its second."""
    if (low := bounds(size)[0]) < 0:
        raise Untranslatable(f"the extent {size} may be as low as {low}")
    if isinstance(size, int):
        return size
    if (values := _samples(size))[:2] != size.bounds:
        raise Untranslatable(f"the extent {size} does not rise steadily with the dimensions")
    return Varying(values, size)


def as_number(size: Size) -> Dim:
    """As `positions` takes it. Unlike an extent, it may fall, and be negative."""
    if isinstance(size, int):
        return size
    summands = tuple((factor, as_extent(_of({atoms: 1}))) for atoms, factor in size.terms)
    return Varying(_samples(size), size, summands)
