# cython: annotation_typing=False, infer_types=True
"""Broadcasting, and running an inner loop over arrays of any strides."""

from typing import Any

import cython
from cython.cimports.fuse.direct.operands import MAX_RANK, Operand
from cython.cimports.fuse.direct.walking import LONG_RUN, MAX_OPERANDS, SHORT_ROW
from cython.cimports.libc.stdlib import labs


def broadcast(operands: Operand, count: int, result: Operand) -> bool:
    """Give `result` the shape of the operands together, if it would be in C order in NumPy."""
    result.rank = 0
    for k in range(count):
        result.rank = max(result.rank, operands[k].rank)
    for axis in range(result.rank):
        result.shape[axis] = 1
    for k in range(count):
        operand = operands + k
        shape = result.shape + (result.rank - operand.rank)
        for axis in range(operand.rank):
            if shape[axis] == 1:
                shape[axis] = operand.shape[axis]
            if operand.shape[axis] not in (1, shape[axis]) or not shape[axis]:
                return False
        if operand.rank > 1 and not is_like_c(operand):
            return False
    return True


def fits(operand: Operand, target: Operand) -> bool:
    """Whether `operand` broadcasts to the shape of `target`."""
    extra = target.rank - operand.rank
    if extra < 0:
        return False
    for axis in range(operand.rank):
        if operand.shape[axis] not in (1, target.shape[extra + axis]):
            return False
    return True


def is_like_c(operand: Operand) -> bool:
    previous = 0
    for axis in range(operand.rank):
        stride = labs(operand.strides[axis])
        if stride and operand.shape[axis] > 1:
            if 0 < previous < stride:
                return False
            previous = stride
    return True


def is_one_to_one(operand: Operand) -> bool:
    """Whether it has elements, in C's order of axes, and no two of them share memory."""
    reach = operand.itemsize
    for axis in range(operand.rank - 1, -1, -1):
        extent, stride = operand.shape[axis], labs(operand.strides[axis])
        if not extent or (extent > 1 and stride < reach):
            return False
        reach += (extent - 1) * stride
    return True


def is_same(a: Operand, b: Operand) -> bool:
    if a.data != b.data or a.rank != b.rank or a.itemsize != b.itemsize:
        return False
    for axis in range(a.rank):
        if a.shape[axis] != b.shape[axis] or a.strides[axis] != b.strides[axis]:
            return False
    return True


def may_overlap(a: Operand, b: Operand) -> Any:
    a_low, a_high = _span(a)
    b_low, b_high = _span(b)
    return a_low < b_high and b_low < a_high


def _span(operand: Operand) -> tuple[int, int]:
    low = high = cython.cast(cython.Py_ssize_t, operand.data)
    for axis in range(operand.rank):
        reach = (operand.shape[axis] - 1) * operand.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high + operand.itemsize


def walk(loop: Any, state: Any, operands: Operand, count: int, in_rows: bool) -> bool:
    """Run `loop` over the last operand, which has elements and to which the others broadcast.

    Unless `in_rows`, it must be a scalar or one line of several elements. For any other, NumPy
    chooses strides of its own, and some of its loops round differently by their strides.
    """
    starts = cython.declare(cython.p_char[MAX_OPERANDS])
    # The axes that are left when all that can merge have merged, innermost first.
    extents = cython.declare(cython.Py_ssize_t[MAX_RANK])
    steps = cython.declare(cython.Py_ssize_t[MAX_OPERANDS][MAX_RANK])  # C's [rank][operand]
    result, rank, size = operands + count - 1, 0, 1
    for k in range(count):
        starts[k] = operands[k].data
    for axis in range(result.rank - 1, -1, -1):
        extent = result.shape[axis]
        if extent == 1:
            continue
        size, merges = size * extent, rank > 0
        for k in range(count):
            own = axis - result.rank + operands[k].rank
            moves = own >= 0 and operands[k].shape[own] > 1
            steps[rank][k] = operands[k].strides[own] if moves else 0
            merges = merges and steps[rank][k] == steps[rank - 1][k] * extents[rank - 1]
        if merges:
            extents[rank - 1] *= extent
        else:
            extents[rank], rank = extent, rank + 1
    if rank != 1 and result.rank and not in_rows:
        return False
    if not rank:
        extents[0], rank = 1, 1
        for k in range(count):
            steps[0][k] = 0
    if rank > 1 and count > 2 and extents[0] < min(SHORT_ROW, extents[1]):
        extents[0], extents[1] = extents[1], extents[0]
        for k in range(count):
            steps[0][k], steps[1][k] = steps[1][k], steps[0][k]
    if size >= LONG_RUN:
        with cython.nogil:
            _rows(loop, state, count, starts, extents, steps[0], rank - 1)
    else:
        _rows(loop, state, count, starts, extents, steps[0], rank - 1)
    return True


def _rows(
    loop: Any, state: Any, count: int, starts: Any, extents: Any, steps: Any, axis: int
) -> None:
    if not axis:
        loop(starts, extents, steps, state)
        return
    here, own = cython.declare(cython.p_char[MAX_OPERANDS]), steps + axis * MAX_OPERANDS
    for row in range(extents[axis]):
        for k in range(count):
            here[k] = starts[k] + row * own[k]
        _rows(loop, state, count, here, extents, steps, axis - 1)
