"""A model's symbolic dimensions: their names, their ranges, and which follow from others."""

import re
import shlex
from collections.abc import Mapping, Sequence

import onnx

from tilewright._errors import InputError
from tilewright._models.graph import Untranslatable
from tilewright._onnx.formulas import (
    SETTINGS,
    Size,
    Sizes,
    bounds,
    evaluate,
    linear_symbols,
    symbol,
)

# A dimension that has no range stands in this one, until a node shows what it equals.
_PROVISIONAL = (64, 127)
# What converters call a dimension that has no name.
_NO_NAMES = ("None", "none", "unk", "unknown", "-1")


class Equated(Exception):  # noqa: N818
    """A dimension has turned out to follow from others, so the model must be read anew."""


class Dimensions:
    def __init__(
        self,
        inputs: Sequence[onnx.ValueInfoProto],
        sizes: Mapping[str, tuple[int, int]],
        shapes: Mapping[str, Sequence[int]],
    ) -> None:
        """A dimension that `sizes` lacks is read off the `shapes` of the inputs, if given."""
        self.ranges = dict(sizes)
        self._axes = {
            value.name: [self._name(value, *axis) for axis in enumerate(_dims_of(value))]
            for value in inputs
        }
        every = (axis for axes in self._axes.values() for axis in axes)
        self._names = list(dict.fromkeys(axis for axis in every if isinstance(axis, str)))
        for name, (low, high) in sizes.items():
            if name not in self._names:
                has = ", ".join(self._names) or "none"
                raise InputError(
                    f"the model has no symbolic dimension named {name!r}; it has {has}"
                )
            if not 0 <= low <= high or high >= 2**31:
                raise InputError(f"{name} must rise within 0..{2**31 - 1}, but is {low}..{high}")
        for name, shape in shapes.items():
            for axis, extent in zip(self._axes.get(name, ()), shape, strict=False):
                if isinstance(axis, str):
                    self.ranges.setdefault(axis, (extent, extent))
        self._equal_to: dict[str, Size] = {}

    def _name(
        self, value: onnx.ValueInfoProto, axis: int, dim: onnx.TensorShapeProto.Dimension
    ) -> int | str:
        """Its extent, if that is fixed. Any other can go by its place."""
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return int(dim.dim_value)
        place, own = re.sub(r"[^\w.:/-]", "_", value.name) + f".{axis}", str(dim.dim_param)
        is_usable = own in self.ranges or (
            re.fullmatch(r"[\w.:/+*-]+", own) and own not in _NO_NAMES
        )
        return own if is_usable and place not in self.ranges else place

    def size_of(self, name: str) -> Size | None:
        if name in self._equal_to:
            size: Size = evaluate(self._equal_to[name], lambda atom: self.size_of(atom.text))
            return size
        if name not in self._names:
            return None
        low, high = self.ranges.get(name, _PROVISIONAL)
        # Each lies elsewhere in its range, which tells apart the symbols that have the same ends.
        middle = low + (high - low) * (self._names.index(name) + 1) // (len(self._names) + 1)
        return symbol(name, (low, high, *(min(middle + n, high) for n in range(SETTINGS - 2))))

    def shape_of(self, name: str) -> Sizes:
        """That of an input."""
        sizes = (self.size_of(axis) if isinstance(axis, str) else axis for axis in self._axes[name])
        return tuple(size for size in sizes if size is not None)

    def equate(self, a: Size, b: Size) -> None:
        """For two extents that a node needs to be equal. Raises Equated or Untranslatable."""
        if a == b:
            return
        solutions = {
            name: size
            for name, size in linear_symbols(a - b).items()
            if bounds(size)[0] >= 0 and (name not in self.ranges or self._meets(name, size))
        }
        if not solutions:
            raise Untranslatable(f"the extents {a} and {b} differ")
        name = max(solutions, key=lambda n: (n not in self.ranges, self._names.index(n)))
        self._equal_to[name] = solutions[name]
        raise Equated

    def _meets(self, name: str, size: Size) -> bool:
        (low, high), (least, most) = self.ranges[name], bounds(size)
        return least <= high and low <= most

    def check_all_known(self) -> None:
        if missing := [n for n in self._names if n not in self.ranges and n not in self._equal_to]:
            examples = " ".join(shlex.quote(f"{name}=1..32") for name in missing)
            raise InputError(
                f"its dimensions are symbolic: {', '.join(missing)}. Give each a size or a range "
                f"after the file's name, as in {examples}"
            )


def _dims_of(value: onnx.ValueInfoProto) -> Sequence[onnx.TensorShapeProto.Dimension]:
    return list(value.type.tensor_type.shape.dim)
