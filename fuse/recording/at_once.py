# cython: annotation_typing=False, auto_pickle=False
"""The short cut for small operands in host memory: NumPy's own call, in a thin wrapper.

This module has operators and indexing, and `calls` has functions. A program of small arrays spends
its time here, so the code is flat, and is compiled where there is a C compiler. Whatever it does
not recognise goes to `frontend.routing`, which would come to the same result by the same rule.
"""

from typing import Any

import numpy as np

from fuse.base.elements import C_NAMES, NARROW
from fuse.base.layout import View, broadcast_shapes, index
from fuse.base.settings import STRICT_ARRAY_API, Scope, current
from fuse.engine.paths import numpy_updates
from fuse.ir.graph import LOCK
from fuse.recording.evaluation import store_for_numpy, values_of
from fuse.recording.handle import Handle, make
from fuse.recording.journal import Entry, applied, explained, have_one_shape, unexplained
from fuse.recording.operators import NUMBERS, Operator, recorded, result_of, store

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython

if not cython.compiled:
    from fuse.base.fields import base_of, dtype_of, prod, rank_of, size_of
    from fuse.direct.available import assigned, computed, item, placed, selected, written_by

ndarray, _float64 = np.ndarray, np.float64

HELD = frozenset([dtype for dtype in C_NAMES if dtype not in NARROW])
_BASIC = frozenset(
    [int, slice, type(None), type(...), *[t for t in NUMBERS if issubclass(t, np.integer)]]
)
# Arguments that hold no array, and that NumPy takes as they are.
INERT = NUMBERS | _BASIC | {str, type, *map(type, HELD)}
# Under private names, which compile to C variables.
_HELD, _INERT, _NUMBERS, _current = HELD, INERT, NUMBERS, current
REFUSED = _REFUSED = object()
LONGEST_LIST = 64  # of those that the journal keeps


def quick_limit() -> int:
    scope: Scope = _current()
    return scope.quick


def is_quick_on_cpu() -> bool:
    scope: Scope = _current()
    return scope.quick > 0 and scope.on_cpu


def entry_of(array: Handle) -> Entry:
    entry: Entry | None = array._entry
    if entry is None:
        entry = array._entry = unexplained(array if array._host is None else array._host)
    return entry


def with_entry(cls: Any, host: Any, entry: Entry) -> Any:
    array: Handle = make(cls, host, None, None)
    array._entry = entry
    return array


def token(value: Any) -> Any:
    """What stands for an operand in the journal."""
    if isinstance(value, Handle):
        return entry_of(value)
    return unexplained(value) if type(value) is ndarray else value


def is_number(value: Any) -> bool:
    kind = type(value)
    return kind is float or kind is _float64 or kind is int or kind in _NUMBERS


def partner(other: Any) -> Any:
    """The second operand for NumPy, if it is a number or in host memory; else None."""
    if isinstance(other, Handle):
        array: Handle = other
        return array._host
    if is_number(other) or (type(other) is ndarray and dtype_of(other) in _HELD):
        return other
    return None


def _listed(other: Any) -> Any:
    """A short list, tuple or range as the array that NumPy would make of it; else None."""
    kind = type(other)
    if not (kind is range or ((kind is list or kind is tuple) and len(other) < quick_limit())):
        return None
    items = hosts_of(other)
    try:
        host = None if items is _REFUSED else np.asarray(items)
    except ValueError:  # it is ragged
        return None
    return host if host is not None and dtype_of(host) in _HELD else None


def binary(operator: Operator, array: Handle, other: Any, reflected: bool) -> Any:
    x = array._host
    y = None if x is None else partner(other)
    if y is None and x is not None and (y := _listed(other)) is not None:
        other = y
    if y is not None:
        limit = quick_limit()
        ours: Entry = entry_of(array)
        theirs = token(other)
        if ours.size < limit and (type(theirs) is not Entry or _is_small(ours, theirs, limit)):
            result = operated(operator, y, x) if reflected else operated(operator, x, y)
            if type(result) is not ndarray:
                return _scalar(array, result)
            first, second = theirs if reflected else ours, ours if reflected else theirs
            return with_entry(type(array), result, applied(result, operator.general, first, second))
    a, b = other if reflected else array, array if reflected else other
    node = recorded(operator, a, b, False)
    return operator.general(a, b) if node is None else result_of(type(array), node, a, b)


