"""Indices from data: experts, paged attention and gathers."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.programs.line import COMPARED_ROWS, Inputs, Line, Side, calling, compiled

# Each of these rows reads its own expert's weights, in f64.
COMPARED_TOKENS = 8


def _sorted(keys: Tensor, experts: int) -> tuple[Tensor, Tensor]:
    """The order of the rows, and where each expert's end in it."""
    values, order = keys.flatten().sort(stable=True)
    ends = torch.arange(experts, dtype=keys.dtype, device=keys.device)
    return order, torch.searchsorted(values, ends, right=True, out_int32=True)


@dataclass(frozen=True)
class Routed(Line):
    # Whether half of the rows go to one expert.
    is_skewed: bool = False

    SMALL: ClassVar = {"Experts": 4, "Chosen": 2}

    def keys(self, device: torch.device, *shape: int) -> Tensor:
        keys = torch.randint(self.sizes["Experts"], shape, dtype=torch.int32, device=device)
        return keys * (torch.rand(shape, device=device) < 0.5) if self.is_skewed else keys


@dataclass(frozen=True)
class ExpertLinear(Routed):
    def inputs(self, device: torch.device) -> list[Tensor]:
        m, experts, n, k = (self.sizes[size] for size in ("M", "Experts", "N", "K"))
        weights = self.normal(device, experts, n, k, scale=k**-0.5)
        return [self.normal(device, m, k), weights, self.keys(device, m)]

    def peers(self, device: torch.device) -> dict[str, Side]:
        """The peer's rows are sorted beforehand."""

        def prepare(inputs: Inputs) -> Callable[[], Tensor]:
            x, w, keys = inputs
            order, ends = _sorted(keys, len(w))
            return partial(torch._grouped_mm, x[order], w.mT, ends)

        def errors(result: Tensor, inputs: Inputs) -> Tensor:
            return self.errors(result[_sorted(inputs[2], len(inputs[1]))[0].argsort()], inputs)

        return {"grouped_mm": Side(prepare, errors)}

    def errors(self, result: Tensor, inputs: Inputs) -> Tensor:
        x, w, keys = inputs
        rows = range(min(COMPARED_TOKENS, len(x)))
        return torch.stack([result[i] - w[keys[i]].double() @ x[i].double() for i in rows])


