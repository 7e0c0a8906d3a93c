"""Makes our graph of an ONNX model. Of its weights, it reads only integers and small ones."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import onnx

from tilewright._errors import InputError
from tilewright._models.elementwise import cast
from tilewright._models.expressions import call
from tilewright._models.graph import Graph, Miss, Opaque, Untranslatable, Value, define
from tilewright._onnx import integers, shapes
from tilewright._onnx.dimensions import Dimensions, Equated
from tilewright._onnx.folding import fold
from tilewright._onnx.functions import function_of
from tilewright._onnx.loading import array_of, constant_in, load_model, needed_nodes, reads_of
from tilewright._onnx.operators import TABLE
from tilewright._onnx.tensors import Node, Tensor

# What Python raises for a node that has too few inputs, or attributes that make no sense.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
# A deeper one is copied, which leaves the next node's own views room within the table's limit.
_DEEPEST_VIEW = 16


class Imported(NamedTuple):
    graph: Graph
    inputs: dict[str, Tensor]
    # Each with the value that holds it, which is row-major and no other output's.
    outputs: dict[str, tuple[Tensor, Value]]


@dataclass(frozen=True)
class _Scope:
    """A graph, a branch or a function's body."""

    # An optional input of a function that is left out is None.
    tensors: MutableMapping[str, Tensor | None]
    opsets: dict[str, int]
    # Within a function: the name and the attributes of the model's node that calls it.
    caller: str | None = None
    attributes: Mapping[str, onnx.AttributeProto] | None = None

    def __getitem__(self, name: str) -> Tensor | None:
        if name and name not in self.tensors:
            raise InputError(f"it is damaged: nothing in it gives {name!r}")
        return self.tensors[name] if name else None


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(ids: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(one.domain): one.version for one in ids}


def _resolved(
    proto: onnx.NodeProto, inputs: Sequence[Tensor | None], scope: _Scope
) -> onnx.NodeProto:
    own = onnx.NodeProto(op_type=proto.op_type, domain=_domain(proto.domain))
    own.input.extend(f"in{place}" if each else "" for place, each in enumerate(inputs))
    own.output.extend(f"out{place}" if each else "" for place, each in enumerate(proto.output))
    for one in proto.attribute:
        given = (scope.attributes or {}).get(one.ref_attr_name) if one.ref_attr_name else one
        if given is not None:
            own.attribute.append(given)
            own.attribute[-1].name = one.name
    return own


def _claim(node: Node, results: Iterable[Value]) -> None:
    """With no framework, a region may begin or end at any of a node's steps."""
    waiting = list(results)
    while waiting:
        if (value := waiting.pop()).source is None:
            value.source = value.node = node.name
            waiting += value.inputs


def _by_entry(node: Node) -> list[Value]:
    try:
        result = TABLE[node.op](node)
    except _MALFORMED:
        raise Untranslatable(f"it is no valid {node.op}") from None
    return [result] if isinstance(result, Value) else list(result)


def _translated(node: Node) -> list[Value]:
    try:
        results = _by_entry(node)
    except Untranslatable:
        if node.tensor(0).dtype != "i64" or node.outputs[0].dtype not in ("i64", "bool"):
            raise
        results = integers.in_i32(node, _by_entry)
    if any(node.proto.output[len(results) :]):
        raise Untranslatable(f"only the first {len(results)} of its results can be given")
    results = [
        cast(x, x.dtype) if x.view_depth > _DEEPEST_VIEW and x.operands else x for x in results
    ]
    for value in results:
        value.name = node.proto.op_type.lower() if value.source is None else value.name
    _claim(node, results)
    return results


def _translated_result(node: Node, place: int) -> Value:
    return _translated(node)[place]


