"""The routines for reductions and scans, which prelude/gpu/rows.h carries out.

A group of threads shares a row. Its size is a run-time value, so one kernel serves every length.
"""

from math import gcd

from fuse.base.backend import STATE_BYTES

from ..common.planning import Refusal, ceil_div
from .access import (
    access_letters,
    affordable,
    batch_depth,
    pack_width,
    why_not_packed,
    widest,
)
from .plan import (
    Blueprint,
    Launch,
    Plan,
    Stage,
    Task,
    blueprint,
    ceil_power,
    floor_power,
    within_limits,
)

SECTOR_BYTES, LINE_BYTES = 32, 128  # what a GPU fetches at the least, and at its best
RESIDENT_COST, RESIDENT_REGISTERS = 1024, 64
MIN_STEPS = 4  # batches for each thread, to pay for combining their totals
MIN_SPLIT_STEPS = 16  # and to pay for another launch
LARGE_BLOCK, LARGE_BLOCK_COST = 1024, 64  # such a block leaves 64 registers for a thread


def lies_across(task: Task) -> bool:
    """Whether neighbouring threads should have neighbouring rows, rather than share one."""
    if task.count == 1:
        return False
    along = across = 0
    for operand, strides in task.moving:
        between, within = abs(strides[task.kept - 1]), abs(strides[-1])
        if any(strides[: task.kept]) and within:
            if 0 < between < within:
                across += operand.dtype.itemsize
            else:
                along += operand.dtype.itemsize
    # With neither, all rows read the same elements, and a warp across them reads each just once.
    return across >= along


def rows(task: Task) -> Plan:
    """A group runs along each row, once for each pass. Never refuses."""
    chosen = _along(task, task.block)
    return _whole(task, chosen, _group_along(task, chosen))


