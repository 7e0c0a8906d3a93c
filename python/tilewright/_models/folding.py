"""Folds views, and steps that are read once, into their readers."""

from collections import Counter
from dataclasses import replace

from tilewright._models.expressions import (
    Call,
    Expr,
    Index,
    Loop,
    Node,
    Read,
    call,
    is_copy,
    nodes_in,
    reads_in,
    rewritten,
    shifted_loop,
    spelling,
)
from tilewright._models.factors import Factor
from tilewright._models.lets import Lets, Tensor
from tilewright._models.sizes import product

# A step that is folded into its reader has at most so many nodes, which bounds the depth.
_MOST_NODES = 48


def fold(lets: Lets) -> None:
    uses = Counter(read.tensor for _, body in lets.statements() for read in reads_in(body))
    # Whoever reads a view or a copy reads what it shows.
    for tensor, body in reversed(lets.statements()):
        is_folded = tensor.dtype == "f32" and is_copy(body) and tensor not in lets.outputs
        if tensor.value.is_view or is_folded:
            for read in reads_in(body):
                uses[read.tensor] += uses[tensor] - 1
    for tensor, body in lets.statements():
        tensor.body = _folded(lets, tensor, body, uses)
        _take_over_reduction(lets, tensor, uses)
    _drop_unread(lets)
    if not lets.is_chain:
        _follow_slices(lets)


def _drop_unread(lets: Lets) -> None:
    needed = set(lets.outputs)
    for tensor, body in reversed(lets.statements()):
        if tensor in needed:
            needed.update(read.tensor for read in reads_in(body))
    lets.tensors = [each for each in lets.tensors if each in needed]


def _folded(lets: Lets, reader: Tensor, body: Expr, uses: Counter[Tensor]) -> Expr:
    def substitute(read: Node) -> Expr | None:
        if not isinstance(read, Read) or (source := read.tensor).body is None:
            return None
        if source.reduction or source.value.product or source in lets.outputs:
            return None
        indices = dict(zip(source.loops, read.indices, strict=True))
        inner: Expr = rewritten(source.body, indices.get)
        # An index's quotient rounds down, and a value's does not.
        is_positional = _has_loose_loops(source.body)
        would_divide = is_positional and any(map(_has_quotient, read.indices))
        if source.value.is_view:
            # A product's factors stay reads, which is how the rules know one.
            if would_divide or (is_positional and reader.value.product):
                return None
            shown: Expr | None = rewritten(_padded(source, inner, read.fill), substitute)
            return shown
        if source.dtype == "f32" and is_copy(inner) and read.fill is None:
            return _converted(inner, "f32") if reader.value.product is None else None
        if lets.is_chain and is_copy(inner) and read.fill is None:
            copied = _converted(inner, source.dtype)
            if isinstance(copied, Read):
                return copied
        is_small = sum(1 for _ in nodes_in(inner)) <= _MOST_NODES
        is_read_once = uses[source] == 1 and not reader.reduction and not reader.value.is_view
        if not (is_small and is_read_once) or would_divide or read.fill is not None:
            return None
        return _converted(inner, source.dtype)

    result: Expr = rewritten(body, substitute)
    return result


def _take_over_reduction(lets: Lets, tensor: Tensor, uses: Counter[Tensor]) -> None:
    """An output that only rounds a reduction's results is that reduction."""
    if tensor not in lets.outputs or tensor.reduction or not is_copy(tensor.body):
        return
    read = reads_in(tensor.body or 0)[0]
    source = read.tensor
    is_whole = [source.factors[i] for i in range(len(read.indices))] == [
        lets.factor_of.get(index) for index in read.indices
    ]
    is_each_once = Counter(read.indices) == Counter(tensor.loops)
    is_own = uses[source] == 1 and source not in lets.outputs
    if source.reduction and is_whole and is_each_once and is_own and read.fill is None:
        indices = dict(zip(source.loops, read.indices, strict=True))
        tensor.body = rewritten(source.body, indices.get)
        tensor.reduction, tensor.terms = source.reduction, source.terms


def _follow_slices(lets: Lets) -> None:
    """Computes a product's sums, and the steps after them, only for each box that is read.

    The halves of a gated layer so become two products, which are read at the same element.
    """
    if len(lets.outputs) > 1 or any(t.reduction and not t.value.product for t in lets.tensors):
        return
    epilogue: set[Tensor] = set()
    for tensor, body in lets.statements():
        if tensor.value.product or any(read.tensor in epilogue for read in reads_in(body)):
            epilogue.add(tensor)
    (output,) = lets.outputs
    boxes: dict[object, Tensor] = {}

    def follow(read: Node) -> Expr | None:
        if not isinstance(read, Read) or (source := read.tensor) not in epilogue:
            return None
        if {*map(shifted_loop, read.indices), 0} != {*output.loops, 0} or read.fill is not None:
            return None
        if (key := (source, *map(spelling, read.indices))) not in boxes:
            body = rewritten(source.body, dict(zip(source.loops, read.indices, strict=True)).get)
            box = replace(source, factors=output.factors, loops=output.loops)
            box.body = body if source.reduction else rewritten(body, follow)
            boxes[key] = box
        return Read(boxes[key], tuple(output.loops))

    size = product(factor.extent for factor in output.factors)
    if not output.reduction and any(product(f.extent for f in t.factors) != size for t in epilogue):
        output.body = rewritten(output.body, follow)
        lets.tensors[-1:-1] = boxes.values()
        _drop_unread(lets)


def _has_loose_loops(body: Expr) -> bool:
    """Whether an iterator is used as a value."""
    bare = rewritten(body, lambda node: 0 if isinstance(node, Read) else None)
    return any(isinstance(node, Loop) for node in nodes_in(bare))


def _has_quotient(index: Index) -> bool:
    return any(getattr(node, "form", None) == "({0} / {1})" for node in nodes_in(index))


def _converted(body: Expr, dtype: str) -> Expr:
    """As a statement of that type would hold it."""
    form = dtype + "({0})"
    if isinstance(body, Call) and body.form == "{0}":
        (body,) = body.operands
        is_same = isinstance(body, Read) and body.tensor.dtype == dtype
        return body if is_same or getattr(body, "form", None) == form else call(form, body)
    is_exact = dtype in ("f32", "i32", "bool") or (
        isinstance(body, Read) and body.tensor.dtype == dtype
    )
    return body if is_exact else call(form, body)


def _padded(view: Tensor, inner: Expr, fill: float | None) -> Expr | None:
    """None unless the view's bounds are those of what it shows."""
    if fill is None:
        form = view.dtype + "({0})"
        is_exact = isinstance(inner, Read) or getattr(inner, "form", None) == form
        return inner if is_exact else call(form, inner)
    body = view.body
    if not isinstance(body, Read) or not isinstance(inner, Read) or body.fill is not None:
        return None
    own: dict[Index, Factor] = dict(zip(view.loops, view.factors, strict=True))
    is_whole = [own.get(index) for index in body.indices] == body.tensor.factors
    is_each_once = Counter(body.indices) == Counter(view.loops)
    return Read(inner.tensor, inner.indices, fill) if is_whole and is_each_once else None
