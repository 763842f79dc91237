"""What fuse asks of a backend. docs/kernels.md describes the C++ side of the same contract."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal, NamedTuple, Protocol, cast

import numpy as np

ENTRY_POINT = "fused_kernel"

# In order of preference for the default device.
MODULES = {"cuda": "fuse_backends.cuda", "rocm": "fuse_backends.rocm", "cpu": "fuse_backends.cpu"}

# The planner keeps every kernel within these.
MAX_OPERANDS = 64
MAX_ARGUMENT_BYTES = 4096
GRID_BYTES_PER_AXIS = 32  # allowed for a GPU's Grid, on top of 8 per operand and axis
GRID_BYTES = 128  # allowed for the rest of it
MAX_WINDOWS = 4  # of a product
STATE_BYTES = 32  # the largest accumulator, per lane


class Operand(NamedTuple):
    """A strided field of `Args`. An index has no memory: its value is its own int64 offset."""

    role: Literal["in", "out", "index"]
    dtype: np.dtype[Any]
    per_row: bool  # accessed through `row`, outside the passes


class Field(NamedTuple):
    """A field of `Args`."""

    name: str
    type: str  # in the prelude: of its elements, or a scalar's own
    offset: int


class Statement(NamedTuple):
    """A line of a kernel's body, for a backend that runs it without compiling it.

    Names are those of the source. `args` name fields, accumulators and the results of earlier
    statements. "alias" gives its argument a second name. A "pass" lasts until its "end".
    """

    kind: Literal[
        "load", "apply", "alias", "report", "store", "start", "pass", "end", "add", "scan", "result"
    ]
    args: tuple[str, ...] = ()
    result: str = ""
    type: str = ""  # of the result; for "start", of the elements that the accumulator takes
    function: str = ""  # the functor that is applied, or the reducer that is started
    by_value: bool = False  # the functor takes its last argument as one scalar, and not as lanes


class Combine(NamedTuple):
    """What a scatter-reduce does to its last table. See `primitives.Combining`."""

    op: str
    dtype: np.dtype[Any]
    ordered: bool


@dataclass(frozen=True, eq=False)
class Code:
    """A generated translation unit, and what a routine needs to know about it.

    `Args` holds 8 bytes for each operand, then 8 for each table, then the scalars. A product's
    first two operands are its factors.
    """

    source: str
    key: str  # the expression hash; covers the source and `fast_math`
    family: Literal["elementwise", "reduce", "scan", "product"]
    operands: tuple[Operand, ...]
    tables: int
    scalar_bytes: int  # a multiple of 8
    accumulators: int
    splittable: bool  # it has one pass, so pieces of a row can run apart
    cost: int  # per element, with an add as 1 and a transcendental function as 8
    widest: int  # bytes in the widest real type that the body computes in
    fast_math: bool
    plain: bool = False  # a product that is stored as it is
    kept: int = 0  # float values that one pass marks for later ones to recall
    fields: tuple[Field, ...] = ()
    statements: tuple[Statement, ...] = ()  # the body again; a product's is its epilogue
    combine: Combine | None = None  # an elementwise kernel that is a scatter-reduce


class Window(NamedTuple):
    """A factor of a product is zero, and not read, where a coordinate leaves `range(extent)`."""

    factor: int
    extent: int
    step: int  # the factor's stride along this coordinate
    first: int
    strides: tuple[int, ...]


class Problem(NamedTuple):
    """The space that one launch covers.

    There is at least one kept axis and none is empty. Kept axes come first and the last `reduced`
    axes run along a row: none in an elementwise kernel, one in a scan, one or more in a reduction.
    In a product they are the summed axes, along which only the factors move.
    Within each group, axes are merged where possible and sorted with the fastest last.
    """

    shape: tuple[int, ...]
    reduced: int
    strides: tuple[tuple[int, ...], ...]  # for each operand, in elements; any sign, or zero
    in_place: bool  # an output overwrites live data, so no element may be run twice
    windows: tuple[Window, ...] = ()
    table: int = 0  # elements that a scatter-reduce writes to; zeroed first, unless `in_place`


class Compiled(NamedTuple):
    """A compiler's output. `assembly` is PTX for CUDA, and empty for other targets."""

    binary: bytes
    assembly: str
    log: str


