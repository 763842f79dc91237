# cython: annotation_typing=False, auto_pickle=False
"""Who answers `a[key]` and `a[key] = value` when the short cut has not: NumPy, or a recording."""

from math import prod
from typing import Any

import numpy as np

from fuse.base.layout import index, is_basic, span, whole
from fuse.base.nesting import found, mapped
from fuse.base.settings import current
from fuse.base.strictness import errors_are_watched
from fuse.direct.available import placed
from fuse.engine.costs import CACHE_BYTES
from fuse.frontend.arrays import Array
from fuse.frontend.attributes import Flat
from fuse.frontend.routing import Route, miniature_of
from fuse.ir.graph import LOCK
from fuse.recording import indexing
from fuse.recording.at_once import rows_of, suits_numpy, view_in
from fuse.recording.evaluation import as_scalar, evaluate
from fuse.recording.operators import check_writeable


def get(array: Array, key: Any) -> Any:
    if (capture := current().capture) and (picked := capture.picked(array, key)) is not None:
        return picked
    items, basic = indexing.items_of(key)
    if not basic:
        return _PICK.route((array, _with_arrays(items)), {})
    scope = current()
    if array._cell is None:
        result = array._host[items]
        return view_in(array, result) if type(result) is np.ndarray else result
    view = index(array._layout(), items)
    if prod(view.shape) < scope.at_once and not array._is_value:
        host = array._memory()  # so that the next takes the short cut
        if host is not None and not view.shape and ... not in items:
            return host[items]
    result = array._view(view)
    if view.shape or ... in items:
        return result
    # A single element is a value, not a view.
    lazy = scope.lazy or array.device != "cpu" or array._is_traced
    return Array._new(result._read()) if lazy else as_scalar(result)


def put(array: Array, key: Any, value: Any) -> None:
    check_writeable(array)
    if capture := current().capture:
        key = capture.run_time_key(key)
    items, basic = indexing.items_of(key)
    if basic and type(value) is Array and indexing.is_view_at(value, array, items):
        return None
    items = items if basic else _with_arrays(items)
    value = value.ravel() if isinstance(value, Flat) else value
    arrays = [array, *found((items, value), Array)]
    if not (all(map(suits_numpy, arrays)) and _numpy_writes(array, items, basic, value)):
        return indexing.setitem(array, items, value)
    with LOCK:
        evaluate(arrays[1:])
        cell = array._cell
        items, value = mapped(Array._peek, (items, value), Array)
        array._note_write()
        if cell is not None:
            cell.claim()
        memory = array._memory()
        if not (len(items) == 1 and placed(memory, items[0], value)):
            memory[items] = value
    return None


def _numpy_writes(array: Array, items: tuple[Any, ...], basic: bool, value: Any) -> bool:
    limit = current().at_once
    if array._is_value:
        return False
    if getattr(value, "dtype", array.dtype) != array.dtype and errors_are_watched():
        return True  # a cast may overflow
    if not array._is_whole() and array._cell is not None and array.size:
        low, high = span(array._layout())
        if high - low < array.size:
            return True  # some elements are one, and which write wins is NumPy's to say
    if not (limit or array._is_shared()):
        return False
    at_hand = not isinstance(value, Array) or value._is_shared()
    if basic:
        if _is_pending(array) and array._cell.may_wait(index(array._layout(), items)):  # type: ignore[union-attr]
            return False
        size = prod(index(whole(array.shape), items).shape)
        copies = isinstance(value, np.ndarray | Array) and at_hand and size < array.size
        return size < limit or copies or (at_hand and array._is_shared())
    # A write by a mask fuses with whatever is pending around it. NumPy is quicker at all others.
    mask = items[0]
    if array._is_fixed() or array.size < limit or getattr(mask, "dtype", None) != np.bool_:
        return True
    if not _is_pending_array(value) and _has_each_row(value, array.ndim - mask.ndim + 1):
        return True  # a kernel would first have to count its way along the mask
    return not any([_is_pending_array(a) for a in (array, mask, value)])


def _has_each_row(value: Any, rank: int) -> bool:
    return getattr(value, "ndim", 0) == rank > 0 and value.shape[0] > 1


def _is_pending_array(value: Any) -> bool:
    return isinstance(value, Array) and _is_pending(value)


def _is_pending(array: Array) -> bool:
    return array._cell is not None and array._cell.is_pending()


def _with_arrays(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """An index, with its lists and other libraries' arrays as NumPy's."""

    def converted(item: Any) -> Any:
        if is_basic(item) or isinstance(item, Array | np.ndarray):
            return item
        host = np.asarray(item)
        return host if host.size else host.astype(np.intp)

    return tuple(map(converted, items))


def _picked_size(args: Any, kwargs: Any) -> int:
    """At most how many elements an index with arrays in it picks."""
    array, items = args
    key: list[Any] = []
    shapes = []
    for item in items:
        is_mask = not is_basic(item) and item.dtype == np.bool_
        key += [item] if is_basic(item) else [slice(1)] * (item.ndim if is_mask else 1)
        shapes += [] if is_basic(item) else [(item.size,) if is_mask else item.shape]
    try:
        count = prod(np.broadcast_shapes(*shapes))
    except ValueError:
        count = max(map(prod, shapes))
    return count * prod(index(whole(array.shape), tuple(key)).shape)


def _is_modest(args: Any, kwargs: Any) -> bool:
    """Whether NumPy should pick. A selection by a whole mask waits, as it may never be needed."""
    array, items = args
    if len(items) == 1 and items[0].dtype == np.bool_:
        return bool(items[0].shape != array.shape) or _selects_few(array, items[0])
    return bool(_picked_size(args, kwargs) * array.itemsize < CACHE_BYTES)


def _selects_few(array: Any, mask: Any) -> bool:
    """Whether a selection is small, and so would be made as soon as it was recorded."""
    if array.nbytes >= CACHE_BYTES:
        return False
    host = mask._peek() if type(mask) is Array else mask  # recording would count it too
    return int(np.count_nonzero(host)) < current().at_once


def _pick(host: Any, items: tuple[Any, ...]) -> Any:
    return rows_of(host, items[0]) if len(items) == 1 else host[items]


def _rehearsal(args: Any, kwargs: Any) -> Any:
    """NumPy puts the axes of the index arrays first in memory, wherever they are in the result."""
    array, items = args

    def small(item: Any) -> Any:
        if is_basic(item):
            return slice(None) if type(item) is slice else item if item in (None, ...) else 0
        return ~miniature_of(item) if item.dtype == np.bool_ else miniature_of(item)

    return miniature_of(array)[tuple(map(small, items))]


_PICK = Route(
    indexing.getitem,
    _pick,
    size=_picked_size,
    prefers_numpy=_is_modest,
    rehearsal=_rehearsal,
    settles=True,
)