def resident_rows(task: Task) -> Plan | Refusal:
    """A group reads its row into registers once, for all passes."""
    if task.code.splittable:
        return Refusal("the kernel has only one pass")
    width, access = _chunks(task)
    if task.length % width:
        width, access = 1, access_letters(task, 1)
    lanes = min(64 // widest(task), affordable(task, RESIDENT_COST, RESIDENT_REGISTERS))
    chosen = blueprint(task, "resident", task.block, width, max(1, lanes // width), access)
    if task.length > _lanes(chosen) * task.block:
        return Refusal("a row does not fit in a block's registers")
    return _whole(task, chosen, _covering_group(task, chosen))


def long_rows(task: Task) -> Plan | Refusal:
    """The largest block there is runs along each row, when rows are few and cannot be split."""
    block = min(LARGE_BLOCK, floor_power(task.hardware.max_block))
    chosen = _along(task, block)
    if block == task.block:
        return Refusal("the device has no larger block")
    if task.code.cost > LARGE_BLOCK_COST or task.code.accumulators > 4 or len(task.moving) > 8:
        return Refusal("the kernel needs too many registers for a large block")
    if task.length < 2 * block * _lanes(chosen):
        return Refusal("the rows are too short to keep a large block busy")
    return _whole(task, chosen, block)


def split_rows(task: Task) -> Plan | Refusal:
    """A block runs along each piece of each row, and another launch merges the pieces."""
    return _split(task, _along(task, task.block), task.block)


def columns(task: Task) -> Plan:
    """Neighbouring threads have neighbouring rows, and each group spans its block."""
    chosen = _across(task)
    group = max(_group_across(task, SECTOR_BYTES), task.block // ceil_power(task.count))
    return _whole(task, chosen, group)


def split_columns(task: Task) -> Plan | Refusal:
    """As `columns`, with each row in pieces, which another launch merges."""
    group = max(_group_across(task, LINE_BYTES), task.block // ceil_power(task.count))
    if task.count * widest(task) <= 4 * LINE_BYTES:  # so that a block reads one stretch of memory
        group = max(1, task.block // ceil_power(task.count))
    return _split(task, _across(task), group)


def _lanes(chosen: Blueprint) -> int:
    return chosen.width * chosen.depth


def _chunks(task: Task) -> tuple[int, str]:
    width = pack_width(task)
    access = access_letters(task, width)
    return (1, access_letters(task, 1)) if why_not_packed(task, access) else (width, access)


def _along(task: Task, block: int) -> Blueprint:
    width, access = _chunks(task)
    return blueprint(task, "along", block, width, batch_depth(task, width), access)


def _across(task: Task) -> Blueprint:
    return blueprint(task, "across", task.block, 1, batch_depth(task, 1), access_letters(task, 1))


def _covering_group(task: Task, chosen: Blueprint) -> int:
    """The smallest group that has a row in one batch and still reads whole sectors."""
    sector = SECTOR_BYTES // (chosen.width * widest(task))
    chunks = ceil_div(task.length, chosen.width)
    return min(ceil_power(max(ceil_div(chunks, chosen.depth), min(sector, chunks))), chosen.block)


def _filling_group(task: Task) -> int:
    """The group that gives the device as many threads as it holds."""
    return ceil_power(task.hardware.threads // task.count)


def _group_along(task: Task, chosen: Blueprint) -> int:
    covering = _covering_group(task, chosen)
    if not task.code.splittable:  # fewer rows at once stay in the cache until the next pass
        return covering
    busy = floor_power(task.length // (MIN_STEPS * _lanes(chosen)))
    return min(covering, max(task.hardware.warp_size, busy, _filling_group(task)))


def _group_across(task: Task, run_bytes: int) -> int:
    """Enough members to fill the device, while a block's rows still span `run_bytes`."""
    streams = any(strides[-1] and any(strides[: task.kept]) for _, strides in task.moving)
    neighbours = max(1, run_bytes // widest(task)) if streams else 1
    busy = floor_power(task.length // (2 * MIN_STEPS))
    wanted = _filling_group(task) // (1 if streams else 2)
    return max(1, min(wanted, busy, task.block // neighbours))


def _launch(task: Task, chosen: Blueprint, group: int, stage: Stage, pieces: int = 1) -> Launch:
    per_block = chosen.block // group
    if task.problem.in_place and task.code.tables:
        # Spare groups repeat the last row, and would scatter or report what has been overwritten.
        per_block = gcd(per_block, task.count)
    stacks = ceil_div(task.count, per_block)
    return Launch(stacks * pieces, stage, chosen.block // per_block, (stacks, 1))


def _shared_bytes(task: Task, chosen: Blueprint) -> int:
    """Accumulators of one size, of the four there are, use the same mailboxes."""
    mailboxes = chosen.block // (1 if chosen.layout == "across" else task.hardware.warp_size)
    return mailboxes * sum(range(STATE_BYTES, 0, -8)[: task.code.accumulators])


def _whole(task: Task, chosen: Blueprint, group: int) -> Plan:
    launches = within_limits(task, chosen.block, [_launch(task, chosen, group, Stage.WHOLE)])
    return Plan(chosen, task.problem, launches, _shared_bytes(task, chosen))


def _split(task: Task, chosen: Blueprint, group: int) -> Plan | Refusal:
    if not task.code.splittable:
        return Refusal("the kernel has several passes")
    one_piece = _launch(task, chosen, group, Stage.PIECES)
    wanted = 2 * task.hardware.threads // (chosen.block * one_piece.blocks)
    if wanted < (8 if task.code.family == "scan" else 4):  # a split scan reads everything twice
        return Refusal("whole rows already fill the device")
    step = one_piece.group * _lanes(chosen)
    steps = ceil_div(task.length, step)
    if steps < MIN_SPLIT_STEPS:
        return Refusal("the rows are too short to pay for another launch")
    piece_length = step * max(ceil_div(steps, wanted), MIN_STEPS // 2)
    pieces = ceil_div(task.length, piece_length)

    launches = [
        _launch(task, chosen, group, Stage.PIECES, pieces),
        _launch(task, chosen, min(chosen.block, ceil_power(pieces)), Stage.MERGE),
    ]
    if task.code.family == "scan":
        launches.append(launches[0]._replace(stage=Stage.RESUME))
    scratch = max(task.code.accumulators, 1) * task.count * pieces * STATE_BYTES
    cut = within_limits(task, chosen.block, launches)
    return Plan(
        chosen, task.problem, cut, _shared_bytes(task, chosen), pieces, piece_length, scratch
    )
