# cython: annotation_typing=False, auto_pickle=False
"""The short cut of `at_once` for calls of functions and methods, and for fallbacks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fuse.base.counters import counters
from fuse.base.settings import Scope, current
from fuse.ir.graph import LOCK
from fuse.recording.at_once import (
    HELD,
    INERT,
    REFUSED,
    for_numpy,
    is_explained,
    is_number,
    quick_limit,
    suits_numpy,
    tokens,
    view_in,
    with_entry,
)
from fuse.recording.evaluation import store_for_numpy
from fuse.recording.handle import Handle, make
from fuse.recording.journal import SCALARS, Entry, applied, explained

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython

if not cython.compiled:
    from fuse.base.fields import base_of, dtype_of, prod, size_of

# Under private names, which compile to C variables.
ndarray, _float64, _remember, _counters = np.ndarray, np.float64, SCALARS.append, counters
_HELD, _INERT, _REFUSED, _current = HELD, INERT, REFUSED, current
_ANY_SIZE = 1 << 62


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
    node = function.usual(args, kwargs) if function.usual is not None and quick_limit() else None
    return function.route(args, kwargs) if node is None else function.cls._new(node)


def attempt(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any], chosen: bool) -> Any:
    """NumPy's result, or REFUSED. `chosen` says that NumPy is to answer at any size."""
    scope: Scope = _current()
    limit: int = scope.quick
    if not (limit and (chosen or scope.on_cpu)):
        return _REFUSED
    writes = function.writes or len(args) > function.out or (bool(kwargs) and "out" in kwargs)
    most: int = _ANY_SIZE if chosen or function.public is None else limit
    hosts = for_numpy(args, most, writes) if args else args
    if hosts is _REFUSED and function.public is None:
        hosts = _claimed(args)
    may_prefer = function.prefers_numpy is not None and not writes
    if hosts is _REFUSED:
        if chosen or not (may_prefer or function.size is not None):
            return _REFUSED
        hosts = for_numpy(args, _ANY_SIZE, writes)
        if may_prefer and hosts is _REFUSED:
            hosts, chosen = _stored(function, args, kwargs), True
        elif may_prefer:
            chosen, may_prefer = function.prefers_numpy(hosts, kwargs), False  # so it is asked once
        # A call may go over few of a large operand's elements, as `take` does.
        if hosts is _REFUSED or not (chosen or function.size is not None):
            return _REFUSED
    named = kwargs
    if kwargs:
        named = {}
        for name, value in kwargs.items():
            named[name] = host = for_numpy(value, most, writes)
            if host is _REFUSED or name == "device":
                return _REFUSED
    is_large = not chosen and function.size is not None and function.size(hosts, named) >= limit
    if is_large and not (may_prefer and function.prefers_numpy(hosts, named)):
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
    if result is None and args:  # as from `sort`, `put` or `fill`
        written(args[0])
    kind = type(result)
    if kind is not ndarray and (kind is _float64 or kind in _INERT):
        if function.public is not None and is_number(result):
            _remember((result, (function.public, tokens(args), _named(kwargs))))
        return result
    if named and "out" in named:
        is_given = result is named["out"]
        return written(kwargs["out"]) if is_given else function.finish(result, args, kwargs)
    if kind is not ndarray or dtype_of(result) not in _HELD:
        several = _several(function, result, args, _given(hosts, named), limit)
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
    return with_entry(function.cls, result, _call_entry(result, function, args, kwargs))


def _given(hosts: Any, named: dict[str, Any]) -> Any:
    return (*hosts, *named.values()) if named else hosts


def written(given: Any) -> Any:
    """If `given` is an argument that was written to, the journal no longer tells its value."""
    if isinstance(given, Handle):
        array: Handle = given
        array._note_write()
    return given