class _Importer:
    def __init__(
        self, model: onnx.ModelProto, folder: Path, dimensions: Dimensions, allow: Sequence[str]
    ) -> None:
        self._folder, self._dimensions, self._allow = folder, dimensions, allow
        graph = model.graph
        self._declared = {value.name: value.type for value in (*graph.value_info, *graph.output)}
        # For the results of each node that is left.
        self.misses: dict[Value, Miss] = {}
        self.inputs = {value.name: self._input(value) for value in inputs_of(graph)}
        scope = _Scope(dict(self.inputs), _opsets(model.opset_import))
        names = (value.name for value in graph.output)
        self.outputs = dict(zip(names, self._run_graph(graph, scope), strict=True))

    def _input(self, value: onnx.ValueInfoProto) -> Tensor:
        declared = value.type.tensor_type
        shape = self._dimensions.shape_of(value.name) if declared.HasField("shape") else None
        why = f"the input {value.name!r} is no tensor of a declared rank"
        return Tensor(value.name, declared.elem_type, shape, why, is_input=True)

    def _weights(self, name: str, proto: onnx.TensorProto) -> Tensor:
        load = partial(array_of, proto, self._folder)
        return Tensor(name, proto.data_type, tuple(proto.dims), load=load)

    def _run_graph(self, graph: onnx.GraphProto, scope: _Scope) -> list[Tensor]:
        scope.tensors.update({one.name: self._weights(one.name, one) for one in graph.initializer})
        names = [value.name for value in graph.output]
        self._run(needed_nodes(graph.node, names), scope)
        return [scope[name] or Tensor(name) for name in names]

    def _run(self, protos: Iterable[onnx.NodeProto], scope: _Scope) -> None:
        for proto in protos:
            name = scope.caller or proto.name or next(iter(proto.output), proto.op_type)
            inputs = [scope[each] for each in proto.input]
            own = _resolved(proto, inputs, scope)
            node = Node(name, own, inputs, scope.opsets, self._allow, self._dimensions.equate)
            node.outputs = [Tensor(each) for each in proto.output]
            try:
                node.outputs = self._outputs_of(node, scope)
            except Untranslatable as why:
                if scope.caller:
                    raise
                self._leave(node, [scope.tensors.get(each) for each in reads_of(proto)], str(why))
            scope.tensors.update(zip(proto.output, node.outputs, strict=False))

    def _outputs_of(self, node: Node, scope: _Scope) -> Sequence[Tensor]:
        try:
            if node.op == "Constant":
                return [self._weights(node.outputs[0].name, constant_in(node.proto))]
            if node.op == "If":
                return self._branch(node, scope)
            if node.op not in TABLE and (function := function_of(node)):
                return self._called(node, function)
            return self._computed(node)
        except InputError:
            raise
        except _MALFORMED:
            raise Untranslatable(f"it is no valid {node.op}") from None

    def _branch(self, node: Node, scope: _Scope) -> list[Tensor]:
        if (condition := node.tensor(0).array) is None:
            raise Untranslatable("its condition depends on the data, or changes within the ranges")
        branch = node.get("then_branch" if condition.item() else "else_branch")
        return self._run_graph(branch, replace(scope, tensors=ChainMap({}, scope.tensors)))

    def _called(self, node: Node, function: onnx.FunctionProto) -> list[Tensor]:
        tensors: dict[str, Tensor | None] = dict.fromkeys(function.input)
        tensors.update(zip(function.input, node.inputs, strict=False))
        attributes = {one.name: one for one in (*function.attribute_proto, *node.proto.attribute)}
        scope = _Scope(tensors, node.opsets | _opsets(function.opset_import), node.name, attributes)
        names = [function.output[i] if name else "" for i, name in enumerate(node.proto.output)]
        self._run(needed_nodes(function.node, names), scope)
        if any(name and name not in tensors for name in names):
            raise Untranslatable("one of its results is only for training")
        return [scope[name] or Tensor(name) for name in names]

    def _computed(self, node: Node) -> Sequence[Tensor]:
        if node.op == "Identity":
            return [node.tensor(0)]
        unknown = Untranslatable(f"the operator {node.op} is not translated")
        is_known = node.op in TABLE or node.op in ("Shape", "Size")
        try:
            shapes.infer(node)
        except Untranslatable as why:
            raise why if is_known else unknown from None
        if node.op in ("Cast", "CastLike") and node.outputs[0].kind == node.tensor(0).kind:
            return [node.tensor(0)]
        if fold(node):
            for place, output in enumerate(node.outputs if node.op in TABLE else ()):
                output.translate = partial(_translated_result, node, place)
        elif not is_known:
            raise unknown
        elif not all(output.is_empty for output in node.outputs):
            return self._by_table(node)
        return node.outputs

    def _by_table(self, node: Node) -> Sequence[Tensor]:
        for output in node.outputs:
            output.why_no_shape = f"that of the {node.op} {node.name!r} depends on the data"
            output.bound = integers.bound_after(node) if output.dtype in ("i32", "i64") else None
        try:
            for output, value in zip(node.outputs, _translated(node), strict=False):
                output.value = value
        except Untranslatable as why:
            # An operator's definition covers more than its entry, such as a norm's statistics.
            if (function := function_of(node)) is None:
                raise
            try:
                return self._called(node, function)
            except Untranslatable:
                raise why from None
        return node.outputs

    def _leave(self, node: Node, reads: Iterable[Tensor | None], why: str) -> None:
        """What the model declares of a result is believed only if nothing else is known."""
        definition = Opaque([tensor.value for tensor in reads if tensor])
        for base in (base for value in definition.inputs for base in value.bases):
            base.is_pinned = True
        lost = (tensor.why_no_shape for tensor in node.given if tensor.shape is None)
        cause = next(lost, f"it comes from the {node.op} {node.name!r}")
        for output in node.outputs:
            if output.shape is None and (declared := self._declared.get(output.name)):
                output.kind = output.kind or declared.tensor_type.elem_type
                output.shape = shapes.shape_in(declared, self._dimensions.size_of)
            output.why_no_shape, output.value = cause, output.stored
            output.value.definition = definition
            self.misses[output.value] = Miss(node.name, why)


