"""Shifts and masks of integers, with which a model unpacks its weights.

The language has only `bits`. So each result remembers which bits of which word it holds, and the
next shift, mask or concatenation reads that word again. Small integers wrap in the frameworks and
saturate in the language, so casts and sums of such results are taken only within known bounds.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from tilewright._models import views
from tilewright._models.elementwise import Operand
from tilewright._models.expressions import Call, Expr, Index, Loop, Node, Read, call, rewritten
from tilewright._models.graph import (
    BitField,
    Opaque,
    Reshape,
    Span,
    Statement,
    Untranslatable,
    Value,
    check_type,
    define,
)
from tilewright._models.sizes import Shape

_WIDTHS = {"u8": 8, "i8": 8, "i32": 32}
# The forms of a formula that an index has too.
_INDEX_FORMS = ("{0}", "({0} + {1})", "({0} - {1})", "({0} * {1})", "{0} * {1}")


def _values_of(count: int, is_signed: bool) -> Span:
    least = -(1 << (count - 1)) if is_signed else 0
    return least, least + (1 << count) - 1


def _field_of(x: Operand, dtype: str) -> BitField:
    if not isinstance(x, Value) or x.dtype != dtype:
        raise Untranslatable("it shifts or masks what is no tensor of its result's type")
    check_type("an operand of a shift or a mask", dtype, list(_WIDTHS))
    return x.bits or BitField(x, 0, _WIDTHS[dtype], is_signed=dtype != "u8")


def _as_index(formula: Value, at: Sequence[Index]) -> Index:
    """Its element there, if that is a sum of multiples of the indices."""
    definition = formula.definition
    if isinstance(definition, Reshape):
        own = [(n, index) for n, index in zip(formula.extents, at, strict=True) if n != 1]
        if [n for n, _ in own] == [n for n in definition.of.extents if n != 1]:
            inner = (0 if n == 1 else own.pop(0)[1] for n in definition.of.extents)
            return _as_index(definition.of, [*inner])
    if not isinstance(definition, Statement):
        raise Untranslatable("its shifts are not evenly spaced")
    places = dict(zip(definition.axes, at, strict=True))

    def spelled(node: Node) -> Expr | None:
        if isinstance(node, Read) and node.fill is None:
            return _as_index(node.tensor, [rewritten(each, places.get) for each in node.indices])
        if isinstance(node, Loop):
            return places[node]
        if isinstance(node, Call) and node.form in _INDEX_FORMS:
            return None
        raise Untranslatable("its shifts are not evenly spaced")

    index: Index = rewritten(definition.body, spelled)
    return index


def _value_of(field: BitField, dtype: str, shape: Shape, skipped: Sequence[Value]) -> Value:
    if field.count < 1:
        raise Untranslatable("it leaves none of its operand's bits")
    if field.is_open:
        return Value(dtype, shape, Opaque(skipped, is_fusible=True), bits=field)

    def body(at: list[Index]) -> Expr:
        first: Index = field.first
        if field.shifts:
            first = _as_index(field.shifts, field.shifts.broadcast_at(at, shape).indices) + first
        word = field.word.broadcast_at(at, shape)
        return _spelled(field, word, first)

    return define(dtype, shape, body, name="bits", bits=field, **_facts(field, skipped))


def _spelled(field: BitField, word: Read, first: Index) -> Expr:
    value = call("bits({0}, {1}, {2})", word, first, field.count)
    if field.is_signed:
        half = 1 << (field.count - 1)
        value = call("(bits({0} + {1}, 0, {2}) - {1})", value, half, field.count)
    return call("({0} * {1})", value, 1 << field.zeros) if field.zeros else value


def _facts(field: BitField, skipped: Sequence[Value]) -> dict[str, Any]:
    least, most = _values_of(field.count, field.is_signed)
    if most - least >= 1 << 30:
        raise Untranslatable("it keeps over 30 bits")
    return {"bounds": (least << field.zeros, most << field.zeros), "skipped": skipped}


def _moved_down(field: BitField, places: int) -> BitField:
    lost = max(0, places - field.zeros)
    return field._replace(
        first=field.first + lost, count=field.count - lost, zeros=field.zeros + lost - places
    )


def _number(operand: Operand) -> int | None:
    number = operand.constant if isinstance(operand, Value) else operand
    return number if isinstance(number, int) and number >= 0 else None


def _tensors(operands: Sequence[Operand]) -> list[Value]:
    return [each for each in operands if isinstance(each, Value)]


def shift_right(x: Operand, places: Operand, dtype: str, shape: Shape) -> Value:
    """By a number, or by a formula of positions. The latter is ours only once it is masked."""
    field = _field_of(x, dtype)
    if (number := _number(places)) is not None:
        return _value_of(_moved_down(field, number), dtype, shape, _tensors([x, places]))
    if not isinstance(places, Value) or not places.span or places.span[0] < 0:
        raise Untranslatable("its shifts are data")
    if field.shifts or field.zeros:
        raise Untranslatable("it shifts by positions what is shifted already")
    field = field._replace(shifts=places, count=field.count - places.span[1], is_open=True)
    return _value_of(field, dtype, shape, _tensors([x, places]))


def shift_left(x: Operand, places: Operand, dtype: str, shape: Shape) -> Value:
    field = _field_of(x, dtype)
    if (number := _number(places)) is None:
        raise Untranslatable("it shifts to the left by a tensor")
    field = field._replace(zeros=field.zeros + number)
    if field.count >= (room := _WIDTHS[dtype] - field.zeros):
        field = field._replace(count=room, is_signed=dtype != "u8", is_open=False)
    return _value_of(field, dtype, shape, _tensors([x, places]))


def mask(x: Operand, kept: Operand, dtype: str, shape: Shape) -> Value:
    """A bitwise `and` with a number whose ones are neighbours."""
    x, kept = (kept, x) if _number(kept) is None else (x, kept)
    number = _number(kept) or 0
    zeros = (number & -number).bit_length() - 1
    if number == 0 or (number >> zeros).bit_length() != number.bit_count():
        raise Untranslatable("its mask is no run of ones")
    field = _moved_down(_field_of(x, dtype), zeros)
    count = number.bit_count() - field.zeros
    if count > field.count and (field.is_signed or field.is_open):
        raise Untranslatable("its mask keeps copies of a sign")
    field = BitField(
        field.word, field.first, min(count, field.count), field.shifts, field.zeros + zeros
    )
    return _value_of(field, dtype, shape, _tensors([x, kept]))


def bounds_of(x: Operand) -> Span | None:
    if not isinstance(x, Value):
        return (x, x) if isinstance(x, int) else None
    match x.definition:
        case Reshape(of=of) | Statement(body=Read(tensor=of, fill=None)) if x.is_view:
            return bounds_of(of)
    return x.bounds


def _holds(dtype: str, bounds: Span) -> bool:
    least, most = _values_of(_WIDTHS.get(dtype, 1), dtype != "u8")
    return dtype in _WIDTHS and least <= bounds[0] and bounds[1] <= most


def cast(x: Value, dtype: str) -> Value | None:
    """To an integer type that is known to hold it; else None."""
    if not (bounds := bounds_of(x)) or not _holds(dtype, bounds):
        return None
    return define(dtype, x.extents, lambda at: call("{0}", x.at(*at)), name="cast", bounds=bounds)


def shifted(name: str, a: Operand, b: Operand, dtype: str, shape: Shape) -> Value | None:
    """An "add" or a "sub" that is known not to wrap, as of a zero point; else None."""
    first, second = bounds_of(a), bounds_of(b)
    if not first or not second or not _tensors([a, b]):
        return None
    sign, (low, high) = ("+", second) if name == "add" else ("-", (-second[1], -second[0]))
    if not _holds(dtype, bounds := (first[0] + low, first[1] + high)):
        return None

    def body(at: list[Index]) -> Expr:
        terms = (
            each.broadcast_at(at, shape) if isinstance(each, Value) else each for each in (a, b)
        )
        return call(f"({{0}} {sign} {{1}})", *terms)  # type: ignore[arg-type]

    return define(dtype, shape, body, name=name, bounds=bounds)


def _field_within(part: Value) -> BitField | None:
    """The field that the part is but for reshapes and exact casts, at one place of each word."""
    if part.bits:
        is_plain = not part.bits.shifts and part.bits.word.shape == part.shape
        return part.bits if is_plain and not part.bits.is_open else None
    match part.definition:
        case Reshape(of=of):
            return _field_within(of)
        case Statement(body=Call(form="{0}", operands=(Read(tensor=of),))):
            field = _field_within(of)
            # Every float of 16 bits or more holds 8 of them.
            is_exact = part.bounds or (
                field and field.count <= 8 and part.dtype[-2:] in ("16", "32")
            )
            return field if is_exact else None
    return None


def concatenate(parts: Sequence[Value], axis: int, shape: Shape) -> Value | None:
    """Of evenly spaced fields of the same words, as a stack of their halves is; else None."""
    fields = [*filter(None, map(_field_within, parts))]
    length = parts[0].extents[axis]
    steps = {b.first - a.first for a, b in pairwise(fields)}
    are_alike = (
        len({field._replace(first=0) for field in fields}) == 1
        and len({(part.dtype, part.shape) for part in parts}) == 1
    )
    if len(fields) != len(parts) or len(steps) != 1 or not are_alike or not isinstance(length, int):
        return None
    field, (step,) = fields[0], steps
    words = views.reshape(field.word, parts[0].extents)

    def body(at: list[Index]) -> Expr:
        within = [*at]
        within[axis] = at[axis] % length
        return _spelled(field, words.at(*within), at[axis] // length * step + field.first)

    facts = _facts(field, parts)
    return define(parts[0].dtype, shape, body, name="bits", **facts)
