import os
from collections.abc import Sequence

from tilewright import _native
from tilewright._database import Database
from tilewright._errors import InputError
from tilewright._frameworks import (
    Array,
    Framework,
    Layout,
    framework_of,
    may_export_copies,
    thread_limit,
)
from tilewright._native import Origin, Schedule, Workload
from tilewright._results import CheckResult


def _check_count(what: str, names: Sequence[str], arrays: Sequence[Array]) -> None:
    if len(arrays) != len(names):
        raise InputError(
            f"the kernel has {len(names)} {what} ({', '.join(names)}), but got {len(arrays)}"
        )


def _capsule(name: str, array: Array, launcher: Framework, stream: int) -> object:
    if not hasattr(array, "__dlpack__"):
        raise InputError(f"'{name}' must be an array with __dlpack__, not a {type(array).__name__}")
    owner = framework_of(array)
    try:
        return owner.capsule(array, None if owner is launcher else stream)
    except (BufferError, RuntimeError) as error:
        raise InputError(f"'{name}' cannot be passed: {error}") from error


def _refuse_copy(name: str, array: Array, launcher: Framework, stream: int) -> None:
    """Not every producer flags its copies, but two that are alive at once lie apart."""
    if may_export_copies(array) and not _native.is_same_memory(
        _capsule(name, array, launcher, stream), _capsule(name, array, launcher, stream)
    ):
        raise InputError(f"the output '{name}' is exported as a copy, so it would stay unwritten")


class Kernel:
    """A compiled workload, from `load` or `build`. Any number of threads may launch it at once."""

    def __init__(self, native: _native.Kernel) -> None:
        self._native = native
        self._inputs = native.inputs()
        self._outputs = native.outputs()
        self._workspace_bytes = native.workspace_bytes()

    @property
    def origin(self) -> Origin:
        """Where its schedule came from."""
        return self._native.origin()

    @property
    def workspace_bytes(self) -> int:
        """Enough for any sizes, and at any address."""
        return self._workspace_bytes

    def schedule(self, sizes: Sequence[int] = ()) -> Schedule:
        """The one that serves these values of the ranged sizes; with none, the largest."""
        return self._native.schedule(sizes)

    def source(self, sizes: Sequence[int] = ()) -> str:
        """That schedule's CUDA C++, or its C."""
        return self._native.source(sizes)

    def __call__(
        self,
        *inputs: Array,
        out: Array | Sequence[Array] | None = None,
        workspace: Array | None = None,
        sizes: Sequence[int] = (),
    ) -> Array:
        """Launches on the inputs, as declared, and gives the output; or a tuple, if it has several.

        Nothing is copied. The first array's framework gives the stream, and allocates `out` and
        `workspace` where they are None. The ranged sizes are read off the shapes, unless given.
        """
        _check_count("inputs", self._inputs, inputs)
        outputs = [] if out is None else list(out) if isinstance(out, tuple | list) else [out]
        if out is not None:
            _check_count("outputs", self._outputs, outputs)
        for written in (*outputs, workspace):
            if written is not None and not framework_of(written).has_mutable_arrays:
                raise InputError("an array of JAX is immutable; leave out `out` and `workspace`")
        if not inputs and not outputs:
            raise InputError("a kernel with no inputs needs `out`")

        like = (*inputs, *outputs)[0]
        framework = framework_of(like)
        with framework.device_of(like):
            stream = framework.stream_of(like)

            def capsules(names: Sequence[str], arrays: Sequence[Array]) -> list[object]:
                return [
                    _capsule(*each, framework, stream) for each in zip(names, arrays, strict=True)
                ]

            tensors = capsules(self._inputs, inputs)
            if out is None:
                layouts = self._native.output_layouts(tensors, sizes)
                outputs = [framework.empty(like, Layout(*layout)) for layout in layouts]
            else:
                for each in zip(self._outputs, outputs, strict=True):
                    _refuse_copy(*each, framework, stream)
            tensors += capsules(self._outputs, outputs)
            if workspace is None and (needed := self._workspace_bytes):
                # The framework may reuse it as soon as this returns, but only later on that stream.
                workspace = framework.empty(like, Layout("u8", [needed], [1], needed))
            scratch = None if workspace is None else capsules(["workspace"], [workspace])[0]
            self._native.launch(tensors, sizes, scratch, stream, framework.waits, thread_limit())
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def load(
    workload: Workload, database: Database | str | os.PathLike[str], *, target: str = "auto"
) -> Kernel:
    """Builds this card's best schedule; else the best of its architecture; else the default one.

    It measures nothing. `Kernel.origin` says which it was.
    """
    return Kernel(_native.load(workload, Database(database).path, target, is_named=True))


def build(schedule: Schedule) -> Kernel:
    """Finishes and compiles a schedule that was written by hand or replayed. Needs no GPU."""
    return Kernel(_native.build(schedule))


def check(kernel: Kernel, *, simulate: bool = False, sizes: Sequence[int] = ()) -> CheckResult:
    """Compares a kernel with the unscheduled program, and times it unless it is simulated."""
    return CheckResult(*kernel._native.check(simulate, sizes))
