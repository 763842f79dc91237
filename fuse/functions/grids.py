"""Coordinate grids and NumPy's index tricks. A grid takes no memory."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from fuse.base.nesting import mapped
from fuse.base.settings import current, recording
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array, together
from fuse.frontend.routing import Route
from fuse.functions.creation import arange, empty
from fuse.functions.manipulation import nonzero, stack
from fuse.functions.views import broadcast_arrays

__all__ = ["c_", "fromfunction", "indices", "ix_", "mgrid", "ogrid", "r_"]


def _along_own_axes(vectors: list[Array]) -> tuple[Array, ...]:
    count = len(vectors)
    return tuple(
        vector[(None,) * axis + (slice(None),) + (None,) * (count - axis - 1)]
        for axis, vector in enumerate(vectors)
    )


def _is_small(size: int) -> bool:
    return size < current().at_once and current().target().name == "cpu"


def _dense(axes: tuple[Array, ...]) -> Any:
    return stack(broadcast_arrays(*axes))


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    """For each axis of a grid, every element's index along it."""
    axes = _along_own_axes([arange(extent, dtype=dtype) for extent in empty(dimensions).shape])
    if sparse:
        return axes
    return _dense(axes) if axes else empty(0, dtype)


def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = float, **kwargs: Any
) -> Any:
    """`function`, called once with the coordinates of every element."""
    if _is_small(prod(shape)):
        return function(*map(Array._adopted, map(np.array, np.indices(shape, dtype))), **kwargs)
    with recording():
        axes = [axis.copy() for axis in broadcast_arrays(*indices(shape, dtype, sparse=True))]
    return function(*axes, **kwargs)


def ix_(*args: Any) -> tuple[Array, ...]:
    """Indices that pick the cross product of some sequences."""
    vectors = []
    for given, vector in zip(args, together(args)):
        if vector.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        if not vector.size and not hasattr(given, "dtype"):
            vector = vector.astype(np.intp)
        vectors.append(nonzero(vector)[0] if vector.dtype.kind == "b" else vector)
    return _along_own_axes(vectors)


def _with_numbers(key: Any) -> Any:
    """`key`, with the arrays in its slices read."""

    def plain(item: slice) -> slice:
        return slice(*mapped(Array._value, (item.start, item.stop, item.step), Array))

    return mapped(plain, key, slice)


class _Grid:
    """Index with slices for a grid. An imaginary step is a number of points, ends included."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        key = _with_numbers(key)
        if isinstance(key, tuple) and _is_small(prod(map(np.size, np.ogrid[key]))):
            made = (np.ogrid if self._sparse else np.mgrid)[key]
            return mapped(Array._adopted, made, np.ndarray)
        with recording():
            return self._recorded(key)

    def _recorded(self, key: Any) -> Any:
        if isinstance(key, slice) and not np.iscomplexobj(key.step):
            return arange(key.start, key.stop, key.step)
        # NumPy rounds the few coordinates; only their broadcast is large.
        axes = np.ogrid[key]
        if isinstance(key, slice):
            return as_array(axes)
        return tuple(together(axes)) if self._sparse else _dense(tuple(together(axes)))


class _Joiner:
    """Index with arrays, numbers and slices to join them."""

    def __init__(self, joiner: Any) -> None:
        self._join = Route(None, joiner.__getitem__)

    def __getitem__(self, key: Any) -> Any:
        return self._join(_with_numbers(key))


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
r_, c_ = _Joiner(np.r_), _Joiner(np.c_)
