"""Writes a region in the expression language, or as a preset."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from tilewright._errors import InputError
from tilewright._kernel import Kernel
from tilewright._models.axes import (
    merge_axes,
    order_axes,
    order_statements,
    reduces_columns,
    rereads_columns,
)
from tilewright._models.conditions import reduce_conditions
from tilewright._models.expressions import Call, Expr, Loop, Read, Size, literal, reads_in
from tilewright._models.folding import fold
from tilewright._models.graph import Derived, Graph, Miss, Preset, Untranslatable, Value, in_order
from tilewright._models.layouts import Layouts, is_dense
from tilewright._models.lets import Lets, Tensor
from tilewright._models.masks import move_masks
from tilewright._models.regions import Region, Result, regions_of
from tilewright._models.remainder import halves_of, remainder_of
from tilewright._models.sizes import Dim, Shape, Varying, dense_strides, largest, order_of
from tilewright._native import Workload, parse
from tilewright._workloads import Range, preset

# The settings of the symbols between which the sizes range.
Ends = tuple[int, int]

_LOOPS, _TERMS = "ijmnxyzw", "krstuvpq"
_MINOR = ("cast", "to_copy", "convert_element_type", "clone")
_parse = cache(parse)


def _span(size: Varying, ends: Ends, least: int = 1) -> tuple[int, int]:
    low, high = sorted(max(least, size.values[setting]) for setting in ends)
    return low, max(high, low + 1)  # A range of one value would not be a kernel's argument.


class _Text:
    """The statements, and the sizes that they name."""

    def __init__(self, lets: Lets, allow: Sequence[str], least_extent: int) -> None:
        self._lets = lets
        self._least_extent = least_extent
        self._derived: dict[Dim, Derived] = {}
        for each in lets.derived:
            is_new = isinstance(each.extent, Varying) and each.extent not in self._derived
            if is_new and each.extent not in self._sources(each.source):
                self._derived[each.extent] = each
        # Each with the least value at which no extent is below `least_extent`.
        self.sizes: dict[Varying, int] = {}
        self.derived: dict[Derived, str] = {}
        self._loops: dict[Loop, str] = {}

        statements = [tensor for tensor in lets.tensors if tensor.body is not None]
        read = (each.tensor for tensor in statements for each in reads_in(tensor.body or 0))
        self.inputs = [tensor for tensor in dict.fromkeys(read) if tensor.body is None]
        self.outputs = [tensor for tensor in statements if tensor in lets.outputs]
        self._names = {tensor: f"x{place}" for place, tensor in enumerate(self.inputs)}
        counts: Counter[str] = Counter()
        for tensor in statements:
            counts[name := tensor.value.name] += 1
            self._names[tensor] = f"{name}_{counts[name]}" if counts[name] > 1 else name

        self.lines = [f"allow {', '.join(allow)}"] if allow else []
        for tensor in self.inputs:
            kind = "constant" if tensor.value.is_constant else "input"
            self.lines.append(f"{kind} {self._head(tensor)}")
        self.lines += map(self._statement, statements)
        self.lines[:0] = (f"size D{i} = {text}" for i, text in enumerate(self.derived.values()))

    def _sources(self, size: Dim) -> Iterator[Dim]:
        yield size
        if size in self._derived:
            yield from self._sources(self._derived[size].source)

    def _extent(self, size: Dim, least: int | None = None) -> str:
        if isinstance(size, int):
            return str(size)
        least = self._least_extent if least is None else least
        if size in self._derived:
            _, source, offset, divisor = rule = self._derived[size]
            base = self._extent(source, least * divisor - offset)
            self.derived[rule] = f"({base} + {offset}) / {divisor}"
            return f"D{[*self.derived].index(rule)}"
        self.sizes[size] = max(self.sizes.get(size, self._least_extent), least)
        return f"S{[*self.sizes].index(size)}"

    def _head(self, tensor: Tensor) -> str:
        shape = tensor.shape
        axes = [self._extent(extent) for extent in shape]
        if tensor.body is not None:
            loops = [self._loops[tensor.loops[place]] for place in tensor.shown]
            axes = [f"{loop}: {axis}" for loop, axis in zip(loops, axes, strict=True)]
        head = f"{self._names[tensor]}: {tensor.dtype}[{', '.join(axes)}]"
        if tensor.strides is None:
            return head
        strides = tuple(tensor.strides[place] for place in tensor.shown)
        return head if is_dense(shape, strides) else f"{head} strides {[*strides]}"

    def _statement(self, tensor: Tensor) -> str:
        assert tensor.body is not None
        if max(len(tensor.shown), len(tensor.terms)) > len(_LOOPS):
            raise Untranslatable(f"a statement would have over {len(_LOOPS)} axes")
        self._loops = dict(zip((tensor.loops[i] for i in tensor.shown), _LOOPS, strict=False))
        self._loops |= zip(tensor.terms, _TERMS, strict=False)
        extents = (self._extent(self._lets.factor_of[loop].extent) for loop in tensor.terms)
        terms = ", ".join(map("{}: {}".format, _TERMS, extents))
        start = f"{tensor.reduction}({terms}) " if tensor.reduction else ""
        kind = "output" if tensor in self.outputs else "let"
        return f"{kind} {self._head(tensor)} = {start}{self._text(tensor.body)}"

    def _text(self, expr: Expr) -> str:
        match expr:
            case Call(form=form, operands=operands):
                return form.format(*map(self._text, operands))
            case Loop():
                return self._loops[expr]
            case Size(dim=dim):
                return self._extent(dim)
            case Read(tensor=tensor, indices=indices, fill=fill):
                shown = ", ".join(self._text(indices[place]) for place in tensor.shown)
                read = f"{self._names[tensor]}[{shown}]"
                return read if fill is None else f"pad({read}, {literal(fill)})"
        assert isinstance(expr, int | float)
        return literal(expr)


class Program:
    """A region's workload, and how its kernel is called. Raises Untranslatable."""

    def __init__(self, region: Region, layouts: Layouts, slices: Mapping[Value, Shape]) -> None:
        """`slices` has the strides of the inputs that are read where they lie in a wider tensor."""
        self.region = region
        definition = region.outputs[0].definition
        self.preset = definition if isinstance(definition, Preset) else None
        self._text: _Text | None = None
        self.reduces_columns = self.rereads_columns = False
        # In the kernel's order.
        self.inputs: list[Value] = []
        self.outputs = region.outputs
        self.sizes: list[Varying] = []
        self.derived: list[Derived] = []
        # As the kernel takes its inputs and its outputs.
        self.strides: dict[Value, Shape] = {}
        # As it declares them, with its own axes.
        self._shapes: list[Shape] = []
        if self.preset:
            self.inputs, self.outputs = [*self.preset.inputs], [*self.preset.outputs]
            self.sizes = [*self.preset.sizes]
            self.strides = {v: dense_strides(v.extents) for v in (*self.inputs, *self.outputs)}
            self._shapes = [value.extents for value in (*self.inputs, *self.outputs)]
        else:
            self._write(layouts, slices)
        self.workload()

    def _write(self, layouts: Layouts, slices: Mapping[Value, Shape]) -> None:
        region = self.region
        self.strides = {v: slices.get(v) or layouts.strides(v) for v in region.inputs}
        for value in region.outputs:
            own = layouts.strides(value) if value.source else dense_strides(value.extents)
            self.strides[value] = dense_strides(value.extents, order_of(own))
        products = [value.product for value in region.products if value.product]
        for product in products:
            for value, order in product.operand_orders.items():
                if value in self.strides and (layouts.may_copy or value.is_constant):
                    self.strides[value] = dense_strides(value.extents, order)
        allow = sorted({name for product in products for name in product.allow})
        allow += ["rescale"] if region.rescales else []
        lets = Lets(region.outputs, self.strides, is_chain=region.is_chain)
        fold(lets)
        reduce_conditions(lets)
        if region.rescales:
            move_masks(lets)
        order_axes(lets)
        merge_axes(lets)
        if not products:
            order_statements(lets)
        text = self._text = _Text(lets, allow, 1 if layouts.has_framework else 0)
        self.reduces_columns = not products and reduces_columns(lets)
        self.rereads_columns = not products and rereads_columns(lets)
        self.inputs = [tensor.value for tensor in text.inputs]
        self.outputs = [tensor.value for tensor in text.outputs]
        self.sizes, self.derived = [*text.sizes], [*text.derived]
        self._shapes = [tensor.shape for tensor in (*text.inputs, *text.outputs)]
        if not self.inputs and layouts.has_framework:
            raise Untranslatable("its operands are all constant")

    def place_of(self, result: Result) -> int:
        """That of the output which holds it."""
        return 0 if self.preset else self.outputs.index(self.region.outputs[result.output])

    @property
    def name(self) -> str:
        """Those of its main operators, as in addmm_gelu."""
        members = in_order(self.region.replaces)
        main = [value for value in members if value.source and value.name not in _MINOR]
        return "_".join(dict.fromkeys(value.name for value in main[:1] + main[-1:])) or "kernel"

    @property
    def title(self) -> str:
        def shapes(values: Sequence[Value]) -> str:
            return ", ".join(f"{value.dtype}{list(value.extents)}" for value in values)

        most = sorted(self.inputs, key=lambda value: -largest(value.elements))[:2]
        inputs = [value for value in self.inputs if value in most]
        return f"{self.name} of {shapes(inputs)} to {shapes(self.outputs[-1:])}"

    def sizes_for(self, kernel: Kernel) -> list[Dim] | None:
        """What to pass to the kernel of a range that covers it. None if no shape tells."""
        found: list[set[Dim]] = [set() for _ in kernel._native.ranges()]
        for declared, shape in zip(kernel._tensors, self._shapes, strict=True):
            for formula, extent in zip(declared.shape, shape, strict=True):
                if isinstance(formula, tuple) and formula[0] == "size":
                    found[formula[1]].add(extent)
        return [each.pop() for each in found] if all(len(each) == 1 for each in found) else None

    def workload(self, ends: Ends = (0, 1)) -> Workload:
        """Its sizes range between their values at two settings of the symbols."""
        least = self._text.sizes if self._text else {}
        ranges = [_span(size, ends, least.get(size, 1)) for size in self.sizes]

        def spanned(key: Any) -> Any:
            if isinstance(key, Varying):
                return Range(*ranges[self.sizes.index(key)])
            return [*map(spanned, key)] if isinstance(key, tuple) else key

        try:
            if self.preset:
                keys = self.preset.keys
                return preset(self.preset.name, {name: spanned(keys[name]) for name in keys})
            assert self._text
            sizes = [f"size S{place} in {low}..{high}" for place, (low, high) in enumerate(ranges)]
            return _parse("".join(f"{line}\n" for line in sizes + self._text.lines))
        except InputError as error:
            raise Untranslatable(str(error).partition("\n")[0]) from None


