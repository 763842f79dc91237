"""Time the workloads on the CPU when none of their kernels is cached, and print a Markdown table.

    python benchmarks/first_calls.py [WORKLOAD ...] [--scale 0.1]

Each first call is made by a new process, from a cache that holds only the ready-made loops, as
`python -m fuse demo` leaves them. It is compared with NumPy's best of three calls in that process.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from statistics import geometric_mean, median
from typing import Any

import numpy as np
from fuse_backends import cpu
from workloads import WORKLOADS

import fuse
from fuse.engine.costs import PLAN_WORK

BRANCHES: list[Callable[[Any, Any], Any]] = [
    lambda xp, x: x * 0.99 + 0.01,
    lambda xp, x: xp.sin(x) + 0.5,
    lambda xp, x: xp.sqrt(xp.abs(x) + 1),
    lambda xp, x: xp.where(x > 1, x - 1, x + 0.25),
    lambda xp, x: x / (1 + x * x),
    lambda xp, x: xp.maximum(x, 0.1) * 1.5,
    lambda xp, x: xp.exp(-x * x),
    lambda xp, x: 1 - 0.5 * x,
]


def random_branches(xp: Any, x: Any) -> Any:
    """A loop with no period, so that no kernel is ever used twice."""
    for branch in np.random.default_rng(0).integers(len(BRANCHES), size=2000):
        x = BRANCHES[branch](xp, x)
    return x


LOOPS = {"random_branches": (lambda rng, scale: (rng.random(100_000),), random_branches)}


def timed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def measure(name: str, scale: float) -> dict[str, float]:
    make, workload = (WORKLOADS | LOOPS)[name]
    inputs = make(np.random.default_rng(0), scale)
    # NumPy goes first, since fuse warms the heap for it too.
    numpy = min(timed(lambda: workload(np, *inputs)) for _ in range(3))
    # What a process loads for its first kernel, whichever that is, is timed apart.
    start_up = timed(lambda: fuse.evaluate(-fuse.ones(PLAN_WORK, np.int16, device="cpu")))
    arrays = [fuse.asarray(array, device="cpu") for array in inputs]

    def run() -> None:
        fuse.evaluate(workload(fuse, *arrays))

    row = {"start-up": start_up, "first": timed(run), "compiles": fuse.stats().compiles}
    if name in WORKLOADS:
        row["second"] = timed(run)
        with fuse.options(wait_for_compiler=True):
            row["compiled"] = min(timed(run) for _ in range(6))
    return row | {"numpy": numpy}


def in_new_process(cache: str, *arguments: str) -> str:
    environment = os.environ | {"FUSE_CACHE_DIR": cache, "FUSE_DEVICE": "cpu"}
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=environment, check=True, stdout=subprocess.PIPE
    ).stdout.decode()


def best_of(repeats: int, name: str, scale: float, template: str) -> dict[str, float]:
    rows = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            cache = shutil.copytree(template, f"{folder}/cache")
            rows.append(
                json.loads(in_new_process(cache, __file__, name, f"--scale={scale}", "--once"))
            )
    return {column: min(row[column] for row in rows) for column in rows[0]}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="workloads, or random_branches; all by default")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the element counts")
    parser.add_argument(
        "--repeats", type=int, default=3, help="processes for each; the best counts"
    )
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in WORKLOADS | LOOPS]:
        parser.error(f"no workload is called {unknown[0]}")
    if options.once:
        print(json.dumps(measure(options.names[0], options.scale)))
        return

    print(f"{cpu.open_device(0).description}; {cpu.compiler_version()}; milliseconds\n")
    columns = "NumPy | first call | over NumPy | with loading | compiles | second call | compiled"
    print(f"| workload | {columns} |\n|---|" + "--:|" * 7)
    leads, start_ups = [], []
    with tempfile.TemporaryDirectory() as template:
        in_new_process(template, "-c", "from fuse_backends import cpu; cpu.build_loops()")
        for name in options.names or WORKLOADS | LOOPS:
            row = best_of(options.repeats, name, options.scale, template)
            lead = row["numpy"] / row["first"]
            with_loading = row["numpy"] / (row["first"] + row["start-up"])
            leads += [(lead, with_loading)] * (name in WORKLOADS)
            start_ups.append(row["start-up"])
            times = ("numpy", "first", "second", "compiled")
            numpy, first, *later = (
                f"{1e3 * row[each]:.1f}" if each in row else "-" for each in times
            )
            ratios = f"{lead:.2f}x", f"{with_loading:.2f}x"
            cells = [name, numpy, first, *ratios, str(row["compiles"]), *later]
            print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nOnce in each process, before these: {1e3 * median(start_ups):.1f} ms of loading")
    for what, own in zip(("First calls", "With loading"), zip(*leads)):
        print(f"{what}, over NumPy: mean {geometric_mean(own):.2f}x, lowest {min(own):.2f}x")


if __name__ == "__main__":
    main()
