from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError, Message

from tilewright._errors import InputError

_MOST_NODES = 1_000_000


def nodes_within(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """Those of its subgraphs. What a subgraph returns is read by one more."""
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            for inner in graph.node:
                yield inner
                yield from nodes_within(inner)
            if graph.output:
                yield onnx.helper.make_node("Identity", [value.name for value in graph.output], [])


def _has_only_text(message: Message) -> bool:
    """Protobuf hands a string that is not UTF-8 over as bytes."""
    if isinstance(message, onnx.TensorProto):  # Its fields are too large to list.
        return isinstance(message.name, str)
    for field, value in message.ListFields():
        items = [value] if isinstance(value, str | bytes | int | float | Message) else value
        if field.type == field.TYPE_STRING and not all(isinstance(one, str) for one in items):
            return False
        if field.type == field.TYPE_MESSAGE and not all(map(_has_only_text, items)):
            return False
    return True


def _inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    bodies = {(one.domain, one.name, one.overload): one.node for one in model.functions}

    @cache
    def size_of_call(key: tuple[str, str, str]) -> int:
        return 1 + size_of(bodies.get(key, ()))

    def size_of(nodes: Iterable[onnx.NodeProto]) -> int:
        every = (one for node in nodes for one in (node, *nodes_within(node)))
        return sum(size_of_call((one.domain, one.op_type, one.overload)) for one in every)

    try:
        if size_of(model.graph.node) > _MOST_NODES:
            raise ValueError(f"it would have over {_MOST_NODES} nodes")
        return onnx.inliner.inline_local_functions(model)
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(f"its functions cannot be inlined: {error}") from None


def reads_of(node: onnx.NodeProto) -> list[str]:
    """A subgraph reads the outer values by their names."""
    return [name for one in (node, *nodes_within(node)) for name in one.input if name]


def needed_nodes(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> list[onnx.NodeProto]:
    """Those that the outputs need, each after those that it reads. Raises InputError."""
    writers: dict[str, int] = {}
    for place, node in enumerate(nodes):
        for name in filter(None, node.output):
            if writers.setdefault(name, place) != place:
                raise InputError(f"it is damaged: {name!r} is written twice")
    reads: dict[int, list[int]] = {}
    waiting = [writers[name] for name in outputs if name in writers]
    while waiting:
        if (place := waiting.pop()) not in reads:
            reads[place] = [writers[name] for name in reads_of(nodes[place]) if name in writers]
            waiting += reads[place]
    if all(earlier < place for place, each in reads.items() for earlier in each):
        return [nodes[place] for place in sorted(reads)]
    try:
        return [nodes[place] for place in TopologicalSorter(reads).static_order()]
    except CycleError as error:
        name = next(filter(None, nodes[error.args[1][0]].output))
        raise InputError(f"it is damaged: {name!r} depends on itself") from None


def constant_in(node: onnx.NodeProto) -> onnx.TensorProto:
    """That of a Constant. Raises ValueError."""
    (attribute,) = node.attribute
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return value
    kind = {"value_int": np.int64, "value_float": np.float32}[attribute.name.removesuffix("s")]
    return onnx.numpy_helper.from_array(np.array(value, kind))


def array_of(tensor: onnx.TensorProto, folder: Path) -> np.ndarray[Any, Any]:
    """Its elements may lie in another file of the model's folder. Raises InputError."""
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        tensor = copy(tensor)  # They are read into it.
    try:
        return onnx.numpy_helper.to_array(tensor, str(folder))
    except (LookupError, OSError, TypeError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(f"the weights {tensor.name!r} cannot be read: {error}") from None


def load_model(path: Path) -> onnx.ModelProto:
    """Without the weights that lie in other files. Raises InputError."""
    try:
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}") from None
    except DecodeError:
        raise InputError("it is cut short, or no ONNX model") from None
    # The operator sets come after the graph, so a file that ends between the two lacks them.
    if not model.HasField("graph") or not model.opset_import:
        raise InputError("it is cut short, or no ONNX model")
    if not _has_only_text(model):
        raise InputError("it is damaged: a name in it is not UTF-8")
    return _inlined(model) if model.functions else model