def _several(function: Function, results: Any, args: Any, hosts: Any, limit: int) -> Any:
    """A tuple or list of small arrays and numbers, as of `eigh` or `split`; else None."""
    if not isinstance(results, tuple) and type(results) is not list:
        return None
    items = []
    for result in results:
        if type(result) in _INERT:
            items.append(result)
        elif type(result) is not ndarray or size_of(result) >= limit:
            return None
        elif _is_new(result, hosts):
            items.append(make(function.cls, result, None, None))
        elif (viewed := _viewed(args, hosts, result)) is not None:
            items.append(view_in(viewed, result))
        else:
            return None
    return tuple.__new__(type(results), items) if isinstance(results, tuple) else items


def _viewed(args: tuple[Any, ...], hosts: Any, result: Any) -> Handle | None:
    """The argument that `result` is a new view of, with the same type."""
    base, found = base_of(result), None
    for place in range(len(args)):
        host = hosts[place]
        if host is result:
            return None
        if found is None and type(host) is ndarray and isinstance(args[place], Handle):
            is_view = base is not None and (base is host or base is base_of(host))
            found = args[place] if is_view and dtype_of(result) is dtype_of(host) else None
    return found


def _is_new(result: Any, hosts: Any) -> bool:
    """Whether NumPy allocated the memory of `result` in a call that was given `hosts`."""
    root = result if base_of(result) is None else base_of(result)
    if type(root) is not ndarray or base_of(root) is not None or dtype_of(result) not in _HELD:
        return False
    return not _may_reach(hosts, root)


def _may_reach(value: Any, root: Any) -> bool:
    if type(value) is ndarray:
        return value is root or base_of(value) is root
    if type(value) is not tuple and type(value) is not list:
        return type(value) not in _INERT
    for each in value:  # noqa: SIM110 (a generator would be slower)
        if _may_reach(each, root):
            return True
    return False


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
        if not suits_numpy(array):
            return _REFUSED
    store_for_numpy(arrays)
    for array in arrays:
        array._memory()
    return for_numpy(args, _ANY_SIZE, False)


def _claimed(args: tuple[Any, ...]) -> Any:
    """The hosts of a fallback's arrays, once each is in memory that NumPy may write to."""
    arrays = []
    for arg in args:
        if not isinstance(arg, Handle):
            if for_numpy(arg, _ANY_SIZE, True) is _REFUSED:
                return _REFUSED
        elif not suits_numpy(arg) or arg._is_value or 4 * arg.size < _size_of_cell(arg):
            return _REFUSED  # a small part of a large array may be computed by itself
        elif arg._cell is not None:
            arrays.append(arg)
    store_for_numpy(arrays)
    with LOCK:
        for array in arrays:
            cell: Any = array._cell
            cell.claim()
            array._memory()
    return for_numpy(args, _ANY_SIZE, True)


def _size_of_cell(array: Handle) -> Any:
    cell = array._cell
    return prod(cell.shape) if cell is not None and cell.is_pending() else 0


def _call_entry(result: Any, function: Function, args: Any, kwargs: Any) -> Entry:
    if kwargs or not 0 < len(args) < 3 or args[-1] is None:
        return explained(result, function.public, tokens(args), _named(kwargs))
    second = tokens(args[1]) if len(args) == 2 else None
    return applied(result, function.public, tokens(args[0]), second)


def _as_view(function: Function, args: Any, kwargs: Any, hosts: Any, result: Any) -> Any:
    viewed = _viewed(args, hosts, result) if function.views or function.public is None else None
    is_large = viewed is not None and viewed._cell is not None and size_of(result) >= quick_limit()
    if is_large and function.views:
        return _REFUSED
    if viewed is None or is_large:
        return function.finish(result, args, kwargs)
    view: Handle = view_in(viewed, result)
    if function.public is not None and is_explained(viewed):
        view._entry = _call_entry(result, function, args, kwargs)
    return view


def journalled(
    result: Any, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Note how NumPy made `result`."""
    if is_number(result):
        _remember((result, (function.public, tokens(args), _named(kwargs))))
    elif isinstance(result, Handle) and not any([result is arg for arg in args]):
        array: Handle = result
        array._entry = explained(array, function.public, tokens(args), _named(kwargs))
    return result


def _named(kwargs: dict[str, Any]) -> Any:
    return {name: tokens(value) for name, value in kwargs.items()} if kwargs else None
