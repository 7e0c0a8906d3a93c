"""Has Inductor lay out a kernel's input with the strides and the alignment that the kernel needs.

`ExternKernel.require_exact_strides` would not do. It takes two symbolic strides for equal if they
are at the first call, and it computes a value anew for each kernel that reads a view of it.
"""

from collections.abc import Sequence
from typing import Any

import sympy
from torch._inductor import ir
from torch._inductor.lowering import slice_
from torch._inductor.virtualized import V


def _is(first: sympy.Expr, second: sympy.Expr | int) -> bool:
    return bool(V.graph.sizevars.statically_known_equals(first, second))


def _dense_order(shape: Sequence[sympy.Expr], strides: Sequence[sympy.Expr]) -> list[int] | None:
    """The axes of more than one element, innermost first; or None if there are gaps or overlaps."""
    left = [axis for axis, extent in enumerate(shape) if not _is(extent, 1)]
    order, step = [], sympy.Integer(1)
    while left:
        axis = next((axis for axis in left if _is(strides[axis], step)), None)
        if axis is None:
            return None
        left.remove(axis)
        order.append(axis)
        step *= shape[axis]
    return order


def _order_under(view: Any, order: Sequence[int]) -> list[int]:
    """The order of the axes of a view's base, innermost first, that follows that of the view's."""
    variables = [sympy.Dummy(integer=True, nonnegative=True) for _ in view.get_size()]
    index: Sequence[sympy.Expr] = variables
    while isinstance(view, ir.BaseView):
        index, view = view.make_reindexer()(index), view.data

    def rank(base_axis: int) -> tuple[int, int]:
        symbols = sympy.sympify(index[base_axis]).free_symbols
        places = (place for place, axis in enumerate(order) if variables[axis] in symbols)
        return min(places, default=len(order)), -base_axis

    return sorted(range(len(index)), key=rank)


def _settle(tensor: Any, strides: Sequence[sympy.Expr]) -> None:
    """Stores a value whose layout is still open, if that can give the tensor these strides."""
    view = tensor.data
    base = view.unwrap_view() if isinstance(view, ir.BaseView) else view
    order = _dense_order(view.get_size(), strides)
    if not isinstance(base, ir.StorageBox):
        return
    is_open = isinstance(base.data, ir.Loops) or isinstance(
        base.maybe_get_layout(), ir.FlexibleLayout
    )
    if not is_open or order is None or not _is(base.get_numel(), view.get_numel()):
        return
    fill_order = _order_under(view, order)
    base.realize()
    if isinstance(base.get_layout(), ir.FlexibleLayout):
        exact = ir.FlexibleLayout.fill_ordered(base.get_size(), fill_order)
        ir.as_storage_and_layout(base, exact_strides=exact)


def _in_memory(tensor: Any, strides: Sequence[sympy.Expr]) -> tuple[ir.Buffer, sympy.Expr] | None:
    """The buffer and the offset at which the tensor has these strides, if there are any."""
    if not isinstance(tensor, ir.TensorBox):
        return None
    try:
        _settle(tensor, strides)
        view: Any = tensor.data
        if isinstance(view, ir.BaseView) and ir.is_storage_and_layout(view.unwrap_view()):
            view = ir.ExternKernel.convert_to_reinterpret_view(view)
        storage, layout = ir.as_storage_and_layout(view)
    except NotImplementedError:  # Inductor's word for a value that no strides describe.
        return None
    axes = zip(tensor.get_size(), layout.stride, strides, strict=True)
    if not all(_is(extent, 1) or _is(actual, needed) for extent, actual, needed in axes):
        return None
    buffer: Any = storage
    while not isinstance(buffer, ir.Buffer):
        buffer = buffer.data
    is_own = isinstance(buffer.layout, ir.FixedLayout | ir.NonOwningLayout)
    return (buffer, layout.offset) if is_own else None


def _is_aligned(view: Any) -> bool:
    """On the CPU, a kernel needs only the alignment of the elements."""
    if view.get_device().type == "cpu":
        return True
    if ir.is_unaligned(view):
        return False
    # A part of a concatenation lies in the buffer of the whole.
    layout = view.unwrap_view().get_layout()
    return not isinstance(layout, ir.NonOwningLayout) or _is_aligned(layout.view)


def laid_out(tensor: Any, strides: Sequence[sympy.Expr]) -> ir.ReinterpretView:
    """A stride of 0 says that the tensor is the same all along that axis."""
    device, dtype, shape = tensor.get_device(), tensor.get_dtype(), tensor.get_size()

    def view_of(buffer: ir.IRNode, offset: sympy.Expr) -> ir.ReinterpretView:
        layout = ir.FixedLayout(device, dtype, shape, list(strides), offset)
        return ir.ReinterpretView(data=ir.StorageBox(buffer), layout=layout)

    for axis, stride in enumerate(strides):
        if _is(stride, 0) and not _is(shape[axis], 1):
            tensor = slice_(tensor, axis, 0, 1)
    if (place := _in_memory(tensor, strides)) and _is_aligned(view := view_of(*place)):
        return view
    # Inductor fuses the copy of a computed value into the kernel that computes it.
    copy, _ = ir.as_storage_and_layout(ir.ExternKernel.copy_input(tensor), exact_strides=strides)
    return view_of(copy.data, sympy.Integer(0))
