"""A routine's choices, and the forms in which the compiler and the CPU's runtime are given them."""

import re
import struct
from array import array
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fuse.base.backend import Code, Operand, Problem
from fuse.base.ops import MATH, OPS

MAX_INLINE_CALLS = 10  # of transcendental functions
# Nanoseconds of work for each thread. With less, the data is in the caller's own cache, from which
# another core is slow to fetch it, and to which NumPy's next call would have to fetch it back.
THREAD_WORTH = 20_000

_HEAD = struct.Struct("=5Q")
_ROLES = {"in": 0, "out": 1, "index": 2}


class Direction(NamedTuple):
    """See prelude/cpu/launch.h."""

    extent: int
    block: int
    tile: int
    run: int


class Blueprint(NamedTuple):
    """What is fixed when a kernel is compiled."""

    lanes: int
    across: bool = False
    uniform: int = 0  # a bit for each operand that is the same in every lane
    keeps: bool = False  # costly values wait in a buffer for later passes
    short: bool = False  # lines are a few vectors long, and no input is repeated along them


class Routine(NamedTuple):
    name: str
    blueprint: Blueprint
    lane_axes: range
    line_axes: range
    lanes: Direction
    lines: Direction
    nanoseconds: float  # a guess at how long one thread would take
    stepped: bool = False
    overlap: bool = False
    stream: bool = False
    ahead: int = 0
    skews: bool = False
    sheets: int = 1

    @property
    def threads(self) -> int:
        return threads_for(self.nanoseconds)


def defines(code: Code, blueprint: Blueprint) -> list[str]:
    along_rows = code.family == "reduce" and not (blueprint.across or blueprint.keeps)
    values = {
        "LANES": blueprint.lanes,
        "ACROSS": int(blueprint.across),
        "UNIFORM": f"{blueprint.uniform}ull",
        "KEEPS": int(blueprint.keeps),
        "SHORT": int(blueprint.short),
        "SCOUTS": int((blueprint.short or along_rows) and only_gathers(code)),
        "OPERANDS": len(code.operands),
        "ACCUMULATORS": code.accumulators,
    }
    called = (OPS.get(name) for name in re.findall(r"\b(\w++)\(", code.source))
    if sum(op.cost >= MATH for op in called if op) > MAX_INLINE_CALLS:
        values["OUTLINE_MATH"] = 1
    if code.fast_math:
        values["FAST_MATH"] = 1
    return [f"-DFUSE_{name}={value}" for name, value in values.items()]


def only_gathers(code: Code) -> bool:
    """Whether a body reads tables and writes to none, so that it may be run ahead of time."""
    writes = code.combine or re.search(r"\b(scatter|report)\(", code.source)
    return bool(code.tables) and not writes


def threads_for(nanoseconds: float) -> int:
    return max(1, int(nanoseconds // THREAD_WORTH))


def pack_head(
    code: Code, nanoseconds: float, kernel: int, program: int = 0, workspace_bytes: int = 0
) -> bytes:
    """The start of the `Plan` of prelude/cpu/launch.h: what depends on the path that is taken."""
    # A kernel that only scatters must write in order, so that the last of equal indices wins.
    shared = code.combine or (code.operands and code.operands[-1].role == "out")
    threads = threads_for(nanoseconds) if shared else 1
    time = int(min(nanoseconds, 1e18))
    return _HEAD.pack(kernel, program, workspace_bytes, time, min(threads, 1 << 16))


def pack(code: Code, problem: Problem, routine: Routine, shuffler: Callable[[int], int]) -> bytes:
    """The rest of the `Plan`. `shuffler` gives the address of the one for a size of element."""
    lanes, across, uniform, keeps, _ = routine.blueprint
    words = [*routine.lanes, *routine.lines, routine.sheets, lanes, across]
    words += [code.family == "scan", code.accumulators, code.kept * keeps]
    words += [routine.stepped, routine.overlap, routine.skews, routine.stream, routine.ahead]
    own_arguments = len(code.operands) + code.tables + code.scalar_bytes // 8 if code.combine else 0
    words += [not problem.in_place, own_arguments, len(code.operands)]
    axes: list[tuple[int, int]] = []
    shape = problem.shape
    for slot, (operand, strides) in enumerate(zip(code.operands, problem.strides)):
        size = operand.dtype.itemsize
        unit = 1 if operand.role == "index" else size
        on_lanes = merged_axes(shape, strides, routine.lane_axes, unit)
        on_lines = merged_axes(shape, strides, routine.line_axes, unit)
        words += _ROLES[operand.role], size, operand.per_row
        words += uniform >> slot & 1, len(axes), len(on_lanes), len(on_lines)
        words.append(shuffler(size) if _is_shuffled(operand, on_lanes) else 0)
        axes += on_lanes + on_lines
    # An index's strides may pass 64 bits, and wrap as its values do.
    return array("Q", words + [word % (1 << 64) for axis in axes for word in axis]).tobytes()


def shuffled_sizes(code: Code, problem: Problem, routine: Routine) -> list[int]:
    """The sizes of element for which `pack` needs a shuffler."""
    sizes, fastest = set(), routine.lane_axes[-1]
    for operand, strides in zip(code.operands, problem.strides):
        if strides[fastest] == 1 and problem.shape[fastest] > 1:
            continue
        size = operand.dtype.itemsize
        if _is_shuffled(operand, merged_axes(problem.shape, strides, routine.lane_axes, size)):
            sizes.add(size)
    return sorted(sizes)


def _is_shuffled(operand: Operand, on_lanes: list[tuple[int, int]]) -> bool:
    (extent, stride), size = on_lanes[0], operand.dtype.itemsize
    if size > 8 or operand.role == "index":
        return False
    return stride not in (0, size) or (not stride and extent <= 4 and len(on_lanes) > 1)


def merged_axes(
    shape: Sequence[int], strides: Sequence[int], axes: range, unit: int = 1
) -> list[tuple[int, int]]:
    """The fewest axes that give one operand's offsets, fastest first, with strides times `unit`."""
    result: list[tuple[int, int]] = []
    for axis in reversed(axes):
        extent, stride = shape[axis], strides[axis] * unit
        if extent <= 1:
            continue
        if result and stride == result[-1][0] * result[-1][1]:
            result[-1] = (result[-1][0] * extent, result[-1][1])
        else:
            result.append((extent, stride))
    return result or [(1, 0)]
