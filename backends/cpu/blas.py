"""Matrix products on the CPU through NumPy's BLAS, on the operands where they lie."""

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fuse.base.backend import Code, Device, Launcher, Problem
from fuse.base.contraction import BLAS_TYPES
from fuse.base.counters import counters
from fuse.base.layout import View, span, whole

from ..common.planning import Refusal, ceil_div
from ..common.product_layout import Axis, Layout, as_epilogue, as_matrices, layout_of, pitch

# Ctrl-C is heard only between calls of BLAS. One call gets this many multiplies for each core,
# divided by an element's bytes: about half a second.
CALL_WORK = 1 << 36
MIN_SLAB = 256  # rows or columns; fewer would be spent on packing the other factor


def blas(code: Code, problem: Problem) -> tuple[Layout, Problem] | Refusal:
    """The matrices, and the problem in which the last operand is where BLAS writes."""
    if code.operands[0].dtype.char not in BLAS_TYPES:
        return Refusal(f"BLAS has no product of {code.operands[0].dtype}")
    problem = with_sums(code, problem)
    layout = as_matrices(problem, layout_of(problem))
    if layout is None:
        return Refusal("the factors are not matrices")
    if not all(pitch(x, y, slot) or pitch(y, x, slot) for x, y, slot in _matrices(layout)):
        return Refusal("a matrix has no contiguous axis")
    return layout, problem


def with_sums(code: Code, problem: Problem) -> Problem:
    """The problem in which the last operand takes the sums: an output, or else scratch memory."""
    if _writes_output(code, problem):
        return problem
    kept = problem.shape[: len(problem.shape) - problem.reduced]
    scratch = whole(kept).strides + (0,) * problem.reduced
    return problem._replace(strides=(*problem.strides, scratch))


def _writes_output(code: Code, problem: Problem) -> bool:
    """Whether BLAS may use an output's memory, for the epilogue to work on in place."""
    alike = code.operands[-1].dtype == code.operands[0].dtype
    return code.plain or (alike and not problem.in_place)


def _matrices(layout: Layout) -> list[tuple[Axis, Axis, int]]:
    (rows,), (columns,), (summed,) = layout.rows, layout.columns, layout.summed
    first = layout.row_factor
    return [(rows, summed, first), (summed, columns, 1 - first), (rows, columns, -1)]


def epilogue(code: Code, problem: Problem) -> tuple[Code, Problem]:
    """The elementwise kernel that follows, which takes BLAS's result in place of each factor."""
    kept, count = len(problem.shape) - problem.reduced, len(code.operands)
    strides = [problem.strides[-1]] * 2 + list(problem.strides[2:count])
    return (
        as_epilogue(code),
        Problem(
            problem.shape[:kept],
            0,
            tuple(each[:kept] for each in strides),
            problem.in_place or len(problem.strides) == count,
        ),
    )


def launcher(device: Device, code: Code, layout: Layout, problem: Problem) -> Launcher:
    dtype, count = code.operands[0].dtype, len(code.operands)
    first, second, result = (_wrapper(layout, *each, dtype) for each in _matrices(layout))
    finish = None if code.plain else device.prepare(*epilogue(code, problem))
    elements = layout.work // layout.summed.size
    scratch_bytes = (len(problem.strides) > count) * elements * dtype.itemsize
    a, b = layout.row_factor, 1 - layout.row_factor
    most = CALL_WORK * (os.cpu_count() or 1) // dtype.itemsize
    multiply = np.matmul if problem.in_place or layout.work <= most else partial(_in_slabs, most)

    @np.errstate(all="ignore")
    def launch(addresses: Sequence[int], scalars: bytes, threads: int) -> None:
        scratch = device.allocate(scratch_bytes) if scratch_bytes else None
        totals = scratch.pointer if scratch else addresses[count - 1]
        multiply(first(addresses[a]), second(addresses[b]), result(totals))
        if finish:
            finish([totals, totals, *addresses[2:]], scalars, threads)
        else:
            counters.launches += 1

    return launch


def _in_slabs(most: int, a: Any, b: Any, out: Any) -> None:
    """`np.matmul`, in calls of about `most` multiplies."""
    calls = ceil_div(out.size * a.shape[-1], most)
    if calls > 1 and out.ndim > 2:
        length = len(out) // calls
        for at in range(0, len(out), length or 1):
            part = slice(at, at + length) if length else at
            _in_slabs(most, a[part], b[part], out[part])
        return
    height, width = out.shape[-2:]
    length = max(ceil_div(max(height, width), calls), MIN_SLAB) if calls > 1 else height + width
    for at in range(0, max(height, width), length):
        if height >= width:
            np.matmul(a[..., at : at + length, :], b, out[..., at : at + length, :])
        else:
            np.matmul(a, b[..., at : at + length], out[..., at : at + length])


def _wrapper(
    layout: Layout, down: Axis, across: Axis, slot: int, dtype: np.dtype[Any]
) -> Callable[[int], np.ndarray[Any, Any]]:
    """A function from an operand's address to its matrices, as a NumPy array."""
    axes = [*layout.batch, down, across]
    shape = tuple(axis.extent for axis in axes)
    strides = tuple(axis.strides[slot] * dtype.itemsize for axis in axes)
    low, high = span(View(shape, strides))
    memory: Any = ctypes.c_char * (high - low + dtype.itemsize - 1)
    return lambda address: np.ndarray(
        shape, dtype, memory.from_address(address + low), -low, strides
    )
