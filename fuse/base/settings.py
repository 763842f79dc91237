# cython: annotation_typing=False, auto_pickle=False
"""Options: the process's defaults, and overrides for one thread or task."""

import operator
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from fuse.base.backend import Device
from fuse.base.placement import get_device
from fuse.base.varying import Capture

# The options that bind when an operation is recorded, as bits of a node's `flags`.
UNFUSED, FAST_MATH = 1, 2

# SciPy's switch for the Array API, under which 0-d arrays must not turn into NumPy's scalars.
STRICT_ARRAY_API = bool(os.environ.get("SCIPY_ARRAY_API"))

_WORDS = dict.fromkeys(("1", "true", "yes", "on"), True)
_WORDS |= dict.fromkeys(("0", "false", "no", "off"), False)


def _switch(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _count(name: str, value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < 0:
        raise ValueError(f"{name} must be 0 or more, not {value}")
    return operator.index(value)


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "device": lambda name, value: get_device(value).name,
    "fusion": _switch,
    "fast_math": _switch,
    "threads": _count,
    "min_kernel_size": _count,
    "wait_for_compiler": _switch,
}


def _from_environment() -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, check in _CHECKS.items():
        variable = f"FUSE_{name.upper()}"
        text = os.environ.get(variable, "").strip().lower()
        if not text:
            continue
        if check is _switch:
            values[name] = check(variable, _WORDS.get(text, text))
        elif check is _count:
            values[name] = check(variable, int(text) if text.isdecimal() else text)
        else:
            values[name] = text  # checked on first use, since importing starts no driver
    return values


_defaults: dict[str, Any] = {
    "device": None,
    "fusion": True,
    "fast_math": False,
    "threads": 0,
    "min_kernel_size": 32768,
    "wait_for_compiler": False,
    "profiled": False,
} | _from_environment()


class Scope:
    """The options in force, worked out ahead because every operation reads them."""

    def __init__(self, overrides: dict[str, Any]) -> None:
        self.overrides = overrides
        # Inside fuse's own functions and under `grad`, all is recorded and scalars stay lazy.
        self.lazy: bool = overrides.get("lazy", False)
        self.capture: Capture | None = overrides.get("capture")
        self.recording: Scope | None = None if self.lazy else Scope(overrides | {"lazy": True})
        self.refresh()
        _scopes.add(self)

    def refresh(self) -> None:
        values = _defaults | self.overrides
        self.device: str | None = values["device"]
        self.flags: int = UNFUSED * (not values["fusion"]) | FAST_MATH * values["fast_math"]
        self.threads: int = values["threads"]
        self.min_kernel_size: int = min(values["min_kernel_size"], sys.maxsize)
        self.wait_for_compiler: bool = values["wait_for_compiler"] or not self.min_kernel_size
        # Operands with fewer elements go to NumPy at once...
        self.at_once: int = 0 if self.lazy else self.min_kernel_size
        # ...and by the shortest route, unless a profile is timing each call.
        self.quick: int = 0 if values["profiled"] else self.at_once
        # Also once `target` has found that new arrays go there.
        self.on_cpu = self.device == "cpu" and self.capture is None

    def target(self, device: str | None = None) -> Device:
        """Where a new array goes."""
        if self.capture is not None:
            return self.capture.stand_in(get_device(self.device if device is None else device))
        if device is not None:
            return get_device(device)
        found = get_device(self.device)
        self.on_cpu = found.name == "cpu"
        return found


_scopes: WeakSet[Scope] = WeakSet()
_PROCESS = Scope({})
_scope = ContextVar("fuse.options", default=_PROCESS)
current, enter, leave = _scope.get, _scope.set, _scope.reset


@contextmanager
def recording() -> Iterator[None]:
    """Record all operations, however small, and keep scalar results lazy."""
    token = enter(current().recording or current())
    try:
        yield
    finally:
        leave(token)


def _checked(**values: Any) -> dict[str, Any]:
    return {name: _CHECKS[name](name, value) for name, value in values.items() if value is not None}


@contextmanager
def options(
    *,
    device: str | None = None,
    fusion: bool | None = None,
    fast_math: bool | None = None,
    threads: int | None = None,
    min_kernel_size: int | None = None,
    wait_for_compiler: bool | None = None,
) -> Iterator[None]:
    """Override options inside a `with` block, for this thread or task.

    `device` binds when an array is created; `fusion` and `fast_math` when an operation is
    recorded; `threads` (0 for every usable core) and `wait_for_compiler` at evaluation; and
    `min_kernel_size` at both.
    """
    token = _scope.set(Scope(current().overrides | _checked(**locals())))
    try:
        yield
    finally:
        _scope.reset(token)


def set_options(
    *,
    device: str | None = None,
    fusion: bool | None = None,
    fast_math: bool | None = None,
    threads: int | None = None,
    min_kernel_size: int | None = None,
    wait_for_compiler: bool | None = None,
) -> None:
    """Change the process's defaults. See `options`."""
    change_defaults(**_checked(**locals()))


def change_defaults(**values: Any) -> None:
    _defaults.update(values)
    for scope in list(_scopes):
        scope.refresh()
