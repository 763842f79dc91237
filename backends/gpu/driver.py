"""Calling a GPU's driver. CUDA's and HIP's calls differ in little but their names."""

import os
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from fuse.base.errors import DeviceError

from .compiler import Compiler
from .hardware import Hardware

# These codes are the same in both. After a kernel's fault, every later call fails too.
OUT_OF_MEMORY, NOT_READY = 2, 600
KERNEL_FAULTS = {700, 702, 710, *range(714, 720)}

# And so are these flags.
BLOCKING_STREAM, UNTIMED_EVENT = 0, 2

FORKED = (
    "A GPU cannot be used in a process that was forked after its driver started. Use "
    'multiprocessing\'s "spawn" or "forkserver" start method, or device="cpu".'
)


class Process:
    """Whether this process was forked from one that had started a driver."""

    started = False
    forked = False

    @classmethod
    def after_fork(cls) -> None:
        cls.forked = cls.started

    @classmethod
    def check(cls) -> None:
        if cls.forked:
            raise DeviceError(FORKED)


os.register_at_fork(after_in_child=Process.after_fork)


class Driver:
    """One device, as its vendor's bindings show it. `names` maps our names for calls to theirs."""

    kind: str
    names: ClassVar[Mapping[str, str]]
    end_of_extra: int  # ends the list that hands a launch its packed arguments
    mapped_flags: int  # for pinned memory in which the host sees a finished kernel's writes

    index: int
    hardware: Hardware
    target: str
    memory_bytes: int
    max_grid: tuple[int, ...]  # blocks along x, y and z
    max_block: tuple[int, ...]  # threads along each
    compiler: Compiler

    def __init__(self, module: Any) -> None:
        self.module = module

    def enter(self) -> Any:
        """Make this device current on the thread. Unless None, the result goes to `leave`."""
        raise NotImplementedError

    def leave(self, previous: Any) -> None:
        raise NotImplementedError

    def may_launch_without_entering(self) -> bool:
        """Whether a launch without `enter` is likely to work, and otherwise only fails."""
        raise NotImplementedError

    def explain(self, status: Any) -> str:
        """The vendor's words for a status."""
        raise NotImplementedError

    def function_limits(self, function: Any) -> tuple[int, int]:
        """The most threads in a block of this kernel, and its static shared memory in bytes."""
        raise NotImplementedError

    def node_parameters(self, function: Any, sizes: tuple[int, ...], extra: int) -> Any:
        """A graph node's launch. `sizes` has the grid's, the block's and the shared bytes."""
        raise NotImplementedError

    def add_node(self, graph: Any, after: Any, parameters: Any) -> Any:
        """Add a kernel node that waits for the node `after`, unless that is None."""
        raise NotImplementedError

    def check_streams_are_shared(self) -> None:
        """Raise unless a stream's handle means the same to the process's other libraries."""

    def record_all_streams(self, event: Any) -> bool:
        """Make an event stand for the work now in every stream, if the driver can."""
        return False

    def ignore_captures(self) -> None:
        """Keep this thread's calls from spoiling a graph that another library is capturing."""

    def is_done(self, event: Any) -> bool:
        (status,) = self.function("ask_event")(event)
        if status and status != NOT_READY:
            raise self.error("ask_event", status)
        return not status

    def free_bytes(self) -> int:
        return int(self.call("memory_info"))

    def function(self, name: str) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(self.module, self.names.get(name, name))
        return function

    def call(self, name: str, *args: Any) -> Any:
        status, *results = self.function(name)(*args)
        if status:
            raise self.error(name, status)
        return results[0] if results else None

    def error(self, name: str, status: Any) -> Exception:
        message = f"{self.names.get(name, name)} failed with {status.name}: {self.explain(status)}."
        if int(status) in KERNEL_FAULTS:
            message += (
                " An earlier kernel faulted, perhaps a raw kernel or another library's, and this "
                "process cannot use the GPU again. Restart it."
            )
        return MemoryError(message) if status == OUT_OF_MEMORY else DeviceError(message)
