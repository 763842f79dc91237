"""What a routine is given and what it returns. prelude/gpu/grid.h is the C++ side of this file."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from math import prod
from typing import Literal, NamedTuple

from fuse.base.backend import Code, Operand, Problem

from ..common.planning import Refusal
from .hardware import Hardware

BLOCK = 256
PACK_BYTES = 16
MAX_PARTS = 1 << 16  # of one grid; so many would run for hours, and listing more fills memory
# Threads look a little past the end of a space, and that must fit in an index too.
NARROW_LIMIT = 2**31 - 2**20

Layout = Literal["flat", "tiles", "along", "resident", "across", "product"]


@dataclass(frozen=True)
class Task:
    """All that a routine may look at. Without `aligned`, it may assume no more than NumPy does."""

    code: Code
    problem: Problem
    hardware: Hardware
    aligned: bool = True

    @property
    def block(self) -> int:
        return min(BLOCK, floor_power(self.hardware.max_block))

    @property
    def kept(self) -> int:
        return len(self.problem.shape) - self.problem.reduced

    @property
    def count(self) -> int:
        """Of rows, or of elements in an elementwise kernel."""
        return prod(self.problem.shape[: self.kept])

    @property
    def length(self) -> int:
        return prod(self.problem.shape[self.kept :])

    @property
    def moving(self) -> list[tuple[Operand, tuple[int, ...]]]:
        """The operands in memory that are accessed for each element, with their strides."""
        pairs = zip(self.code.operands, self.problem.strides)
        return [(o, strides) for o, strides in pairs if o.role != "index" and not o.per_row]


class Blueprint(NamedTuple):
    """The choices that are compiled in."""

    layout: Layout
    block: int
    width: int
    depth: int
    access: str  # a letter for each operand, as in prelude/gpu/access.h
    rank: int
    reduced: int
    index_bytes: int
    tile: int = 0
    product: tuple[tuple[str, int | str], ...] = ()  # further choices, by name

    def choices(self) -> dict[str, object]:
        return dict(zip(self._fields, self[:-1])) | dict(self.product)

    def defines(self, code: Code) -> dict[str, object]:
        defines = {f"FUSE_{name.upper()}": value for name, value in self.choices().items()}
        defines["FUSE_ROLES"] = "".join(_ROLES[operand.role] for operand in code.operands)
        defines["FUSE_ELEMENTS"] = "".join(map(_element_letter, code.operands))
        defines["FUSE_ACCUMULATORS"] = code.accumulators
        defines["FUSE_SPLITS"] = int(code.splittable and self.layout in ("along", "across"))
        return defines | ({"FUSE_FAST_MATH": 1} if code.fast_math else {})

    def alignments(self, code: Code) -> list[int]:
        """What each operand's address must be a multiple of."""
        pairs = zip(code.operands, self.access)
        return [self.width * o.dtype.itemsize if letter.isupper() else 1 for o, letter in pairs]


_ROLES = {"in": "i", "out": "o", "index": "x"}


def _element_letter(operand: Operand) -> str:
    size = operand.dtype.itemsize
    return {8: "c", 16: "z"}[size] if operand.dtype.kind == "c" else str(size)


class Stage(IntEnum):
    WHOLE = 0
    PIECES = 1
    MERGE = 2
    RESUME = 3
    CLEAR = 4
    MEASURE = 5
    FINISH = 6


class Launch(NamedTuple):
    blocks: int
    stage: Stage = Stage.WHOLE
    group: int = 1  # threads for each row
    wraps: tuple[int, int] = (1, 1)  # `Grid::blocks`
    first_block: int = 0


class Plan(NamedTuple):
    blueprint: Blueprint
    problem: Problem  # with its axes as the kernel sees them
    launches: tuple[Launch, ...]
    shared_bytes: int = 0  # at most
    pieces: int = 1
    piece_length: int = 0
    scratch_bytes: int = 0
    more_sizes: tuple[int, ...] = ()  # the rest of a `ProductGrid`

    def grid(self, launch: Launch) -> bytes:
        """The `Grid` of one launch, after its first field, which is the scratch address."""
        problem, bits = self.problem, 8 * self.blueprint.index_bytes
        kept = len(problem.shape) - problem.reduced
        count, length = prod(problem.shape[:kept]), prod(problem.shape[kept:])
        sizes = [launch.first_block, count, length, self.piece_length or length]
        for extent in launch.wraps + problem.shape:
            sizes += divider(extent, bits)
        for strides in problem.strides or [(0,) * len(problem.shape)]:
            sizes += [stride % (1 << bits) for stride in strides]
        more = [size % (1 << bits) for size in self.more_sizes]
        letter = "I" if bits == 32 else "Q"
        head = launch.stage, launch.group.bit_length() - 1, problem.in_place, self.pieces
        return struct.pack(f"4I{len(sizes)}{letter}0Q{len(more)}{letter}0Q", *head, *sizes, *more)


Routine = Callable[[Task], Plan | Refusal]


def divider(extent: int, bits: int) -> tuple[int, int, int]:
    """An `Axis`: n // extent is (high half of n * multiplier, plus n) >> shift."""
    extent = max(extent, 1)
    shift = (extent - 1).bit_length()
    return extent, (((1 << shift) - extent) << bits) // extent + 1, shift


def blueprint(
    task: Task, layout: Layout, block: int, width: int, depth: int, access: str, tile: int = 0
) -> Blueprint:
    shape, reduced, strides, *_ = task.problem
    reaches = [sum(abs(s) * (n - 1) for n, s in zip(shape, each)) for each in strides]
    index_bytes = 4 if max(task.count, task.length, *reaches) < NARROW_LIMIT else 8
    return Blueprint(layout, block, width, depth, access, len(shape), reduced, index_bytes, tile)


def within_limits(task: Task, block: int, launches: Sequence[Launch]) -> tuple[Launch, ...]:
    """`launches`, with each grid that is too large for the device cut into several."""
    most = task.hardware.max_blocks(block)
    if any([launch.blocks > MAX_PARTS * most for launch in launches]):
        raise MemoryError(f"{prod(task.problem.shape)} elements are too many for this GPU.")
    return tuple(
        launch._replace(blocks=min(most, launch.blocks - first), first_block=first)
        for launch in launches
        for first in range(0, launch.blocks, most)
    )


def floor_power(x: int) -> int:
    """The greatest power of two that is at most `x`, and at least 1."""
    return 1 << max(x, 1).bit_length() - 1


def ceil_power(x: int) -> int:
    return 1 << (max(x, 1) - 1).bit_length()
