"""Finding the arguments of a call that the function can also reach by another name.

A fused function reads its arguments when a kernel runs, which is right only if nothing writes to
them behind fuse's back meanwhile. So before the call, this looks through all that the function can
get at: the globals that it names, its closure, its other arguments, and the same for each function
and object of the user's that those lead to. Where that is too much to look through, every argument
counts as reached.
"""

import ctypes
import gc
import sysconfig
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import cache, lru_cache
from sys import modules
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import ProxyTypes, ref

import numpy as np

from fuse.base.authorship import is_fuses
from fuse.frontend.arrays import Array
from fuse.recording.at_once import INERT

MAX_OBJECTS = 2000
_BARREN = (INERT - {type, int, np.int64, np.uint64}) | {np.ufunc, range, bytes}
# These lead to memory that cannot be found from here.
_OPAQUE = (np.flatiter, np.nditer, np.broadcast, ctypes._Pointer, ctypes.c_void_p, *ProxyTypes)


class Reach:
    """What can be reached from some objects. `complete` is false if the search gave up."""

    def __init__(self, roots: Iterable[Any], is_array: Callable[[Any], bool]) -> None:
        self.ids: set[int] = set()
        self.arrays: list[Any] = []
        self.numbers: set[int] = set()  # any might be an address
        self.complete = False
        names: set[str] = set()
        spaces: list[dict[str, Any]] = []  # of modules, where only the names in use count
        queue = list(roots)
        while queue:
            while queue:
                value = queue.pop()
                if isinstance(value, int | np.integer):
                    self.numbers.add(int(value))
                    continue
                if type(value) in _BARREN or id(value) in self.ids:
                    continue
                self.ids.add(id(value))
                if len(self.ids) + len(queue) > MAX_OBJECTS:
                    return
                if isinstance(value, _OPAQUE):
                    return
                if isinstance(value, Array | memoryview) or is_array(value):
                    self.arrays.append(value)
                    holds_objects = isinstance(value, np.ndarray) and value.dtype.hasobject
                    queue += value.ravel().tolist() if holds_objects else []
                elif isinstance(value, ref | ContextVar):
                    queue.append(value() if isinstance(value, ref) else value.get(None))
                elif isinstance(value, FunctionType):
                    queue += _behind_function(value, names)
                elif isinstance(value, ModuleType):
                    spaces += [] if is_installed(value.__name__) else [vars(value)]
                elif isinstance(value, type):
                    if not is_installed(value.__module__):
                        queue += [*vars(value).values(), *value.__bases__]
                elif type(value).__module__.partition(".")[0] != "fuse":
                    queue += [each for each in gc.get_referents(value) if type(each) not in _BARREN]
            found = [space[name] for space in spaces for name in names & space.keys()]
            queue = [each for each in found if self._is_new(each)]
        self.complete = True

    def _is_new(self, value: Any) -> bool:
        if isinstance(value, int | np.integer):
            return int(value) not in self.numbers
        return type(value) not in _BARREN and id(value) not in self.ids


def _behind_function(function: FunctionType, names: set[str]) -> list[Any]:
    found = [function.__closure__, function.__defaults__, function.__kwdefaults__]
    if is_fuses(function.__code__.co_filename):  # as a wrapper of `fused` or `grad`
        return [getattr(function, "__wrapped__", None)]
    # A library's globals are its own business, unless the library is what is being fused.
    if not names or not is_installed(function.__module__):
        used, space = names_in(function.__code__), function.__globals__
        names.update(used)
        everything = not used.isdisjoint(("globals", "eval", "exec"))
        found += [space[name] for name in (list(space) if everything else used) if name in space]
    return found


@lru_cache(maxsize=1024)
def names_in(code: CodeType) -> frozenset[str]:
    """The globals and attributes that a function and those inside it name, and its strings."""
    inner = [names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    words = [each for each in code.co_consts if isinstance(each, str)]
    return frozenset(["", *code.co_names, *words]).union(*inner)


@cache
def is_installed(module: str | None) -> bool:
    if module == "__main__" or module not in modules:
        return False
    path = getattr(modules[module], "__file__", None)
    places = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    return path is None or is_fuses(path) or path.startswith(places) or "site-packages" in path
