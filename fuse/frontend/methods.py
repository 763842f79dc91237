"""Makers of the array's methods, for those that follow a pattern."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fuse
from fuse.frontend.fallback import fallback
from fuse.recording.operators import binary, in_place


def by_function(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(fuse, name)(self, *args, **kwargs)

    method.__name__ = name
    method.__doc__ = f"See `fuse.{name}`."
    return method


def by_numpy(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        array = self[...] if self._is_value else self
        return fallback(getattr(np.ndarray, name), array, *args, **kwargs)

    method.__name__ = name
    method.__doc__ = f"NumPy's `ndarray.{name}`, through the fallback."
    return method


def on_values(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(self._value(), name)(*args, **kwargs)

    method.__name__ = name
    method.__doc__ = f"NumPy's `{name}`, on the values."
    return method


def equality(name: str) -> Callable[[Any, Any], Any]:
    compare = binary(name)

    def method(self: Any, other: Any) -> Any:
        if self.shape and (other is None or type(other) is str):  # equal to no element
            return fuse.full_like(self, name == "not_equal", bool)
        return compare(self, other)

    return method


def arithmetic(name: str) -> tuple[Callable[[Any, Any], Any], ...]:
    return binary(name), binary(name, reflected=True), in_place(name)
