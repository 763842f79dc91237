"""Stands in for Cython's decorators where it is not installed, so that the same source runs."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

compiled = False


def cclass(cls: T) -> T:
    return cls


no_gc = cclass


def freelist(count: int) -> Callable[[T], T]:
    return cclass
