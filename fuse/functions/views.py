"""Functions that give views: the same elements in another shape, with writes going through."""

import operator
from itertools import pairwise
from math import inf, prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fuse.base import layout
from fuse.base.layout import View, as_shape, filled_in
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array, together
from fuse.recording import recorder

__all__ = [
    "array_split",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_arrays",
    "broadcast_to",
    "diagonal",
    "expand_dims",
    "flip",
    "fliplr",
    "flipud",
    "matrix_transpose",
    "moveaxis",
    "permute_dims",
    "ravel",
    "reshape",
    "split",
    "squeeze",
    "swapaxes",
    "transpose",
]


def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    """A view in the new shape where strides allow one, else a copy."""
    a = as_array(a)
    shape = filled_in(shape, a.size)
    if order == "F" or (order == "A" and a.flags.fnc):
        return reshape(a.T, shape[::-1], copy=copy).T
    if order not in ("C", "A", None):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    view = None if copy else a._reshaped(shape)
    if view is not None:
        return a._view(view)
    if copy is False:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return Array._array(recorder.reshape(a._read(), shape))


def ravel(a: Any, order: str = "C") -> Any:
    """The elements along one axis: a view if they are contiguous, else a copy."""
    a = as_array(a)
    if order == "K":
        a = transpose(a, sorted(range(a.ndim), key=lambda axis: -abs(a.strides[axis] or inf)))
    elif order == "F" or (order == "A" and a.flags.fnc):
        a = a.T
    elif order not in ("C", "A", None):
        raise ValueError(f"order must be 'C', 'F', 'A' or 'K', not {order!r}")
    return reshape(a, a.size, copy=not a.flags.c_contiguous)


def transpose(a: Any, axes: Any = None) -> Array:
    """Permute the axes; by default, reverse them."""
    array = as_array(a)
    order = range(array.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, array.ndim)
    if len(order) != array.ndim:
        raise ValueError("axes don't match array")
    return array._view(layout.permute(array._layout(), order))


permute_dims = transpose


def swapaxes(a: Any, axis1: int, axis2: int) -> Array:
    """Exchange two axes."""
    a = as_array(a)
    order = list(range(a.ndim))
    first, second = (normalize_axis_index(axis, a.ndim) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return transpose(a, order)


def matrix_transpose(x: Any, /) -> Array:
    """Exchange the last two axes."""
    x = as_array(x)
    if x.ndim < 2:
        raise ValueError(f"Input array must be at least 2-dimensional, but it is {x.ndim}")
    return swapaxes(x, -1, -2)


def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    """Move axes to new positions, leaving the others in order."""
    a = as_array(a)
    old = normalize_axis_tuple(source, a.ndim, "source")
    new = normalize_axis_tuple(destination, a.ndim, "destination")
    if len(old) != len(new):
        raise ValueError("`source` and `destination` must have the same number of elements")
    moved = dict(zip(new, old))
    rest = (axis for axis in range(a.ndim) if axis not in old)
    return transpose(a, [moved[axis] if axis in moved else next(rest) for axis in range(a.ndim)])


def expand_dims(a: Any, axis: Any = 0) -> Array:
    """Insert axes of extent 1."""
    a = as_array(a)
    ndim = a.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    new = normalize_axis_tuple(axis, ndim)
    return _indexed(a, [None if axis in new else slice(None) for axis in range(ndim)])


def squeeze(a: Any, axis: Any = None) -> Any:
    """Remove axes of extent 1."""
    a = as_array(a)
    units = [axis for axis, extent in enumerate(a.shape) if extent == 1]
    if (axis is None and not units) or (not a.ndim and axis in (0, -1)):
        return a
    gone = units if axis is None else normalize_axis_tuple(axis, a.ndim)
    if not set(gone) <= set(units):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return _indexed(a, [0 if axis in gone else slice(None) for axis in range(a.ndim)])


def flip(m: Any, axis: Any = None) -> Array:
    """Reverse the given axes, or all of them."""
    m = as_array(m)
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    if not m.ndim:
        return Array._new(m._read())
    return _indexed(m, [slice(None, None, -1 if axis in axes else 1) for axis in range(m.ndim)])


def flipud(m: Any) -> Array:
    """Reverse the first axis."""
    return flip(m, 0)


def fliplr(m: Any) -> Array:
    """Reverse the second axis."""
    return flip(m, 1)


def _indexed(a: Array, key: list[Any]) -> Array:
    return a._view(layout.index(a._layout(), tuple(key)))


def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Array:
    """A read-only view in a larger shape."""
    a = as_array(array)
    return a._view(layout.broadcast(a._layout(), as_shape(shape)), writeable=False)


def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Array, ...]:
    """Views of the arrays in their common shape."""
    on_cpu = all([a.device == "cpu" for a in args if isinstance(a, Array)])
    arrays = together([Array._wrapping(a) if on_cpu and type(a) is np.ndarray else a for a in args])
    shape = layout.broadcast_shapes((), *(a.shape for a in arrays))
    return tuple(
        a if a.shape == shape else a._view(layout.broadcast(a._layout(), shape)) for a in arrays
    )


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A read-only view of a diagonal, as the last axis."""
    a, offset = as_array(a), operator.index(offset)
    if a.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    corner = moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    shape, strides, start = corner._layout()
    view = View((*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:])), start)
    return a._view(view, writeable=False)  # type: ignore[no-any-return]


def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    """Every window of `window_shape`, with the window's axes last."""
    a, window = as_array(x), as_shape(window_shape)
    axes = range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim, None, True)
    if len(window) != len(axes):
        raise ValueError(f"window_shape has {len(window)} extents, for {len(axes)} axes")
    extents, strides, offset = a._layout()
    shape = list(extents)
    for along, length in zip(axes, window):
        if shape[along] < length:
            raise ValueError("window shape cannot be larger than input array shape")
        shape[along] -= length - 1
    view = View((*shape, *window), (*strides, *(strides[along] for along in axes)), offset)
    return a._view(view, writeable)


