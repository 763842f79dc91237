"""NumPy's sorts, through the fallback, with the Array API's `descending`."""

from functools import wraps
from typing import Any

import numpy as np

from fuse.frontend.routing import Route
from fuse.functions.views import flip

__all__ = ["argsort", "sort"]

MANY = 1 << 12


def sort(
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Any:
    """A sorted copy."""
    if descending:
        return flip(sort(flip(a, axis), axis, kind, order, stable=stable), axis).copy()
    return _SORT(a, axis, kind, order, stable=stable)


def argsort(
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Any:
    """The positions that sort `a`. Ties keep their order unless `kind` or `stable` is given."""
    if descending:
        backwards = argsort(flip(a, axis), axis, kind, order, stable=stable)
        return backwards.shape[axis or 0] - 1 - flip(backwards, axis)
    if stable is None and kind is None and order is None and getattr(a, "device", "cpu") == "cpu":
        return _STABLE_ARGSORT(a, axis)
    stable = True if stable is None and kind is None else stable
    return _ARGSORT(a, axis, kind, order, stable=stable)


@wraps(np.argsort, assigned=["__name__"], updated=())
def _stable_argsort(a: Any, axis: Any) -> Any:
    """NumPy's SIMD sort is several times as quick as its stable one, even with ties to mend."""
    wide = type(a) is np.ndarray and a.dtype.kind in "iuf" and a.itemsize >= 4
    if not (wide and a.size >= MANY and axis is not None and 64 <= a.shape[axis] < 2**31):
        return np.argsort(a, axis, stable=True)
    a = np.moveaxis(a, axis, -1)
    order, values = np.argsort(a), np.sort(a)
    # NaNs come last, and are ties too.
    rises = (values[..., 1:] != values[..., :-1]) & (values[..., :-1] == values[..., :-1])
    if not rises.all():
        order[..., 1:] |= np.cumsum(rises, -1) << 32
        order.sort()
        order &= 0xFFFFFFFF
    return np.moveaxis(order, -1, axis)


_SORT, _ARGSORT, _STABLE_ARGSORT = (Route(None, f) for f in (np.sort, np.argsort, _stable_argsort))
