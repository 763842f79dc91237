"""Where the time goes: all of a block's wall time, by part and by the user's line."""

import json
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

from fuse.base.backend import Device
from fuse.base.counters import Stats, counters
from fuse.compiler.plans import Step
from fuse.tools import launches, probes, profile_report
from fuse.tools.kernel_facts import kernel_name
from fuse.tools.probes import (
    AT_ONCE,
    FALLBACKS,
    KERNELS,
    PLAIN,
    PROFILING,
    REPLAYED,
    REST,
    Line,
    Visit,
)
from fuse.tools.tables import Report, Table, place

SAMPLE_SECONDS = 0.002
# A trace leaves out shorter calls, and stops growing at this many.
SHORTEST_EVENT, MAX_EVENTS = 20e-6, 200_000


@dataclass
class KernelRecord:
    """One kernel on one device. `seconds` is running time, and leaves out compiling."""

    name: str
    key: str
    source: str
    device: str
    calls: int = 0
    seconds: float = 0.0
    bytes_moved: int = 0
    compile_seconds: float = 0.0  # compiling it or reading it from disk, and loading it
    compiles: int = 0
    disk_hits: int = 0
    plain_calls: int = 0  # those of `calls` that ran on the CPU's ready-made loops
    why_plain: str = ""  # the last time

    @property
    def memory_hits(self) -> int:
        """Calls that found the kernel already loaded."""
        return max(self.calls - self.plain_calls - self.compiles - self.disk_hits, 0)

    @property
    def gb_per_second(self) -> float:
        return self.bytes_moved / self.seconds / 1e9 if self.seconds else 0.0


@dataclass
class NumpyRecord:
    """Work that NumPy did."""

    name: str
    calls: int = 0
    seconds: float = 0.0


@dataclass
class LineRecord:
    """One line of the program. Pending work counts on the line that needed its result."""

    file: str
    number: int
    calls: int = 0  # into fuse
    parts: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    fallbacks: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    gpu_seconds: float = 0.0  # of its kernels, during which the host goes on
    uploads: int = 0
    downloads: int = 0
    waits: int = 0  # of the host for a GPU; a download is one too

    @property
    def seconds(self) -> float:
        """Without the profiler's own."""
        return sum(seconds for part, seconds in self.parts.items() if part != PROFILING)