def operated(operator: Operator, x: Any, y: Any) -> Any:
    """NumPy's result. With one operand, `y` is None."""
    result = None if operator.direct is None else computed(operator.direct, x, y)
    if result is not None:
        return result
    return operator.call(x) if y is None else operator.call(x, y)


def _scalar(array: Handle, result: Any) -> Any:
    """The result of an operator on a 0-d array."""
    return make(type(array), np.asarray(result), None, None) if STRICT_ARRAY_API else result


def _is_small(a: Entry, b: Entry, limit: int) -> bool:
    """Whether the two broadcast to fewer than `limit` elements, as `a` has."""
    if have_one_shape(a, b) or float(a.size) * b.size < limit:
        return True
    return b.size < limit and prod(broadcast_shapes(a.shape, b.shape)) < limit


def unary(operator: Operator, array: Handle) -> Any:
    x = array._host
    if x is not None:
        ours: Entry = entry_of(array)
        if ours.size < quick_limit():
            result = operated(operator, x, None)
            if type(result) is not ndarray:
                return _scalar(array, result)
            return with_entry(type(array), result, applied(result, operator.general, ours, None))
    node = recorded(operator, array, None, True)
    return operator.general(array) if node is None else result_of(type(array), node, array, None)


def update(operator: Operator, array: Handle, other: Any) -> Any:
    x, cell = array._host, array._cell
    if type(x) is ndarray and (cell is None or cell.alone):
        ours: Entry = entry_of(array)
        y = partner(other)
        if y is None and (y := _listed(other)) is not None:
            other = y
        if y is None and ours.size < quick_limit():
            y = _settled(other)
        if y is not None and ours.size < quick_limit():
            theirs = token(other)
            if operator.direct is None or not written_by(operator.direct, x, y, x):
                operator.update(x, y)
            array._note_write()
            array._entry = applied(x, operator.general, ours, theirs)
            return array
    x = y = None  # or the array could not move
    if cell is not None and _is_lone_pass(operator, array, other):
        with LOCK:
            if isinstance(other, Handle):
                y = other._memory()
                other = values_of(other) if y is None else y
            array._note_write()
            cell.claim()
            operator.update(array._memory(), other)
        return array
    node = recorded(operator, array, other, False) if cell is None or cell.shape else None
    if node is None:
        return operator.update_generally(array, other)
    store(array, node, operator.op.name, "same_kind", None)
    return array


def _settled(value: Any) -> Any:
    """The host of a small result that is being written to memory, and so cannot wait; or None."""
    if not isinstance(value, Handle):
        return None
    array: Handle = value
    if not (array._is_whole() and array.ndim and array.size < quick_limit() and suits_numpy(array)):
        return None
    store_for_numpy([array])
    return array._memory()


def _is_lone_pass(operator: Operator, array: Handle, other: Any) -> bool:
    """Whether this is `a += b` or `a[1:] += 1` in the cache, with no expression to fuse it with."""
    cell = array._cell
    if cell is None or cell.is_pending() or not (quick_limit() and suits_numpy(array)):
        return False
    if not numpy_updates(cell.shape, cell.dtype.itemsize, operator.op.cost):
        return False
    if type(other) is ndarray:  # recording would copy it
        return dtype_of(other) in _HELD
    if not isinstance(other, Handle):
        return array._parent is not None and type(other) in _NUMBERS
    source = other._cell
    if source is not None and array._is_whole() and cell.is_read():
        return False  # the array would first be copied, which a kernel saves
    if source is None or not source.is_pending():
        return suits_numpy(other)
    # A pending operand is worth fusing if the write can wait. Otherwise the part may well move.
    is_part = array._parent is not None and not cell.may_wait(array._layout())
    return is_part and suits_numpy(other)


