"""Timing each kernel for the profiles that are open: its compile, its path and its run."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from time import perf_counter
from typing import Any, NamedTuple, Protocol, cast

from fuse.base.backend import CpuBackend, Device, Launcher, load_backend
from fuse.base.counters import Stats, stats
from fuse.capturing.stand_in import StandIn
from fuse.compiler.plans import Step
from fuse.engine import program
from fuse.engine.interpreter import Interpreter
from fuse.ir.tracing import Trace
from fuse.tools.kernel_facts import bytes_moved, kernel_name
from fuse.tools.probes import (
    COMPILING,
    KERNELS,
    OVERHEAD,
    PLAIN,
    PROFILING,
    REPLAYED,
    Line,
    current_visit,
    timed,
)

MAX_KNOWN = 1024


class Run(NamedTuple):
    """One launch. A GPU's is known only some time after it was made."""

    step: Step
    device: Device
    line: Line | None
    start: float
    seconds: float
    bytes_moved: int
    why_plain: str


class Watcher(Protocol):
    def compiled(self, step: Step, device: Device, seconds: float, counts: Stats) -> None: ...

    def ran(self, run: Run) -> None: ...


class _Timer:
    """The engine's `Profiler`. It measures once, for every watcher."""

    def __init__(self) -> None:
        self.watchers: tuple[Watcher, ...] = ()
        self.lock = threading.RLock()
        self.stopwatches: dict[Device, tuple[Any, float]] = {}  # each with its origin
        self.compiled: set[Step] = set()  # on the CPU, where no kernel goes back to the plain path

    def note_compiles(self, step: Step, device: Device, before: Stats, seconds: float) -> bool:
        """Put `seconds` down to a kernel, if anything was compiled or read since `before`."""
        after = stats()
        compiles, disk_hits = after.compiles - before.compiles, after.disk_hits - before.disk_hits
        for watcher in self.watchers if compiles or disk_hits else ():
            watcher.compiled(step, device, seconds, Stats(compiles=compiles, disk_hits=disk_hits))
        return bool(compiles or disk_hits)

    def prepare(self, step: Step, device: Device, make: Callable[[], Launcher]) -> Launcher:
        before, start = stats(), perf_counter()
        made = timed(COMPILING, kernel_name(step), make)
        self.note_compiles(step, device, before, perf_counter() - start)
        return cast(Launcher, made)

    def launcher(self, step: Step, device: Device, plain: Launcher) -> Launcher:
        if isinstance(device, StandIn):  # nothing runs until the replay
            return plain
        launch = self.on_cpu if device.name == "cpu" else self.on_gpu
        return partial(timed, PROFILING, "", launch, step, device, plain)

    def interpret(self, interpreter: Interpreter, walk: Trace) -> list[Any]:
        return cast(list[Any], timed(REPLAYED, "an expression", interpreter.run, walk))

    def why_plain(self, step: Step) -> str:
        if step in self.compiled:
            return ""
        path, why = cast(CpuBackend, load_backend("cpu")).path_of(step.unit.code, step.problem)
        if path == "plain":
            return why
        if len(self.compiled) > MAX_KNOWN:
            self.compiled.clear()
        self.compiled.add(step)
        return ""

    def on_cpu(
        self, step: Step, device: Device, plain: Launcher, addresses: Sequence[int], *rest: Any
    ) -> None:
        why, name, visit = self.why_plain(step), kernel_name(step), current_visit()
        start, before = perf_counter(), visit.inner
        timed(PLAIN if why else KERNELS, name, plain, addresses, *rest)
        moved = bytes_moved(step, addresses)
        for watcher in self.watchers:
            watcher.ran(Run(step, device, visit.line, start, visit.inner - before, moved, why))

    def on_gpu(
        self, step: Step, device: Device, plain: Launcher, addresses: Sequence[int], *rest: Any
    ) -> None:
        watchers, line, moved = self.watchers, current_visit().line, bytes_moved(step, addresses)
        compiling = 0.0

        def launch() -> None:
            nonlocal compiling
            before, start = stats(), perf_counter()
            plain(addresses, *rest)
            # A GPU compiles at the launch, for the alignment that it finds.
            if self.note_compiles(step, device, before, seconds := perf_counter() - start):
                compiling = seconds

        def part(result: None) -> str:
            return COMPILING if compiling else OVERHEAD

        def report(offset: float, seconds: float) -> None:
            start, seconds = origin + offset + compiling, max(seconds - compiling, 0.0)
            for watcher in watchers:
                watcher.ran(Run(step, device, line, start, seconds, moved, ""))

        with self.lock:
            if device not in self.stopwatches:
                stopwatch = import_module("fuse_backends.gpu.stopwatch").Stopwatch(device)
                self.stopwatches[device] = stopwatch, perf_counter()
            stopwatch, origin = self.stopwatches[device]
            stopwatch.time(partial(timed, part, kernel_name(step), launch), report)

    def wait(self) -> None:
        """For the GPUs' launches so far, which are then reported."""
        with self.lock:
            for stopwatch, _ in self.stopwatches.values():
                timed(KERNELS, "waiting for the GPU", stopwatch.read)


_timer = _Timer()
wait_for_launches: Callable[[], None] = _timer.wait


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    with _timer.lock:
        _timer.watchers += (watcher,)
        program.profiler = _timer
    try:
        yield
    finally:
        with _timer.lock:
            _timer.watchers = tuple(other for other in _timer.watchers if other is not watcher)
            if not _timer.watchers:
                program.profiler = None
                _timer.compiled.clear()
                while _timer.stopwatches:
                    _timer.stopwatches.popitem()[1][0].close()
