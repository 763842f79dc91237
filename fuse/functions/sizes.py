# cython: annotation_typing=False, auto_pickle=False
"""How many elements a call would go over, and when NumPy is the quicker at any number.

Each takes the arguments and keyword arguments. Bad ones may give any answer, as NumPy then raises.
"""

from collections.abc import Callable
from math import inf, prod
from typing import Any

import numpy as np

from fuse.base.boxes import replaced
from fuse.base.contraction import BLAS_TYPES
from fuse.base.elements import BOOL
from fuse.base.layout import broadcast_shapes
from fuse.base.primitives import LOAD
from fuse.engine.costs import CACHE_BYTES, STORE
from fuse.engine.paths import MARGIN
from fuse.ir.graph import reachable, sources
from fuse.ir.storage import Stored
from fuse.recording.handle import Handle
from fuse.recording.operators import NUMBERS

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython

if not cython.compiled:
    from fuse.base.fields import extent_of, rank_of

ndarray = np.ndarray
_BLAS_DTYPES = frozenset(map(np.dtype, BLAS_TYPES))
FAR = 4 * MARGIN  # elements, past which a shift or the end of a slice is likely to move
FEW = 1 << 12  # elements, which NumPy has gone over before a kernel has started
FEW_TAPS = 11
_ARRAYS = (Handle, np.ndarray)
_ERRORS = (TypeError, ValueError, IndexError, ZeroDivisionError, OverflowError)


def _shape(value: Any) -> tuple[int, ...]:
    shape = None if isinstance(value, type) else getattr(value, "shape", None)
    if shape is None and isinstance(value, list | tuple | range) and len(value):
        return (len(value), *_shape(value[0]))
    return shape or ()


def _argument(args: Any, kwargs: Any, position: int, name: str, default: Any = 0) -> Any:
    return args[position] if len(args) > position else kwargs.get(name, default)


def _count(shape: Any) -> int:
    if type(shape) is tuple and len(shape) == 2 and type(shape[0]) is type(shape[1]) is int:
        return shape[0] * shape[1]
    try:
        return int(shape) if not hasattr(shape, "__len__") else prod(map(int, shape))
    except _ERRORS:
        return 0


def of_shape(position: int, name: str, default: int = 0) -> Callable[[Any, Any], int]:
    def size(args: Any, kwargs: Any) -> int:
        shape = args[position] if len(args) > position else kwargs.get(name, default)
        return shape if type(shape) is int else _count(shape)

    return size


def of_like(args: Any, kwargs: Any) -> int:
    """Of a `zeros_like` and its kin."""
    if len(args) == 1 and not kwargs and type(args[0]) is ndarray:
        return args[0].size
    given = kwargs.get("shape")
    return prod(_shape(_argument(args, kwargs, 0, "a"))) if given is None else _count(given)


def of_range(args: Any, kwargs: Any) -> int:
    start, stop = _argument(args, kwargs, 0, "start"), _argument(args, kwargs, 1, "stop")
    try:
        return int(
            abs((float(stop or 0) - float(start)) / float(_argument(args, kwargs, 2, "step") or 1))
        )
    except _ERRORS:
        return 1 << 62


def of_broadcast(args: Any, kwargs: Any) -> int:
    if not kwargs and (size := _of_alike(args)) >= 0:
        return size
    shapes = set()
    for value in (*args, *kwargs.values()) if kwargs else args:
        if type(value) not in NUMBERS:
            shapes.add(value.shape if isinstance(value, _ARRAYS) else _shape(value))
    try:
        return prod(shapes.pop() if len(shapes) == 1 else broadcast_shapes((), *shapes))
    except ValueError:
        return max(map(prod, shapes))


def _of_alike(args: Any) -> int:
    """A short cut for numbers, and NumPy's vectors and matrices of one shape; else -1."""
    rows = columns = rank = 0
    for value in args:
        if type(value) is ndarray and 0 < rank_of(value) < 3:
            if not rank:
                rank, rows, columns = rank_of(value), extent_of(value, 0), extent_of(value, 1)
            if (
                rank != rank_of(value)
                or rows != extent_of(value, 0)
                or columns != extent_of(value, 1)
            ):
                return -1
        elif type(value) not in NUMBERS:
            return -1
    return rows * columns if rank else 1


def of_outer(args: Any, kwargs: Any) -> int:
    size = 1
    for value in args:
        size *= value.size if isinstance(value, _ARRAYS) else prod(_shape(value))
    return size


