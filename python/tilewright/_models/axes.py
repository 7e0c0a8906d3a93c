"""Chooses the axes that a program shows, their order, and that of its statements."""

from collections import Counter, defaultdict
from itertools import pairwise

from tilewright._models.expressions import (
    Expr,
    Loop,
    nodes_in,
    reads_in,
)
from tilewright._models.factors import Factor
from tilewright._models.lets import Lets, Tensor
from tilewright._models.sizes import largest, product


def order_axes(lets: Lets) -> None:
    """What is not stored follows the first output, or else what it reads, to fuse with it."""
    for tensor in lets.tensors:
        if (strides := tensor.strides) is not None:
            steps = [-largest(stride) for stride in strides]
            tensor.shown = sorted(range(len(steps)), key=steps.__getitem__)
    last = [lets.outputs[0].factors[place] for place in lets.outputs[0].shown]
    slides = any(each.value.product and each.value.product.has_window for each in lets.tensors)
    for tensor, body in lets.statements():
        reads = sorted(reads_in(body), key=lambda read: -len(read.indices))
        mentioned = [
            node
            for read in reads
            for place in read.tensor.shown
            for node in nodes_in(read.indices[place])
        ]

        def place_of(loop: Loop, mentioned: list[Expr] = mentioned) -> int:
            return mentioned.index(loop) if loop in mentioned else -1

        tensor.terms.sort(key=place_of)
        if tensor.strides is not None:
            continue
        if lets.is_chain and not slides:  # Its rows come before its columns, wherever they lie.
            keys = list(range(len(tensor.loops)))
        elif set(tensor.factors) <= set(last):
            keys = [last.index(factor) for factor in tensor.factors]
        elif tensor.value.product and not tensor.value.product.has_window:
            keys = list(range(len(tensor.loops)))
        else:
            keys = [*map(place_of, tensor.loops)]
        tensor.shown = sorted(range(len(keys)), key=keys.__getitem__)


def order_statements(lets: Lets) -> None:
    """Reductions that wait for the same ones come together, and then the smallest results first.

    A kernel stands where its last statement does, so no other statement may need it before then.
    """
    keys: dict[Tensor, tuple[int, int]] = {}
    for tensor in lets.tensors:
        reads = reads_in(tensor.body or 0)
        depth, size = max((keys[read.tensor] for read in reads), default=(0, 0))
        own = largest(product(tensor.shape)) if tensor.body is not None else 0
        keys[tensor] = (depth + 1, 0) if tensor.reduction else (depth, max(size, own))
    lets.tensors.sort(key=keys.__getitem__)


def merge_axes(lets: Lets) -> None:
    """Factors that lie side by side wherever they occur become one axis again."""
    after: dict[Factor | None, set[Factor | None]] = defaultdict(set)
    before: dict[Factor | None, set[Factor | None]] = defaultdict(set)

    def link(outer: Factor | None, inner: Factor | None, is_joint: bool = True) -> None:
        after[outer].add(inner if is_joint else None)
        before[inner].add(outer if is_joint else None)

    def keep_apart(factor: Factor) -> None:
        link(factor, None)
        link(None, factor)

    for tensor in lets.tensors:
        factors, strides = tensor.factors, tensor.strides
        for a, b in pairwise([None, *tensor.shown, None]):
            outer, inner = (None if place is None else factors[place] for place in (a, b))
            has_gap = (
                strides is not None
                and a is not None
                and b is not None
                and strides[a] != strides[b] * factors[b].extent
            )
            link(outer, inner, not has_gap)
    for tensor, body in lets.statements():
        for outer, inner in pairwise([None, *map(lets.factor_of.get, tensor.terms), None]):
            link(outer, inner)
        spatial = [tensor.loops[place] for place in tensor.shown]
        neighbours = {*pairwise(spatial), *pairwise(tensor.terms)}
        loose = Counter(node for node in nodes_in(body) if isinstance(node, Loop))
        for read in reads_in(body):
            axes = [(read.indices[i], read.tensor.factors[i]) for i in read.tensor.shown]
            for index, factor in axes:
                if isinstance(index, Loop) and lets.factor_of[index] is factor:
                    loose[index] -= 1
                elif index != 0:
                    keep_apart(factor)
            for (i, outer), (j, inner) in pairwise(axes):
                link(outer, inner, (i, j) in neighbours or i == j == 0)
        for loop in +loose:
            keep_apart(lets.factor_of[loop])

    joints = {
        outer: inner
        for outer, (inner, *others) in ((key, [*each]) for key, each in after.items())
        if outer and inner and not others and before[inner] == {outer}
    }
    _absorb(lets, joints)


def _absorb(lets: Lets, joints: dict[Factor, Factor]) -> None:
    """The innermost factor of each run stands for all of it."""
    for outer in joints.keys() - joints.values():
        while (inner := joints.get(outer)) is not None:
            inner.extent = outer.extent * inner.extent
            outer = inner
    for tensor in lets.tensors:
        tensor.shown = [place for place in tensor.shown if tensor.factors[place] not in joints]
        tensor.terms = [loop for loop in tensor.terms if lets.factor_of[loop] not in joints]


def _reduces_columns(tensor: Tensor, body: Expr) -> bool:
    if not tensor.terms or tensor.value.product or not reads_in(body):
        return False
    read = max(reads_in(body), key=lambda each: len(each.tensor.shown))
    inner = {read.indices[place] for place in read.tensor.shown[-len(tensor.terms) :]}
    return not inner.issuperset(tensor.terms) and inner <= {*tensor.terms, *tensor.loops}


def reduces_columns(lets: Lets) -> bool:
    """Whether a reduction runs across the rows of memory."""
    return any(_reduces_columns(*statement) for statement in lets.statements())


def rereads_columns(lets: Lets) -> bool:
    """Whether such a reduction is applied to what it has reduced."""
    after: set[Tensor] = set()
    for tensor, body in lets.statements():
        reads = [read for read in reads_in(body) if read.tensor in after]
        rank = len(tensor.shown) + len(tensor.terms)
        if any(len(read.tensor.shown) < rank for read in reads):
            return True
        if reads or _reduces_columns(tensor, body):
            after.add(tensor)
    return False
