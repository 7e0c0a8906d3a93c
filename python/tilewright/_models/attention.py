"""Scaled dot-product attention as one operator, in the statements of workloads/attention.tw.

Queries are [..., heads, queries, width]. Keys and values may have fewer heads, each of which then
serves a run of the queries' heads.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tilewright._models import products, reductions, views
from tilewright._models.elementwise import apply, cast
from tilewright._models.expressions import Expr, Index, call, size
from tilewright._models.graph import FLOATS, Untranslatable, Value, check_type, define
from tilewright._models.sizes import Dim, quotient


class Attention(NamedTuple):
    query: Value
    key: Value
    value: Value
    # It is added to the scores.
    mask: Value | None = None
    # For a causal mask: the query that sees as far as the key of the same name.
    causal: Literal["first", "last"] | None = None
    scale: float | None = None
    allow: Sequence[str] = ()

    @property
    def may_hide_a_row(self) -> bool:
        is_square = self.query.extents[-2] == self.key.extents[-2]
        return self.mask is not None or (self.causal == "last" and not is_square)

    def result(self) -> Value:
        """A query that sees no key gives 0."""
        top, total, weights = self._softmax()
        shares = cast(apply("div", [weights, total], "f32", weights.extents), self.query.dtype)
        *batch, heads, _, keys = weights.extents
        values = _for_heads(views.with_sizes(self.value, [*batch, None, keys, None]), heads)
        shape = (*self.query.extents[:-1], values.extents[-1])
        sums = products.matmul(_named(shares, "share"), values, shape, self.allow)
        return cast(self._unless_hidden(top, _named(sums, "mean"), 0.0), self.query.dtype)

    def log_sum_exp(self, of_hidden_row: float | None) -> Value:
        """In f32, and with a last axis of extent 1."""
        if self.may_hide_a_row and of_hidden_row is None:
            raise Untranslatable("the log-sum-exp of a wholly masked row is not defined")
        top, total, _ = self._softmax()
        return self._unless_hidden(top, reductions.log_of_total(top, total), of_hidden_row or 0.0)

    def _unless_hidden(self, top: Value, x: Value, fill: float) -> Value:
        return reductions.unless_hidden(top, x, fill) if self.may_hide_a_row else x

    def _softmax(self) -> tuple[Value, Value, Value]:
        """The result and the log-sum-exp share these."""
        call_key = (*self[1:-1], *self.allow)
        if (call_key, "top") not in self.query.shared:
            parts = reductions.softmax_parts(self._scores(), [-1])
            for name, part in zip(_PARTS, parts, strict=True):
                self.query.shared[call_key, name] = _named(part, name)
        top, total, weights = (self.query.shared[call_key, name] for name in _PARTS)
        return top, total, weights

    def _scores(self) -> Value:
        query, width = self.query, self.query.extents[-1]
        check_type("a query", query.dtype, FLOATS)
        if not isinstance(width, int):
            raise Untranslatable("the width of its heads is dynamic")
        if not query.rank == self.key.rank == self.value.rank >= 3:
            raise Untranslatable("its operands have no axis of heads")
        *batch, heads, _, _ = query.extents
        keys = _for_heads(views.with_sizes(self.key, [*batch, None, None, None]), heads)
        shape = (*query.extents[:-1], keys.extents[-2])
        dots = _named(products.matmul(query, views.transpose(keys), shape, self.allow), "dot")
        dots.starts_chain = True
        scale = 1 / math.sqrt(width) if self.scale is None else float(self.scale)

        def body(at: list[Index]) -> Expr:
            score = call("({0} * {1})", dots.at(*at), scale)
            if self.mask is not None:
                check_type("its mask", self.mask.dtype, FLOATS)
                mask = views.with_sizes(self.mask, shape)
                score = call("({0} + {1})", score, mask.broadcast_at(at, shape))
            if self.causal is None:
                return score
            last = at[-2]
            if self.causal == "last" and shape[-1] != shape[-2]:
                last = last + size(shape[-1]) - size(shape[-2])
            return call("select({0} <= {1}, {2}, {3})", at[-1], last, score, -math.inf)

        return define("f32", shape, body, name="score")


_PARTS = ("top", "total", "weight")


def _named(value: Value, name: str) -> Value:
    value.name = name
    return value


def _for_heads(x: Value, heads: Dim) -> Value:
    """With each head repeated, up to so many."""
    *lead, own, rows, width = x.extents
    group = quotient(heads, own)
    if group is None:
        raise Untranslatable(f"{own} heads of keys do not divide {heads} of queries")
    if group == 1:
        return x
    apart = views.reshape(x, [*lead, own, 1, rows, width])
    repeated = views.expand(apart, (*lead, own, group, rows, width))
    return views.reshape(repeated, [*lead, heads, rows, width])
