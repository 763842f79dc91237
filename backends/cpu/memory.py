"""Host memory for the pool."""

import ctypes
import mmap
import os
from contextlib import suppress
from itertools import cycle

from ..common.pool import Pool

ALIGNMENT = 64
MAPPED_BYTES = 1 << 18
HUGE_PAGE = 1 << 21

# Arrays that start at the same place in a page, huge or not, compete for the same sets of each
# cache when a kernel walks them together.
_staggers = cycle(range(0, 16 * 5376, 5376))
_owners: dict[int, object] = {}


def host_pool() -> Pool:
    physical = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    return Pool(_allocate, _free, min(physical // 8, 4 << 30))


def _allocate(size: int) -> int:
    owner: bytearray | mmap.mmap
    if size < MAPPED_BYTES:
        alignment, stagger = ALIGNMENT, 0
        owner = bytearray(size + alignment)
    else:
        huge = size >= 2 * HUGE_PAGE
        alignment, stagger = HUGE_PAGE if huge else ALIGNMENT, next(_staggers)
        try:
            # Private, or a forked child would write to its parent's arrays.
            owner = mmap.mmap(-1, size + alignment + stagger, flags=mmap.MAP_PRIVATE)
        except (OSError, OverflowError) as error:
            raise MemoryError from error
        if huge:
            with suppress(OSError, AttributeError):
                owner.madvise(mmap.MADV_HUGEPAGE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(owner))
    pointer = start + -start % alignment + stagger
    _owners[pointer] = owner
    return pointer


def _free(pointer: int, size: int) -> None:
    del _owners[pointer]
