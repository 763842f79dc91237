"""Scatters and searches against NumPy in the same run: `python benchmarks/scatters.py`.

Each row is NumPy's time over fuse's, for a call and reading its result. The first call of a row
runs on whatever the cache holds; `later` is the best of several after the compiler has finished.
"""

import argparse
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

import fuse


def updated(ufunc: np.ufunc, table: Any, *args: Any) -> Any:
    ufunc.at(table, *args)
    return table


def embedding_gradient(table: Any, rows: Any, g: Any) -> Any:
    if type(table) is np.ndarray:
        return updated(np.add, np.zeros_like(table), rows, g * 2)
    return fuse.vjp(lambda table: table[rows] * 2, table)[1](g)[0]


def cases(n: int) -> dict[str, tuple[Callable[..., Any], tuple[Any, ...]]]:
    rng = np.random.default_rng(0)
    x, few, many = rng.standard_normal(n), rng.integers(0, 256, n), rng.integers(0, n, n)
    rows, g = rng.integers(0, 5000, n // 64), rng.standard_normal((n // 64, 64), np.float32)
    table, line = np.zeros((5000, 64), np.float32), np.zeros(n)
    return {
        "add.at": (lambda *args: updated(np.add, *args), (line, many, x)),
        "add.at of an expression": (
            lambda a, i, x: updated(np.add, a, i, x * x + 1),
            (line, few, x),
        ),
        "add.at of rows": (lambda *args: updated(np.add, *args), (table, rows, g)),
        "add.at by two indices": (
            lambda a, i, j: updated(np.add, a, (i, j), 1),
            (np.zeros((256, 256), np.int32), few, few[::-1].copy()),
        ),
        "maximum.at": (lambda *args: updated(np.maximum, *args), (line, few, x)),
        "embedding gradient": (embedding_gradient, (table, rows, g)),
        "bincount": (np.bincount, (few,)),
        "bincount of bytes": (np.bincount, (few.astype(np.uint8),)),
        "bincount, many bins": (np.bincount, (many,)),
        "bincount, weights": (np.bincount, (few, x)),
        "bincount of an expression": (lambda i, x: np.bincount(i % 100, x * x, 100), (many, x)),
        "histogram": (lambda x: np.histogram(x, 100)[0], (x,)),
        "histogram, weights": (lambda x: np.histogram(x, 100, (-2, 2), weights=x * x)[0], (x,)),
        "repeat": (np.repeat, (x, few % 3)),
        "searchsorted": (np.searchsorted, (np.sort(x[:10_000]), x[: n // 8])),
    }


def seconds(function: Callable[..., Any], args: tuple[Any, ...]) -> float:
    start = perf_counter()
    result = function(*args)
    if type(result) is not np.ndarray:
        fuse.evaluate(result)
        result.flat[0].item()
    return perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=4_000_000, help="updates in each call")
    parser.add_argument("--device", default=None)
    options = parser.parse_args()
    fuse.set_options(device=options.device)
    print(f"{'':28}{'NumPy, ms':>10}{'first':>8}{'later':>8}")
    for name, (function, hosts) in cases(options.size).items():
        arrays = tuple(map(fuse.asarray, hosts))
        first = seconds(function, arrays)
        with fuse.options(wait_for_compiler=True):
            seconds(function, arrays)
        pairs = [(seconds(function, hosts), seconds(function, arrays)) for _ in range(5)]
        theirs, ours = map(min, zip(*pairs))
        print(f"{name:28}{1e3 * theirs:10.2f}{theirs / first:7.1f}x{theirs / ours:7.1f}x")


if __name__ == "__main__":
    main()
