# cython: annotation_typing=False, infer_types=True
"""Sums, extremes and statistics, in the order in which NumPy adds.

The public functions take the arguments and keyword arguments of NumPy's.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.fuse.direct import capi
from cython.cimports.fuse.direct.indexing import copied
from cython.cimports.fuse.direct.loops import Loop, Loops, computed, report_errors, written_by
from cython.cimports.fuse.direct.operands import (
    MAX_RANK,
    UNKNOWN,
    Operand,
    describe,
    is_contiguous,
    kind_of_array,
    new_array,
    new_scalar,
    size_of,
)
from cython.cimports.fuse.direct.reductions import EVERY_AXIS, REFUSED_AXIS
from cython.cimports.fuse.direct.walking import SHORT_ROW
from cython.cimports.libc.string import memcpy

capi.PyArray_ImportNumPyAPI()
capi.PyUFunc_ImportUFuncAPI()

_ADD, _MULTIPLY, _SUBTRACT = Loops(np.add), Loops(np.multiply), Loops(np.subtract)
_MAXIMUM, _MINIMUM = Loops(np.maximum), Loops(np.minimum)
_AND, _OR = Loops(np.logical_and), Loops(np.logical_or)
_DIVIDE, _SQRT = Loops(np.divide), Loops(np.sqrt)

# Before NumPy 2.3, a sum of more than its buffer's elements is added up in pieces.
LONGEST = 1 << 24 if np.lib.NumpyVersion(np.__version__) >= "2.3.0" else np.getbufsize()


def _options(args: Any, named: Any, place: int) -> tuple[int, bool]:
    """The axis and `keepdims` of a call on an array, where `axis` is the argument at `place`."""
    if not args or not capi.is_array(args[0]) or len(args) not in (1, place + 1):
        return REFUSED_AXIS, False
    if kind_of_array(args[0]) == UNKNOWN or (place > 1 and len(args) > 1 and args[1] is not None):
        return REFUSED_AXIS, False
    given, keepdims = args[place] if len(args) > 1 else None, False
    if named:
        for name, value in named.items():
            if name == "axis" and len(args) == 1:
                given = value
            elif name == "keepdims" and type(value) is bool:
                keepdims = value
            else:
                return REFUSED_AXIS, False
    rank = capi.fields(args[0]).nd
    if given is None:
        return EVERY_AXIS if rank else REFUSED_AXIS, keepdims
    if type(given) is not int or not -rank <= given < rank:
        return REFUSED_AXIS, False
    axis = given
    return axis + rank * (axis < 0), keepdims


def _reduced(loops: Loops, identity: Any, host: Any, axis: int, keepdims: bool) -> Any:
    """With no `identity`, each result starts as its first element."""
    source, out = cython.declare(Operand), cython.declare(Operand)
    describe(host, cython.address(source))
    kind = kind_of_array(host)
    loop = loops.find(kind, kind)
    is_line = source.rank == 1 and source.strides[0] > 0
    if loop is None or loop.result != kind or not (is_line or is_contiguous(host)):
        return None
    shape = cython.declare(cython.Py_ssize_t[MAX_RANK])
    outer = count = inner = 1
    rank = 0
    for each in range(source.rank):
        extent, is_reduced = source.shape[each], axis in (each, EVERY_AXIS)
        if is_reduced:
            count *= extent
        elif each < axis:
            outer *= extent
        else:
            inner *= extent
        if keepdims or not is_reduced:
            shape[rank], rank = 1 if is_reduced else extent, rank + 1
    if not (outer and inner and 1 < count <= LONGEST):
        return None
    result = new_array(kind, rank, shape) if rank else None
    if rank:
        describe(result, cython.address(out))
    else:
        out.data, out.rank = cython.cast(cython.p_char, out.number), 0
        out.itemsize = source.itemsize
    if identity is not None:
        copied(cython.address(out), kind, identity)
    stride = source.strides[0] if is_line else source.itemsize
    capi.PyUFunc_clearfperr()
    _fold(loop, source.data, stride, out.data, out.itemsize, outer, count, inner, identity is None)
    report_errors(b"reduce")
    return result if rank else new_scalar(kind, out.data)


def _fold(
    loop: Loop,
    source: Any,
    stride: int,
    target: Any,
    itemsize: int,
    outer: int,
    count: int,
    inner: int,
    skips: bool,
) -> None:
    """Reduce the middle axis of three. With `skips`, the first of each is copied instead."""
    if inner == 1 and count < min(SHORT_ROW, outer) and loop.in_rows and not skips:
        # NumPy adds so few in turn, so a column at a time gives the same.
        for k in range(count):
            _combine(loop, target, itemsize, source + k * stride, count * stride, outer)
        return
    row = inner * stride
    for block in range(outer):
        start, totals = source + block * count * row, target + block * inner * itemsize
        if skips:
            memcpy(totals, start, inner * itemsize)
        if inner == 1:
            _combine(loop, totals, 0, start + skips * stride, stride, count - skips)
        else:
            for k in range(skips, count):
                _combine(loop, totals, itemsize, start + k * row, stride, inner)


def _combine(loop: Loop, target: Any, step: int, source: Any, stride: int, count: int) -> None:
    starts, steps = cython.declare(cython.p_char[3]), cython.declare(cython.Py_ssize_t[3])
    starts[0], starts[1], starts[2] = target, source, target
    steps[0], steps[1], steps[2] = step, stride, step
    loop.function(starts, cython.address(count), steps, loop.state)


def _by(loops: Loops, identity: Any, args: Any, named: Any, least: int, most: int) -> Any:
    """A reduction of an array whose kind is between `least` and `most`."""
    axis, keepdims = _options(args, named, 1)
    if axis == REFUSED_AXIS or not least <= kind_of_array(args[0]) <= most:
        return None
    return _reduced(loops, identity, args[0], axis, keepdims)


def total(args: Any, named: Any) -> Any:
    axis, keepdims = _options(args, named, 1)
    if axis == REFUSED_AXIS:
        return None
    host, kind = args[0], kind_of_array(args[0])
    if kind == capi.NPY_BOOL and axis == EVERY_AXIS and not keepdims:
        count = capi.PyArray_CountNonzero(capi.as_array(host))
        return new_scalar(capi.NPY_LONG, cython.cast(cython.p_char, cython.address(count)))
    return _reduced(_ADD, False, host, axis, keepdims) if kind >= capi.NPY_LONG else None


def product(args: Any, named: Any) -> Any:
    return _by(_MULTIPLY, True, args, named, capi.NPY_LONG, capi.NPY_DOUBLE)


def greatest(args: Any, named: Any) -> Any:
    return _by(_MAXIMUM, None, args, named, capi.NPY_BOOL, capi.NPY_DOUBLE)


def least(args: Any, named: Any) -> Any:
    return _by(_MINIMUM, None, args, named, capi.NPY_BOOL, capi.NPY_DOUBLE)


def all_true(args: Any, named: Any) -> Any:
    return _by(_AND, True, args, named, capi.NPY_BOOL, capi.NPY_BOOL)


def any_true(args: Any, named: Any) -> Any:
    return _by(_OR, False, args, named, capi.NPY_BOOL, capi.NPY_BOOL)


def mean(args: Any, named: Any) -> Any:
    axis, keepdims = _options(args, named, 1)
    if axis == EVERY_AXIS and kind_of_array(args[0]) == capi.NPY_BOOL and not keepdims:
        return computed(_DIVIDE, total(args, named), args[0].size) if args[0].size else None
    return None if axis == REFUSED_AXIS else _mean(args[0], axis, keepdims)


def _mean(host: Any, axis: int, keepdims: bool) -> Any:
    if kind_of_array(host) not in (capi.NPY_FLOAT, capi.NPY_DOUBLE):
        return None
    sums, source = _reduced(_ADD, False, host, axis, keepdims), cython.declare(Operand)
    if sums is None:
        return None
    describe(host, cython.address(source))
    count = size_of(cython.address(source)) if axis == EVERY_AXIS else source.shape[axis]
    if capi.is_array(sums):
        return sums if written_by(_DIVIDE, sums, count, sums) else None
    return computed(_DIVIDE, sums, count)


def variance(args: Any, named: Any) -> Any:
    axis, keepdims = _options(args, named, 1)
    centre = None if axis == REFUSED_AXIS else _mean(args[0], axis, axis != EVERY_AXIS)
    if centre is None:
        return None
    deviations = computed(_SUBTRACT, args[0], centre)
    return _mean(np.square(deviations, deviations), axis, keepdims)


def deviation(args: Any, named: Any) -> Any:
    return _root(variance(args, named))


def _root(value: Any) -> Any:
    return None if value is None else computed(_SQRT, value, None)


def norm(args: Any, named: Any) -> Any:
    axis, keepdims = _options(args, named, 2)
    if axis == REFUSED_AXIS or kind_of_array(args[0]) not in (capi.NPY_FLOAT, capi.NPY_DOUBLE):
        return None
    host = args[0]
    if not is_contiguous(host) or (axis == EVERY_AXIS and keepdims):
        return None
    if axis == EVERY_AXIS:
        line = host if capi.fields(host).nd == 1 else host.ravel()
        return _root(dot(line, line))
    squares = computed(_MULTIPLY, host, host)
    return None if squares is None else _root(_reduced(_ADD, False, squares, axis, keepdims))


def dot(x: Any, y: Any) -> Any:
    """Of two real vectors. NumPy's versions differ in whether it warns, so that is left to them."""
    a, b, kind = capi.fields(x), capi.fields(y), kind_of_array(x)
    if kind != kind_of_array(y) or kind not in (capi.NPY_FLOAT, capi.NPY_DOUBLE):
        return None
    if not (a.nd == b.nd == 1 and is_contiguous(x) and is_contiguous(y)):
        return None
    count, result = a.dimensions[0], cython.declare(cython.double[1])
    if count != b.dimensions[0] or count < 2:
        return None
    capi.PyUFunc_clearfperr()
    function = capi.PyDataType_GetArrFuncs(a.descr).dotfunc
    function(a.data, a.strides[0], b.data, b.strides[0], result, count, cython.NULL)
    return None if capi.PyUFunc_getfperr() else new_scalar(kind, cython.cast(cython.p_char, result))