def suits_numpy(array: Handle) -> bool:
    """Whether NumPy may work on its memory: no GPU has it, and no gradient would be lost."""
    cell = array._cell
    on_cpu = cell is None or cell.device.name == "cpu"
    return on_cpu and array.dtype in _HELD and not array._is_traced


def _is_basic(key: Any) -> bool:
    if type(key) is not tuple:
        return type(key) is int or type(key) in _BASIC
    items: tuple[Any, ...] = key
    for each in items:
        if type(each) is not int and type(each) is not slice and type(each) not in _BASIC:
            return False
    return True


def for_numpy(value: Any, limit: int, writes: bool, depth: int = 0) -> Any:
    """An argument for NumPy, or _REFUSED. No pending work may read what NumPy `writes` to."""
    if isinstance(value, Handle):
        array: Handle = value
        host, cell = array._host, array._cell
        if type(host) is not ndarray or size_of(host) >= limit:
            return _REFUSED
        is_barred = writes and cell is not None and (cell.is_in_reach() or not cell.alone)
        return _REFUSED if is_barred else host
    kind = type(value)
    if kind is int or kind is float or (kind is not tuple and kind in _INERT):
        return value
    if kind is ndarray:
        return value if size_of(value) < limit and dtype_of(value) in _HELD else _REFUSED
    if kind is range:
        return value if abs(value.stop - value.start) < limit else _REFUSED
    # A list may contain itself, and compiled code has no limit on recursion.
    if (kind is not tuple and kind is not list) or depth > 64:
        return _REFUSED
    if kind is tuple and 0 < len(value) < 3:  # the usual arguments, with no list in between
        pair: tuple[Any, ...] = value
        first = for_numpy(pair[0], limit, writes)
        if first is _REFUSED or len(pair) == 1:
            return first if first is _REFUSED else (first,)
        second = for_numpy(pair[1], limit, writes)
        return second if second is _REFUSED else (first, second)
    items = []
    for each in value:
        host = each if type(each) in _INERT else for_numpy(each, limit, writes, depth + 1)
        if host is _REFUSED:
            return _REFUSED
        items.append(host)
    return items if kind is list else tuple(items)


def hosts_of(nested: Any) -> Any:
    """Lists and tuples of small arrays and numbers, for NumPy; or REFUSED."""
    return for_numpy(nested, quick_limit(), False)


def tokens(value: Any) -> Any:
    """Arguments as the journal keeps them, with no array or long list in them."""
    kind = type(value)
    if kind is not tuple and kind is not list:
        return token(value)
    if kind is tuple and 0 < len(value) < 3:
        return (tokens(value[0]),) if len(value) == 1 else (tokens(value[0]), tokens(value[1]))
    if len(value) > LONGEST_LIST:
        return _REFUSED
    return [tokens(v) for v in value] if kind is list else tuple([tokens(v) for v in value])


def view_in(array: Handle, part: Any) -> Any:
    """The array for `part`, a view that NumPy made of `array._host`."""
    return make(type(array), part, array._cell, array if array._parent is None else array._parent)


def is_explained(array: Handle) -> bool:
    entry: Entry | None = array._entry
    return entry is not None and entry.function is not None


def getitem(array: Handle, key: Any) -> Any:
    host = array._host
    limit = quick_limit()
    if type(host) is not ndarray or not limit:
        return _sliced(array, key, limit) if limit and _is_basic(key) else array._get(key)
    result = item(host, key)
    if result is None:
        if not _is_basic(key):
            return _picked(array, host, key, limit)
        result = host[key]
    if type(result) is not ndarray:
        return result
    if array._cell is not None and size_of(result) >= limit:
        return _sliced(array, key, limit)  # it will be recorded, for which NumPy's view is no use
    view: Handle = view_in(array, result)
    if is_explained(array):
        view._entry = applied(result, _getitem, array._entry, (key,))
    return view


