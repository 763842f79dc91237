"""What fuse costs when arrays are small: recording, a warm call, planning, elements and import.

python benchmarks/latency.py
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit

import numpy as np

import fuse


def best(function, number=2000):
    """Microseconds a call, in the quietest of several rounds."""
    function()
    return min(timeit.repeat(function, number=number, repeat=7)) / number * 1e6


def chain(x, y):
    return (x * 2.0 + y) * x - y / 3.0


def recording():
    host, x = np.ones(1000), fuse.asarray(np.ones(10**6))
    ours, theirs = best(lambda: chain(x, x)) / 5, best(lambda: host + host, 20000)
    print(f"recording: {ours:.2f} µs an operation, {ours / theirs:.1f} times NumPy's add of 1,000")
    others = {"a slice": lambda: x[1:], "a where": lambda: fuse.where(x, x, 0)}
    others["a sum along an axis"] = lambda: x.sum(0, keepdims=True)
    print("recording", ", ".join(f"{name} {best(call):.1f} µs" for name, call in others.items()))


def warm_calls():
    for size in (3, 1000, 50_000, 200_000):
        host = np.random.default_rng(0).random((2, size))
        ours, theirs = [*map(fuse.asarray, host)], [*host]
        times = {
            "fuse": best(lambda a=ours: np.asarray(chain(*a)), 500),
            "NumPy": best(lambda a=theirs: chain(*a), 500),
        }
        listed = ", ".join(f"{name} {value:.1f} µs" for name, value in times.items())
        print(f"five operations on {size:,} elements: {listed}")


def growth():
    def run(operations):
        x = fuse.asarray(np.ones(64, np.int64))
        start = time.perf_counter()
        with fuse.options(min_kernel_size=0):
            for _ in range(operations // 2):
                x = (x + 3) ^ 5
            fuse.evaluate(x)
        return (time.perf_counter() - start) / operations * 1e6

    for operations in (1000, 10_000, 100_000):
        each = min(run(operations) for _ in range(3))
        print(f"a chain of {operations:,} operations: {each:.1f} µs each, recorded and run")


def elements():
    a = fuse.asarray(np.ones((100, 100)))

    def copy():
        a[3, 4] = a[4, 3]

    def update():
        a[3, 4] = a[2, 4] + a[3, 3]

    print(f"a[i, j] = a[j, i]: {best(copy) / 2:.2f} µs an access")
    print(f"a[i, j] = a[i - 1, j] + a[i, j - 1]: {best(update) / 3:.2f} µs an access")


def importing():
    code = (
        "import numpy, time; t = time.perf_counter(); import fuse; print(time.perf_counter() - t)"
    )
    # With its bytecode cached, as an installed package's is.
    with tempfile.TemporaryDirectory() as folder:
        settings = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", code]
        seconds = min(float(subprocess.check_output(command, env=settings)) for _ in range(8))
    print(f"import fuse: {seconds * 1e3:.0f} ms on top of NumPy")


if __name__ == "__main__":
    fuse.set_options(wait_for_compiler=True)
    for measure in (recording, warm_calls, growth, elements, importing):
        measure()
