"""The routines for elementwise kernels, which prelude/gpu/elementwise.h carries out."""

from collections import Counter
from dataclasses import replace
from math import prod

from fuse.base.backend import Operand

from ..common.planning import Refusal, ceil_div
from .access import (
    PACK_COST,
    PACK_REGISTERS,
    access_letters,
    affordable,
    batch_depth,
    can_pack,
    is_aligned_run,
    pack_width,
    why_not_packed,
    widest,
)
from .plan import Launch, Plan, Task, blueprint, within_limits

MIN_TILED_EXTENT = 16
TILE_SIDES = (64, 32, 16)


def elements(task: Task) -> Plan:
    """Neighbouring threads take neighbouring elements, several times over. Never refuses."""
    return _flat(task, 1, access_letters(task, 1))


def packs(task: Task) -> Plan | Refusal:
    """Each thread moves up to 16 bytes of an operand with one instruction."""
    width = pack_width(task)
    access = access_letters(task, width)
    if reason := why_not_packed(task, access):
        return Refusal(reason)
    return _flat(task, width, access)


def _flat(task: Task, width: int, access: str) -> Plan:
    block, depth = task.block, batch_depth(task, width)
    full, left = divmod(task.count, block * width * depth)
    launches = within_limits(task, block, [Launch(full + ceil_div(left, block))])
    return Plan(blueprint(task, "flat", block, width, depth, access), task.problem, launches)


def tiles(task: Task) -> Plan | Refusal:
    """Transposed inputs are read along their own fast axis, and turned in shared memory."""
    axes = Counter(_fast_axis(task, *pair) for pair in task.moving)
    del axes[None]
    if not axes:
        return Refusal(f"no input is transposed over axes of {MIN_TILED_EXTENT} or more")
    task = _before_last(task, axes.most_common(1)[0][0] or 0)
    *outer, down, across = task.problem.shape
    y = len(outer)

    def is_turned(operand: Operand, strides: tuple[int, ...]) -> bool:
        return _fast_axis(task, operand, strides) == y

    turned = sum(o.dtype.itemsize for o, strides in task.moving if is_turned(o, strides))
    lanes = min(affordable(task, PACK_COST // 2, PACK_REGISTERS), 64 // widest(task))
    for side in TILE_SIDES:
        shared = side * (side + 1) * turned
        if 1 <= side * side // task.block <= lanes and shared <= task.hardware.shared_bytes:
            break
    else:
        return Refusal("even the smallest tile needs too many registers or too much shared memory")

    def letters(width: int) -> str:
        def letter(operand: Operand, strides: tuple[int, ...]) -> str:
            axis, name = (y, "t") if is_turned(operand, strides) else (y + 1, "r")
            packed = can_pack(task, operand, width) and is_aligned_run(strides, axis, width)
            return name.upper() if packed else name

        return "".join(map(letter, task.code.operands, task.problem.strides))

    lanes = side * side // task.block
    width = min(pack_width(task), lanes, 4)
    if down % width or across % width or why_not_packed(task, letters(width)):
        width = 1
    wraps = ceil_div(across, side), ceil_div(down, side)
    launches = within_limits(task, task.block, [Launch(prod(outer) * prod(wraps), wraps=wraps)])
    chosen = blueprint(task, "tiles", task.block, width, lanes // width, letters(width), side)
    return Plan(chosen, task.problem, launches, shared)


def _fast_axis(task: Task, operand: Operand, strides: tuple[int, ...]) -> int | None:
    """The axis along which an input is better read than along the last, if there is one."""
    shape = task.problem.shape
    if operand.role != "in" or shape[-1] < MIN_TILED_EXTENT:
        return None
    long = [axis for axis, n in enumerate(shape) if n >= MIN_TILED_EXTENT and strides[axis]]
    best = min(long, key=lambda axis: abs(strides[axis]), default=None)
    return best if best is not None and abs(strides[best]) < abs(strides[-1]) else None


def _before_last(task: Task, axis: int) -> Task:
    def moved(values: tuple[int, ...]) -> tuple[int, ...]:
        return (*values[:axis], *values[axis + 1 : -1], values[axis], values[-1])

    shape, strides = moved(task.problem.shape), tuple(map(moved, task.problem.strides))
    return replace(task, problem=task.problem._replace(shape=shape, strides=strides))
