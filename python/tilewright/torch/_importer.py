"""Makes our graph of Inductor's, which is of ATen's operators, decomposed and free of mutation."""

import operator
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch._inductor import config, lowering
from torch._ops import OpOverload

from tilewright._models.graph import Graph, Miss, Opaque, Untranslatable, Value
from tilewright.torch._aten import INDEXED, OUR_TYPES, TABLE, VENDOR_CALLS, Out
from tilewright.torch._attention import ENTRIES
from tilewright.torch._symbols import Symbols

aten = torch.ops.aten

_TABLE = TABLE | ENTRIES
_CAST = torch.ops.prims.convert_element_type.default
_CASTS = ("to_copy", "convert_element_type", "type_as", "to", "copy")
# How Inductor's `freezing` names the weights, and what it has computed of them.
_FROZEN = "_frozen_param"
# These see the strides of their operand.
_ON_STORAGE = (aten.as_strided, aten.as_strided_scatter, aten._reshape_alias, aten.sym_stride)
# Parts of the names of operators that have products within them.
_WITH_PRODUCTS = ("attention", "_mm", "matmul", "conv_", "convolution", "linear", "lstm", "rnn")
# What a statement's name leaves out of its operator's.
_DETAIL = re.compile(r"^[\d_]*(native_)?|(\W|_legit|_with_indices).*", re.ASCII)


def _type_name(dtype: torch.dtype) -> str:
    return OUR_TYPES.get(dtype) or str(dtype).removeprefix("torch.")


def _fake(node: fx.Node) -> Any:
    return node.meta.get("val")


def _is_strided(fake: Any) -> bool:
    return isinstance(fake, torch.Tensor) and fake.layout is torch.strided


def _is_fusible(node: fx.Node) -> bool:
    """Whether Inductor generates its code, and may so fuse it with its neighbours."""
    if node.target is operator.getitem:
        return _is_fusible(node.all_input_nodes[0])
    if config.fallback_by_default:
        return False
    is_external = node.target in lowering.fallbacks or node.target in VENDOR_CALLS
    return (
        isinstance(node.target, OpOverload)
        and node.target in lowering.lowerings
        and not is_external
    )


def _arguments(node: fx.Node) -> Iterator[Any]:
    """All that its schema has, in order."""
    assert isinstance(node.target, OpOverload)
    for place, declared in enumerate(node.target._schema.arguments):
        if place < len(node.args):
            yield node.args[place]
        else:
            yield node.kwargs.get(declared.name, declared.default_value)


class _Importer:
    def __init__(self, graph: fx.Graph, symbols: Symbols) -> None:
        self._symbols = symbols
        self._values: dict[fx.Node, Value] = {}
        self.sinks: list[Value] = []
        self.misses: list[Miss] = []
        for node in graph.nodes:
            if node not in self._values:
                self._visit(node)

    def _visit(self, node: fx.Node) -> None:
        has_several = isinstance(_fake(node), tuple | list) and node.op == "call_function"
        results = list(node.users) if has_several else [node]
        try:
            if node.target not in _TABLE or any(
                has_several and each.target is not operator.getitem for each in results
            ):
                raise Untranslatable(f"{node.target} is not translated")
            values = [self._translated(node, each) for each in results]
        except Untranslatable as why:
            self._leave(node, str(why))
        else:
            for each, value in zip(results, values, strict=True):
                self._bind(each, value)
                value.name = self._name(node) or value.name
                # Such a cast only gives the type of an operator that is computed in f32.
                if node.target is _CAST and value.name not in _CASTS:
                    value.may_widen = True
        if (
            getattr(node.target, "overloadpacket", None) in _ON_STORAGE
            or node.target is aten.view.dtype
        ):
            self._pin(node.all_input_nodes[0])

    @staticmethod
    def _name(node: fx.Node) -> str:
        """That of the operator that it is a part of, such as gelu."""
        whole = node.meta.get("original_aten") or node.target
        return _DETAIL.sub("", getattr(whole, "__name__", ""))

    def _translated(self, node: fx.Node, result: fx.Node) -> Value:
        fake, given = _fake(result), [*map(_fake, node.all_input_nodes)]
        devices = {each.device for each in (fake, *given) if isinstance(each, torch.Tensor)}
        if not _is_strided(fake) or len(devices) != 1 or fake.device.type not in ("cpu", "cuda"):
            raise Untranslatable("it is neither on the CPU nor on one CUDA device")
        shape = self._symbols.shape_of(fake.shape)
        if shape is None and node.target is not aten.nonzero.default:
            raise Untranslatable("a shape is unknown: it depends on the data")
        if node.target in INDEXED and any(user.target is aten.copy_.default for user in node.users):
            raise Untranslatable("it changes an input in place")

        def promoted() -> str:
            operands: Any = fx.map_arg(node.args, _fake)
            numbers = [1 if isinstance(each, torch.SymInt) else each for each in operands]
            return _type_name(torch.result_type(numbers[0], numbers[-1]))

        place = 0 if result is node else result.args[1]
        assert isinstance(place, int)
        whole = node.meta.get("original_aten")
        out = Out(_type_name(fake.dtype), shape or (), fake.device, promoted, place, whole)
        arguments: Any = fx.node.map_aggregate(tuple(_arguments(node)), self._argument)
        return _TABLE[node.target](out, *arguments)

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, complex):
            raise Untranslatable("an operand is complex")
        if not isinstance(argument, fx.Node):
            return argument
        if _is_strided(fake := _fake(argument)):
            return self._values[argument]
        sizes = self._symbols.shape_of([fake]) if isinstance(fake, int | torch.SymInt) else None
        if sizes is None:
            raise Untranslatable("an operand is neither a dense tensor nor a known size")
        return sizes[0]

    def _bind(self, node: fx.Node, value: Value) -> None:
        value.source, value.node = node, node.name
        if _is_strided(fake := _fake(node)):
            value.strides = self._symbols.shape_of(fake.stride())
        self._values[node] = value

    def _leave(self, node: fx.Node, why: str) -> None:
        name = str(getattr(node.target, "__name__", "")) if node.op == "call_function" else ""
        if node.target in VENDOR_CALLS | INDEXED or any(part in name for part in _WITH_PRODUCTS):
            self.misses.append(Miss(node.name, why))
        # A tensor's sizes are known without it.
        inputs = [] if node.target is aten.sym_size.int else node.all_input_nodes
        is_fusible = _is_fusible(node)
        takes_any = node.op == "output" or node.target in VENDOR_CALLS
        definition = Opaque([self._values[each] for each in inputs], is_fusible, takes_any)
        value = Value("unknown", None, definition, is_pinned=not is_fusible)
        self._bind(node, value)
        if value.strides is not None:
            fake = _fake(node)
            value.dtype, value.shape = _type_name(fake.dtype), self._symbols.shape_of(fake.shape)
            if fake.is_neg() or fake.is_conj():
                value.dtype = f"negated {value.dtype}"
            value.is_constant = node.op == "get_attr" and str(node.target).startswith(_FROZEN)
        self.sinks.append(value)
        if node.op == "output":
            results = node.args[0] if isinstance(node.args[0], tuple | list) else node.args
            for place in node.meta.get("user_visible_output_idxs", range(len(results))):
                if isinstance(results[place], fx.Node):
                    self._pin(results[place])

    def _pin(self, node: fx.Node) -> None:
        for base in self._values[node].bases:
            base.is_pinned = True


def read_graph(graph: fx.Graph, symbols: Symbols) -> Graph:
    """The source of each value is its node of `graph`."""
    importer = _Importer(graph, symbols)
    return Graph(importer.sinks, importer.misses)
