"""Makes our graph of an ONNX model. Its weights are not looked at."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from tilewright._models import elementwise
from tilewright._models.graph import FLOATS, Graph, Miss, Opaque, Untranslatable, Value
from tilewright._onnx.dimensions import settings_of
from tilewright._onnx.loading import load_model, nodes_within
from tilewright._onnx.operators import ANCHORS, TABLE, UNTRANSLATED, Node
from tilewright._onnx.values import Values

_OWN_DOMAINS = ("", "ai.onnx")


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    """Those of the operator's latest version must have their declared types."""
    declared = onnx.defs.get_schema(node.op_type).attributes if onnx.defs.has(node.op_type) else {}
    if any(one.type != declared[one.name].type for one in node.attribute if one.name in declared):
        raise TypeError(node.name)
    return {one.name: helper.get_attribute_value(one) for one in node.attribute}


class _Importer:
    def __init__(self, model: onnx.ModelProto, values: Values) -> None:
        self._values = values
        self._opset = next((o.version for o in model.opset_import if o.domain in _OWN_DOMAINS), 0)
        self.sinks: list[Value] = []
        self.misses: list[Miss] = []
        for node in model.graph.node:
            self._visit(node)
        outputs = [values[output.name] for output in model.graph.output]
        self.sinks.append(Value("unknown", None, Opaque(outputs)))

    def _operand(self, name: str) -> Value:
        """A single number is written into the program."""
        value, numbers = self._values[name], self._values.numbers(name) or []
        if len(numbers) != 1 or value.shape is None:
            return value
        if value.dtype not in FLOATS and (value.dtype != "i64" or abs(numbers[0]) >= 2**31):
            return value
        constant = elementwise.full(float(numbers[0]), value.dtype, value.shape)
        constant.source = name
        return constant

    def _visit(self, node: onnx.NodeProto) -> None:
        name = node.name or next(iter(node.output), node.op_type)
        op = node.op_type if node.domain in _OWN_DOMAINS else None
        try:
            if op not in TABLE:
                raise Untranslatable(UNTRANSLATED.get(op or "", ""))
            results = self._translated(node)
        except Untranslatable as why:
            self._leave(name, node, str(why) if op in ANCHORS or op in UNTRANSLATED else None)
        else:
            for output, value in results.items():
                value.source, value.node, value.is_pinned = output, name, True
                value.name = node.op_type.lower()
                self._values[output] = value

    def _translated(self, node: onnx.NodeProto) -> dict[str, Value]:
        inputs = [self._operand(each) if each else None for each in node.input]
        outputs = [self._values[each] for each in node.output]
        try:
            facts = inputs, _attributes(node), self._opset
            return {
                name: TABLE[node.op_type](Node(*facts, place, outputs, self._values.numbers))
                for place, name in enumerate(node.output)
                if name
            }
        except (LookupError, TypeError, ValueError, ZeroDivisionError):
            raise Untranslatable(f"it is no valid {node.op_type}") from None

    def _leave(self, name: str, node: onnx.NodeProto, why: str | None) -> None:
        inner = list(nodes_within(node))
        if any(one.op_type in ANCHORS for one in inner):
            why = "its products are in a subgraph"
        elif node.domain not in _OWN_DOMAINS:
            why = f"the operator {node.op_type!r} of {node.domain!r} is unknown"
        if why:
            self.misses.append(Miss(name, why))
        # A shape is known without the value. A subgraph reads the outer values by their names.
        readers = [] if node.op_type == "Shape" else [node, *inner]
        inputs = [self._values[each] for one in readers for each in one.input if each]
        self.sinks.append(Value("unknown", None, Opaque(inputs)))
        for output in filter(None, node.output):
            self._values.pop(output, None)  # It takes its place after the inputs.
            self._values[output].definition = Opaque(inputs)


def read_graph(path: Path, sizes: Mapping[str, tuple[int, int]]) -> Graph:
    """`sizes` has the two ends of each symbolic dimension. Raises InputError."""
    model = load_model(path)
    importer = _Importer(model, Values(model, settings_of(model.graph, sizes)))
    return Graph(importer.sinks, importer.misses)
