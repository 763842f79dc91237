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
    from fuse.base.fields import dtype_of, size_of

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

    __slots__ = ("copy", "dtype", "first", "function", "is_operator", "second", "shape", "size")

    shape: Any
    size: int
    dtype: Any
    function: Any
    is_operator: bool  # `first` and `second` are operands, and not arguments and keyword arguments
    first: Any
    second: Any
    copy: Any  # a weak reference to the node that last brought the array into a graph

    def arguments(self) -> tuple[Any, Any]:
        if not self.is_operator:
            return self.first or (), self.second or {}
        return (self.first,) if self.second is None else (self.first, self.second), {}


def unexplained(host: Any) -> Entry:
    entry: Entry = Entry.__new__(Entry)
    entry.shape = host.shape
    if type(host) is ndarray:
        entry.size, entry.dtype = size_of(host), dtype_of(host)
    else:
        entry.size, entry.dtype = host.size, host.dtype
    entry.is_operator = False
    entry.function = entry.first = entry.second = entry.copy = None
    return entry


def explained(host: Any, function: Any, args: Any, kwargs: Any) -> Entry:
    """The entry of `function(*args, **kwargs)`, where entries stand for the arrays."""
    return _noted(unexplained(host), function, args, kwargs)


def applied(like: Entry, host: Any, function: Any, first: Any, second: Any) -> Entry:
    """The same, and quicker, for an operator whose result has the shape of `like`."""
    entry: Entry = Entry.__new__(Entry)
    entry.shape = like.shape
    entry.size = like.size
    entry.dtype = dtype_of(host)
    entry.is_operator = True
    entry.copy = None
    return _noted(entry, function, first, second)


def _noted(entry: Entry, function: Any, first: Any, second: Any) -> Entry:
    global _count
    entry.function = function
    entry.first = first
    entry.second = second
    _count = (_count + 1) % _LENGTH
    oldest: Entry | None = _entries[_count]
    _entries[_count] = entry
    if oldest is not None:
        oldest.function = oldest.first = oldest.second = None
        oldest.is_operator = False
    return entry


def origin_of(scalar: Any) -> Any:
    """The entry or the plan that made a NumPy scalar, if it is one of the latest."""
    for value, origin in reversed(list(SCALARS)):
        if value is scalar:
            return origin
    return None
