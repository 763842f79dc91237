"""NumPy's sorts, transforms and solvers in terms of CuPy's, with the differences made good.

A form takes the `cupy` module and then NumPy's arguments. It never writes to its arrays. NumPy has
checked the call on small stand-ins, and the results are converted to the types that it gave there.
A form that lacks an argument, or raises, leaves the call to NumPy.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fuse.base.settings import FAST_MATH, current


class Form(NamedTuple):
    function: Callable[..., Any]
    arrays: int = 1  # how many of its first arguments are data
    waits: bool = False  # CuPy waits for the device, to find a shape or an error


# Sorting.


def _sortable(cp: Any, a: Any) -> Any:
    """CuPy sorts a vector by its bits, which puts a NaN that has a sign first."""
    return cp.where(cp.isnan(a), a.dtype.type(np.nan), a) if a.dtype.kind == "f" else a


def _sort(cp: Any, a: Any, axis: Any = -1, kind: Any = None, order: Any = None, **how: Any) -> Any:
    return cp.sort(_stably(cp, a, how), axis)


def _argsort(
    cp: Any, a: Any, axis: Any = -1, kind: Any = None, order: Any = None, **how: Any
) -> Any:
    return cp.argsort(_stably(cp, a, how), axis)


def _stably(cp: Any, a: Any, how: dict[str, Any]) -> Any:
    """CuPy's one kind of sort is stable, so it serves for all of NumPy's."""
    if how.get("descending"):
        raise NotImplementedError("it sorts only upwards")
    return _sortable(cp, a)


def _partitioned(sort: Callable[..., Any]) -> Form:
    """What is sorted is partitioned, and CuPy's own partition sorts for all but a small `kth`."""

    def form(cp: Any, a: Any, kth: Any, axis: Any = -1, kind: Any = None, order: Any = None) -> Any:
        np.broadcast_to(0, a.size if axis is None else a.shape[axis])[np.asarray(kth)]  # in range?
        return sort(cp, a, axis)

    return Form(form)


def _lexsort(cp: Any, keys: Any, axis: int = -1) -> Any:
    """One key at a time, since CuPy's own needs them all in one type."""
    first, *others = keys
    order = _argsort(cp, first, axis)
    for key in others:
        if key.shape != first.shape:
            raise ValueError("all keys need to be the same shape")
        by_key = _argsort(cp, cp.take_along_axis(key, order, axis), axis)
        order = cp.take_along_axis(order, by_key, axis)
    return order


