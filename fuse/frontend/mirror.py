"""The rest of NumPy's namespace: functions go through the fallback, and all else is NumPy's own."""

import sys
from collections.abc import Callable
from functools import update_wrapper
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from fuse.frontend.routing import Route
from fuse.recording.at_once import call

# What fuse has of its own for some of the functions that are otherwise mirrored.
OWN: dict[Any, Callable[..., Any]] = {}


class Routed:
    """A function of NumPy's that takes and gives fuse arrays. So do its methods, if it has any."""

    __module__ = "fuse.pickling"

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function
        self._route = Route(None, function)
        update_wrapper(self, function, updated=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call(self._route, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return routed(getattr(self.__wrapped__, name))

    def __reduce__(self) -> tuple[Any, ...]:
        return Routed, (self.__wrapped__,)

    def __repr__(self) -> str:
        return f"<{self.__wrapped__!r}, on fuse arrays>"


def routed(value: Any) -> Any:
    """The counterpart of any of NumPy's objects."""
    if isinstance(value, ModuleType) and value.__name__.startswith("numpy."):
        return import_module("fuse" + value.__name__.removeprefix("numpy"))
    is_type = isinstance(value, type) or type(value).__module__ in ("typing", "types")
    if is_type or not callable(value):
        return value
    return OWN.get(value) or Routed(value)


def mirror(namespace: dict[str, Any]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` that complete a module with NumPy's of the same name."""
    ours = namespace["__name__"]
    theirs = "numpy" + ours.removeprefix("fuse")

    def attribute(name: str) -> Any:
        source = import_module(theirs)
        if name.startswith("_") or not hasattr(source, name):
            raise AttributeError(f"module {ours!r} has no attribute {name!r}")
        return namespace.setdefault(name, routed(getattr(source, name)))

    def names() -> list[str]:
        public = (name for name in dir(import_module(theirs)) if not name.startswith("_"))
        return sorted({*namespace.get("__all__", ()), *public})

    return attribute, names


class _Importer:
    """Makes `import fuse.polynomial` and the like work. Python asks it last."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package != "fuse" or not rest or "._" in name:
            return None
        theirs = f"numpy.{rest}"
        parent = import_module(theirs.rpartition(".")[0])
        if not (hasattr(parent, "__path__") and find_spec(theirs)):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        namespace = vars(module)
        namespace["__getattr__"], namespace["__dir__"] = mirror(namespace)
        source = import_module("numpy" + module.__name__.removeprefix("fuse"))
        namespace["__all__"] = list(getattr(source, "__all__", ()))


sys.meta_path.append(_Importer())
