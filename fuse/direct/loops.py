# cython: annotation_typing=False, auto_pickle=False, infer_types=True
"""Ufuncs, by the inner loop that NumPy would choose. Each choice is looked up once."""

from typing import Any

import cython
from cython.cimports.cpython.exc import PyErr_Occurred
from cython.cimports.fuse.direct import capi
from cython.cimports.fuse.direct.operands import (
    ABSENT,
    KINDS,
    PYTHON_INT,
    UNKNOWN,
    Operand,
    converted,
    describe,
    dtype_for,
    is_contiguous,
    is_writeable,
    kind_of,
    kind_of_array,
    new_array,
    new_scalar,
)
from cython.cimports.fuse.direct.walking import (
    broadcast,
    fits,
    is_one_to_one,
    is_same,
    may_overlap,
    walk,
)

capi.PyArray_ImportNumPyAPI()
capi.PyUFunc_ImportUFuncAPI()

# IEEE 754 fixes what these give for real numbers, so every form of their loops gives the same.
_EXACT = "add subtract multiply divide negative absolute square sqrt maximum minimum floor ceil"


class Loop:
    """`first`, `second` and `result` are the kinds that it takes and gives."""

    function: Any
    state: Any
    name: Any
    first: int
    second: int
    result: int
    may_warn: bool
    in_rows: bool  # its results do not depend on how an array is cut into calls


class Loops:
    """Those of one ufunc with one result."""

    def __init__(self, ufunc: Any) -> None:
        self.ufunc = ufunc
        self.is_exact = ufunc.__name__ in _EXACT.split()
        self.found: list[Any] = []  # by the kinds of the operands; False if not looked up yet

    def find(self, first: int, second: int) -> Any:
        if first == UNKNOWN or second == UNKNOWN:
            return None
        if not self.found:
            self.found = [False] * (KINDS * KINDS)
        loop = self.found[first * KINDS + second]
        if loop is False:
            loop = self.found[first * KINDS + second] = self._resolved(first, second)
        return loop

    def _resolved(self, first: int, second: int) -> Any:
        kinds = [first] if second == ABSENT else [first, second]
        given = [
            dtype_for(kind) if kind < PYTHON_INT else (int, float, complex)[kind - PYTHON_INT]
            for kind in kinds
        ]
        try:
            dtypes = self.ufunc.resolve_dtypes((*given, None))
            codes = "".join([dtype.char for dtype in dtypes])
            row = self.ufunc.types.index(f"{codes[:-1]}->{codes[-1]}")
        except (TypeError, ValueError):
            return None
        table = capi.as_ufunc(self.ufunc)
        if not table.functions[row] or any([dtype_for(each.num) is None for each in dtypes]):
            return None
        loop = Loop()
        loop.function, loop.name = table.functions[row], table.name
        loop.state = table.data[row] if table.data else cython.NULL
        loop.first, loop.second, loop.result = dtypes[0].num, dtypes[-2].num, dtypes[-1].num
        is_real = loop.first <= capi.NPY_DOUBLE
        loop.in_rows = loop.result < capi.NPY_FLOAT or (self.is_exact and is_real)
        loop.may_warn = loop.result != capi.NPY_BOOL or not is_real
        return loop


def computed(loops: Loops, x: Any, y: Any) -> Any:
    """`ufunc(x, y)`, or `ufunc(x)` if `y` is None."""
    first, second = kind_of(x), ABSENT if y is None else kind_of(y)
    loop, count = loops.find(first, second), 1 if y is None else 2
    if loop is None:
        return None
    operands = cython.declare(Operand[3])
    x = converted(x, first, loop.first, operands)
    y = x if y is None else converted(y, second, loop.second, operands + 1)
    out = operands + count
    if x is None or y is None or not broadcast(operands, count, out):
        return None
    result = new_array(loop.result, out.rank, out.shape) if out.rank else None
    if out.rank:
        describe(result, out)
    else:
        out.data = cython.cast(cython.p_char, out.number)
    if not _run(loop, operands, count + 1):
        return None
    # Clearing the processor's flags beforehand would cost as much as a short loop does.
    if loop.may_warn and capi.PyUFunc_getfperr():
        _run(loop, operands, count + 1)
        report_errors(loop.name)
    return result if out.rank else new_scalar(loop.result, out.data)


def written_by(loops: Loops, x: Any, y: Any, out: Any) -> Any:
    """`ufunc(x, y, out=out)`, or likewise without `y` if it is None, for an array `out`."""
    first, second = kind_of(x), ABSENT if y is None else kind_of(y)
    loop, count = loops.find(first, second), 1 if y is None else 2
    if loop is None or loop.result != kind_of_array(out) or not is_writeable(out):
        return False
    operands = cython.declare(Operand[3])
    x = converted(x, first, loop.first, operands)
    y = x if y is None else converted(y, second, loop.second, operands + 1)
    target = operands + count
    describe(out, target)
    if x is None or y is None or not is_one_to_one(target):
        return False
    # Some of NumPy's loops of one operand have had faults with a strided result.
    if count == 1 and not is_contiguous(out):
        return False
    for k in range(count):
        is_apart = is_same(operands + k, target) or not may_overlap(operands + k, target)
        if not (is_apart and fits(operands + k, target)):
            return False
    capi.PyUFunc_clearfperr()
    if not _run(loop, operands, count + 1):
        return False
    if loop.may_warn:
        report_errors(loop.name)
    return True


def _run(loop: Loop, operands: Operand, count: int) -> Any:
    has_run = walk(loop.function, loop.state, operands, count, loop.in_rows)
    return -1 if PyErr_Occurred() else has_run  # an integer's negative power raises


def report_errors(name: Any) -> int:
    """Warn or raise as NumPy would, if a loop has overflowed or such since the last look."""
    errors = capi.PyUFunc_getfperr()
    return capi.PyUFunc_GiveFloatingpointErrors(name, errors) if errors else 0
