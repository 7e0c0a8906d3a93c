"""The right-hand side of a statement, as a tree that prints in the expression language."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright._models.sizes import Dim, Varying


class Node:
    """Its operators are for indices: they drop what is neutral, which is wrong for a float."""

    def __add__(self, other: "Index") -> "Index":
        if isinstance(other, int) and other <= 0:
            return Call("({0} - {1})", (self, -other)) if other else self
        return Call("({0} + {1})", (self, other))

    def __radd__(self, other: int) -> "Index":
        return self + other

    def __sub__(self, other: "Index") -> "Index":
        return self + -other if isinstance(other, int) else Call("({0} - {1})", (self, other))

    def __rsub__(self, other: int) -> "Index":
        return Call("({0} - {1})", (other, self))

    def __mul__(self, other: int) -> "Index":
        return 0 if other == 0 else self if other == 1 else Call("{0} * {1}", (other, self))

    def __floordiv__(self, other: int) -> "Index":
        return self if other == 1 else Call("({0} / {1})", (self, other))

    def __mod__(self, other: int) -> "Index":
        return 0 if other == 1 else Call("({0} % {1})", (self, other))


Index = Node | int
Expr = Node | int | float


@dataclass(frozen=True, eq=False)
class Call(Node):
    # Its text, with {0} for the first operand.
    form: str
    operands: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Loop(Node):
    """An iterator."""

    extent: Dim


@dataclass(frozen=True, eq=False)
class Size(Node):
    dim: Varying


@dataclass(frozen=True, eq=False)
class Read(Node):
    tensor: Any
    indices: tuple[Index, ...]
    # Its value outside the tensor. None if it stays inside.
    fill: float | None = None


def call(form: str, *operands: Expr) -> Call:
    return Call(form, operands)


def all_of(conditions: Sequence[Expr]) -> Call:
    return call(" and ".join(f"{{{n}}}" for n in range(len(conditions))), *conditions)


def size(dim: Dim) -> Index:
    return dim if isinstance(dim, int) else Size(dim)


def nodes_in(expr: Expr) -> Iterator[Expr]:
    """Each as often as it is printed, from left to right."""
    yield expr
    if isinstance(expr, Call):
        for place, operand in enumerate(expr.operands):
            for _ in range(expr.form.count(f"{{{place}}}")):
                yield from nodes_in(operand)
    elif isinstance(expr, Read):
        for index in expr.indices:
            yield from nodes_in(index)


def reads_in(expr: Expr) -> list[Read]:
    return [node for node in nodes_in(expr) if isinstance(node, Read)]


def is_copy(body: Expr | None) -> bool:
    """Whether a statement only converts what it reads."""
    return isinstance(body, Call) and body.form == "{0}" and isinstance(body.operands[0], Read)


def rewritten(expr: Any, replace: Callable[[Node], Expr | None]) -> Any:
    """From the root down. What `replace` gives is not looked into, and None leaves a node."""
    if not isinstance(expr, Node):
        return expr
    if (replacement := replace(expr)) is not None:
        return replacement
    if isinstance(expr, Call):
        return Call(expr.form, tuple(rewritten(each, replace) for each in expr.operands))
    if isinstance(expr, Read):
        indices = tuple(rewritten(each, replace) for each in expr.indices)
        return Read(expr.tensor, indices, expr.fill)
    return expr


def shifted_loop(index: Index) -> Index | None:
    """The iterator of an index that only adds a number to one; 0 for a number; else None."""
    match index:
        case Call(form="({0} + {1})" | "({0} - {1})", operands=(Node() as inner, int())):
            return shifted_loop(inner)
        case Loop():
            return index
    return 0 if isinstance(index, int) else None


def spelling(index: Expr) -> object:
    """Equal for two indices that are made in the same way of the same iterators."""
    return (index.form, *map(spelling, index.operands)) if isinstance(index, Call) else index


def literal(number: float) -> str:
    return f"({number!r})" if number < 0 or repr(number) == "-0.0" else repr(number)
