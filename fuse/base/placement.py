"""Finding devices by name."""

import ctypes
import os
import re
import threading
from functools import cache

from fuse.base.backend import MODULES, Device, load_backend
from fuse.base.errors import DeviceError

_opened: dict[str, Device] = {}
_lock = threading.Lock()
_TARGETS = {"cpu": "cpu", r"sm_\d+[a-z]?": "cuda", r"gfx[0-9a-f]+(:[a-z]+[+-])*": "rocm"}


def get_device(name: str | None) -> Device:
    """Open the named device, or the first usable GPU, else the CPU."""
    if name is None:
        name = _first_usable()
    return _opened.get(name) or _open(name)


def _open(name: str) -> Device:
    match = re.fullmatch(r"([a-z]+)(?::(\d+))?", str(name).strip().lower())
    if not match or match[1] not in MODULES:
        raise ValueError(f"unknown device {name!r}: use 'cpu', 'cuda', 'cuda:1', 'rocm' and so on")
    kind, index = match[1], int(match[2] or 0)
    backend = load_backend(kind)
    count = backend.device_count()
    if index >= count:
        raise DeviceError(f"there is no device {name!r}: use {', '.join(_names(kind, count))}")
    with _lock:
        full_name = _names(kind, count)[index]
        if full_name not in _opened:
            _opened[full_name] = backend.open_device(index)
        return _opened.setdefault(name, _opened[full_name])


def backend_for(target: str) -> str:
    """The kind of backend that compiles for `target`."""
    for pattern, kind in _TARGETS.items():
        if isinstance(target, str) and re.fullmatch(pattern, target):
            return kind
    raise ValueError(f"unknown target {target!r}: use 'cpu', or a GPU such as 'sm_90' or 'gfx942'")


def _names(kind: str, count: int) -> list[str]:
    return [kind] if kind == "cpu" else [f"{kind}:{index}" for index in range(count)]


def _usable(kind: str) -> list[str]:
    try:
        return _names(kind, load_backend(kind).device_count())
    except DeviceError:
        return []


def _has_driver(kind: str) -> bool:
    """A quick look, since importing a vendor's bindings takes longer than many a script."""
    if kind == "rocm":
        return any(map(os.path.exists, ("/dev/kfd", "/dev/dxg")))  # the second is WSL's
    try:
        return kind == "cpu" or bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


@cache
def _first_usable() -> str:
    return next(name for kind in MODULES if _has_driver(kind) for name in _usable(kind))


def devices() -> list[str]:
    """List the usable devices, GPUs first."""
    return [name for kind in MODULES for name in _usable(kind)]


def synchronize() -> None:
    """Wait for the work launched so far, on every device."""
    for device in set(_opened.values()):
        device.synchronize()


def release_memory(device: str | None = None) -> int:
    """Hand back the memory that fuse keeps for reuse, on one device or on all. Gives its bytes.

    On a GPU this waits for the work launched so far. Arrays keep their memory.
    """
    chosen = set(_opened.values()) if device is None else [get_device(device)]
    return sum([each.release_memory() for each in chosen])
