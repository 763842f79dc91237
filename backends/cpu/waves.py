"""Several time steps for each pass over memory.

Steps that each read only near what they write need not run one after the other. A *wave* takes a
slab of the arrays through all of them while it is in the cache, each step a little behind the last:

    step 0    | 1 1 1 1 | 2 2 2 2 | 3 3 3 3 |
    step 1    | 1 1 1 | 2 2 2 2 | 3 3 3 3 | 4
    step 2    | 1 1 | 2 2 2 2 | 3 3 3 3 | 4 4

The kernels and their operands are the same, and so are the bits. Places are fractions of a buffer,
so arrays of different types and of nearly the same shape keep in step. It gains nothing where a
step reads far away, as a periodic boundary does: then all is one wave.
"""

import ctypes
import struct
from collections.abc import Sequence
from typing import NamedTuple

from fuse.base.parts import SCALARS, Deferred

from . import modules, runtime
from .compiler import find_compiler
from .parts import PartsLauncher, Prepared

# Of all the arrays together: a slab, and the most by which the last step of a wave lags the first.
SLAB_BYTES, LAG_BYTES = 4 << 20, 12 << 20
LEAST_STEPS = 3  # in a wave; with fewer, writing through the cache costs more than it saves

_PASS, _STRIP = struct.Struct("=qd"), struct.Struct("=5q2d")


class _Strip(NamedTuple):
    """One part of a launch, as rows along its slowest axis."""

    prepared: Prepared
    arguments: bytes
    steps: list[int]  # for each operand, in bytes
    first: float  # where its first output starts
    pace: float  # from row to row
    behind: float  # how far from there a row touches memory that some step writes
    ahead: float


class Waves:
    """Ready to run, and safe to run again after Ctrl-C: the runtime notes that it has been."""

    def __init__(self, launches: Sequence[Deferred], written: dict[int, int]) -> None:
        """`written` has the size at each address where a buffer starts that some launch writes."""
        steps = [_strips(launch, written) for launch in launches]
        strips = [strip for step in steps for strip in step]
        lag = max([strip.behind for strip in strips]) + max([strip.ahead for strip in strips])
        total = sum(written.values())
        most = int(LAG_BYTES / (lag * total))
        is_worthwhile = most >= LEAST_STEPS and all([strip.pace >= 0 for strip in strips])
        self.passes = -(-len(steps) // most) if is_worthwhile else len(steps)
        script = struct.pack("=2q", 0, self.passes)
        for number in range(self.passes):
            own = steps[
                len(steps) * number // self.passes : len(steps) * (number + 1) // self.passes
            ]
            script += _PASS.pack(sum(map(len, own)), SLAB_BYTES / total if len(own) > 1 else 0)
            script += b"".join([_packed(s, k * lag) for k, step in enumerate(own) for s in step])
        self._script = ctypes.create_string_buffer(script)
        shared = modules.load([modules.runtime(find_compiler())])[0]
        self._run = runtime.entry(shared, "fuse_launch_waves")

    def run(self, threads: int) -> None:
        if self._run(self._script, b"", threads):  # type: ignore[arg-type]
            raise MemoryError(runtime.NO_BUFFERS)


def _strips(launch: Deferred, written: dict[int, int]) -> list[_Strip]:
    launcher, bases, scalars = launch
    assert isinstance(launcher, PartsLauncher)
    strips = []
    for prepared in launcher.parts:
        code, (shape, _, strides, *_), places, at = prepared.part
        addresses = [bases[base] + offset for base, offset in places]
        assert SCALARS not in [base for base, _ in places]
        steps, spans = [], []
        for operand, address, own in zip(code.operands, addresses, strides):
            size = 1 if operand.role == "index" else operand.dtype.itemsize
            steps.append(own[0] * size)
            start = next((s for s, n in written.items() if s <= address < s + n), None)
            if start is not None and operand.role != "index":
                moves = [stride * size * (n - 1) for stride, n in zip(own[1:], shape[1:])]
                low = address - start + sum([move for move in moves if move < 0])
                high = address - start + sum([move for move in moves if move > 0]) + size
                spans.append([each / written[start] for each in (low, high, steps[-1])])
        first, _, pace = spans[-1]  # an output's
        drifts = [(low, high, (own - pace) * (shape[0] - 1)) for low, high, own in spans]
        behind = max([first - low - min(drift, 0) for low, _, drift in drifts])
        ahead = max([high + max(drift, 0) - first for _, high, drift in drifts])
        arguments = struct.pack(f"={len(addresses)}q", *addresses)
        arguments += scalars[at : at + code.scalar_bytes]
        strips.append(_Strip(prepared, arguments, steps, first, pace, behind, ahead))
    return strips


def _packed(strip: _Strip, lag: float) -> bytes:
    """The `Strip` of prelude/cpu/waves.h. A little more lag covers the rounding of places."""
    part, kernel, routine, rest = strip.prepared
    plan, rows = kernel.head(routine.nanoseconds) + rest, part.problem.shape[0]
    sizes = len(strip.steps), len(strip.arguments), len(plan)
    head = _STRIP.pack(*sizes, rows, 0 in routine.line_axes, strip.first + 1.001 * lag, strip.pace)
    return head + struct.pack(f"={len(strip.steps)}q", *strip.steps) + strip.arguments + plan
