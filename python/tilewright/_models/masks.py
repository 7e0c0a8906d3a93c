"""Moves the masks of a chain that may rescale to where a kernel can use them.

Both changes only hide a NaN in a term whose weight is zero, which that allowance permits.
"""

import math
from collections import Counter
from dataclasses import replace

from tilewright._models.expressions import (
    Call,
    Expr,
    Node,
    Read,
    call,
    nodes_in,
    reads_in,
    rewritten,
)
from tilewright._models.graph import FLOATS
from tilewright._models.lets import Lets, Tensor

_SELECT = "select({0}, {1}, {2})"
_CONVERSIONS = ("{0}", *(dtype + "({0})" for dtype in FLOATS))


def _bare(expr: Expr) -> Expr:
    while isinstance(expr, Call) and expr.form in _CONVERSIONS:
        (expr,) = expr.operands
    return expr


def _as_choice(node: Node) -> Expr | None:
    """`x + select(c, 0, -inf)` becomes `select(c, x, -inf)`."""
    if not isinstance(node, Call) or node.form != "({0} + {1})":
        return None
    score, mask = node.operands[0], _bare(node.operands[1])
    if not isinstance(mask, Call) or mask.form != _SELECT:
        return None
    condition, *choices = mask.operands[0], *map(_bare, mask.operands[1:])
    if set(choices) != {0, -math.inf}:
        return None
    return call(_SELECT, condition, *(score if each == 0 else each for each in choices))


def _zero_rows_afterwards(lets: Lets, product: Tensor, uses: Counter[Tensor]) -> None:
    """`sum select(c, 0, P) * V`, for c of a whole row, becomes `select(c, 0, sum P * V)`."""
    if not (reads := reads_in(product.body or 0)):
        return
    read = reads[0]
    weights, choice = read.tensor, _bare(read.tensor.body or 0)
    if not isinstance(choice, Call) or choice.form != _SELECT or uses[weights] != 1:
        return
    condition, zero, others = choice.operands
    condition = rewritten(condition, dict(zip(weights.loops, read.indices, strict=True)).get)
    if _bare(zero) != 0 or not set(product.terms).isdisjoint(nodes_in(condition)):
        return
    weights.body = rewritten(weights.body, lambda node: others if node is choice else None)
    sums = replace(product, dtype="f32", strides=None)
    lets.tensors.insert(lets.tensors.index(product), sums)
    product.reduction, product.terms = None, []
    product.body = call(_SELECT, condition, 0.0, Read(sums, tuple(product.loops)))


def move_masks(lets: Lets) -> None:
    uses = Counter(read.tensor for _, body in lets.statements() for read in reads_in(body))
    for tensor, body in lets.statements():
        tensor.body = rewritten(body, _as_choice)
        if tensor.reduction == "sum" and getattr(body, "form", None) == "{0} * {1}":
            _zero_rows_afterwards(lets, tensor, uses)
