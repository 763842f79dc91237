# cython: annotation_typing=False, infer_types=True
"""The usual calls of other common functions. Each takes the arguments and keyword arguments."""

from typing import Any

import cython
import numpy as np
from cython.cimports.fuse.direct import capi
from cython.cimports.fuse.direct.indexing import copied, item
from cython.cimports.fuse.direct.loops import Loops, computed
from cython.cimports.fuse.direct.moves import where_loop
from cython.cimports.fuse.direct.operands import (
    MAX_RANK,
    PYTHON_FLOAT,
    PYTHON_INT,
    UNKNOWN,
    Operand,
    converted,
    describe,
    is_contiguous,
    kind_of,
    kind_of_array,
    new_array,
    size_of,
)
from cython.cimports.fuse.direct.reductions import dot
from cython.cimports.fuse.direct.walking import broadcast, walk

from fuse.direct import reductions

capi.PyArray_ImportNumPyAPI()

_ADD, _MULTIPLY, _SUBTRACT = Loops(np.add), Loops(np.multiply), Loops(np.subtract)
_COLUMN, _HEAD, _TAIL = np.s_[:, None], np.s_[:-1], np.s_[1:]
_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])
_clip, _accumulate = np._core.umath.clip, np.add.accumulate  # type: ignore[attr-defined]

LARGEST_NEW = 4096  # elements. NumPy has the system zero larger arrays


def _are_arrays(args: Any, named: Any, count: int) -> bool:
    """Whether the call has just so many arguments, and they are arrays of known kinds."""
    if named or len(args) != count:
        return False
    for arg in args:  # noqa: SIM110 (a generator would cost more than the call saves)
        if not capi.is_array(arg) or kind_of_array(arg) == UNKNOWN:
            return False
    return True


def _new(args: Any, named: Any, fill: Any) -> Any:
    if named or len(args) != 1:
        return None
    extents, out = args[0] if type(args[0]) is tuple else args, cython.declare(Operand)
    rank, kind = len(extents), capi.NPY_DOUBLE
    size = cython.declare(cython.Py_ssize_t, 1)
    for axis in range(rank if rank <= MAX_RANK else 0):
        extent = extents[axis]
        if type(extent) is not int or not 0 < extent * size <= LARGEST_NEW:
            return None
        out.shape[axis] = extent
        size *= out.shape[axis]
    return _filled(new_array(kind, rank, out.shape), kind, fill) if rank <= MAX_RANK else None


def _new_like(args: Any, named: Any, fill: Any) -> Any:
    if not (_are_arrays(args, named, 1) and is_contiguous(args[0])):
        return None
    like, kind = cython.declare(Operand), kind_of_array(args[0])
    describe(args[0], cython.address(like))
    if not size_of(cython.address(like)):
        return None
    return _filled(new_array(kind, like.rank, like.shape), kind, fill)


def _filled(result: Any, kind: int, fill: Any) -> Any:
    out = cython.declare(Operand)
    describe(result, cython.address(out))
    return result if fill is None or copied(cython.address(out), kind, fill) else None


def copy(args: Any, named: Any) -> Any:
    """The method, whose result is in C order."""
    if not _are_arrays(args, named, 1) or capi.fields(args[0]).nd > 1 + is_contiguous(args[0]):
        return None
    source, kind = capi.fields(args[0]), kind_of_array(args[0])
    return _filled(new_array(kind, source.nd, source.dimensions), kind, args[0])


def from_list(items: Any) -> Any:
    """`numpy.array` of a list of double-precision numbers."""
    count = len(items)
    for each in items:
        if type(each) is not float and (capi.is_array(each) or kind_of(each) != capi.NPY_DOUBLE):
            return None
    result = new_array(capi.NPY_DOUBLE, 1, cython.address(count))
    values = cython.cast(cython.p_double, capi.fields(result).data)
    for k in range(count):
        values[k] = items[k]
    return result


