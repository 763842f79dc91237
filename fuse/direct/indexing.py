# cython: annotation_typing=False, infer_types=True
"""Reading and writing by integers, slices and None, and by a mask."""

import sys
from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.long import PyLong_AsLongLongAndOverflow
from cython.cimports.cpython.slice import PySlice_AdjustIndices
from cython.cimports.fuse.direct import capi
from cython.cimports.fuse.direct.moves import copy_loop, is_blank, place_loop
from cython.cimports.fuse.direct.operands import (
    MAX_RANK,
    PYTHON_INT,
    UNKNOWN,
    Operand,
    array_at,
    converted,
    describe,
    is_contiguous,
    is_writeable,
    kind_of,
    kind_of_array,
    new_array,
    new_scalar,
)
from cython.cimports.fuse.direct.walking import fits, is_one_to_one, is_same, may_overlap, walk
from cython.cimports.libc.string import memcpy

capi.PyArray_ImportNumPyAPI()

_intp = np.intp
_NO_NUMBER = -sys.maxsize - 1


def item(host: Any, key: Any) -> Any:
    """`host[key]`."""
    part, kind = cython.declare(Operand), kind_of_array(host)
    if kind == UNKNOWN or not _find(host, key, cython.address(part)):
        return None
    if not part.rank:
        return new_scalar(kind, part.data)
    return array_at(cython.address(part), kind, capi.fields(host).flags, host)


def assigned(host: Any, key: Any, value: Any) -> Any:
    """`host[key] = value`."""
    part, kind = cython.declare(Operand), kind_of_array(host)
    if kind == UNKNOWN or not is_writeable(host) or not _find(host, key, cython.address(part)):
        return False
    return copied(cython.address(part), kind, value)


def copied(target: Operand, wanted: int, value: Any) -> Any:
    """Write `value` all over `target`, unless its cast could lose anything or warn."""
    kind, operands = kind_of(value), cython.declare(Operand[2])
    is_widened = kind == capi.NPY_BOOL or (wanted == capi.NPY_DOUBLE and kind < capi.NPY_FLOAT)
    if kind == UNKNOWN or not (kind == wanted or kind >= PYTHON_INT or is_widened):
        return False
    value = converted(value, kind, wanted, operands)
    if value is None or not fits(operands, target):
        return False
    if may_overlap(operands, target):
        return is_same(operands, target)  # the end of `a[key] += b`
    if not target.rank:
        memcpy(target.data, operands[0].data, target.itemsize)
        return True
    operands[1] = target[0]
    size = cython.address(target.itemsize)
    return is_one_to_one(target) and walk(copy_loop, size, operands, 2, True)


def _find(host: Any, key: Any, part: Operand) -> bool:
    """Describe the `part` that `key` picks."""
    array = capi.fields(host)
    part.data, part.rank, part.itemsize = array.data, 0, capi.PyDataType_ELSIZE(array.descr)
    if type(key) is tuple:
        items, axis = key, 0
        count = len(items)
        if not count:
            return False
        for index in items:
            axis = _narrow(host, axis, index, part)
            if axis < 0:
                return False
    else:
        axis = _narrow(host, 0, key, part)
    if axis < 0 or part.rank + array.nd - axis > MAX_RANK:
        return False
    for rest in range(axis, array.nd):
        _add_axis(part, array.dimensions[rest], array.strides[rest])
    return True


def _narrow(host: Any, axis: int, index: Any, part: Operand) -> int:
    """Apply one item of a key. Gives the axis that the next is for, or -1 to decline."""
    array = capi.fields(host)
    if part.rank == MAX_RANK or (axis == array.nd and index is not None):
        return -1
    if index is None:
        _add_axis(part, 1, 0)
        return axis
    extent, stride = array.dimensions[axis], array.strides[axis]
    if type(index) is slice:
        bounds = capi.as_slice(index)
        step = _number(cython.cast(object, bounds.step), 1)
        start = _number(cython.cast(object, bounds.start), 0 if step > 0 else extent)
        stop = _number(cython.cast(object, bounds.stop), extent if step > 0 else -extent - 1)
        if not step or _NO_NUMBER in (start, stop, step):
            return -1
        count = PySlice_AdjustIndices(extent, cython.address(start), cython.address(stop), step)
        if count <= 0:
            return -1
        _add_axis(part, count, step * stride)
    else:
        start = _number(index, 0)
        if not -extent <= start < extent:
            return -1
        start += extent * (start < 0)
    part.data += start * stride
    return axis + 1


def _number(value: Any, default: int) -> Any:
    if value is None:
        return default
    if type(value) is _intp:
        return cython.cast(cython.p_Py_ssize_t, capi.value_in(value))[0]
    if type(value) is not int:
        return _NO_NUMBER
    overflow = 0
    number = PyLong_AsLongLongAndOverflow(value, cython.address(overflow))
    return _NO_NUMBER if overflow else number


def _add_axis(part: Operand, extent: int, stride: int) -> None:
    part.shape[part.rank], part.strides[part.rank] = extent, stride
    part.rank += 1


def selected(host: Any, mask: Any) -> Any:
    """`host[mask]`, for a vector of 8-byte elements."""
    array, flags, kind = capi.fields(host), capi.fields(mask), kind_of_array(host)
    if kind == UNKNOWN or kind_of_array(mask) != capi.NPY_BOOL or not is_contiguous(mask):
        return None
    if array.nd != 1 or flags.nd != 1 or array.dimensions[0] != flags.dimensions[0]:
        return None
    if capi.PyDataType_ELSIZE(array.descr) != 8:
        return None
    count = capi.PyArray_CountNonzero(capi.as_array(mask))
    result = new_array(kind, 1, cython.address(count))
    target, source, stride = capi.fields(result).data, array.data, array.strides[0]
    end, chosen = target + 8 * count, flags.data
    # Each element is written, and kept by moving on, so that there is no branch to mispredict.
    k = 0
    while target != end and k < array.dimensions[0]:
        if k % 8 == 0 and k + 8 <= array.dimensions[0] and is_blank(chosen + k):
            k += 8
            continue
        memcpy(target, source + k * stride, 8)
        target, k = target + 8 * (chosen[k] != 0), k + 1
    return result


def placed(host: Any, mask: Any, value: Any) -> Any:
    """`host[mask] = value`, for a number and a mask of the array's own shape."""
    if not (capi.is_array(host) and capi.is_array(mask)):
        return False
    kind, given = kind_of_array(host), kind_of(value)
    if kind == UNKNOWN or capi.is_array(value) or not (given == kind or given >= PYTHON_INT):
        return False
    if kind_of_array(mask) != capi.NPY_BOOL or not is_writeable(host):
        return False
    operands = cython.declare(Operand[3])
    flags, out = operands + 0, operands + 2
    describe(mask, flags)
    describe(host, out)
    if not (flags.rank == out.rank and fits(flags, out) and fits(out, flags)):
        return False
    if may_overlap(flags, out) or not is_one_to_one(out):
        return False
    if converted(value, given, kind, operands + 1) is None:
        return False
    return walk(place_loop, cython.address(out.itemsize), operands, 3, True)
