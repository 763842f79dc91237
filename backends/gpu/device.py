"""A GPU: its stream, memory, transfers and loaded kernels. All its work goes through one stream.

The driver orders that stream with the default one, where PyTorch and CuPy work unless told
otherwise. So memory that is shared with them needs no waits after it has been handed over.
"""

import ctypes
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from fuse.base.backend import (
    ENTRY_POINT,
    MAX_ARGUMENT_BYTES,
    Code,
    Compiled,
    Launcher,
    Memory,
    Problem,
)
from fuse.base.counters import counters
from fuse.base.errors import DeviceError
from fuse.base.raw_source import RawUnit

from ..common.pool import Pool
from . import blas
from .driver import Driver, Process
from .gemm import Gemm
from .launch import Kernel, Variant, launcher
from .raw import RawFunction

MAX_MODULES = 512
STAGING_BYTES = 4 << 20

# These flags have the same values in CUDA and HIP.
BLOCKING_STREAM, UNTIMED_EVENT = 0, 2
BUFFER_POINTER, BUFFER_SIZE = 1, 2


class GpuDevice:
    def __init__(self, driver: Driver) -> None:
        self.driver, self.hardware = driver, driver.hardware
        self.name = f"{driver.kind}:{driver.index}"
        self.description = (
            f"{self.hardware.name} ({driver.target}), {self.hardware.processors} multiprocessors, "
            f"{driver.memory_bytes / 2**30:.3g} GiB"
        )
        self.pool = Pool(self._allocate, self._free, driver.memory_bytes // 2)
        self._lock = threading.RLock()  # for all below
        self._kernels: dict[Hashable, Kernel] = {}  # oldest first
        self._staging: list[tuple[int, Any]] = []  # pinned buffers, each with its last copy's event
        with self._current():
            self._stream = driver.call("create_stream", BLOCKING_STREAM)
            self._event = driver.call("create_event", UNTIMED_EVENT)

        # The size of a launch's arguments, then the arguments, which the driver copies at once.
        self._buffer = ctypes.create_string_buffer(8 + MAX_ARGUMENT_BYTES)
        start = ctypes.addressof(self._buffer)
        extra = BUFFER_POINTER, start + 8, BUFFER_SIZE, start, driver.end_of_extra
        self._extra = (ctypes.c_void_p * len(extra))(*extra)
        self._extra_address = ctypes.addressof(self._extra)
        self._launch = driver.function("launch")

    @property
    def stream(self) -> int:
        """The handle, for another library."""
        self.driver.check_streams_are_shared()
        return int(self._stream)

    @contextmanager
    def _current(self) -> Iterator[Callable[..., Any]]:
        Process.check()
        previous = self.driver.enter()
        try:
            yield self.driver.call
        finally:
            if previous is not None:
                self.driver.leave(previous)

    def _wait(self, how: str, *args: Any) -> None:
        counters.waits += 1
        self.driver.call(how, *args)

    def allocate(self, nbytes: int) -> Memory:
        Process.check()
        return self.pool.take(nbytes)

    def _allocate(self, nbytes: int) -> int:
        if nbytes > sys.maxsize:
            raise MemoryError
        with self._current() as call:
            return int(call("allocate", nbytes))

    def _free(self, pointer: int, nbytes: int) -> None:
        # This runs in finalisers: also after a fork, a fault or the driver's shutdown, when there
        # is nothing left to free. A fault shows again in the next call.
        with suppress(DeviceError), self._current() as call:
            self._wait("wait_stream", self._stream)
            call("free", pointer)

    def synchronize(self) -> None:
        with self._current():
            self._wait("wait_stream", self._stream)

    def synchronize_all(self) -> None:
        """Wait for every stream of the device, other libraries' too."""
        with self._current():
            self._wait("wait_device")

    def wait_for(self, stream: int) -> None:
        """Make later work here wait for the work that is now in another stream."""
        self._order(stream, self._stream)

    def signal(self, stream: int) -> None:
        """Make later work in another stream wait for the work that is now here."""
        self._order(self._stream, stream)

    def _order(self, earlier: Any, later: Any) -> None:
        self.driver.check_streams_are_shared()
        with self._current() as call, self._lock:
            call("record", self._event, earlier)
            call("stream_after_event", later, self._event, 0)

    def elapsed(self, work: Callable[[], object]) -> float:
        """The seconds that the device takes over what `work` launches."""
        with self._current() as call:
            start, end = call("create_event", 0), call("create_event", 0)
            try:
                call("record", start, self._stream)
                work()
                call("record", end, self._stream)
                self._wait("wait_event", end)
                return float(call("milliseconds", start, end)) / 1000
            finally:
                call("destroy_event", start)
                call("destroy_event", end)

    # Transfers go through two pinned buffers in turn, so that the host copies one piece while the
    # device copies another. An upload need not wait for the device either.

    def _next_staging(self) -> tuple[int, Any]:
        call = self.driver.call
        while len(self._staging) < 2:
            buffer = int(call("allocate_pinned", STAGING_BYTES, 0))
            self._staging.append((buffer, call("create_event", UNTIMED_EVENT)))
        self._staging.reverse()
        return self._staging[0]

    def upload(self, pointer: int, host: np.ndarray[Any, Any]) -> None:
        address = host.ctypes.data
        with self._current() as call, self._lock:
            counters.uploads += 1
            for start, size in _pieces(host.nbytes):
                buffer, copied = self._next_staging()
                self._wait("wait_event", copied)
                ctypes.memmove(buffer, address + start, size)
                try:
                    call("to_device", pointer + start, buffer, size, self._stream)
                finally:
                    call("record", copied, self._stream)

    def download(self, host: np.ndarray[Any, Any], pointer: int) -> None:
        address = host.ctypes.data
        with self._current() as call, self._lock:
            counters.downloads += 1
            counters.waits += 1

            def collect(start: int, size: int, buffer: int, copied: Any) -> None:
                call("wait_event", copied)
                ctypes.memmove(address + start, buffer, size)

            pending = None
            for start, size in _pieces(host.nbytes):
                buffer, copied = self._next_staging()
                try:
                    call("to_host", buffer, pointer + start, size, self._stream)
                finally:
                    call("record", copied, self._stream)
                if pending:
                    collect(*pending)
                pending = start, size, buffer, copied
            if pending:
                collect(*pending)

    def compile_ahead(self, kernels: Sequence[tuple[Code, Problem]]) -> object:
        """A variant depends on its operands' alignment, so it waits for the launch."""

    def prepare(self, code: Code, problem: Problem) -> Launcher:
        return launcher(self, code, problem)

    @cached_property
    def blas_library(self) -> ctypes.CDLL | None:
        return blas.load(self.driver.kind)

    @cached_property
    def _blas(self) -> blas.Blas:
        assert self.blas_library is not None
        return blas.Blas(self.driver.kind, self.blas_library, int(self._stream))

    def multiply(self, gemm: Gemm, addresses: Sequence[int]) -> None:
        with self._current(), self._lock:
            try:
                self._blas.multiply(gemm, addresses)
            except MemoryError:  # the library allocates its own workspace
                self.pool.release()
                self._blas.multiply(gemm, addresses)

    def prepare_raw(self, unit: RawUnit) -> RawFunction:
        return RawFunction(self, unit)

    def _load(self, key: Hashable, name: str, compile_for: Callable[[str], Compiled]) -> Kernel:
        """Needs the lock, and the device to be current."""
        if kernel := self._kernels.get(key):
            return kernel
        call = self.driver.call
        binary = compile_for(self.driver.target).binary
        if len(self._kernels) >= MAX_MODULES:
            self._wait("wait_stream", self._stream)
            oldest = self._kernels.pop(next(iter(self._kernels)))
            oldest.function = None
            call("unload", oldest.module)

        def load() -> Kernel:
            module = call("load", binary)
            try:  # drivers load lazily, so this too takes memory
                return Kernel(module, call("get_function", module, name.encode()), binary)
            except (DeviceError, MemoryError):
                call("unload", module)
                raise

        try:
            kernel = load()
        except MemoryError:
            self.pool.release()
            kernel = load()
        self._kernels[key] = kernel
        return kernel

    @contextmanager
    def loaded(
        self, key: Hashable, name: str, compile_for: Callable[[str], Compiled]
    ) -> Iterator[Any]:
        """A kernel's function, which stays loaded for the length of the block."""
        with self._current(), self._lock:
            yield self._load(key, name, compile_for).function

    def launch(self, function: Any, sizes: tuple[int, ...], arguments: bytes) -> None:
        """Launch inside `loaded`. `sizes` has the grid's, the block's and the shared bytes."""
        self._buffer.raw = len(arguments).to_bytes(8, "little") + arguments
        self.driver.call(
            "launch", function, *sizes, self._stream, 0, self._extra_address if arguments else 0
        )

    def run(self, variant: Variant, arguments: bytes) -> None:
        """Make a variant's launches. `arguments` is its `Args`, and then the scratch address."""
        if Process.forked:
            Process.check()
        driver = self.driver
        with self._lock:
            previous = driver.enter()
            try:
                function = variant.kernel.function
                if function is None:
                    code, blueprint = variant.code, variant.blueprint
                    compile_for = partial(driver.compiler.compile, code, blueprint)
                    variant.kernel = self._load((code.key, blueprint), ENTRY_POINT, compile_for)
                    function = variant.kernel.function
                block, stream, extra = variant.block, self._stream, self._extra_address
                for blocks, grid in variant.launches:
                    self._buffer.raw = variant.size + arguments + grid
                    (status,) = self._launch(
                        function, blocks, 1, 1, block, 1, 1, 0, stream, 0, extra
                    )
                    if status:
                        raise driver.error("launch", status)
            finally:
                if previous is not None:
                    driver.leave(previous)


def _pieces(nbytes: int) -> Iterator[tuple[int, int]]:
    for start in range(0, nbytes, STAGING_BYTES):
        yield start, min(STAGING_BYTES, nbytes - start)
