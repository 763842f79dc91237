"""NumPy's sorts, through the fallback, with the Array API's `descending`."""

from typing import Any

import numpy as np

from .fallback import fallback
from .views import flip

__all__ = ["argsort", "sort"]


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
    return fallback(np.sort, a, axis, kind, order, stable=stable)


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
    stable = True if stable is None and kind is None else stable
    return fallback(np.argsort, a, axis, kind, order, stable=stable)
