"""Compiling and launching a kernel that a user wrote."""

import re
from functools import partial
from math import prod
from typing import TYPE_CHECKING

from fuse.base.backend import Compiled
from fuse.base.counters import counters
from fuse.base.errors import CompileError
from fuse.base.raw_source import USER_FILE, RawUnit

from .compiler import Compiler, Rejected

if TYPE_CHECKING:
    from .device import GpuDevice

# As NVRTC and HIPRTC name a line, and as NVRTC names one that led to a template.
_USER_LINE = re.compile(rf"(?m)^{USER_FILE}[(:](\d+)|at line (\d+) of {USER_FILE}")
_FIRST_ERROR = re.compile(r"(?m)^\S+: (?:\w+ )?error\b")


def compile_unit(compiler: Compiler, unit: RawUnit, target: str) -> Compiled:
    defines = {"FUSE_RAW": 1} | ({"FUSE_FAST_MATH": 1} if unit.fast_math else {})
    try:
        return compiler.compile_text(unit.text, defines, unit.fast_math, target)
    except Rejected as error:
        raise CompileError(
            f"{compiler.version} could not compile {unit.name} for {target}"
            f"{_blame(unit.source, error.log)}\n\n{error.log.strip()}"
        ) from None


def _blame(source: str, log: str) -> str:
    """The user's line that has the first error, or that called the prelude where it is."""
    error = _FIRST_ERROR.search(log)
    place = error and _USER_LINE.search(log, error.start())
    if not place:
        return "."
    lines = source.rstrip().split("\n")
    number = min(int(place[1] or place[2]), len(lines))
    return f", at line {number} of its source:\n\n    {lines[number - 1].strip()}"


class RawFunction:
    """A user's kernel on one device."""

    def __init__(self, device: "GpuDevice", unit: RawUnit) -> None:
        self.device, self.name = device, unit.name
        compile_for = partial(compile_unit, device.driver.compiler, unit)
        self._loaded = partial(device.loaded, unit, unit.name, compile_for)
        with self._loaded() as function:
            self.max_threads, self.static_bytes = device.driver.function_limits(function)

    def check(self, grid: tuple[int, ...], block: tuple[int, ...], shared_bytes: int) -> None:
        driver, hardware = self.device.driver, self.device.hardware

        def within(value: int, limit: int, what: str, cure: str) -> None:
            if value > limit:
                raise ValueError(
                    f"{self.name} was given {value} {what}, and {self.device.name} allows {limit}: "
                    + cure
                )

        smaller, fewer = "use a smaller block", "give each thread more work"
        within(prod(block), hardware.max_block, "threads in a block", smaller)
        bounded = f"that is for this kernel's registers or __launch_bounds__, so {smaller}"
        within(prod(block), self.max_threads, "threads in a block", bounded)
        for i, axis in enumerate("xyz"):
            within(block[i], driver.max_block[i], f"threads in a block along {axis}", smaller)
            within(grid[i], driver.max_grid[i], f"blocks along {axis}", fewer)
            within(grid[i] * block[i], hardware.max_grid_threads, f"threads along {axis}", fewer)
        what = f"bytes of shared memory ({self.static_bytes} in its own arrays)"
        within(shared_bytes + self.static_bytes, hardware.shared_bytes, what, "lower shared_mem")

    def launch(
        self, grid: tuple[int, ...], block: tuple[int, ...], shared_bytes: int, arguments: bytes
    ) -> None:
        with self._loaded() as function:
            self.device.queue.run_raw(function, (*grid, *block, shared_bytes), arguments)
        counters.launches += 1
