"""Scatter-reduce on the CPU.

One thread takes the updates in C order, which gives NumPy's bits. Integer sums come out the same in
any order, so there each thread may have a table of its own.
"""

import ctypes
import struct
from collections.abc import Sequence

import numpy as np

from fuse.base.backend import Code, Launcher, Problem

from .cores import usable_cores
from .elementwise import Elementwise
from .plan import Routine

UPDATES_PER_ELEMENT = 8  # of all the threads' tables, or merging them would cost too much
CACHE_LINE = 64


def in_order(each: Elementwise) -> Routine:
    """A routine that runs every element once, in C order. Ragged lines would be run in parts."""
    lines = each.lines() if each.shape[-1] % each.width == 0 else None
    return (lines or each.flat())._replace(overlap=False, stream=False, skews=False)


def launcher(code: Code, problem: Problem, routine: Routine, kernel: Launcher) -> Launcher:
    """`kernel` takes a copy of its arguments for each thread. The table is the last address."""
    assert code.combine
    (op, dtype, _), size = code.combine, problem.table
    nbytes, pitch = size * dtype.itemsize, size + 2 * CACHE_LINE // dtype.itemsize
    most = 1
    if op == "add" and dtype.kind in "iu":
        worthwhile = routine.lanes.extent * routine.lines.extent // (UPDATES_PER_ELEMENT * pitch)
        most = max(1, min(routine.threads, usable_cores(), worthwhile))
    pack = struct.Struct(f"={len(code.operands) + code.tables}q").pack

    def launch(addresses: Sequence[int], scalars: bytes, threads: int) -> None:
        *others, table = addresses
        if not problem.in_place:
            ctypes.memset(table, 0, nbytes)
        threads = min(threads or most, most)
        if threads == 1:
            return kernel(addresses, scalars, 1)
        spares = np.zeros((threads - 1, pitch), dtype)
        copies = [pack(*others, spare.ctypes.data) + scalars for spare in spares]
        kernel(addresses, b"".join([scalars, *copies]), threads)
        totals = np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(table)).view(dtype)
        totals += spares[:, :size].sum(0, dtype)

    return launch
