"""Timing one function as fuse runs it, as kernels and in NumPy, and checking that all agree."""

import gc
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from math import ceil, inf
from time import perf_counter
from typing import Any

import numpy as np

from fuse.base.backend import Device
from fuse.base.elements import Host
from fuse.base.settings import current, options
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import asarray
from fuse.recording.evaluation import evaluate
from fuse.tools import probes
from fuse.tools.agreement import difference, tolerance
from fuse.tools.baseline import real_numpy
from fuse.tools.profiling import Profile, profile
from fuse.tools.timings import FORCED, FUSED, NUMPY, UNFUSED, Comparison, Timing, notebook_extra

# Quick calls are timed in batches of about this long, so that the clock's own cost is lost.
BATCH_SECONDS = 1e-3
ROUNDS = 5


def _leaves(result: Any) -> list[Any]:
    if isinstance(result, Mapping):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in _leaves(item)]
    return [] if result is None else [result]


def _is_array(value: Any) -> bool:
    return isinstance(value, Array | np.ndarray)


_WAYS: dict[str, dict[str, Any]] = {
    FUSED: {},  # first, so that its first call finds nothing that the others have prepared
    FORCED: {"fusion": True, "min_kernel_size": 0},
    UNFUSED: {"fusion": False, "min_kernel_size": 0},
}
_THROUGH_NUMPY: dict[str, Any] = {"fusion": True, "min_kernel_size": 2**62}
_PATHS = {
    probes.KERNELS: "compiled",
    probes.PLAIN: "plain",
    probes.AT_ONCE: "at once",
    probes.REPLAYED: "replayed",
    probes.FALLBACKS: "fallback",
}


class _Runner:
    """One variant: its own copy of the arguments, and a call that finishes all its work."""

    def __init__(
        self,
        fn: Callable[..., Any],
        hosts: Sequence[Any],
        device: Device | None,
        settings: dict[str, Any],
    ) -> None:
        """With no `device`, `fn` gets NumPy arrays."""
        self.fn, self.hosts, self.device = fn, hosts, device
        self.settings: dict[str, Any] = settings | {"device": device.name if device else "cpu"}
        self.written: list[int] = []  # the arguments that `fn` writes to
        self.batch = 1

    @cached_property
    def args(self) -> list[Any]:
        return [self.copy(host) for host in self.hosts]

    def copy(self, host: Any) -> Any:
        if not isinstance(host, np.ndarray):
            return host
        return asarray(host, device=self.device.name) if self.device else host.copy(order="K")

    @contextmanager
    def active(self) -> Iterator[None]:
        names = getattr(self.fn, "__globals__", {})
        namespace = nullcontext() if self.device else real_numpy(names)
        with options(**self.settings), np.errstate(all="ignore"), namespace:
            yield

    def restore(self) -> None:
        evaluate([arg for arg in self.args if type(arg) is Array])
        for place in self.written:
            self.args[place] = self.copy(self.hosts[place])
        self.wait()

    def wait(self) -> None:
        """For a GPU. On the CPU a program does not wait for the compiles that it has started."""
        if self.device and self.device.name != "cpu":
            self.device.synchronize()

    def call(self) -> list[Any]:
        results = _leaves(self.fn(*self.args))
        results += [self.args[place] for place in self.written]
        # What ran at once is finished, and a program would pay for no more.
        if recorded := [each for each in results if type(each) is Array and each._cell]:
            evaluate(*recorded)
        self.wait()
        return results

    def watched_call(self) -> tuple[list[Any], float, Profile]:
        """A call's results and seconds, and what it ran."""
        self.restore()
        with profile() as seen:
            own, start = seen.parts[probes.PROFILING], perf_counter()
            results = self.call()
            seconds = perf_counter() - start - (seen.parts[probes.PROFILING] - own)
        return results, seconds, seen

    def find_writes(self) -> list[int]:
        """After one call, the arguments that are not what they were."""
        pairs = [(i, np.asarray(self.args[i]), h) for i, h in enumerate(self.hosts) if _is_array(h)]
        return [i for i, now, host in pairs if not np.array_equal(now, host, equal_nan=True)]

    def sample(self) -> float:
        self.restore()
        start = perf_counter()
        for _ in range(self.batch):
            self.call()
        return (perf_counter() - start) / self.batch

    def samples(self, seconds: float) -> list[float]:
        collecting = gc.isenabled()
        gc.disable()
        try:
            with self.active():
                end = perf_counter() + seconds
                found = [self.sample()]
                while perf_counter() < end:
                    found.append(self.sample())
        finally:
            if collecting:
                gc.enable()
        return found


def _baseline(
    fn: Callable[..., Any], hosts: Sequence[Any], device: Device | None = None
) -> tuple[_Runner, list[Host], float]:
    """A runner for NumPy, its results, and the seconds of its first call.

    A function that calls fuse by name makes fuse arrays even from NumPy's. It gets fuse arrays on
    the CPU instead, with every expression counted as small, so that NumPy runs each operation.
    """
    runner = _Runner(fn, hosts, device, _THROUGH_NUMPY)
    with runner.active():
        results, seconds, seen = runner.watched_call()
        calls_fuse = seen.small.calls or any(type(result) is Array for result in results)
        if device or not calls_fuse:
            runner.written = runner.find_writes()
            results += [runner.args[place] for place in runner.written]
            return runner, [np.array(result) for result in results], seconds
    return _baseline(fn, hosts, current().target("cpu"))


