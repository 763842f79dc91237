"""Functions that search a table, recorded for a GPU. The table may be of any length, and pending.

Each takes NumPy's arguments, and returns None for a call that NumPy should answer after all.
"""

from typing import Any

import numpy as np

from fuse.base.elements import FLOAT64, INT64, category
from fuse.base.nesting import found
from fuse.base.primitives import Fault
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import together
from fuse.functions.creation import full_like
from fuse.functions.elementwise import where
from fuse.ir.graph import copy_of
from fuse.recording import recorder, searches

FEW = 16  # values that are compared with every element, instead of being sorted
UNSORTED = Fault(ValueError, "bins must be monotonically increasing or decreasing")
BAD_SORTER = Fault(ValueError, "Sorter index out of range.")


def look_up(table: Array, at: Array) -> Any:
    """`table[at]`, for int64 positions that are known to be in range."""
    return Array._new(recorder.gather(table._read(), at._read()))


def unless(failed: Any, fault: Fault, value: Any) -> Any:
    """`value`, or an error if the scalar `failed` is true. A GPU raises when a result is read."""
    if isinstance(failed, Array):
        # A copy, because a kernel's table for a check is its flag and not its value.
        return Array._new(copy_of(recorder.check(value._read(), failed._read(), fault)))
    if failed:
        raise fault.kind(fault.message)
    return value


def places(table: Array, values: Array, right: Any) -> Any:
    """`searchsorted`, for real arrays."""
    dtype = np.result_type(table.dtype, values.dtype)
    nodes = [recorder.convert(array._read(), dtype) for array in (table, values)]
    side = right._read() if isinstance(right, Array) else bool(right)
    return Array._new(searches.search(nodes[0], nodes[1], side))


def _are_real(*arrays: Array) -> bool:
    return all(category(array.dtype) in "biuf" for array in arrays)


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    a, v, *given = together([a, v] if sorter is None else [a, v, sorter])
    if a.ndim != 1 or side not in ("left", "right") or not _are_real(a, v):
        return None
    for order in given:
        if order.shape != a.shape or order.dtype.kind not in "iu" or not a.size:
            return None
        outside = (order < 0) | (order >= a.size)
        a = look_up(a, unless(outside.any(), BAD_SORTER, where(outside, 0, order).astype(INT64)))
    return places(a, v, side == "right")


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    x, table = together([x, bins])
    if table.ndim != 1 or not _are_real(x, table):
        return None
    edges = table if found(bins, Array) else np.asarray(bins)
    rises, falls = (edges[:-1] < edges[1:]).any(), (edges[:-1] > edges[1:]).any()
    at = places(unless(rises & falls, UNSORTED, where(falls, table[::-1], table)), x, not right)
    return where(falls, table.size - at, at)[()]


def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Any:
    on_host = not found(test_elements, Array)
    x, table = together([element, np.sort(test_elements, None) if on_host else test_elements])
    dtype, kinds = np.result_type(x.dtype, table.dtype), {x.dtype.kind, table.dtype.kind}
    if kind not in (None, "sort") and (kind != "table" or not kinds <= set("biu")):
        return None
    if not _are_real(x, table) or (kinds == set("iu") and dtype.kind == "f"):
        return None  # no type holds both int64 and uint64
    x, table = x.astype(dtype, copy=False), table.astype(dtype, copy=False).ravel()
    if not (x.size and table.size):
        return full_like(x, bool(invert), bool, "C")
    if table.size <= FEW:
        matches = (x[..., None] == table).any(-1)
    else:
        table = table if on_host else Array._new(searches.in_order(table._read()))
        matches = look_up(table, places(table[:-1], x, False)) == x
    return Array._array((~matches if invert else matches)._read())


def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    if np.ndim(xp) != 1 or np.shape(fp) != np.shape(xp) or not len(xp):
        return None
    if period is not None:
        if period == 0:
            return None
        xp, fp = _around(xp, fp, abs(period))
    ends = [end for end in (left, right) if end is not None]
    arrays = together([x, xp, fp, *ends])
    if not _are_real(*arrays) or any(end.ndim for end in arrays[3:]):
        return None
    x, xp, fp = (array.astype(FLOAT64, copy=False) for array in arrays[:3])
    if period is not None:
        x, left, right = x % abs(period), None, None
    y = fp[0] if len(xp) == 1 else _between(x, xp, fp)
    y = where(x < xp[0], fp[0] if left is None else left, y)
    return where(x > xp[-1], fp[-1] if right is None else right, y)[()]


def _around(xp: Any, fp: Any, period: Any) -> tuple[Any, Any]:
    """One period in order, with a point beyond each end. Host data stays on the host."""
    xp, fp = together([xp, fp]) if found((xp, fp), Array) else (np.asarray(xp), np.asarray(fp))
    xp = xp.astype(FLOAT64) % period
    order = np.argsort(xp)
    xp, fp = xp[order], fp[order]
    around = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
    return around, np.concatenate([fp[-1:], fp, fp[:1]])


def _between(x: Any, xp: Any, fp: Any) -> Any:
    """The line through the knots around each `x`, by NumPy's rules for infinite values."""
    at = places(xp[1:-1], x, True)
    x0, x1, y0, y1 = (look_up(table, at + step) for table in (xp, fp) for step in (0, 1))
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    y = where(y != y, slope * (x - x1) + y1, y)
    y = where((y != y) & (y0 == y1), y0, y)
    return where(x != x, x, where(x == x1, y1, where(x == x0, y0, y)))
