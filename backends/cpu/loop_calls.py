"""One ready-made loop as a function of NumPy arrays. It has a kernel's bits, and needs no plan."""

import ctypes
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from fuse.base.elements import C_NAMES, DType
from fuse.base.errors import MissingCompilerError

from . import loops, modules
from .compiler import find_compiler

MOST_LANES = 16  # that a loop takes at a time
_SPAN = struct.Struct("=3q")  # of prelude/cpu/plain_calls.h
_Loop = ctypes.CFUNCTYPE(None, *[ctypes.c_char_p] * 4, ctypes.c_int64, ctypes.c_int64)


def loop_function(name: str, dtype: DType, arity: int) -> Callable[..., Any] | None:
    """For an op whose arguments and result have one type. None if its loop is not built."""
    loop = loops.Loop(name, (C_NAMES[dtype],) * (arity + 1))
    try:
        compiler = find_compiler()
    except MissingCompilerError:
        return None
    if not (loops.is_ready_made(loop) and modules.find(modules.ready_made(compiler, loop.group))):
        return None
    run = _Loop(modules.loop_address(compiler, loop))

    def apply(*args: Any) -> Any:
        common = np.broadcast(*args)
        # The result and the arguments, each as whole vectors.
        rows = np.empty((arity + 1, (common.size // MOST_LANES + 1) * MOST_LANES), dtype)
        rows[:, common.size :] = 1
        for row, arg in zip(rows[1:], args):
            row[: common.size].reshape(common.shape)[...] = arg
        start, step = rows.ctypes.data, rows.strides[0]
        run(*[_SPAN.pack(start + min(k, arity) * step, 0, -1) for k in range(4)], rows.shape[1], 1)
        return rows[0, : common.size].reshape(common.shape).copy()

    return apply
