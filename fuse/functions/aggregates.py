"""Comparisons, averages and running totals that are short compositions of the reductions."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fuse.frontend.conversion import as_array, together
from fuse.frontend.outputs import deliver
from fuse.functions import reductions
from fuse.functions.creation import full_like
from fuse.functions.elementwise import isclose
from fuse.functions.manipulation import concatenate
from fuse.functions.views import atleast_1d, broadcast_to, diagonal

__all__ = ["allclose", "array_equal", "average", "cumulative_prod", "cumulative_sum", "trace"]


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(reductions.all(isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    """Whether the shapes and all the elements are equal."""
    try:
        a, b = together((a1, a2))
    except (TypeError, ValueError):  # text, None or a ragged list
        return np.array_equal(np.asarray(a1, object), np.asarray(a2, object))
    if a.shape != b.shape:
        return False
    return bool(((a == b) | (a != a) & (b != b) if equal_nan else a == b).all())


def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    """The weighted mean over `axis`. With `returned`, also the sum of the weights."""
    a = as_array(a) if weights is None else together((a, weights))[0]
    axes = None if axis is None else normalize_axis_tuple(axis, a.ndim)
    if weights is None:
        mean = a.mean(axes, keepdims=keepdims)
        total = full_like(mean, a.size / mean.size if returned else 0)
    else:
        w = _aligned(together((a, weights))[1], a.shape, axes)
        dtype = np.result_type(a.dtype, w.dtype, *["f8"] * (a.dtype.kind in "biu"))
        total = w.sum(axes, dtype, keepdims=keepdims)
        if (total == 0).any():
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        mean = (a.astype(dtype, copy=False) * w).sum(axes, keepdims=keepdims) / total
    return (mean, broadcast_to(total, mean.shape).copy()) if returned else mean


def _aligned(weights: Any, shape: tuple[int, ...], axes: tuple[int, ...] | None) -> Any:
    if weights.shape == shape:
        return weights
    if axes is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    if weights.shape != tuple(shape[axis] for axis in axes):
        raise ValueError("Shape of weights must be consistent with shape of a along the axis.")
    kept = [extent if axis in axes else 1 for axis, extent in enumerate(shape)]
    return weights.transpose(np.argsort(axes).tolist()).reshape(kept)


def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    """The sum along a diagonal."""
    return reductions.sum(diagonal(a, offset, axis1, axis2), -1, dtype, out)


def _cumulative(scan: Any, identity: int, name: str) -> Any:
    def function(
        x: Any,
        /,
        *,
        axis: int | None = None,
        dtype: Any = None,
        out: Any = None,
        include_initial: bool = False,
    ) -> Any:
        x = atleast_1d(x)
        if axis is None and x.ndim > 1:
            raise ValueError("For arrays with more than one dimension, `axis` is required.")
        axis = normalize_axis_index(axis or 0, x.ndim)
        if not include_initial:
            return scan(x, axis, dtype, out)
        running = scan(x, axis, dtype)
        first = full_like(running, identity, shape=(*x.shape[:axis], 1, *x.shape[axis + 1 :]))
        return deliver(concatenate((first, running), axis)._read(), out, name)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{scan.__name__}` along `axis`, which may start from {identity}."
    return function


cumulative_sum = _cumulative(reductions.cumsum, 0, "cumulative_sum")
cumulative_prod = _cumulative(reductions.cumprod, 1, "cumulative_prod")
