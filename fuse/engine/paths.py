"""Which path a piece of work takes. No choice here depends on timing or on what a cache holds.

at once     NumPy's own call, when the user makes it: `runs_at_once`
replayed    a recorded graph, one NumPy call for each node: `why_replayed`
kernels     the rest. The CPU backend runs them plain or compiled, with the same bits
"""

from fuse.base.backend import Device
from fuse.base.settings import current
from fuse.engine.costs import CACHE_BYTES, STORE
from fuse.engine.program import Program

SMALL = "every step is below min_kernel_size"
MOVES = "it only selects, or moves data that fits in the cache"


def runs_at_once(size: int, cost: int, copied: int) -> bool:
    """For a call whose operands are in host memory. `recording.at_once` has a short cut to it.

    NumPy would spend `cost` on each of `size` elements. Recording would first copy `copied`, which
    another library can reach.
    """
    limit = current().at_once
    return size < limit or (0 < limit <= copied and size * cost < copied * STORE)


def numpy_may_help(device: Device) -> bool:
    """Whether NumPy may move data where it is the quicker. `min_kernel_size=0` forbids that."""
    return device.name == "cpu" and current().min_kernel_size > 0


def is_small(size: int, device: Device) -> bool:
    return device.name == "cpu" and size < current().min_kernel_size


def why_replayed(program: Program, device: Device) -> str | None:
    if is_small(program.size, device):
        return SMALL
    only_moves = is_small(program.computed, device) and program.moved < CACHE_BYTES
    if only_moves or (program.is_selection and numpy_may_help(device)):
        return MOVES
    return None