def of_repeat(args: Any, kwargs: Any) -> int:
    counts = args[1] if len(args) > 1 else kwargs.get("reps", kwargs.get("repeats", 1))
    size = prod(_shape(args[0])) if args else 0
    return size if hasattr(counts, "shape") and counts.shape else size * _count(counts)


def of_take(args: Any, kwargs: Any) -> int:
    shape, count = (
        _shape(_argument(args, kwargs, 0, "a")),
        prod(_shape(_argument(args, kwargs, 1, "indices"))),
    )
    axis = _argument(args, kwargs, 2, "axis", None)
    try:
        return count if axis is None else count * prod(shape) // shape[axis]
    except _ERRORS:
        return 0


def of_take_along(args: Any, kwargs: Any) -> int:
    shape = _shape(_argument(args, kwargs, 0, "arr"))
    picks = _shape(_argument(args, kwargs, 1, "indices"))
    if (axis := _argument(args, kwargs, 2, "axis", -1)) is None:
        return prod(picks)
    try:
        return prod(broadcast_shapes(picks, replaced(shape, axis % len(shape), 1)))
    except _ERRORS:
        return 0


def takes_little(args: Any, kwargs: Any) -> bool:
    """As for `a[indices]`, a result that stays in the cache is NumPy's to pick."""
    return bool(args) and of_take(args, kwargs) * getattr(args[0], "itemsize", inf) < CACHE_BYTES


def is_cached(args: Any, kwargs: Any) -> bool:
    """A lone pass over data in the cache is over before a kernel has started its threads."""
    return bool(args) and getattr(args[0], "nbytes", inf) < CACHE_BYTES // 2


def all_cached(args: Any, kwargs: Any) -> bool:
    """Likewise for every operand, where one may be broadcast against the others."""
    return _most_bytes(args) < CACHE_BYTES // 2 and _grows_nothing(args)


def passes_in_cache(args: Any, kwargs: Any) -> bool:
    """Likewise for several passes, with their temporaries."""
    return _most_bytes(args) < CACHE_BYTES // 4 and _grows_nothing(args)


def _most_bytes(args: Any) -> float:
    arrays: list[Any] = [arg for arg in args if isinstance(arg, _ARRAYS)]
    return float(max([array.nbytes for array in arrays], default=inf))


def _grows_nothing(args: Any) -> bool:
    """Whether broadcasting makes nothing larger than an operand."""
    return len(args) < 2 or of_broadcast(args, {}) <= max([prod(_shape(arg)) for arg in args])


def has_few_taps(args: Any, kwargs: Any) -> bool:
    """NumPy has a quick loop for a short filter."""
    is_short = len(args) > 1 and prod(_shape(args[1])) <= FEW_TAPS
    return is_short and is_cached(args, kwargs)


def is_one_pass(args: Any, kwargs: Any) -> bool:
    """Whether `einsum` goes once along the rows of a factor in the cache, as in "ij,ij->i"."""
    if len(args) != 3 or kwargs or type(args[0]) is not str or "." in args[0]:
        return False
    first, _, second = args[0].partition("->")[0].replace(" ", "").partition(",")
    shape = _shape(args[1])
    has_rows = bool(shape) and shape[-1] >= FAR and first[-1:] == second[-1:]
    return has_rows and set(second) <= set(first) and _most_bytes(args) < CACHE_BYTES // 2


def has_few(position: int) -> Callable[[Any, Any], bool]:
    """For a search, whose time follows the number of values to look up, not the table's size."""
    return lambda args, kwargs: len(args) > position and prod(_shape(args[position])) < FEW


def has_short_diagonal(args: Any, kwargs: Any) -> bool:
    shape = _shape(args[0]) if args else ()
    return len(shape) == 2 and min(shape) < FEW


def stops_early(args: Any, kwargs: Any) -> bool:
    """NumPy's search of a mask ends at the first find."""
    is_mask = len(args) == 1 and not kwargs and getattr(args[0], "dtype", None) == BOOL
    return is_mask or is_cached(args, kwargs)


def rolls_far(args: Any, kwargs: Any) -> bool:
    """Whether this rolls an array in the cache further than a stencil reaches.

    Such a shift tends to change at each call, and each would need a plan of its own.
    """
    shift = args[1] if len(args) > 1 else kwargs.get("shift")
    if not args or (type(shift) is not int and not isinstance(shift, np.integer)):
        return False
    return not -FAR <= shift <= FAR and getattr(args[0], "nbytes", inf) < 2 * CACHE_BYTES


