# cython: annotation_typing=False, auto_pickle=False
"""NumPy's own random streams, as fuse arrays. A single draw is a plain number, as in NumPy."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from fuse.direct.available import draws_for
from fuse.frontend.arrays import Array
from fuse.frontend.mirror import mirror
from fuse.frontend.routing import Route
from fuse.recording.calls import call

_NOT_DRAWS = {"bit_generator", "get_state", "seed", "set_state", "spawn"}


def _draw(route: Route, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if args and isinstance(args[0], list) and route.theirs.__name__ == "shuffle":
        return route.theirs(*args, **kwargs)
    result = call(route, args, kwargs)
    if type(result) is not Array:
        return result
    array: Array = result
    return array._value() if array._host is None and array._is_value else array


def _function(method: Callable[..., Any]) -> Callable[..., Any]:
    route = Route(None, method)

    def function(*args: Any, **kwargs: Any) -> Any:
        return _draw(route, args, kwargs)

    function.__name__ = function.__qualname__ = method.__name__
    function.__doc__ = method.__doc__
    return function


def _delegated(name: str, doc: str | None) -> Callable[..., Any]:
    draws = name not in _NOT_DRAWS

    # To a second object, because NumPy's methods call each other and expect NumPy arrays.
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not draws:
            return getattr(self._plain, name)(*args, **kwargs)
        route = self._routes.get(name)
        if route is None:
            route = self._routes[name] = Route(None, getattr(self._plain, name))
            if type(self._plain) is np.random.Generator:
                route.direct = draws_for(name, self._plain.bit_generator)
        return _draw(route, args, kwargs)

    method.__name__, method.__doc__ = name, doc
    return method


def _delegating(cls: Any) -> Any:
    for name, value in vars(cls.__base__).items():
        if callable(value) and not name.startswith("_") and name not in vars(cls):
            setattr(cls, name, _delegated(name, value.__doc__))
    return cls


class _OrNumpys(type):
    """NumPy's own generators count as instances, as libraries hand those out."""

    def __instancecheck__(cls, value: Any) -> bool:
        is_ours = cls.__module__ == __name__
        return issubclass(type(value), cls.__bases__[0] if is_ours else cls)


@_delegating
class Generator(np.random.Generator, metaclass=_OrNumpys):
    """NumPy's `Generator`, giving fuse arrays."""

    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        super().__init__(bit_generator)
        self._plain = np.random.Generator(bit_generator)
        self._routes: dict[str, Route] = {}

    def spawn(self, n_children: int) -> list[Any]:
        return [Generator(child) for child in self.bit_generator.spawn(n_children)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.bit_generator,)


@_delegating
class RandomState(np.random.RandomState, metaclass=_OrNumpys):
    """NumPy's legacy `RandomState`, giving fuse arrays."""

    def __init__(self, seed: Any = None) -> None:
        self._plain = np.random.RandomState(_on_host(seed))
        self._routes: dict[str, Route] = {}
        super().__init__(self._plain._bit_generator)

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomState, (), {"_plain": self._plain}

    def __setstate__(self, state: Any) -> None:
        self._plain, self._routes = state["_plain"], {}
        super().__init__(self._plain._bit_generator)


def _on_host(seed: Any) -> Any:
    return seed._value() if isinstance(seed, Array) else seed


def default_rng(seed: Any = None) -> Any:
    """A `Generator` with the stream of NumPy's `default_rng(seed)`."""
    if issubclass(type(seed), Generator):
        return seed
    return Generator(np.random.default_rng(_on_host(seed)).bit_generator)


globals().update(
    (name, _function(getattr(np.random, name)))
    for name in np.random.__all__
    if hasattr(np.random.RandomState, name) and name not in _NOT_DRAWS
)
get_state = np.random.get_state

__all__ = list(np.random.__all__)
__all__ += ["philox"]  # noqa: F822
_from_numpy, __dir__ = mirror(globals())


def __getattr__(name: str) -> Any:
    if name == "philox":  # which most programs are spared the import of
        return globals().setdefault(name, import_module("fuse.functions.philox").philox)
    return _from_numpy(name)
