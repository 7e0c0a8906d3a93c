"""The operators through which a compiled graph reaches its calls."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tilewright.torch._calls import Call

# None is ever dropped, since compiled graphs know them by number.
_calls: list[Call] = []


def _run(number: int, workload: str, tensors: Sequence[Tensor]) -> Tensor:
    """The workload's line is for those who read the generated code."""
    return _calls[number](tensors)


def _foresee(number: int, workload: str, tensors: Sequence[Tensor]) -> Tensor:
    return _calls[number].theirs(tensors)


_library = torch.library.Library("tilewright", "DEF")
for _name, _tags in {
    "call": (),
    "waiting_call": (torch.Tag.dynamic_output_shape, torch.Tag.cudagraph_unsafe),
}.items():
    _library.define(
        f"{_name}(int number, str workload, Tensor[] tensors) -> Tensor",
        tags=(torch.Tag.needs_exact_strides, *_tags),
    )
    _library.impl(_name, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"tilewright::{_name}", _foresee, lib=_library)


class Registered:
    """The operator that runs a call, and its arguments before the tensors."""

    def __init__(self, call: Call, workload: str) -> None:
        operators = torch.ops.tilewright
        self.operator = (operators.call if call.can_be_captured else operators.waiting_call).default
        _calls.append(call)
        self.arguments = _calls.index(call), workload
