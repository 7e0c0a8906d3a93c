"""What the importer knows of a tensor, and of the node at hand."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto

from tilewright._errors import InputError
from tilewright._models import elementwise, positions
from tilewright._models.elementwise import Operand
from tilewright._models.expressions import Expr, Index, call
from tilewright._models.graph import Opaque, Untranslatable, Value, define
from tilewright._models.sizes import Shape, largest
from tilewright._onnx.formulas import Formula, Size, Sizes, as_extent, as_number

# Its elements are formulas, and its dtype is `object`, if it depends on a symbolic dimension.
Array = np.ndarray[Any, Any]

TYPES: dict[int, str] = {
    TensorProto.BOOL: "bool",
    TensorProto.INT8: "i8",
    TensorProto.UINT8: "u8",
    TensorProto.INT32: "i32",
    TensorProto.INT64: "i64",
    TensorProto.FLOAT8E4M3FN: "e4m3",
    TensorProto.FLOAT8E5M2: "e5m2",
    TensorProto.FLOAT16: "f16",
    TensorProto.BFLOAT16: "bf16",
    TensorProto.FLOAT: "f32",
}
KINDS = {name: kind for kind, name in TYPES.items()}
# Shapes and scalars have fewer, and weights and masks more.
_MOST_IN_SMALL = 64


class Alias(Opaque):
    """The memory of its one input, which is row-major, in another shape."""

    @property
    def of(self) -> Value:
        return self.inputs[0]


class Quantized(NamedTuple):
    """The operands of a DequantizeLinear."""

    codes: "Tensor"
    scale: "Tensor"
    zero: "Tensor | None"
    # That along which the scale varies.
    axis: int | None


class Bound(NamedTuple):
    """No element is larger in size, as long as these inputs of the model are small."""

    most: int
    inputs: frozenset["Tensor"] = frozenset()


@dataclass(eq=False)
class Tensor:
    name: str
    kind: int = TensorProto.UNDEFINED
    shape: Sizes | None = None
    why_no_shape: str = "the model declares none"
    # Set if the elements are known before a run. It may read a file, and raise InputError.
    load: Callable[[], Array] | None = None
    # Set if a node computes them. It gives that node's translation.
    translate: Callable[[], Value] | None = None
    is_input: bool = False
    quantized: Quantized | None = None
    bound: Bound | None = None
    # The nodes that take only elements within -n..n-1, as indices are. Each comes with its n.
    limits: list[tuple[str, Size]] = field(default_factory=list)

    @property
    def dtype(self) -> str:
        """Ours, or else ONNX's name."""
        if self.kind in TYPES or self.kind not in TensorProto.DataType.values():
            return TYPES.get(self.kind, "unknown")
        return str(TensorProto.DataType.Name(self.kind).lower())

    @property
    def sizes(self) -> Sizes:
        if self.shape is None:
            raise Untranslatable(f"a shape is unknown: {self.why_no_shape}")
        return self.shape

    @property
    def extents(self) -> Shape:
        return tuple(map(as_extent, self.sizes))

    @property
    def is_empty(self) -> bool:
        return 0 in (self.shape or ())

    @property
    def is_static(self) -> bool:
        return self.shape is not None and all(isinstance(size, int) for size in self.shape)

    @property
    def is_small(self) -> bool:
        return self.is_static and math.prod(self.sizes) <= _MOST_IN_SMALL  # type: ignore[operator]

    @cached_property
    def array(self) -> Array | None:
        """The elements, if they are few and known."""
        with suppress(InputError):
            return self.load() if self.load and self.is_small else None
        return None

    def elements(self) -> Array | None:
        """However many they are, if they are known. Raises InputError."""
        return self.load() if self.load and self.array is None else self.array

    @property
    def is_constant(self) -> bool:
        return self.load is not None and (self.array is None or self.array.dtype != object)

    @cached_property
    def value(self) -> Value:
        """A single number, and whatever follows from positions alone, is written into programs."""
        with suppress(Untranslatable):
            if self.array is not None and self.array.size == 1 and self.is_constant:
                return elementwise.full(float(self.array.item()), self.dtype, self.extents)
        with suppress(Untranslatable):
            is_size = self.array is not None and self.array.size == 1
            if self.translate and not is_size and (value := self.translate()).is_formula:
                return value
        if self.array is not None and not self.is_constant:
            return self._of_sizes(self.array)
        return self.stored

    @cached_property
    def stored(self) -> Value:
        """As an input of the graph."""
        value = Value(self.dtype, None, source=self, node=self.name, is_constant=self.is_constant)
        value.is_pinned, value.why_no_shape = not self.is_constant, self.why_no_shape
        try:
            value.shape = None if self.shape is None else self.extents
        except Untranslatable as why:
            value.why_no_shape = str(why)
        return value

    def derived(self, dtype: str, shape: Shape, compute: Callable[[Array], Array]) -> Value:
        """A constant that the host computes from this one."""
        if (load := self.load) is None or not self.is_constant:
            raise Untranslatable(f"an operand is {self.dtype}, and not constant")
        extents = [*map(largest, shape)]
        return constant(self.name, dtype, extents, lambda: compute(load()).reshape(extents)).stored

    def _of_sizes(self, array: Array) -> Value:
        numbers = [as_number(size) for size in array.flat]
        spans = [*map(positions.span_of, numbers)]

        def body(at: list[Index]) -> Expr:
            place: Index = 0
            for index, extent in zip(at, array.shape, strict=True):
                place = place * extent + index
            result: Expr = positions.integer(numbers[0])
            for n, number in enumerate(numbers[1:], 1):
                choice = positions.integer(number)
                result = call("select({0} == {1}, {2}, {3})", place, n, choice, result)
            return result

        span = min(low for low, _ in spans), max(high for _, high in spans)
        return define(self.dtype, array.shape, body, name="size", is_view=True, span=span)


