"""What earlier processes learned: which kernels are hot, and how long a compile takes here.

It lets a short script that is run again and again earn its kernels. It is one entry of the disk
cache, and no result depends on it.
"""

import struct
from contextlib import suppress
from functools import cache

from ..common import cache as disk

FIRST_PACE = 0.15  # seconds for each unit of effort, until a compile has been timed
LEAST_SECONDS = 0.0005  # a kernel that has run for less is not remembered
MAX_RECORDS = 2048

_KEY = ["history"]
_PACE = struct.Struct("=d")
_ROW = struct.Struct("=16sdq")


class Record:
    """Of a library that is not compiled yet."""

    __slots__ = ("abandoned", "seconds")

    def __init__(self, seconds: float = 0.0, abandoned: int = 0) -> None:
        self.seconds = seconds  # spent on the plain path in its place
        self.abandoned = abandoned  # processes that exited while it was being compiled


class _History:
    def __init__(self, pace: float, rows: dict[bytes, tuple[float, int]]) -> None:
        self.pace = pace
        self.rows = rows  # oldest first


_records: dict[bytes, Record] = {}  # those that this process has asked for


def _read() -> _History:
    data = disk.lookup(_KEY, count=False) or _PACE.pack(FIRST_PACE)
    rows = {row[0]: row[1:] for row in _ROW.iter_unpack(data[_PACE.size :])}
    return _History(_PACE.unpack_from(data)[0], rows)


_earlier = cache(_read)


def record(entry: str) -> Record:
    """The record for a name in the disk cache."""
    name = bytes.fromhex(entry[:32])
    if (found := _records.get(name)) is None:
        found = _records[name] = Record(*_earlier().rows.get(name, ()))
        if len(_records) > MAX_RECORDS:
            _records.pop(next(iter(_records.copy())), None)
    return found


def compile_seconds(effort: float) -> float:
    return effort * _earlier().pace


def note_compile(effort: float, seconds: float) -> None:
    # A compile at low priority is often held up, so the pace falls more readily than it rises.
    history = _earlier()
    history.pace = min(max(seconds / effort, history.pace / 2), 1.25 * history.pace)


def save() -> None:
    mine = {
        name: r for name, r in _records.copy().items() if r.seconds >= LEAST_SECONDS or r.abandoned
    }
    if not mine:
        return
    rows = _read().rows  # other processes may have added theirs
    for name, each in mine.items():
        rows.pop(name, None)
        rows[name] = each.seconds, each.abandoned
    packed = [_ROW.pack(name, *row) for name, row in rows.items()][-MAX_RECORDS:]
    with suppress(OSError):
        disk.store(_KEY, _PACE.pack(_earlier().pace) + b"".join(packed))
