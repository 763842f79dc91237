"""Copies between the host and a GPU, through pinned memory, which the device reads in its own time.

Each copy takes the next bytes of a chunk, and a chunk is used again once the device is done with
it. So an upload waits only when the device is `MAX_CHUNKS` behind.
"""

import ctypes
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .progress import Mark

if TYPE_CHECKING:
    from .device import GpuDevice

CHUNK_BYTES = 4 << 20
MAX_CHUNKS = 16
ALIGNMENT = 256


class Staging:
    """All of this needs the device's lock, and the device to be current."""

    def __init__(self, device: "GpuDevice") -> None:
        self._call, self._stream, self._progress = (
            device.driver.call,
            device._stream,
            device.progress,
        )
        self._chunk, self._used = 0, CHUNK_BYTES
        self._full: deque[tuple[int, Mark]] = deque()

    def upload(self, pointer: int, address: int, nbytes: int) -> None:
        for start, size in _pieces(nbytes):
            staged = self._take(size)
            ctypes.memmove(staged, address + start, size)
            self._call("to_device", pointer + start, staged, size, self._stream)

    def download(self, address: int, pointer: int, nbytes: int) -> None:
        """The host empties one piece while the device fills the next."""

        def collect(start: int, size: int, staged: int, filled: Mark) -> None:
            self._progress.reach(filled)
            ctypes.memmove(address + start, staged, size)

        pending = None
        for start, size in _pieces(nbytes):
            staged = self._take(size)
            self._call("to_host", staged, pointer + start, size, self._stream)
            piece = start, size, staged, self._progress.mark()
            if pending:
                collect(*pending)
            pending = piece
        if pending:
            collect(*pending)

    def release(self) -> None:
        """Free the chunks that the device is done with."""
        while self._full and self._full[0][1].is_passed():
            self._call("free_pinned", self._full.popleft()[0])

    def _take(self, size: int) -> int:
        if self._used + size > CHUNK_BYTES:
            self._turn()
        start = self._used
        self._used += size + -size % ALIGNMENT
        return self._chunk + start

    def _turn(self) -> None:
        """The chunk that is left is never the next one, as a download has yet to empty it."""
        full, left = self._full, (self._chunk, self._progress.mark())
        if full and (full[0][1].is_passed() or len(full) + 1 >= MAX_CHUNKS):
            full[0][1].wait()
            chunk = full.popleft()[0]
        else:
            chunk = int(self._call("allocate_pinned", CHUNK_BYTES, 0))
        self._chunk, self._used = chunk, 0
        if left[0]:
            full.append(left)


def _pieces(nbytes: int) -> Iterator[tuple[int, int]]:
    for start in range(0, nbytes, CHUNK_BYTES):
        yield start, min(CHUNK_BYTES, nbytes - start)