class Profile(Report):
    """What ran inside a `with fuse.profile()` block."""

    def __init__(self) -> None:
        self.seconds = 0.0  # the block's wall time, once it has ended
        # These add up to `seconds`. They are of the thread that ran the block.
        self.parts = dict.fromkeys(profile_report.PARTS, 0.0)
        self.other_threads = dict.fromkeys(profile_report.PARTS, 0.0)
        self.small = NumpyRecord("at once, or replayed")
        self.devices: dict[str, str] = {}  # the description of each that ran a kernel
        self._lines: dict[Line, LineRecord] = {}
        self._kernels: dict[tuple[str, Device], KernelRecord] = {}
        self._fallbacks: dict[str, NumpyRecord] = {}
        self._events: list[tuple[Any, str, str, Line | None, float, float]] = []

    @property
    def kernels(self) -> list[KernelRecord]:
        """The kernels, slowest first."""
        return sorted(self._kernels.values(), key=lambda record: -record.seconds)

    @property
    def fallbacks(self) -> list[NumpyRecord]:
        """The functions that have no kernel, slowest first."""
        return sorted(self._fallbacks.values(), key=lambda record: -record.seconds)

    @property
    def lines(self) -> list[LineRecord]:
        """The program's lines, slowest first."""
        return sorted(self._lines.values(), key=lambda line: -max(line.seconds, line.gpu_seconds))

    @property
    def advice(self) -> str:
        """What would help most."""
        return profile_report.advice(self)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a timeline in the Trace Event format, which Perfetto and Chrome open."""
        tracks = {track: n for n, track in enumerate(dict.fromkeys(e[0] for e in self._events), 1)}
        events: list[dict[str, Any]] = []
        for track, n in tracks.items():
            name = track if isinstance(track, str) else f"thread {n}"
            events.append({"ph": "M", "name": "thread_name", "tid": n, "args": {"name": name}})
        for track, part, name, line, start, end in sorted(
            self._events, key=lambda e: (e[4], -e[5])
        ):
            span = {"ph": "X", "name": name, "cat": part, "tid": tracks[track]}
            span |= {"ts": round(start * 1e6, 3), "dur": round((end - start) * 1e6, 3)}
            events.append(span | {"args": {"part": part, "line": place(*line) if line else ""}})
        trace = {"traceEvents": [event | {"pid": 1} for event in events], "displayTimeUnit": "ms"}
        Path(path).write_text(json.dumps(trace), encoding="utf-8")

    def _parts(self) -> list[str | Table]:
        return profile_report.sections(self)


class _Recorder(probes.Listener):
    """Fills in a profile."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.visit = profile, probes.current_visit()
        self.start = perf_counter()
        self.sampled = ("", 0)  # the line of the last sample
        self.ended = threading.Event()
        self.traffic = counters.uploads, counters.downloads, counters.waits  # that lines have

    def line(self, line: Any) -> LineRecord:
        lines = self.profile._lines
        return lines.get(line) or lines.setdefault(line, LineRecord(*line))

    def event(self, track: Any, part: str, name: str, line: Any, start: float, end: float) -> None:
        if len(self.profile._events) < MAX_EVENTS:
            start, end = max(start - self.start, 0.0), end - self.start
            self.profile._events.append((track, part, name, line, start, end))

    def entered(
        self, visit: Visit, part: str, name: str, start: float, end: float, own: float, result: Any
    ) -> None:
        self.worked(visit, part, name, start, end, own).calls += 1

    def worked(
        self, visit: Visit, part: str, name: str, start: float, end: float, own: float
    ) -> Any:
        profile, line = self.profile, self.line(visit.line)
        line.parts[part] += own
        self.put_down_traffic(line)
        (profile.parts if visit is self.visit else profile.other_threads)[part] += own
        if part in (AT_ONCE, REPLAYED):
            profile.small.calls += 1
            profile.small.seconds += own
        elif part == FALLBACKS:
            record = profile._fallbacks.setdefault(name, NumpyRecord(name))
            record.calls += 1
            record.seconds += own
            line.fallbacks[name] += own
        if (end - start >= SHORTEST_EVENT and part != PROFILING) or part in (KERNELS, PLAIN):
            self.event(visit.thread, part, name, visit.line, start, end)
        return line

    def put_down_traffic(self, line: LineRecord) -> None:
        now = counters.uploads, counters.downloads, counters.waits
        if now != (before := self.traffic):
            self.traffic = now
            line.uploads += now[0] - before[0]
            line.downloads += now[1] - before[1]
            line.waits += now[2] - before[2]

    def downloading(self) -> None:
        launches.wait_for_launches()  # so that their time does not count as the copy's

    def delayed(self, visit: Visit, seconds: float) -> None:
        profile = self.profile
        (profile.parts if visit is self.visit else profile.other_threads)[PROFILING] += seconds

    def kernel(self, step: Step, device: Device) -> KernelRecord:
        code, kernels = step.unit.code, self.profile._kernels
        if (code.key, device) not in kernels:
            record = KernelRecord(kernel_name(step), code.key, code.source, device.name)
            kernels[code.key, device] = record
            if device.name not in self.profile.devices:
                self.profile.devices[device.name] = device.description
        return kernels[code.key, device]

    def compiled(self, step: Step, device: Device, seconds: float, counts: Stats) -> None:
        record = self.kernel(step, device)
        record.compile_seconds += seconds
        record.compiles += counts.compiles
        record.disk_hits += counts.disk_hits

    def ran(self, run: launches.Run) -> None:
        record = self.kernel(run.step, run.device)
        record.calls += 1
        record.seconds += run.seconds
        record.bytes_moved += run.bytes_moved
        if run.why_plain:
            record.plain_calls += 1
            record.why_plain = run.why_plain
        if record.device != "cpu":
            self.line(run.line).gpu_seconds += run.seconds
            end = run.start + run.seconds
            self.event(record.device, KERNELS, record.name, run.line, run.start, end)

    def outside(self) -> float:
        """The seconds so far that the block has spent outside fuse."""
        return perf_counter() - self.start - sum(self.profile.parts.values()) + self.rest

    @property
    def rest(self) -> float:
        return self.profile.parts[REST]

    def put_down(self, line: Line) -> None:
        """Give `line` the time outside fuse that no line has yet."""
        if (seconds := self.outside() - self.rest) > 0:
            self.line(line).parts[REST] += seconds
            self.profile.parts[REST] += seconds

    def sample(self) -> None:
        """No wrapper sees what happens between calls, so a thread looks now and then."""
        while not self.ended.wait(SAMPLE_SECONDS):
            frame = sys._current_frames().get(self.visit.thread)
            if frame is not None and self.visit.line is None:
                self.sampled = probes.line_of(frame)
                self.put_down(self.sampled)
            del frame  # it would keep the program's variables alive


@contextmanager
def profile() -> Iterator[Profile]:
    """Measure where the block's time goes, with the work that other threads give fuse meanwhile.

    Arrays are lazy, so only what is evaluated inside the block counts. A GPU's launches are timed
    by events, and the block ends by waiting for them.
    """
    recorder = _Recorder(result := Profile())
    sampler = threading.Thread(target=recorder.sample, name="fuse profile", daemon=True)
    recorder.sampled = probes.line_of(sys._getframe())
    with probes.listening(recorder), launches.watching(recorder):
        sampler.start()
        result.parts[PROFILING] += perf_counter() - recorder.start
        try:
            yield result
        finally:
            try:
                launches.wait_for_launches()
            finally:
                recorder.ended.set()
                ending = perf_counter()
                sampler.join()
                result.parts[PROFILING] += perf_counter() - ending
                recorder.put_down(recorder.sampled)
                result.seconds = perf_counter() - recorder.start
                recorder.event(recorder.visit.thread, REST, "the block", None, 0, perf_counter())
