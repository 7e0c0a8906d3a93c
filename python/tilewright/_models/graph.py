"""The graph that an importer makes of a model. Each value knows how it is defined."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from tilewright._models.expressions import Call, Expr, Index, Loop, Read, nodes_in, reads_in
from tilewright._models.sizes import Dim, Order, Shape, Varying, largest, pairs, product

FLOATS = ("f16", "bf16", "f32")
BYTES_OF = {"i64": 8, "f32": 4, "i32": 4, "f16": 2, "bf16": 2}
BYTES_OF |= dict.fromkeys(("e4m3", "e5m2", "i8", "u8", "bool"), 1)
# The least and the largest value.
Span = tuple[int, int]


class Untranslatable(Exception):  # noqa: N818
    """Why a node stays with the framework."""


class Miss(NamedTuple):
    """A node with a product in it, or a scatter, that stays with the framework."""

    node: str
    reason: str


class Derived(NamedTuple):
    """An extent is `(source + offset) / divisor`, which proves reads to be in bounds.

    It is found from samples, so whoever launches the kernel must see that it still holds.
    """

    extent: Dim
    source: Dim
    offset: int
    divisor: int = 1

    def holds(self) -> bool:
        """At every setting at which there is an element."""
        cases = pairs(self.source, self.extent)
        return all((a + self.offset) // self.divisor == b for a, b in cases if b > 0)


@dataclass(eq=False)
class Statement:
    # For each axis. One of extent 1 has the index 0.
    axes: tuple[Index, ...]
    body: Expr
    # "sum", "amax" or "amin", over the terms.
    reduction: str | None = None
    terms: tuple[Loop, ...] = ()
    derived: Sequence[Derived] = ()


@dataclass(eq=False)
class Reshape:
    """The same elements, in row-major order."""

    of: "Value"


@dataclass(eq=False)
class Preset:
    """An operator that the language cannot say."""

    name: str
    # With sizes as Dim.
    keys: dict[str, Any]
    # Its kernel's arguments. The first output holds the result.
    inputs: Sequence["Value"]
    outputs: Sequence["Value"]
    sizes: Sequence[Varying]


@dataclass(eq=False)
class Opaque:
    """An input of the model, or what only the framework can compute."""

    inputs: Sequence["Value"] = ()
    # Whether the framework computes it in one kernel with its elementwise neighbours.
    is_fusible: bool = False
    # Whether the framework takes the inputs in any layout at no cost.
    takes_any_layout: bool = False


@dataclass(eq=False)
class Product:
    """What a sum of products asks of its region."""

    allow: Sequence[str] = ()
    # The best order for the sums.
    order: Order | None = None
    # A convolution takes its operands in any order, but some best in these.
    has_window: bool = False
    operand_orders: dict["Value", Order] = field(default_factory=dict)
    # Whether the framework generates its code, where for others it calls a library.
    is_generated: bool = False


class Linear(NamedTuple):
    """The operands of a matrix product, with a bias for each column or none."""

    a: "Value"
    b: "Value"
    bias: "Value | None"
    allow: Sequence[str]


class BitField(NamedTuple):
    """An integer that is `count` bits of each `word`, with `zeros` more below them."""

    word: "Value"
    first: int
    count: int  # type: ignore[assignment]
    # A formula that is added to `first`.
    shifts: "Value | None" = None
    zeros: int = 0
    # Whether copies of the last bit stand above them, or else other bits that are not known.
    is_signed: bool = False
    is_open: bool = False


@dataclass(eq=False, repr=False)
class Value:
    # Our name for it, or else the framework's.
    dtype: str
    # None where inference has failed.
    shape: Shape | None
    definition: Statement | Reshape | Preset | Opaque = field(default_factory=Opaque)
    # That of the operator, for the program's text.
    name: str = "x"
    # What the model calls its node, for messages.
    node: str = ""
    # The importer's own object. None within an operator, where no region can begin or end.
    source: Any = None
    # The framework's, in elements, and whether we have to keep them.
    strides: Shape | None = None
    is_pinned: bool = False
    # Whether it is an input that is the same at every call, and that we may lay out as we like.
    is_constant: bool = False
    # A view or a formula is spelled out by each reader, and never stored.
    is_view: bool = False
    view_depth: int = 0
    # Of a formula of integers, if it is known and i32 holds it.
    span: Span | None = None
    # Of what is unpacked from the bits of other integers: its least and its largest value, and
    # which bits it is, if nothing more has been done to them.
    bounds: Span | None = None
    bits: BitField | None = None
    # What its node reads, and its definition has no need of.
    skipped: Sequence["Value"] = ()
    # Whether a float may stay in f32 while it is not stored.
    may_widen: bool = False
    # Whether an element takes a division or a special function.
    is_costly: bool = False
    product: Product | None = None
    # Whether it is the first product of an operator that can only be a chain, as attention is.
    starts_chain: bool = False
    linear: Linear | None = None
    # What several operators may compute of it, by a description.
    shared: dict[object, "Value"] = field(default_factory=dict)
    why_no_shape: str = "it depends on the data"
    # Rises along the dataflow.
    position: int = field(default_factory=itertools.count().__next__)

    @property
    def extents(self) -> Shape:
        if self.shape is None:
            raise Untranslatable(f"a shape is unknown: {self.why_no_shape}")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.extents)

    @property
    def elements(self) -> Dim:
        return product(self.extents)

    @property
    def constant(self) -> float | None:
        """Its one value, if it is filled with a number."""
        body = self.definition.body if isinstance(self.definition, Statement) else None
        return body if isinstance(body, int | float) else None

    @property
    def term_count(self) -> Dim:
        terms = self.definition.terms if isinstance(self.definition, Statement) else ()
        return product(term.extent for term in terms)

    @property
    def is_reduction(self) -> bool:
        return isinstance(self.definition, Statement) and self.definition.reduction is not None

    @property
    def is_map(self) -> bool:
        """Whether each element is an expression of a few elements of other tensors."""
        return isinstance(self.definition, Statement) and not (self.is_reduction or self.product)

    @property
    def is_formula(self) -> bool:
        """Whether it is spelled out from numbers, sizes and iterators alone, as a constant is."""
        return self.is_view and not self.operands

    @cached_property
    def spelled_nodes(self) -> int:
        """About how large a formula is, once it is spelled out."""
        if not isinstance(self.definition, Statement):
            return sum(each.spelled_nodes for each in self.inputs)
        body = self.definition.body
        calls = sum(isinstance(node, Call) for node in nodes_in(body))
        return max(1, calls + sum(read.tensor.spelled_nodes for read in reads_in(body)))

    @cached_property
    def inputs(self) -> list["Value"]:
        """What its definition names."""
        match self.definition:
            case Statement(body=body):
                return list(dict.fromkeys(read.tensor for read in reads_in(body)))
            case Reshape(of=of):
                return [of]
            case other:
                return list(other.inputs)

    @cached_property
    def operands(self) -> list["Value"]:
        """Its inputs, with each view replaced by what it shows."""
        return list(dict.fromkeys(base for each in self.inputs for base in each.bases))

    @cached_property
    def tables(self) -> set["Value"]:
        """The operands whose elements it takes as indices."""
        body = self.definition.body if isinstance(self.definition, Statement) else 0
        indices = (index for read in reads_in(body) for index in read.indices)
        return {base for index in indices for read in reads_in(index) for base in read.tensor.bases}

    @property
    def bases(self) -> list["Value"]:
        return self.operands if self.is_view else [self]

    def at(self, *indices: Index, fill: float | None = None) -> Read:
        if self.dtype not in BYTES_OF:
            raise Untranslatable(f"an operand is {self.dtype}, which the language lacks")
        if len(indices) != self.rank:
            raise Untranslatable(f"an operand has {self.rank} axes, and not {len(indices)}")
        check_not_empty(self.extents)
        return Read(self, indices, fill)

    def broadcast_at(self, indices: Sequence[Index], shape: Shape) -> Read:
        """As NumPy aligns it with a tensor of that shape."""
        pairs = list(zip(self.extents[::-1], shape[::-1], indices[::-1], strict=False))
        if self.rank > len(shape) or any(own not in (1, other) for own, other, _ in pairs):
            raise Untranslatable(f"the shape {list(self.extents)} does not fit {list(shape)}")
        return self.at(*(0 if own == 1 else index for own, _, index in pairs[::-1]))


def check_not_empty(shape: Shape) -> None:
    if any(largest(extent) <= 0 for extent in shape):
        raise Untranslatable("a tensor is empty")


def check_type(what: str, dtype: str, types: Sequence[str]) -> None:
    if dtype not in types:
        raise Untranslatable(f"{what} is {dtype}, and must be one of {', '.join(types)}")


def _indices(shape: Sequence[Dim]) -> list[Index]:
    check_not_empty(tuple(shape))
    return [0 if extent == 1 else Loop(extent) for extent in shape]


def define(
    dtype: str,
    shape: Sequence[Dim],
    body: Callable[[list[Index]], Expr],
    derived: Sequence[Derived] = (),
    **facts: Any,
) -> Value:
    """A tensor by its value at each index. `facts` are the Value's."""
    check_type("its result", dtype, list(BYTES_OF))
    axes = _indices(shape)
    return Value(dtype, tuple(shape), Statement(tuple(axes), body(axes), derived=derived), **facts)


