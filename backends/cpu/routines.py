"""How a problem runs on the CPU: which way the lanes lie, and the sizes of tiles and blocks.

Everything here is pure. The thread count is no input, so it cannot change the order of a sum.
"""

from collections.abc import Sequence
from itertools import product
from math import inf, prod
from typing import NamedTuple

from fuse.base.backend import Code, Problem

from .plan import Blueprint, Direction, Routine, merged_axes

STAGING_BYTES = 16 << 10  # for the buffers of one tile: half of a small L1 cache
ROW_BYTES = 256 << 10  # for the buffers of a row that is run whole
KEPT_BYTES = 1 << 20  # past this, reading a value back is no quicker than computing it again
STREAM_BYTES = 24 << 20  # a launch that moves more leaves little of use in the cache
SKEWED_BYTES = 8 << 10  # in a shorter row, its unaligned ends cost more than streaming saves
LONG_RUN = 1024  # elements from which a call of the kernel costs less than staging them
LONG_TILE = 1 << 16
SHORT_ROW = 128  # in a longer one, folding the lanes at its end costs little
LARGE_BODY = 400  # in adds

# In nanoseconds of one thread's work.
BLOCK_LEAST, BLOCK_MOST = 4_000, 100_000
PIECE_LEAST = 25_000
ROW_MOST = 20_000_000  # Ctrl-C is not heard during a row that is run whole

ENOUGH_BLOCKS, MAX_PIECES = 32, 256


class _Field(NamedTuple):
    """An operand that the passes touch."""

    size: int
    is_index: bool
    strides: Sequence[int]

    def moves(self, axes: range) -> bool:
        return any(self.strides[axis] for axis in axes)

    def is_contiguous(self, axes: range) -> bool:
        return not self.is_index and self.strides[axes[-1]] == 1


def choose(code: Code, problem: Problem, vector_bytes: int) -> Routine:
    planner = _Planner(code, problem, vector_bytes)
    if code.family == "elementwise":
        return planner.tiled() or planner.lines() or planner.flat()
    costs = {
        planner.along: planner.along_cost(),
        planner.across: planner.across_cost(),
        planner.pairs: planner.pairs_cost(),
    }
    return min(costs, key=costs.__getitem__)()


