import hashlib
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, NoReturn
from weakref import WeakValueDictionary

from tilewright import _native
from tilewright._database import Database
from tilewright._errors import InputError
from tilewright._frameworks import Array, Framework, framework_of, may_export_copies
from tilewright._native import Origin, Schedule, Workload
from tilewright._results import CheckResult

# Of the ranged sizes: a number, ("size", its position), or (an operator, two formulas).
Formula = Any


class Declared(NamedTuple):
    """An input or an output of a kernel."""

    name: str
    is_output: bool
    dtype: str
    shape: Sequence[Formula]
    strides: Sequence[Formula]
    # The output that says how many of this one's rows are written, if the data decide that.
    row_count: str | None
    is_constant: bool
    # Its declared type, if it is one of those that u8 stands for.
    coding: str | None


def _wrong_count(what: str, names: Sequence[str], arrays: Sequence[Array]) -> InputError:
    return InputError(
        f"the kernel has {len(names)} {what} ({', '.join(names)}), but got {len(arrays)}"
    )


def _refuse_immutable(array: Array) -> None:
    if not framework_of(array).has_mutable_arrays:
        raise InputError("an array of JAX is immutable; leave out `out` and `workspace`")


def _export(name: str, array: Array, launcher: Framework, stream: int) -> object:
    owner = framework_of(array)
    if owner.module is None and not hasattr(array, "__dlpack__"):
        raise InputError(f"'{name}' must be an array with __dlpack__, not a {type(array).__name__}")
    try:
        return owner.export(array, None if owner is launcher else stream)
    except (BufferError, RuntimeError) as error:
        raise InputError(f"'{name}' cannot be passed: {error}") from error


def _export_output(name: str, array: Array, launcher: Framework, stream: int) -> object:
    _refuse_immutable(array)
    exported = _export(name, array, launcher, stream)
    # Not every producer flags its copies, but two that are alive at once lie apart.
    array_class: type = type(array)
    if may_export_copies(array_class) and not _native.is_same_memory(
        exported, _export(name, array, launcher, stream), name
    ):
        raise InputError(f"the output '{name}' is exported as a copy, so it would stay unwritten")
    return exported


def _most_threads() -> int:
    """Or 0. OpenMP knows what `torch.set_num_threads` has set only in some threads."""
    torch = sys.modules.get("torch")
    return 0 if torch is None else int(torch.get_num_threads())


# By `id`. Under torch.compile, an operator knows its kernel only by a digest.
_alive: WeakValueDictionary[int, "Kernel"] = WeakValueDictionary()


def find_kernel(digest: str) -> "Kernel":
    for reference in _alive.valuerefs():
        if (kernel := reference()) is not None and kernel._digest == digest:
            return kernel
    raise InputError("the graph calls a kernel that this process has not loaded")


