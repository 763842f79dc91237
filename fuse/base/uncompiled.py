"""Stands in for Cython's decorators where it is not installed, so that the same source runs."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def no_gc(cls: T) -> T:
    return cls


def freelist(count: int) -> Callable[[T], T]:
    return no_gc
