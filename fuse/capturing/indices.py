"""Indexing by an integer that is known only at run time, as in `batches[i]` or `x[x.argmax()]`.

It becomes a 0-d index array. That is exact for a write and for a single element. Where NumPy would
give a view it gives a copy, which is allowed only as long as nothing could tell the two apart.
"""

from collections.abc import Container
from typing import Any, NamedTuple

from fuse.base.callers import user_line
from fuse.base.errors import CaptureError
from fuse.base.layout import is_basic, whole
from fuse.capturing.numbers import Number
from fuse.frontend.arrays import Array
from fuse.ir.graph import Node
from fuse.recording.cell import Cell


def _is_run_time(item: Any) -> bool:
    if type(item) is Number:  # one from outside may instead be taken as a constant
        return bool(item._argument) and is_basic(item.example)
    return type(item) is Array and item._is_value and item.dtype.kind in "iu"


def with_arrays(key: Any) -> Any:
    """`key` itself if it has no run-time integer."""
    items = key if type(key) is tuple else (key,)
    if not any(map(_is_run_time, items)):
        return key
    return tuple([_as_index(item) if _is_run_time(item) else item for item in items])


def _as_index(item: Any) -> Array:
    return Array._array(item.node() if type(item) is Number else item._read())


class _Copy(NamedTuple):
    line: str
    cells: list[tuple[Cell, Node]]  # the copy's and its source's, each with its value at the time


class Picks:
    def __init__(self) -> None:
        self.copies: list[_Copy] = []

    def picked(self, array: Array, key: Any) -> Array | None:
        """`array[key]`; None if the key has no run-time integer."""
        if (indices := with_arrays(key)) is key:
            return None
        result: Array = array[indices]
        items = key if type(key) is tuple else (key,)
        is_view = bool(result.shape) or any([item is ... for item in items])
        if is_view and all([_is_run_time(item) or is_basic(item) for item in items]):
            cells = [result._linked().cell, array._linked().cell]
            self.copies.append(_Copy(user_line(), [(c, c.read(whole(c.shape))) for c in cells]))
        return result

    def check(self, results: Container[Cell]) -> None:
        for line, cells in self.copies:
            if cells[0][0] in results or any([cell.node is not node for cell, node in cells]):
                raise CaptureError(
                    f"{line} takes a view at a run-time index, which is then returned, written to "
                    "or overwritten, so it cannot be captured. Use fuse.take, which copies, or "
                    "pass the view as an argument"
                )
        self.copies.clear()