def lane_count(code: Code, vector_bytes: int) -> int:
    """Several registers hide the latency of a chain, but each adds to the time to compile."""
    results = code.accumulators or sum(operand.role == "out" for operand in code.operands)
    has_passes = code.family == "reduce" and not code.splittable  # its rows tend to be short
    if code.cost > LARGE_BODY:
        registers = 1 if code.cost > 4 * LARGE_BODY else 2
    elif has_passes:
        # Two registers of its data, even if it also computes with wider positions.
        data = [o.dtype.itemsize for o in code.operands if o.role != "index" and not o.per_row]
        registers = 4 if max(data, default=8) < code.widest and results <= 2 else 2
    elif code.family == "scan" or (code.cost <= 6 and not code.tables) or results > 2:
        registers = 2
    else:
        registers = 4
    return min(64, registers * vector_bytes // code.widest)


def _multiple(value: float, unit: int) -> int:
    """`value` rounded down to a multiple of `unit`, but not to zero."""
    return max(1, int(value // unit)) * unit


def _ceil_div(x: int, y: int) -> int:
    return -(-x // y)


class _Planner:
    def __init__(self, code: Code, problem: Problem, vector_bytes: int) -> None:
        self.code, self.problem, self.shape = code, problem, problem.shape
        self.width = lane_count(code, vector_bytes)
        self.fields = [
            _Field(operand.dtype.itemsize, operand.role == "index", strides)
            for operand, strides in zip(code.operands, problem.strides)
            if not operand.per_row
        ]
        rank = len(self.shape)
        self.kept, self.reduced = range(rank - problem.reduced), range(rank - problem.reduced, rank)
        self.rows, self.length = self.count(self.kept), self.count(self.reduced)
        self.bytes = max(1, sum(field.size for field in self.fields))
        # Per element, at two vector operations a cycle and the speed of the L2 cache.
        self.compute = code.cost * code.widest / (6 * vector_bytes)
        self.each = self.compute + self.bytes / 60
        self.nanoseconds = self.rows * (self.length * self.each + bool(problem.reduced))
        self.block_time = min(max(self.nanoseconds / 64, BLOCK_LEAST), BLOCK_MOST)
        moved = sum(
            field.size * prod(n for n, stride in zip(self.shape, field.strides) if stride)
            for field in self.fields
            if not field.is_index
        )
        self.stream = moved >= STREAM_BYTES

    def count(self, axes: range) -> int:
        return prod(self.shape[axis] for axis in axes)

    def run(self, axes: range, weight: int = 1) -> int:
        """Tiles stop at the end of the fastest axis if that leaves them large enough."""
        fastest = self.shape[axes[-1]] if axes else 1
        if self.reduced:
            weight *= 4  # such tiles have several lines
        return fastest if fastest * weight >= LONG_RUN else max(1, self.count(axes))

    def staged(self, axes: range) -> list[_Field]:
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

    def merges(self, field: _Field, axes: range) -> bool:
        return len(merged_axes((self.shape[i], field.strides[i]) for i in axes)) == 1

    def lane_tile(self, axes: range, lines: int = 1) -> int:
        staged = sum(field.size for field in self.staged(axes))
        if not staged:
            return LONG_TILE
        tile = max(STAGING_BYTES // (staged * lines), LONG_RUN // 4)
        # If tiles start at the same place in a short axis, a broadcast is staged only once.
        period = self.shape[axes[-1]] * self.width
        period //= min(self.width, self.shape[axes[-1]] & -self.shape[axes[-1]]) or 1
        return _multiple(tile, period if 0 < period <= tile else self.width)

    def flat(self) -> Routine:
        tile = self.lane_tile(self.kept)
        block = _multiple(self.block_time / self.each, 64 if tile == LONG_TILE else tile)
        lanes, lines = Direction(self.rows, block, tile, self.run(self.kept)), Direction(1, 1, 1, 1)
        blueprint = Blueprint(self.width)
        return Routine(
            "flat",
            blueprint,
            self.kept,
            range(0),
            lanes,
            lines,
            self.nanoseconds,
            stream=self.stream,
        )

    def lines(self) -> Routine | None:
        """For slices and broadcasts, whose rows `flat` would copy, or take one at a time."""
        inner, outer, length = self.kept[-1:], self.kept[:-1], self.shape[-1]
        spared = sum(
            field.is_contiguous(inner) and field.moves(outer) and not self.merges(field, self.kept)
            for field in self.fields
        )
        skews = all(length * field.size >= SKEWED_BYTES for field in self.fields)
        streams = skews or length % self.width == 0 or not self.stream  # as well as `flat` would
        if streams:
            spared += sum(field.moves(outer) and not field.moves(inner) for field in self.fields)
        each_line = once = 0  # bytes that are staged
        for field in self.fields:
            if not field.moves(inner):
                each_line += field.size * self.width
            elif not field.is_contiguous(inner) and field.moves(outer):
                each_line += field.size * length
            elif not field.is_contiguous(inner):
                once += field.size * length
        worthwhile = spared >= 3 and length >= 2 * self.width
        worthwhile |= spared >= 1 and length >= (4 if streams else 8) * self.width
        worthwhile |= length >= LONG_RUN and bool(outer)
        if (
            not worthwhile
            or length > LONG_TILE // 4
            or each_line > STAGING_BYTES
            or once > ROW_BYTES
        ):
            return None
        height = _multiple(min(STAGING_BYTES / (each_line + 1), LONG_TILE // 2 / length), 1)
        block = _multiple(self.block_time / (length * self.each), height)
        return Routine(
            "lines",
            Blueprint(self.width),
            inner,
            outer,
            Direction(length, length, length, length),
            Direction(self.count(outer), block, height, self.run(outer, length)),
            self.nanoseconds,
            overlap=True,
            stream=self.stream,
            skews=skews,
        )

    def tiled(self) -> Routine | None:
        """For operands that lie across the others, and would give little of each cache line."""
        for least, field in product((8, 2), self.fields):
            moving = [a for a in self.kept if self.shape[a] >= least and field.strides[a]]
            if field.is_index or not moving:
                continue
            nearest = min(moving, key=lambda axis: abs(field.strides[axis]))
            outer, inner = range(nearest + 1), range(nearest + 1, len(self.shape))
            near, far = (abs(field.strides[axis]) * field.size for axis in (nearest, moving[-1]))
            # Its elements are a cache line apart, or else it is channels that go to planes.
            channels = field.strides[nearest] == 1 and field.strides[-1] == self.shape[nearest]
            if (channels or (least > 2 and near < 64 <= far)) and self.count(inner) >= 64:
                break
        else:
            return None
        staged = max(field.size, sum(other.size for other in self.staged(inner)))
        height = min(max(16, 256 // field.size), self.shape[nearest] if channels else 512)
        room = STAGING_BYTES if height < 16 else ROW_BYTES // 2
        tile = _multiple(min(self.count(inner) + 63, room // (staged * height)), 64)
        block = _multiple(self.block_time / (self.each * height), tile)
        lanes = Direction(self.count(inner), block, tile, self.run(inner))
        lines = Direction(self.count(outer), height, height, self.run(outer, tile))
        blueprint = Blueprint(self.width)
        return Routine(
            "tiled",
            blueprint,
            inner,
            outer,
            lanes,
            lines,
            2 * self.nanoseconds,
            stream=self.stream,
            overlap=True,
            skews=True,
        )

    def staging_cost(self, lanes: range, lines: range) -> float:
        """Nanoseconds per element."""
        cost = 0.0
        for field in self.staged(lanes):
            if field.moves(lines) and field.moves(lanes):
                copied = field.is_index or field.is_contiguous(lanes)
                cost += 0.05 + 4 / max(1, self.shape[lanes[-1]]) if copied else 0.3
        return cost

    def along_cost(self) -> float:
        each = self.compute + self.staging_cost(self.reduced, self.kept)
        if self.code.family == "scan":
            each += 0.1 * self.code.widest * self.code.accumulators
        padded = _ceil_div(self.length, self.width) * self.width
        return self.rows * (padded * each + 5 + 10 * self.code.accumulators)

    def across_cost(self) -> float:
        each = self.compute + self.staging_cost(self.kept, self.reduced)
        padded = _ceil_div(self.rows, self.width) * self.width
        if self.rows < self.width:
            each += 0.2 * len(self.fields)
        return padded * (self.length * each + 1)

    def pairs_cost(self) -> float:
        if len(self.kept) < 2 or len(self.reduced) > 1 or self.problem.in_place:
            return inf
        *_, outer, inner = self.kept
        run, groups = self.shape[inner], self.rows // self.shape[inner]
        staged = [f for f in self.fields if f.strides[inner] and not f.is_contiguous(self.kept)]
        size = sum(field.size for field in staged) * run * self.length
        if not 0 < size <= ROW_BYTES or any(field.strides[outer] for field in staged):
            return inf
        if run < 4 * self.width or self.length > SHORT_ROW or self.shape[outer] < ENOUGH_BLOCKS:
            return inf
        padded = _ceil_div(run, self.width) * self.width
        return groups * (padded * (self.length * self.compute + 1) + 2 * self.length + 150)

    def piece(self, blocks: int, least: int, unit: int) -> int:
        """How much of a row a thread takes, given how many blocks of rows there are."""
        if self.code.family == "scan":
            # Splitting reads the input twice, and runs the body on values that it must not act on.
            enough = 1 if self.code.tables or self.nanoseconds < 8 * PIECE_LEAST else 2
        else:
            enough = ENOUGH_BLOCKS
        wanted = min(MAX_PIECES, int(self.nanoseconds // PIECE_LEAST)) // blocks
        pieces = 1 if blocks >= enough else max(1, min(wanted, self.length // least))
        return max(unit, _ceil_div(self.length, pieces * unit) * unit)

    def along(self) -> Routine:
        """Lanes along each row."""
        width, length = self.width, max(1, self.length)
        overlap = self.code.family == "reduce" and not self.problem.in_place
        staged = self.staged(self.reduced)
        # Rows that lie side by side in memory are staged together.
        beside = any(field.is_contiguous(self.kept) for field in staged)
        run = self.run(self.reduced)
        height = min(self.rows, 16 if beside else 8 if run < length else 1)
        block = _multiple(self.block_time / (length * self.each + 10), height)
        piece = self.piece(_ceil_div(self.rows, block), 16 * width, width)
        if length % width and (length < width or not overlap):
            staged = self.fields
        row_bytes = length * sum(field.size for field in staged)
        stepped = (
            piece < length
            or run < length
            or row_bytes * height > (ROW_BYTES if overlap else STAGING_BYTES)
            or length * self.each > ROW_MOST
        )
        if stepped:
            tile = self.lane_tile(self.reduced, height)
            # Later passes should find their rows still in the cache.
            block = height if length >= LONG_RUN and not self.code.splittable else block
        else:
            tile = piece
            changing = sum(field.size for field in staged if field.moves(self.kept))
            height = _multiple(STAGING_BYTES // (length * changing + 16), height)
        keeps = not stepped and 0 < length * self.code.kept * self.code.widest <= KEPT_BYTES
        uniform = sum(operand.per_row << slot for slot, operand in enumerate(self.code.operands))
        return Routine(
            "along rows",
            Blueprint(width, False, uniform, keeps),
            self.reduced,
            self.kept,
            Direction(self.length, piece, tile, run),
            Direction(self.rows, block, height, self.run(self.kept, length)),
            self.nanoseconds,
            stepped,
            overlap,
            self.stream,
            ahead=int(not stepped),
        )

    def across_blueprint(self) -> Blueprint:
        uniform = sum(
            (operand.role != "out" and not any(strides[: len(self.kept)])) << slot
            for slot, (operand, strides) in enumerate(zip(self.code.operands, self.problem.strides))
        )
        return Blueprint(self.width, True, uniform)

    def pairs(self) -> Routine:
        """Each row of one array against all those of another, which is transposed only once."""
        run, length = self.shape[self.kept[-1]], self.length
        block = _multiple(self.block_time / (length * self.each + 1), run)
        return Routine(
            "all pairs",
            self.across_blueprint(),
            self.kept,
            self.reduced,
            Direction(self.rows, block, run, run),
            Direction(length, length, length, length),
            self.nanoseconds,
            overlap=True,
        )

    def across(self) -> Routine:
        """A row in each lane."""
        width, length = self.width, max(1, self.length)
        moving = [field for field in self.fields if field.moves(self.kept)]
        line_bytes = max(1, sum(field.size for field in moving))
        block = _multiple(self.block_time / (length * self.each + 1), width)
        if any(field.is_contiguous(self.kept) for field in moving):
            # Columns: read strips of a few lines, each a good stretch of adjacent memory.
            tile = _multiple(min(self.rows + width - 1, 4096 // max(f.size for f in moving)), width)
            tile = max(width, min(tile, self.lane_tile(self.kept, 8)))
            block = _multiple(block, tile)
            strip = max(8, STAGING_BYTES // (2 * tile * line_bytes))  # the next is fetched too
            ahead = strip
        else:
            strip = STAGING_BYTES // (width * line_bytes) if moving else 4096
            strip = max(strip, 16)
            tile = _multiple(min(512, STAGING_BYTES // (min(length, strip) * line_bytes)), width)
            tile = tile if moving else 512
            ahead = 0
        piece = self.piece(_ceil_div(self.rows, block), 256, 1)
        run = self.run(self.reduced, min(tile, self.rows))
        stepped = piece < length or run < length or length > 2 * strip
        return Routine(
            "across rows",
            self.across_blueprint(),
            self.kept,
            self.reduced,
            Direction(self.rows, block, tile, self.run(self.kept)),
            Direction(self.length, piece, strip if stepped else length, run),
            self.nanoseconds,
            stepped,
            overlap=not self.problem.in_place,
            ahead=ahead if stepped else 0,
        )
