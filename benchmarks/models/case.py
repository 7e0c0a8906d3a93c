"""What is timed: a model with its inputs, and one step of it."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

# A model with state must bear so many steps between two rewinds.
MOST_STEPS = 250


class Stateful(nn.Module):
    def rewind(self) -> None:
        """Brings back the state before the first step, at the same addresses."""
        raise NotImplementedError


@dataclass
class Case:
    model: nn.Module
    inputs: list[Tensor]
    # A model that trains returns its loss, and a step also gives its parameters' gradients.
    trains: bool = False

    def __post_init__(self) -> None:
        self._parameters = list(self.model.parameters())

    def to(self, dtype: torch.dtype) -> "Case":
        """Converts the model in place."""
        inputs = [each.to(dtype) if each.is_floating_point() else each for each in self.inputs]
        return replace(self, model=self.model.to(dtype), inputs=inputs)

    def in_f32(self) -> "Case":
        return replace(self, model=copy.deepcopy(self.model)).to(torch.float32)

    def rewind(self) -> None:
        if isinstance(self.model, Stateful):
            self.model.rewind()

    def step(self, forward: Callable[..., Any]) -> Any:
        """`forward` is the model, or its compiled form."""
        with torch.set_grad_enabled(self.trains):
            result = forward(*self.inputs)
        if self.trains:
            return result.detach(), torch.autograd.grad(result, self._parameters)
        return result

    def first_step(self, forward: Callable[..., Any]) -> Any:
        self.rewind()
        return self.step(forward)

    def error(self, results: Any, truths: Any) -> float:
        """The worst tensor's distance from its truth, relative to that. NaN counts as infinite.

        The norm is the maximum. In training it is Euclidean, since a rounding that flips a ReLU
        moves single elements of a gradient by much.
        """
        norm = partial(torch.linalg.vector_norm, ord=2 if self.trains else math.inf)
        pairs = zip(tree_leaves(results), tree_leaves(truths), strict=True)
        worst = torch.stack([norm(result - truth) / norm(truth) for result, truth in pairs]).max()
        return math.inf if worst.isnan() else float(worst)
