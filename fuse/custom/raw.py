"""Kernels that users write in CUDA-C, launched on fuse's arrays."""

import operator
from collections.abc import Sequence
from typing import Any, Protocol, cast

import numpy as np

from fuse.base.backend import MAX_ARGUMENT_BYTES, Compiled, Device, load_backend
from fuse.base.elements import category
from fuse.base.errors import DeviceError
from fuse.base.layout import is_contiguous
from fuse.base.placement import backend_for
from fuse.base.raw_source import Parameter, RawUnit, parse
from fuse.base.settings import current
from fuse.base.varying import Varying
from fuse.engine.runtime import compute, stored_copy
from fuse.frontend.arrays import Array
from fuse.ir.graph import LOCK, load
from fuse.ir.storage import Stored
from fuse.recording.cell import check_now
from fuse.recording.handle import Handle

__all__ = ["raw_kernel"]

Sizes = tuple[int, ...]

_GPU_ONLY = (
    'Raw kernels run only on GPUs: put the arrays on one, with device="cuda" or "rocm". For code '
    "that runs on the CPU too, use array operations, or fuse.define_op for a function written in C."
)
# The numbers that each kind of parameter takes.
_TAKES = {"b": (bool,), "i": (int,), "u": (int,), "f": (int, float), "c": (int, float, complex)}


class RawFunction(Protocol):
    """What a GPU's `prepare_raw(unit)` gives."""

    def check(self, grid: Sizes, block: Sizes, shared_bytes: int) -> None:
        """Raise ValueError if the launch is past the limits of the device or the kernel."""

    def launch(self, grid: Sizes, block: Sizes, shared_bytes: int, arguments: bytes) -> None: ...


class RawKernel:
    """A kernel from `raw_kernel`. It is compiled on first use for each device."""

    __module__ = "fuse.pickling"

    def __init__(self, unit: RawUnit, parameters: tuple[Parameter, ...]) -> None:
        self._unit, self.parameters = unit, parameters
        self.name, self.source = unit.name, unit.source
        self._functions: dict[Device, RawFunction] = {}
        self._offsets, self._nbytes = [], 0
        for parameter in parameters:
            held = np.dtype(np.uint64 if parameter.is_pointer else parameter.dtype)
            self._offsets.append(self._nbytes + -self._nbytes % held.alignment)
            self._nbytes = self._offsets[-1] + held.itemsize
        if self._nbytes > MAX_ARGUMENT_BYTES:
            raise ValueError(
                f"{self.name} has {self._nbytes} bytes of parameters, and a GPU takes "
                f"{MAX_ARGUMENT_BYTES}: pass some in an array"
            )

    def __repr__(self) -> str:
        return f"<RawKernel {self._signature}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return RawKernel, (self._unit, self.parameters)

    @property
    def _signature(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"

    def compile(self, target: str) -> Compiled:
        """Compile for a GPU such as "sm_90" or "gfx942". No device is needed."""
        if (kind := backend_for(target)) == "cpu":
            raise ValueError(f"{_GPU_ONLY} Their targets look like 'sm_90' or 'gfx942'.")
        compiled: Compiled = cast(Any, load_backend(kind)).compile_raw(self._unit, target)
        return compiled

    def __call__(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        args: Sequence[Any],
        *,
        shared_mem: int = 0,
    ) -> None:
        """Launch `grid` blocks of `block` threads, with `shared_mem` bytes for `extern __shared__`.

        Each pointer takes an array, which the kernel sees in C order, or None. A const pointer
        sees the value from before the call. Any other is a write to its array.
        """
        grid, block = _sizes("grid", grid, 0), _sizes("block", block, 1)
        if (shared_mem := operator.index(shared_mem)) < 0:
            raise ValueError(f"shared_mem is a count of bytes, and cannot be {shared_mem}")
        if not isinstance(args, tuple | list):
            raise TypeError(f"args must be a tuple, as in {self.name}(grid, block, (x, y))")
        if len(args) != len(self.parameters):
            raise TypeError(
                f"{self._signature} takes {len(self.parameters)} arguments, not {len(args)}"
            )
        packed = bytearray(self._nbytes)
        read: dict[int, Array] = {}  # by offset, as is `written`
        written: dict[int, Array] = {}
        varying: dict[int, Stored] = {}  # the run-time numbers of a captured function
        for parameter, offset, value in zip(self.parameters, self._offsets, args):
            what = f"`{parameter}` of {self.name}"
            if not parameter.is_pointer:
                scalar = _scalar(parameter, getattr(value, "example", value), what)
                if isinstance(value, Varying):
                    varying[offset] = value.node(parameter.dtype).data
                packed[offset : offset + len(scalar)] = scalar
            elif value is not None:
                (written if parameter.is_written else read)[offset] = _array(parameter, value, what)

        function = self._function([*read.values(), *written.values()])
        function.check(grid, block, shared_mem)
        if 0 in grid:
            return
        with LOCK:
            stand_ins = {offset: a.copy() for offset, a in written.items() if not _is_plain(a)}
            # Kept until the launch is made: these own the memory.
            places = _places(read, written | stand_ins)
            for offset, stored in places.items():
                packed[offset : offset + 8] = stored.pointer.to_bytes(8, "little")
            if current().capture is None:
                function.launch(grid, block, shared_mem, bytes(packed))
            else:
                pointers = {offset: offset in written for offset in places}
                sizes = (*grid, *block, shared_mem)
                cast(Any, function).note(sizes, bytes(packed), pointers, varying)
            for offset, stand_in in stand_ins.items():
                written[offset][...] = stand_in

    def _function(self, arrays: list[Array]) -> RawFunction:
        devices = {array._device for array in arrays} or {current().target(None)}
        if len(devices) > 1:
            names = " and ".join(sorted(device.name for device in devices))
            raise ValueError(f"{self.name} was given arrays on {names}: move them with to_device")
        (device,) = devices
        if device.name == "cpu":
            raise DeviceError(_GPU_ONLY)
        if device not in self._functions:
            self._functions[device] = cast(Any, device).prepare_raw(self._unit)
        return self._functions[device]


def raw_kernel(source: str, name: str | None = None, *, fast_math: bool = False) -> RawKernel:
    """A kernel for CUDA and ROCm, from CUDA-C that may use the prelude's primitives.

    Call it as `kernel(grid, block, args)`. `name` picks one of several `__global__` functions.
    """
    if not isinstance(source, str):
        raise TypeError(f"source must be CUDA-C in a str, not {type(source).__name__}")
    return RawKernel(*parse(source, name, bool(fast_math)))


def _sizes(what: str, given: Any, least: int) -> Sizes:
    try:
        sizes = tuple(map(operator.index, given if isinstance(given, tuple | list) else [given]))
    except TypeError:
        raise TypeError(f"{what} must be an int or a tuple of ints, not {given!r}") from None
    if not 1 <= len(sizes) <= 3 or min(sizes) < least:
        raise ValueError(f"{what} must be 1 to 3 sizes of {least} or more, not {given!r}")
    return sizes + (1,) * (3 - len(sizes))


def _scalar(parameter: Parameter, value: Any, what: str) -> bytes:
    dtype = np.dtype(parameter.dtype)
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, int | float | complex):
        cure = ": pass x.item(), or make it a pointer" if hasattr(value, "shape") else ""
        raise TypeError(f"{what} takes a number, not {type(value).__name__}{cure}")
    if not isinstance(value, _TAKES[category(dtype)]):
        raise TypeError(f"{what} cannot hold {value!r}: convert it to {dtype} first")
    try:
        return np.array(value, dtype).tobytes()
    except OverflowError:
        raise OverflowError(f"{value} does not fit {what}: use a wider type") from None


