"""Every loop of every op in the table, with awkward inputs."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

import fuse
from fuse.base.ops import MATH, ROWS

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(name) for name in ("f2", "f4", "f8")]
COMPLEXES = [np.dtype("c8"), np.dtype("c16")]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS, *COMPLEXES]

COSTLY_BUT_EXACT = {"floor_divide", "remainder", "fmod"}
ROUNDED_IF_COMPLEX = {"multiply", "divide", "square", "reciprocal", "sqrt", "absolute", "sign"}


class Call(NamedTuple):
    """`function(xp, *args)` gives one array, with `xp` either NumPy or fuse."""

    name: str
    function: Callable
    args: tuple
    exact: bool = True


def _integer_samples(dtype, rng):
    info = np.iinfo(dtype)
    sizes = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 33, 63, 64, 100, info.max // 2 + 1, info.max]
    # Each rounds differently once than twice, or is near a limit of division through floats.
    sizes += [2**24 + 1, 2**49 - 1, 2**50 - 1, 2**53 + 1, 2**60 + 2**36 + 1]
    edges = {n for size in sizes for n in (size, -size) if info.min <= n <= info.max}
    noise = rng.integers(info.min, info.max, 16, dtype) >> rng.integers(0, info.bits, 16, dtype)
    return np.concatenate([np.array(sorted(edges), dtype), noise])


def _float_samples(dtype, rng):
    info = np.finfo(dtype)
    sizes = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 100.7, 200, 65519.9, 65520, 3e9, 1e19, np.inf]
    sizes += [1 + 2**-11 + 2**-40, 2.0**info.nmant + 1, info.max, info.tiny]
    sizes += [info.smallest_subnormal]
    noise = rng.normal(size=16) * 10 ** rng.uniform(-4, 4, 16)
    return np.array([*sizes, *(-size for size in sizes), np.nan, *noise], dtype)


def complex_grid(parts, dtype):
    """Every pair of `parts` and their negatives, built so as to keep NaNs and zeros apart."""
    parts = np.concatenate([parts, np.negative(parts)])
    grid = np.empty((len(parts), len(parts)), dtype)
    grid.real, grid.imag = parts[:, None], parts
    return grid.ravel()


@cache
def samples(dtype):
    rng = np.random.default_rng(0)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "c":
        return complex_grid([0, 0.5, 1, 2, np.inf, np.nan], dtype)
    with np.errstate(over="ignore"):
        return (_float_samples if dtype.kind == "f" else _integer_samples)(dtype, rng)


def _loops(ufunc, dtype):
    """The operand types of each of the ufunc's loops that starts with `dtype`."""
    loops = (tuple(map(np.dtype, types.split("->")[0])) for types in ufunc.types)
    return dict.fromkeys(loop for loop in loops if loop[0] == dtype and set(loop) <= set(DTYPES))


def _applying(op):
    def function(xp, *args):
        result = getattr(xp, op.ufunc.__name__)(*args)
        return result[op.output] if op.ufunc.nout > 1 else result

    return function


def is_exact(op, dtype):
    if dtype.kind == "c" and op.name in ROUNDED_IF_COMPLEX:
        return False
    return dtype.kind not in "fc" or op.cost < MATH or op.name in COSTLY_BUT_EXACT


def op_calls(dtype):
    """Each op on every pair of samples. The operands have one length, so that they fuse."""
    values = samples(dtype)
    count = max(len(values), 64)
    first = np.repeat(values, count)

    @cache
    def second(other, exponent):
        column = np.resize(samples(other), count)
        return np.tile(np.maximum(column, 0) if exponent else column, len(values))

    for op in ROWS:
        exponent = op.name == "power" and dtype.kind == "i"
        for loop in _loops(op.ufunc, dtype):
            args = (first, *(second(other, exponent) for other in loop[1:]))
            name = f"{op.name}({', '.join(map(str, loop))})"
            yield Call(name, _applying(op), args, is_exact(op, dtype))
    other = second(dtype, False)
    yield Call("where", lambda xp, x, y: xp.where(x < y, x, y), (first, other))
    yield Call("real", lambda xp, x: xp.real(x), (first,))
    yield Call("imag", lambda xp, x: xp.imag(x), (first,))


def _in_range(values, dtype):
    """`values`, with zero for those whose cast to `dtype` is unspecified."""
    if values.dtype.kind not in "fc" or dtype.kind not in "iu":
        return values
    info = np.iinfo(dtype)
    fits = [info.min - 1 < float(value) < info.max + 1 for value in values.real]
    return np.where(fits, values, 0)


def cast_calls(dtype):
    values = np.resize(samples(dtype), 200)
    for target in DTYPES:

        def function(xp, x, target=target):
            return (x if target.kind in "bc" else x.real).astype(target)

        yield Call(f"{dtype} to {target}", function, (_in_range(values, target),))


def record(calls):
    """Each call with its lazy result. Calls that share an operand share its array."""
    hosts = {id(arg): arg for call in calls for arg in call.args}
    arrays = {key: fuse.asarray(host) for key, host in hosts.items()}
    return [(call, call.function(fuse, *(arrays[id(arg)] for arg in call.args))) for call in calls]
