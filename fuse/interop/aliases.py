"""Finding the arguments of a call that the function can also reach by another name.

A fused function reads its arguments when a kernel runs, which is right only if nothing writes to
them behind fuse's back meanwhile. So before the call, this looks through all that the function can
get at: the globals that it names, its closure, its other arguments, and the same for each function
and object of the user's that those lead to. Where that is too much to look through, every argument
counts as reached.
"""

import gc
import sysconfig
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from sys import modules
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from fuse.base.callers import PACKAGE
from fuse.frontend.arrays import Array
from fuse.recording.at_once import INERT

MAX_OBJECTS = 2000
_BARREN = (INERT - {type}) | {BuiltinFunctionType, np.ufunc, range, bytes}


class Reach:
    """What can be reached from some objects. `complete` is false if the search gave up."""

    def __init__(self, roots: Iterable[Any], is_array: Callable[[Any], bool]) -> None:
        self.ids: set[int] = set()
        self.arrays: list[Any] = []
        self.complete = False
        names: set[str] = set()
        spaces: list[dict[str, Any]] = []  # of modules, where only the names in use count
        queue = list(roots)
        while queue:
            while queue:
                value = queue.pop()
                if type(value) in _BARREN or id(value) in self.ids:
                    continue
                self.ids.add(id(value))
                if len(self.ids) + len(queue) > MAX_OBJECTS:
                    return
                if isinstance(value, Array | memoryview) or is_array(value):
                    self.arrays.append(value)
                elif isinstance(value, FunctionType):
                    queue += _behind_function(value, names)
                elif isinstance(value, ModuleType):
                    spaces += [] if _is_installed(value.__name__) else [vars(value)]
                elif isinstance(value, type):
                    if not _is_installed(value.__module__):
                        queue += [*vars(value).values(), *value.__bases__]
                elif type(value).__module__.partition(".")[0] != "fuse":
                    queue += [each for each in gc.get_referents(value) if type(each) not in _BARREN]
            found = [space[name] for space in spaces for name in names & space.keys()]
            queue = [
                each for each in found if id(each) not in self.ids and type(each) not in _BARREN
            ]
        self.complete = True


def _behind_function(function: FunctionType, names: set[str]) -> list[Any]:
    found = [function.__closure__, function.__defaults__, function.__kwdefaults__]
    if function.__code__.co_filename.startswith(PACKAGE):  # as a wrapper of `fused` or `grad`
        return [getattr(function, "__wrapped__", None)]
    # A library's globals are its own business, unless the library is what is being fused.
    if not names or not _is_installed(function.__module__):
        used, space = _names_in(function.__code__), function.__globals__
        names.update(used)
        found += [space[name] for name in used if name in space]
    return found


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> frozenset[str]:
    """The globals and attributes that a function and those inside it name, and its strings."""
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    words = [each for each in code.co_consts if isinstance(each, str)]
    return frozenset(["", *code.co_names, *words]).union(*inner)


@cache
def _is_installed(module: str | None) -> bool:
    if module == "__main__" or module not in modules:
        return False
    path = getattr(modules[module], "__file__", None)
    places = [sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")]
    return path is None or path.startswith((PACKAGE, *places)) or "site-packages" in path