def expert_layer(
    x: Tensor, gate: Tensor, up: Tensor, down: Tensor, keys: Tensor, shares: Tensor
) -> Tensor:
    order, ends = _sorted(keys, len(gate))
    rows = x[order // keys.shape[1]]
    gates, values = (torch._grouped_mm(rows, w.mT, ends) for w in (gate, up))
    results = torch._grouped_mm(functional.silu(gates) * values, down.mT, ends)
    unsorted = torch.empty_like(results).index_copy_(0, order, results)
    return (unsorted.view(*keys.shape, -1) * shares[..., None]).sum(1).to(x.dtype)


@dataclass(frozen=True)
class ExpertLayer(Routed):
    def inputs(self, device: torch.device) -> list[Tensor]:
        t, experts, chosen, d, h = (self.sizes[s] for s in ("T", "Experts", "Chosen", "D", "H"))
        shapes = (h, d), (h, d), (d, h)
        weights = [self.normal(device, experts, n, k, scale=k**-0.5) for n, k in shapes]
        shares = torch.rand(t, chosen, device=device)
        return [self.normal(device, t, d), *weights, self.keys(device, t, chosen), shares]

    def peers(self, device: torch.device) -> dict[str, Side]:
        return {"inductor": calling(compiled(expert_layer))}

    def errors(self, result: Tensor, inputs: Inputs) -> Tensor:
        x, *weights, keys, shares = inputs
        errors = []
        for t in range(min(COMPARED_TOKENS, len(x))):
            gate, up, down = (each[keys[t]].double() for each in weights)
            hidden = functional.silu(gate @ x[t].double()) * (up @ x[t].double())
            errors.append(result[t] - shares[t].double() @ (down @ hidden[..., None])[..., 0])
        return torch.stack(errors)


@dataclass(frozen=True)
class Paged(Line):
    """Its peer reads a contiguous cache, to the full length."""

    is_ragged: bool = False

    SMALL: ClassVar = {"B": 2, "H": 8, "D": 16, "Pool": 8}

    def inputs(self, device: torch.device) -> list[Tensor]:
        b, h, g, d, s, page, pool = (self.sizes[n] for n in [*"BHGDS", "Page", "Pool"])
        caches = [self.normal(device, pool, page, h // g, d) for _ in range(2)]
        table = torch.randperm(pool, device=device)[: b * s // page].view(b, -1)
        lengths = torch.randint(1 if self.is_ragged else s, s + 1, (b,), device=device)
        return [self.normal(device, b, h, d), *caches, table.int(), lengths.int()]

    def timed_on(self, inputs: Inputs) -> Mapping[str, Tensor]:
        return {"Length": inputs[-1]} if self.is_ragged else {}

    @staticmethod
    def _contiguous(inputs: Inputs) -> list[Tensor]:
        query, *caches, table, _ = inputs
        gathered = (each[table].flatten(1, 2).transpose(1, 2).contiguous() for each in caches)
        return [query[:, :, None], *gathered]

    def peers(self, device: torch.device) -> dict[str, Side]:
        def prepare(inputs: Inputs) -> Callable[[], Tensor]:
            attend = partial(functional.scaled_dot_product_attention, enable_gqa=True)
            return partial(attend, *self._contiguous(inputs))

        def errors(result: Tensor, inputs: Inputs) -> Tensor:
            lengths = torch.full_like(inputs[-1], self.sizes["S"])
            return self.errors(result[:, :, 0], [*inputs[:-1], lengths])

        return {"contiguous": Side(prepare, errors)}

    def errors(self, result: Tensor, inputs: Inputs) -> Tensor:
        """As shares of each row's size, which falls with its length."""
        query, key, value = (each.double() for each in self._contiguous(inputs))
        sees = torch.arange(self.sizes["S"], device=query.device) < inputs[-1].view(-1, 1, 1, 1)
        exact = functional.scaled_dot_product_attention(query, key, value, sees, enable_gqa=True)
        return (result[:, :, None] - exact) / exact.square().mean(-1, keepdim=True).sqrt()


def embedding_norm(tokens: Tensor, table: Tensor, gain: Tensor) -> Tensor:
    return functional.rms_norm(functional.embedding(tokens, table), list(gain.shape), gain, 1e-6)


@dataclass(frozen=True)
class Embedding(Line):
    def inputs(self, device: torch.device) -> list[Tensor]:
        t, words, d = (self.sizes[size] for size in ("T", "Words", "D"))
        tokens = torch.randint(words, (t,), device=device)
        return [tokens, self.normal(device, words, d), self.normal(device, d)]

    def peers(self, device: torch.device) -> dict[str, Side]:
        return {"inductor": calling(compiled(embedding_norm))}

    def errors(self, result: Tensor, inputs: Inputs) -> Tensor:
        tokens, table, gain = inputs
        rows = table[tokens[-COMPARED_ROWS:]].double()
        exact = functional.rms_norm(rows, list(gain.shape), gain.double(), 1e-6)
        return result[-COMPARED_ROWS:] - exact


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    wide = logits.to(torch.promote_types(logits.dtype, torch.float32))
    return functional.cross_entropy(wide, labels, reduction="none")


@dataclass(frozen=True)
class CrossEntropy(Line):
    def inputs(self, device: torch.device) -> list[Tensor]:
        t, words = self.sizes["T"], self.sizes["Words"]
        return [self.normal(device, t, words), torch.randint(words, (t,), device=device)]

    def peers(self, device: torch.device) -> dict[str, Side]:
        return {"inductor": calling(compiled(cross_entropy))}

    def errors(self, result: Tensor, inputs: Inputs) -> Tensor:
        logits, labels = (each[-COMPARED_ROWS:] for each in inputs)
        return result[-COMPARED_ROWS:] - cross_entropy(logits.double(), labels)


def lines() -> Iterator[Line]:
    for suffix, is_skewed in (("", False), ("-skewed", True)):
        many = {"Experts": 128, "N": 1536, "K": 2048}
        few = {"M": 8192, "Experts": 8, "N": 14336, "K": 4096}
        for sizes in ({"M": 32768, **many}, few, {"M": 128, **many}):
            label = f"{sizes['M']}{suffix}"
            yield ExpertLinear("experts", "expert_linear", sizes, label=label, is_skewed=is_skewed)
        for tokens in (4096, 16):
            sizes = {"T": tokens, "Experts": 128, "Chosen": 8, "D": 2048, "H": 768}
            label = f"{tokens}{suffix}"
            yield ExpertLayer("experts", "expert_layer", sizes, label=label, is_skewed=is_skewed)
    sizes = {"B": 16, "H": 32, "G": 4, "D": 128, "S": 4096, "Page": 16, "Pool": 8192}
    yield Paged("paged", "attention_paged", sizes, label="full")
    yield Paged("paged", "attention_paged", sizes, label="ragged", is_ragged=True)
    yield Embedding("gathers", "embedding_norm", {"T": 8192, "Words": 128256, "D": 4096})
    yield CrossEntropy("gathers", "cross_entropy", {"T": 8192, "Words": 32768})
