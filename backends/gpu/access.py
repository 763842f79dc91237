"""How many elements a thread takes at once, and how each operand reaches it."""

from math import prod

from fuse.base.backend import Operand

from .plan import PACK_BYTES, Task, floor_power

MAX_LANES = 16
# A wider pack is worth more code and registers than a deeper batch is. Costs are in adds.
PACK_COST, PACK_REGISTERS = 2048, 96
BATCH_COST, BATCH_REGISTERS = 256, 48


def affordable(task: Task, cost: int, registers: int) -> int:
    """The most elements in a batch that keep its code and its data within these budgets."""
    each = sum(max(1, operand.dtype.itemsize // 4) for operand, _ in task.moving)
    copies = 3 if task.code.family == "scan" else 1  # of the body
    return floor_power(min(MAX_LANES, cost // (copies * task.code.cost), registers // max(each, 1)))


def widest(task: Task) -> int:
    """The largest element, in bytes, of the operands that most of the traffic is for."""
    sizes = [operand.dtype.itemsize for operand, strides in task.moving if strides[-1]]
    return max(sizes, default=4)


def pack_width(task: Task) -> int:
    return min(PACK_BYTES // widest(task), affordable(task, PACK_COST, PACK_REGISTERS))


def batch_depth(task: Task, width: int, nbytes: int = 32) -> int:
    """Chunks for each thread, so that about `nbytes` of an operand are in flight."""
    lanes = min(
        nbytes // max(widest(task), 4 // width), affordable(task, BATCH_COST, BATCH_REGISTERS)
    )
    return max(1, lanes // width)


def can_pack(task: Task, operand: Operand, width: int) -> bool:
    """Whether `width` adjacent elements take one instruction, and more than one without it."""
    if not task.aligned or operand.role == "index" or operand.per_row:
        return False
    return operand.dtype.alignment < width * operand.dtype.itemsize <= PACK_BYTES


def is_aligned_run(strides: tuple[int, ...], axis: int, width: int) -> bool:
    """Whether a chunk along `axis` is adjacent elements, at an offset that `width` divides."""
    others = strides[:axis] + strides[axis + 1 :]
    return strides[axis] == 1 and not any(stride % width for stride in others)


def access_letters(task: Task, width: int) -> str:
    """The access of each operand, when chunks of `width` run along the positions."""
    shape = task.problem.shape
    last, walked = len(shape) - 1, task.kept if task.problem.reduced else 0
    dense = tuple(prod(shape[axis + 1 :]) for axis in range(walked, len(shape)))
    crosses = walked < last and shape[last] % width

    def letter(operand: Operand, strides: tuple[int, ...]) -> str:
        packs = can_pack(task, operand, width)
        if operand.per_row:
            return "s"
        if strides[walked:] == dense:
            return "D" if packs and not any(s % width for s in strides[:walked]) else "d"
        if crosses:
            return "e" if any(strides[walked:]) else "s"
        if strides[last] == 0 and width > 1:
            return "s"
        return "R" if packs and is_aligned_run(strides, last, width) else "r"

    return "".join(map(letter, task.code.operands, task.problem.strides))


def why_not_packed(task: Task, access: str) -> str | None:
    """Unpacked chunks leave gaps between threads. The cache hides that for loads, not stores."""
    if not any(map(str.isupper, access)):
        return "no operand is contiguous and aligned"
    for operand, letter in zip(task.code.operands, access):
        if operand.role == "out" and not operand.per_row and letter.islower():
            return "an output is not contiguous and aligned"
    return None
