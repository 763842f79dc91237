"""`python -m fuse run --compare`: a whole program under NumPy, and then under fuse."""

import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import FileIO
from time import perf_counter
from typing import IO, NamedTuple

from fuse.tools.agreement import Verdict, compare_text
from fuse.tools.tables import Report, Table, duration, number


@dataclass(repr=False)
class Race(Report):
    """One run with NumPy and one with fuse."""

    numpy_seconds: float
    fuse_seconds: float
    verdicts: list[Verdict]
    notes: list[str]

    @property
    def agrees(self) -> bool:
        return all(verdict.agrees for verdict in self.verdicts)

    def _parts(self) -> list[str | Table]:
        ratio = f"{number(self.numpy_seconds / self.fuse_seconds)}x"
        rows = [
            ["NumPy", duration(self.numpy_seconds), "1x"],
            ["fuse", duration(self.fuse_seconds), ratio],
        ]
        lines = [verdict.text for verdict in self.verdicts] + self.notes
        return [Table(["", "time", "vs NumPy"], rows), "\n".join(lines)]


class _Input:
    """Standard input, read once and given to each run. It may never end, so threads carry it."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []  # an empty one is the end
        self.changed = threading.Condition()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with suppress(OSError), FileIO(0, closefd=False) as source:
            while chunk := source.read(1 << 16):
                self._add(chunk)
        self._add(b"")

    def _add(self, chunk: bytes) -> None:
        with self.changed:
            self.chunks.append(chunk)
            self.changed.notify_all()

    def _chunk(self, place: int) -> bytes:
        with self.changed:
            self.changed.wait_for(lambda: place < len(self.chunks))
            return self.chunks[place]

    def feed(self, pipe: IO[bytes]) -> None:
        place = 0
        with suppress(OSError), pipe:  # the program need not read it all
            while chunk := self._chunk(place):
                pipe.write(chunk)
                pipe.flush()
                place += 1


class _Outcome(NamedTuple):
    seconds: float
    status: int
    output: bytes


def _timed(command: Sequence[str], given: _Input | None, echo: bool) -> _Outcome:
    start, output = perf_counter(), bytearray()
    stdin = subprocess.PIPE if given else None
    process = subprocess.Popen(command, bufsize=0, stdin=stdin, stdout=subprocess.PIPE)
    if given:
        threading.Thread(target=given.feed, args=(process.stdin,), daemon=True).start()
    assert process.stdout is not None
    with process.stdout:
        while chunk := process.stdout.read(1 << 16):
            output += chunk
            if echo:
                sys.stdout.buffer.write(chunk)
                sys.stdout.flush()
    status = process.wait()
    return _Outcome(perf_counter() - start, status, bytes(output))


def race(program: Sequence[str], options: Sequence[str]) -> int:
    """`program` is what would follow `python`, and `options` are those of the run under fuse.

    The exit status is the program's, or 1 if it succeeded but the two runs disagree.
    """
    given = None if sys.stdin is None or sys.stdin.isatty() else _Input()
    plain = _timed([sys.executable, *program], given, echo=False)
    ours = _timed([sys.executable, "-m", "fuse", "run", *options, *program], given, echo=True)
    got, want = (run.output.decode(errors="backslashreplace") for run in (ours, plain))
    verdicts = [compare_text(got, want)]
    if ours.status != plain.status:
        text = f"THE EXIT STATUS DIFFERS: {plain.status} with NumPy and {ours.status} with fuse."
        verdicts.append(Verdict(False, text))
    notes = ["Each time is one whole process, with its start-up and any wait for the compiler."]
    if options:
        notes.append("The time of fuse includes the profiler's own.")
    result = Race(plain.seconds, ours.seconds, verdicts, notes)
    print(f"\n{result}", file=sys.stderr)
    return (ours.status if ours.status >= 0 else 128 - ours.status) or int(not result.agrees)
