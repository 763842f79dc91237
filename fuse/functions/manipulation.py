"""Joining, repeating and rearranging arrays."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fuse.base.boxes import replaced
from fuse.base.elements import BOOL, INT64, checked
from fuse.base.layout import as_shape, broadcast_shapes
from fuse.base.nesting import found
from fuse.base.primitives import CONCATENATE, PAD, ROLL
from fuse.base.segments import Padding, Widths
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array, together
from fuse.frontend.outputs import deliver, deliver_exactly
from fuse.functions import views
from fuse.functions.creation import tri
from fuse.functions.elementwise import where
from fuse.functions.repetition import repeat, tile
from fuse.ir.graph import load
from fuse.ir.storage import allocate
from fuse.recording import advanced, gathers, recorder
from fuse.recording.indexing import unsafe_cast
from fuse.recording.operators import PYTHON_NUMBERS

__all__ = [
    "append",
    "argwhere",
    "column_stack",
    "concat",
    "concatenate",
    "diff",
    "dstack",
    "flatnonzero",
    "hstack",
    "meshgrid",
    "nonzero",
    "outer",
    "pad",
    "repeat",
    "roll",
    "stack",
    "take",
    "take_along_axis",
    "tile",
    "tril",
    "triu",
    "unstack",
    "vstack",
]

# Every element of a fused join looks at every piece, so more than this are written one by one.
MAX_FUSED_PIECES = 6
MAX_TURNS = 3  # times that a fused pad repeats the array on one side


def _slab(axis: int, start: Any, stop: Any) -> tuple[slice, ...]:
    return (slice(None),) * axis + (slice(start, stop),)


def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    """Join arrays along an existing axis."""
    if isinstance(arrays, list | tuple) and any([type(a) in PYTHON_NUMBERS for a in arrays]):
        return NotImplemented  # their types give way to the arrays'
    pieces = together(arrays)
    if not pieces:
        raise ValueError("need at least one array to concatenate")
    if axis is None:
        pieces, axis = [views.ravel(piece) for piece in pieces], 0
    first = pieces[0]
    if not all(piece.ndim for piece in pieces):
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = normalize_axis_index(axis, first.ndim)
    for piece in pieces:
        if piece.ndim != first.ndim or replaced(piece.shape, axis, 0) != replaced(
            first.shape, axis, 0
        ):
            raise ValueError(
                "all the input array dimensions except for the concatenation axis must match "
                f"exactly, but there are shapes {first.shape} and {piece.shape}"
            )
    dtype = out.dtype if dtype is None and out is not None else dtype
    dtype = checked(np.result_type(*{p.dtype for p in pieces}) if dtype is None else dtype)
    for piece in pieces:
        if not np.can_cast(piece.dtype, dtype, casting):
            raise TypeError(f"Cannot cast {piece.dtype!r} to {dtype!r} by the rule {casting!r}")

    pieces = [piece for piece in pieces if piece.size] or pieces
    ends = list(accumulate(piece.shape[axis] for piece in pieces))
    shape = as_shape(replaced(first.shape, axis, ends[-1]))
    if 0 in shape:
        node = recorder.full(dtype.type(0), shape, first._device)
    elif len(pieces) == 1:
        node = unsafe_cast(pieces[0]._read(), dtype)
    elif len(pieces) <= MAX_FUSED_PIECES:
        nodes = [recorder.convert(piece._read(), dtype) for piece in pieces]
        node = recorder.with_line(CONCATENATE, nodes, shape, dtype, axis)
    else:
        result = Array._new(load(allocate(first._device, shape, dtype)))
        for piece, end in zip(pieces, ends):
            result[_slab(axis, end - piece.shape[axis], end)] = piece
        node = result._read()
    return deliver_exactly(node, out, "concatenate")


concat = concatenate


def stack(arrays: Any, axis: int = 0, out: Any = None, **options: Any) -> Any:
    """Join arrays of one shape along a new axis."""
    pieces = together(arrays)
    if len({piece.shape for piece in pieces}) > 1:
        raise ValueError("all input arrays must have the same shape")
    return concatenate([views.expand_dims(piece, axis) for piece in pieces], axis, out, **options)


def vstack(tup: Any, **options: Any) -> Any:
    """Join as rows."""
    return concatenate([views.atleast_2d(piece) for piece in together(tup)], 0, **options)


def hstack(tup: Any, **options: Any) -> Any:
    """Join along the second axis, or along the only one."""
    pieces = [views.atleast_1d(piece) for piece in together(tup)]
    return concatenate(pieces, int(bool(pieces) and pieces[0].ndim > 1), **options)


def dstack(tup: Any) -> Any:
    """Join along the third axis."""
    return concatenate([views.atleast_3d(piece) for piece in together(tup)], 2)


def column_stack(tup: Any) -> Any:
    """Join as columns."""
    return concatenate([p if p.ndim > 1 else views.atleast_2d(p).T for p in together(tup)], 1)


def append(arr: Any, values: Any, axis: Any = None) -> Any:
    """`arr` followed by `values`."""
    return concatenate(together([arr, values]), axis)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The views of `x` at each index of `axis`."""
    x = as_array(x)
    if not x.ndim:
        raise ValueError("Input array must be at least 1-d.")
    moved = views.moveaxis(x, axis, 0)
    return tuple(moved[i] for i in range(len(moved)))


