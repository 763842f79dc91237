"""Time the workloads on the CPU under fuse and its peers, and print Markdown tables.

    python benchmarks/cpu.py [WORKLOAD ...] [--set more] [--scale 0.1] [--engines jax] [--json FILE]

Each heap condition runs in a process of its own. By default most libraries get fresh pages for each
result and spend much of their time faulting them in. With a warm heap, glibc keeps freed memory, so
the kernels alone are compared. All compile caches start empty, unless `--caches` names a folder.
"""

import argparse
import gc
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import more_workloads
import numpy as np
import workloads
from engines import ENGINES, PEERS
from fuse_backends import cpu

import fuse

SETS = {"twenty": workloads.WORKLOADS, "more": more_workloads.WORKLOADS}
WORKLOADS = SETS["twenty"] | SETS["more"]
HEAPS = {
    "default": {},
    "warm": {
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": "17179869184",
        "MALLOC_ARENA_MAX": "1",
    },
}
TITLES = {"numpy": "NumPy", "jax": "jax.jit", "torch": "torch.compile"}
Row = dict[str, Any]


class TooSlow(BaseException):
    """Not an Exception, so that the compiler that it interrupts does not catch it."""


@contextmanager
def time_limit(seconds: int) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise TooSlow(f"its first call had not ended after {seconds} s")

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds, 5)  # again, should a finalizer swallow it
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def timed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def median_time(run: Callable[[], object], repeats: int) -> float:
    """Slow calls are repeated less often, but three times at the least."""
    times = [timed(run) for _ in range(3)]
    while len(times) < repeats and sum(times) < 1:
        times.append(timed(run))
    return median(times)


def copy_speed(nbytes: int, repeats: int) -> float:
    """Bytes read plus bytes written per second, when every core copies between warm pages."""
    cores = cpu.usable_cores()
    source, target = (np.array_split(np.ones(nbytes, np.uint8), cores) for _ in range(2))
    with ThreadPoolExecutor(cores) as threads:
        seconds = median_time(lambda: list(threads.map(np.copyto, target, source)), repeats)
    return 2 * nbytes / seconds


def agrees(got: Any, want: Any) -> bool:
    got, want = np.asarray(got), np.asarray(want)
    if got.shape != want.shape or got.dtype.kind != want.dtype.kind:
        return False
    if want.dtype.kind == "f":
        tolerance = 1e-4 if want.dtype == np.float32 else 1e-8
        return np.allclose(got, want, rtol=tolerance, atol=tolerance * np.abs(want).mean())
    # Where an integer comes from floats, another rounding may tip a rare element over.
    return bool(np.mean(got != want) <= 1e-3)


def inspect_fuse(run: Callable[[], object]) -> Row:
    pool = cpu.open_device(0).pool
    pool.release()
    before = fuse.stats().launches
    results = run()
    facts = {"launches": fuse.stats().launches - before, "extra_bytes": pool.idle_bytes}
    del results
    return facts


