"""Replaying a captured function's launches in one call to prelude/cpu/replay.cpp.

A large product still goes to BLAS, which is reached through Python, between two such calls.
"""

import ctypes
import struct
from array import array
from collections.abc import Sequence
from functools import cache, partial
from itertools import chain
from math import prod
from typing import Any, cast

from fuse.base.backend import ENTRY_POINT, Code, Device, Problem
from fuse.base.counters import counters
from fuse.base.replays import Generated, Noted, Replayer, Script
from fuse.base.settings import options

from ..common.planning import Refusal
from ..common.replays import in_batches
from . import blas, launchers, modules, products, runtime, twins
from .compiler import find_compiler
from .cores import usable_cores
from .product_launchers import Product

# Up to these sizes, a call through Python costs more than its better method gains.
MOST_MULTIPLIES = 1 << 18  # in a product, which BLAS would do
MOST_UPDATES = 1 << 16  # in a scatter-reduce, which several threads might do


def prepare(device: Device, script: Script) -> Replayer:
    script = script._replace(launches=twins.joined(script.launches))
    kernels = [cast(Generated, launch.kernel) for launch in script.launches]
    with options(wait_for_compiler=True):
        needed = [launchers.modules_of(*kernel) for kernel in kernels if is_batched(device, kernel)]
        loaded = modules.load([modules.replay(find_compiler()), *chain(*needed)])
        return in_batches(device, script, is_batched, partial(_replayer, device, loaded))


def is_batched(device: Device, kernel: Generated) -> bool:
    code, problem = kernel
    if code.family == "product":
        return prod(problem.shape) <= MOST_MULTIPLIES or isinstance(blas.blas(*kernel), Refusal)
    return not code.combine or prod(problem.shape) <= MOST_UPDATES


def _replayer(device: Device, libraries: list[Any], script: Script) -> Replayer:
    run = runtime.Launch(libraries[0].address("fuse_replay"))
    count = max([which + 1 for each in script.launches for _, which in each.addresses], default=0)
    pack, size = struct.Struct(f"={count}q").pack, script.numbers_bytes
    packed = cache(partial(_Packed, device, script))  # by the number of threads

    def replay(addresses: Sequence[int], numbers: bytes, threads: int) -> int:
        counters.launches += 1
        failure: int = run(packed(threads).script, numbers[:size] + pack(*addresses[:count]), 0)
        if failure > 0:
            raise MemoryError(runtime.NO_BUFFERS)
        return failure

    replay.libraries = libraries  # type: ignore[attr-defined]  # they are unloaded with it
    return replay


class _Packed:
    """The `Script` of prelude/cpu/replay.cpp for some number of threads, and all it points to."""

    def __init__(self, device: Device, script: Script, threads: int) -> None:
        self.device, self.threads = device, threads
        self.kept: list[Any] = []
        self.patches, self.calls = array("q"), array("q")
        for launch in script.launches:
            code, problem = cast(Generated, launch.kernel)
            add = self.add_product if code.family == "product" else self.add_kernel
            add(code, problem, launch)
            for which in launch.checks:
                word = self.arguments(bytes(8), [(0, which)])
                self.calls.extend([_own_entry("fuse_stop_if_set"), 0, word, 0])
        self.script = struct.pack(
            "=6q",
            *(self.patches.buffer_info()[0], len(self.patches) // 3),
            *(self.calls.buffer_info()[0], len(self.calls) // 4),
            *(script.numbers_at, script.numbers_bytes),
        )

    def keep(self, data: bytes) -> int:
        self.kept.append(memory := ctypes.create_string_buffer(data, len(data) + 16))
        return ctypes.addressof(memory)

    def arguments(self, data: bytes, addresses: Sequence[tuple[int, int]]) -> int:
        start = self.keep(data)
        for at, which in addresses:
            self.patches.extend([start + at, which, *struct.unpack_from("=q", data, at)])
        return start

    def add_kernel(self, code: Code, problem: Problem, launch: Noted) -> None:
        if code.combine and not problem.in_place:
            at = 8 * (len(code.operands) + code.tables - 1)
            size = struct.pack("=q", problem.table * code.combine.dtype.itemsize)
            table = [(0, which) for place, which in launch.addresses if place == at]
            clear = _own_entry("fuse_clear")
            self.calls.extend(
                [clear, 0, self.arguments(launch.arguments[at:][:8] + size, table), 0]
            )
        plan = self.keep(launchers.compiled_plan(code, problem))
        arguments = self.arguments(launch.arguments, launch.addresses)
        threads = 1 if code.combine else self.threads
        self.calls.extend([_entry("fuse_launch"), plan, arguments, threads])

    def add_product(self, code: Code, problem: Problem, launch: Noted) -> None:
        product = Product(code, problem)
        blocking, kernel = product.blocking, product.kernel.module
        address = modules.load([kernel])[0].address(ENTRY_POINT)
        threads = min(self.threads or blocking.threads, blocking.threads, usable_cores())
        size = threads * products.workspace_bytes(code) + blocking.shared_bytes
        self.kept.append(memory := self.device.allocate(size))
        arguments = self.arguments(launch.arguments, launch.addresses)
        for stage in products.pack_stages(code, problem, blocking, address):
            plan = self.keep(struct.pack("=2q", memory.pointer, threads) + stage)
            self.calls.extend([_entry("fuse_launch_items"), plan, arguments, threads])


def _entry(name: str) -> int:
    (library,) = modules.load([modules.runtime(find_compiler())])
    return ctypes.cast(cast(Any, runtime.entry(library, name)), ctypes.c_void_p).value or 0


def _own_entry(name: str) -> int:
    return modules.load([modules.replay(find_compiler())])[0].address(name)
