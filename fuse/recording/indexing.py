"""`a[key]` and `a[key] = value`, recorded."""

import warnings
from typing import Any

import numpy as np

from fuse.base.elements import DType
from fuse.base.layout import index, is_basic
from fuse.base.varying import Varying
from fuse.ir.graph import LOCK, Node
from fuse.recording import advanced, recorder
from fuse.recording.handle import Handle
from fuse.recording.operators import stacked
from fuse.recording.transfer import as_host, from_host


def items_of(key: Any) -> tuple[tuple[Any, ...], bool]:
    """The items of an index, and whether they give a view."""
    items = key if isinstance(key, tuple) else (key,)
    if all(map(is_basic, items)):
        return items, True
    # An integer that was read from an array is a scalar in NumPy, so it too gives a view.
    items = tuple([int(item) if _is_integer_value(item) else item for item in items])
    return items, all(map(is_basic, items))


def _is_integer_value(item: Any) -> bool:
    if isinstance(item, Handle):
        return item._is_value and item.dtype.kind in "iu"
    return hasattr(item, "__index__") and not isinstance(item, bool) and not hasattr(item, "dtype")


def getitem(array: Any, key: Any) -> Any:
    items, basic = items_of(key)
    if not basic:
        return array._new(advanced.read(array, items))
    result = array._view(index(array._layout(), items))
    # A single element is a value, not a view.
    return result if result.shape or ... in items else array._new(result._read())


def setitem(array: Any, key: Any, value: Any) -> None:
    items, basic = items_of(key)
    if not basic:
        with LOCK:  # a write by a mask reads the whole array too
            return advanced.write(array, items, _assignable(array, value))
    target = array._view(index(array._layout(), items))
    if not target.shape and ... not in items and getattr(value, "shape", ()) != ():
        np.empty(1, target.dtype)[0] = np.zeros(value.shape[:1] if value.size == 1 else 2)
    if not (isinstance(value, Handle) and is_view_at(value, array, items)):
        assign(target, value)
    return None


def is_view_at(value: Handle, array: Handle, items: tuple[Any, ...]) -> bool:
    """Whether `array[items] = value` changes nothing, as at the end of `array[items] += 1`."""
    if value._cell is None or value._cell is not array._cell or not value.shape:
        return False
    cell, view, writeable, lenses = array._linked()
    return writeable and value._linked() == (cell, index(view, items), True, lenses)


def assign(target: Handle, value: Any) -> None:
    """Write any value, casting it as NumPy's assignment does."""
    if issubclass(type(value), np.generic):  # unlike an array, it is refused if it does not fit
        element = np.empty((), target.dtype)
        element[...] = value
        value = element
    target._write(_assignable(target, value))


def _assignable(target: Handle, value: Any) -> Any:
    value = stacked(value)
    if isinstance(value, Handle):
        return unsafe_cast(value._read(), target.dtype)
    if isinstance(value, Varying):
        return value.node(target.dtype)
    host = as_host(value, target.dtype)
    return from_host(host, target._device) if host.ndim else host[()]


def unsafe_cast(node: Node, dtype: DType) -> Node:
    if node.dtype.kind == "c" and dtype.kind not in "cb":
        warnings.warn(
            "Casting complex values to real discards the imaginary part",
            np.exceptions.ComplexWarning,
            stacklevel=3,
        )
    return recorder.cast(node, dtype)
