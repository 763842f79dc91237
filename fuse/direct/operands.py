# cython: annotation_typing=False, boundscheck=False, infer_types=True
"""Between NumPy's objects and `Operand`, the address, shape and strides that a loop needs."""

from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.long import PyLong_AsLongAndOverflow
from cython.cimports.cpython.ref import Py_INCREF, PyObject
from cython.cimports.fuse.direct import capi
from cython.cimports.fuse.direct.operands import (
    MAX_RANK,
    PYTHON_COMPLEX,
    PYTHON_FLOAT,
    PYTHON_INT,
    UNKNOWN,
    Operand,
)
from cython.cimports.libc.float import FLT_MAX, FLT_MIN
from cython.cimports.libc.math import fabs, isfinite
from cython.cimports.libc.string import memcpy

from fuse.base.elements import USUAL_CODES

capi.PyArray_ImportNumPyAPI()

_KINDS: dict[type, int] = {np.dtype(code).type: np.dtype(code).num for code in USUAL_CODES}
_BY_KIND = {kind: np.dtype(scalar) for scalar, kind in _KINDS.items()}
_DTYPES = [_BY_KIND.get(kind) for kind in range(PYTHON_INT)]
_KINDS |= {bool: capi.NPY_BOOL, int: PYTHON_INT, float: PYTHON_FLOAT, complex: PYTHON_COMPLEX}
_float64, _int64 = np.float64, np.long


def dtype_for(kind: int) -> Any:
    """None if there is no such kind of array."""
    return _DTYPES[kind] if 0 <= kind < PYTHON_INT else None


def kind_of(value: Any) -> Any:
    if capi.is_array(value):
        return kind_of_array(value)
    if type(value) is float:
        return PYTHON_FLOAT
    if type(value) is int:
        return PYTHON_INT
    if type(value) is _float64:
        return capi.NPY_DOUBLE
    return capi.NPY_LONG if type(value) is _int64 else _KINDS.get(type(value), UNKNOWN)


def kind_of_array(host: Any) -> Any:
    array = capi.fields(host)
    kind = array.descr.type_num
    # Any other dtype of that number is byte-swapped, or may carry metadata.
    is_usual = 0 <= kind < PYTHON_INT and array.descr == capi.as_descr(_DTYPES[kind])
    is_fit = array.nd <= MAX_RANK and array.flags & capi.NPY_ARRAY_ALIGNED
    return kind if is_usual and is_fit else UNKNOWN


def are_arrays(args: Any, named: Any, count: int) -> bool:
    """Whether the call has just so many arguments, and they are arrays of known kinds."""
    if named or len(args) != count:
        return False
    for arg in args:  # noqa: SIM110 (a generator would cost more than the call saves)
        if not capi.is_array(arg) or kind_of_array(arg) == UNKNOWN:
            return False
    return True


def size_of(operand: Operand) -> Any:
    size = cython.declare(cython.Py_ssize_t, 1)
    for axis in range(operand.rank):
        size *= operand.shape[axis]
    return size


def describe(host: Any, operand: Operand) -> None:
    array = capi.fields(host)
    operand.data, operand.rank = array.data, array.nd
    operand.itemsize = capi.PyDataType_ELSIZE(array.descr)
    for axis in range(array.nd):
        operand.shape[axis], operand.strides[axis] = array.dimensions[axis], array.strides[axis]


def converted(value: Any, kind: int, wanted: int, operand: Operand) -> Any:
    """Describe `value` as the `wanted` kind. Gives what must be kept alive for that, or None."""
    if capi.is_array(value):
        host = value if kind == wanted else _cast(value, wanted)
        if host is not None:
            describe(host, operand)
        return host
    operand.data, operand.rank = cython.cast(cython.p_char, operand.number), 0
    operand.itemsize = 0
    if type(value) is bool and wanted == capi.NPY_BOOL:
        operand.data[0] = value is True
    elif kind >= PYTHON_INT or type(value) is bool:
        return value if _convert_number(value, kind, wanted, operand.data) else None
    elif kind == wanted:
        operand.data = capi.value_in(value)
    elif kind == capi.NPY_LONG and wanted == capi.NPY_DOUBLE:
        operand.number[0] = cython.cast(cython.p_long, capi.value_in(value))[0]
    else:
        capi.PyArray_Pack(capi.as_descr(_DTYPES[wanted]), operand.data, value)
    return value


