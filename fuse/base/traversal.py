# cython: annotation_typing=False, auto_pickle=False
"""Walking a directed graph without recursion, whatever its nodes are."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")
_FINISHED = object()  # marks where all that is behind an item ends


def post_order(roots: Iterable[T], behind: Callable[[T], Iterable[T]]) -> list[T]:
    """The roots and all that is `behind` them, once each, and each after what is behind it."""
    order: list[T] = []
    met: set[T] = set()
    path: list[T] = []
    # One flat list, since an iterator for each level would set off the garbage collector.
    stack: list[Any] = list(roots)[::-1]
    while stack:
        item = stack.pop()
        if item is _FINISHED:
            order.append(path.pop())
        elif item not in met:
            met.add(item)
            path.append(item)
            stack.append(_FINISHED)
            following = list(behind(item))
            while following:
                stack.append(following.pop())
    return order
