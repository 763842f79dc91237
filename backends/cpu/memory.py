"""Host memory for the pool."""

import _thread
import ctypes
import mmap
import os
import time
from contextlib import suppress
from itertools import cycle
from sys import is_finalizing

import numpy as np

from ..common.pool import Pool

ALIGNMENT = 64
MAPPED_BYTES = 1 << 18
HUGE_PAGE = 1 << 21
SPARE_BYTES = 48 << 20  # may always lie unused
HEAP_BYTES = 16 << 20  # the largest of NumPy's own arrays that the C library is taught to recycle
WATCH_INTERVAL = 0.01  # seconds, in which a process can touch some tens of megabytes
PATIENCE = 5.0  # seconds after the last large block came back, when all but the spare ones go

# Arrays that start at the same place in a page, huge or not, compete for the same sets of each
# cache when a kernel walks them together.
_staggers = cycle(range(0, 16 * 5376, 5376))
_owners: dict[int, object] = {}


class HostPool(Pool):
    """A pool whose unused blocks add little to the most memory that its process needs at once.

    They make way for new blocks, and also for memory that NumPy or any other library allocates.
    Only the system knows of that, so a thread watches it while there is much to give back.
    """

    def __init__(self) -> None:
        physical = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
        super().__init__(self._grow, self._shrink, min(physical // 8, 4 << 30))
        self.spare = SPARE_BYTES
        self._held: dict[int, int] = {}  # the size at each address, in use or not
        self._peak_used = 0  # by blocks
        self._peak_needed = 0  # by the whole process, less unused blocks
        self._watching = _thread.allocate_lock()
        self._watch_until = 0.0

    def _grow(self, size: int) -> int:
        pointer = _allocate(size)  # which costs no memory until it is written
        if size >= MAPPED_BYTES:
            self._held[pointer] = size
            used = sum(self._held.copy().values()) - self.idle_bytes
            self._peak_used = max(self._peak_used, used)
            self.release(_room(self._peak_used, used))
        return pointer

    def _shrink(self, pointer: int, size: int) -> None:
        self._held.pop(pointer, None)
        del _owners[pointer]

    def note_surplus(self, size: int) -> None:
        if size < MAPPED_BYTES or is_finalizing():
            return
        self._watch_until = time.monotonic() + PATIENCE
        if self._watching.acquire(blocking=False):
            self._measure()  # while this block still counts as needed
            try:  # `threading` takes locks, which the garbage collector may have interrupted
                _thread.start_new_thread(self._watch, ())
            except RuntimeError:  # no thread can start while Python shuts down
                self._watching.release()

    def _measure(self) -> int:
        needed = _resident_bytes() - self.idle_bytes
        self._peak_needed = max(self._peak_needed, self._peak_used, needed)
        return needed

    def _watch(self) -> None:
        try:
            while time.monotonic() < self._watch_until:
                time.sleep(WATCH_INTERVAL)
                needed = self._measure()
                if self.idle_bytes > (room := _room(self._peak_needed, needed)):
                    self.release(room)
            self.release(SPARE_BYTES)
        finally:
            self._watching.release()

    def stop_watching(self) -> None:
        """Before a fork, which Python warns about if it sees other threads."""
        if self._watching.locked():
            self._watch_until = 0.0
            if self._watching.acquire(timeout=1):
                self._watching.release()
            time.sleep(0.001)  # the thread has a few steps left to take


def warm_the_heap() -> None:
    """Let NumPy's temporaries use the same pages again, as they would without fuse.

    glibc hands freed memory back to the system until it has seen a large block freed. Fusion
    removes just those, so each modest array would fault in new pages. This one is never touched.
    """
    np.empty(HEAP_BYTES, np.uint8)


def _room(peak: int, needed: int) -> int:
    """How much may lie unused beside what is needed now."""
    return peak + peak // 8 + SPARE_BYTES - needed


def _resident_bytes() -> int:
    """Zero where the system does not say."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            return int(file.read(100).split()[1]) * mmap.PAGESIZE
    except OSError:
        return 0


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
