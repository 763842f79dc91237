"""The CPU's routines for elementwise kernels."""

from itertools import product

from .plan import Blueprint, Direction, Routine
from .tiling import LONG_RUN, LONG_TILE, ROW_BYTES, STAGING_BYTES, Tiling, multiple

SKEWED_BYTES = 8 << 10  # in a shorter row, its unaligned ends cost more than streaming saves


class Elementwise(Tiling):
    def flat(self) -> Routine:
        tile = self.lane_tile(self.kept)
        block = multiple(self.block_time / self.each, 64 if tile == LONG_TILE else tile)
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
        if length < self.width:
            return None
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
        worthwhile = spared >= 3
        worthwhile |= spared >= 1 and length >= (4 if streams else 8) * self.width
        worthwhile |= length >= LONG_RUN and bool(outer)
        if (
            not worthwhile
            or length > LONG_TILE // 4
            or each_line > STAGING_BYTES
            or once > ROW_BYTES
        ):
            return None
        height = multiple(min(STAGING_BYTES / (each_line + 1), LONG_TILE // 2 / length), 1)
        block = multiple(self.block_time / (length * self.each), height)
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
        apart = [f for f in self.fields if abs(f.strides[-1]) != 1 or self.shape[-1] < 8]
        for least, field in product((8, 2), apart):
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
        tile = multiple(min(self.count(inner) + 63, room // (staged * height)), 64)
        block = multiple(self.block_time / (self.each * height), tile)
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
