"""The routines for scatter-reduce, which prelude/gpu/scatter.h carries out.

Threads reach the table in any order. So they use atomic instructions only where that cannot show:
floats are added as integers (prelude/gpu/fixed_sum.h), and other operations come sorted.
"""

import numpy as np

from fuse.base.backend import Combine

from ..common.planning import Refusal, ceil_div
from .access import access_letters, batch_depth, pack_width, why_not_packed
from .plan import NARROW_LIMIT, Launch, Plan, Stage, Task, blueprint, ceil_power, floor_power

CACHE_BYTES = 24 << 10  # of shared memory, so that it still holds several blocks
UPDATES_PER_SLOT = 4  # for each block, or emptying its cache would cost more than that saves
MAX_COPIES = 8
SPARSE = 4  # elements of the table for each update, from which a hash table is the smaller
WAVES = 4  # of blocks that fill the device; more would not balance the work any better

_INSTRUCTIONS = {
    "add": "add",
    "maximum": "max",
    "minimum": "min",
    "fmax": "max",
    "fmin": "min",
    "bitwise_and": "bit_and",
    "bitwise_or": "bit_or",
    "bitwise_xor": "bit_xor",
}


def ordered_scatter(task: Task) -> Plan | Refusal:
    """A thread takes each run of equal positions, in order."""
    if not _combine(task).ordered:
        return Refusal("the positions are not sorted")
    return _plan(task, "ordered", [(Stage.WHOLE, task.count)])


def hashed_sums(task: Task) -> Plan | Refusal:
    """Like `fixed_sums`, with an entry only for each position that is met."""
    if task.problem.table < SPARSE * task.count:
        return Refusal("the updates may reach much of the table")
    return _sums(task, "hashed", ceil_power(2 * task.count))


def fixed_sums(task: Task) -> Plan | Refusal:
    """One launch finds each sum's largest exponent, and the next adds its values as integers."""
    return _sums(task, "fixed", task.problem.table)


def atomic_scatter(task: Task) -> Plan | Refusal:
    """Each update is one atomic operation. Of the four routines, one always accepts."""
    if _combine(task).ordered or _must_sum_as_integers(task):
        return Refusal("the order of the updates would show")
    clear = [] if task.problem.in_place else [(Stage.CLEAR, task.problem.table)]
    slots = _slots(task, _combine(task).dtype.itemsize)
    return _plan(task, "atomic", [*clear, (Stage.WHOLE, task.count)], slots)


def _combine(task: Task) -> Combine:
    assert task.code.combine
    return task.code.combine


def _must_sum_as_integers(task: Task) -> bool:
    op, dtype, ordered = _combine(task)
    return op == "add" and dtype.kind == "f" and not (ordered or task.code.fast_math)


def _sums(task: Task, method: str, entries: int) -> Plan | Refusal:
    if not _must_sum_as_integers(task):
        return Refusal("it is not a sum of floats that must be the same in every run")
    digits, hashed = 2 * _combine(task).dtype.itemsize, method == "hashed"
    cleared = entries if task.problem.in_place else max(entries, task.problem.table)
    stages = [(Stage.CLEAR, cleared), (Stage.MEASURE, task.count), (Stage.WHOLE, task.count)]
    stages.append((Stage.FINISH, entries))
    plan = _plan(task, method, stages, 0 if hashed else _slots(task, digits), entries)
    return plan._replace(scratch_bytes=entries * (digits + 4 + hashed * plan.blueprint.index_bytes))


def _slots(task: Task, nbytes: int) -> int:
    """Of the cache in shared memory, if there is to be one, for totals of `nbytes`."""
    slots = floor_power(min(CACHE_BYTES, task.hardware.shared_bytes) // (4 + nbytes))
    return slots if task.count >= max(UPDATES_PER_SLOT * slots, task.problem.table) else 0


def _plan(
    task: Task, method: str, stages: list[tuple[Stage, int]], slots: int = 0, entries: int = 0
) -> Plan:
    """`stages` has each launch with the number of elements that it goes over."""
    (op, dtype, _), size, block = _combine(task), task.problem.table, task.block
    # With packs, a warp's updates of a row in global memory would be spread over more cache lines.
    width = pack_width(task) if size <= slots else 1
    if why_not_packed(task, access_letters(task, width)):
        width = 1
    depth = 1 if method == "ordered" else batch_depth(task, width, 16)
    chosen = blueprint(task, "flat", block, width, depth, access_letters(task, width))
    has_instruction = op == "add" or dtype.kind in "iu"
    instruction = _INSTRUCTIONS.get(op, "swap") if has_instruction else "swap"
    chosen = chosen._replace(
        index_bytes=8 if size >= NARROW_LIMIT else chosen.index_bytes,
        product=(("method", method), ("instruction", instruction), ("slots", slots)),
    )

    def launch(stage: Stage, count: int) -> Launch:
        each, most = block, WAVES * task.hardware.threads // block
        if stage in (Stage.MEASURE, Stage.WHOLE):
            each = max(block * width * depth, UPDATES_PER_SLOT * slots)
            most //= WAVES if slots else 1
        return Launch(min(ceil_div(count, each), most, task.hardware.max_blocks(block)), stage)

    copies = min(floor_power(slots // size), MAX_COPIES)
    identity = _identity(op, dtype) if method == "atomic" else 0
    sizes = size, entries, copies.bit_length() - 1, 63 - task.count.bit_length()
    return Plan(
        chosen,
        task.problem,
        tuple(launch(*stage) for stage in stages),
        slots * (4 + dtype.itemsize * (2 if entries else 1)),
        more_sizes=(*sizes, identity & 0xFFFFFFFF, identity >> 32),
    )


def _identity(op: str, dtype: np.dtype[np.generic]) -> int:
    """The bits of the value that changes nothing."""
    is_float = dtype.kind == "f"
    if op == "bitwise_and" or (is_float and op in ("fmax", "fmin")):
        return (1 << 8 * dtype.itemsize) - 1  # as a float, a NaN
    value: float = 1 if op == "multiply" else -0.0
    if op in ("maximum", "fmax"):
        value = -np.inf if is_float else np.iinfo(dtype.name).min
    elif op in ("minimum", "fmin"):
        value = np.inf if is_float else np.iinfo(dtype.name).max
    return int.from_bytes(np.array(value, dtype).tobytes(), "little")