def measure(name: str, options: argparse.Namespace) -> Row:
    make, workload = WORKLOADS[name]
    inputs = make(np.random.default_rng(0), options.scale)
    want = ENGINES["numpy"](workload, inputs)()
    lazy = workload(fuse, *(fuse.asarray(array, device="cpu") for array in inputs))
    row: Row = {
        "workload": name,
        "reduces": any(k.code.family != "elementwise" for k in fuse.explain(lazy).kernels),
        "bytes": sum(array.nbytes for array in (*inputs, *want)),
        "seconds": {},
        "first_call": {},
        "left_out": {},
    }
    del lazy
    for engine in dict.fromkeys(["fuse", "numpy", *options.engines]):
        try:
            run = ENGINES[engine](workload, inputs)
            start = time.perf_counter()
            with time_limit(options.first_call_limit):
                got = run()
            first_call = time.perf_counter() - start
            if len(got) != len(want) or not all(map(agrees, got, want)):
                raise ValueError(f"{name} differs from NumPy's result")
        except (Exception, TooSlow) as error:
            if engine not in PEERS:
                raise
            row["left_out"][engine] = f"{type(error).__name__}: {error}".splitlines()[0][:100]
            continue
        del got
        if engine == "fuse":
            row |= inspect_fuse(run)
        run()
        row["first_call"][engine] = first_call
        row["seconds"][engine] = median_time(run, options.repeats)
        del run
        gc.collect()
        cpu.open_device(0).pool.release()
        time.sleep(0.1)  # until this engine's threads have stopped spinning
    row["copy_speed"] = copy_speed(max(row["bytes"] // 2, 1 << 20), options.repeats)
    print(name, file=sys.stderr, flush=True)
    return row


def machine() -> Row:
    versions = {"python": platform.python_version(), "compiler": cpu.compiler_version()}
    for package in ("fuse-array", *PEERS):
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            versions[package] = "not installed"
    hardware = cpu.open_device(0).description
    return {"hardware": hardware, "system": platform.platform(), "versions": versions}


def lead(row: Row, rivals: Sequence[str] = PEERS) -> float:
    """How many times as fast fuse is as the best of `rivals`."""
    seconds = row["seconds"]
    return float(min(seconds[engine] for engine in rivals if engine in seconds) / seconds["fuse"])


def table(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *lines)) + "\n"


def figure(value: float | None, scale: float = 1) -> str:
    if value is None:
        return "-"
    return f"{value * scale:.0f}" if value * scale >= 100 else f"{value * scale:.3g}"


def report(heap: str, rows: Sequence[Row], with_first_calls: bool) -> str:
    engines = [engine for engine in ENGINES if any(engine in row["seconds"] for row in rows)]
    titles = [TITLES.get(engine, engine) for engine in engines]
    lines = [
        [
            row["workload"],
            *(figure(row["seconds"].get(engine), 1e3) for engine in engines),
            f"{lead(row):.2f}x",
            f"{row['bytes'] / row['seconds']['fuse'] / row['copy_speed']:.0%}",
            str(row["launches"]),
            f"{row['extra_bytes'] / 1e6:.1f}",
        ]
        for row in rows
    ]
    facts = ["over best peer", "of copy speed", "launches", "extra MB"]
    groups = {
        "elementwise": [row for row in rows if not row["reduces"]],
        "reductions": [row for row in rows if row["reduces"]],
        "all": rows,
    }
    means = [
        [name]
        + [
            f"{geometric_mean(lead(row, rivals) for row in group):.2f}x"
            for rivals in (["numpy"], PEERS)
        ]
        + [f"{min(map(lead, group)):.2f}x"]
        for name, group in groups.items()
        if group
    ]
    speed = median(row["copy_speed"] for row in rows) / 1e9
    parts = [
        f"## {heap.title()} heap\n",
        f"Median milliseconds per call. A threaded copy moved a median of {speed:.1f} GB/s.\n",
        table(["workload", *titles, *facts], lines),
        table(["geometric mean", "over NumPy", "over best peer", "lowest"], means),
    ]
    if with_first_calls:
        firsts = [
            figure(median(row["first_call"][engine] for row in rows if engine in row["first_call"]))
            for engine in engines
        ]
        parts.append(table(["seconds", *titles], [["median first call", *firsts]]))
    return "\n".join(parts)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", help="all of the set by default")
    parser.add_argument("--set", choices=SETS, default="twenty")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the element counts")
    parser.add_argument("--repeats", type=int, default=15, help="the most timed calls of each")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--heaps", nargs="+", choices=HEAPS, default=list(HEAPS))
    parser.add_argument(
        "--first-call-limit", type=int, default=60, help="seconds after which a peer is left out"
    )
    parser.add_argument("--caches", type=Path, help="where to keep compiled code between runs")
    parser.add_argument("--json", type=Path, help="where to write every measurement")
    parser.add_argument("--measure-into", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"no workload is called {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if not options.scale > 0:
        parser.error("--scale must be above 0")
    return options


def main() -> None:
    options = parse_options()
    if options.measure_into:
        rows = [measure(name, options) for name in options.workloads or SETS[options.set]]
        options.measure_into.write_text(json.dumps(rows))
        return
    results = machine() | {"scale": options.scale, "heaps": {}}
    versions = ", ".join(f"{name} {number}" for name, number in results["versions"].items())
    print(f"{results['hardware']}; scale {options.scale:g}; {versions}\n")
    with tempfile.TemporaryDirectory() as folder:
        environment = {k: v for k, v in os.environ.items() if k not in HEAPS["warm"]}
        environment["FUSE_CACHE_DIR"] = f"{options.caches or folder}/fuse"
        environment["TORCHINDUCTOR_CACHE_DIR"] = f"{options.caches or folder}/torch"
        for heap in options.heaps:
            path = Path(folder, "rows.json")
            command = [sys.executable, __file__, "--measure-into", str(path), *sys.argv[1:]]
            subprocess.run(command, env=environment | HEAPS[heap], check=True)
            rows = results["heaps"][heap] = json.loads(path.read_text())
            print(report(heap, rows, with_first_calls=heap == options.heaps[0]), flush=True)
    for row in rows:
        for engine, reason in row["left_out"].items():
            print(f"- {TITLES.get(engine, engine)} is left out of {row['workload']}: {reason}")
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
