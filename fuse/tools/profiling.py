"""Where the time goes: each kernel, and each call that NumPy answered."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any, TypeVar, cast

from fuse.base.backend import CpuBackend, Device, Launcher, load_backend
from fuse.base.counters import Stats, stats
from fuse.base.settings import change_defaults
from fuse.compiler.planner import Step
from fuse.engine import program
from fuse.engine.interpreter import Interpreter
from fuse.frontend import fallback
from fuse.ir.tracing import Trace
from fuse.tools.kernel_facts import bytes_moved, kernel_name
from fuse.tools.tables import Report, Table, amount, duration, number, plural

_T = TypeVar("_T")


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


class Profile(Report):
    """What ran inside a `with fuse.profile()` block."""

    def __init__(self) -> None:
        self._kernels: dict[tuple[str, Device], KernelRecord] = {}
        self._fallbacks: dict[str, NumpyRecord] = {}
        self.small = NumpyRecord("expressions below min_kernel_size")

    @property
    def kernels(self) -> list[KernelRecord]:
        """The kernels, slowest first."""
        return sorted(self._kernels.values(), key=lambda record: -record.seconds)

    @property
    def fallbacks(self) -> list[NumpyRecord]:
        """The functions that have no kernel, slowest first."""
        return sorted(self._fallbacks.values(), key=lambda record: -record.seconds)

    def _kernel(self, step: Step, device: Device) -> KernelRecord:
        code = step.unit.code
        if (code.key, device) not in self._kernels:
            record = KernelRecord(kernel_name(step), code.key, code.source, device.name)
            self._kernels[code.key, device] = record
        return self._kernels[code.key, device]

    def _parts(self) -> list[str | Table]:
        kernels = self.kernels
        devices = dict.fromkeys(device for _, device in self._kernels)
        calls = sum(k.calls for k in kernels)
        lines = [
            f"{plural(calls, 'call')} of {plural(len(kernels), 'kernel')}: "
            f"{duration(sum(k.seconds for k in kernels))} running, "
            f"{duration(sum(k.compile_seconds for k in kernels))} compiling and loading",
            *(f"on {device.name}: {device.description}" for device in devices),
        ]
        parts: list[str | Table] = ["\n".join(lines) if kernels else "No kernel ran."]
        if kernels:
            header = ["kernel", "calls", "time", "moved", "GB/s"]
            header += ["compile time", "compiles", "disk hits", "memory hits"]
            parts.append(Table(header, [_row(k, len(devices) > 1) for k in kernels]))
        if plain := [[k.name, f"{k.plain_calls:,}", k.why_plain] for k in kernels if k.plain_calls]:
            parts.append(Table(["run by ready-made loops", "calls", "not compiled because"], plain))
        if others := [record for record in (*self.fallbacks, self.small) if record.calls]:
            rows = [[r.name, f"{r.calls:,}", duration(r.seconds)] for r in others]
            parts.append(Table(["run by NumPy", "calls", "time"], rows))
        return parts


def _row(kernel: KernelRecord, name_device: bool) -> list[str]:
    return [
        f"{kernel.name} ({kernel.device})" if name_device else kernel.name,
        f"{kernel.calls:,}",
        duration(kernel.seconds),
        amount(kernel.bytes_moved),
        number(kernel.gb_per_second),
        duration(kernel.compile_seconds) if kernel.compile_seconds else "-",
        *(f"{count:,}" for count in (kernel.compiles, kernel.disk_hits, kernel.memory_hits)),
    ]


class _Profiler:
    """Measures once, for every profile that is open."""

    def __init__(self) -> None:
        self.profiles: tuple[Profile, ...] = ()
        self.lock = threading.Lock()

    def add(self, profile: Profile) -> None:
        with self.lock:
            if not self.profiles:
                program.profiler = self
                fallback.watchers.append(self.fell_back)
                change_defaults(profiled=True)
            self.profiles += (profile,)

    def remove(self, profile: Profile) -> None:
        with self.lock:
            self.profiles = tuple(other for other in self.profiles if other is not profile)
            if not self.profiles:
                program.profiler = None
                fallback.watchers.remove(self.fell_back)
                change_defaults(profiled=False)

    def note_compiles(self, step: Step, device: Device, before: Stats, seconds: float) -> bool:
        """Put `seconds` down to compiling, if anything was compiled or read since `before`."""
        after = stats()
        compiles, disk_hits = after.compiles - before.compiles, after.disk_hits - before.disk_hits
        if not (compiles or disk_hits):
            return False
        for profile in self.profiles:
            record = profile._kernel(step, device)
            record.compile_seconds += seconds
            record.compiles += compiles
            record.disk_hits += disk_hits
        return True

    def prepare(self, step: Step, device: Device) -> list[Launcher]:
        before = stats()
        launcher, seconds = _timed(program.prepare_pieces, step, device)
        self.note_compiles(step, device, before, seconds)
        return launcher

    def launcher(self, step: Step, device: Device, plain: Launcher) -> Launcher:
        def launch(addresses: Sequence[int], scalars: bytes, threads: int) -> None:
            if device.name == "cpu":  # where `synchronize` would wait for compiles
                path, why = cast(CpuBackend, load_backend("cpu")).path_of(
                    step.unit.code, step.problem
                )
                _, seconds = _timed(plain, addresses, scalars, threads)
            else:
                path = why = ""
                device.synchronize()
                before = stats()
                _, issuing = _timed(plain, addresses, scalars, threads)
                _, waiting = _timed(device.synchronize)
                # A GPU compiles for the alignment that it finds, and then returns before the run.
                compiled = self.note_compiles(step, device, before, issuing)
                seconds = waiting if compiled else issuing + waiting
            moved = bytes_moved(step, addresses)
            for profile in self.profiles:
                record = profile._kernel(step, device)
                record.calls += 1
                record.seconds += seconds
                record.bytes_moved += moved
                if path == "plain":
                    record.plain_calls += 1
                    record.why_plain = why

        return launch

    def interpret(self, interpreter: Interpreter, walk: Trace) -> list[Any]:
        values, seconds = _timed(interpreter.run, walk)
        for profile in self.profiles:
            profile.small.calls += 1
            profile.small.seconds += seconds
        return values

    def fell_back(self, name: str | None, seconds: float) -> None:
        with self.lock:
            for profile in self.profiles:
                record = profile.small
                if name is not None:
                    record = profile._fallbacks.setdefault(name, NumpyRecord(name))
                record.calls += 1
                record.seconds += seconds


def _timed(function: Callable[..., _T], *args: Any) -> tuple[_T, float]:
    start = perf_counter()
    return function(*args), perf_counter() - start


_profiler = _Profiler()


@contextmanager
def profile() -> Iterator[Profile]:
    """Measure every kernel and NumPy fallback, from any thread, until the block ends.

    Arrays are lazy, so only what is evaluated inside the block counts. On a GPU each launch is
    waited for, so the block as a whole runs slower than usual.
    """
    result = Profile()
    _profiler.add(result)
    try:
        yield result
    finally:
        _profiler.remove(result)
