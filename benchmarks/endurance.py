"""Resident memory over long runs on the CPU. Exits with 1 if it grows or a result is wrong.

python benchmarks/endurance.py                       # everything: about ten minutes
python benchmarks/endurance.py loops --steps 100000
"""

import argparse
import gc
import itertools
import os
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from fuse_backends.common import cache

import fuse
from fuse.engine import program

READS = {"every step": lambda n: True, "now and then": lambda n: n * n % 1009 < 5, "never": None}
ALLOWANCE = 4 * 2**20  # for the second half of a run


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def loaded_kernels():
    gc.collect()
    lines = Path("/proc/self/maps").read_text().splitlines()
    return len({line.split()[4] for line in lines if "memfd:fuse" in line})


class Loop:
    """A time loop whose state depends on every step, so that a lost one shows."""

    def __init__(self, xp, reads, write_every):
        self.state, self.force = xp.zeros(64, np.int64), xp.asarray(np.arange(64))
        self.reads, self.write_every, self.total = READS[reads], write_every, 0

    def step(self, number):
        self.state = (self.state + number) ^ self.force
        if self.write_every and number % self.write_every == 0:
            self.state[1:9] = self.state[:8]
        if self.reads and self.reads(number):
            self.total += int(np.asarray(self.state)[5])

    def result(self):
        return self.total, self.state.tolist()


def expression(xp, number, size=100):
    """Each number gives another structure: its digits choose the operations."""
    x = result = xp.asarray(np.arange(size))
    for digit in str(number):
        name = ("add", "subtract", "multiply", "bitwise_xor", "maximum")[int(digit) % 5]
        result = getattr(xp, name)(result, x if digit < "5" else 3)
    return result


def check_expression(number, size=100):
    np.testing.assert_array_equal(expression(fuse, number, size), expression(np, number, size))


def watch(title, work, count):
    """Print the resident memory after each quarter of a run, and say whether it settled."""
    before, start, marks = fuse.stats(), time.process_time(), []
    for quarter in range(4):
        for number in range(quarter * count // 4, (quarter + 1) * count // 4):
            work(number)
        marks.append(resident_bytes())
    after, each = fuse.stats(), (time.process_time() - start) / count
    kernels = after.compiles + after.disk_hits - before.compiles - before.disk_hits
    sizes = ", ".join(f"{mark / 2**20:.1f}" for mark in marks)
    print(f"{title}: {sizes} MiB; {kernels} kernels; {each * 1e6:.0f} µs each", flush=True)
    return marks[3] - marks[1] < ALLOWANCE


def loops(args):
    for writes, reads in itertools.product((0, args.write_every), READS):
        want = Loop(np, reads, writes)
        for number in range(args.steps):
            want.step(number)
        for size in (100_000, 0):
            title = f"read {reads}{', slice write' * bool(writes)}, min_kernel_size={size}"
            with fuse.options(min_kernel_size=size):
                loop = Loop(fuse, reads, writes)
                yield watch(title, loop.step, args.steps)
                assert loop.result() == want.result()


def expressions(args):
    """Planned, given their source, and run through NumPy; each has a shape of its own too."""

    def work(number):
        fuse.source(expression(fuse, number, number + 1))
        check_expression(number, number + 1)

    with fuse.options(min_kernel_size=2**62):
        yield watch(f"{args.expressions} expressions", work, args.expressions)


def kernels(args):
    """Real kernels, under bounds low enough to be reached."""
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, FUSE_CACHE_DIR=folder),
        patch.object(program, "MAX_CACHED_NODES", 1000),
        patch.object(cache, "MAX_ENTRIES", 40),
        fuse.options(min_kernel_size=0),
    ):
        yield watch(f"{args.kernels} compiled expressions", check_expression, args.kernels)
        loaded, (entries, _) = loaded_kernels(), cache.cache_info()
        print(f"{loaded} libraries are still loaded, and {entries} entries are on disk")
        yield loaded <= 30 and entries <= cache.MAX_ENTRIES + cache.WRITES_PER_TRIM


def main():
    runs = {run.__name__: run for run in (loops, expressions, kernels)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", nargs="?", choices=runs)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--write-every", type=int, default=8)
    parser.add_argument("--expressions", type=int, default=10_000)
    parser.add_argument("--kernels", type=int, default=300)
    args = parser.parse_args()
    fuse.set_options(device="cpu")
    steady = [ok for name, run in runs.items() if args.run in (None, name) for ok in run(args)]
    sys.exit(0 if all(steady) else "Memory did not settle.")


if __name__ == "__main__":
    main()
