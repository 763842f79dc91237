"""Calling into prelude/cpu/runtime.cpp."""

import ctypes
import os
import struct
import threading
from collections.abc import Callable
from functools import cache

from .cores import usable_cores
from .library import Library

Entry = Callable[[bytes, bytes, int], int]  # takes a plan, the arguments and the most threads

NO_BUFFERS = "Unable to allocate a kernel's working buffers. Free some arrays."

# These keep the GIL, which the runtime releases itself, and raise what a signal handler raised.
_Configure = ctypes.PYFUNCTYPE(None, ctypes.c_char_p)
Launch = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_int)


@cache
def entry(runtime: Library, name: str) -> Entry:
    _configure(runtime)
    return Launch(runtime.address(name))


@cache
def _configure(runtime: Library) -> None:
    calls = ("PyEval_SaveThread", "PyEval_RestoreThread", "PyErr_CheckSignals")
    addresses = [ctypes.cast(ctypes.pythonapi[call], ctypes.c_void_p).value for call in calls]

    def configure() -> None:
        facts = struct.pack("=5Q", *addresses, threading.main_thread().ident, usable_cores())
        _Configure(runtime.address("fuse_configure"))(facts)

    configure()
    os.register_at_fork(after_in_child=configure)
