"""Operators that are defined by a graph of others: ONNX's own, and some of ONNX Runtime's."""

from collections.abc import Callable
from typing import Any

import onnx
from onnx import parser

from tilewright._models.graph import Untranslatable
from tilewright._onnx.shapes import type_of
from tilewright._onnx.tensors import Node


def _defined_by_onnx(node: Node, schema: Any) -> onnx.FunctionProto | None:
    """`schema` is an OpSchema, whose stub lacks its functions."""

    def latest(versions: list[int]) -> int:
        return max((v for v in versions if v <= node.opsets[schema.domain]), default=min(versions))

    if schema.has_context_dependent_function:
        types = [type_of(tensor) if tensor else onnx.TypeProto() for tensor in node.inputs]
        encoded = schema.get_context_dependent_function_with_opset_version(
            latest(schema.context_dependent_function_opset_versions),
            node.proto.SerializeToString(),
            [each.SerializeToString() for each in types],
        )
    elif schema.has_function:
        encoded = schema.get_function_with_opset_version(latest(schema.function_opset_versions))
    else:
        return None
    function = onnx.FunctionProto.FromString(encoded)
    for name, attribute in schema.attributes.items():
        if attribute.default_value.type:
            function.attribute_proto.append(attribute.default_value)
            function.attribute_proto[-1].name = name
    return function if function.node else None


def _plus(node: Node, place: int, value: str, addend: str) -> str:
    """The call that adds an optional input."""
    return f"Add ({value}, {addend})" if node.optional_tensor(place) else f"Identity ({value})"


def _gelu(node: Node, approximation: str) -> str:
    return f"""(x, bias) => (y) {{
        shifted = {_plus(node, 1, "x", "bias")}
        y = Gelu <approximate = "{approximation}"> (shifted)
    }}"""


def _skip_norm(node: Node, *, centres: bool) -> str:
    """Its second and third results are for training."""
    norm, shift = ("LayerNormalization", ", shift") if centres else ("RMSNormalization", "")
    return f"""<epsilon: float = 1e-12> (x, skip, gain{shift}, bias) => (y, mean, scale, total) {{
        shifted = {_plus(node, 3 + centres, "x", "bias")}
        total = Add (shifted, skip)
        y = {norm} <epsilon: float = @epsilon> (total, gain{shift})
    }}"""


def _embedding(node: Node) -> str:
    places = "Identity (places)" if node.optional_tensor(8) else "Range (zero, length, one)"
    segments = "rows = Gather (kinds, kind_ids)" if node.optional_tensor(1) else ""
    return f"""<epsilon: float = 1e-12>
    (ids, kind_ids, words, positions, kinds, gain, shift, mask, places) => (y, lengths, total) {{
        zero = Constant <value_int = 0> ()
        one = Constant <value_int = 1> ()
        shape = Shape (ids)
        length = Gather (shape, one)
        place_ids = {places}
        word_rows = Gather (words, ids)
        place_rows = Gather (positions, place_ids)
        placed = Add (word_rows, place_rows)
        {segments}
        total = {_plus(node, 1, "placed", "rows")}
        y = LayerNormalization <epsilon: float = @epsilon> (total, gain, shift)
        last = Constant <value_ints = [1]> ()
        {"lengths = ReduceSum <keepdims = 0> (mask, last)" if node.optional_tensor(7) else ""}
    }}"""


