"""Loading a shared library from bytes, so that what runs is exactly what was checked."""

import _ctypes
import ctypes
import sys
import tempfile
import weakref
from contextlib import suppress
from itertools import count

from fuse.base.errors import CompileError

_loads = count()
_CLOSE_ON_EXEC = 1


class Library:
    """Loaded for as long as this object lives."""

    def __init__(self, binary: bytes) -> None:
        self._library = _load(binary)
        self.unload = weakref.finalize(self, _ctypes.dlclose, self._library._handle)
        self.unload.atexit = False  # another thread may still be running it

    def address(self, symbol: str) -> int:
        return ctypes.addressof(ctypes.c_char.in_dll(self._library, symbol))


def _memory_file() -> int:
    """From the C library, since conda's builds of Python have no `os.memfd_create`."""
    descriptor: int = ctypes.CDLL(None).memfd_create(b"fuse", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError("memfd_create was refused")
    return descriptor


def _load(binary: bytes) -> ctypes.CDLL:
    if sys.platform == "linux":
        # Memory is never mounted noexec, though a sandbox may refuse it.
        with suppress(OSError, AttributeError), open(_memory_file(), "wb") as file:
            file.write(binary)
            file.flush()
            # dlopen answers a path that it has seen with the same library, and descriptors are
            # reused, so each load spells its path differently.
            spelling = f"{next(_loads):b}".replace("0", "/").replace("1", "./")
            return ctypes.CDLL(f"/proc/self/fd/{spelling}{file.fileno()}")
    try:
        with tempfile.NamedTemporaryFile(prefix=f"fuse-{next(_loads)}-", suffix=".so") as named:
            named.write(binary)
            named.flush()
            return ctypes.CDLL(named.name)
    except OSError as error:
        raise CompileError(
            f"A compiled kernel could not be loaded: {error}. Check that CXX builds for this "
            "machine, and that TMPDIR is a folder from which programs may run."
        ) from error
