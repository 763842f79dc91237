"""Pickles. They name only `fuse`, its public modules and this one, so the rest is free to move."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import update_wrapper
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from fuse.base import redirection
from fuse.base.errors import DeviceError
from fuse.frontend.conversion import asarray

VERSION = 1

# What pickles need besides public names, and where each lives today.
_HOMES = {
    "Routed": "fuse.frontend.mirror",
    "PhiloxGenerator": "fuse.functions.philox",
    "Lambdified": "fuse.symbolic.lambdifying",
    "RawKernel": "fuse.custom.raw",
    "RawUnit": "fuse.base.raw_source",
    "Parameter": "fuse.base.raw_source",
    "run_fused": "fuse.interop.decorator",
    "_run": "fuse.interop.decorator",
    "redirect_imports": "fuse.base.redirection",
}

# The modules that the first release's pickles name.
_FORMER_MODULES = """
    attributes comparison conversion convolution counter_based counters creation custom_ops
    decorator elementwise errors evaluation exchange formulas gradients grids inspection integers
    manipulation mirror moments placement products profiling queries raw raw_source reductions
    repetition settings sorting summaries views
""".split()  # noqa: SIM905


_plain = ContextVar("fuse.plain_pickles", default=False)


class WithPlainPickles:
    """A function that pickles arrays as NumPy's, so that its files open without fuse."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function
        update_wrapper(self, function, updated=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        token = _plain.set(True)
        try:
            return self.__wrapped__(*args, **kwargs)
        finally:
            _plain.reset(token)


def reduced(array: Any) -> Any:
    # NumPy pickles the values: as a scalar for a value, and out of band where that is offered.
    if array._is_value:
        values = array._value()
    else:
        values = np.asarray(array) if array.device == "cpu" else array._laid_out()
    if _plain.get() or redirection.is_active():
        return values.__reduce__()
    return restore, (VERSION, values, array.device)


def restore(version: int, *fields: Any) -> Any:
    """An array on the device that it was on if this machine has that, else on the default."""
    if version != VERSION:
        raise ValueError(
            f"this array was pickled in format {version}, and this fuse reads format {VERSION}: "
            "upgrade fuse"
        )
    values, device = fields
    try:
        array = asarray(values, device=device)
    except DeviceError:
        array = asarray(values)
    return array[()] if np.isscalar(values) else array


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), "run_fused" if name == "_run" else name)


def former_name(name: str) -> Any:
    """What a pickle of the first release means by `name`, in whichever module it looks."""
    if name in _HOMES:
        return __getattr__(name)
    windows = name in ("as_strided", "sliding_window_view")
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(import_module("fuse.lib.stride_tricks" if windows else "fuse"), name)


class _FormerModules:
    """Lets pickle import the modules that have moved. Python asks it after its own finders."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        known = package == "fuse" and rest in _FORMER_MODULES
        return ModuleSpec(name, self) if known else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = former_name


sys.meta_path.append(_FormerModules())
