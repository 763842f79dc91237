"""A GPU: its stream, memory, transfers and loaded kernels. All its work goes through one stream.

The driver orders that stream with the default one, where PyTorch and CuPy work unless told
otherwise. So memory that is shared with them needs no waits after it has been handed over.
"""

import ctypes
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np

from fuse.base.backend import (
    ENTRY_POINT,
    Code,
    Compiled,
    Launcher,
    Memory,
    Problem,
)
from fuse.base.counters import counters
from fuse.base.errors import DeviceError
from fuse.base.raw_source import RawUnit

from . import blas
from .compiler import CompileFor, side_by_side
from .driver import BLOCKING_STREAM, UNTIMED_EVENT, Driver, Process
from .gemm import Gemm
from .launch import launcher
from .memory import DevicePool
from .progress import Progress
from .queue import Kernel, Queue, Variant, VariantLauncher
from .raw import RawFunction
from .staging import Staging

MAX_MODULES = 512
HELD_SHARE = 8  # released memory of other libraries may wait for the device, up to 1/8 of it

# These flags have the same values in CUDA and HIP.
BUFFER_POINTER, BUFFER_SIZE = 1, 2

Recipe = tuple[Hashable, str, CompileFor]  # for a kernel: its key, its name, and how to compile it


class GpuDevice:
    def __init__(self, driver: Driver) -> None:
        self.driver, self.hardware = driver, driver.hardware
        self.name = f"{driver.kind}:{driver.index}"
        self.description = (
            f"{self.hardware.name} ({driver.target}), {self.hardware.processors} multiprocessors, "
            f"{driver.memory_bytes / 2**30:.3g} GiB"
        )
        self._lock = threading.RLock()  # for all below
        self._kernels: dict[Hashable, Kernel] = {}  # oldest first
        with self._current():
            self._stream = driver.call("create_stream", BLOCKING_STREAM)
            self._event = driver.call("create_event", UNTIMED_EVENT)
        self.progress = Progress(self)
        self.mark = self.progress.mark
        self._staging = Staging(self)
        self.pool = DevicePool(self)
        self.allocate: Callable[[int], Memory] = self.pool.take
        self.queue = Queue(self)

    def extra_for(self, arguments: int, size: int) -> "ctypes.Array[ctypes.c_void_p]":
        """The list that hands a launch its packed arguments, by their address and size's."""
        extra = BUFFER_POINTER, arguments, BUFFER_SIZE, size, self.driver.end_of_extra
        return (ctypes.c_void_p * len(extra))(*extra)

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

    def allocate_mapped(self, nbytes: int) -> int:
        with self._current() as call:
            return int(call("allocate_pinned", nbytes, self.driver.mapped_flags))

    def release_memory(self) -> int:
        freed = self.pool.release()
        with self._current(), self._lock:
            self._staging.release()
        return freed

    def synchronize(self) -> None:
        self.mark().wait()

    def before_borrowing(self) -> None:
        """Hand back what was borrowed earlier, as far as the device is done with it."""
        self.progress.limit_held(self.driver.memory_bytes // HELD_SHARE)

    def hand_back(self, owner: object, nbytes: int) -> None:
        """Drop another library's memory once the work launched so far is done."""
        self.progress.hold(owner, nbytes)

    def take_back(self, owner: object) -> None:
        """Reuse memory that was lent only after the work that any stream has now.

        The borrower's stream may be gone by now, and a driver does not survive a stale handle.
        """
        with self._current() as call:
            event = call("create_event", UNTIMED_EVENT)
            try:
                if self.driver.record_all_streams(event):
                    call("stream_after_event", self._stream, event, 0)
                else:
                    self.pool.hold_for_all_streams(owner)
            finally:
                call("destroy_event", event)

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
                counters.waits += 1
                call("wait_event", end)
                return float(call("milliseconds", start, end)) / 1000
            finally:
                call("destroy_event", start)
                call("destroy_event", end)

    def upload(self, pointer: int, host: np.ndarray[Any, Any]) -> None:
        with self._current(), self._lock:
            counters.uploads += 1
            self._staging.upload(pointer, host.ctypes.data, host.nbytes)

    def download(self, host: np.ndarray[Any, Any], pointer: int) -> None:
        with self._current(), self._lock:
            counters.downloads += 1
            counters.waits += 1
            self._staging.download(host.ctypes.data, pointer, host.nbytes)

    def compile_ahead(self, kernels: Sequence[tuple[Code, Problem]]) -> object:
        """A variant depends on its operands' alignment, so it waits for `load_together`."""

    def load_together(self, launches: Sequence[tuple[Launcher, Sequence[int]]]) -> None:
        variants = [
            each.variant_for(each.pack(*addresses))
            for each, addresses in launches
            if type(each) is VariantLauncher
        ]
        with self._current(), self._lock:
            self.load_all([self._recipe(variant) for variant in variants])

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

    def load_all(self, recipes: Sequence[Recipe]) -> list[Kernel]:
        """Like `_load` for each, but those that are new compile side by side."""
        new = {key: compile_for for key, _, compile_for in recipes if key not in self._kernels}
        compiled = dict(zip(new, side_by_side(list(new.values()), self.driver.target)))

        def ready(key: Hashable, compile_for: CompileFor, target: str) -> Compiled:
            return compiled.get(key) or compile_for(target)

        return [self._load(key, name, partial(ready, key, how)) for key, name, how in recipes]

    def _load(self, key: Hashable, name: str, compile_for: CompileFor) -> Kernel:
        """Needs the lock, and the device to be current."""
        if kernel := self._kernels.get(key):
            return kernel
        call = self.driver.call
        binary = compile_for(self.driver.target).binary
        if len(self._kernels) >= MAX_MODULES:
            self.synchronize()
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
    def loaded(self, key: Hashable, name: str, compile_for: CompileFor) -> Iterator[Any]:
        """A kernel's function, which stays loaded for the length of the block."""
        with self._current(), self._lock:
            yield self._load(key, name, compile_for).function

    def _recipe(self, variant: Variant) -> Recipe:
        code, blueprint = variant.code, variant.blueprint
        compile_for = partial(self.driver.compiler.compile, code, blueprint)
        return (code.key, blueprint), ENTRY_POINT, compile_for

    def load_variant(self, variant: Variant) -> Any:
        """Its function. Needs the lock."""
        with self._current():
            variant.kernel = self._load(*self._recipe(variant))
        return variant.kernel.function
