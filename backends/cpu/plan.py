"""A routine's choices, and the forms in which the compiler and the CPU's runtime are given them."""

import re
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from fuse.base.backend import Code, Operand, Problem
from fuse.base.ops import MATH, OPS

MAX_INLINE_CALLS = 10  # of transcendental functions
THREAD_WORTH = 6_000  # nanoseconds of work for each thread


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


@dataclass(frozen=True)
class Routine:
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

    @property
    def threads(self) -> int:
        return max(1, int(self.nanoseconds // THREAD_WORTH))


def defines(code: Code, blueprint: Blueprint) -> list[str]:
    values = {
        "LANES": blueprint.lanes,
        "ACROSS": int(blueprint.across),
        "UNIFORM": f"{blueprint.uniform}ull",
        "KEEPS": int(blueprint.keeps),
        "OPERANDS": len(code.operands),
        "ACCUMULATORS": code.accumulators,
    }
    called = (OPS.get(name) for name in re.findall(r"(\w+)\(", code.source))
    if sum(op.cost >= MATH for op in called if op) > MAX_INLINE_CALLS:
        values["OUTLINE_MATH"] = 1
    if code.fast_math:
        values["FAST_MATH"] = 1
    return [f"-DFUSE_{name}={value}" for name, value in values.items()]


def pack(
    code: Code, problem: Problem, routine: Routine, kernel: int, shufflers: dict[int, int]
) -> bytes:
    """The `Plan` of prelude/cpu/launch.h. `shufflers` has the address of each, by its size."""
    lanes, across, uniform, keeps = routine.blueprint
    words = [kernel, *routine.lanes, *routine.lines, lanes, across, code.family == "scan"]
    words += [code.accumulators, code.kept * keeps]
    words += [routine.stepped, routine.overlap, routine.skews, routine.stream, routine.ahead]
    # A kernel that only scatters must write in order, so that the last of equal indices wins.
    threads = routine.threads if any(operand.role == "out" for operand in code.operands) else 1
    words += [not problem.in_place, int(min(routine.nanoseconds, 1e18)), min(threads, 1 << 16)]
    words.append(len(code.operands))
    axes: list[tuple[int, int]] = []
    for slot, (operand, strides) in enumerate(zip(code.operands, problem.strides)):
        size = operand.dtype.itemsize
        unit = 1 if operand.role == "index" else size
        on_lanes = merged_axes((problem.shape[i], strides[i] * unit) for i in routine.lane_axes)
        on_lines = merged_axes((problem.shape[i], strides[i] * unit) for i in routine.line_axes)
        words += [("in", "out", "index").index(operand.role), size, operand.per_row]
        words += [uniform >> slot & 1, len(axes), len(on_lanes), len(on_lines)]
        words.append(shufflers[size] if _is_shuffled(operand, on_lanes) else 0)
        axes += on_lanes + on_lines
    words += [word for axis in axes for word in axis]
    return array("Q", [word % (1 << 64) for word in words]).tobytes()


def shuffled_sizes(code: Code, problem: Problem, routine: Routine) -> list[int]:
    """The sizes of element for which `pack` needs a shuffler."""
    sizes = set()
    for operand, strides in zip(code.operands, problem.strides):
        size = operand.dtype.itemsize
        on_lanes = merged_axes((problem.shape[i], strides[i] * size) for i in routine.lane_axes)
        if _is_shuffled(operand, on_lanes):
            sizes.add(size)
    return sorted(sizes)


def _is_shuffled(operand: Operand, on_lanes: list[tuple[int, int]]) -> bool:
    (extent, stride), size = on_lanes[0], operand.dtype.itemsize
    if size > 8 or operand.role == "index":
        return False
    return stride not in (0, size) or (not stride and extent <= 4 and len(on_lanes) > 1)


def merged_axes(axes: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The fewest axes that give one operand's offsets, fastest first."""
    result: list[tuple[int, int]] = []
    for extent, stride in reversed(list(axes)):
        if extent <= 1:
            continue
        if result and stride == prod(result[-1]):
            result[-1] = (result[-1][0] * extent, result[-1][1])
        else:
            result.append((extent, stride))
    return result or [(1, 0)]