def _unique(
    cp: Any,
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    if axis is not None and ar.ndim > 1:
        raise NotImplementedError("it compares rows one pair at a time")
    wanted = return_index, return_inverse, return_counts
    return cp.unique(_sortable(cp, ar), *wanted, equal_nan=equal_nan)


def _unique_with(*wanted: bool) -> Form:
    return Form(lambda cp, x: _unique(cp, x, *wanted, equal_nan=False), waits=True)


def _union1d(cp: Any, ar1: Any, ar2: Any) -> Any:
    return _unique(cp, cp.concatenate([ar1.ravel(), ar2.ravel()]))


# Medians and quantiles. CuPy's `quantile` overlooks NaNs, and its `nanmedian` infinities, so all
# are read from its sort.


def _ranked(cp: Any, a: Any, axis: Any, skips_nan: bool) -> tuple[Any, Any, tuple[int, ...]]:
    """Sorted rows, how many of each count (0 if it gives NaN), and the shape with `keepdims`."""
    if a.dtype.kind not in "iuf":
        raise NotImplementedError(f"it has no quantiles of {a.dtype}")
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    kept = [k for k in range(a.ndim) if k not in axes]
    rows = _sort(cp, a.transpose([*kept, *axes]).reshape([a.shape[k] for k in kept] + [-1]))
    if skips_nan:
        counts = (rows == rows).sum(-1, keepdims=True)
    else:
        counts = (rows[..., -1:] == rows[..., -1:]) * np.int64(rows.shape[-1])
    return rows, counts, tuple(1 if k in axes else n for k, n in enumerate(a.shape))


def _at_rank(cp: Any, rows: Any, counts: Any, rank: Any) -> Any:
    """A row that gives NaN ends in one."""
    return cp.take_along_axis(rows, cp.where(counts > 0, rank, -1).astype(np.int64), -1)


def _median(skips_nan: bool) -> Form:
    def form(
        cp: Any,
        a: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Any:
        rows, counts, shape = _ranked(cp, a, axis, skips_nan)
        ranks = (counts - 1) // 2, counts // 2
        low, high = (_at_rank(cp, rows, counts, rank).astype(np.float64) for rank in ranks)
        middle = cp.where(counts % 2 == 1, low, (low + high) / 2)
        return middle.reshape(shape if keepdims else rows.shape[:-1])

    return Form(form)


def _quantile(scale: int, skips_nan: bool) -> Form:
    def form(
        cp: Any,
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Any:
        rows, counts, shape = _ranked(cp, a, axis, skips_nan)
        place = (counts - 1) * cp.asarray(np.true_divide(np.ravel(q), scale, dtype=np.float64))
        if rounding := {"lower": cp.floor, "higher": cp.ceil, "nearest": cp.rint}.get(method):
            values = _at_rank(cp, rows, counts, rounding(place))
        elif method in ("linear", "midpoint"):
            below = cp.floor(place)
            ranks = below, cp.minimum(below + 1, counts - 1)
            low, high = (_at_rank(cp, rows, counts, rank).astype(np.float64) for rank in ranks)
            part = place - below if method == "linear" else (cp.ceil(place) - below) / 2
            gap = high - low
            values = cp.where(part < 0.5, low + gap * part, high - gap * (1 - part))
        else:
            raise NotImplementedError(f"it has no method {method!r}")
        shape = shape if keepdims else rows.shape[:-1]
        return cp.moveaxis(values, -1, 0).reshape(np.shape(q) + shape)

    return Form(form)


# Fourier transforms.


def _along_one(name: str) -> Form:
    def form(
        cp: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None, out: Any = None
    ) -> Any:
        axis = normalize_axis_index(axis, a.ndim)
        if name in ("irfft", "hfft") and a.dtype.kind == "c":
            a = _with_real_ends(a, 2 * (a.shape[axis] - 1) if n is None else n, axis)
        return getattr(cp.fft, name)(a, n, axis, norm)

    return Form(form)


def _with_real_ends(a: Any, n: int, axis: int) -> Any:
    """NumPy ignores the imaginary parts that a real signal cannot have. cuFFT need not."""
    a = a.copy()
    for end in (0,) if n % 2 or n // 2 >= a.shape[axis] else (0, n // 2):
        a.imag[(slice(None),) * axis + (slice(end, end + 1),)] = 0
    return a


def _along_several(name: str, usual: Any) -> Form:
    def form(
        cp: Any, a: Any, s: Any = None, axes: Any = usual, norm: Any = None, out: Any = None
    ) -> Any:
        if axes is None:
            axes = range(-(a.ndim if s is None else len(s)), 0)
        axes = normalize_axis_tuple(axes, a.ndim)
        if s is not None:
            s = tuple(a.shape[axis] if n == -1 else n for n, axis in zip(s, axes, strict=True))
        if name != "irfftn":
            return getattr(cp.fft, name)(a, s, axes, norm)
        if len(axes) > 1:
            a = cp.fft.ifftn(a, s and s[:-1], axes[:-1], norm)
        return _along_one("irfft").function(cp, a, s and s[-1], axes[-1], norm)

    return Form(form)


def _shift(name: str) -> Form:
    return Form(lambda cp, x, axes=None: getattr(cp.fft, name)(x, axes))


# Linear algebra.


def _factorising(function: Callable[..., Any], arrays: int = 1) -> Form:
    """Like NumPy's, these compute in double precision, and raise if a factorisation fails."""

    def form(cp: Any, *args: Any, **kwargs: Any) -> Any:
        least = np.float32 if current().flags & FAST_MATH else np.float64
        dtype = np.result_type(least, *(np.result_type(a.dtype, 1.0) for a in args[:arrays]))
        data = [a.astype(dtype, copy=False) for a in args[:arrays]]
        if not all(cp.isfinite(a).all() for a in data):
            raise NotImplementedError("its errors for infinities and NaNs are not NumPy's")
        with import_module("cupyx").errstate(linalg="raise"):
            return function(cp, *data, *args[arrays:], **kwargs)

    return Form(form, arrays, waits=True)


def _namesake(name: str, cp: Any, *args: Any, **kwargs: Any) -> Any:
    return getattr(cp.linalg, name)(*args, **kwargs)


def _solve(cp: Any, a: Any, b: Any) -> Any:
    """CuPy does not broadcast stacks."""
    columns = b[:, None] if b.ndim == 1 else b
    stack = np.broadcast_shapes(a.shape[:-2], columns.shape[:-2])
    x = cp.linalg.solve(*(cp.broadcast_to(m, stack + m.shape[-2:]) for m in (a, columns)))
    return x[..., 0] if b.ndim == 1 else x


def _cholesky(cp: Any, a: Any, *, upper: bool = False) -> Any:
    if upper:
        return cp.linalg.cholesky(a.swapaxes(-1, -2)).swapaxes(-1, -2)
    return cp.linalg.cholesky(a)


def _svdvals(cp: Any, x: Any) -> Any:
    return cp.linalg.svd(x, compute_uv=False)


def _matrix_rank(cp: Any, a: Any, tol: Any = None) -> Any:
    if a.ndim < 2:
        return (a != 0).any()
    values = _factorising(_svdvals).function(cp, a)
    eps = np.finfo(np.result_type(a.dtype, 1.0)).eps  # of its own type, not of the wider one
    least = values[..., :1] * (max(a.shape[-2:]) * eps) if tol is None else float(tol)
    return (values > least).sum(-1)


_AS_THEY_ARE = ("cond", "det", "eigh", "eigvalsh", "inv", "norm", "pinv", "qr", "slogdet", "svd")

# By NumPy's function.
FORMS: dict[Any, Form] = {
    **dict.fromkeys((np.sort, np.ndarray.sort), Form(_sort)),
    **dict.fromkeys((np.argsort, np.ndarray.argsort), Form(_argsort)),
    **dict.fromkeys((np.partition, np.ndarray.partition), _partitioned(_sort)),
    **dict.fromkeys((np.argpartition, np.ndarray.argpartition), _partitioned(_argsort)),
    np.sort_complex: Form(_sort),
    np.lexsort: Form(_lexsort),
    np.unique: Form(_unique, waits=True),
    np.unique_values: _unique_with(False, False, False),
    np.unique_counts: _unique_with(False, False, True),
    np.unique_inverse: _unique_with(False, True, False),
    np.unique_all: _unique_with(True, True, True),
    np.union1d: Form(_union1d, 2, waits=True),
    np.median: _median(False),
    np.nanmedian: _median(True),
    np.quantile: _quantile(1, False),
    np.nanquantile: _quantile(1, True),
    np.percentile: _quantile(100, False),
    np.nanpercentile: _quantile(100, True),
    **{
        getattr(np.fft, n): _along_one(n) for n in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
    },
    **{
        getattr(np.fft, name + suffix): _along_several(name + "n", usual)
        for name in ("fft", "ifft", "rfft", "irfft")
        for suffix, usual in (("2", (-2, -1)), ("n", None))
    },
    **{getattr(np.fft, name): _shift(name) for name in ("fftshift", "ifftshift")},
    **{getattr(np.linalg, name): _factorising(partial(_namesake, name)) for name in _AS_THEY_ARE},
    np.linalg.lstsq: _factorising(partial(_namesake, "lstsq"), 2),
    np.linalg.solve: _factorising(_solve, 2),
    np.linalg.cholesky: _factorising(_cholesky),
    np.linalg.svdvals: _factorising(_svdvals),
    np.linalg.matrix_rank: Form(_matrix_rank, waits=True),
}
