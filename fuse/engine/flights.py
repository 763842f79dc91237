# cython: annotation_typing=False, auto_pickle=False
"""Kernels that run without the engine's lock, so that other threads can run theirs meanwhile.

They write only to new memory. A thread that would write to what they read waits for them first.
The main thread keeps the lock, since Ctrl-C could come while it was taking that back.
"""

import os
import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager

from fuse.ir.graph import LOCK
from fuse.ir.storage import Buffer

_flights: "list[tuple[Container[Buffer], threading.RLock]]" = []
_main = threading.main_thread().ident


def is_main_thread() -> bool:
    return threading.get_ident() == _main


@contextmanager
def unlocked(reads: Container[Buffer]) -> Iterator[None]:
    """Let go of the lock, unless a caller holds it too."""
    running = threading.RLock()
    _flights.append(flight := (reads, running))
    try:
        with running:
            LOCK.release()
            yield
    finally:
        LOCK.acquire()
        _flights.remove(flight)


def is_being_read(buffer: Buffer) -> bool:
    return bool(_flights) and any([buffer in reads for reads, _ in _flights])


def wait_for_readers(buffer: Buffer) -> None:
    """Needs the lock, so that no new ones start."""
    for reads, running in _flights:
        if buffer in reads:
            with running:
                pass


def _after_fork() -> None:
    global _main
    _main = threading.get_ident()
    _flights.clear()


os.register_at_fork(after_in_child=_after_fork)
