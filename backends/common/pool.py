"""Reuse of device memory. Fresh memory costs a driver call, or a page fault for every page."""

import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakSet

MIN_BYTES = 512
MAX_IDLE_BLOCKS = 1024


def size_class(nbytes: int) -> int:
    """`nbytes` rounded up to one of eight sizes for each power of two."""
    if nbytes <= MIN_BYTES:
        return MIN_BYTES
    step = 1 << (nbytes.bit_length() - 4)
    return (nbytes + step - 1) & -step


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


class Pool:
    """Keeps up to `limit` bytes of unused blocks, and frees the longest unused first.

    `allocate(size)` gives an address or raises MemoryError; `free(address, size)` undoes it.
    """

    def __init__(
        self, allocate: Callable[[int], int], free: Callable[[int, int], None], limit: int
    ) -> None:
        self._allocate, self._free, self.limit = allocate, free, limit
        self._start_empty()
        _pools.add(self)

    def _start_empty(self) -> None:
        self.idle_bytes = 0
        self._idle: dict[int, int] = {}  # address to size, oldest first
        self._by_size: dict[int, list[int]] = {}
        self._returned: deque[tuple[int, int]] = deque()
        self._lock = threading.Lock()

    def take(self, nbytes: int) -> Block:
        size = size_class(nbytes)
        with self._lock:
            if self._returned:
                self._settle(self.limit)
            if spare := self._by_size.get(size):
                pointer = spare.pop()
                self.idle_bytes -= self._idle.pop(pointer)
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
        # The garbage collector can call this while its own thread holds the lock, so never wait:
        # the block stays queued for the next call.
        self._returned.append((pointer, size))
        if not self._lock.locked():
            with self._lock:
                self._settle(self.limit)

    def release(self, keep: int = 0) -> None:
        """Free unused blocks, until they hold `keep` bytes at most."""
        with self._lock:
            self._settle(min(keep, self.limit))

    def _settle(self, limit: int) -> None:
        while self._returned:
            pointer, size = self._returned.popleft()
            if size > limit:
                self._free(pointer, size)
                continue
            self._idle[pointer] = size
            self.idle_bytes += size
            self._by_size.setdefault(size, []).append(pointer)
        while self._idle and (self.idle_bytes > limit or len(self._idle) > MAX_IDLE_BLOCKS):
            pointer, size = next(iter(self._idle.items()))
            if pointer in (spare := self._by_size.get(size, [])):
                spare.remove(pointer)
            self.idle_bytes -= self._idle.pop(pointer)
            self._free(pointer, size)


_pools: WeakSet[Pool] = WeakSet()


def _after_fork() -> None:
    for pool in _pools:
        if pool._lock.locked():  # by a thread that the child lacks, halfway through a change
            pool._start_empty()


os.register_at_fork(after_in_child=_after_fork)
