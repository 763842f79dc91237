"""One ready-made loop as a function of NumPy arrays. It has a kernel's bits, and needs no plan."""

import ctypes
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fuse.base.elements import C_NAMES, DType
from fuse.base.errors import MissingCompilerError

from . import loops, modules
from .compiler import find_compiler

MOST_LANES = 16  # that a loop takes at a time
_SPAN = struct.Struct("=3q")  # of prelude/cpu/plain_calls.h
_Loop = ctypes.CFUNCTYPE(None, *[ctypes.c_char_p] * 4, ctypes.c_int64, ctypes.c_int64)


def loop_function(
    name: str, dtypes: tuple[DType, ...], by_value: bool
) -> Callable[..., Any] | None:
    """`dtypes` are the result's and then the arguments'. None if the loop is not built."""
    loop = loops.Loop(name, tuple([C_NAMES[dtype] for dtype in dtypes]), by_value)
    try:
        compiler = find_compiler()
    except MissingCompilerError:
        return None
    if not (loops.is_ready_made(loop) and modules.find(modules.ready_made(compiler, loop.group))):
        return None
    return partial(_apply, _Loop(modules.loop_address(compiler, loop)), dtypes[0])


def _apply(run: Any, dtype: DType, *args: Any) -> Any:
    common = np.broadcast(*args)
    size = max(common.size, MOST_LANES)
    lines = [np.empty(size, dtype), *[_as_line(arg, common.shape) for arg in args]]
    # The last vector overlaps the one before it, so that nothing need be padded.
    for first, length in ((0, size - size % MOST_LANES), (size - MOST_LANES, MOST_LANES)):
        spans = [
            _SPAN.pack(line.ctypes.data + first * line.itemsize, 0, -1)
            if len(line) == size
            else _SPAN.pack(line.ctypes.data, 0, 0)
            for line in lines
        ]
        run(*spans, *spans[-1:] * (4 - len(spans)), length, 1)
    return lines[0][: common.size].reshape(common.shape)


def _as_line(arg: Any, shape: tuple[int, ...]) -> Any:
    """Adjacent elements, a vector of them at least. One value fills just one vector."""
    line = (arg if arg.size == 1 or arg.shape == shape else np.broadcast_to(arg, shape)).ravel()
    return line if line.size >= MOST_LANES else np.resize(line, MOST_LANES)