def _convert_number(value: Any, kind: int, wanted: int, target: Any) -> bool:
    """For one of Python's numbers. One that does not fit is left for NumPy to complain of."""
    real = whole = 0
    if kind == PYTHON_COMPLEX:
        if wanted != capi.NPY_CDOUBLE:
            return False
    elif kind == PYTHON_FLOAT:
        real = value
        if wanted < capi.NPY_FLOAT:
            return False
        is_extreme = isfinite(real) and real != 0 and not FLT_MIN <= fabs(real) <= FLT_MAX
        if is_extreme and wanted in (capi.NPY_FLOAT, capi.NPY_CFLOAT):
            return False
    else:
        overflow = 0
        real = whole = PyLong_AsLongAndOverflow(value, cython.address(overflow))
        if overflow or wanted == capi.NPY_BOOL:
            return False
    if wanted == capi.NPY_DOUBLE:
        cython.cast(cython.p_double, target)[0] = real
    elif wanted == capi.NPY_FLOAT:
        cython.cast(cython.p_float, target)[0] = real
    elif wanted == capi.NPY_LONG:
        cython.cast(cython.p_long, target)[0] = whole
    else:
        try:
            capi.PyArray_Pack(capi.as_descr(_DTYPES[wanted]), target, value)
        except OverflowError:
            return False
    return True


def _cast(host: Any, wanted: int) -> Any:
    """A new array, by a cast that cannot fail."""
    source = capi.fields(host)
    if source.nd > 1 and not is_contiguous(host):
        return None
    result = new_array(wanted, source.nd, source.dimensions)
    capi.PyArray_CopyInto(capi.as_array(result), capi.as_array(host))
    return result


def new_array(kind: int, rank: int, shape: Any) -> Any:
    dtype = _DTYPES[kind]
    Py_INCREF(dtype)  # NumPy takes this reference over
    base = cython.address(capi.PyArray_Type)
    return capi.PyArray_NewFromDescr(
        base, capi.as_descr(dtype), rank, shape, cython.NULL, cython.NULL, 0, cython.NULL
    )


def array_at(part: Operand, kind: int, flags: int, base: Any) -> Any:
    """An array in memory that `base` keeps alive."""
    cls, descr = cython.address(capi.PyArray_Type), capi.as_descr(_DTYPES[kind])
    Py_INCREF(_DTYPES[kind])
    view = capi.PyArray_NewFromDescr(
        cls, descr, part.rank, part.shape, part.strides, part.data, flags, cython.NULL
    )
    Py_INCREF(base)
    capi.PyArray_SetBaseObject(capi.as_array(view), cython.cast(cython.pointer[PyObject], base))
    return view


def new_scalar(kind: int, data: Any) -> Any:
    if kind != capi.NPY_DOUBLE and kind != capi.NPY_LONG:
        return capi.PyArray_Scalar(data, capi.as_descr(_DTYPES[kind]), cython.NULL)
    cls = _float64 if kind == capi.NPY_DOUBLE else _int64
    scalar = capi.PyType_GenericAlloc(cython.cast(cython.pointer[capi.PyTypeObject], cls), 0)
    memcpy(capi.value_in(scalar), data, cython.sizeof(cython.double))
    return scalar


def is_contiguous(host: Any) -> Any:
    return capi.fields(host).flags & capi.NPY_ARRAY_C_CONTIGUOUS


def is_writeable(host: Any) -> Any:
    """Not if NumPy would warn of a write, for which it uses the sign bit."""
    flags = capi.fields(host).flags
    return flags > 0 and flags & capi.NPY_ARRAY_WRITEABLE
