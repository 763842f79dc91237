"""Time whole programs under NumPy and under fuse, and print a Markdown table.

    python benchmarks/time_programs.py [FOLDER] [--only NAME ...] [--repeats 3]

Each file of the folder has `run(np)`. Every run is a new process at the default settings, timed
from the call until its results are NumPy arrays. The first starts from the cache that
`python -m fuse demo` leaves, so it has none of the program's kernels. The later figure is the best
of the next few processes, which alternate with NumPy's.
"""

import argparse
import importlib
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np


class Run(NamedTuple):
    seconds: float
    megabytes: float
    results: list[Any]


def leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [np.asarray(value)]


def run_here(program: Path, library: str) -> None:
    sys.path.insert(0, str(program.parent))
    module, xp = importlib.import_module(program.stem), importlib.import_module(library)
    start = time.perf_counter()
    results = leaves(module.run(xp))
    seconds = time.perf_counter() - start
    # Not getrusage, whose peak is inherited from the parent.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    pickle.dump((seconds, peak, results), sys.stdout.buffer)


def run_apart(program: Path, library: str, cache: str) -> Run:
    command = [sys.executable, __file__, str(program), "--here", library]
    environment = os.environ | {"FUSE_CACHE_DIR": cache}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return Run(*pickle.loads(done.stdout))


def agree(got: list[Any], want: list[Any]) -> bool:
    for ours, theirs in zip(got, want, strict=True):
        bound = 1e-6 if theirs.dtype == np.float64 else 1e-3
        a, b = (np.nan_to_num(each.astype(complex), nan=-1.5) for each in (ours, theirs))
        if a.shape != b.shape or np.linalg.norm(a - b) > bound * np.linalg.norm(b):
            return False
    return True


def measure(program: Path, template: str, repeats: int) -> tuple[float, float]:
    """Print a program's row, and give its later and first speed over NumPy's."""
    with tempfile.TemporaryDirectory() as home:
        cache = shutil.copytree(template, f"{home}/cache")
        first = run_apart(program, "fuse", cache)
        pairs = [
            [run_apart(program, xp, cache) for xp in ("numpy", "fuse")] for _ in range(repeats)
        ]
    theirs, ours = (min(side, key=lambda run: run.seconds) for side in zip(*pairs))
    if not (agree(first.results, theirs.results) and agree(ours.results, theirs.results)):
        sys.exit(f"{program.stem}: the results differ")
    later, cold = theirs.seconds / ours.seconds, theirs.seconds / first.seconds
    memory = f"{theirs.megabytes:.0f} | {max(ours.megabytes, first.megabytes):.0f}"
    print(f"| {program.stem} | {theirs.seconds:.2f} | {later:.2f}× | {cold:.2f}× | {memory} |")
    return later, cold


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent / "programs")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--here", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.here:
        return run_here(args.folder, args.here)

    programs = [p for p in sorted(args.folder.glob("*.py")) if not args.only or p.stem in args.only]
    print("| program | NumPy, s | kernels cached | first run | NumPy, MB | fuse, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as template:
        demo, environment = [sys.executable, "-m", "fuse", "demo"], {"FUSE_CACHE_DIR": template}
        subprocess.run(demo, env=os.environ | environment, capture_output=True, check=True)
        ratios = [measure(program, template, args.repeats) for program in programs]
    later, cold = map(geometric_mean, zip(*ratios))
    return print(f"| geometric mean | | {later:.2f}× | {cold:.2f}× | | |")


if __name__ == "__main__":
    main()
