"""`a[key]` and `a[key] = value`."""

import sys
import warnings
from contextvars import copy_context
from typing import Any

import numpy as np

from fuse.base.elements import DType, Host
from fuse.base.layout import index, is_basic, whole
from fuse.base.ops import Op
from fuse.base.primitives import COPY, LOAD
from fuse.base.settings import current
from fuse.engine.runtime import compute
from fuse.engine.writes import COPIES, has_snapshot
from fuse.ir.graph import HISTORIES, LOCK, Node, load
from fuse.ir.storage import Buffer, Stored, strided
from fuse.recording import advanced, recorder
from fuse.recording.handle import Handle, independent
from fuse.recording.transfer import as_host, from_host, joined

_NUMBERS = (int, float, complex, bool, np.generic)

# Arithmetic on single elements, as in a Python loop, goes straight through NumPy up to this depth.
FOLD_DEPTH = 6
with np.errstate(all="ignore"):
    _QUIET = copy_context()  # running in a copy of this is much quicker than entering errstate


def _items(key: Any) -> tuple[tuple[Any, ...], bool]:
    """The items of an index, and whether they give a view."""
    items = key if type(key) is tuple else (key,)
    if all(map(is_basic, items)):
        return items, True
    # An integer that was read from an array is a scalar in NumPy, so it too gives a view.
    items = tuple(int(item) if _is_integer_value(item) else item for item in items)
    return items, all(map(is_basic, items))


def _is_integer_value(item: Any) -> bool:
    node = item._node if isinstance(item, Handle) else None
    return node is not None and not node.shape and node.dtype.kind in "iu"


def _is_element(key: Any, ndim: int) -> bool:
    if type(key) is not tuple:
        return ndim == 1 and type(key) is int
    return len(key) == ndim and all([type(item) is int for item in key])


def _in_host_memory(node: Node | None) -> bool:
    return (
        node is not None
        and node.op is LOAD
        and node.device.name == "cpu"
        and not node.data.buffer.flags
        and not HISTORIES
    )


def getitem(array: Any, key: Any) -> Any:
    node = array._node
    if _in_host_memory(node) and _is_element(key, len(node.shape)):
        return array._new(Node(COPY, (node.data.host[key],), (), node.dtype, node.device))
    items, basic = _items(key)
    if not basic:
        return array._new(independent(advanced.read(array, items)))
    result = array._view(index(array._layout(), items))
    if result.shape or ... in items:
        return result
    # A single element is a value, not a view.
    node = result._read()
    if _in_host_memory(node):
        return array._new(Node(COPY, (node.data.host[()],), (), node.dtype, node.device))
    return array._new(independent(node))


def known_scalar(node: Node) -> Any:
    """The NumPy scalar that a 0-d node stands for, if that takes next to no work; else None."""
    return _folded(node, FOLD_DEPTH if current().min_kernel_size else 0)


def _folded(node: Node, depth: int) -> Any:
    args, op = node.args, node.op
    if node.shape:
        return None
    if op is COPY and type(args[0]) is not Node:
        return args[0]
    if op is LOAD:
        return node.data.host[()] if _in_host_memory(node) else None
    if not depth or type(op) is not Op or node.device.name != "cpu":
        return None
    values = []
    for arg in args:
        if type(arg) is Node and (arg := _folded(arg, depth - 1)) is None:
            return None
        values.append(arg)
    return _QUIET.copy().run(op.reference, *values)


def setitem(array: Any, key: Any, value: Any) -> None:
    node = value._node if isinstance(value, Handle) else None
    if node and not node.shape and node.device is array._device and not HISTORIES:
        scalar = _folded(node, FOLD_DEPTH)
        if scalar is not None:  # an array is cast where a scalar of another type may be refused
            value = scalar if scalar.dtype == array.dtype else np.array(scalar)
    elif node and type(array._source()) is Stored:
        # A write in place leaves its value reading the target, and this one may change unseen.
        # The counts are those of a value that only the statement itself holds.
        named = max(sys.getrefcount(value), sys.getrefcount(node)) > 3
        if named or sys.version_info >= (3, 14):  # which counts fewer references
            compute([node])
    del node
    if _set_element(array, key, value):
        return
    items, basic = _items(key)
    if not basic:
        advanced.write(array, items, _assignable(array, value))
        return
    if _set_slice(array, items, value):
        return
    target = array._view(index(array._layout(), items))
    # `a[key] += 1` ends by assigning the view to itself.
    if not (isinstance(value, Handle) and _same_view(value, target)):
        assign(target, value)


def _same_view(a: Handle, b: Handle) -> bool:
    (base, *rest), (other, *other_rest) = a._linked(), b._linked()
    return base is other and rest == other_rest and bool(rest[1])


def _is_unseen(base: Handle) -> bool:
    """Whether an array is in host memory that nothing else can see. Needs the lock."""
    node = base._node
    if node is None or not _in_host_memory(node):
        return False
    stored = node.data
    buffer = stored.buffer
    # A load of the array's own: if anything still holds the old one, that is a second reader.
    base._node = load(stored)
    del node
    if buffer.shared or type(buffer) is not Buffer:  # a frame has margins to keep
        return False
    alone = len(buffer.readers) == 1 or len(buffer.live_readers()) == 1
    return alone and not has_snapshot(stored)


def _set_element(array: Any, key: Any, value: Any) -> bool:
    """Write one number straight to memory, if nothing else can see that memory."""
    if not isinstance(value, _NUMBERS) and (type(value) is not np.ndarray or value.ndim):
        return False
    with LOCK:
        if not (array._node and _is_element(key, len(array._node.shape)) and _is_unseen(array)):
            return False
        COPIES.clear()
        array._node.data.host[key] = value
        return True


def _memory_of(array: Handle) -> Host | None:
    """An evaluated array's elements in place, if they are on the host."""
    base, view, _, lenses = array._linked()
    node = base._node
    if node is None or lenses or not _in_host_memory(node):
        return None
    stored: Stored = node.data
    if array is base:
        return stored.host
    plain = stored.view == whole(node.shape)
    return strided(stored.buffer.host_memory(), view, node.dtype) if plain else None


def _set_slice(array: Handle, items: tuple[Any, ...], value: Any) -> bool:
    """Likewise for a small slice, such as a boundary, and a number or an evaluated array."""
    base, _, writeable, _ = array._linked()
    with LOCK:
        if not (writeable and _is_unseen(base)) or (host := _memory_of(array)) is None:
            return False
        if isinstance(value, Handle):
            value = _memory_of(value)
            if value is None or value.dtype != host.dtype:
                return False
        elif type(value) not in (int, float, bool, host.dtype.type):
            return False
        target = host[items if ... in items else (*items, ...)]
        if not 0 < target.size < min(current().min_kernel_size, host.size):
            return False
        COPIES.clear()
        # NumPy does not copy an overlapping source first in every case.
        overlaps = type(value) is np.ndarray and np.may_share_memory(target, value)
        target[...] = value.copy() if overlaps else value
        stored = base._source().data
        stored.origin, stored.sites = None, ()
        return True


def assign(target: Handle, value: Any) -> None:
    """Write any value, casting it as NumPy's assignment does."""
    target._write(_assignable(target, value))


def _assignable(target: Handle, value: Any) -> Any:
    value = joined(value)
    if isinstance(value, Handle):
        return unsafe_cast(value._read(), target.dtype)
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
