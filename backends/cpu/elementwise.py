"""The CPU's routines for elementwise kernels."""

from itertools import product

from ..common.planning import ceil_div
from .plan import Blueprint, Direction, Routine, only_gathers
from .tiling import LONG_RUN, LONG_TILE, ROW_BYTES, STAGING_BYTES, VARIANT_LEAST, Tiling, multiple

SKEWED_BYTES = 8 << 10  # in a shorter row, its unaligned ends cost more than streaming saves
SHORT_LINE = 4  # in vectors of the usual width
PICKED_LINE = 16  # the same for rows that an index picks, which this routine fetches early
STAGED_LINE, STAGED_ELEMENT = 4, 0.05  # nanoseconds to copy a line of one operand, and an element


class Elementwise(Tiling):
    def flat(self) -> Routine:
        tile = self.lane_tile(self.kept)
        # On the face of a box, each element is a cache line of its own.
        each = self.each + sum(abs(f.strides[-1]) * f.size >= 64 for f in self.fields)
        block = multiple(self.block_time / each, 64 if tile == LONG_TILE else tile)
        lanes, lines = Direction(self.rows, block, tile, self.run(self.kept)), Direction(1, 1, 1, 1)
        blueprint = Blueprint(self.width)
        return Routine(
            "flat",
            blueprint,
            self.kept,
            range(0),
            lanes,
            lines,
            self.rows * each,
            overlap=not self.stream,
            stream=self.stream,
        )

    def short_lines(self) -> Routine | None:
        """For the interior of a box, or a broadcast along rows, if the rows are a few registers.

        A vector is one register, and a broadcast is read as it lies, so that nothing is staged.
        """
        inner, outer, length = self.kept[-1:], self.kept[:-1], self.shape[-1]
        longest = (PICKED_LINE if only_gathers(self.code) else SHORT_LINE) * self.width
        if not 4 <= length < longest or self.rows < VARIANT_LEAST:
            return None
        if any(f.strides[-1] not in (0, 1) and not f.is_index for f in self.fields):
            return None
        data = [f.size for f in self.fields if f.is_contiguous(inner)]
        width = min(self.width, self.vector_bytes // min(max(data, default=8), 8))
        width = min(width, 1 << length.bit_length() - 1)
        spared = sum(f.moves(outer) and not self.merges(f, self.kept) for f in self.fields)
        # Lanes are wasted on a ragged end and in a part of a register, and one register at a time
        # hides less latency.
        lanes = ceil_div(length, width) * max(width, self.vector_bytes // self.code.widest)
        loss = self.compute * (1.25 * lanes - length)
        if loss >= spared * (STAGED_LINE + STAGED_ELEMENT * length):
            return None
        run = self.shape[outer[-1]]
        if run * length < 64:
            return None
        indices = [f for f in self.fields if f.is_index and f.moves(outer)]
        staged = sum(f.size * (length if f.strides[-1] else 1) for f in indices)
        height = multiple(min(STAGING_BYTES / (staged + 1), LONG_TILE // 2 / length), 1)
        block = multiple(self.block_time / (length * self.each), run if run <= height else 1)
        uniform = sum((not field.strides[-1]) << slot for slot, field in enumerate(self.fields))
        return Routine(
            "short lines",
            Blueprint(width, uniform=uniform, short=True),
            inner,
            outer,
            Direction(length, length, length, length),
            Direction(self.count(outer), block, height, run),
            self.nanoseconds,
            overlap=True,
            stream=self.stream,
            sheets=self.shape[outer[-2]] if len(outer) > 1 else 1,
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
        share = self.block_time / (length * self.each)
        height = multiple(min(STAGING_BYTES / (each_line + 1), LONG_TILE // 2 / length, share), 1)
        block = multiple(share, height)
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