def define_reduction(
    reduction: str,
    dtype: str,
    shape: Sequence[Dim],
    over: Sequence[Dim],
    term: Callable[[list[Index], list[Index]], Expr],
    derived: Sequence[Derived] = (),
    **facts: Any,
) -> Value:
    """`term` takes the result's indices, and those of the extents that it is reduced `over`."""
    axes, steps = _indices(shape), _indices(over)
    terms = tuple(step for step in steps if isinstance(step, Loop))
    statement = Statement(
        tuple(axes), term(axes, steps), reduction if terms else None, terms, derived
    )
    return Value(dtype, tuple(shape), statement, **facts)


def in_order(values: Iterable[Value]) -> list[Value]:
    return sorted(values, key=lambda value: value.position)


def ancestors(values: Iterable[Value], enters: Callable[[Value], bool]) -> set[Value]:
    """Those that are reached from `values` through operands, with no step that `enters` refuses."""
    found: set[Value] = set()
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if value not in found and enters(value):
            found.add(value)
            waiting += value.operands
    return found


class Graph:
    """What the `sinks` need: the model's outputs, and the nodes that have other effects."""

    def __init__(
        self, sinks: Iterable[Value], misses: Sequence[Miss], *, has_framework: bool = True
    ) -> None:
        self.misses = list(misses)
        # With none, every statement needs a region, and the ranges of the sizes are exact.
        self.has_framework = has_framework
        # No view is among them.
        self.values = in_order(ancestors(sinks, lambda _: True))
        self.readers: dict[Value, list[Value]] = {value: [] for value in self.values}
        for value in self.values:
            for operand in value.operands:
                self.readers[operand].append(value)
        self.tables = {table for value in self.values for table in value.tables}
