"""The CPU backend. docs/cpu.md describes how it works."""

from .cores import usable_cores
from .device import (
    build_loops,
    compile_for,
    compiler_version,
    device_count,
    launch_settings,
    open_device,
    path_of,
)

__all__ = [
    "build_loops",
    "compile_for",
    "compiler_version",
    "device_count",
    "launch_settings",
    "open_device",
    "path_of",
    "usable_cores",
]
