"""The operators that `scaled_dot_product_attention` becomes, as entries of the table."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

import torch
from torch import fx

from tilewright._models import elementwise, reductions, views
from tilewright._models.attention import Attention
from tilewright._models.graph import Untranslatable, Value
from tilewright.torch._aten import Entry, Out, allowances

aten = torch.ops.aten


def _attend(
    out: Out,
    operands: tuple[Value, Value, Value, Value | None],
    dropout: Any,
    causal: Literal["first", "last"] | None,
    scale: Any,
    of_hidden_row: float | None,
) -> Value:
    """`of_hidden_row` is the operator's log-sum-exp for a query that sees no key."""
    if dropout != 0:
        raise Untranslatable("it has dropout")
    if out.place > 1:
        raise Untranslatable("it keeps its state for a backward pass")
    if not isinstance(scale, int | float | None):
        raise Untranslatable("its scale is dynamic")
    attention = Attention(*operands, causal, scale, allowances(out, operands[0]))
    if out.place == 0:
        return attention.result()
    return elementwise.cast(
        views.reshape(attention.log_sum_exp(of_hidden_row), out.shape), out.dtype
    )


def _on_cpu(out: Out, q: Value, k: Value, v: Value, *rest: Any) -> Value:
    dropout, is_causal, mask, scale = rest
    return _attend(out, (q, k, v, mask), dropout, "first" if is_causal else None, scale, 0.0)


def _flash(out: Out, q: Value, k: Value, v: Value, *rest: Any) -> Value:
    """Unlike the function, and the other operators, it aligns a causal mask to the last key."""
    dropout, is_causal, _, scale = rest
    return _attend(out, (q, k, v, None), dropout, "last" if is_causal else None, scale, math.inf)


def _with_bias(hidden: float | None, out: Out, q: Value, k: Value, v: Value, *rest: Any) -> Value:
    bias, has_log_sum_exp, dropout, is_causal, *_, scale = rest
    if out.place == 1 and not has_log_sum_exp:
        raise Untranslatable("it leaves its log-sum-exp unwritten")
    return _attend(out, (q, k, v, bias), dropout, "first" if is_causal else None, scale, hidden)


def _safe_softmax(out: Out, x: Value, axis: int, _: Any) -> Value:
    """The function's `math` back end is made of this and plain operators."""
    x = x if x.dtype == out.dtype else elementwise.cast(x, out.dtype)
    elementwise.keep_rounding(x)
    top, total, weights = reductions.softmax_parts(x, [axis])
    shares = elementwise.apply("div", [weights, total], "f32", out.shape)
    return elementwise.cast(reductions.unless_hidden(top, shares, 0.0), out.dtype)


ATTENTION: dict[object, Entry] = {
    aten._scaled_dot_product_flash_attention_for_cpu.default: _on_cpu,
    aten._scaled_dot_product_flash_attention.default: _flash,
    aten._scaled_dot_product_efficient_attention.default: partial(_with_bias, 0.0),
    aten._scaled_dot_product_cudnn_attention.default: partial(_with_bias, None),
}
ENTRIES = {**ATTENTION, aten._safe_softmax.default: _safe_softmax}


def drop_replaced(graph: fx.Graph, replaced: Iterable[fx.Node]) -> None:
    """Drops the dead nodes. FX would keep attention among them, since dropout makes it random."""
    calls = {each for node in replaced for each in node.all_input_nodes if each.target in ATTENTION}
    graph.eliminate_dead_code()
    for node in sorted(calls, reverse=True):
        if not node.users and not node._erased:
            graph.erase_node(node)
            graph.eliminate_dead_code()
