"""The CPU backend. docs/cpu.md describes how it works."""

from importlib import import_module
from typing import Any

from .cores import usable_cores
from .device import device_count, open_device

# A program of small arrays needs none of these, and importing them takes longer than many do.
_LAZY = ["build_loops", "compile_for", "compiler_version", "launch_settings", "path_of"]
_LAZY += ["has_loops", "loop_function"]

__all__ = ["device_count", "open_device", "usable_cores"]
__all__ += _LAZY


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = ".loop_calls" if name == "loop_function" else ".launchers"
    return getattr(import_module(module, __name__), name)
