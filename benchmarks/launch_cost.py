"""What a warm five-operation chain on a GPU costs the host, from its first operator to its launch.

    python benchmarks/launch_cost.py [--device rocm] [--json FILE]
    python tests/simulate.py cuda benchmarks/launch_cost.py

The driver's launch call is stubbed, so the figures mean the same with a card and in the simulator.
With a card, the chain is also timed with the real call. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import sys
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from latency import chain

import fuse
from fuse.base.placement import get_device
from fuse.ir import graph

SIMULATED = bool(os.environ.get("FUSE_SIMULATED"))
SIZE = 1000
# Each round is short, so that some escape the machine's other work, and fits in a driver's queue.
ROUNDS, CALLS = 300, 200
MOST_RATIO, MOST_MICROSECONDS = 2.0, 10.0


def least(works: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Microseconds a call, in each one's quietest round. They take turns."""
    best = dict.fromkeys(works, float("inf"))
    for _ in range(ROUNDS):
        for name, work in works.items():
            best[name] = min(best[name], timeit.timeit(work, number=CALLS) / CALLS * 1e6)
            fuse.synchronize()
    return best


@contextmanager
def stubbed(device: Any) -> Iterator[None]:
    real, device.queue.launch = device.queue.launch, lambda *arguments: (0,)
    # The simulator's check of each allocation is not fuse's cost.
    watching = vars(device.pool).pop("take", None)
    device.allocate = device.pool.take
    try:
        yield
    finally:
        device.queue.launch = real
        if watching:
            device.allocate = device.pool.take = watching


def backend_part(device: Any, evaluate: Callable[[], Any]) -> Callable[[], None]:
    """What the engine asks of the backend for the chain: memory for the result, and one launch."""
    prepare, calls = device.prepare, []

    def noting(*kernel: Any) -> Any:
        launcher = prepare(*kernel)

        def once(*arguments: Any) -> None:
            calls.append((launcher, *arguments))
            launcher(*arguments)

        return once

    device.prepare = noting
    try:
        evaluate()
    finally:
        del device.prepare
    ((launcher, addresses, scalars, threads),) = calls

    def work() -> None:
        device.allocate(8 * SIZE)
        launcher(addresses, scalars, threads)

    return work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="the first GPU by default")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    try:
        device = get_device(options.device)
    except fuse.DeviceError as error:
        sys.exit(str(error))
    if device.name == "cpu":
        sys.exit("This needs a GPU, or tests/simulate.py and --device.")
    fuse.set_options(device=device.name)
    a, b = np.random.default_rng(0).random((2, SIZE))
    x, y = fuse.asarray(a), fuse.asarray(b)
    np.testing.assert_array_equal(np.asarray(chain(x, y)), chain(a, b))

    def whole() -> None:
        fuse.evaluate(chain(x, y))

    # A size of its own gives a plan of its own, so the noting stays out of the other figures.
    backend = backend_part(device, lambda: fuse.evaluate(chain(x[:-4], y[:-4])))
    works = {"NumPy": lambda: chain(a, b), "recording": lambda: chain(x, y)}
    with stubbed(device):
        times = least(works | {"backend": backend, "fuse": whole})
    times |= {} if SIMULATED else least({"fuse with the driver's call": whole})

    form = "uncompiled" if str(graph.__file__).endswith(".py") else "compiled"
    print(f"Five operations on {SIZE:,} elements, on {device.name}; fuse is {form}.\n")
    print("| host time | µs | times NumPy's |\n|---|--:|--:|")
    for name, time in times.items():
        print(f"| {name} | {time:.2f} | {time / times['NumPy']:.2f} |")
    real = times.get("fuse with the driver's call")
    targets = {
        f"at most {MOST_RATIO:g} times NumPy's time": times["fuse"] <= MOST_RATIO * times["NumPy"],
        f"at most {MOST_MICROSECONDS:g} µs on a GPU's host": real and real <= MOST_MICROSECONDS,
    }
    print()
    for text, met in targets.items():
        print(f"- {'not measured' if met is None else 'met' if met else 'MISSED'}: {text}")
    if options.json:
        results = {"form": form, "microseconds": times, "targets": targets}
        options.json.write_text(json.dumps(results, indent=1))
    sys.exit(False in targets.values())


if __name__ == "__main__":
    main()
