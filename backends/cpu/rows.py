"""The CPU's routines for reductions and scans, and a guess at what each would cost."""

from math import inf

from ..common.planning import ceil_div
from .plan import Blueprint, Direction, Routine
from .tiling import LONG_RUN, ROW_BYTES, STAGING_BYTES, VARIANT_LEAST, Tiling, multiple

KEPT_BYTES = 1 << 20  # past this, reading a value back is no quicker than computing it again
SHORT_ROW = 128  # in a longer one, folding the lanes at its end costs little

# In nanoseconds of one thread's work.
PIECE_LEAST = 25_000
ROW_MOST = 20_000_000  # Ctrl-C is not heard during a row that is run whole

ENOUGH_BLOCKS, MAX_PIECES = 32, 256


class Rows(Tiling):
    def staging_cost(self, lanes: range, lines: range) -> float:
        """Nanoseconds per element."""
        cost = 0.0
        for field in self.staged(lanes):
            if field.moves(lines) and field.moves(lanes):
                copied = field.is_index or field.is_contiguous(lanes)
                cost += 0.05 + 4 / max(1, self.shape[lanes[-1]]) if copied else 0.3
        return cost

    def gather_cost(self, lanes: range, width: int) -> float:
        """Nanoseconds per element. A gather is one load where the lanes go along a picked row."""
        in_order = any(field.is_index and field.strides[lanes[-1]] == 1 for field in self.fields)
        return 0 if in_order and self.shape[lanes[-1]] >= width else 0.6 * self.code.tables

    def along_cost(self) -> float:
        each = self.compute + self.staging_cost(self.reduced, self.kept)
        each += self.gather_cost(self.reduced, self.width)
        if self.code.family == "scan":
            each += 0.1 * self.code.widest * self.code.accumulators
        padded = ceil_div(self.length, self.width) * self.width
        return self.rows * (padded * each + 5 + 10 * self.code.accumulators)

    def narrow_cost(self) -> float:
        """Along rows, with the fewest lanes: each does less, but they are soon folded."""
        width, code = self.vector_bytes // 8, self.code
        fits = width <= self.length <= SHORT_ROW and self.rows * width >= VARIANT_LEAST
        if code.family != "reduce" or not fits:
            return inf
        each = self.compute * 12 / code.widest + self.staging_cost(self.reduced, self.kept)
        each += self.gather_cost(self.reduced, width)
        folds = (4 if code.splittable else 9) * code.accumulators
        return self.rows * (ceil_div(self.length, width) * width * each + 2 + folds)

    def across_cost(self) -> float:
        each = self.compute + self.staging_cost(self.kept, self.reduced)
        each += self.gather_cost(self.kept, self.width)
        padded = ceil_div(self.rows, self.width) * self.width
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
        padded = ceil_div(run, self.width) * self.width
        each = self.compute + self.gather_cost(self.kept, self.width)
        return groups * (padded * (self.length * each + 1) + 2 * self.length + 150)

    def piece(self, blocks: int, least: int, unit: int) -> int:
        """How much of a row a thread takes, given how many blocks of rows there are."""
        if self.code.family == "scan":
            # Splitting reads the input twice, and runs the body on values that it must not act on.
            enough = 1 if self.code.tables or self.nanoseconds < 8 * PIECE_LEAST else 2
        else:
            enough = ENOUGH_BLOCKS
        wanted = min(MAX_PIECES, int(self.nanoseconds // PIECE_LEAST)) // blocks
        pieces = 1 if blocks >= enough else max(1, min(wanted, self.length // least))
        return max(unit, ceil_div(self.length, pieces * unit) * unit)

    def along(self) -> Routine:
        """Lanes along each row."""
        width, length = self.width, max(1, self.length)
        is_wide = width * self.code.widest > 2 * self.vector_bytes
        if is_wide and length < 3 * width and self.rows >= VARIANT_LEAST:
            # Much of the last vector would be wasted.
            return Rows(self.code, self.problem, self.vector_bytes, width // 2).along()
        overlap = self.code.family == "reduce" and not self.problem.in_place
        staged = self.staged(self.reduced)
        # Rows that lie side by side in memory are staged together.
        beside = any(field.is_contiguous(self.kept) for field in staged)
        run = self.run(self.reduced)
        height = min(self.rows, 16 if beside else 8 if run < length else 1)
        block = multiple(self.block_time / (length * self.each + 10), height)
        piece = self.piece(ceil_div(self.rows, block), 16 * width, width)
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
            height = multiple(STAGING_BYTES // (length * changing + 16), height)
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

    def narrow(self) -> Routine:
        return Rows(self.code, self.problem, self.vector_bytes, self.vector_bytes // 8).along()

    def across_blueprint(self) -> Blueprint:
        uniform = sum(
            (operand.role != "out" and not any(strides[: len(self.kept)])) << slot
            for slot, (operand, strides) in enumerate(zip(self.code.operands, self.problem.strides))
        )
        return Blueprint(self.width, True, uniform)

    def pairs(self) -> Routine:
        """Each row of one array against all those of another, which is transposed only once."""
        run, length = self.shape[self.kept[-1]], self.length
        block = multiple(self.block_time / (length * self.each + 1), run)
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
        block = multiple(self.block_time / (length * self.each + 1), width)
        if any(field.is_contiguous(self.kept) for field in moving):
            # Columns: read strips of a few lines, each a good stretch of adjacent memory.
            tile = multiple(min(self.rows + width - 1, 4096 // max(f.size for f in moving)), width)
            tile = max(width, min(tile, self.lane_tile(self.kept, 8)))
            block = multiple(block, tile)
            strip = max(8, STAGING_BYTES // (tile * line_bytes))
            ahead = strip
        else:
            strip = STAGING_BYTES // (width * line_bytes) if moving else 4096
            strip = max(strip, 16)
            tile = multiple(min(512, STAGING_BYTES // (min(length, strip) * line_bytes)), width)
            tile = tile if moving else 512
            ahead = 0
        piece = self.piece(ceil_div(self.rows, block), 256, 1)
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
