"""How far a GPU has got through its stream, learnt from events and without waiting for it."""

import time
from collections import deque
from typing import TYPE_CHECKING, Any

from fuse.base.counters import counters

from .driver import UNTIMED_EVENT

if TYPE_CHECKING:
    from .device import GpuDevice


class Mark:
    """A place in the stream. It keeps `held` alive until the device is known to have passed it."""

    __slots__ = ("_progress", "event", "held", "passed_at")

    def __init__(self, progress: "Progress", event: Any, held: list[tuple[object, int]]) -> None:
        self._progress, self.event, self.held = progress, event, held
        self.passed_at: float | None = None  # when that was learnt

    def is_passed(self) -> bool:
        if self.passed_at is None:
            self._progress.poll()
        return self.passed_at is not None

    def wait(self) -> None:
        if self.passed_at is None:
            counters.waits += 1
            self._progress.reach(self)


class Progress:
    """The marks that the device has yet to pass, oldest first."""

    def __init__(self, device: "GpuDevice") -> None:
        self._device = device
        self._spare_events: list[Any] = []
        self._marks: deque[Mark] = deque()
        self._unmarked: deque[tuple[object, int]] = deque()  # what the next mark will hold
        self._held_bytes = 0

    def hold(self, owner: object, nbytes: int) -> None:
        """Keep memory alive until the work so far is done. This takes no lock, for finalisers."""
        self._unmarked.append((owner, nbytes))

    def mark(self) -> Mark:
        """The end of the work given so far."""
        with self._device._current() as call, self._device._lock:
            spare, count = self._spare_events, len(self._unmarked)
            event = spare.pop() if spare else call("create_event", UNTIMED_EVENT)
            call("record", event, self._device._stream)
            mark = Mark(self, event, [self._unmarked.popleft() for _ in range(count)])
            self._marks.append(mark)
            self._held_bytes += sum([nbytes for _, nbytes in mark.held])
            return mark

    def poll(self) -> None:
        """Let go of what the device is done with."""
        if self._unmarked:
            self.mark()
        if self._marks:
            with self._device._current(), self._device._lock:
                while self._marks and self._device.driver.is_done(self._marks[0].event):
                    self._pass(self._marks[0])

    def limit_held(self, most_bytes: int) -> None:
        """Wait if the host has run so far ahead that too much is held."""
        self.poll()
        with self._device._lock:
            while self._held_bytes > most_bytes and self._marks:
                next((mark for mark in self._marks if mark.held), self._marks[-1]).wait()

    def reach(self, mark: Mark) -> None:
        """Wait for a mark. The caller counts that."""
        with self._device._current() as call:
            # If another thread has used the event again, this only waits for longer.
            call("wait_event", mark.event)
            with self._device._lock:
                self._pass(mark)

    def _pass(self, last: Mark) -> None:
        now = time.monotonic()
        # After a Ctrl-C, a mark that is known to be passed may still be listed.
        while last.passed_at is None or (self._marks and self._marks[0] is last):
            mark = self._marks[0]
            mark.passed_at = now
            self._marks.popleft()
            self._held_bytes -= sum([nbytes for _, nbytes in mark.held])
            self._spare_events.append(mark.event)
            mark.held.clear()  # last, since this may run another library's code
