# cython: annotation_typing=False, auto_pickle=False
"""A short memory of what ran at once, so that `explain` and `to_sympy` can record it after all.

An entry names a call and the entries of its operands. It holds no array, and only the latest
entries keep their calls, so a long loop costs no memory.
"""

from collections import deque
from typing import Any

import numpy as np

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython

if not cython.compiled:
    from fuse.base.fields import dtype_of, extent_of, rank_of, size_of

ndarray = np.ndarray
_LENGTH = 256  # more would push the program's own data out of the cache

_entries: list[Any] = [None] * _LENGTH
_count = 0

# Scalars have no room for an entry. These are the latest, each with its entry or its plan.
SCALARS: deque[tuple[Any, Any]] = deque(maxlen=64)


@cython.no_gc
@cython.freelist(64)
@cython.cclass
class Entry:
    """A small array, and the call that made it. With no `function`, it counts as an input."""

    __slots__ = (
        "columns",
        "copy",
        "dtype",
        "first",
        "function",
        "is_spread",
        "plan",
        "rank",
        "rows",
        "second",
        "size",
        "whole_shape",
    )

    # Making a tuple of the shape would take a tenth as long as the call that is being noted.
    rank: int
    rows: int
    columns: int
    whole_shape: Any  # None, if those three tell it
    size: int
    dtype: Any
    function: Any
    is_spread: bool  # `first` and `second` are its one or two arguments, not all and the named ones
    first: Any
    second: Any
    plan: Any  # of an input, if kernels computed it just for the call that NumPy made next
    copy: Any  # a weak reference to the node that last brought the array into a graph

    @property
    def shape(self) -> Any:
        return self.whole_shape or (self.rows, self.columns)[: self.rank]

    def arguments(self) -> tuple[Any, Any]:
        if not self.is_spread:
            return self.first or (), self.second or {}
        return (self.first,) if self.second is None else (self.first, self.second), {}


def have_one_shape(a: Entry, b: Entry) -> bool:
    if a.whole_shape is None and b.whole_shape is None:
        return a.rank == b.rank and a.rows == b.rows and a.columns == b.columns
    return bool(a.shape == b.shape)


def unexplained(host: Any) -> Entry:
    entry: Entry = Entry.__new__(Entry)
    if not cython.compiled:  # which starts them so
        entry.is_spread = False
        entry.function = entry.first = entry.second = entry.copy = entry.plan = None
        entry.whole_shape = None
    if type(host) is ndarray:
        entry.size, entry.dtype, entry.rank = size_of(host), dtype_of(host), rank_of(host)
        entry.rows, entry.columns = extent_of(host, 0), extent_of(host, 1)
        if entry.rank > 2:
            entry.whole_shape = host.shape
    else:
        entry.size, entry.dtype, entry.whole_shape = host.size, host.dtype, host.shape
        entry.rank = entry.rows = entry.columns = 0
    return entry


def explained(host: Any, function: Any, args: Any, kwargs: Any) -> Entry:
    """The entry of `function(*args, **kwargs)`, where entries stand for the arrays."""
    return _noted(unexplained(host), function, args, kwargs)


def applied(host: Any, function: Any, first: Any, second: Any) -> Entry:
    """The same, and quicker, for `function(first, second)`, or `function(first)`."""
    entry: Entry = unexplained(host)
    entry.is_spread = True
    return _noted(entry, function, first, second)


def _noted(entry: Entry, function: Any, first: Any, second: Any) -> Entry:
    global _count
    entry.function = function
    entry.first = first
    entry.second = second
    _count = _count + 1 if _count + 1 < _LENGTH else 0
    oldest: Entry | None = _entries[_count]
    _entries[_count] = entry
    if oldest is not None:
        oldest.function = oldest.first = oldest.second = None
        oldest.is_spread = False
    return entry


def origin_of(scalar: Any) -> Any:
    """The entry or the plan that made a NumPy scalar, if it is one of the latest."""
    for value, origin in reversed(list(SCALARS)):
        if value is scalar:
            return origin
    return None
