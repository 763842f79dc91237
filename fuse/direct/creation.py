# cython: annotation_typing=False, infer_types=True
"""New arrays. The public functions take the arguments and keyword arguments of NumPy's."""

from typing import Any

import cython
import numpy as np
from cython.cimports.fuse.direct import capi
from cython.cimports.fuse.direct.indexing import copied
from cython.cimports.fuse.direct.operands import (
    MAX_RANK,
    PYTHON_FLOAT,
    PYTHON_INT,
    UNKNOWN,
    Operand,
    are_arrays,
    describe,
    is_contiguous,
    kind_of,
    kind_of_array,
    new_array,
)

from fuse.base.elements import USUAL_NAMES

capi.PyArray_ImportNumPyAPI()

LARGEST_NEW = 4096  # elements. NumPy has the system zero larger arrays

_KIND_FOR = {id(name): np.dtype(name).num for name in USUAL_NAMES}


def _wanted(args: Any, named: Any, place: int, default: int) -> Any:
    """The kind of a call whose last argument may be a `dtype`, at `place`."""
    if len(args) + len(named) == place:
        return UNKNOWN if named else default
    if len(args) + len(named) != place + 1 or len(args) < place:
        return UNKNOWN
    return _KIND_FOR.get(id(named.get("dtype") if named else args[place]), UNKNOWN)


def _new(shape: Any, kind: int, fill: Any) -> Any:
    extents = shape if type(shape) is tuple else (shape,)
    rank, size, out = len(extents), 1, cython.declare(Operand)
    if kind == UNKNOWN or rank > MAX_RANK:
        return None
    for axis in range(rank):
        if type(extents[axis]) is not int or not 0 < extents[axis] * size <= LARGEST_NEW:
            return None
        out.shape[axis] = extents[axis]
        size *= out.shape[axis]
    return _filled(new_array(kind, rank, out.shape), kind, fill)


def _new_like(args: Any, named: Any, fill: Any) -> Any:
    if not (are_arrays(args, named, 1) and is_contiguous(args[0])):
        return None
    like, kind = capi.fields(args[0]), kind_of_array(args[0])
    return _filled(new_array(kind, like.nd, like.dimensions), kind, fill)


def _filled(result: Any, kind: int, fill: Any) -> Any:
    out = cython.declare(Operand)
    describe(result, cython.address(out))
    return result if fill is None or copied(cython.address(out), kind, fill) else None


def empty(args: Any, named: Any) -> Any:
    return _new(args[0], _wanted(args, named, 1, capi.NPY_DOUBLE), None) if args else None


def zeros(args: Any, named: Any) -> Any:
    return _new(args[0], _wanted(args, named, 1, capi.NPY_DOUBLE), False) if args else None


def ones(args: Any, named: Any) -> Any:
    return _new(args[0], _wanted(args, named, 1, capi.NPY_DOUBLE), True) if args else None


def full(args: Any, named: Any) -> Any:
    if len(args) < 2 or capi.is_array(args[1]):
        return None
    if kind_of(args[1]) not in (PYTHON_FLOAT, capi.NPY_DOUBLE):
        return None
    kind = _wanted(args, named, 2, capi.NPY_DOUBLE)
    return _new(args[0], kind, args[1]) if kind == capi.NPY_DOUBLE else None


def empty_like(args: Any, named: Any) -> Any:
    return _new_like(args, named, None)


def zeros_like(args: Any, named: Any) -> Any:
    return _new_like(args, named, False)


def ones_like(args: Any, named: Any) -> Any:
    return _new_like(args, named, True)


def eye(args: Any, named: Any) -> Any:
    is_usual = len(args) == 1 and not named
    result = _new((args[0], args[0]), capi.NPY_DOUBLE, False) if is_usual else None
    if result is not None:
        square = capi.fields(result)
        for row in range(square.dimensions[0]):
            cython.cast(cython.p_double, square.data + row * square.strides[0])[row] = 1
    return result


def copy(args: Any, named: Any) -> Any:
    """The method, whose result is in C order."""
    if not are_arrays(args, named, 1):
        return None
    source, kind = capi.fields(args[0]), kind_of_array(args[0])
    if source.nd > 1 and not is_contiguous(args[0]):
        return None
    return _filled(new_array(kind, source.nd, source.dimensions), kind, args[0])


def from_list(items: Any) -> Any:
    """`numpy.array` of a list, or a list of lists, of doubles and small integers."""
    is_nested = bool(items) and type(items[0]) is list
    rows, shape = items if is_nested else [items], cython.declare(cython.Py_ssize_t[2])
    shape[0], shape[1], has_float = len(rows), len(rows[0]), False
    for each in rows:
        if type(each) is not list or len(each) != shape[1]:
            return None
        row = each
        for value in row:
            kind = UNKNOWN if capi.is_array(value) else kind_of(value)
            if kind in (PYTHON_FLOAT, capi.NPY_DOUBLE):
                has_float = True
            elif kind != PYTHON_INT or not -(1 << 30) < value < 1 << 30:
                return None
    if not has_float:
        return None
    result = new_array(capi.NPY_DOUBLE, 2 if is_nested else 1, shape + (0 if is_nested else 1))
    values, k = cython.cast(cython.p_double, capi.fields(result).data), 0
    for row in rows:
        for value in row:
            values[k], k = value, k + 1
    return result
