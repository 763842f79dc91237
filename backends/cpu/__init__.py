"""The CPU backend. docs/cpu.md describes how it works."""

from .device import (
    compile_for,
    compiler_version,
    device_count,
    launch_settings,
    open_device,
    usable_cores,
)

__all__ = [
    "compile_for",
    "compiler_version",
    "device_count",
    "launch_settings",
    "open_device",
    "usable_cores",
]