def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    """The elements at `indices` along `axis`, or of the flattened array."""
    a = as_array(a, device=next((x.device for x in (a, indices) if isinstance(x, Array)), None))
    if axis is None or not a.ndim:
        a, axis = views.reshape(a, a.size), axis or 0
    axis = normalize_axis_index(axis, a.ndim)
    indices = indices if isinstance(indices, Array) else np.asarray(indices)
    if indices.dtype.kind not in "biu" and indices.size:
        raise TypeError(f"indices must be integers, not {indices.dtype}")
    indices = indices.astype(INT64)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if mode != "raise" and a.shape[axis]:
        indices = indices % a.shape[axis] if mode == "wrap" else indices.clip(0, a.shape[axis] - 1)
    return deliver_exactly(advanced.read(a, (slice(None),) * axis + (indices,)), out, "take")


def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Array:
    """For each line of `arr` along `axis`, the elements at the matching line of `indices`."""
    a, index = together([arr, indices])
    if axis is None:
        a, axis = views.reshape(a, a.size), 0
    axis = normalize_axis_index(axis, a.ndim)
    if index.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if index.ndim != a.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    shape = broadcast_shapes(replaced(a.shape, axis, 1), index.shape)
    safe = advanced.in_range(index._read(), a.shape[axis], axis, a)
    return Array._new(gathers.take_along(a, {axis: safe}, shape))


def nonzero(a: Any) -> tuple[Array, ...]:
    """The indices of the elements that are not zero. This evaluates `a`, to count them."""
    a = as_array(a)
    if not a.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use atleast_1d(a) instead.")
    return tuple(map(Array._new, gathers.nonzero(recorder.convert(a._read(), BOOL))))


def flatnonzero(a: Any) -> Array:
    """`nonzero` of the flattened array."""
    a = as_array(a)
    mask = recorder.convert(a._read(), BOOL)
    return Array._new(gathers.true_positions(mask))


def argwhere(a: Any) -> Any:
    """`nonzero`, with one row for each element."""
    a = as_array(a)
    return stack(nonzero(a), 1) if a.ndim else argwhere(a[None])[:, :0]


def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    """Shift elements along axes, wrapping round."""
    array = a if type(a) is Array else as_array(a)
    if axis is None:
        flat = roll(array if array.ndim == 1 else views.reshape(array, array.size), shift, 0)
        return flat if array.ndim == 1 else flat.reshape(array.shape)
    shape = array.shape
    if type(shift) is int and type(axis) is int:
        totals = {normalize_axis_index(axis, len(shape)): shift}
    else:
        totals = {}
        axes = normalize_axis_tuple(axis, len(shape), allow_duplicate=True)
        for step, one in np.broadcast(np.asarray(shift), axes):
            totals[int(one)] = totals.get(int(one), 0) + int(step)
    shifts = tuple([totals.get(one, 0) % (extent or 1) for one, extent in enumerate(shape)])
    node = array._read()
    if 0 in shape or not any(shifts):
        return Array._array(node)
    return Array._new(recorder.make(ROLL, (node,), shape, node.dtype, node.device, shifts))