def as_strided(
    x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True
) -> Array:
    """A view with any shape and strides, in bytes, that stay inside the base of `x`."""
    a = as_array(x)
    base = a._linked().cell
    size = base.dtype.itemsize
    shape = a.shape if shape is None else as_shape(shape)
    if strides is None:
        strides = [s * size for s in layout.whole(shape).strides] if shape != a.shape else a.strides
    if len(strides) != len(shape) or any(stride % size for stride in strides):
        raise ValueError(f"as_strided needs one stride for each axis, a multiple of {size} bytes")
    view = View(shape, tuple(operator.index(s) // size for s in strides), a._layout().offset)
    low, high = layout.span(view)
    if 0 not in shape and (low < 0 or high > prod(base.shape)):
        raise ValueError("as_strided would reach outside the array's memory")
    return a._view(view, writeable)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Views of consecutive parts: between the given indices, or that many of nearly one size."""
    a = as_array(ary)
    axis = normalize_axis_index(axis, a.ndim)
    if np.ndim(indices_or_sections):
        cuts = [0, *np.asarray(indices_or_sections).tolist(), None]
    elif (count := int(indices_or_sections)) <= 0:
        raise ValueError("number sections must be larger than 0.")
    else:
        length, longer = divmod(a.shape[axis], count)
        cuts = [part * length + min(part, longer) for part in range(count + 1)]
    return [_indexed(a, [slice(None)] * axis + [slice(*ends)]) for ends in pairwise(cuts)]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Like `array_split`, but a number of parts must divide the axis."""
    a = as_array(ary)
    if not np.ndim(indices_or_sections) and a.shape[axis] % int(indices_or_sections):
        raise ValueError("array split does not result in an equal division")
    return array_split(a, indices_or_sections, axis)


def _at_least(keys: list[tuple[Any, ...]], arrays: tuple[Any, ...]) -> Any:
    results = [a[keys[a.ndim]] if a.ndim < len(keys) else a for a in map(as_array, arrays)]
    return results[0] if len(results) == 1 else tuple(results)


def atleast_1d(*arys: Any) -> Any:
    """Views with at least one axis."""
    return _at_least([(None,)], arys)


def atleast_2d(*arys: Any) -> Any:
    """Views with at least two axes."""
    return _at_least([(None, None), (None,)], arys)


def atleast_3d(*arys: Any) -> Any:
    """Views with at least three axes."""
    return _at_least([(None, None, None), (None, ..., None), (..., None)], arys)
