# cython: annotation_typing=False, auto_pickle=False
"""The short cut for small operands in host memory: NumPy's own call, in a thin wrapper.

This is where a program of small arrays spends its time, so the code is flat, and is compiled where
there is a C compiler. Whatever it does not recognise goes to `frontend.routing`, which would come
to the same result by the same rule.
"""

import operator as py
from collections.abc import Callable
from typing import Any

import numpy as np

from fuse.base.counters import counters
from fuse.base.elements import C_NAMES, NARROW
from fuse.base.layout import View, broadcast_shapes, index
from fuse.base.settings import STRICT_ARRAY_API, Scope, current
from fuse.base.shuffling import note_length
from fuse.engine.costs import CACHE_BYTES, STORE
from fuse.ir.graph import LOCK
from fuse.recording.evaluation import store_for_numpy, values_of
from fuse.recording.handle import Handle, make
from fuse.recording.journal import SCALARS, Entry, applied, explained, have_one_shape, unexplained
from fuse.recording.operators import NUMBERS, Operator, recorded, result_of, store

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython

if not cython.compiled:
    from fuse.base.fields import base_of, dtype_of, extent_of, prod, rank_of, size_of
    from fuse.direct.available import assigned, computed, item, placed, product, selected, updated

ndarray, _float64 = np.ndarray, np.float64
_remember, _counters = SCALARS.append, counters

HELD = frozenset([dtype for dtype in C_NAMES if dtype not in NARROW])
_BASIC = frozenset(
    [int, slice, type(None), type(...), *[t for t in NUMBERS if issubclass(t, np.integer)]]
)
# Arguments that hold no array, and that NumPy takes as they are.
INERT = NUMBERS | _BASIC | {str, type, *map(type, HELD)}
# Under private names, which compile to C variables.
_HELD, _INERT, _NUMBERS, _current = HELD, INERT, NUMBERS, current
REFUSED = _REFUSED = object()
_ANY_SIZE = 1 << 62
LONGEST_LIST = 64  # of those that the journal keeps


def _quick() -> int:
    scope: Scope = _current()
    return scope.quick


def _is_quick_on_cpu() -> bool:
    scope: Scope = _current()
    return scope.quick > 0 and scope.on_cpu


def _entry_of(array: Handle) -> Entry:
    entry: Entry | None = array._entry
    if entry is None:
        entry = array._entry = unexplained(array if array._host is None else array._host)
    return entry


def _made(cls: Any, host: Any, entry: Entry) -> Any:
    array: Handle = make(cls, host, None, None)
    array._entry = entry
    return array


def _token(value: Any) -> Any:
    """What stands for an operand in the journal."""
    if isinstance(value, Handle):
        return _entry_of(value)
    return unexplained(value) if type(value) is ndarray else value


def _is_number(value: Any) -> bool:
    kind = type(value)
    return kind is float or kind is _float64 or kind is int or kind in _NUMBERS


def _partner(other: Any) -> Any:
    """The second operand for NumPy, if it is a number or in host memory; else None."""
    if isinstance(other, Handle):
        array: Handle = other
        return array._host
    if _is_number(other) or (type(other) is ndarray and dtype_of(other) in _HELD):
        return other
    return None


def binary(operator: Operator, array: Handle, other: Any, reflected: bool) -> Any:
    x = array._host
    y = None if x is None else _partner(other)
    if y is not None:
        limit = _quick()
        ours: Entry = _entry_of(array)
        theirs = _token(other)
        if ours.size < limit and (type(theirs) is not Entry or _is_small(ours, theirs, limit)):
            result = _operated(operator, y, x) if reflected else _operated(operator, x, y)
            if type(result) is not ndarray:
                return _scalar(array, result)
            first, second = theirs if reflected else ours, ours if reflected else theirs
            return _made(type(array), result, applied(result, operator.general, first, second))
    a, b = other if reflected else array, array if reflected else other
    node = recorded(operator, a, b, False)
    return operator.general(a, b) if node is None else result_of(type(array), node, a, b)


def _operated(operator: Operator, x: Any, y: Any) -> Any:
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
        ours: Entry = _entry_of(array)
        if ours.size < _quick():
            result = _operated(operator, x, None)
            if type(result) is not ndarray:
                return _scalar(array, result)
            return _made(type(array), result, applied(result, operator.general, ours, None))
    node = recorded(operator, array, None, True)
    return operator.general(array) if node is None else result_of(type(array), node, array, None)


