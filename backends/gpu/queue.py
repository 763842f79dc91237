# cython: annotation_typing=False, auto_pickle=False
"""A warm launch: plans with all packed beforehand, so that a launch only adds the addresses.

Every kernel that a program runs comes through here, so installing compiles this module.
"""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from fuse.base.backend import MAX_ARGUMENT_BYTES, Code
from fuse.base.counters import counters

from .driver import Process
from .plan import Plan

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython

if TYPE_CHECKING:
    from .device import GpuDevice

_WORD = struct.Struct("Q")
_NO_SCRATCH = _WORD.pack(0)


@cython.cclass
class Kernel:
    """A loaded module. `function` becomes None when it is unloaded."""

    def __init__(self, module: Any = None, function: Any = None, binary: bytes = b"") -> None:
        self.module, self.function = module, function
        self.binary = binary  # HIP may read this for as long as the module is loaded


@cython.cclass
class Queue:
    """The way into a device's stream."""

    def __init__(self, device: "GpuDevice") -> None:
        self.device, self.lock, self.stream = device, device._lock, device._stream
        self.launch = device.driver.function("launch")
        # Asking which device is current costs as much as a launch, so it is done only if need be.
        self.tries_first = device.driver.may_launch_without_entering()
        # The size of a launch's arguments, then the arguments, which the driver copies at once.
        self.buffer = ctypes.create_string_buffer(8 + MAX_ARGUMENT_BYTES)
        start = ctypes.addressof(self.buffer)
        self.extra = device.extra_for(start + 8, start)
        self.extra_address = ctypes.addressof(self.extra)

    def run(self, variant: "Variant", arguments: bytes) -> None:
        """Make a variant's launches. `arguments` is its `Args`, and then the scratch address."""
        if Process.forked:
            Process.check()
        with self.lock:
            function = variant.kernel.function
            if function is None:
                function = self.device.load_variant(variant)
            for blocks, grid in variant.launches:
                self.buffer.raw = variant.size + arguments + grid
                block, stream, extra = variant.block, self.stream, self.extra_address
                call = function, blocks, 1, 1, block, 1, 1, 0, stream, 0, extra
                if not self.tries_first or self.launch(*call)[0]:
                    self._launch_entered(call)

    def _launch_entered(self, call: tuple[Any, ...]) -> None:
        driver = self.device.driver
        previous = driver.enter()
        try:
            if status := self.launch(*call)[0]:
                raise driver.error("launch", status)
        finally:
            if previous is not None:
                driver.leave(previous)

    def run_raw(self, function: Any, sizes: tuple[int, ...], arguments: bytes) -> None:
        """Needs the lock. `sizes` has the grid's, the block's and the shared bytes."""
        self.buffer.raw = _WORD.pack(len(arguments)) + arguments
        extra = self.extra_address if arguments else 0
        self._launch_entered((function, *sizes, self.stream, 0, extra))


@cython.cclass
class Variant:
    """One plan, ready to launch."""

    def __init__(self, device: "GpuDevice", code: Code, plan: Plan) -> None:
        self.queue, self.code, self.blueprint = device.queue, code, plan.blueprint
        self.block, self.scratch_bytes = plan.blueprint.block, plan.scratch_bytes
        self.launches = [(launch.blocks, plan.grid(launch)) for launch in plan.launches]
        self.kernel = Kernel()
        size = 8 * (len(code.operands) + code.tables + 1) + code.scalar_bytes
        size += len(self.launches[0][1])
        if size > MAX_ARGUMENT_BYTES:
            raise ValueError(
                f"A kernel needs {size} bytes of arguments, and a GPU takes {MAX_ARGUMENT_BYTES}. "
                "Evaluate part of the expression first, or use fewer axes."
            )
        self.size = _WORD.pack(size)
        # The bits that must be clear in the packed addresses, read as one number.
        alignments = plan.blueprint.alignments(code)
        self.misaligned = sum([n - 1 << 64 * slot for slot, n in enumerate(alignments)])

    def suits(self, addresses: bytes) -> bool:
        return not _from_bytes(addresses, "little") & self.misaligned

    def run(self, args: bytes) -> None:
        if self.scratch_bytes:
            scratch = self.queue.device.allocate(self.scratch_bytes)
            self.queue.run(self, args + _WORD.pack(scratch.pointer))
        else:
            self.queue.run(self, args + _NO_SCRATCH)


_from_bytes = int.from_bytes


@cython.cclass
class VariantLauncher:
    """Launches `aligned` if the addresses suit it, and else what `make_unaligned` gives."""

    def __init__(self, aligned: Variant, make_unaligned: Callable[[], Variant]) -> None:
        self.aligned, self.make_unaligned = aligned, make_unaligned
        self.unaligned: Variant | None = None
        self.pack = struct.Struct(f"{len(aligned.code.operands) + aligned.code.tables}q").pack

    def variant_for(self, addresses: bytes) -> Variant:
        if self.aligned.suits(addresses):
            return self.aligned
        if self.unaligned is None:
            self.unaligned = self.make_unaligned()
        return self.unaligned

    def __call__(self, pointers: Sequence[int], scalars: bytes, threads: int) -> None:
        addresses = self.pack(*pointers)
        variant = self.variant_for(addresses)
        variant.run(addresses + scalars)
        counters.launches += len(variant.launches)