def _sliced(array: Handle, key: Any, limit: int) -> Any:
    """A view of a cell that is large, or on a GPU."""
    view = index(array._layout(), key if type(key) is tuple else (key,))
    return array._view(view) if _is_for_kernels(array, view, limit) else array._get(key)


def _is_for_kernels(array: Handle, view: View, limit: int) -> bool:
    size, cell = prod(view[0]), array._cell
    return size > 1 and (size >= limit or (cell is not None and cell.device.name != "cpu"))


def _picked(array: Handle, host: Any, key: Any, limit: int) -> Any:
    """Indexing by small arrays."""
    plain = for_numpy(key, limit, False)
    if plain is _REFUSED:
        return array._get(key)
    result = selected(host, plain) if type(plain) is ndarray else None
    if result is None:
        result = rows_of(host, plain) if rank_of(host) > 1 else host[plain]
    if type(result) is not ndarray:
        return result
    base = base_of(result)
    if base is host or (base is not None and base is base_of(host)):
        return array._get(key)  # a view after all, by a 0-d integer array or such
    if size_of(result) >= limit:
        return array._adopted(result)
    entry = applied(result, _getitem, entry_of(array), (tokens(key),))
    return with_entry(type(array), result, entry)


def rows_of(host: Any, key: Any) -> Any:
    """`host[key]`. For whole rows, `take` and `compress` are several times as quick."""
    if type(key) is ndarray and rank_of(key) and rank_of(host) and size_of(host):
        kind = dtype_of(key).kind if host.flags.c_contiguous and key.flags.c_contiguous else ""
        if kind == "i":
            return host.take(key, 0)
        if kind == "b" and key.shape == host.shape[:1]:
            return host.compress(key, 0)
    return host[key]


def setitem(array: Handle, key: Any, value: Any) -> None:
    host, cell = array._host, array._cell
    limit = quick_limit()
    if host is not None and limit and (cell is None or cell.alone):
        plain = value if is_number(value) else for_numpy(value, limit, False)
        if plain is _REFUSED and cell is None and (settled := _settled(value)) is not None:
            plain = settled
        if type(host) is ndarray and assigned(host, key, plain):
            array._note_write()
            return
        where = key if _is_basic(key) else for_numpy(key, limit, False)
        if where is not _REFUSED and plain is not _REFUSED:
            array._note_write()
            if not placed(host, where, plain):
                host[where] = plain
            return
    host = plain = None  # or the array could not move
    is_usual = cell is not None and isinstance(value, Handle) and _is_basic(key)
    if not (is_usual and _wrote(array, key if type(key) is tuple else (key,), value)):
        array._set(key, value)


def _wrote(array: Handle, key: tuple[Any, ...], value: Handle) -> bool:
    """Make the usual writes to part of a cell: of a value that needs no cast."""
    scope: Scope = _current()
    cell, source = array._cell, value._cell
    if cell is None or source is None or not scope.at_once or value.dtype is not array.dtype:
        return False
    link = array._linked()
    view = index(link[1], key)
    if source is cell and view[0] and link[2]:
        if value._link == (cell, view, True, link[3]):  # the end of `a[key] += b`
            return True
        # As a load, the source would make the whole array move. NumPy shifts a vector in place.
        is_light = len(cell.shape) == 1 or prod(view[0]) < scope.at_once
        if is_light and not cell.is_pending() and suits_numpy(array):
            with LOCK:
                array._note_write()
                cell.claim()
                array._memory()[key] = value._memory()
            return True
    if not scope.quick or value._is_shared() or not array._is_whole():
        return False
    is_large = _is_for_kernels(array, view, scope.quick)
    if not (is_large or (prod(view[0]) > 1 and cell.is_pending() and cell.may_wait(view))):
        return False
    target: Handle = array._view(view)
    target._write(value._read())
    return True


def journalled_copy(result: Handle, source: Handle) -> Any:
    args = entry_of(source), result.dtype
    result._entry = explained(result, _cast, args, None)
    return result


def _getitem(array: Any, key: tuple[Any]) -> Any:
    return array[key[0]]


def _cast(array: Any, dtype: Any) -> Any:
    return array.astype(dtype)