class Memory(Protocol):
    """Bytes on a device, aligned to 64 or more. They return to the pool with the last reference."""

    @property
    def pointer(self) -> int: ...


# Takes the address of each operand's first element (for an index, its first value), then of each
# table; the packed scalars; and the most CPU threads to use, or 0 for all. It compiles if it must,
# and counts its launches. Memory may be released as soon as it returns.
Launcher = Callable[[Sequence[int], bytes, int], None]


class Device(Protocol):
    """One place where arrays live. Its work runs in the order given, from any thread."""

    @property
    def name(self) -> str:
        """For example "cpu" or "cuda:0"."""

    @property
    def description(self) -> str:
        """One line on the hardware."""

    def allocate(self, nbytes: int) -> Memory: ...

    def upload(self, pointer: int, host: np.ndarray[Any, Any]) -> None:
        """Copy a C-contiguous array in. `host` may change as soon as this returns."""

    def download(self, host: np.ndarray[Any, Any], pointer: int) -> None:
        """Fill a C-contiguous array, once the work launched so far is done."""

    def compile_ahead(self, kernels: Sequence[tuple[Code, Problem]]) -> object:
        """A chance to compile side by side what `prepare` is about to need. Hold the result."""

    def prepare(self, code: Code, problem: Problem) -> Launcher:
        """Choose how to launch. Plans keep the result, so all that can be done once is."""

    def synchronize(self) -> None:
        """Wait for the work launched so far, and for compiles that have been started."""

    def release_memory(self) -> int:
        """Free the pool's unused memory, and give its size in bytes."""


class Mark(Protocol):
    """A place in a GPU's work."""

    def is_passed(self) -> bool:
        """Whether all before it is done. This does not wait."""

    def wait(self) -> None:
        """Costs nothing if the host has already waited for later work."""


class Gpu(Device, Protocol):
    def mark(self) -> Mark:
        """The end of the work launched so far."""

    def load_together(self, launches: Sequence[tuple[Launcher, Sequence[int]]]) -> None:
        """Compile side by side what launchers will need for addresses that are aligned as these."""

    def allocate_mapped(self, nbytes: int) -> int:
        """The address of host memory that kernels can write to. It is never freed."""


class Backend(Protocol):
    """A backend module. Importing one needs none of its vendor's packages."""

    def device_count(self) -> int:
        """One or more, or a DeviceError that says what is missing and how to get it."""

    def open_device(self, index: int) -> Device: ...

    def compiler_version(self) -> str:
        """Name and version, or a MissingCompilerError that says how to get one."""

    def compile_for(self, code: Code, problem: Problem, target: str) -> Compiled:
        """Compile for a named target, with no device, assuming aligned operands."""

    def launch_settings(self, code: Code, problem: Problem, target: str) -> dict[str, object]:
        """The routine, blueprint and grid that `compile_for` assumes, for people to read."""


class CpuBackend(Backend, Protocol):
    def build_loops(self) -> None:
        """Build what lets an expression run before its kernel is compiled, if it is not cached."""

    def loop_function(
        self, name: str, dtypes: tuple[np.dtype[Any], ...], by_value: bool
    ) -> Callable[..., Any] | None:
        """An op on NumPy arrays, with a kernel's bits; None if it is not built."""

    def has_loops(self, types: Sequence[str]) -> bool:
        """Whether arithmetic in these types needs no compiler. If not, a build is started."""

    def path_of(self, code: Code, problem: Problem) -> tuple[str, str]:
        """Whether a launch would now be "plain", "compiled" or only "BLAS", and why."""


class GpuBackend(Backend, Protocol):
    def standalone(self, code: Code, problem: Problem) -> str:
        """The source with blueprint and prelude inlined; the same for CUDA and ROCm."""


def load_backend(kind: str) -> Backend:
    return cast(Backend, import_module(MODULES[kind]))
