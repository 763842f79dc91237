"""Answering NumPy's own functions and ufuncs when they are called on fuse arrays."""

import sys
from collections.abc import Callable, Collection
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from fuse.base import redirection
from fuse.base.elements import FLOAT32, FLOAT64
from fuse.base.nesting import found, mapped
from fuse.base.settings import current
from fuse.frontend.arrays import Array
from fuse.frontend.fallback import fallback
from fuse.frontend.mirror import routed
from fuse.functions import queries
from fuse.functions.ufuncs import BY_UFUNC

_MODULES = ("numpy", "numpy.linalg", "numpy.fft")
# Libraries pass their inputs through these, as through `asarray`, and then take them for NumPy's.
_CONVERSIONS = {np.atleast_1d, np.atleast_2d, np.atleast_3d}
_QUERIES = {getattr(np, name) for name in queries.__all__}  # which evaluate nothing
_UNSET = np._NoValue  # type: ignore[attr-defined]


@lru_cache(maxsize=1024)
def counterpart(function: Any) -> Callable[..., Any]:
    """fuse's form of one of NumPy's functions."""
    name = function.__name__
    # fuse's own `argsort` is the Array API's, which is stable where NumPy's is not.
    for module in _MODULES if name != "argsort" else ():
        if getattr(import_module(module), name, None) is function:
            ours: Callable[..., Any] = getattr(import_module("fuse" + module[5:]), name)
            return ours
    return routed(function)  # type: ignore[no-any-return]


def array_function(
    self: Array, function: Any, types: Collection[type], args: Any, kwargs: dict[str, Any]
) -> Any:
    if not all(issubclass(kind, Array | np.ndarray) for kind in types):
        return NotImplemented
    # Where the user's own NumPy is fuse's, only libraries call the real one.
    if (function in _CONVERSIONS or redirection.is_active()) and function not in _QUERIES:
        arrays = found((args, kwargs), Array)
        if arrays and not current().lazy and all(map(_is_on_host, arrays)):
            out = kwargs.get("out")
            args, kwargs = mapped(Array.__array__, (args, kwargs), Array)
            result = getattr(function, "_implementation", function)(*args, **kwargs)
            return out if result is kwargs.get("out") else result
    in_sight = (args and args[0] is self) or found((args, kwargs), Array)
    if not in_sight and hasattr(function, "_implementation"):
        # Past NumPy's dispatch, which would come back here for an array in an unusual container.
        return fallback(function._implementation, *args, **kwargs)
    return counterpart(function)(*args, **{k: v for k, v in kwargs.items() if v is not _UNSET})


def _is_on_host(array: Array) -> bool:
    return array._cell is None or (array.device == "cpu" and not array._is_traced)


def array_ufunc(self: Array, ufunc: Any, method: str, inputs: Any, kwargs: dict[str, Any]) -> Any:
    outs = kwargs.get("out", ())
    if any(map(_answers_itself, (*inputs, *outs))):
        return NotImplemented
    if len(outs) == 1:
        kwargs["out"] = outs[0]
    ours = BY_UFUNC.get(ufunc)
    if method == "__call__":
        return (ours or _special(ufunc, inputs, kwargs) or counterpart(ufunc))(*inputs, **kwargs)
    if ours is None:
        return fallback(getattr(ufunc, method), *inputs, **kwargs)
    return getattr(ours, method)(*inputs, **kwargs)


def _answers_itself(value: Any) -> bool:
    """Whether `value` is another library's array that can hold fuse's. pandas would refuse to."""
    if isinstance(value, Array | np.ndarray) or hasattr(value, "__pandas_priority__"):
        return False
    return hasattr(type(value), "__array_ufunc__")


def _special(ufunc: np.ufunc, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The fused form of one of SciPy's ufuncs, for large arrays of types where they agree."""
    name = ufunc.__name__
    if kwargs or getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is not ufunc:
        return None
    types = {value.dtype if isinstance(value, Array) else None for value in inputs}
    large = types in ({FLOAT32}, {FLOAT64}) and inputs[0].size >= current().at_once
    return large and getattr(import_module("fuse.special"), name, None)


Array.__array_function__ = array_function  # type: ignore[attr-defined]
Array._answer_ufunc = array_ufunc  # type: ignore[attr-defined]