def joins_in_cache(args: Any, kwargs: Any) -> bool:
    """Copying pieces that are in memory takes less time than recording their join."""
    pieces = args[0] if args and isinstance(args[0], list | tuple) else args[:2]
    return sum([getattr(piece, "nbytes", 0) for piece in pieces]) < CACHE_BYTES // 2


def blas_has_it(args: Any, kwargs: Any) -> bool:
    """Whether this is a product with a result in the cache, to which an epilogue adds little."""
    if len(args) != 2 or not _are_for_blas(args[0], args[1]):
        return False
    a, b = args
    summed = a.shape[-1] if a.ndim and b.ndim else 1
    batch = prod(a.shape[:-2]) if a.ndim > 2 and a.shape[:-2] == b.shape[:-2] else 1
    return bool(a.nbytes * b.size < CACHE_BYTES // 2 * summed * summed * batch)


def _are_for_blas(a: Any, b: Any) -> bool:
    dtype = getattr(a, "dtype", None)
    return dtype in _BLAS_DTYPES and dtype is getattr(b, "dtype", None)


def is_cached_tensordot(args: Any, kwargs: Any) -> bool:
    """Likewise for `tensordot`, whose factors NumPy may copy, so they must be in the cache too."""
    if len(args) < 2 or not _are_for_blas(args[0], args[1]):
        return False
    a, b, axes = args[0], args[1], _argument(args, kwargs, 2, "axes", 2)
    try:
        own = range(-axes, 0) if type(axes) is int else np.ravel(axes[0])
        summed = prod([a.shape[axis] for axis in own])
    except _ERRORS:
        return False
    return bool(max(a.nbytes, b.nbytes, a.nbytes * b.size / (summed**2 or 1)) < CACHE_BYTES // 2)


def is_float_total(args: Any, kwargs: Any) -> bool:
    """Whether this reduces floats in the cache to one number. Fusing that would gain nothing.

    It would also need a plan for each size, since the order of a sum decides its bits.
    """
    if len(args) != 1 or kwargs or not (is_cached(args, kwargs) or _reads_far_slice(args[0])):
        return False
    return bool(args[0].dtype.kind == "f")


def _reads_far_slice(array: Any) -> bool:
    """Whether this is light work on a slice such as `u[lag:]`, whose length tends to change."""
    cell = array._cell if isinstance(array, Handle) else None
    if cell is None or array.ndim != 1 or array.nbytes >= 2 * CACHE_BYTES:
        return False
    if not (array._is_whole() and cell.is_pending()):
        return len(cell.shape) == 1 and array.size + FAR < cell.shape[0] < 4 * array.size
    graph = reachable([array._read()])
    is_light = sum([node.op.cost for node in graph]) < STORE
    return is_light and any([_is_far_slice(node.data) for node in graph if node.op is LOAD])


def _is_far_slice(stored: Stored) -> bool:
    reach = stored.nbytes + FAR * stored.dtype.itemsize
    return stored.view.strides == (1,) and reach < stored.buffer.nbytes < 2 * CACHE_BYTES


def is_cached_or_total(args: Any, kwargs: Any) -> bool:
    return is_cached(args, kwargs) or is_float_total(args, kwargs)


def gains_little_fused(args: Any, kwargs: Any) -> bool:
    """The same, or along a long or leading axis of what is one operation away from memory."""
    if len(args) + len(kwargs) != 2 or not is_float_total(args[:1], {}):
        return is_float_total(args, kwargs)
    array, axis = args[0], _argument(args, kwargs, 1, "axis", None)
    cell = array._cell if isinstance(array, Handle) else None
    if type(axis) is not int or cell is None or cell.node is None or not array.ndim:
        return False
    is_short = axis in (-1, array.ndim - 1) and array.shape[-1] < 64
    return not is_short and not any([source.args for source in sources(cell.node)])


def has_cached_factors(args: Any, kwargs: Any) -> bool:
    """Likewise for a product, whose pending factors a kernel would mostly store too."""
    for factor in args:
        cell = factor._cell if isinstance(factor, Handle) else None
        if cell is not None and cell.is_pending() and not is_cached((factor,), kwargs):
            return False
    return blas_has_it(args, kwargs)


def is_modest_outer(args: Any, kwargs: Any) -> bool:
    """Recording an outer product, with copies of its factors, takes as long as NumPy's does."""
    return bool(8 * of_outer(args, kwargs) < CACHE_BYTES // 4)
