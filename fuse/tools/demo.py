"""`python -m fuse demo`: ordinary NumPy code, run as one generated kernel."""

import inspect
import math
import os
import sys
from contextlib import suppress
from textwrap import indent
from typing import Any, cast

import numpy as np

from fuse.base.backend import CpuBackend, load_backend
from fuse.base.errors import MissingCompilerError
from fuse.base.settings import current, options
from fuse.base.version import VERSION
from fuse.frontend.conversion import asarray
from fuse.tools import inspection
from fuse.tools.comparison import compare
from fuse.tools.highlight import as_ansi
from fuse.tools.tables import amount, duration, number, plural
from fuse.tools.timings import FUSED, UNFUSED


def normal_cdf(x: Any) -> Any:
    t = 1 / (1 + 0.2316419 * np.abs(x))  # Abramowitz and Stegun 26.2.17
    p = 0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
    tail = np.exp(-0.5 * x**2) * t * p * (2 * math.pi) ** -0.5
    return np.where(x < 0, tail, 1 - tail)


def black_scholes(spot: Any, strike: Any, years: Any, vol: Any) -> Any:
    rate = 0.03
    width = vol * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * vol**2) * years) / width
    return spot * normal_cdf(d1) - strike * np.exp(-rate * years) * normal_cdf(d1 - width)


def _in_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def _heading(text: str) -> None:
    print(f"\n\x1b[1m{text}\x1b[0m\n" if _in_colour() else f"\n{text}\n", flush=True)


def _show(text: str) -> None:
    print(indent(text.rstrip(), "    "), flush=True)


def _build_loops() -> None:
    print("Building the ready-made loops, which run a new expression before it is compiled.")
    print("That takes some seconds, once for this machine.\n", flush=True)
    with suppress(MissingCompilerError):  # of which the steps before have warned
        cast(CpuBackend, load_backend("cpu")).build_loops()


def run(size: int, device_name: str | None) -> bool:
    """Print the demo, and say whether the results agreed with NumPy's."""
    device = current().target(device_name)
    place = f"{device.name}: {device.description}"
    print(f"fuse {VERSION}: Black-Scholes prices of {size:,} call options, in float64")
    print(f"on {place}")

    _heading("1. The code is plain NumPy. There is no decorator, and nothing to annotate.")
    code = f"{inspect.getsource(normal_cdf)}\n{inspect.getsource(black_scholes)}"
    _show(code.replace(": Any", "").replace(" -> Any", ""))

    rng = np.random.default_rng(0)
    ranges = [(50, 150), (50, 150), (0.1, 3), (0.1, 0.6)]
    hosts = [rng.uniform(low, high, size) for low, high in ranges]
    arrays = [asarray(host, device=device.name) for host in hosts]
    with options(fusion=True, min_kernel_size=0):
        prices = black_scholes(*arrays)
        plan = inspection.explain(prices)
        _heading(
            f"2. Given fuse arrays, it only records. Its {plural(plan.operations, 'operation')} "
            f"become {plural(len(plan.kernels), 'kernel')}:"
        )
        source = inspection.source(prices)
        _show(as_ansi(source) if _in_colour() else source)

        _heading("3. Reading the result compiles that text and runs it.")
        got, want = np.asarray(prices), black_scholes(*hosts)
    for name, values in (("fuse", got), ("NumPy", want)):
        _show(f"{name:6}{''.join(f'{price:20.13f}' for price in values[:4])}{'  ...' * (size > 4)}")
    _show(f"\nThe largest difference in {plural(size, 'price')} is {abs(got - want).max():.1e}.")
    del prices, got, want, hosts

    _heading(f"4. Timings on {place}")
    with options(wait_for_compiler=True):
        result = compare(black_scholes, *arrays, seconds=0.5)
    fused, unfused = result.timing(FUSED), result.timing(UNFUSED)
    table = result.table()
    # The fused kernel was compiled in step 3, so the columns on the first call would say nothing.
    _show(table._replace(header=table.header[:-2], rows=[row[:-2] for row in table.rows]).text())
    _show(
        "\nEach call records, runs and waits; compiling happens once, and is left out.\n"
        "Fused is what a program gets; the forced kernel is compiled however small the arrays.\n"
        "Unfused is the same device with one kernel for each operation. NumPy is on the CPU."
    )
    if not result.agrees:
        _heading(result.verdict())
        return False
    saving = (
        f"It moves {amount(fused.bytes_moved)} instead of {amount(unfused.bytes_moved)}, because "
        "intermediate values never go to memory."
    )
    _heading(
        f"On {device.description}, fused takes {duration(fused.median)}:\n"
        f"{number(result.speedup())}x the speed of NumPy, "
        f"and {number(result.speedup(UNFUSED))}x that of unfused.\n"
        + (saving if fused.launches else "Arrays this small go to NumPy: try a larger --size.")
    )
    if device.name == "cpu":
        _build_loops()
    print("Try it on your own function: print(fuse.compare(function, *arrays))")
    return True