def update(operator: Operator, array: Handle, other: Any) -> Any:
    x, cell = array._host, array._cell
    if type(x) is ndarray and (cell is None or cell.alone):
        ours: Entry = _entry_of(array)
        y = _partner(other)
        if y is not None and ours.size < _quick():
            theirs = _token(other)
            if operator.direct is None or not updated(operator.direct, x, y):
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


def _is_lone_pass(operator: Operator, array: Handle, other: Any) -> bool:
    """Whether this is `a += b` or `a[1:] += 1` in the cache, with no expression to fuse it with."""
    cell = array._cell
    if cell is None or cell.is_pending() or operator.op.cost >= STORE or not _quick():
        return False
    if not cell.shape or prod(cell.shape) * cell.dtype.itemsize >= CACHE_BYTES:
        return False
    if not _is_plain(array):
        return False
    if type(other) is ndarray:  # recording would copy it
        return dtype_of(other) in _HELD
    if not isinstance(other, Handle):
        return array._parent is not None and type(other) in _NUMBERS
    source = other._cell
    if source is None or not source.is_pending():
        return _is_plain(other)
    # A pending operand is worth fusing if the write can wait. Otherwise the part may well move.
    is_part = array._parent is not None and not cell.may_wait(array._layout())
    return is_part and _is_plain(other)


def _is_plain(array: Handle) -> bool:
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


def _small(value: Any, limit: int, writes: bool, depth: int = 0) -> Any:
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
    # A list may contain itself, and compiled code has no limit on recursion.
    if (kind is not tuple and kind is not list) or depth > 64:
        return _REFUSED
    if kind is tuple and 0 < len(value) < 3:  # the usual arguments, with no list in between
        pair: tuple[Any, ...] = value
        first = _small(pair[0], limit, writes)
        if first is _REFUSED or len(pair) == 1:
            return first if first is _REFUSED else (first,)
        second = _small(pair[1], limit, writes)
        return second if second is _REFUSED else (first, second)
    items = []
    for each in value:
        host = each if type(each) in _INERT else _small(each, limit, writes, depth + 1)
        if host is _REFUSED:
            return _REFUSED
        items.append(host)
    return items if kind is list else tuple(items)


def hosts_of(nested: Any) -> Any:
    """Lists and tuples of small arrays and numbers, for NumPy; or REFUSED."""
    return _small(nested, _quick(), False)


def tokens(value: Any) -> Any:
    """Arguments as the journal keeps them, with no array or long list in them."""
    kind = type(value)
    if kind is not tuple and kind is not list:
        return _token(value)
    if kind is tuple and 0 < len(value) < 3:
        return (tokens(value[0]),) if len(value) == 1 else (tokens(value[0]), tokens(value[1]))
    if len(value) > LONGEST_LIST:
        return _REFUSED
    return [tokens(v) for v in value] if kind is list else tuple([tokens(v) for v in value])


def view_in(array: Handle, part: Any) -> Any:
    """The array for `part`, a view that NumPy made of `array._host`."""
    return make(type(array), part, array._cell, array if array._parent is None else array._parent)


def _is_explained(array: Handle) -> bool:
    entry: Entry | None = array._entry
    return entry is not None and entry.function is not None


def getitem(array: Handle, key: Any) -> Any:
    host = array._host
    limit = _quick()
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
    if _is_explained(array):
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
    plain = _small(key, limit, False)
    if plain is _REFUSED:
        return array._get(key)
    result = selected(host, plain) if type(plain) is ndarray else None
    result = host[plain] if result is None else result
    if type(result) is not ndarray:
        return result
    base = base_of(result)
    if base is host or (base is not None and base is base_of(host)):
        return array._get(key)  # a view after all, by a 0-d integer array or such
    if size_of(result) >= limit:
        return array._adopted(result)
    entry = applied(result, _getitem, _entry_of(array), (tokens(key),))
    return _made(type(array), result, entry)


def setitem(array: Handle, key: Any, value: Any) -> None:
    host, cell = array._host, array._cell
    limit = _quick()
    if host is not None and limit and (cell is None or cell.alone):
        plain = value if _is_number(value) else _small(value, limit, False)
        if type(host) is ndarray and assigned(host, key, plain):
            array._note_write()
            return
        where = key if _is_basic(key) else _small(key, limit, False)
        if where is not _REFUSED and plain is not _REFUSED:
            array._note_write()
            if not (type(host) is type(where) is ndarray and placed(host, where, plain)):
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
        if is_light and not cell.is_pending() and _is_plain(array):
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


