# cython: annotation_typing=False, infer_types=True
"""The usual calls of other common functions. Each takes the arguments and keyword arguments."""

from typing import Any

import cython
import numpy as np
from cython.cimports.fuse.direct import capi
from cython.cimports.fuse.direct.indexing import item
from cython.cimports.fuse.direct.loops import Loops, computed
from cython.cimports.fuse.direct.moves import where_loop
from cython.cimports.fuse.direct.operands import (
    PYTHON_FLOAT,
    PYTHON_INT,
    Operand,
    are_arrays,
    converted,
    describe,
    is_contiguous,
    kind_of,
    kind_of_array,
    new_array,
)
from cython.cimports.fuse.direct.reductions import dot
from cython.cimports.fuse.direct.walking import broadcast, walk

from fuse.direct import creation, joining, matrices, reductions

capi.PyArray_ImportNumPyAPI()

FEW_VECTORS = 500  # past which NumPy's cross product, a column at a time, is the quicker

_ADD, _MULTIPLY, _SUBTRACT = Loops(np.add), Loops(np.multiply), Loops(np.subtract)
_COLUMN, _HEAD, _TAIL = np.s_[:, None], np.s_[:-1], np.s_[1:]
_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])
_EXACT = 2**53
_REALS = PYTHON_INT, PYTHON_FLOAT, capi.NPY_FLOAT, capi.NPY_DOUBLE
_clip, _accumulate = np._core.umath.clip, np.add.accumulate  # type: ignore[attr-defined]


def where(args: Any, named: Any) -> Any:
    if named or len(args) != 3 or not capi.is_array(args[0]):
        return None
    mask, x, y = args
    first, second = kind_of(x), kind_of(y)
    loop = _ADD.find(first, second)  # which promotes as `where` does
    if loop is None or kind_of_array(mask) != capi.NPY_BOOL:
        return None
    for each in (x, y):
        if type(each) is int and abs(each) > _EXACT:  # which a ufunc would round twice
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
    if named or len(args) != 3 or kind_of(args[0]) not in _REALS[1:]:
        return None
    if type(args[0]) is float:  # NumPy makes an array of it, which has a type of its own
        return clip((np.float64(args[0]), *args[1:]), named)
    return _clip(*args) if kind_of(args[1]) in _REALS and kind_of(args[2]) in _REALS else None


def vector_dot(args: Any, named: Any) -> Any:
    return dot(args[0], args[1]) if are_arrays(args, named, 2) else None


def outer(args: Any, named: Any) -> Any:
    if not (are_arrays(args, named, 2) and capi.fields(args[0]).nd == capi.fields(args[1]).nd == 1):
        return None
    if not (is_contiguous(args[0]) and is_contiguous(args[1])):
        return None  # NumPy copies these, and its complex loop rounds strided ones differently
    column = item(args[0], _COLUMN)
    return None if column is None else computed(_MULTIPLY, column, args[1])


def cross(args: Any, named: Any) -> Any:
    if not are_arrays(args, named, 2):
        return None
    for each in args:
        array = capi.fields(each)
        is_fit = kind_of_array(each) == capi.NPY_DOUBLE and array.nd in (1, 2)
        if not is_fit or array.dimensions[array.nd - 1] != 3 or array.dimensions[0] > FEW_VECTORS:
            return None
    first = computed(_MULTIPLY, _turned(args[0], _NEXT), _turned(args[1], _LAST))
    second = computed(_MULTIPLY, _turned(args[0], _LAST), _turned(args[1], _NEXT))
    return None if first is None else computed(_SUBTRACT, first, second)


def _turned(vectors: Any, order: Any) -> Any:
    return vectors[order] if capi.fields(vectors).nd == 1 else vectors.take(order, 1)


def diff(args: Any, named: Any) -> Any:
    if not are_arrays(args, named, 1) or capi.fields(args[0]).nd != 1:
        return None
    later = item(args[0], _TAIL)
    return None if later is None else computed(_SUBTRACT, later, item(args[0], _HEAD))


def cumsum(args: Any, named: Any) -> Any:
    is_vector = are_arrays(args, named, 1) and capi.fields(args[0]).nd == 1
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
        np.empty: creation.empty,
        np.zeros: creation.zeros,
        np.ones: creation.ones,
        np.full: creation.full,
        np.empty_like: creation.empty_like,
        np.zeros_like: creation.zeros_like,
        np.ones_like: creation.ones_like,
        np.eye: creation.eye,
        np.identity: creation.eye,
        np.ndarray.copy: creation.copy,
        np.roll: joining.roll,
        np.stack: joining.stack,
        np.vstack: joining.vstack,
        np.hstack: joining.hstack,
        np.column_stack: joining.column_stack,
        np.linalg.inv: matrices.inverse,
        np.linalg.solve: matrices.solve,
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
