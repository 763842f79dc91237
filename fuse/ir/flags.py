"""Checks on a GPU, such as that of an index, whose outcome the host learns without asking for it.

A kernel that finds a fault sets a word in the host's own memory. Once the device is known to have
passed that kernel, the word's flag is *settled*. Until then, each buffer lists the flags of the
checks that its values depend on. Reading it waits for the device in any case, which settles them.

A write that depends on a failed check is skipped (`recording.guards`), so its array stays sound.
That gets a *notice* in place of the check's flag: one that only the first read raises.

All of this needs the engine's lock. `seal` and `tidy` must not come between the making of a flag
and the launch of its kernel.
"""

import ctypes
from collections import deque
from collections.abc import Iterable
from typing import Any, cast

from fuse.base.backend import Device, Gpu, Mark
from fuse.base.primitives import Fault
from fuse.base.traversal import post_order

MAX_FLAGS = 8  # of each kind on a buffer; more are merged into one
BATCH = 128  # flags that share one mark
PAGE_BYTES = 1 << 16

DEFERRED = (
    "A GPU is not waited for, so the cause is an earlier operation. Every array that was computed "
    "from its result raises this when it is read."
)
SKIPPED = (
    "A GPU is not waited for, so the cause is an earlier operation: a write, which was skipped. "
    "Its array kept its values, and can be read again."
)


class Flag:
    """One check, with its `word`; or else all of the checks in `sources`."""

    __slots__ = ("fault", "is_notice", "is_settled", "sources", "verdict", "word")

    def __init__(
        self, fault: Fault | None, word: int, sources: "tuple[Flag, ...]", is_notice: bool = False
    ) -> None:
        self.fault = fault  # once settled, None if nothing failed
        self.word = word
        self.sources = sources
        self.is_notice = is_notice
        self.is_settled = False
        self.verdict: Any = None  # its outcome in the device's memory, once a write has needed that

    @property
    def may_spoil(self) -> bool:
        """Whether values that depend on it may be wrong."""
        return not self.is_notice and (self.fault is not None or not self.is_settled)


class _Ledger:
    """One device's unsettled flags, oldest first, so that each comes after its sources."""

    def __init__(self, device: Gpu) -> None:
        self.device = device
        self.newest: list[Flag] = []
        self.sealed: deque[tuple[Mark, list[Flag]]] = deque()
        self.clear_words: list[int] = []
        self.last_merged = Flag(None, 0, ())

    def take_word(self) -> int:
        if not self.clear_words:
            page = self.device.allocate_mapped(PAGE_BYTES)
            ctypes.memset(page, 0, PAGE_BYTES)
            self.clear_words += range(page, page + PAGE_BYTES, 4)
        return self.clear_words.pop()

    def seal(self) -> None:
        if self.newest:
            self.sealed.append((self.device.mark(), self.newest))
            self.newest = []

    def settle_oldest(self) -> None:
        for flag in self.sealed[0][1]:
            if flag.is_settled:  # before a Ctrl-C
                continue
            if not flag.word:
                flag.fault = _first_fault(flag.sources)
            elif not ctypes.c_int32.from_address(flag.word).value:
                flag.fault = None
            # Other arrays may have these notices too, and must learn when one has been raised.
            unraised = tuple([each for each in flag.sources if each.is_notice and each.fault])
            flag.is_settled, flag.sources, flag.verdict = True, unraised, None
            if flag.word and not flag.fault:  # one that is set stays so, for kernels yet to read it
                self.clear_words.append(flag.word)
        self.sealed.popleft()


_ledgers: dict[Device, _Ledger] = {}


def _ledger(device: Device) -> _Ledger:
    if device not in _ledgers:
        _ledgers[device] = _Ledger(cast(Gpu, device))
    return _ledgers[device]


def _first_fault(flags: Iterable[Flag]) -> Fault | None:
    return next((flag.fault for flag in flags if flag.fault), None)


def new_flag(device: Device, fault: Fault) -> tuple[Flag, int]:
    """A clear flag, and the address at which a kernel sets it."""
    ledger = _ledger(device)
    ledger.newest.append(flag := Flag(fault, ledger.take_word(), ()))
    return flag, flag.word


def fault_at(device: Device, word: int) -> Fault:
    """What a word stands for, between the making of its flag and the launch of its kernel."""
    return next(f.fault for f in reversed(_ledger(device).newest) if f.word == word and f.fault)


def joined(device: Device, flags: Iterable[Flag]) -> tuple[Flag, ...]:
    """A few flags that fail if any of these does."""
    kept = tuple([flag for flag in dict.fromkeys(flags) if flag.fault or not flag.is_settled])
    if len(kept) <= MAX_FLAGS:
        return kept
    few: list[Flag] = []
    for is_notice in (False, True):
        alike = tuple([flag for flag in kept if flag.is_notice == is_notice])
        few += alike if len(alike) <= MAX_FLAGS else [merged(device, alike)]
    return tuple(few)


def merged(device: Device, flags: tuple[Flag, ...]) -> Flag:
    """One flag for several of one kind."""
    ledger = _ledger(device)
    if ledger.last_merged.sources != flags:
        ledger.newest.append(flag := Flag(None, 0, flags, flags[0].is_notice))
        ledger.last_merged = flag
    return ledger.last_merged


def notices_in(flags: tuple[Flag, ...]) -> tuple[Flag, ...]:
    return tuple([flag for flag in flags if flag.is_notice])


def as_notices(device: Device, flags: tuple[Flag, ...]) -> tuple[Flag, ...]:
    """For an array whose write is skipped if one of these checks fails."""
    if checks := tuple([flag for flag in flags if flag.may_spoil]):
        _ledger(device).newest.append(notice := Flag(None, 0, checks, is_notice=True))
        flags = (*flags, notice)
    return notices_in(flags)


def seal(device: Device) -> None:
    """Let the next wait for the device settle the flags so far."""
    _ledger(device).seal()


def tidy(device: Device) -> None:
    """Now and then settle what the device has passed, so that a long loop gathers nothing."""
    ledger = _ledger(device)
    if len(ledger.newest) >= BATCH:
        ledger.seal()
        while ledger.sealed and ledger.sealed[0][0].is_passed():
            ledger.settle_oldest()


def raise_faults(device: Device, flags: tuple[Flag, ...]) -> None:
    """Raise the first fault among `flags`. This waits, unless a wait has come since `seal`."""
    ledger = _ledger(device)
    unsettled = {flag for flag in flags if not flag.is_settled}
    if not unsettled.isdisjoint(ledger.newest):
        ledger.seal()
    needed = [mark for mark, batch in ledger.sealed if not unsettled.isdisjoint(batch)]
    if needed:
        needed[-1].wait()
    while not all([flag.is_settled for flag in unsettled]):
        ledger.settle_oldest()
    if fault := _first_fault([flag for flag in flags if not flag.is_notice]):
        _raise(fault, DEFERRED)
    notices = post_order(flags, lambda flag: flag.sources)
    fault = _first_fault([notice for notice in notices if not notice.sources])
    for notice in notices:
        notice.fault, notice.sources = None, ()
    if fault:
        _raise(fault, SKIPPED)


def _raise(fault: Fault, note: str) -> None:
    error = fault.kind(fault.message)
    error.add_note(note)
    raise error
