"""Matrix products and convolutions. Where both operands are dequantised, they are of integers."""

from tilewright._models import elementwise, products, reductions, views
from tilewright._models.graph import FLOATS, Untranslatable, Value, check_type
from tilewright._models.sizes import product
from tilewright._onnx.operators import quantized
from tilewright._onnx.operators.windows import window_of
from tilewright._onnx.tensors import Entry, Node


def _sums(node: Node, transposes: tuple[bool, bool] = (False, False)) -> Value:
    if node.tensor(0).is_empty:
        return elementwise.full(0, "f32", node.shape)
    if sums := quantized.matmul_of_codes(node, transposes):
        return sums
    a, b = (views.transpose(node[i]) if transposes[i] else node[i] for i in (0, 1))
    return products.matmul(a, b, node.shape, node.allow)


def _gemm(node: Node) -> Value:
    sums = _sums(node, (bool(node.get("transA")), bool(node.get("transB"))))
    scales = [node.get("alpha", 1)]
    return products.finish(sums, node.dtype, scales, node.optional(2), node.get("beta", 1))


def _subscripts(node: Node) -> tuple[list[str], str]:
    """Those of an Einsum's operands and result, with a digit for each axis of an ellipsis."""
    terms, arrow, result = node.get("equation").decode().replace(" ", "").partition("->")
    if not arrow:
        result = "..." + "".join(sorted(c for c in terms if c.isalpha() and terms.count(c) == 1))

    def spelled_out(term: str, rank: int) -> str:
        return term.replace("...", "76543210"[8 - (rank - len(term.replace("...", ""))) :])

    ranks = (len(tensor.sizes) for tensor in node.given)
    return [*map(spelled_out, terms.split(","), ranks)], spelled_out(result, len(node.shape))


def _einsum(node: Node) -> Value:
    """Two operands are a matrix product, whose batches, rows and columns keep their own axes."""
    terms, result = _subscripts(node)
    if len(terms) > 2 or any(len(set(term)) < len(term) for term in terms):
        raise Untranslatable("it has over two operands, or takes a diagonal")
    extents = {
        c: n
        for t, x in zip(terms, node.given, strict=True)
        for c, n in zip(t, x.extents, strict=True)
        if n != 1
    }

    def arranged(x: Value, term: str, *groups: str) -> Value:
        """With an axis for each group of subscripts, and those in no group summed."""
        check_type("an operand", x.dtype, FLOATS)
        if summed := [axis for axis, c in enumerate(term) if c not in "".join(groups)]:
            x = reductions.reduce("sum", x, summed)
        order = [term.index(c) for group in groups for c in group if c in term]
        shape = [product(x.extents[term.index(c)] for c in group if c in term) for group in groups]
        return views.reshape(views.permute(x, [*order, *summed]), shape)

    if len(terms) == 1:
        return elementwise.cast(arranged(node[0], terms[0], *result), node.dtype)
    a, b = terms
    inner = "".join(c for c in a if c in b and c not in result)
    row, column = (
        "".join(c for c in result if c in own and c not in other)[-1:]
        for own, other in (terms, terms[::-1])
    )
    batch = [c for c in result if c not in (row, column)]
    shape = tuple(extents.get(c, 1) for c in (*batch, row, column))
    operands = arranged(node[0], a, *batch, row, inner), arranged(node[1], b, *batch, inner, column)
    sums = products.matmul(*operands, shape, node.allow)
    named = [*batch, *row, *column]
    sums = views.reshape(sums, [extents.get(c, 1) for c in named])
    return products.finish(views.permute(sums, [*map(named.index, result)]), node.dtype)


def _with_bias(node: Node, sums: Value) -> Value:
    bias = node.optional(2)
    return products.finish(sums, node.dtype, bias=bias and views.along(bias, 1, sums.rank))


def _conv(node: Node) -> Value:
    if sums := quantized.convolution_of_codes(node):
        return _with_bias(node, sums)
    x, filters, groups = node[0], node[1], node.get("group", 1)
    window = window_of(node, filters.extents[2:], x.extents, node.shape)
    return _with_bias(
        node, products.convolution(x, filters, window, groups, node.shape, node.allow)
    )


def _conv_transpose(node: Node) -> Value:
    x, filters, groups = node[0], node[1], node.get("group", 1)
    window = window_of(node, filters.extents[2:], node.shape, x.extents)
    sums = products.transposed_convolution(x, filters, window, groups, node.shape, node.allow)
    return _with_bias(node, sums)


TABLE: dict[str, Entry] = {
    "MatMul": lambda n: products.finish(_sums(n), n.dtype),
    "Gemm": _gemm,
    "Einsum": _einsum,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
}
