# cython: annotation_typing=False, infer_types=True
"""NumPy arrays in memory that fuse holds."""

from typing import Any

import cython
from cython.cimports.fuse.direct import capi
from cython.cimports.fuse.direct.operands import MAX_RANK, Operand, array_at, dtype_for

capi.PyArray_ImportNumPyAPI()


def bytes_at(pointer: int, count: int, owner: Any) -> Any:
    """A vector of bytes that keeps `owner` alive, and is the `base` of every view of it."""
    part = cython.declare(Operand)
    part.data = cython.cast(cython.p_char, cython.cast(cython.size_t, pointer))
    part.rank, part.shape[0], part.strides[0] = 1, count, 1
    # Were the base an array, NumPy would give that to the views instead.
    return array_at(cython.address(part), capi.NPY_UBYTE, capi.NPY_ARRAY_WRITEABLE, (owner,))


def strided_in(memory: Any, view: Any, dtype: Any) -> Any:
    """Of a contiguous array, by a shape, strides and an offset in elements of `dtype`."""
    shape, strides, kind = view[0], view[1], capi.as_descr(dtype).type_num
    if not capi.is_array(memory) or len(shape) > MAX_RANK or dtype_for(kind) is not dtype:
        return None
    part, itemsize = cython.declare(Operand), capi.PyDataType_ELSIZE(capi.as_descr(dtype))
    part.rank = len(shape)
    part.data = capi.fields(memory).data + cython.cast(cython.Py_ssize_t, view[2]) * itemsize
    for axis in range(part.rank):
        part.shape[axis], part.strides[axis] = shape[axis], strides[axis]
        part.strides[axis] *= itemsize
    flags = capi.fields(memory).flags & capi.NPY_ARRAY_WRITEABLE
    return array_at(cython.address(part), kind, flags, memory)
