"""Answering NumPy's own functions and ufuncs when they are called on fuse arrays.

What fuse's function refuses with a TypeError, such as text or an argument that it lacks, goes to
NumPy, which gives either the result or its own error.
"""

import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

import fuse
from fuse.base.elements import FLOAT32, FLOAT64
from fuse.frontend.arrays import Array
from fuse.frontend.fallback import fallback
from fuse.frontend.mirror import Routed
from fuse.functions.ufuncs import BY_UFUNC, is_foreign

_MODULES = ("numpy", "numpy.linalg", "numpy.fft", "numpy.lib.stride_tricks")
_UNSET = np._NoValue


@lru_cache(maxsize=1024)
def counterpart(function: Any) -> Callable[..., Any] | None:
    """fuse's own form of one of NumPy's functions, if there is one."""
    name = function.__name__
    for module in _MODULES:
        if getattr(import_module(module), name, None) is function:
            ours = getattr(import_module("fuse" + module.removeprefix("numpy")), name, None)
            return None if isinstance(ours, Routed) else ours
    return None


def array_function(
    function: Any, types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if not all(issubclass(kind, Array | np.ndarray) for kind in types):
        return NotImplemented
    if ours := counterpart(function):
        with suppress(TypeError):
            return ours(*args, **{key: v for key, v in kwargs.items() if v is not _UNSET})
    # Past NumPy's dispatch, which would come back here for an array in an unusual container.
    return fallback(getattr(function, "_implementation", function), *args, **kwargs)


def array_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    foreign = [value for value in inputs + kwargs.get("out", ()) if is_foreign(value)]
    if foreign:
        # pandas in turn defers to every array type that it does not know.
        if all(hasattr(value, "__pandas_priority__") for value in foreign):
            return fallback(getattr(ufunc, method), *inputs, **kwargs)
        return NotImplemented
    if ufunc in BY_UFUNC:
        ours = getattr(BY_UFUNC[ufunc], method)
    else:
        ours = method == "__call__" and (counterpart(ufunc) or _special(ufunc, inputs, kwargs))
    if ours:
        with suppress(TypeError):
            return ours(*inputs, **_single_out(kwargs))
    return fallback(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)


def _single_out(kwargs: dict[str, Any]) -> dict[str, Any]:
    return kwargs | {"out": kwargs["out"][0]} if len(kwargs.get("out", ())) == 1 else kwargs


def _special(ufunc: np.ufunc, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The fused form of one of SciPy's ufuncs, for the types in which the two agree."""
    name = ufunc.__name__
    if kwargs or getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is not ufunc:
        return None
    types = {value.dtype if isinstance(value, Array) else None for value in inputs}
    return types in ({FLOAT32}, {FLOAT64}) and getattr(fuse.special, name, None)
