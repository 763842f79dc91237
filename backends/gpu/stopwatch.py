"""Timing launches on a GPU by events, so that the host need not wait for each."""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .device import GpuDevice

# Past this many the oldest is read. A driver's own queue is shorter, so that one has ended.
MAX_PENDING = 4096


class Stopwatch:
    def __init__(self, device: "GpuDevice") -> None:
        self._device = device
        self._pending: deque[tuple[Any, Any, Callable[[float, float], None]]] = deque()
        self._origin = self._mark()

    def _mark(self) -> Any:
        with self._device._current() as call:
            event = call("create_event", 0)
            call("record", event, self._device._stream)
        return event

    def time(self, work: Callable[[], object], report: Callable[[float, float], None]) -> None:
        start = self._mark()
        try:
            work()
        finally:
            self._pending.append((start, self._mark(), report))
        if len(self._pending) > MAX_PENDING:
            self._read_oldest()

    def _read_oldest(self) -> None:
        start, end, report = self._pending.popleft()
        with self._device._current() as call:
            call("wait_event", end)
            offset = float(call("milliseconds", self._origin, start))
            length = float(call("milliseconds", start, end))
            call("destroy_event", start)
            call("destroy_event", end)
        report(offset / 1000, length / 1000)

    def read(self) -> None:
        while self._pending:
            self._read_oldest()

    def close(self) -> None:
        self.read()
        with self._device._current() as call:
            call("destroy_event", self._origin)
