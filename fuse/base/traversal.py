# cython: annotation_typing=False, auto_pickle=False
"""Walking a directed graph without recursion, whatever its nodes are."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def post_order(roots: Iterable[T], behind: Callable[[T], Iterable[T]]) -> list[T]:
    """The roots and all that is `behind` them, once each, and each after what is behind it."""
    order: list[T] = []
    met: set[T] = set()
    path: list[T] = []
    stack = [iter(roots)]
    while stack:
        for item in stack[-1]:
            if item not in met:
                met.add(item)
                path.append(item)
                stack.append(iter(behind(item)))
                break
        else:
            stack.pop()
            if path:
                order.append(path.pop())
    return order