def _attend(node: Node, mask_place: int) -> str:
    """The nodes from `q`, `k`, `v`, `mask` and `scores_bias` to `y`."""
    heads, mask = int(node.get("num_heads")), node.optional_tensor(mask_place)
    if node.get("do_rotary") or (mask and len(mask.sizes) not in (1, 2)):
        raise Untranslatable("it rotates its heads, or its mask has over two axes")
    lines = f"""
        hidden = Constant <value_float = {float(node.get("mask_filter_value", -10000))!r}> ()
        shown = Constant <value_float = 0.0> ()
        zero = Constant <value = int32 {{0}}> ()
        one = Constant <value = int32 {{1}}> ()
        middle = Constant <value_ints = [1, 2]> ()"""
    if mask and len(mask.sizes) == 1:
        node.equate(mask.sizes[0], node.tensor(0).sizes[0])
        lines += """
        keys = Shape <start = 1, end = 2> (k)
        key_count = Squeeze (keys)
        count = Cast <to = 6> (key_count)
        places = Range (zero, count, one)
        last = Constant <value_ints = [1]> ()
        ends = Unsqueeze (mask, last)
        is_shown = Less (places, ends)"""
    elif mask:
        lines += " is_shown = Greater (mask, zero)"
    if mask:
        lines += f"""
        by_key = Where (is_shown, shown, hidden)
        wide = Unsqueeze (by_key, middle)
        narrow = CastLike (wide, q)
        added = {_plus(node, 5, "narrow", "scores_bias")}"""
    scale = f", scale = {float(node.get('scale'))!r}" if node.get("scale") else ""
    return f"""{lines}
        y = Attention <q_num_heads = {heads}, kv_num_heads = {heads}{scale},
                       is_causal = {int(node.get("unidirectional", 0))}>
            (q, k, v, {"added" if mask else "scores_bias"})"""


def _packed_attention(node: Node) -> str:
    if node.optional_tensor(4):
        raise Untranslatable("it has a cache")
    widths = node.get("qkv_hidden_sizes") or [node.tensor(1).sizes[1] // 3] * 3
    return f"""(x, weights, bias, mask, past, scores_bias) => (y) {{
        product = MatMul (x, weights)
        all = {_plus(node, 2, "product", "bias")}
        widths = Constant <value_ints = {[*map(int, widths)]}> ()
        q, k, v = Split <axis = -1> (all, widths)
        {_attend(node, 3)}
    }}"""


def _multi_head_attention(node: Node) -> str:
    if any(node.inputs[6:]) or any(len(node.tensor(place).sizes) != 3 for place in range(3)):
        raise Untranslatable("it has a cache, or its heads are packed")
    widths = [node.tensor(place).sizes[-1] for place in range(3)]
    parts = "q_bias, k_bias, v_bias = Split (bias, widths)" if node.optional_tensor(3) else ""
    return f"""(query, key, value, bias, mask, scores_bias) => (y) {{
        widths = Constant <value_ints = {widths}> ()
        {parts}
        q = {_plus(node, 3, "query", "q_bias")}
        k = {_plus(node, 3, "key", "k_bias")}
        v = {_plus(node, 3, "value", "v_bias")}
        {_attend(node, 4)}
    }}"""


# Each gives a function in ONNX's syntax, from its attributes on.
_OF_ONNX_RUNTIME: dict[str, Callable[[Node], str]] = {
    "com.microsoft.Gelu": lambda n: _gelu(n, "none"),
    "com.microsoft.BiasGelu": lambda n: _gelu(n, "none"),
    "com.microsoft.FastGelu": lambda n: _gelu(n, "tanh"),
    "com.microsoft.QuickGelu": lambda _: (
        "<alpha: float = 1.702> (x) => (y) { y = Swish <alpha: float = @alpha> (x) }"
    ),
    "SimplifiedLayerNormalization": lambda _: (
        """<epsilon: float = 1e-5, axis: int = -1>
        (x, gain) => (y) {
            y = RMSNormalization <epsilon: float = @epsilon, axis: int = @axis> (x, gain)
        }"""
    ),
    "com.microsoft.SkipLayerNormalization": lambda n: _skip_norm(n, centres=True),
    "com.microsoft.SkipSimplifiedLayerNormalization": lambda n: _skip_norm(n, centres=False),
    "com.microsoft.EmbedLayerNormalization": _embedding,
    "com.microsoft.Attention": _packed_attention,
    "com.microsoft.MultiHeadAttention": _multi_head_attention,
}


def function_of(node: Node) -> onnx.FunctionProto | None:
    if node.op in _OF_ONNX_RUNTIME:
        text = _OF_ONNX_RUNTIME[node.op](node)
        return parser.parse_function(f'<domain: "own", opset_import: ["": 24]> own {text}')
    return _defined_by_onnx(node, node.schema) if node.schema else None
