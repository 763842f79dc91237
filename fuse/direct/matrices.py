# cython: annotation_typing=False, infer_types=True
"""Products, inverses and solutions of single matrices, by the inner loops of NumPy's gufuncs.

Such a loop takes a count of calls and then the extents of its signature. Its steps are those from
call to call, and then each operand's strides.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.exc import PyErr_Occurred
from cython.cimports.fuse.direct import capi
from cython.cimports.fuse.direct.loops import Loop, Loops, report_errors
from cython.cimports.fuse.direct.operands import (
    ABSENT,
    are_arrays,
    kind_of_array,
    new_array,
    new_scalar,
)
from cython.cimports.fuse.direct.walking import LONG_RUN
from numpy.linalg import _umath_linalg

capi.PyArray_ImportNumPyAPI()
capi.PyUFunc_ImportUFuncAPI()

_MATMUL, _SOLVE, _INVERT = Loops(np.matmul), Loops(_umath_linalg.solve1), Loops(_umath_linalg.inv)


def product(x: Any, y: Any) -> Any:
    """`x @ y`, for vectors and matrices of one type."""
    a, b, kind = capi.fields(x), capi.fields(y), kind_of_array(x)
    loop = _MATMUL.find(kind, kind) if kind == kind_of_array(y) else None
    if loop is None or loop.first != kind or not (0 < a.nd < 3 and 0 < b.nd < 3):
        return None
    rows, inner = a.dimensions[0] if a.nd == 2 else 1, a.dimensions[a.nd - 1]
    columns = b.dimensions[1] if b.nd == 2 else 1
    if inner != b.dimensions[0] or not (rows and inner and columns):
        return None
    extents, steps = cython.declare(cython.Py_ssize_t[4]), cython.declare(cython.Py_ssize_t[9])
    starts, total = cython.declare(cython.p_char[3]), cython.declare(cython.double[2])
    rank, itemsize = a.nd + b.nd - 2, capi.PyDataType_ELSIZE(a.descr)
    extents[0], extents[1] = rows if a.nd == 2 else columns, columns
    result = new_array(kind, rank, extents) if rank else None
    starts[0], starts[1] = a.data, b.data
    starts[2] = capi.fields(result).data if rank else cython.cast(cython.p_char, total)
    # One product, then its three extents. As in NumPy, an extent of 1 has no stride.
    extents[0], extents[1], extents[2], extents[3] = 1, rows, inner, columns
    steps[0] = steps[1] = steps[2] = 0
    steps[3], steps[4] = a.strides[0] * (rows > 1), a.strides[a.nd - 1] * (inner > 1)
    steps[5], steps[6] = b.strides[0] * (inner > 1), b.strides[b.nd - 1] * (columns > 1)
    steps[7], steps[8] = columns * itemsize * (rows > 1), itemsize * (columns > 1)
    _call(loop, starts, extents, steps, rows * inner * columns)
    report_errors(loop.name)
    return result if rank else new_scalar(kind, starts[2])


def _call(loop: Loop, starts: Any, extents: Any, steps: Any, work: int) -> int:
    capi.PyUFunc_clearfperr()
    if work >= LONG_RUN:
        with cython.nogil:
            loop.function(starts, extents, steps, loop.state)
    else:
        loop.function(starts, extents, steps, loop.state)
    return -1 if PyErr_Occurred() else 0  # it may have had no memory for a copy


def _is_square(host: Any) -> Any:
    a = capi.fields(host)
    is_double = kind_of_array(host) == capi.NPY_DOUBLE
    return is_double and a.nd == 2 and a.dimensions[0] == a.dimensions[1] > 1


def inverse(args: Any, named: Any) -> Any:
    """The loops report a singular matrix as a floating-point error, and NumPy then raises."""
    loop = _INVERT.find(capi.NPY_DOUBLE, ABSENT)
    if loop is None or not (are_arrays(args, named, 1) and _is_square(args[0])):
        return None
    a = capi.fields(args[0])
    result, size = new_array(capi.NPY_DOUBLE, 2, a.dimensions), a.dimensions[0]
    out = capi.fields(result)
    starts = cython.declare(cython.p_char[2], [a.data, out.data])
    extents = cython.declare(cython.Py_ssize_t[2], [1, size])
    steps = cython.declare(
        cython.Py_ssize_t[6], [0, 0, a.strides[0], a.strides[1], out.strides[0], out.strides[1]]
    )
    _call(loop, starts, extents, steps, size * size * size)
    return None if capi.PyUFunc_getfperr() else result


def solve(args: Any, named: Any) -> Any:
    """Likewise, for one vector."""
    loop = _SOLVE.find(capi.NPY_DOUBLE, capi.NPY_DOUBLE)
    if loop is None or not (are_arrays(args, named, 2) and _is_square(args[0])):
        return None
    a, b, size = capi.fields(args[0]), capi.fields(args[1]), capi.fields(args[0]).dimensions[0]
    if kind_of_array(args[1]) != capi.NPY_DOUBLE or b.nd != 1 or b.dimensions[0] != size:
        return None
    result = new_array(capi.NPY_DOUBLE, 1, b.dimensions)
    out = capi.fields(result)
    starts = cython.declare(cython.p_char[3], [a.data, b.data, out.data])
    extents = cython.declare(cython.Py_ssize_t[2], [1, size])
    steps = cython.declare(
        cython.Py_ssize_t[7], [0, 0, 0, a.strides[0], a.strides[1], b.strides[0], out.strides[0]]
    )
    _call(loop, starts, extents, steps, size * size * size)
    return None if capi.PyUFunc_getfperr() else result
