"""A GPU's memory, which other libraries need too.

Freeing it makes the caller wait for the device. So a dropped block only joins the pool, and a
thread of its own frees those that stay unused. The program's thread frees only when an allocation
fails, or when it asks to.
"""

import atexit
import os
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from fuse.base.counters import counters
from fuse.base.errors import DeviceError

from ..common.pool import Pool
from .driver import Process
from .progress import Mark

if TYPE_CHECKING:
    from .device import GpuDevice

TICK = 0.1  # seconds between the thread's rounds
PATIENCE = 1.0  # seconds for which a block may lie unused, after the last kernel that used it


class DevicePool(Pool):
    def __init__(self, device: "GpuDevice") -> None:
        super().__init__(self._grow, self._shrink, limit=sys.maxsize, max_blocks=sys.maxsize)
        self._device = device
        self._strays: deque[object] = deque()
        self._ages: deque[tuple[int, Mark]] = deque()  # the pool's clock at places in the stream
        self._tidying = threading.RLock()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="fuse memory", daemon=True)
        self._thread.start()
        atexit.register(self._stop)
        os.register_at_fork(after_in_child=self._idle.clear)  # so that allocating raises there

    def _grow(self, size: int) -> int:
        if size > sys.maxsize:
            raise MemoryError
        with self._device._current() as call:
            return int(call("allocate", size))

    def _shrink(self, pointer: int, size: int) -> None:
        with self._device._current() as call:
            call("free", pointer)

    def hold_for_all_streams(self, owner: object) -> None:
        """Keep memory from the pool until every stream has done the work that it has now."""
        self._strays.append(owner)

    def release(self, keep: int = 0) -> int:
        """Free every unused block, which takes a wait."""
        self._device.synchronize()  # which ends loans, and so may bring more blocks back
        with self._tidying:  # the thread may be halfway through freeing a block
            counters.waits += self._release_strays()
            clock = self.clock
        progress = self._device.progress
        progress.reach(progress.mark())  # for what other threads have launched meanwhile
        return self.release_older(clock)

    def _release_strays(self) -> bool:
        """Whether there were any, and so a wait."""
        if count := len(self._strays):
            with self._device._current() as call:
                call("wait_device")
            for _ in range(count):
                self._strays.popleft()
        return bool(count)

    def _watch(self) -> None:
        with suppress(DeviceError), self._device._current():
            self._device.driver.ignore_captures()
        while not self._ended.wait(TICK):
            with suppress(DeviceError, MemoryError):  # a fault shows in the program's next call
                self._tidy()

    def _tidy(self) -> None:
        progress, ages = self._device.progress, self._ages
        with self._tidying:
            self._release_strays()
        progress.poll()
        if not self.idle_bytes:
            ages.clear()
            return
        if not ages or ages[-1][0] != self.clock:
            ages.append((self.clock, progress.mark()))
        if ages[0][1].passed_at is None:
            return
        with self._device._current():
            is_tight = self.idle_bytes > self._device.driver.free_bytes()
        latest = time.monotonic() - (TICK if is_tight else PATIENCE)
        while ages and (passed_at := ages[0][1].passed_at) is not None and passed_at <= latest:
            with self._tidying:
                self.release_older(ages.popleft()[0])

    def _stop(self) -> None:
        """The driver shuts down at exit, and must not be called meanwhile."""
        if not Process.forked:
            self._ended.set()
            self._thread.join(timeout=5)