def where(args: Any, named: Any) -> Any:
    if named or len(args) != 3 or not capi.is_array(args[0]):
        return None
    mask, x, y = args
    first, second = kind_of(x), kind_of(y)
    loop = _ADD.find(first, second)  # which promotes as `where` does
    if loop is None or kind_of_array(mask) != capi.NPY_BOOL:
        return None
    kind, operands = loop.result, cython.declare(Operand[4])
    describe(mask, operands)
    x, y = converted(x, first, kind, operands + 1), converted(y, second, kind, operands + 2)
    out = operands + 3
    if x is None or y is None or not broadcast(operands, 3, out):
        return None
    result = new_array(kind, out.rank, out.shape)
    describe(result, out)
    walk(where_loop, cython.address(out.itemsize), operands, 4, True)
    return result


def clip(args: Any, named: Any) -> Any:
    if named or len(args) != 3 or not capi.is_array(args[0]):
        return None
    if kind_of_array(args[0]) not in (capi.NPY_FLOAT, capi.NPY_DOUBLE):
        return None
    for bound in args[1:]:
        if kind_of(bound) not in (PYTHON_INT, PYTHON_FLOAT, capi.NPY_FLOAT, capi.NPY_DOUBLE):
            return None
    return _clip(*args)


def vector_dot(args: Any, named: Any) -> Any:
    return dot(args[0], args[1]) if _are_arrays(args, named, 2) else None


def outer(args: Any, named: Any) -> Any:
    if not (
        _are_arrays(args, named, 2) and capi.fields(args[0]).nd == capi.fields(args[1]).nd == 1
    ):
        return None
    column = item(args[0], _COLUMN)
    return None if column is None else computed(_MULTIPLY, column, args[1])


def cross(args: Any, named: Any) -> Any:
    if not _are_arrays(args, named, 2):
        return None
    a, b = args
    if a.shape != (3,) or b.shape != (3,) or not kind_of(a) == kind_of(b) == capi.NPY_DOUBLE:
        return None
    first, second = computed(_MULTIPLY, a[_NEXT], b[_LAST]), computed(_MULTIPLY, a[_LAST], b[_NEXT])
    return computed(_SUBTRACT, first, second)


def diff(args: Any, named: Any) -> Any:
    if not _are_arrays(args, named, 1) or capi.fields(args[0]).nd != 1:
        return None
    later = item(args[0], _TAIL)
    return None if later is None else computed(_SUBTRACT, later, item(args[0], _HEAD))


def cumsum(args: Any, named: Any) -> Any:
    is_vector = _are_arrays(args, named, 1) and capi.fields(args[0]).nd == 1
    return _accumulate(args[0]) if is_vector else None


def _by_method(name: str) -> Any:
    """For a function that only calls the method of its name, by way of two in Python."""
    method = getattr(np.ndarray, name)

    def call(args: Any, named: Any) -> Any:
        is_usual = args and capi.is_array(args[0]) and len(args) < 3
        if not is_usual or (named and (len(args) > 1 or list(named) != ["axis"])):
            return None
        if len(args) == 2 and type(args[1]) is not int:
            return None
        return method(*args, **named) if named else method(*args)

    return call


def _table() -> dict[Any, Any]:
    table: dict[Any, Any] = {
        np.empty: lambda args, named: _new(args, named, None),
        np.zeros: lambda args, named: _new(args, named, 0.0),
        np.ones: lambda args, named: _new(args, named, 1.0),
        np.empty_like: lambda args, named: _new_like(args, named, None),
        np.zeros_like: lambda args, named: _new_like(args, named, False),
        np.ones_like: lambda args, named: _new_like(args, named, True),
        np.ndarray.copy: copy,
        np.where: where,
        np.outer: outer,
        np.cross: cross,
        np.diff: diff,
        np.vdot: vector_dot,
        np.amax: reductions.greatest,
        np.amin: reductions.least,
        np.linalg.norm: reductions.norm,
    }
    methods = {
        "sum": reductions.total,
        "prod": reductions.product,
        "max": reductions.greatest,
        "min": reductions.least,
        "all": reductions.all_true,
        "any": reductions.any_true,
        "mean": reductions.mean,
        "var": reductions.variance,
        "std": reductions.deviation,
        "clip": clip,
        "cumsum": cumsum,
        "dot": vector_dot,
    }
    for name, function in methods.items():
        table[getattr(np, name)] = table[getattr(np.ndarray, name)] = function
    return table | {getattr(np, name): _by_method(name) for name in ("argmax", "argmin", "argsort")}


BY_FUNCTION = _table()
