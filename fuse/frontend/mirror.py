"""The rest of NumPy's namespace: functions go through the fallback, and all else is NumPy's own."""

import sys
from collections.abc import Callable
from functools import update_wrapper
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from inspect import isroutine
from types import MethodType, ModuleType
from typing import Any

import numpy as np

from fuse.frontend.routing import Route
from fuse.recording.calls import call

# What fuse has of its own for some of the functions that are otherwise mirrored.
# `bmat` looks names up in its caller, so nothing may come between them.
OWN: dict[Any, Callable[..., Any]] = {np.bmat: np.bmat}


class Routed:
    """A function of NumPy's that takes and gives fuse arrays. So do its methods, if it has any."""

    __module__ = "fuse.pickling"

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function
        self._route = Route(None, function)
        update_wrapper(self, function, updated=())

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`, as in `Array`."""
        return np.ufunc if isinstance(self.__wrapped__, np.ufunc) else Routed

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call(self._route, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return routed(getattr(self.__wrapped__, name))

    def __eq__(self, other: object) -> bool:
        """Equal to NumPy's, which is what `__array_ufunc__` and `__array_function__` are given."""
        return bool(self.__wrapped__ == original(other)) if callable(other) else False

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return Routed, (self.__wrapped__,)

    def __repr__(self) -> str:
        return f"<{self.__wrapped__!r}, on fuse arrays>"


class Namesake(staticmethod):  # type: ignore[type-arg]
    """One of fuse's functions, which in all but its calls behaves as NumPy's of that name."""

    def __init__(self, ours: Callable[..., Any], theirs: Any, module: str, name: str) -> None:
        super().__init__(ours)  # whose own call is in C, and so is quick
        self._theirs, self.__module__ = theirs, module
        self.__name__, self.__qualname__ = theirs.__name__, name

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        """A class that says `zeros = np.zeros` gets no method, as NumPy's is built in."""
        binds = instance is not None and hasattr(self._theirs, "__get__")
        return MethodType(self, instance) if binds else self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return routed(getattr(self._theirs, name))

    def __eq__(self, other: object) -> bool:
        return self._theirs is original(other)

    def __hash__(self) -> int:
        return hash(self._theirs)

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<{self._theirs!r}, on fuse arrays>"


def routed(value: Any) -> Any:
    """The counterpart of any of NumPy's objects."""
    if isinstance(value, ModuleType) and value.__name__.startswith("numpy."):
        is_private = "._" in value.__name__
        return value if is_private else import_module("fuse" + value.__name__.removeprefix("numpy"))
    is_type = isinstance(value, type) or type(value).__module__ in ("typing", "types")
    if is_type or not callable(value):
        return value
    return OWN.get(value) or Routed(value)


def mirror(namespace: dict[str, Any]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` that complete a module with NumPy's of the same name."""
    ours = namespace["__name__"]
    theirs = _numpy_name(ours)

    def attribute(name: str) -> Any:
        source = import_module(theirs)
        if name.startswith("_") or not hasattr(source, name):
            raise AttributeError(f"module {ours!r} has no attribute {name!r}")
        return namespace.setdefault(name, routed(getattr(source, name)))

    def names() -> list[str]:
        public = (name for name in dir(import_module(theirs)) if not name.startswith("_"))
        return sorted({*namespace.get("__all__", ()), *public})

    return attribute, names


def numpy_names(namespace: dict[str, Any]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Likewise for `fuse.numpy` and its submodules, which have no names but NumPy's."""
    theirs = _numpy_name(namespace["__name__"])
    source = import_module(theirs)

    def attribute(name: str) -> Any:
        value = getattr(source, name)
        if name.startswith("_"):
            return value
        if isinstance(value, ModuleType):
            is_mirrored = value.__name__.startswith("numpy.") and "._" not in value.__name__
            value = import_module("fuse." + value.__name__) if is_mirrored else value
        else:
            ours = getattr(import_module("fuse" + theirs.removeprefix("numpy")), name)
            is_own = isroutine(ours) and ours is not value
            value = Namesake(ours, value, namespace["__name__"], name) if is_own else ours
        return namespace.setdefault(name, value)

    return attribute, lambda: dir(source)


def _numpy_name(module: str) -> str:
    """The name of the NumPy module that one of fuse's stands for."""
    return "numpy" + module.removeprefix("fuse").removeprefix(".numpy")


def original(value: Any) -> Any:
    """The NumPy module or function that `value` stands for, or else `value` itself."""
    if isinstance(value, Routed):
        return value.__wrapped__
    if isinstance(value, Namesake):
        return value._theirs
    is_module = isinstance(value, ModuleType)
    module = value.__name__ if is_module else getattr(value, "__module__", None)
    if not isinstance(module, str) or module.partition(".")[0] != "fuse":
        return value
    source = sys.modules.get(_numpy_name(module))
    if is_module:
        return source or value
    return getattr(source, getattr(value, "__qualname__", ""), value)


class _Importer:
    """Makes `fuse.polynomial`, `fuse.numpy.fft` and the like importable. Python asks it last."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("fuse.") or "._" in name:
            return None
        theirs = _numpy_name(name)
        parent = import_module(theirs.rpartition(".")[0])
        if not (theirs in sys.modules or (hasattr(parent, "__path__") and find_spec(theirs))):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        namespace, source = vars(module), import_module(_numpy_name(module.__name__))
        complete = numpy_names if module.__name__.startswith("fuse.numpy.") else mirror
        namespace["__getattr__"], namespace["__dir__"] = complete(namespace)
        public = [name for name in vars(source) if not name.startswith("_")]
        namespace["__all__"] = list(getattr(source, "__all__", public))


sys.meta_path.append(_Importer())
