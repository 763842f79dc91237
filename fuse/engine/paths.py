# cython: annotation_typing=False, auto_pickle=False
"""Which path a piece of work takes. No result depends on timing or on what a cache holds.

at once     NumPy's own call, when the user makes it: `runs_at_once`
replayed    a recorded graph, one NumPy call for each node: `why_replayed`
kernels     the rest. The CPU backend runs them plain or compiled, with the same bits
"""

from functools import lru_cache

from fuse.base.backend import Device
from fuse.base.boxes import as_box
from fuse.base.layout import Shape, View
from fuse.base.primitives import COPY, LOAD, UPDATE
from fuse.base.settings import UNFUSED, Scope, current
from fuse.engine.costs import CACHE_BYTES, PLAN_WORK, START_WORK, STORE
from fuse.engine.program import Program, totals
from fuse.ir.graph import Node, behind_views

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython

if not cython.compiled:
    from fuse.base.fields import prod

PATIENCE = 2  # sizes of one expression that are planned at once
MODEST = 4  # times min_kernel_size, below which an array stays in the cache
AMPLE = 16  # likewise, below which its temporaries take little memory
MARGIN = 4  # the widest boundary, in elements: that of a stencil of eighth order
CHANNELS = 12  # the longest last axis that counts as channels

SMALL = "every step is below min_kernel_size"
MOVES = "it only selects, or moves data that fits in the cache"
FLEETING = "its sizes keep changing, and NumPy is done before a plan would be"
EARLY = "it is light, and the program has not yet done enough to repay starting the compiler"
EXACT = (FLEETING, EARLY)


def runs_at_once(size: int, cost: int, copied: int) -> bool:
    """For a call whose operands are in host memory. `recording.calls` has a short cut to it.

    NumPy would spend `cost` on each of `size` elements. Recording would first copy `copied`, which
    another library can reach.
    """
    limit = current().at_once
    return size < limit or (0 < limit <= copied and size * cost < copied * STORE)


def numpy_updates(shape: Shape, itemsize: int, cost: int) -> bool:
    """Whether NumPy is the quicker at `a += b`, where there is no expression to fuse it with."""
    return bool(shape) and cost < STORE and prod(shape) * itemsize < CACHE_BYTES


def numpy_may_help(device: Device) -> bool:
    """Whether NumPy may move data where it is the quicker. `min_kernel_size=0` forbids that."""
    return device.name == "cpu" and current().min_kernel_size > 0


def is_small(size: int, device: Device) -> bool:
    return device.name == "cpu" and size < current().min_kernel_size


def why_replayed(program: Program, device: Device) -> str | None:
    if device.name != "cpu":
        return None
    scope: Scope = current()
    least = scope.min_kernel_size
    if program.size < least:
        return SMALL
    if (program.computed < least and program.moved < CACHE_BYTES) or (
        least and program.is_selection
    ):
        return MOVES
    # Only the rest depends on what ran before, so it is replayed with a kernel's bits.
    if program.launches or scope.wait_for_compiler:
        return None
    is_light = program.replayed_work + program.work < PLAN_WORK
    most = MODEST if program.replayed_work else AMPLE
    if is_light and program.siblings >= PATIENCE:
        why = FLEETING
    elif (is_light or program.size < most * least) and _is_early(program):
        why = EARLY
    else:
        return None
    return why if program.interpreter(exact=True) else None


def _is_early(program: Program) -> bool:
    return not totals.has_planned and totals.work + program.work < START_WORK


def write_may_wait(old: Node | None, view: View, shape: Shape, device: Device) -> bool:
    """Whether a write to part of an array waits, to fuse with what reads it, or runs now.

    Those that wait are an interior and its boundaries. A part that is far from the edges tends to
    move at each step, which would need a new plan each time. `old` is None if it is in memory.
    """
    scope: Scope = current()
    size, part = prod(shape), prod(view[0])
    if scope.flags & UNFUSED or (size < scope.min_kernel_size and device.name == "cpu"):
        return False
    if not _is_near_the_edges(view, shape):
        return False
    if 2 * part >= size:
        return True
    # Less of it is worth a pass over the rest only if that is still to come.
    base = None if old is None else behind_views(old)
    if base is None or base.op is LOAD:
        return False
    if base.op is COPY:
        return 4 * part >= size
    for _ in range(2 * len(shape)):  # one for each side
        if base.op is not UPDATE or 2 * prod(base.data.shape) >= size:
            return True
        base = base.args[0]
    return False


@lru_cache(maxsize=1024)
def _is_near_the_edges(view: View, shape: Shape) -> bool:
    if (found := as_box(view, shape)) is None:
        return False
    box = found[0]
    # A kernel is slow on some of the channels of an image, and each would touch all of its memory.
    if len(shape) > 1 and box.extents[-1] < shape[-1] <= CHANNELS and prod(shape) > 4096:
        return False
    return all(
        [-MARGIN <= edge + (edge < 0) <= MARGIN for ends in box.edges(shape) for edge in ends]
    )
