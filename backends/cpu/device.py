"""The CPU as a device: its memory, and launchers for its kernels."""

import ctypes
import os
import platform
import struct
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fuse.base.backend import ENTRY_POINT, Code, Compiled, Launcher, Problem
from fuse.base.counters import counters
from fuse.base.errors import DeviceError

from ..common.planning import Refusal
from . import blas, modules, products
from .compiler import find_compiler, processor_facts
from .library import Library
from .memory import HostPool
from .plan import Blueprint, Routine, pack, shuffled_sizes
from .routines import choose

QUOTA = Path("/sys/fs/cgroup/cpu.max")

# These keep the GIL, which the runtime releases itself, and raise what a signal handler raised.
_Configure = ctypes.PYFUNCTYPE(None, ctypes.c_char_p)
_Launch = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_int)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # Threads beyond a container's quota would only get all of them paused.
    with suppress(OSError, ValueError):
        quota, period = map(int, QUOTA.read_text().split())
        cores = min(cores, -(-quota // period))
    return cores


class Cpu:
    name = "cpu"

    def __init__(self) -> None:
        self.pool = HostPool()
        self.allocate = self.pool.take
        os.register_at_fork(before=self.pool.stop_watching)

    @property
    def description(self) -> str:
        model = processor_facts().get("model name") or platform.machine()
        return f"{model}, {usable_cores()} usable cores"

    def upload(self, pointer: int, host: np.ndarray[Any, Any]) -> None:
        ctypes.memmove(pointer, host.ctypes.data, host.nbytes)

    def download(self, host: np.ndarray[Any, Any], pointer: int) -> None:
        ctypes.memmove(host.ctypes.data, pointer, host.nbytes)

    def compile_ahead(self, kernels: Sequence[tuple[Code, Problem]]) -> object:
        needs = [_needs(code, problem) for code, problem in kernels if code.family != "product"]
        return modules.load([module for *_, each in needs for module in each], usable_cores)

    def prepare(self, code: Code, problem: Problem) -> Launcher:
        if code.family == "product":
            return self.prepare_product(code, problem)
        routine, sizes, needed = _needs(code, problem)
        runtime, library, *others = modules.load(needed, usable_cores)
        run = _entry(runtime, "fuse_launch")
        shufflers = {size: other.address("fuse_shuffler") for size, other in zip(sizes, others)}
        plan = pack(code, problem, routine, library.address(ENTRY_POINT), shufflers)
        pack_addresses = struct.Struct(f"={len(code.operands) + code.tables}q").pack

        def launch(
            addresses: Sequence[int], scalars: bytes, threads: int, loaded: object = library
        ) -> None:
            counters.launches += 1
            if run(plan, pack_addresses(*addresses) + scalars, threads):
                raise MemoryError(
                    "Unable to allocate a kernel's working buffers. Free some arrays."
                )

        return launch

    def prepare_product(self, code: Code, problem: Problem) -> Launcher:
        if not isinstance(matrices := blas.blas(code, problem), Refusal):
            return blas.launcher(self, code, *matrices)
        blocking, kernel = _product_kernel(code, problem)
        needed = [modules.runtime(find_compiler()), kernel]
        runtime, library = modules.load(needed, usable_cores)
        run = _entry(runtime, "fuse_launch_items")
        stages = products.pack_stages(code, problem, blocking, library.address(ENTRY_POINT))
        pack_addresses = struct.Struct(f"={len(code.operands) + code.tables}q").pack
        most, shared = min(blocking.threads, usable_cores()), blocking.shared_bytes
        own = products.workspace_bytes(code)

        def launch(
            addresses: Sequence[int], scalars: bytes, threads: int, loaded: object = library
        ) -> None:
            threads = min(threads or most, most)
            memory = self.allocate(threads * own + shared)
            head = struct.pack("=2q", memory.pointer, threads)
            counters.launches += 1
            for stage in stages:
                run(head + stage, pack_addresses(*addresses) + scalars, threads)

        return launch

    def synchronize(self) -> None:
        """A launch has finished when it returns."""


def device_count() -> int:
    return 1


@cache
def open_device(index: int) -> Cpu:
    if index != 0:
        raise DeviceError(f'There is no device "cpu:{index}". All cores together are "cpu".')
    return Cpu()


def compiler_version() -> str:
    return find_compiler().version


def compile_for(code: Code, problem: Problem, target: str) -> Compiled:
    if code.family != "product":
        _, kernel, *_ = _needs(code, problem)[2]
    elif isinstance(matrices := blas.blas(code, problem), Refusal):
        kernel = _product_kernel(code, problem)[1]
    else:
        return compile_for(*blas.epilogue(code, matrices[1]), target)
    return Compiled(kernel.build(), "", "")


def launch_settings(code: Code, problem: Problem, target: str) -> dict[str, object]:
    if code.family == "product":
        if not isinstance(blas.blas(code, problem), Refusal):
            return {"routine": "BLAS" if code.plain else "BLAS, then the epilogue"}
        return products.packed(code, problem, find_compiler().vector_bytes).settings()
    routine = choose(code, problem, find_compiler().vector_bytes)
    lanes, lines = routine.lanes, routine.lines
    return {
        "routine": routine.name + (", pass by pass" if routine.stepped else ""),
        "lanes": routine.blueprint.lanes,
        "tile": (min(lines.tile, lines.extent), min(lanes.tile, lanes.block, lanes.extent)),
        "blocks": (-(-lines.extent // lines.block), -(-lanes.extent // lanes.block)),
        "threads": min(routine.threads, usable_cores()),
        "streaming stores": routine.stream,
    }


def _needs(code: Code, problem: Problem) -> tuple[Routine, list[int], list[modules.Module]]:
    """A routine and the sizes that it shuffles; then the runtime, its kernel and its shufflers."""
    compiler = find_compiler()
    routine = choose(code, problem, compiler.vector_bytes)
    sizes = shuffled_sizes(code, problem, routine)
    needed = [modules.runtime(compiler), modules.kernel(compiler, code, routine.blueprint)]
    return routine, sizes, needed + [modules.shuffler(compiler, size) for size in sizes]


def _product_kernel(code: Code, problem: Problem) -> tuple[products.Blocking, modules.Module]:
    compiler = find_compiler()
    blocking = products.packed(code, problem, compiler.vector_bytes)
    options = products.options(code, problem, blocking)
    return blocking, modules.kernel(compiler, code, Blueprint(blocking.tile.lanes), *options)


def _entry(runtime: Library, name: str) -> Callable[[bytes, bytes, int], int]:
    _configure(runtime)
    return _Launch(runtime.address(name))


@cache
def _configure(runtime: Library) -> None:
    calls = ("PyEval_SaveThread", "PyEval_RestoreThread", "PyErr_CheckSignals")
    addresses = [ctypes.cast(ctypes.pythonapi[call], ctypes.c_void_p).value for call in calls]

    def configure() -> None:
        facts = struct.pack("=5Q", *addresses, threading.main_thread().ident, usable_cores())
        _Configure(runtime.address("fuse_configure"))(facts)

    configure()
    os.register_at_fork(after_in_child=configure)
