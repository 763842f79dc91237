"""The routines for products, which prelude/gpu/product.h carries out."""

from dataclasses import replace
from math import prod

from fuse.base.backend import Problem, Window
from fuse.base.contraction import HALF_TYPES

from ..common.planning import Refusal, ceil_div
from ..common.product_layout import Axis, Group, Layout, defines, layout_of, total_bytes
from .plan import (
    Launch,
    Plan,
    Stage,
    Task,
    blueprint,
    ceil_power,
    divider,
    floor_power,
    within_limits,
)

SIDE = 16  # a block is a square of threads
MAX_LINES = 8  # rows or columns of totals in one thread
TOTALS_BYTES = 256  # of one thread
EPILOGUE_COST, EPILOGUE_REGISTERS = 1024, 64  # for one row of a thread's totals
MIN_SPLIT, MIN_PIECE, MAX_PIECES = 8192, 512, 256  # the first two in terms of the sum
THIN, SHORT_SUM = 4, 256


def product_elements(task: Task) -> Plan:
    """Each thread sums one element of the result, from global memory. Never refuses."""
    layout = layout_of(task.problem)
    launch = Launch(ceil_div(task.count, task.block), wraps=(layout.columns.size, layout.rows.size))
    return _plan(task, layout, task.block, (1, 1, 0), [launch])


def product_tiles(task: Task) -> Plan | Refusal:
    """A block takes a tile of the result, with factors in shared memory and totals in registers."""
    return _tiles(task, split=False)


def split_product(task: Task) -> Plan | Refusal:
    """Tiles of a small result take their long sums in pieces, which a second launch merges."""
    if task.length < MIN_SPLIT:
        return Refusal(f"the sums have fewer than {MIN_SPLIT} terms")
    return _tiles(task, split=True)


def product_fragments(task: Task) -> Plan | Refusal:
    """Tiles of half-precision factors on the matrix cores. Only the autotuner chooses this."""
    layout, block = layout_of(task.problem), SIDE * SIDE
    if task.code.operands[0].dtype.name not in HALF_TYPES:
        return Refusal("the factors are not float16 or bfloat16")
    if task.hardware.max_block < block:
        return Refusal(f"a block cannot have {block} threads")
    if min(layout.rows.size, layout.columns.size, task.length) < SIDE:
        return Refusal("the matrices are smaller than a fragment")
    for fragments in (8, 4):  # along each side of a tile
        side = SIDE * fragments
        wraps = ceil_div(layout.columns.size, side), ceil_div(layout.rows.size, side)
        count = layout.batch.size * prod(wraps)
        if count >= task.hardware.processors:
            break
    shape, launch = (fragments, fragments, SIDE), Launch(count, wraps=wraps)
    panels, band = 4 * side * (SIDE + 8) * 2, 2 * SIDE * (side + 4) * 4
    plan = _plan(task, layout, block, shape, [launch], count, fragments=True)
    return plan._replace(shared_bytes=panels + band)


def _tiles(task: Task, split: bool) -> Plan | Refusal:
    layout, size, block = layout_of(task.problem), total_bytes(task.code), SIDE * SIDE
    if task.hardware.max_block < block:
        return Refusal(f"a block cannot have {block} threads")
    if min(layout.rows.size, layout.columns.size) < THIN and task.length <= SHORT_SUM:
        return Refusal("the matrices are too thin, and the sums too short, to share anything")

    def wraps(rows: int, columns: int) -> tuple[int, int]:
        return ceil_div(layout.columns.size, SIDE * columns), ceil_div(
            layout.rows.size, SIDE * rows
        )

    def tiles(rows: int, columns: int) -> int:
        across, down = wraps(rows, columns)
        return layout.batch.size * across * down

    most = min(MAX_LINES, 64 // size)
    registers = sum(1 + ceil_div(operand.dtype.itemsize, 4) for operand in task.code.operands[2:])
    affordable = floor_power(min(EPILOGUE_COST // task.code.cost, EPILOGUE_REGISTERS // registers))
    rows = min(most, ceil_power(ceil_div(layout.rows.size, SIDE)))
    columns = min(most, ceil_power(ceil_div(layout.columns.size, SIDE)), affordable)
    # Smaller tiles read more for each multiply, but that is better than leaving processors idle.
    while rows * columns * size > TOTALS_BYTES or (
        rows * columns > 4 and not split and tiles(rows, columns) < task.hardware.processors
    ):
        rows, columns = (rows, columns // 2) if columns > rows else (rows // 2, columns)
    step = 8 if min(rows, columns) > 1 and (rows + columns) * size > 32 else 16
    shared = sum(2 * step * (SIDE * lines * size + 16) for lines in (rows, columns))

    count = tiles(rows, columns)
    launch = Launch(count, wraps=wraps(rows, columns))
    if not split:
        plan = _plan(task, layout, block, (rows, columns, step), [launch], count)
        return plan._replace(shared_bytes=shared)
    if count >= task.hardware.processors:
        return Refusal("the result has enough tiles to fill the device")
    wanted = min(
        ceil_div(4 * task.hardware.processors, count), task.length // MIN_PIECE, MAX_PIECES
    )
    length = ceil_div(task.length, wanted * step) * step
    pieces = ceil_div(task.length, length)
    launches = [
        launch._replace(blocks=count * pieces, stage=Stage.PIECES),
        launch._replace(stage=Stage.MERGE),
    ]
    return _plan(task, layout, block, (rows, columns, step), launches, count)._replace(
        shared_bytes=shared,
        pieces=pieces,
        piece_length=length,
        scratch_bytes=pieces * count * block * rows * columns * size,
    )


def _lies_along_sum(layout: Layout, factor: int, lines: Group) -> bool:
    along, across = abs(layout.summed.step(factor)), abs(lines.step(factor))
    return 0 < along < across or not across


def _plan(
    task: Task,
    layout: Layout,
    block: int,
    shape: tuple[int, int, int],
    launches: list[Launch],
    tiles: int = 1,
    fragments: bool = False,
) -> Plan:
    """`shape` is a thread's rows and columns of totals, and the terms in one step of its sums."""
    rows, columns, step = shape
    operands = len(task.code.operands)
    batch = layout.batch or [Axis(1, (0,) * (operands + len(task.problem.windows)))] * (
        task.count == 1
    )
    extents, steps = zip(*batch, *layout.rows, *layout.columns, *layout.summed)
    strides = tuple(zip(*steps))
    windows = [w._replace(strides=s) for w, s in zip(task.problem.windows, strides[operands:])]
    problem = Problem(extents, len(layout.summed), strides[:operands], task.problem.in_place)
    lines = (layout.columns, layout.rows) if layout.row_factor else (layout.rows, layout.columns)
    choices = defines(task.problem, layout) | {
        "step": step,
        "pieces": len(launches) - 1,
        "batch_rank": len(batch),
        "row_rank": len(layout.rows),
        "along_sum": sum(_lies_along_sum(layout, f, lines[f]) << f for f in (0, 1) if step),
    }
    if fragments:
        choices["fragments"] = 1
    chosen = blueprint(
        replace(task, problem=problem), "product", block, columns, rows, "r" * operands
    )
    sizes = [layout.rows.size, layout.columns.size, *divider(tiles, 8 * chosen.index_bytes)]
    for window in windows or [Window(0, 0, 0, 0, (0,) * len(extents))]:
        sizes += [window.extent, window.first, *window.strides]
    return Plan(
        chosen._replace(product=tuple(choices.items())),
        problem,
        within_limits(task, block, launches),
        more_sizes=tuple(sizes),
    )