def _widths(pad_width: Any, ndim: int) -> Widths:
    if type(pad_width) is int and pad_width >= 0:
        return ((pad_width, pad_width),) * ndim
    widths = np.broadcast_to(pad_width, (ndim, 2))
    if widths.dtype.kind not in "iu":
        raise TypeError("`pad_width` must be of integral type.")
    if (widths < 0).any():
        raise ValueError("index can't contain negative values")
    return tuple(map(tuple, widths.tolist()))


def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Any:
    """Surround an array. Modes other than constant, edge, wrap, reflect and symmetric use NumPy."""
    a = as_array(array)
    allowed = {"constant_values"} if mode == "constant" else set()
    fused = mode in ("constant", "edge", "wrap", "reflect", "symmetric")
    if not (fused and kwargs.keys() <= allowed and a.size and a.ndim) or type(pad_width) is dict:
        return NotImplemented
    widths = _widths(pad_width, a.ndim)
    if not any(map(any, widths)):
        return Array._array(a._read())
    repeats = mode not in ("constant", "edge")
    if repeats and any([max(pair) > MAX_TURNS * (n - 1) > 0 for pair, n in zip(widths, a.shape)]):
        return NotImplemented
    fills = _fills(kwargs.get("constant_values", 0), a) if mode == "constant" else []
    shape = as_shape([extent + sum(pair) for extent, pair in zip(a.shape, widths)])
    node = recorder.with_line(PAD, [a._read(), *fills], shape, a.dtype, Padding(widths, mode))
    return Array._new(node)


def _fills(values: Any, a: Array) -> list[recorder.Operand]:
    """The values before and after each axis."""
    if any([array._is_traced for array in found(values, Array)]):
        pairs = views.broadcast_to(as_array(values, a.dtype, device=a.device), (a.ndim, 2))
        return [pairs[axis, side]._read() for axis in range(a.ndim) for side in (0, 1)]
    fills = np.empty(2 * a.ndim, a.dtype)
    for place, value in enumerate(np.broadcast_to(np.asarray(values), (a.ndim, 2)).flat):
        fills[place] = value
    return list(fills)


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    """The `n`th difference along `axis`."""
    a = as_array(a)
    if n == 0:
        return a
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if not a.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = normalize_axis_index(axis, a.ndim)
    pieces = together(piece for piece in (prepend, a, append) if piece is not None)
    if len(pieces) > 1:
        edge = replaced(a.shape, axis, 1)
        a = concatenate([p if p.ndim else views.broadcast_to(p, edge) for p in pieces], axis)
    for _ in range(n):
        later, earlier = a[_slab(axis, 1, None)], a[_slab(axis, None, -1)]
        a = later != earlier if a.dtype == BOOL else later - earlier
    return a


def outer(a: Any, b: Any, out: Any = None) -> Any:
    """The product of every element of `a` with every element of `b`."""
    x, y = (array._read() for array in together([a, b]))
    column, row = recorder.reshape(x, (x.size, 1)), recorder.reshape(y, (y.size,))
    return deliver(recorder.call("multiply", column, row), out, "outer")


def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    """Coordinate arrays from coordinate vectors. They take no memory until they are read."""
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1] if len(axes) > 1 else axes
    grids: Sequence[Array] = [
        x.reshape(replaced((1,) * len(xi), axis, x.size)) for x, axis in zip(together(xi), axes)
    ]
    grids = grids if sparse else views.broadcast_arrays(*grids)
    return tuple(grid.copy() if copy else grid for grid in grids)


def _below(m: Array, k: int) -> Array:
    if not m.ndim:
        raise ValueError("a triangle needs an array with at least one axis")
    return tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, BOOL, device=m.device)


def tril(m: Any, k: int = 0) -> Array:
    """Zero the elements above the `k`th diagonal."""
    m = as_array(m)
    return where(_below(m, k), m, m.dtype.type(0))


def triu(m: Any, k: int = 0) -> Array:
    """Zero the elements below the `k`th diagonal."""
    m = as_array(m)
    return where(_below(m, k - 1), m.dtype.type(0), m)
