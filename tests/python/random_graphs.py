"""Seeded random PyTorch graphs: one to three products, among other operators of every kind.

A graph is source text, which a failure prints, and `python random_graphs.py SEED` too. It is grown
a statement at a time. Each is run at once at every call's sizes, and dropped if PyTorch refuses it,
so the generator need not know the rules of shapes.
"""

import math
import random
import re
import sys
from dataclasses import dataclass
from functools import partial

import torch
from torch.nn import functional

TYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
MOST_ELEMENTS = 12000


def tensor(seed, shape, dtype, values="normal", scale=1, order=None, step=1, gap=0, offset=0, **to):
    """An input. `order` lists its axes from the outermost in memory, `step` is the innermost's
    stride, and `gap` elements follow each row. `to` may give a `device`, and a wider `floats`."""
    draw = {"size": shape, "generator": torch.Generator().manual_seed(seed)}
    if dtype == torch.int8:
        data = torch.randint(-128, 128, **draw)
    elif values == "whole":
        data = torch.randint(-2, 3, **draw) * scale
    else:
        data = torch.randn(**draw) * scale
    if values == "special":
        huge, tiny = (2e4, 1e-6) if dtype == torch.float16 else (1e30, 1e-30)
        rare = torch.tensor([math.nan, math.inf, -math.inf, huge, -huge]) * 1.25
        common = torch.tensor([0.0, -0.0, tiny, -tiny])
        data = data.where(torch.rand(**draw) > 0.1, common[torch.randint(4, **draw)])
        odd = rare[torch.randint(5, **draw)] * (1 + torch.rand(**draw))
        data = data.where(torch.rand(**draw) > min(0.05, 2 / data.numel()), odd)

    strides, span = [0] * len(shape), step
    for axis in reversed(order or range(len(shape))):
        strides[axis], span, gap = span, span * shape[axis] + gap, 0
    wide = to.get("floats") if dtype.is_floating_point else None
    # What lies between the elements spoils any result that reads it.
    filler = math.nan if dtype.is_floating_point else 99
    storage = torch.full((offset + span,), filler, dtype=wide or dtype, device=to.get("device"))
    return storage.as_strided(shape, strides, offset).copy_(data.to(dtype)).detach()


@dataclass
class Graph:
    source: str
    coarsest: torch.dtype  # Of its types of floats.
    calls: int  # With several, it has dynamic sizes.
    has_gradients: bool
    has_specials: bool

    def function(self, floats=None):
        """With `floats`, that type stands for every type of floats."""
        return _run(self.source, dict.fromkeys(TYPES, floats) if floats else {})["graph"]

    def inputs(self, call, floats=None, device="cpu"):
        make = partial(tensor, floats=floats, device=device)
        return _run(self.source, {"tensor": make})["inputs"](call)


def _run(source, names):
    names = {"torch": torch, "F": functional, "tensor": tensor} | TYPES | names
    exec(source, names)
    return names


@dataclass
class _Value:
    """A size is a number, or a tuple with one for each call."""

    name: str
    shape: list
    type: str

    def __str__(self):
        return self.name

    @property
    def rank(self):
        return len(self.shape)

    @property
    def elements(self):
        """At least."""
        return math.prod(map(_least, self.shape))


class _UnfitError(Exception):
    """A step does not apply to its value."""


def _fixed(size):
    if isinstance(size, tuple):
        raise _UnfitError
    return size


def _least(size):
    return min(size) if isinstance(size, tuple) else size