class Kernel:
    """A compiled workload, from `load` or `build`. Any number of threads may launch it at once.

    Its pickle holds its schedules, which are compiled again when it is read.
    """

    def __init__(self, native: _native.Kernel) -> None:
        self._native = native
        self._tensors = [Declared(*tensor) for tensor in native.tensors()]
        self._inputs = [tensor.name for tensor in self._tensors if not tensor.is_output]
        self._outputs = [tensor.name for tensor in self._tensors if tensor.is_output]
        self._constants = [tensor.name for tensor in self._tensors if tensor.is_constant]
        # The bytes in which each call prepares the constants; None if it need not.
        self._room_to_prepare = native.room_to_prepare()
        # A BoundKernel has these. The array is None if no framework has allocated the memory.
        self._prepared: _native.Prepared | None = None
        self._prepared_array: Array | None = None
        self._fixed_layouts = None if native.ranges() else native.output_layouts([], ())
        self._workspace_bytes = needed = native.workspace_bytes()
        self._workspace_layout = "u8", (needed,), (1,), needed
        identity = _native.version(), native.__getstate__()[:2], needed
        self._digest = hashlib.sha256(repr(identity).encode()).hexdigest()
        _alive[id(self)] = self

    def __reduce__(self) -> tuple[type["Kernel"], tuple[_native.Kernel]]:
        return Kernel, (self._native,)

    def __deepcopy__(self, memo: object) -> "Kernel":
        """It is immutable."""
        return self

    @property
    def origin(self) -> Origin:
        """Where its schedule came from."""
        return self._native.origin()

    @property
    def workspace_bytes(self) -> int:
        """Enough for any sizes, and at any address."""
        return self._workspace_bytes

    @property
    def prepared_bytes(self) -> int:
        """What the result of `bind` holds."""
        return self._native.prepared_bytes()

    def bind(self, /, **constants: Array) -> "BoundKernel":
        """Prepares every `constant` tensor, and gives a kernel that takes the other inputs.

        It waits for that, so the arrays may then be changed or freed.
        """
        if constants.keys() != set(self._constants):
            raise InputError(
                f"the constants to bind are ({', '.join(self._constants)}), "
                f"but got ({', '.join(constants)})"
            )
        if self._room_to_prepare is None:
            return BoundKernel(self, self._prepared, self._prepared_array)
        like = constants[self._constants[0]] if constants else None
        framework = framework_of(like)
        with framework.switch_to(like) or nullcontext():
            stream = framework.stream_of(like)
            arrays = [_export(name, constants[name], framework, stream) for name in self._constants]
            prepared, array = self._prepare(framework, like, arrays, stream, waits=True)
        if array is not None:
            array = framework.lasting_part(array, prepared.offset, self.prepared_bytes)
        return BoundKernel(self, prepared, array)

    def _prepare(
        self, framework: Framework, like: Array, constants: list[object], stream: int, waits: bool
    ) -> tuple[_native.Prepared, Array | None]:
        """Also gives the array that holds the result, if the framework has arrays to write in."""
        array = memory = None
        if framework.module is not None and framework.has_mutable_arrays:
            room = self._room_to_prepare or 0
            array = framework.empty(like, ("u8", (room,), (1,), room))
            memory = framework.export(array, None)
        return self._native.prepare(constants, memory, stream, waits, _most_threads()), array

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
        Constants are prepared anew at each call, unless `bind` has done that.
        """
        if len(inputs) != len(self._inputs):
            raise _wrong_count("inputs", self._inputs, inputs)
        outputs: list[Array]
        outputs = [] if out is None else list(out) if isinstance(out, (tuple, list)) else [out]
        if out is not None and len(outputs) != len(self._outputs):
            raise _wrong_count("outputs", self._outputs, outputs)
        if not inputs and not outputs:
            raise InputError("a kernel with no inputs needs `out`")

        torch = sys.modules.get("torch")
        if (
            torch is not None
            and torch.compiler.is_dynamo_compiling()
            and all(isinstance(array, torch.Tensor) for array in (*inputs, *outputs))
        ):
            from tilewright.torch._operator import call_operator

            outputs = call_operator(self, inputs, outputs, sizes)
        else:
            like = (inputs or outputs)[0]
            framework = framework_of(like)
            threads = _most_threads()
            if (device := framework.switch_to(like)) is None:
                self._launch(framework, like, inputs, outputs, workspace, sizes, threads)
            else:
                with device:
                    self._launch(framework, like, inputs, outputs, workspace, sizes, threads)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _launch(
        self,
        framework: Framework,
        like: Array,
        inputs: Sequence[Array],
        outputs: list[Array],
        workspace: Array | None,
        sizes: Sequence[int],
        threads: int,
    ) -> None:
        """Fills an empty list of `outputs` with new arrays, on the device of `like`."""
        stream = framework.stream_of(like)
        arrays: list[object] = []
        for array in inputs:
            arrays.append(_export(self._inputs[len(arrays)], array, framework, stream))
        prepared = self._prepared
        if self._room_to_prepare is not None:
            named = dict(zip(self._inputs, arrays, strict=True))
            constants = [named.pop(name) for name in self._constants]
            arrays = list(named.values())
            # Like the workspace below, the array may be reused only later on that stream.
            prepared, _array = self._prepare(framework, like, constants, stream, framework.waits)
        if outputs:
            for name, array in zip(self._outputs, outputs, strict=True):
                arrays.append(_export_output(name, array, framework, stream))
        else:
            for layout in self._fixed_layouts or self._native.output_layouts(arrays, sizes):
                outputs.append(new := framework.empty(like, layout))
                arrays.append(new if framework.has_exchange_api else framework.export(new, None))

        scratch = None
        if workspace is not None:
            _refuse_immutable(workspace)
            scratch = _export("workspace", workspace, framework, stream)
        elif self._workspace_bytes:
            # The framework may reuse it as soon as this returns, but only later on that stream.
            workspace = framework.empty(like, self._workspace_layout)
            scratch = workspace if framework.has_exchange_api else framework.export(workspace, None)
        self._native.launch(arrays, sizes, prepared, scratch, stream, framework.waits, threads)


class BoundKernel(Kernel):
    """A kernel that owns its prepared constants, from `Kernel.bind`. It takes the other inputs."""

    def __init__(
        self, kernel: Kernel, prepared: _native.Prepared | None, array: Array | None
    ) -> None:
        vars(self).update(vars(kernel))
        # It is by that one that a compiled graph finds the code.
        self._unbound = kernel
        self._inputs = [name for name in kernel._inputs if name not in kernel._constants]
        self._constants, self._room_to_prepare = [], None
        self._prepared, self._prepared_array = prepared, array

    def __reduce__(self) -> NoReturn:
        raise InputError("a bound kernel has no pickle; pickle the kernel, and bind it again")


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
