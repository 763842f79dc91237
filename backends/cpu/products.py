"""How a product runs in a CPU kernel, which prelude/cpu/product.h carries out.

All of this is pure. The thread count is no input, so it cannot change the order of a sum.
"""

from array import array
from enum import IntEnum
from itertools import product
from math import prod
from typing import NamedTuple

from fuse.base.backend import Code, Problem
from fuse.base.layout import View, span

from ..common.planning import ceil_div
from ..common.product_layout import Axis, Group, Layout, defines, layout_of, total_bytes

MAX_LINES = 320  # columns of a block, or terms of a panel
MAX_ROWS_BYTES = 512  # of one column of a block
PANEL_BYTES = 20 << 10  # most of a small L1 cache
ENOUGH_ITEMS, MIN_PIECE = 32, 1024
# Ctrl-C is heard between items, so those with more multiplies are cut, as far as memory allows.
ITEM_WORK, MAX_SHARED_BYTES = 1 << 28, 1 << 26
THREAD_WORTH = 8_000  # nanoseconds
WHOLE, PIECES, MERGE = range(3)


class Method(IntEnum):
    """As in prelude/cpu/product.h."""

    PACKED = 0
    DOTS = 1
    STACKED = 2


class Blocks(NamedTuple):
    group: Group
    length: int

    @property
    def number(self) -> int:
        return ceil_div(self.group.size, self.length)


class Tile(NamedTuple):
    """The totals that are in registers at once."""

    rows: int
    vectors: int
    lanes: int
    method: Method

    @property
    def columns(self) -> int:
        return self.vectors if self.method is Method.DOTS else self.vectors * self.lanes