class Function:
    """A public function, as far as the short cut must know it. `frontend.routing` has the rest."""

    __slots__ = (
        "cls",
        "direct",
        "out",
        "plain",
        "prefers_numpy",
        "public",
        "size",
        "stores_first",
        "usual",
        "views",
        "writes",
    )

    cls: Any  # of arrays
    public: Any  # what users call
    plain: Callable[..., Any]  # NumPy's
    direct: Any  # gives NumPy's result for the usual call, or None; see `fuse.direct`
    size: Any  # gives the elements that a call goes over, if that can be more than an operand's
    prefers_numpy: Any  # tells whether NumPy is the quicker even so
    stores_first: Any  # and whether it is, even if pending operands must be computed for it
    usual: Any  # gives the node for its usual call on large arrays, or None; see `usual_calls`
    views: bool  # the result may be a view of the first argument
    writes: bool  # it may write to any argument
    out: int  # the position of its argument `out`

    def route(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def finish(self, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Make fuse's arrays of what NumPy gave for `args` and `kwargs`."""
        raise NotImplementedError


def call(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = attempt(function, args, kwargs, False)
    if result is not _REFUSED:
        return result
    node = function.usual(args, kwargs) if function.usual is not None and _quick() else None
    return function.route(args, kwargs) if node is None else function.cls._new(node)


def attempt(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any], chosen: bool) -> Any:
    """NumPy's result, or REFUSED. `chosen` says that NumPy is to answer at any size."""
    scope: Scope = _current()
    limit: int = scope.quick
    if not (limit and (chosen or scope.on_cpu)):
        return _REFUSED
    writes = function.writes or len(args) > function.out or (bool(kwargs) and "out" in kwargs)
    most: int = _ANY_SIZE if chosen or function.public is None else limit
    hosts = _small(args, most, writes) if args else args
    if hosts is _REFUSED:
        if chosen or writes or function.prefers_numpy is None:
            return _REFUSED
        hosts = _small(args, _ANY_SIZE, False)
        if hosts is _REFUSED:
            hosts = _stored(function, args, kwargs)
        elif not function.prefers_numpy(hosts, kwargs):
            return _REFUSED
        if hosts is _REFUSED:
            return _REFUSED
        chosen = True
    named = kwargs
    if kwargs:
        named = {}
        for name, value in kwargs.items():
            named[name] = host = _small(value, most, writes)
            if host is _REFUSED or name == "device":
                return _REFUSED
    is_large = not chosen and function.size is not None and function.size(hosts, named) >= limit
    if is_large and (
        writes or not (function.prefers_numpy and function.prefers_numpy(hosts, named))
    ):
        return _REFUSED
    try:
        result = None if function.direct is None else function.direct(hosts, named)
        if result is None:
            result = function.plain(*hosts, **named) if named else function.plain(*hosts)
    except TypeError:
        if function.public is None:
            raise
        return _REFUSED  # fuse's function may take more than NumPy's

    if function.public is None:
        _counters.fallbacks += 1
    kind = type(result)
    if kind is not ndarray and (kind is _float64 or kind in _INERT):
        if function.public is not None and _is_number(result):
            _remember((result, (function.public, tokens(args), _named(kwargs))))
        return result
    if named and "out" in named:
        is_given = result is named["out"]
        return written(kwargs["out"]) if is_given else function.finish(result, args, kwargs)
    if kind is not ndarray or dtype_of(result) not in _HELD:
        several = _several(function, result, _given(hosts, named), limit)
        return function.finish(result, args, kwargs) if several is None else several
    for host in hosts:
        if host is result:
            return function.finish(result, args, kwargs)
    is_small = size_of(result) < limit
    if base_of(result) is not None and not (is_small and _is_new(result, _given(hosts, named))):
        return _as_view(function, args, kwargs, hosts, result)
    if not is_small:
        if function.public is None and not _is_new(result, _given(hosts, named)):
            return function.finish(result, args, kwargs)
        made = function.cls._adopted(result)
        return made if function.public is None else journalled(made, function, args, kwargs)
    if function.public is None:
        return make(function.cls, result, None, None)
    return _made(function.cls, result, _call_entry(result, function, args, kwargs))


def _given(hosts: Any, named: dict[str, Any]) -> Any:
    return (*hosts, *named.values()) if named else hosts


def written(given: Any) -> Any:
    """If `given` is an argument that was written to, the journal no longer tells its value."""
    if isinstance(given, Handle):
        array: Handle = given
        array._note_write()
    return given


def _several(function: Function, results: Any, hosts: Any, limit: int) -> Any:
    """A tuple of new small arrays and numbers, as of `nonzero` or `eigh`; else None."""
    if not isinstance(results, tuple):
        return None
    items = []
    for result in results:
        if type(result) is ndarray and size_of(result) < limit and _is_new(result, hosts):
            items.append(make(function.cls, result, None, None))
        elif type(result) in _INERT:
            items.append(result)
        else:
            return None
    return tuple.__new__(type(results), items)


def _is_new(result: Any, hosts: Any) -> bool:
    """Whether NumPy allocated the memory of `result` in a call that was given `hosts`."""
    root = result if base_of(result) is None else base_of(result)
    if type(root) is not ndarray or base_of(root) is not None or dtype_of(result) not in _HELD:
        return False
    for host in hosts:
        is_array = type(host) is ndarray
        if host is root or (base_of(host) is root if is_array else type(host) not in _INERT):
            return False
    return True


def _stored(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The hosts of a call's arrays, if it is NumPy's even where they are pending."""
    if function.stores_first is None:
        return _REFUSED
    arrays = []
    for arg in args:
        if type(arg) is not int and type(arg) is not ndarray:
            if not isinstance(arg, Handle):
                return _REFUSED
            arrays.append(arg)
    if not function.stores_first(args, kwargs):
        return _REFUSED
    for array in arrays:
        if not _is_plain(array):
            return _REFUSED
    store_for_numpy(arrays)
    for array in arrays:
        array._memory()
    return _small(args, _ANY_SIZE, False)


def _call_entry(result: Any, function: Function, args: Any, kwargs: Any) -> Entry:
    if kwargs or not 0 < len(args) < 3 or args[-1] is None:
        return explained(result, function.public, tokens(args), _named(kwargs))
    second = tokens(args[1]) if len(args) == 2 else None
    return applied(result, function.public, tokens(args[0]), second)


def _as_view(function: Function, args: Any, kwargs: Any, hosts: Any, result: Any) -> Any:
    if function.views and args and isinstance(args[0], Handle):
        first: Handle = args[0]
        host = hosts[0]
        base = base_of(result)
        if dtype_of(result) is dtype_of(host) and (base is host or base is base_of(host)):
            if first._cell is not None and size_of(result) >= _quick():
                return _REFUSED
            view: Handle = view_in(first, result)
            if _is_explained(first):
                view._entry = _call_entry(result, function, args, kwargs)
            return view
    return function.finish(result, args, kwargs)


def journalled(
    result: Any, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Note how NumPy made `result`."""
    if type(result) in _NUMBERS:
        _remember((result, (function.public, tokens(args), _named(kwargs))))
    elif isinstance(result, Handle) and not any([result is arg for arg in args]):
        array: Handle = result
        array._entry = explained(array, function.public, tokens(args), _named(kwargs))
    return result


def journalled_copy(result: Handle, source: Handle) -> Any:
    args = _entry_of(source), result.dtype
    result._entry = explained(result, _cast, args, None)
    return result


def _getitem(array: Any, key: tuple[Any]) -> Any:
    return array[key[0]]


def _cast(array: Any, dtype: Any) -> Any:
    return array.astype(dtype)


def _transposed(array: Any) -> Any:
    return array.T


def _named(kwargs: dict[str, Any]) -> Any:
    return {name: tokens(value) for name, value in kwargs.items()} if kwargs else None


class Ufunc:
    """The call of a ufunc."""

    __slots__ = ("_function", "_operator", "nin")

    nin: int
    _operator: Operator | None  # None if it has two results
    _function: Function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        operator = self._operator
        if operator is not None and not kwargs and len(args) == self.nin:
            first, last = args[0], args[-1]
            if isinstance(first, Handle):
                return (
                    unary(operator, first)
                    if self.nin == 1
                    else binary(operator, first, last, False)
                )
            if isinstance(last, Handle):
                return binary(operator, last, first, True)
            if _is_number(first) and _is_number(last) and _is_quick_on_cpu():
                return _operated(operator, first, last if self.nin == 2 else None)
        return call(self._function, args, kwargs)


OPERATORS: list[Operator] = []


def _operator(name: str, call: Callable[..., Any], update: Any = None) -> Operator:
    OPERATORS.append(Operator(name, call, update))
    return OPERATORS[-1]


ADD = _operator("add", py.add, py.iadd)
SUBTRACT = _operator("subtract", py.sub, py.isub)
MULTIPLY = _operator("multiply", py.mul, py.imul)
DIVIDE = _operator("divide", py.truediv, py.itruediv)
FLOOR_DIVIDE = _operator("floor_divide", py.floordiv, py.ifloordiv)
REMAINDER = _operator("remainder", py.mod, py.imod)
POWER = _operator("power", py.pow, py.ipow)
AND = _operator("bitwise_and", py.and_, py.iand)
OR = _operator("bitwise_or", py.or_, py.ior)
XOR = _operator("bitwise_xor", py.xor, py.ixor)
LEFT = _operator("left_shift", py.lshift, py.ilshift)
RIGHT = _operator("right_shift", py.rshift, py.irshift)
EQUAL = _operator("equal", py.eq)
NOT_EQUAL = _operator("not_equal", py.ne)
LESS = _operator("less", py.lt)
LESS_EQUAL = _operator("less_equal", py.le)
GREATER = _operator("greater", py.gt)
GREATER_EQUAL = _operator("greater_equal", py.ge)
NEGATIVE = _operator("negative", py.neg)
POSITIVE = _operator("positive", py.pos)
ABSOLUTE = _operator("absolute", py.abs)
INVERT = _operator("invert", py.invert)
SQUARE, RECIPROCAL = _operator("square", np.square), _operator("reciprocal", np.reciprocal)
BY_UFUNC: dict[Any, Operator] = {}  # `functions.ufuncs` fills this
# The Function for `@`, and what takes any operands. `functions.methods` fills this.
PRODUCT: list[Any] = []
_BY_UFUNC, _PRODUCT = BY_UFUNC, PRODUCT
_NO_KEYWORDS: dict[str, Any] = {}


def _product_size(x: Any, y: Any) -> float:
    """No fewer elements than either factor or the result has."""
    left: float = size_of(x)
    right: float = size_of(y)
    return max(left, right) if rank_of(x) == 1 or rank_of(y) == 1 else left * right


def _product(a: Any, b: Any) -> Any:
    function: Function = _PRODUCT[0]
    x, y = _partner(a), _partner(b)
    is_small = type(x) is ndarray and type(y) is ndarray and _is_quick_on_cpu()
    if is_small and _product_size(x, y) < _quick():
        result = product(x, y)
        result = x @ y if result is None else result
        if type(result) is ndarray:
            entry = applied(result, function.public, _token(a), _token(b))
            return _made(function.cls, result, entry)
        _remember((result, (function.public, (_token(a), _token(b)), None)))
        return result
    result = attempt(function, (a, b), _NO_KEYWORDS, False)
    return PRODUCT[1](a, b) if result is _REFUSED else result


@cython.no_gc
@cython.cclass
class Operators(Handle):
    """An array's operators and indexing."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        return getitem(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        setitem(self, key, value)

    def __len__(self) -> int:
        host = self._host
        if type(host) is ndarray:
            rank, length = rank_of(host), extent_of(host, 0)
        else:
            shape = self.shape
            rank, length = len(shape), shape[0] if shape else 0
        if not rank:
            raise TypeError("len() of unsized object")
        note_length(rank)
        return length

    def __iter__(self) -> Any:
        host = self._host
        if self._cell is None and rank_of(host) == 1 and _quick():
            return iter(host)
        return self._items()  # type: ignore[attr-defined]

    @property
    def flags(self) -> Any:
        return self._host.flags if self._cell is None else self._flags()  # type: ignore[attr-defined]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        # A NumPy scalar on the left of an operator comes this way.
        if method == "__call__" and not kwargs and len(inputs) == 2 and _is_number(inputs[0]):
            operator = _BY_UFUNC.get(ufunc)
            if operator is not None:
                return binary(operator, self, inputs[0], True)
        return self._answer_ufunc(ufunc, method, inputs, kwargs)  # type: ignore[attr-defined]

    def __matmul__(self, other: Any) -> Any:
        return _product(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _product(other, self)

    @property
    def T(self) -> Any:
        host = self._host
        if not _quick() or (host is None and self._is_value):
            return self.transpose()  # type: ignore[attr-defined]
        if host is None:
            layout = self._layout()
            return self._view(View(layout[0][::-1], layout[1][::-1], layout[2]))
        view: Handle = view_in(self, host.T)
        if _is_explained(self):
            view._entry = applied(view._host, _transposed, self._entry, None)
        return view

    def __pow__(self, other: Any) -> Any:
        # NumPy's arrays do the same, which shows in that the square of a mask is int8.
        is_square = type(other) is int and other == 2
        if is_square and (self._cell is None or (self.dtype in _HELD and not self._is_value)):
            return unary(SQUARE, self)
        if type(other) is int and other == -1 and self.dtype.kind == "c" and not self._is_value:
            return unary(RECIPROCAL, self)  # whose answer at zero is not that of `power`
        return binary(POWER, self, other, False)

    def __add__(self, other: Any) -> Any:
        return binary(ADD, self, other, False)

    def __radd__(self, other: Any) -> Any:
        return binary(ADD, self, other, True)

    def __iadd__(self, other: Any) -> Any:
        return update(ADD, self, other)

    def __sub__(self, other: Any) -> Any:
        return binary(SUBTRACT, self, other, False)

    def __rsub__(self, other: Any) -> Any:
        return binary(SUBTRACT, self, other, True)

    def __isub__(self, other: Any) -> Any:
        return update(SUBTRACT, self, other)

    def __mul__(self, other: Any) -> Any:
        return binary(MULTIPLY, self, other, False)

    def __rmul__(self, other: Any) -> Any:
        return binary(MULTIPLY, self, other, True)

    def __imul__(self, other: Any) -> Any:
        return update(MULTIPLY, self, other)

    def __truediv__(self, other: Any) -> Any:
        return binary(DIVIDE, self, other, False)

    def __rtruediv__(self, other: Any) -> Any:
        return binary(DIVIDE, self, other, True)

    def __itruediv__(self, other: Any) -> Any:
        return update(DIVIDE, self, other)

    def __floordiv__(self, other: Any) -> Any:
        return binary(FLOOR_DIVIDE, self, other, False)

    def __rfloordiv__(self, other: Any) -> Any:
        return binary(FLOOR_DIVIDE, self, other, True)

    def __ifloordiv__(self, other: Any) -> Any:
        return update(FLOOR_DIVIDE, self, other)

    def __mod__(self, other: Any) -> Any:
        return binary(REMAINDER, self, other, False)

    def __rmod__(self, other: Any) -> Any:
        return binary(REMAINDER, self, other, True)

    def __imod__(self, other: Any) -> Any:
        return update(REMAINDER, self, other)

    def __rpow__(self, other: Any) -> Any:
        return binary(POWER, self, other, True)

    def __ipow__(self, other: Any) -> Any:
        return update(POWER, self, other)

    def __and__(self, other: Any) -> Any:
        return binary(AND, self, other, False)

    def __rand__(self, other: Any) -> Any:
        return binary(AND, self, other, True)

    def __iand__(self, other: Any) -> Any:
        return update(AND, self, other)

    def __or__(self, other: Any) -> Any:
        return binary(OR, self, other, False)

    def __ror__(self, other: Any) -> Any:
        return binary(OR, self, other, True)

    def __ior__(self, other: Any) -> Any:
        return update(OR, self, other)

    def __xor__(self, other: Any) -> Any:
        return binary(XOR, self, other, False)

    def __rxor__(self, other: Any) -> Any:
        return binary(XOR, self, other, True)

    def __ixor__(self, other: Any) -> Any:
        return update(XOR, self, other)

    def __lshift__(self, other: Any) -> Any:
        return binary(LEFT, self, other, False)

    def __rlshift__(self, other: Any) -> Any:
        return binary(LEFT, self, other, True)

    def __ilshift__(self, other: Any) -> Any:
        return update(LEFT, self, other)

    def __rshift__(self, other: Any) -> Any:
        return binary(RIGHT, self, other, False)

    def __rrshift__(self, other: Any) -> Any:
        return binary(RIGHT, self, other, True)

    def __irshift__(self, other: Any) -> Any:
        return update(RIGHT, self, other)

    def __eq__(self, other: Any) -> Any:
        return binary(EQUAL, self, other, False)

    def __ne__(self, other: Any) -> Any:
        return binary(NOT_EQUAL, self, other, False)

    def __lt__(self, other: Any) -> Any:
        return binary(LESS, self, other, False)

    def __le__(self, other: Any) -> Any:
        return binary(LESS_EQUAL, self, other, False)

    def __gt__(self, other: Any) -> Any:
        return binary(GREATER, self, other, False)

    def __ge__(self, other: Any) -> Any:
        return binary(GREATER_EQUAL, self, other, False)

    def __neg__(self) -> Any:
        return unary(NEGATIVE, self)

    def __pos__(self) -> Any:
        return unary(POSITIVE, self)

    def __abs__(self) -> Any:
        return unary(ABSOLUTE, self)

    def __invert__(self) -> Any:
        return unary(INVERT, self)