def constant(name: str, dtype: str, shape: Sequence[int], load: Callable[[], Array]) -> Tensor:
    """One that the importer derives from the model's."""
    return Tensor(name, KINDS[dtype], tuple(shape), load=load)


@dataclass
class Node:
    name: str
    # Its attributes are its own, and its inputs and outputs are named by their places.
    proto: onnx.NodeProto
    # None where an optional one is left out.
    inputs: Sequence[Tensor | None]
    # By domain, where ONNX's own is "".
    opsets: dict[str, int]
    allow: Sequence[str]
    # Takes two extents that have to be equal. See `Dimensions.equate`.
    equate: Callable[[Size, Size], None]
    outputs: Sequence[Tensor] = field(default_factory=list)

    @property
    def op(self) -> str:
        """With its domain, unless that is ONNX's own."""
        domain: str = self.proto.domain
        return f"{domain}.{self.proto.op_type}" if domain else str(self.proto.op_type)

    @property
    def opset(self) -> int:
        return self.opsets.get("", 0)

    @cached_property
    def schema(self) -> onnx.defs.OpSchema | None:
        op, domain = self.proto.op_type, self.proto.domain
        with suppress(onnx.defs.SchemaError, KeyError, TypeError):
            return onnx.defs.get_schema(op, self.opsets[domain], domain)
        return None

    @cached_property
    def attributes(self) -> dict[str, Any]:
        declared = self.schema.attributes if self.schema else {}
        for one in self.proto.attribute:
            if one.name in declared and one.type != declared[one.name].type:
                raise TypeError(one.name)
        return {one.name: onnx.helper.get_attribute_value(one) for one in self.proto.attribute}

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    @property
    def given(self) -> list[Tensor]:
        return [tensor for tensor in self.inputs if tensor]

    def tensor(self, place: int) -> Tensor:
        if (tensor := self.inputs[place]) is None:
            raise IndexError(place)
        return tensor

    def optional_tensor(self, place: int) -> Tensor | None:
        return self.inputs[place] if place < len(self.inputs) else None

    def __getitem__(self, place: int) -> Value:
        return self.tensor(place).value

    def optional(self, place: int) -> Value | None:
        return self[place] if self.optional_tensor(place) else None

    @property
    def dtype(self) -> str:
        return self.outputs[0].dtype

    @property
    def shape(self) -> Shape:
        return self.outputs[0].extents

    def sizes(self, name: str, place: int, default: Any = None) -> Any:
        """An attribute, which later versions of the operator take as that input, as a list."""
        if (tensor := self.optional_tensor(place)) is None:
            return self.get(name, default)
        if tensor.array is None:
            raise Untranslatable(f"its input {name!r} is not constant")
        return tensor.array.ravel().tolist()

    def constants(self, name: str, place: int, default: Any = None) -> Any:
        """The same, where no symbolic dimension may change it."""
        numbers = self.sizes(name, place, default)
        if isinstance(numbers, list) and any(isinstance(each, Formula) for each in numbers):
            raise Untranslatable(f"its input {name!r} depends on a symbolic dimension")
        return numbers

    def apply(self, name: str, *operands: Operand) -> Value:
        return elementwise.apply(name, operands, self.dtype, self.shape)


# Gives the node's result, or its first few.
Entry = Callable[[Node], Value | Sequence[Value]]