class Blocking(NamedTuple):
    """An item of work is one block of each of the layout's four groups."""

    layout: Layout
    tile: Tile
    blocks: tuple[Blocks, Blocks, Blocks, Blocks]
    terms: int  # of a sum, in one panel
    size: int  # of a total
    nanoseconds: float

    @property
    def items(self) -> int:
        return prod(blocks.number for blocks in self.blocks)

    @property
    def pieces(self) -> int:
        return self.blocks[3].number

    @property
    def threads(self) -> int:
        return max(1, min(self.items, int(self.nanoseconds // THREAD_WORTH)))

    @property
    def shared_bytes(self) -> int:
        """For the totals of pieces."""
        block = self.blocks[1].length * self.blocks[2].length * self.size
        return self.items * block * (self.pieces > 1)

    def settings(self) -> dict[str, object]:
        return {
            "routine": f"product, {self.tile.method.name.lower()}",
            "lanes": self.tile.lanes,
            "tile": (self.tile.rows, self.tile.columns),
            "block": (self.blocks[1].length, self.blocks[2].length, self.terms),
            "items": self.items,
            "pieces": self.pieces,
        }


def packed(code: Code, problem: Problem, vector_bytes: int) -> Blocking:
    """Lays the lanes along the rows, the columns or the sum, as is cheapest. Never refuses."""
    layout = layout_of(problem)
    ways = list(product((layout, layout.transposed()), (Method.PACKED, Method.DOTS)))
    if layout.batch and layout.summed.size <= MAX_LINES // 4:
        rows = Group(layout.batch + layout.rows)
        ways.append((layout._replace(batch=Group(), rows=rows), Method.STACKED))
    choices = [_blocking(code, each, vector_bytes, method) for each, method in ways]
    return min(choices, key=lambda blocking: blocking.nanoseconds)


def in_same_order(code: Code, problem: Problem, other: Blocking, vector_bytes: int) -> Blocking:
    """A blocking that sums as `other` does, with one of two tiles, and operand 0 along the rows.

    A sum's order depends only on its pieces, its panels, and whether lanes lie along it.
    """
    layout = layout_of(problem)
    layout = layout.transposed() if layout.row_factor else layout
    is_exact = code.operands[0].dtype.kind in "biu"
    method = Method.DOTS if other.tile.method is Method.DOTS and not is_exact else Method.PACKED
    own = _blocking(code, layout, vector_bytes, method, any_height=True)
    if is_exact:
        return own
    summed = Blocks(layout.summed, other.blocks[3].length)
    return own._replace(blocks=(*own.blocks[:3], summed), terms=other.terms)


def _even(extent: int, most: int, unit: int) -> int:
    """The length of equal blocks that are multiples of `unit`."""
    units = ceil_div(extent, unit)
    return ceil_div(units, ceil_div(units, max(most // unit, 1))) * unit


def _blocking(
    code: Code, layout: Layout, vector_bytes: int, method: Method, any_height: bool = False
) -> Blocking:
    dots, stacked = method is Method.DOTS, method is Method.STACKED
    size, parts = total_bytes(code), 1 + (code.operands[0].dtype.kind == "c")
    lanes = vector_bytes * parts // size
    batch, height, width, length = (group.size for group in layout.groups)
    if (height < 3 and not any_height) or stacked:
        tile = Tile(1, 3 if dots else 4 // parts, lanes, method)
    else:
        tall = vector_bytes == 64 and height > 4 and not any_height
        tile = Tile((8 if tall else 4) // parts, 4 - parts, lanes, method)
    most_rows, unit = MAX_ROWS_BYTES // size, tile.vectors * lanes
    if dots:  # each total is a vector
        columns = _even(width, min(most_rows, 2 * MAX_LINES // lanes), unit)
        most_rows = min(most_rows, most_rows * MAX_LINES // (columns * lanes))
        terms = _even(length, MAX_LINES, lanes)
    else:
        columns = _even(width, MAX_LINES, unit)
        terms = _even(length, min(MAX_LINES, PANEL_BYTES // (unit * size)), lanes)
    if stacked:
        most_rows, terms = min(most_rows, MAX_LINES // 2 // length), length
    rows = _even(height, most_rows, tile.rows)
    tiles = batch * ceil_div(height, rows) * ceil_div(width, columns)
    pieces = max(1, min(ENOUGH_ITEMS // tiles, length // MIN_PIECE))
    if tiles * pieces < ENOUGH_ITEMS and not dots:
        columns = _even(width, max(columns * tiles * pieces // ENOUGH_ITEMS, 120), unit)
    room = MAX_SHARED_BYTES // (tiles * rows * columns * size)
    pieces = max(pieces, min(rows * columns * length // ITEM_WORK, room))
    blocks = (
        Blocks(layout.batch, 1),
        Blocks(layout.rows, rows),
        Blocks(layout.columns, columns),
        Blocks(layout.summed, ceil_div(length, pieces * terms) * terms),
    )

    def access(group: Group, operand: int) -> float:
        """Cycles for each element, when lanes lie along `group`."""
        runs = group.step(operand) in (1, 2) and 2 * group[-1].extent >= lanes
        return 4 / lanes if runs else 1.5

    down, across = blocks[1].number, blocks[2].number
    padded = ceil_div(width, tile.columns) * tile.columns
    cycles = down * rows * padded * length * parts**2 / (2 * lanes)
    if dots:  # more of the panels passes through the L1 cache, and lanes are added up at the end
        cycles = 1.4 * cycles + pieces * height * across * columns * lanes
    cycles += across * height * length * access(layout.summed, layout.row_factor)
    along = layout.summed if dots else layout.columns
    cycles += (height if stacked else down) * padded * length * access(along, 1 - layout.row_factor)
    cycles += down * padded * 8  # finding where the columns are
    cycles += height * width * (access(layout.columns, len(code.operands) - 1) + code.cost / lanes)
    return Blocking(layout, tile, blocks, terms, size, batch * (cycles + 1000 * down * across) / 3)


def workspace_bytes(code: Code) -> int:
    """At least the size of a `Workspace`."""
    return (MAX_LINES + 16) * (4 * MAX_ROWS_BYTES + 128 + 64 * ceil_div(len(code.operands), 2))


def options(code: Code, problem: Problem, blocking: Blocking) -> tuple[str, ...]:
    values = defines(problem, blocking.layout) | {
        "tile_rows": blocking.tile.rows,
        "tile_vectors": blocking.tile.vectors,
        "method": int(blocking.tile.method),
        "max_lines": MAX_LINES,
        "max_rows": MAX_ROWS_BYTES // blocking.size,
        "workspace_bytes": workspace_bytes(code),
    }
    return tuple(f"-DFUSE_{name.upper()}={value}" for name, value in values.items())


def pack_stages(code: Code, problem: Problem, blocking: Blocking, kernel: int) -> list[bytes]:
    """A `ProductPlan` for each launch, from after its fields `memory` and `threads`."""
    words: list[int] = []
    axes: list[Axis] = []
    unit = Axis(1, (0,) * (len(problem.strides) + len(problem.windows)))
    for blocks in blocking.blocks:
        group = blocks.group or [unit]
        words += [len(axes), len(group), blocks.group.size, blocks.length, blocks.number]
        axes += reversed(group)
    axes += reversed(blocking.layout.rows)  # again, for stacked rows
    words += [blocking.terms, *_bounds(problem, 0), *_bounds(problem, 1)]
    words += [word for axis in axes for word in (axis.extent, *axis.strides)]

    def stage(which: int, items: int) -> bytes:
        head = [workspace_bytes(code), kernel, items, not problem.in_place, which]
        return array("Q", [word % (1 << 64) for word in head + words]).tobytes()

    if blocking.pieces == 1:
        return [stage(WHOLE, blocking.items)]
    return [stage(PIECES, blocking.items), stage(MERGE, blocking.items // blocking.pieces)]


def _bounds(problem: Problem, factor: int) -> list[int]:
    """A factor's `Bounds`: each window's coordinate is taken as an axis, with its true extent."""
    windows = [window for window in problem.windows if window.factor == factor]
    shape, strides, offset = list(problem.shape), list(problem.strides[factor]), 0
    for window in windows:
        for axis, stride in enumerate(window.strides):
            strides[axis] -= stride * window.step
        shape.append(window.extent)
        strides.append(window.step)
        offset -= window.first * window.step
    unused = [0] * (2 - len(windows))
    firsts, extents = [w.first for w in windows], [w.extent for w in windows]
    return [*span(View(tuple(shape), tuple(strides), offset)), *firsts, *unused, *extents, *unused]
