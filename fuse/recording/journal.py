# cython: annotation_typing=False, auto_pickle=False
"""A short memory of what ran at once, so that `explain` and `to_sympy` can record it after all.

An entry names a call and the entries of its operands. It holds no array, and only the latest
entries keep their calls, so a long loop costs no memory.
"""

from collections import deque
from typing import Any

_LENGTH = 1024

_entries: list[Any] = [None] * _LENGTH
_count = 0

# Scalars have no room for an entry. These are the latest, each with its entry or its plan.
SCALARS: deque[tuple[Any, Any]] = deque(maxlen=64)


class Entry:
    """A small array. With no `function`, it counts as an input."""

    __slots__ = ("args", "copy", "dtype", "function", "kwargs", "shape")

    shape: Any
    dtype: Any
    function: Any
    args: Any
    kwargs: Any
    copy: Any  # a weak reference to the node that last brought the array into a graph


def unexplained(host: Any) -> Entry:
    entry: Entry = Entry.__new__(Entry)
    entry.shape = host.shape
    entry.dtype = host.dtype
    entry.function = entry.args = entry.kwargs = entry.copy = None
    return entry


def explained(host: Any, function: Any, args: Any, kwargs: Any) -> Entry:
    """The entry of `function(*args, **kwargs)`, where entries stand for the arrays."""
    global _count
    entry: Entry = unexplained(host)
    entry.function = function
    entry.args = args
    entry.kwargs = kwargs
    _count = (_count + 1) % _LENGTH
    oldest: Entry | None = _entries[_count]
    _entries[_count] = entry
    if oldest is not None:
        oldest.function = oldest.args = oldest.kwargs = None
    return entry


def origin_of(scalar: Any) -> Any:
    """The entry or the plan that made a NumPy scalar, if it is one of the latest."""
    for value, origin in reversed(list(SCALARS)):
        if value is scalar:
            return origin
    return None
