"""fuse.lambdify against SymPy's own NumPy lambdify, on formulas of 50 terms."""

import argparse
from itertools import product

import numpy as np
import sympy
from sympy import Rational, cos, exp, sin
from sympy.abc import x, y, z

import fuse
from fuse.tools.tables import Table, duration, number

_POWERS = sorted(product(range(6), repeat=3), key=sum)[1:51]

FORMULAS = {
    "polynomial": sum(
        Rational(1, n + 2) * x**i * y**j * z**k for n, (i, j, k) in enumerate(_POWERS)
    ),
    "power series": sum((-x) ** k / k for k in range(1, 51)),
    "Fourier series": sum(sin(k * x) / k + cos(k * y) / k**2 for k in range(1, 26)),
    "Gaussians": sum(exp(-k * (x - Rational(k, 50)) ** 2) / k for k in range(1, 51)),
    "rational": sum(k * y / (x**2 + k) for k in range(1, 51)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000_000)
    parser.add_argument("--only", choices=FORMULAS, help="one formula instead of all")
    args = parser.parse_args()
    fuse.set_options(wait_for_compiler=True)
    rng = np.random.default_rng(0)
    rows = []
    for name in [args.only] if args.only else FORMULAS:
        expr = FORMULAS[name]
        symbols = sorted(expr.free_symbols, key=str)
        result = fuse.compare(
            fuse.lambdify(symbols, expr),
            *(rng.uniform(0.1, 0.9, args.size) for _ in symbols),
            reference=sympy.lambdify(symbols, expr, "numpy"),
        )
        fused = result.timing("fused")
        times = (fused.compile_seconds, fused.median, result.timing("NumPy").median)
        ratio = f"{number(result.speedup())}x"
        rows.append([name, str(fused.launches), *map(duration, times), ratio, f"{fused.error:.0e}"])
    print(f"{args.size:,} float64 points on {result.device}: {result.hardware}\n")
    header = ["formula", "launches", "compile", "fuse", "SymPy", "speed-up", "difference"]
    print(Table(header, rows).text())


if __name__ == "__main__":
    main()