def inputs_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def _held(name: str, tensor: Tensor, taken: set[Value]) -> Value:
    """An output's own memory. A view, an input or another output is copied."""
    value = tensor.value
    is_given = isinstance(value.definition, Opaque) and not value.inputs
    if (value.is_view or is_given or value in taken) and not tensor.is_empty:
        of = value
        value = define(of.dtype, of.extents, lambda at: call("{0}", of.at(*at)), name="copy")
        value.source, value.node = name, of.node or name
    value.is_pinned = True
    taken.add(value)
    return value


def import_model(
    path: Path,
    sizes: Mapping[str, tuple[int, int]],
    allow: Sequence[str] = (),
    input_shapes: Mapping[str, Sequence[int]] | None = None,
) -> Imported:
    """See `Dimensions` for the sizes and the shapes. Raises InputError."""
    model = load_model(path)
    dimensions = Dimensions(inputs_of(model.graph), sizes, input_shapes or {})
    of_products = [name for name in allow if name != "rescale"]  # That is for chains.
    while True:
        try:
            importer = _Importer(model, path.parent, dimensions, of_products)
            break
        except Equated:
            continue
    dimensions.check_all_known()

    outputs, taken, misses = {}, set[Value](), []
    for name, tensor in importer.outputs.items():
        try:
            outputs[name] = tensor, _held(name, tensor, taken)
        except Untranslatable as why:
            taken.update([tensor.stored] if tensor.stored in importer.misses else [])
            misses += [] if tensor.stored in importer.misses else [Miss(name, str(why))]
    graph = Graph([Value("unknown", None, Opaque([*taken]))], [], has_framework=False)
    left = [miss for value, miss in importer.misses.items() if value in graph.readers]
    graph.misses = list(dict.fromkeys(left + misses))
    return Imported(graph, importer.inputs, outputs)