class _Builder(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.type = self.choice(["f32", "f32", "bf16", "f16"])
        self.low = self.type if self.type != "f32" else self.pick("bf16", "f16")
        self.values = self.choices(["normal", "whole", "special"], [6, 2, 2])[0]
        # Which gradients are NaN depends on how a derivative is written.
        self.has_gradients = self.values != "special" and self.chance(0.3)
        self.calls = self.pick(2, 3) if self.chance(0.2) else 1
        # Whole tiles, and aligned rows, reach other schedules than odd sizes do.
        self.sizes = [8, 16, 16, 32] if self.chance(0.35) else [1, 2, 3, 4, 5, 6, 7, 8, 12, 17]
        self.scopes = [_run("", {"call": call}) for call in range(self.calls)]
        self.inputs, self.statements, self.computed, self.steps = [], [], [], []

    def chance(self, probability):
        return self.random() < probability

    def pick(self, *options):
        return self.choice(options)

    def size(self):
        return self.choice(self.sizes)

    def dynamic(self, least):
        """Later sizes stay under twice the first, and so within the backend's range."""
        first = self.randint(least + 2, least + 5)
        others = [size for size in range(least, 2 * first) if size != first]
        return (first, *self.sample(others, self.calls - 1))

    def axis(self, x):
        return self.randrange(x.rank)

    def input(self, shape, type, terms=1, order=None, finite=False):
        """`terms` is the length of the sum that it will be a factor in."""
        sizes = "".join(f"{n}[call], " if isinstance(n, tuple) else f"{n}, " for n in shape)
        keys = {}
        if self.values != "normal" and not (finite and self.values == "special"):
            keys["values"] = self.values
        if halvings := round(math.log2(_least(terms)) / 2):
            keys["scale"] = 0.5**halvings
        if order is None and len(shape) > 1 and self.chance(0.3):
            last = (0, *range(2, len(shape)), 1)
            order = self.pick(last, last, tuple(self.sample(range(len(shape)), len(shape))))
        if order and sorted(order) != [*order]:
            keys["order"] = order
        if shape and type in TYPES and self.chance(0.12):
            keys |= self.pick({"step": 2}, {"gap": 3}, {"gap": 8}, {"offset": 1}, {"offset": 8})
        rest = "".join(f", {key}={value!r}" for key, value in keys.items())
        text = f"tensor({self.randrange(10000)}, [{sizes[:-2]}], {type}{rest})"
        return self._define(f"x{len(self.inputs)}", text, self.inputs)

    def let(self, expression):
        value = self._define(f"v{len(self.statements)}", expression, self.statements)
        self.computed.append(value)
        return value

    def _define(self, name, expression, into):
        for scope in self.scopes:
            scope[name] = eval(expression, scope)
        results = [scope[name] for scope in self.scopes]
        if not all(0 < each.numel() <= MOST_ELEMENTS for each in results):
            raise _UnfitError
        into.append((name, expression))
        sizes = zip(*(each.shape for each in results), strict=True)
        names = {dtype: name for name, dtype in TYPES.items()}
        shape = [each if len(set(each)) > 1 else each[0] for each in sizes]
        return _Value(name, shape, names.get(results[0].dtype, str(results[0].dtype)))

    def other(self, x):
        """A second operand that broadcasts to `x`: an earlier value, or a new input."""
        earlier = [
            v for v in self.computed if v is not x and (v.shape, v.type) == (x.shape, x.type)
        ]
        if earlier and self.chance(0.5):
            return self.choice(earlier)
        axis = self.axis(x)
        along_one = [x.shape[axis]] + [1] * (x.rank - 1 - axis)
        some = [size if self.chance(0.5) else 1 for size in x.shape]
        return self.input(self.pick(x.shape, x.shape[-1:], along_one, along_one, some, []), x.type)

    def attempt(self, step, x):
        """Gives None, and leaves no trace, if the step does not fit."""
        lists = self.inputs, self.statements, self.computed, self.steps
        lengths = [len(each) for each in lists]
        try:
            result = step(self, x)
            result = result if isinstance(result, _Value) else self.let(result)
            if result.type in TYPES and result.rank <= 5 and result.elements >= 4:
                self.steps.append(step)
                return result
        except (_UnfitError, RuntimeError, ValueError, IndexError):
            pass
        for each, length in zip(lists, lengths, strict=True):
            del each[length:]
        return None

    def grow(self, weights, x):
        for _ in range(100):
            if result := self.attempt(self.choices([*weights], [*weights.values()])[0], x):
                return result
        return x


# Each step takes the builder and a value, and gives an expression or a value.

# fmt: off
_UNARY = [
    "-X", "X.abs()", "X.relu()", "X.relu()", "X.sigmoid()", "X.tanh()", "X.exp()", "X.exp2()",
    "X.expm1()", "X.sin()", "X.cos()", "X.atan()", "X.erf()", "X.erfc()", "X.square()", "X ** 3",
    "X.sinh()", "X.cosh()", "X.asinh()", "X.tanh().tan()", "(X.tanh() / 2).asin()",
    "(X.tanh() / 2).acos()", "(X.tanh() / 2).atanh()", "(X.abs() + 0.5).log()",
    "(X.abs() + 0.5).log2()", "(X.abs() + 0.5).log10()", "X.abs().log1p()",
    "(X.abs() + 0.25).sqrt()", "(X * X + 0.25).rsqrt()", "(X.abs() + 0.5) ** -1.5", "2 ** X",
    "X.floor()", "X.ceil()", "X.round()", "X.trunc()", "X.frac()", "X.sign()", "X % 1.5",
    "X.fmod(1.5)", "X.clamp(-0.5, 1)", "X.clamp(min=0.25)", "X.clamp(max=0)",
    "F.gelu(X)", "F.gelu(X, approximate='tanh')", "F.silu(X)", "F.mish(X)", "F.elu(X, 0.5)",
    "F.selu(X)", "F.celu(X, 2.0)", "F.softplus(X)", "F.softsign(X)", "F.logsigmoid(X)",
    "F.leaky_relu(X, 0.1)", "F.relu6(X)", "F.hardtanh(X)", "F.hardswish(X)", "F.hardsigmoid(X)",
    "F.softshrink(X)", "F.hardshrink(X)", "F.threshold(X, 0.5, -2.0)", "X.nan_to_num(1, 2, -2)",
]
_SINGULAR = [
    "X.sqrt()", "X.rsqrt()", "X.log()", "X.reciprocal()", "X / Y", "X ** 0.5", "X ** Y", "X * 0",
    "X * torch.inf", "X + 0", "X.copysign(Y)", "X.atan2(Y)", "X.fmax(Y)", "X.fmin(Y)",
]
_BINARY = [
    "X + Y", "X + Y", "X - Y", "Y - X", "X * Y", "X * Y", "X / (Y.abs() + 0.5)", "X.maximum(Y)",
    "X.minimum(Y)", "X.add(Y, alpha=0.5)", "X.sub(Y, alpha=3)", "X.lerp(Y, 0.25)", "X.logaddexp(Y)",
    "X.addcmul(X, Y, value=0.5)", "X.clamp(min=Y)", "(X.abs() + 0.5) ** Y", "X * Y.sigmoid()",
]
_SCALAR = ["X + C", "X - C", "C - X", "X * C", "X / C", "C / (X.abs() + 1)"]
_CONDITIONS = [
    "X > 0", "X <= 0.5", "X < Y", "X >= Y", "X == Y", "X != Y", "X.round() == 1", "X.isnan()",
    "X.isinf()", "X.isfinite()", "(X > 0) & (Y < 0.5)", "(X < -1) | ~(Y > 0)", "(X > 0) ^ (Y > 0)",
    "X.relu().bool()",
]
_WHOLE = ["X + 3", "X * X", "X // 3", "X % 3", "X.fmod(3)", "X & 5", "X >> 1", "X.abs()", "-X", "X"]
_REDUCTIONS = [
    "X.sum(A)", "X.sum(A)", "X.mean(A)", "X.mean(A)", "X.amax(A)", "X.amin(A)", "X.logsumexp(A)",
    "X.var(A, correction=0)", "X.var(A)", "torch.linalg.vector_norm(X, 2, A)",
]
_ALONG_ONE_AXIS = [
    "X.softmax(A)", "X.softmax(A)", "X.log_softmax(A)", "X.max(A).values", "X.min(A).values",
    "X - X.mean(A, keepdim=True)", "F.normalize(X, dim=A, eps=0.01)", "X.cumsum(A)", "F.glu(X, A)",
    "X.tanh().prod(A)", "X.argmax(A).to(T)", "(X > 1).any(A).to(T)", "(X > 0).sum(A).to(T)",
]
# fmt: on


def _fill(g, forms, x, **others):
    """One of the forms, with X the value, T its type, Y a second operand and C a constant."""
    form = g.choice(forms)
    names = {"X": x, "T": x.type, "C": g.pick(2, 3, 0.5, 0.1, -1.5, 1 / 3)} | others
    if "Y" in form:
        names["Y"] = g.other(x)
    return re.sub(r"\b[A-Z]\b", lambda letter: str(names.get(letter[0], letter[0])), form)


def unary(g, x):
    return _fill(g, _UNARY, x)


def singular(g, x):
    if g.has_gradients:
        raise _UnfitError
    return _fill(g, _SINGULAR, x)


def binary(g, x):
    return _fill(g, g.pick(_BINARY, _BINARY, _SCALAR), x)


def where(g, x):
    forms = ["torch.where(M, X, Y)", "torch.where(M, C, X)", "X.masked_fill(M, C)", "X * M"]
    return _fill(g, [*forms, "M.to(T) + Y"], x, M=g.let(_fill(g, _CONDITIONS, x)))


def cast(g, x):
    return f"{x}.to({g.low if x.type == 'f32' else 'f32'})"


def through_integers(g, x):
    kind = g.pick("int8", "int32", "int64")
    whole = g.let(f"({x} * 2).nan_to_num(0, 0, 0).clamp(-9, 9).to(torch.{kind})")
    return f"({_fill(g, _WHOLE, whole)}).to({x.type}) / 4 + {x}"


def by_position(g, x):
    positions = f"torch.arange({x}.shape[-1], device={x}.device)"
    return g.pick(f"{x}.tril()", f"{x}.triu(1)", f"{x} + ({positions} % 3).to({x.type})")


def reshape(g, x):
    axis = g.axis(x)
    return g.pick(
        f"{x}.flatten({axis}, {axis + 1})",
        f"{x}.flatten({axis})",
        f"{x}.unflatten({axis}, ({g.pick(2, 3, 4)}, -1))",
        f"{x}.reshape({x}.shape[-1], -1)",
        f"{x}.unsqueeze({axis})",
    )


def permute(g, x):
    return f"{x}.permute{(*g.sample(range(x.rank), x.rank),)}{g.pick('', '', '.contiguous()')}"


def subscript(g, x):
    part = g.pick("1:", ":-1", "1:-1", "::2", "1::2", "3::2", "1::3", ":4", "-3:", "0", "1", "-1")
    return f"{x}[{':, ' * g.axis(x)}{part}]"


def expand(g, x):
    axis = g.randint(0, x.rank)
    sizes = [g.pick(2, 3) if each == axis else -1 for each in range(x.rank + 1)]
    return f"{x}.unsqueeze({axis}).expand({sizes})"


def reorder(g, x):
    forms = ["X.flip(A)", "X.flip(A)", "X.flip(0, -1)", "X.roll(1, A)", "X.repeat_interleave(2, A)"]
    return _fill(g, forms, x, A=g.axis(x))


def split(g, x):
    axis = g.axis(x)
    if _fixed(x.shape[axis]) % 2:
        return f"{x}.split([1, {x.shape[axis] - 1}], {axis})[1]"
    first, second = (g.let(f"{x}.chunk(2, {axis})[{half}]") for half in range(2))
    return g.pick(f"{first} * F.silu({second})", f"torch.cat([-{second}, {first}], {axis})")


def cat(g, x):
    axis = g.axis(x)
    if g.chance(0.3):
        return f"torch.stack([{x}, {g.let(unary(g, x))}], {axis})"
    shape = [g.size() if each == axis else size for each, size in enumerate(x.shape)]
    parts = [x, g.input(shape, x.type), *([g.let(unary(g, x))] if g.chance(0.3) else [])]
    return f"torch.cat([{', '.join(map(str, g.sample(parts, len(parts))))}], {axis})"


def pad(g, x):
    widths = [g.pick(0, 1, 1, 2, 3, -1) for _ in range(2 * g.randint(1, min(x.rank, 3)))]
    if g.chance(0.3):
        return f"F.pad({x}, {[*map(abs, widths)]}, {g.pick('reflect', 'replicate', 'circular')!r})"
    return f"F.pad({x}, {widths}, value={g.pick(0, 0, 1.5)})"


def reduce(g, x):
    axes = sorted(g.sample(range(x.rank), min(x.rank, g.pick(1, 1, 2, 3))))
    form = g.choice(_REDUCTIONS)
    if form == "X.var(A)" and min(_least(x.shape[axis]) for axis in axes) == 1:
        raise _UnfitError
    return _fill(g, [form], x, A=f"{axes}{g.pick('', ', keepdim=True')}")


def along_one_axis(g, x):
    return _fill(g, _ALONG_ONE_AXIS, x, A=g.pick(-1, g.axis(x)))


def _need_several(elements):
    """The norm of one element, and its gradient, are nothing but cancellation."""
    if elements < 2:
        raise _UnfitError


def row_norm(g, x):
    shape = [_fixed(size) for size in x.shape[-g.pick(1, 1, 2) :]]
    _need_several(math.prod(shape))
    weight = g.input(shape, x.type) if g.chance(0.7) else None
    if g.chance(0.4):
        return f"F.rms_norm({x}, {shape}, {weight}, eps=0.001)"
    return f"F.layer_norm({x}, {shape}, {weight}, {weight and g.input(shape, x.type)}, eps=0.001)"


def channel_norm(g, x):
    channels = _fixed(x.shape[1])

    def vector():
        """Eager kernels fold these into a scale and a shift, which moves infinities."""
        return g.input([channels], x.type, finite=True)

    kind = g.pick("group", "batch", "running", "running", "instance")
    affine = f"weight={vector()}, bias={vector()}, eps=0.001"
    if kind == "group":
        groups = _divisor(g, channels)
        _need_several(x.elements // _least(x.shape[0]) // groups)
        return f"F.group_norm({x}, {groups}, {affine})"
    if kind == "instance":
        return f"F.instance_norm({x}, {affine})"
    if kind == "batch":
        return f"F.batch_norm({x}, None, None, training=True, {affine})"
    return f"F.batch_norm({x}, {vector()}.detach(), {vector()}.detach().abs() + 0.5, {affine})"


def pool(g, x):
    rank = x.rank - 2
    if rank < 1:
        raise _UnfitError
    kind = g.pick("max", "avg")
    if g.chance(0.25):
        return f"F.adaptive_{kind}_pool{rank}d({x}, {g.pick(1, 1, 2, 3)})"
    window = f"{g.pick(2, 3)}, {g.pick(1, 2, 2, 3)}, {g.pick(0, 0, 1)}"
    own = "dilation=2" if kind == "max" else "count_include_pad=False"
    rest = g.pick("", "", ", ceil_mode=True", f", {own}")
    if rest == ", dilation=2" and min(map(_least, x.shape[2:])) < 3:
        raise _UnfitError  # A window could hold padding alone, and has no index for a gradient.
    return f"F.{kind}_pool{rank}d({x}, {window}{rest})"


def _divisor(g, number):
    return g.choice([each for each in range(1, number + 1) if number % each == 0])


def _with_rank(g, x, rank):
    if x.rank > rank:
        return g.let(f"{x}.flatten(0, {x.rank - rank})")
    return x if x.rank == rank else g.let(f"{x}[{'None, ' * (rank - x.rank)}...]")


def _right_factor(g, x, batch):
    factor = g.input([*batch, x.shape[-1], g.size()], x.type, x.shape[-1])
    return (
        g.let(_fill(g, ["X * C", "X.tanh()", "X.flip(-1)"], factor)) if g.chance(0.15) else factor
    )


def _scaled_sum(g, name, x, batch):
    factor = _right_factor(g, x, batch)
    shape = [*x.shape[:-1], factor.shape[-1]]
    addend = g.input(g.pick(shape, shape[-1:], [*shape[:-1], 1]), x.type)
    alpha, beta = g.pick(1, 1, 2, -0.5, 0.3), g.pick(1, 1, 0, 2, -0.7)
    return f"torch.{name}({addend}, {x}, {factor}, alpha={alpha}, beta={beta})"


def linear(g, x, width=None):
    width = width or g.size()
    weight = g.input([width, _fixed(x.shape[-1])], x.type, x.shape[-1])
    return f"F.linear({x}, {weight}, {g.input([width], x.type) if g.chance(0.6) else None})"


def mm(g, x):
    x = _with_rank(g, x, 2)
    if g.chance(0.3):
        return f"torch.mm({g.input([g.size(), x.shape[0]], x.type, x.shape[0])}, {x})"
    return f"torch.mm({x}, {_right_factor(g, x, [])})"


def addmm(g, x):
    return _scaled_sum(g, "addmm", _with_rank(g, x, 2), [])


def bmm(g, x):
    x = _with_rank(g, x, 3)
    if g.chance(0.2):
        return f"torch.bmm({x}, {x}.mT) / 4"
    return f"torch.bmm({x}, {_right_factor(g, x, x.shape[:1])})"


def baddbmm(g, x):
    x = _with_rank(g, x, 3)
    return _scaled_sum(g, "baddbmm", x, x.shape[:1])


def matmul(g, x):
    if g.chance(0.15):
        return f"{x} @ {g.input(x.shape[-1:], x.type, x.shape[-1])}"
    batch = [g.pick(size, 1) if size != 1 else g.pick(1, 2) for size in x.shape[:-2]]
    return f"{x} @ {_right_factor(g, x, g.pick(batch, batch[1:], [2, *batch]))}"


def int_mm(g, x):
    """CUDA takes over 16 rows, widths that 8 divides, and a right factor that is by columns."""
    x = _with_rank(g, x, 2)
    widths = [0, -_fixed(x.shape[1]) % 8, 0, max(0, 17 - _least(x.shape[0]))]
    codes = g.let(f"({x} * 16).nan_to_num(0, 0, 0).clamp(-128, 127).to(torch.int8)")
    codes = g.let(f"F.pad({codes}, {widths}, value=3).contiguous()")
    factor = g.input([codes.shape[1], g.pick(8, 16, 24)], "torch.int8", order=(1, 0))
    sums = g.let(f"torch._int_mm({codes}, {factor})")
    return f"(({sums} + {g.pick(0, 1000)}).to(f32) / 4096).to({x.type})"


def _convolve(g, x, is_transposed, is_depthwise=False):
    x = _with_rank(g, x, max(x.rank, 3))
    rank, channels = x.rank - 2, _fixed(x.shape[1])

    def each_axis(*options):
        return [g.choice(options)] * rank if g.chance(0.6) else g.choices(options, k=rank)

    groups = channels if is_depthwise else g.pick(1, 1, _divisor(g, channels))
    filters = g.pick(1, 1, 2) if is_depthwise else max(1, g.size() // groups)
    window = each_axis(1, 2, 3, 3, *([4, 5] if rank < 3 else []))
    keys = {"stride": each_axis(1, 1, 2, 2, 3), "padding": each_axis(0, 1, 1, 2)}
    keys |= {"dilation": each_axis(1, 1, 1, 2), "groups": groups}
    if is_transposed:
        keys["output_padding"] = [g.randrange(stride) for stride in keys["stride"]]
    elif g.chance(0.1):
        keys |= {"stride": 1, "padding": "same"}
    shape = [channels, filters] if is_transposed else [groups * filters, channels // groups]
    # Whether padding times an infinite weight is NaN differs among PyTorch's own algorithms.
    weight = g.input(shape + window, x.type, channels // groups * math.prod(window), finite=True)
    bias = g.input([groups * filters], x.type) if g.chance(0.6) else None
    rest = ", ".join(f"{key}={value!r}" for key, value in keys.items())
    return f"F.conv{'_transpose' * is_transposed}{rank}d({x}, {weight}, {bias}, {rest})"


def convolution(g, x):
    return _convolve(g, x, False)


def depthwise(g, x):
    return _convolve(g, x, g.chance(0.15), is_depthwise=True)


def transposed(g, x):
    return _convolve(g, x, True)


def gated(g, x):
    width = g.size()
    gate, up = (g.let(linear(g, x, width)) for _ in range(2))
    return f"{g.pick('F.silu', 'F.gelu', 'torch.sigmoid')}({gate}) * {up}"


def side_by_side(g, x):
    """Products of one input. The first may be left with no reader, and so become an output."""
    if x.rank > 2 and g.chance(0.4):
        g.let(convolution(g, x))
        return convolution(g, x)
    parts = [g.let(linear(g, x)) for _ in range(g.pick(2, 3))]
    return g.pick(f"torch.cat([{', '.join(map(str, parts))}], -1)", parts[-1])


# Each has its weight in the draw.
CONVOLUTIONS = {convolution: 6, depthwise: 2, transposed: 3}
PRODUCTS = {linear: 4, mm: 2, addmm: 2, bmm: 2, baddbmm: 1, matmul: 2, int_mm: 1} | CONVOLUTIONS
SEVERAL_PRODUCTS = {gated: 2, side_by_side: 2}
OTHERS = {
    **{unary: 14, singular: 2, binary: 12, where: 4, cast: 2, through_integers: 1, by_position: 1},
    **{reshape: 3, permute: 3, subscript: 4, expand: 1, reorder: 2, split: 2, cat: 2, pad: 2},
    **{reduce: 4, along_one_axis: 4, row_norm: 2, channel_norm: 3, pool: 5},
}


def _first_input(g, is_image):
    if is_image:
        rank = g.pick(1, 2, 2, 2, 3)
        shape = [g.pick(1, 2, 3), g.size(), *(g.randint(3, 12 - 2 * rank) for _ in range(rank))]
        free = [0, *range(2, len(shape))]
    else:
        shape = [*(g.pick(1, 2, 3) for _ in range(g.pick(0, 0, 1, 1, 2))), g.size(), g.size()]
        free = [*range(len(shape) - 1)] * 3 + [len(shape) - 1]
    if g.calls > 1:
        for axis in g.choices(free, k=g.pick(1, 1, 2)):
            shape[axis] = g.dynamic(3 if is_image and axis else 1)
    return g.input(shape, g.type)


def _build(seed):
    """Gives the builder, and the last value."""
    g = _Builder(seed)
    is_image = g.chance(0.45)
    x = g.grow({lambda g, _: _first_input(g, is_image): 1}, None)
    for _ in range(g.pick(0, 0, 1, 2)):
        x = g.grow(OTHERS, x)
    matrices = {step: n for step, n in PRODUCTS.items() if step not in CONVOLUTIONS}
    products, left = CONVOLUTIONS if is_image else matrices, g.pick(1, 1, 1, 2, 2, 3)
    while left > 0:
        x = g.grow(products | (SEVERAL_PRODUCTS if left > 1 else {}), x)
        left -= 3 if g.steps[-1] is side_by_side else 2 if g.steps[-1] is gated else 1
        products = PRODUCTS
        for _ in range(g.randint(0, 3 if left > 0 else 5)):
            x = g.grow(OTHERS, x)
    return g, x


def steps_of(seed):
    return _build(seed)[0].steps


@torch.no_grad()
def generate(seed):
    g, last = _build(seed)
    read = {name for _, text in g.statements for name in compile(text, "", "eval").co_names}
    outputs = [v for v in g.computed if v is last or v.name not in read or g.chance(0.05)]
    lines = [
        f"def graph({', '.join(name for name, _ in g.inputs)}):",
        *(f"    {name} = {text}" for name, text in g.statements),
        f"    return [{', '.join(map(str, outputs))}]",
        "\n\ndef inputs(call):\n    return [",
        *(f"        {text},  # {name}" for name, text in g.inputs),
        "    ]\n",
    ]
    coarsest = g.low if g.type != "f32" or cast in g.steps else "f32"
    is_special = g.values == "special"
    return Graph("\n".join(lines), TYPES[coarsest], g.calls, g.has_gradients, is_special)


if __name__ == "__main__":
    print(generate(int(sys.argv[1])).source)
