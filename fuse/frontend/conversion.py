"""Converting host data, and other arrays, to an array of some dtype, order and device."""

from typing import Any

import numpy as np

import fuse
from fuse.base.backend import Device
from fuse.base.elements import DType, checked
from fuse.base.nesting import found, mapped
from fuse.base.primitives import CUSTOM
from fuse.base.settings import current
from fuse.engine.runtime import to_host
from fuse.frontend.arrays import Array
from fuse.frontend.exchange import adopted, is_on_gpu, is_shareable, shared
from fuse.ir.graph import HISTORIES, Node, load, remember
from fuse.ir.storage import upload
from fuse.recording.evaluation import evaluate
from fuse.recording.handle import independent
from fuse.recording.indexing import known_scalar, unsafe_cast
from fuse.recording.transfer import as_host, from_host


def asarray(
    a: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Array:
    """Convert to an array. Host data is copied, unless `copy=False` asks to share its memory."""
    if type(a) is Array and dtype is None and device is None and not copy and order is None:
        # A value gets a second handle, so that writes through views of it do not change it.
        return a if a._node is None or a._node.shape else Array._new(a._node)
    if order in ("C", "F") and not (isinstance(a, Array) and a.flags[order]):
        result = asarray(a, dtype, device=device, copy=copy)
        if result.flags[order]:
            return result
        if copy is False:
            raise ValueError(f"unable to avoid a copy when the order changes to {order!r}")
        return in_order(result, order)
    dtype = None if dtype is None else checked(dtype)
    if not isinstance(a, Array):
        return _converted(a, dtype, device, copy)

    target = a._device if device is None else current().target(device)
    dtype = dtype or a.dtype
    if target is a._device and dtype == a.dtype and not copy:
        return a
    if copy is False:
        raise ValueError("unable to avoid a copy when the dtype or device changes")
    node = unsafe_cast(a._read(), dtype)
    result = Array._array(node if target is a._device else _moved(node, target))
    return in_order(result, order) if order == "F" else result


def _converted(a: Any, dtype: DType | None, device: str | None, copy: bool | None) -> Array:
    if isinstance(a, list | tuple):
        inside = found(a, Array) if copy is not False else []
        device = device or next((array.device for array in inside), None)
        if any(array.shape for array in inside) or (inside and HISTORIES):
            pieces = [asarray(item, dtype, device=device) for item in a]
            return asarray(fuse.stack(pieces), dtype)
        evaluate([array for array in inside if known_scalar(array._read()) is None])
        a = mapped(Array._value, a, Array) if inside else a
    elif not isinstance(a, np.ndarray) and is_shareable(a) and (copy is False or is_on_gpu(a)):
        theirs = shared(a)
        return asarray(theirs, dtype, device=device or theirs.device, copy=copy is not False)
    target = current().target(device)
    host = as_host(a, dtype, copy=None if copy else copy)
    if copy is not False:
        return Array._array(from_host(host, target))
    if target.name != "cpu":
        raise ValueError(
            f"unable to avoid a copy of the array: host memory cannot be shared with "
            f"{target.name}. Leave out copy=False"
        )
    result: Array = adopted(host, target)
    return result


def _moved(node: Node, target: Device) -> Node:
    moved = load(upload(target, to_host(node), node.dtype))
    if HISTORIES:
        remember(moved, CUSTOM, (node,), lambda g: (g.to_device(node.device.name),))
    return moved


def in_order(a: Array, order: str | None) -> Array:
    """A copy. One in Fortran's order is the transpose of one in C's."""
    return Array._array(a.T._read()).T if order == "F" and a.ndim > 1 else Array._array(a._read())


def together(values: Any) -> list[Array]:
    """Arrays, with host data placed beside those that are arrays already."""
    values = list(values)
    device = next((value.device for value in values if isinstance(value, Array)), None)
    return [v if isinstance(v, Array) else asarray(v, device=device) for v in values]


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    device: str | None = None,
) -> Array:
    """Like `asarray`, but copies by default."""
    result = asarray(object, dtype, order, device=device, copy=copy)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


asanyarray = asarray


def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    """At least one axis, in C order; a copy only if `a` is not that already."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: Any, dtype: Any = None) -> Array:
    """At least one axis, in Fortran's order; a copy only if `a` is not that already."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


def copy(a: Any, order: str = "K", subok: bool = False) -> Array:
    """A separate array with the same values. Memory is copied when one of the two is written."""
    return asarray(a, None, order, copy=True)


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: str | None = None) -> Array:
    """Cast to `dtype`."""
    x = asarray(x)
    if device is None and x._node and not x.shape and (copy or dtype != x.dtype):
        return Array._new(independent(unsafe_cast(x._node, checked(dtype))))
    return asarray(x, checked(dtype), device=device, copy=copy or None)