def _array(parameter: Parameter, value: Any, what: str) -> Array:
    if not isinstance(value, Array):
        raise TypeError(
            f"{what} takes a fuse array, not {type(value).__name__}: copy it with fuse.asarray, or "
            "share another library's GPU array with fuse.from_dlpack"
        )
    if parameter.dtype is not None and value.dtype != parameter.dtype:
        raise TypeError(
            f"{what} takes an array of {parameter.dtype}, not {value.dtype}: convert it with astype"
        )
    if parameter.is_written and value._is_value:
        raise ValueError(
            f"{what} may be written, and was given a scalar result: pass a slice such as x[:1], or "
            "declare the pointer const"
        )
    if parameter.is_written and not value.flags.writeable:
        raise ValueError(
            f"{what} may be written, and was given a read-only array: pass a copy, or declare the "
            "pointer const"
        )
    return value


def _is_plain(array: Handle) -> bool:
    """Whether a kernel can write the array where it is."""
    link = array._linked()
    return is_contiguous(link.view) and not link.lenses


def _places(read: dict[int, Array], written: dict[int, Array]) -> dict[int, Stored]:
    """Evaluate a call's arrays together, and give each one's memory."""
    inputs = {offset: array._read() for offset, array in read.items()}
    for array in (*read.values(), *written.values()):
        array._check_untraced()
    cells = [array._linked().cell for array in written.values()]
    compute([*inputs.values(), *(cell.node for cell in cells if cell.node)])
    if any(cell.is_fixed() for cell in cells):
        check_now([*inputs.values(), *(cell.node for cell in cells)])
    inputs = {
        offset: node if is_contiguous(node.data.view) else load(stored_copy(node))
        for offset, node in inputs.items()
    }
    # An input that overlaps an output is one more reader, and so keeps its value.
    # The largest first, since a whole array may move.
    in_turn = sorted(written.items(), key=lambda item: -item[1].size)
    places = {offset: array._linked().cell.claim_part(array._layout()) for offset, array in in_turn}
    everything = places | {offset: node.data for offset, node in inputs.items()}
    flags = tuple(flag for stored in everything.values() for flag in stored.buffer.flags)
    for stored in places.values():
        stored.buffer.add_flags(flags)
    return everything
