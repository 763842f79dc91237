"""What the CPU's routines share: a problem's operands and cost, and the sizes of tiles."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from fuse.base.backend import Code, Problem

from .plan import merged_axes

STAGING_BYTES = 16 << 10  # for the buffers of one tile: half of a small L1 cache
ROW_BYTES = 256 << 10  # for the buffers of a row that is run whole
STREAM_BYTES = 24 << 20  # a launch that moves more leaves little of use in the cache
LONG_RUN = 1024  # elements from which a call of the kernel costs less than staging them
LONG_TILE = 1 << 16
LONG_ROW = 8192
VARIANT_LEAST = 4096  # elements; fewer are not worth a kernel with narrower vectors
LARGE_BODY = 400  # in adds
BLOCK_LEAST, BLOCK_MOST = 4_000, 100_000  # in nanoseconds of one thread's work


class Field(NamedTuple):
    """An operand that the passes touch."""

    size: int
    is_index: bool
    strides: Sequence[int]

    def moves(self, axes: range) -> bool:
        return any(self.strides[axes.start : axes.stop])

    def is_contiguous(self, axes: range) -> bool:
        return not self.is_index and self.strides[axes[-1]] == 1


def lane_count(code: Code, vector_bytes: int, length: int) -> int:
    """Several registers hide the latency of a chain, but each adds to the time to compile."""
    results = code.accumulators or sum(operand.role == "out" for operand in code.operands)
    has_passes = code.family == "reduce" and not code.splittable  # each ends by folding the lanes
    if code.cost > LARGE_BODY:
        registers = 1 if code.cost > 4 * LARGE_BODY else 2
    elif has_passes and length < LONG_ROW:
        # Two registers of its data, even if it also computes with wider positions.
        data = [o.dtype.itemsize for o in code.operands if o.role != "index" and not o.per_row]
        registers = 4 if max(data, default=8) < code.widest and results <= 2 else 2
    elif code.family == "scan" or (code.cost <= 6 and not code.tables) or results > 2:
        registers = 2
    else:
        registers = 4
    return min(64, registers * vector_bytes // code.widest)


def multiple(value: float, unit: int) -> int:
    """`value` rounded down to a multiple of `unit`, but not to zero."""
    return max(1, int(value // unit)) * unit


class Tiling:
    def __init__(self, code: Code, problem: Problem, vector_bytes: int, width: int = 0) -> None:
        self.code, self.problem, self.shape = code, problem, problem.shape
        self.fields = [
            Field(operand.dtype.itemsize, operand.role == "index", strides)
            for operand, strides in zip(code.operands, problem.strides)
            if not operand.per_row
        ]
        rank = len(self.shape)
        self.kept, self.reduced = range(rank - problem.reduced), range(rank - problem.reduced, rank)
        self.rows, self.length = self.count(self.kept), self.count(self.reduced)
        self.vector_bytes = vector_bytes
        self.width = width or lane_count(code, vector_bytes, self.length)
        self.bytes = max(1, sum(field.size for field in self.fields))
        # Per element, at two vector operations a cycle and the speed of the L2 cache.
        self.compute = code.cost * code.widest / (6 * vector_bytes)
        self.each = self.compute + self.bytes / 60
        self.nanoseconds = self.rows * (self.length * self.each + bool(problem.reduced))
        self.block_time = min(max(self.nanoseconds / 64, BLOCK_LEAST), BLOCK_MOST)
        most = self.rows * max(self.length, 1) * self.bytes
        self.stream = most >= STREAM_BYTES and self.moved() >= STREAM_BYTES

    def moved(self) -> int:
        return sum(
            field.size * prod(n for n, stride in zip(self.shape, field.strides) if stride)
            for field in self.fields
            if not field.is_index
        )

    def count(self, axes: range) -> int:
        return prod(self.shape[axes.start : axes.stop])

    def run(self, axes: range, weight: int = 1) -> int:
        """Tiles stop at the end of the fastest axis if that leaves them large enough."""
        fastest = self.shape[axes[-1]] if axes else 1
        if self.reduced:
            weight *= 4  # such tiles have several lines
        return fastest if fastest * weight >= LONG_RUN else max(1, self.count(axes))

    def staged(self, axes: range) -> list[Field]:
        """The operands that need a buffer when lanes lie along `axes`."""
        if self.run(axes) == self.shape[axes[-1]]:
            fields = (field for field in self.fields if not field.is_contiguous(axes))
            # Except along a row, one vector of a broadcast serves a whole run.
            return [field for field in fields if axes == self.reduced or field.strides[axes[-1]]]
        return [
            field
            for field in self.fields
            if not (field.is_contiguous(axes) and self.merges(field, axes))
        ]

    def merges(self, field: Field, axes: range) -> bool:
        return len(merged_axes(self.shape, field.strides, axes)) == 1

    def lane_tile(self, axes: range, lines: int = 1) -> int:
        staged = sum(field.size for field in self.staged(axes))
        if not staged:
            return LONG_TILE
        # Staging and computing take turns, and shorter turns keep memory busier.
        room = STAGING_BYTES // 2 if self.stream and not self.reduced else STAGING_BYTES
        tile = max(room // (staged * lines), LONG_RUN // 4)
        # If tiles start at the same place in a short axis, a broadcast is staged only once.
        period = self.shape[axes[-1]] * self.width
        period //= min(self.width, self.shape[axes[-1]] & -self.shape[axes[-1]]) or 1
        return multiple(tile, period if 0 < period <= tile else self.width)
