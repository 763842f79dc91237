"""Launchers: a plan with all packed beforehand, so that a warm launch only adds the addresses."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from fuse.base.backend import MAX_ARGUMENT_BYTES, Code, Launcher, Problem
from fuse.base.counters import counters

from . import autotune, library_products
from .plan import Plan, Task
from .routines import choose

if TYPE_CHECKING:
    from .device import GpuDevice

_WORD = struct.Struct("Q")
_NO_SCRATCH = _WORD.pack(0)


@dataclass(slots=True)
class Kernel:
    """A loaded module. `function` becomes None when it is unloaded."""

    module: Any = None
    function: Any = None
    binary: bytes = b""  # HIP may read this for as long as the module is loaded


class Variant:
    """One plan, ready to launch."""

    def __init__(self, device: "GpuDevice", code: Code, plan: Plan) -> None:
        self.device, self.code, self.blueprint = device, code, plan.blueprint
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
        self.misaligned = sum(n - 1 << 64 * slot for slot, n in enumerate(alignments))

    def run(self, args: bytes) -> None:
        if self.scratch_bytes:
            scratch = self.device.allocate(self.scratch_bytes)
            self.device.run(self, args + _WORD.pack(scratch.pointer))
        else:
            self.device.run(self, args + _NO_SCRATCH)


def launcher(device: "GpuDevice", code: Code, problem: Problem) -> Launcher:
    task = Task(code, problem, device.hardware)
    return library_products.launcher(device, task, partial(_own_launcher, device, task))


def _own_launcher(device: "GpuDevice", task: Task) -> Launcher:
    code = task.code
    pack = struct.Struct(f"{len(code.operands) + code.tables}q").pack
    tunes = autotune.is_on() and not task.problem.in_place
    aligned = Variant(device, code, choose(task)[1])

    @cache
    def unaligned() -> Variant:
        return Variant(device, code, choose(replace(task, aligned=False))[1])

    def seconds(args: bytes, plan: Plan) -> float | None:
        variant = Variant(device, code, plan)
        if int.from_bytes(args, "little") & variant.misaligned:
            return None
        return autotune.best_time(device.elapsed, partial(variant.run, args))

    def launch(pointers: Sequence[int], scalars: bytes, threads: int) -> None:
        nonlocal aligned, tunes
        addresses = pack(*pointers)
        bits = int.from_bytes(addresses, "little")
        if tunes and not bits & aligned.misaligned:
            plan = autotune.fastest(task, partial(seconds, addresses + scalars))
            aligned, tunes = Variant(device, code, plan), False
        variant = unaligned() if bits & aligned.misaligned else aligned
        variant.run(addresses + scalars)
        counters.launches += len(variant.launches)

    return launch
