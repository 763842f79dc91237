# cython: annotation_typing=False, auto_pickle=False
"""Reuse of device memory. Fresh memory costs a driver call, or a page fault for every page."""

from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython

MIN_BYTES = 512
MAX_IDLE_BLOCKS = 1024


def size_class(nbytes: int) -> int:
    """`nbytes` rounded up to one of eight sizes for each power of two."""
    if nbytes <= MIN_BYTES:
        return MIN_BYTES
    step = 1 << (nbytes.bit_length() - 4)
    return (nbytes + step - 1) & -step


@cython.no_gc
@cython.freelist(64)
@cython.cclass
class Block:
    """Memory that returns to its pool with the last reference."""

    __slots__ = ("__weakref__", "_pool", "pointer", "size")

    def __init__(self, pool: "Pool", pointer: int, size: int) -> None:
        self.pointer = pointer
        self.size = size
        self._pool = pool

    def __del__(self) -> None:
        try:
            pool = self._pool
        except AttributeError:  # Ctrl-C came during __init__
            return
        pool.give(self.pointer, self.size)


@cython.cclass
class Pool:
    """Keeps up to `limit` bytes of unused blocks, and frees the longest unused first.

    `allocate(size)` gives an address or raises MemoryError; `free(address, size)` undoes it.

    The garbage collector can give a block back in the middle of any call, so there is no lock. A
    block belongs to whoever takes it off its queue, which is one step.
    """

    def __init__(
        self,
        allocate: Callable[[int], int],
        free: Callable[[int, int], None],
        limit: int,
        max_blocks: int = MAX_IDLE_BLOCKS,
    ) -> None:
        self._allocate, self._free = allocate, free
        self.limit, self.max_blocks = limit, max_blocks
        self.idle_bytes = self.idle_blocks = 0
        self.spare = limit  # past this many unused bytes, `note_surplus` is called
        self.clock = 0  # how many blocks have come back so far
        # For each size: the clock when a block came back, and its address. The oldest are first.
        self._idle: dict[int, deque[tuple[int, int]]] = defaultdict(deque)

    def take(self, nbytes: int) -> Block:
        size = size_class(nbytes)
        try:
            pointer = self._idle[size].pop()[1]
        except IndexError:
            pass
        else:
            self.idle_bytes -= size
            self.idle_blocks -= 1
            return Block(self, pointer, size)
        with suppress(MemoryError):
            return Block(self, self._allocate(size), size)
        self.release()
        try:
            return Block(self, self._allocate(size), size)
        except MemoryError as error:
            raise MemoryError(
                f"Unable to allocate {nbytes} bytes ({nbytes / 2**30:.3g} GiB). "
                "Delete arrays that are no longer needed, or work on smaller pieces."
            ) from error

    def give(self, pointer: int, size: int) -> None:
        if size > self.limit:
            self._free(pointer, size)
            return
        if self.idle_bytes + size > self.spare:
            self.note_surplus(size)
        self.clock += 1
        self.idle_bytes += size
        self.idle_blocks += 1
        self._idle[size].append((self.clock, pointer))
        if self.idle_bytes > self.limit or self.idle_blocks > self.max_blocks:
            self.release(self.limit)

    def note_surplus(self, size: int) -> None:
        """A block is about to come back."""

    def release(self, keep: int = 0) -> int:
        """Free unused blocks, until they hold `keep` bytes at most. Gives the bytes freed."""
        freed = 0
        while self.idle_bytes > keep or self.idle_blocks > self.max_blocks:
            oldest = []
            for size, blocks in self._idle.copy().items():
                if blocks:
                    with suppress(IndexError):
                        oldest.append((blocks[0][0], size))
            if not oldest:
                break
            clock, size = min(oldest)
            freed += self._free_older(size, clock)
        return freed

    def release_older(self, clock: int) -> int:
        """Free the blocks that have lain unused since `self.clock` had this value."""
        return sum([self._free_older(size, clock) for size in self._idle.copy()])

    def _free_older(self, size: int, clock: int) -> int:
        blocks, freed = self._idle[size], 0
        while True:
            try:
                oldest = blocks.popleft()
            except IndexError:
                return freed
            if oldest[0] > clock:
                blocks.appendleft(oldest)
                return freed
            self.idle_bytes -= size
            self.idle_blocks -= 1
            self._free(oldest[1], size)
            freed += size
