"""The CPU backend. docs/cpu.md describes how it works."""

import ctypes
import os
import platform
import struct
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from fuse.backend import ENTRY_POINT, Code, Compiled, Launcher, Problem
from fuse.counters import counters
from fuse.errors import DeviceError

from . import cpu_blas, cpu_products
from .cpu_compiler import Compiler, find_compiler, processor_facts
from .cpu_library import Library
from .cpu_memory import host_pool
from .cpu_plan import Blueprint, defines, pack
from .cpu_routines import choose
from .gpu_plan import Refusal

QUOTA = Path("/sys/fs/cgroup/cpu.max")
MANY_SCALAR_BYTES = 160  # past this, prelude/cpu.h loads scalars at each use

# These keep the GIL, which the runtime releases itself, and raise what a signal handler raised.
_Configure = ctypes.PYFUNCTYPE(None, ctypes.c_char_p)
_Launch = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_int)

_kernels: WeakValueDictionary[tuple[object, ...], Library] = WeakValueDictionary()
_runtimes: dict[int, Library] = {}
_shufflers: dict[tuple[int, int], Library] = {}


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
        self.pool = host_pool()
        self.allocate = self.pool.take

    @property
    def description(self) -> str:
        model = processor_facts().get("model name") or platform.machine()
        return f"{model}, {usable_cores()} usable cores"

    def upload(self, pointer: int, host: np.ndarray[Any, Any]) -> None:
        ctypes.memmove(pointer, host.ctypes.data, host.nbytes)

    def download(self, host: np.ndarray[Any, Any], pointer: int) -> None:
        ctypes.memmove(host.ctypes.data, pointer, host.nbytes)

    def prepare(self, code: Code, problem: Problem) -> Launcher:
        if code.family == "product":
            return self.prepare_product(code, problem)
        compiler = find_compiler()
        routine = choose(code, problem, compiler.vector_bytes)
        run = _runtime(compiler)
        key = (compiler, code.key, routine.blueprint)
        if (library := _kernels.get(key)) is None:
            library = _kernels[key] = Library(_binary(compiler, code, routine.blueprint))
        plan = pack(
            code, problem, routine, library.address(ENTRY_POINT), partial(_shuffler, compiler)
        )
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
        if not isinstance(matrices := cpu_blas.blas(code, problem), Refusal):
            return cpu_blas.launcher(self, code, *matrices)
        compiler = find_compiler()
        blocking = cpu_products.packed(code, problem, compiler.vector_bytes)
        run = _runtime(compiler, "fuse_launch_items")
        blueprint = Blueprint(blocking.tile.lanes)
        options = cpu_products.options(code, problem, blocking)
        if (library := _kernels.get(key := (compiler, code.key, blueprint, options))) is None:
            library = _kernels[key] = Library(_binary(compiler, code, blueprint, *options))
        stages = cpu_products.pack_stages(code, problem, blocking, library.address(ENTRY_POINT))
        pack_addresses = struct.Struct(f"={len(code.operands) + code.tables}q").pack
        most, shared = min(blocking.threads, usable_cores()), blocking.shared_bytes
        own = cpu_products.workspace_bytes(code)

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
    compiler = find_compiler()
    if code.family == "product":
        if not isinstance(matrices := cpu_blas.blas(code, problem), Refusal):
            return compile_for(*cpu_blas.epilogue(code, matrices[1]), target)
        blocking = cpu_products.packed(code, problem, compiler.vector_bytes)
        options = cpu_products.options(code, problem, blocking)
        return Compiled(_binary(compiler, code, Blueprint(blocking.tile.lanes), *options), "", "")
    routine = choose(code, problem, compiler.vector_bytes)
    return Compiled(_binary(compiler, code, routine.blueprint), "", "")


def launch_settings(code: Code, problem: Problem, target: str) -> dict[str, object]:
    if code.family == "product":
        if not isinstance(cpu_blas.blas(code, problem), Refusal):
            return {"routine": "BLAS" if code.plain else "BLAS, then the epilogue"}
        return cpu_products.packed(code, problem, find_compiler().vector_bytes).settings()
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


def _binary(compiler: Compiler, code: Code, blueprint: Blueprint, *more: str) -> bytes:
    contraction = f"-ffp-contract={'fast' if code.fast_math else 'off'}"
    options = [contraction, *defines(code, blueprint), *more]
    # Reordering frees a selection's masks sooner, but loads a long list of scalars too early.
    reorder = code.scalar_bytes <= MANY_SCALAR_BYTES or "where(" in code.source
    return compiler.library(code.source, options, is_kernel=True, reorder=reorder)


def _shuffler(compiler: Compiler, size: int) -> int:
    """The address of the quick strided copies for elements of `size` bytes."""
    if (key := (compiler.vector_bytes, size)) not in _shufflers:
        source, options = '#include "cpu_shuffles.cpp"', [f"-DFUSE_ELEMENT_BYTES={size}"]
        _shufflers[key] = Library(compiler.library(source, options, is_kernel=False))
    return _shufflers[key].address("fuse_shuffler")


def _runtime(compiler: Compiler, entry: str = "fuse_launch") -> Callable[[bytes, bytes, int], int]:
    """The runtime's launch function. It is never unloaded, because its threads outlive launches."""
    if compiler.vector_bytes not in _runtimes:
        source = '#include "cpu_runtime.cpp"'
        library = Library(compiler.library(source, ["-pthread"], is_kernel=False))
        library.unload.detach()
        calls = ("PyEval_SaveThread", "PyEval_RestoreThread", "PyErr_CheckSignals")
        addresses = [ctypes.cast(ctypes.pythonapi[call], ctypes.c_void_p).value for call in calls]

        def configure() -> None:
            facts = struct.pack("=5Q", *addresses, threading.main_thread().ident, usable_cores())
            _Configure(library.address("fuse_configure"))(facts)

        configure()
        os.register_at_fork(after_in_child=configure)
        _runtimes[compiler.vector_bytes] = library
    return _Launch(_runtimes[compiler.vector_bytes].address(entry))
