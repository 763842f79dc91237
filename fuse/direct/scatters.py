# cython: annotation_typing=False, infer_types=True
"""`add.at` and `subtract.at` on whole rows, which NumPy takes an element at a time."""

from typing import Any

import cython
from cython.cimports.fuse.direct import capi
from cython.cimports.fuse.direct.loops import report_errors
from cython.cimports.fuse.direct.operands import (
    Operand,
    describe,
    is_contiguous,
    is_writeable,
    kind_of,
)
from cython.cimports.fuse.direct.scatters import Real
from cython.cimports.fuse.direct.walking import may_overlap

capi.PyArray_ImportNumPyAPI()
capi.PyUFunc_ImportUFuncAPI()


def added_at(table: Any, index: Any, values: Any, sign: int) -> Any:
    """`add.at(table, index, sign * values)`, where `values` has a row for each index."""
    operands = cython.declare(Operand[3])
    for k, each in enumerate((table, index, values)):
        if not (capi.is_array(each) and kind_of(each) >= 0 and is_contiguous(each)):
            return False
        describe(each, operands + k)
    kind, out, named, given = kind_of(table), operands + 0, operands + 1, operands + 2
    if kind not in (capi.NPY_FLOAT, capi.NPY_DOUBLE) or kind_of(values) != kind:
        return False
    if kind_of(index) != capi.NPY_LONG or out.rank < 2 or not (values.size and is_writeable(table)):
        return False
    if values.shape != index.shape + table.shape[1:]:
        return False
    if may_overlap(out, named) or may_overlap(out, given):
        return False
    count, height, rows = index.size, out.shape[0], cython.cast(cython.p_long, named.data)
    width = values.size // count
    for k in range(count):
        if not -height <= rows[k] < height:
            return False
    capi.PyUFunc_clearfperr()
    if kind == capi.NPY_DOUBLE:
        doubles = cython.cast(cython.p_double, given.data)
        _add_rows(cython.cast(cython.p_double, out.data), rows, doubles, count, width, height, sign)
    else:
        floats = cython.cast(cython.p_float, given.data)
        _add_rows(cython.cast(cython.p_float, out.data), rows, floats, count, width, height, sign)
    report_errors(b"at")
    return True


def _add_rows(
    table: Real, rows: Any, values: Real, count: int, width: int, height: int, sign: int
) -> None:
    for k in range(count):
        row, own = (rows[k] + height * (rows[k] < 0)) * width, k * width
        if sign > 0:
            for j in range(width):
                table[row + j] += values[own + j]
        else:
            for j in range(width):
                table[row + j] -= values[own + j]