def _path(seen: Profile) -> str:
    """The ways in which a call's work ran, those that took longest first."""
    parts = {name: seen.parts[part] for part, name in _PATHS.items() if seen.parts[part]}
    # A few small calls, such as those that make views, are no path to speak of.
    if seen.kernels and parts.get("at once", 0.0) < 0.1 * sum(parts.values()):
        parts.pop("at once", None)
    return ", ".join(sorted(parts, key=lambda name: -parts[name])) or "nothing ran"


def _measure(
    fn: Callable[..., Any],
    reference: Callable[..., Any],
    hosts: Sequence[Any],
    device: Device,
    size: int,
    seconds: float,
    rtol: float | None,
) -> tuple[list[Timing], bool]:
    numpy, expected, first_seconds = _baseline(reference, hosts)
    if not expected:
        raise ValueError("the function returns nothing and changes no argument: return its results")

    runners = {name: _Runner(fn, hosts, device, way) for name, way in _WAYS.items()}
    rows = {name: Timing(name, size) for name in (*runners, NUMPY)}
    rows[NUMPY].first_seconds = first_seconds
    for name, runner in runners.items():
        runner.written, row = numpy.written, rows[name]
        with runner.active():
            results, row.first_seconds, first = runner.watched_call()
            errors = [difference(np.asarray(a), b) for a, b in zip(results, expected)]
        limits = [tolerance(want.dtype) if rtol is None else rtol for want in expected]
        row.error = max(errors) if len(results) == len(expected) else inf
        row.agrees = row.error < inf and all(map(operator.le, errors, limits))
        row.compile_seconds = sum(kernel.compile_seconds for kernel in first.kernels)
        row.first_path = _path(first)
        del results
    del expected

    runners[NUMPY] = numpy
    for runner in runners.values():
        (warm,) = runner.samples(0)
        runner.batch = 1 if runner.written else ceil(BATCH_SECONDS / max(warm, 1e-6))
    device.synchronize()  # a compile in the background would slow every variant
    # Taking turns spreads a busy moment of the machine over them all.
    for _ in range(ROUNDS):
        for name, runner in runners.items():
            rows[name].samples += runner.samples(seconds / ROUNDS)
    for name in _WAYS:
        with runners[name].active():
            last = runners[name].watched_call()[2]
        rows[name].path = _path(last)
        rows[name].launches = sum(kernel.calls for kernel in last.kernels)
        rows[name].bytes_moved = sum(kernel.bytes_moved for kernel in last.kernels)
    return list(rows.values()), numpy.device is not None


def _resized(hosts: Sequence[Any], size: int) -> list[Any]:
    """Cut or repeat the first axis of the largest array, and of those that line up with it."""
    arrays = [host for host in hosts if _is_array(host) and host.ndim and host.size]
    if not arrays:
        raise ValueError("to sweep sizes, pass arrays to resize, or make=lambda size: arguments")
    lead = max(arrays, key=lambda array: (array.ndim, array.size))
    return [
        np.resize(host, (size, *host.shape[1:]))
        if _is_array(host) and host.ndim == lead.ndim and len(host) == len(lead)
        else host
        for host in hosts
    ]


def compare(
    fn: Callable[..., Any],
    *arrays: Any,
    sizes: Sequence[int] | None = None,
    make: Callable[[int], Any] | None = None,
    reference: Callable[..., Any] | None = None,
    seconds: float = 0.2,
    rtol: float | None = None,
    progress: bool = True,
) -> Comparison:
    """Time `fn(*arrays)` in fuse and in NumPy, and check that the results agree.

    The row "fused" is what a program gets with the options in force. "forced kernel" compiles
    whatever the size, and "unfused" has one kernel for each operation. Each timed call records,
    evaluates and waits for the device, and the first is shown apart. Copying the arguments is left
    out: `fn` works on copies, so it may write to them.

    `sizes` sweeps the length of the first axis, or the argument of `make(size)`, which gives the
    arguments for one size. `reference` replaces `fn` for NumPy. Each variant is timed for about
    `seconds` at each size, and at least five times. A difference above `rtol`, by default half of
    the result's digits, gives a warning.
    """
    if not callable(fn):
        raise TypeError(f"compare takes a function and then its arguments, not {type(fn).__name__}")
    if make is not None and (arrays or sizes is None):
        raise TypeError("`make` gives the arguments for each of `sizes`: pass both, and no arrays")
    if not 0 <= seconds < inf:
        raise ValueError(f"seconds must be 0 or more, not {seconds}")
    sweep: Any = [None] if sizes is None else list(dict.fromkeys(map(operator.index, sizes)))
    if sizes is not None and min(sweep, default=0) < 1:
        raise ValueError(f"sizes must be one or more positive whole numbers, not {sweep}")
    name = getattr(fn, "__name__", type(fn).__name__)
    if progress and len(sweep) > 1:
        bar = notebook_extra("tqdm", "the progress bar (progress=False turns it off)").tqdm
        sweep = bar(sweep, desc=name, unit="size", leave=False)

    rows: list[Timing] = []
    for size in sweep:
        args = arrays if make is None else make(size)
        args = args if isinstance(args, list | tuple) else (args,)
        device = next((a._device for a in args if isinstance(a, Array)), None) or current().target()
        hosts = [np.asarray(arg) if isinstance(arg, Array) else arg for arg in args]
        if size is None:
            size = max((host.size for host in hosts if _is_array(host)), default=1)
        elif make is None:
            hosts = _resized(hosts, size)
        found, replayed = _measure(fn, reference or fn, hosts, device, size, seconds, rtol)
        rows += found
    result = Comparison(name, device.name, device.description, rows, replayed)
    if not result.agrees:
        warnings.warn(result.verdict(), RuntimeWarning, stacklevel=2)
    return result