def sliced_for(chain: Region, regions: Iterable[Region]) -> list[Region]:
    """The joined products, parts of whose results the chain reads."""
    inputs = set(chain.inputs) if chain.is_chain else set()
    return [
        region
        for region in (regions if inputs else ())
        if any(result.columns and result.value in inputs for result in region.results)
    ]


def _slices_of(joined: Iterable[Region]) -> dict[Value, Shape]:
    return {
        result.value: dense_strides(region.outputs[0].extents)
        for region in joined
        for result in region.results
    }


def programs_of(
    graph: Graph, *, may_copy: bool, may_rescale: bool, parted: Iterable[Value] = ()
) -> tuple[list[Program], list[Miss]]:
    """`may_copy` says whether the framework will lay an input out anew, if a kernel asks for it.

    The `parted` products start no chain, and are joined with no other.
    """
    layouts, parted = Layouts(graph, may_copy), set(parted)
    misses = list(graph.misses)
    # What the language cannot say of a chain changes how its neighbours are cut.
    while True:
        regions, count = regions_of(graph, may_rescale, parted), len(parted)
        chains: dict[Region, Program] = {}
        for chain in (region for region in regions if region.is_chain):
            joined = sliced_for(chain, regions)
            try:
                chains[chain] = Program(chain, layouts, _slices_of(joined))
            except Untranslatable as why:
                parted.update(value for region in joined or [chain] for value in region.products)
                if not joined and chain.products[0].starts_chain:
                    misses.append(Miss(chain.results[0].value.node, str(why)))
        if len(parted) == count:
            break

    programs, waiting = [], regions[::-1]
    while waiting:
        region = waiting.pop()
        try:
            programs.append(chains.get(region) or Program(region, layouts, {}))
        except Untranslatable as why:
            if smaller := region.bare_products():
                waiting += reversed(smaller)
            elif (region.products and graph.has_framework) or isinstance(
                region.outputs[0].definition, Preset
            ):
                misses.append(Miss(region.results[0].value.node, str(why)))

    waiting = [] if graph.has_framework else remainder_of(graph, (p.region for p in programs))
    while waiting:
        region = waiting.pop()
        try:
            programs.append(Program(region, layouts, {}))
        except Untranslatable as why:
            waiting += (halves := halves_of(region))
            misses += [] if halves else [Miss(region.outputs[0].node, str(why))]
    return programs, misses
