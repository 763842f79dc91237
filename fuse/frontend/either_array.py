"""The name `ndarray`, which must stand for NumPy's arrays and fuse's alike.

A program has arrays of both kinds: its own, and those that libraries return.
"""

from typing import Any

import numpy as np

from fuse.frontend.arrays import Array, can_hold

# What `ndarray.name(a)` must do for either kind of `a`.
_METHODS = frozenset(
    name
    for name, value in vars(np.ndarray).items()
    if type(value) in (type(np.ndarray.sum), type(np.ndarray.__add__))
    and name not in vars(object)
    and not name.startswith("__array_")  # NumPy looks these up on the class itself
)


class _EitherType(type):
    def __new__(cls, name: str, bases: tuple[type, ...], members: Any, **options: Any) -> Any:
        """A subclass of `ndarray` is an ordinary subclass of NumPy's."""
        if not any(isinstance(base, cls) for base in bases):
            return super().__new__(cls, name, bases, members)
        bases = tuple(np.ndarray if isinstance(base, cls) else base for base in bases)
        return type(name, bases, members, **options)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        host = np.ndarray(*args, **kwargs)
        if not can_hold(host):
            return host
        return Array._wrapping(host) if host.base is not None else Array(*args, **kwargs)

    def __instancecheck__(cls, value: Any) -> bool:
        return not value._is_value if isinstance(value, Array) else isinstance(value, np.ndarray)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, Array | np.ndarray)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is Array or other is np.ndarray

    def __hash__(cls) -> int:
        return hash(Array)

    def __getattribute__(cls, name: str) -> Any:
        if name not in _METHODS or not hasattr(Array, name):
            return super().__getattribute__(name)

        def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            owner = Array if isinstance(self, Array) else np.ndarray
            return getattr(owner, name)(self, *args, **kwargs)

        method.__name__, method.__doc__ = name, getattr(np.ndarray, name).__doc__
        return method


class ndarray(np.ndarray, metaclass=_EitherType):
    """An array, of fuse's or NumPy's. Calling this makes one of fuse's."""

    __module__ = "fuse"

    def __repr__(self) -> str:
        # NumPy's own `view(ndarray)` is the one way to an instance of this very class.
        return repr(self.view(np.ndarray))
