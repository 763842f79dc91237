"""Bringing host data in, by copy or by sharing it."""

from typing import Any

import numpy as np

from fuse.base.backend import Device
from fuse.base.elements import DType, Host, checked
from fuse.base.layout import View, distinct, permute, span, whole
from fuse.base.orders import inverse, order_of
from fuse.engine.runtime import bound_memory
from fuse.ir.graph import Node, load
from fuse.ir.storage import LARGE_BYTES, Buffer, Stored, upload
from fuse.recording import recorder


def as_host(value: Any, dtype: DType | None = None, copy: bool | None = None) -> Host:
    """`value` as a NumPy array that kernels can take, copied only if it has to be."""
    host = np.asarray(value, dtype, copy=copy)
    return host.astype(checked(host.dtype.newbyteorder("=")), copy=False)


def from_host(host: Host, device: Device) -> Node:
    """A copy, with the same order of axes. What a broadcast or a window repeats is copied once."""
    if not host.ndim:
        return recorder.inner(recorder.full(host[()], (), device))
    if host.nbytes >= LARGE_BYTES:
        bound_memory()
    dtype = checked(host.dtype)
    if host.flags.c_contiguous:
        return load(upload(device, host, dtype))
    if why_unshareable(host) is None:
        stored, view = share_host(host, device)
        if stored.view.shape[0] < distinct(view):
            line = np.ndarray(stored.view.shape, dtype, stored.buffer.host_memory())
            return load(upload(device, line, dtype).part(view))
    order = order_of(host.shape, host.strides) or tuple(range(host.ndim))
    once = host[tuple([slice(None if stride else 1) for stride in host.strides])]
    stored = upload(device, once.transpose(order), dtype)
    view = permute(stored.view, inverse(order))
    strides = [step if stride else 0 for step, stride in zip(view.strides, host.strides)]
    return load(stored.part(View(host.shape, tuple(strides))))


def layout_of(host: Host, offset: int = 0) -> View:
    size = host.itemsize
    return View(host.shape, tuple([stride // size for stride in host.strides]), offset)


def why_unshareable(host: Host) -> str | None:
    """Why kernels cannot work in the memory of `host`, if they cannot."""
    if not host.dtype.isnative:
        return "its bytes are not in this machine's order"
    size, flags = host.itemsize, host.flags
    odd = not flags.forc and any([s % size for n, s in zip(host.shape, host.strides) if n > 1])
    return "its elements are not aligned" if odd or not flags.aligned else None


def share_host(host: Host, device: Device) -> tuple[Stored, View]:
    """The memory that `host` describes as a flat buffer of `device`, and its view of that."""
    if problem := why_unshareable(host):
        raise ValueError(f"unable to avoid a copy of the array: {problem}. Leave out copy=False")
    layout, size = layout_of(host), host.itemsize
    low, high = span(layout) if host.size else (0, 0)
    buffer = Buffer(device, host, (high - low) * size, host.ctypes.data + low * size, pinned=True)
    return Stored(buffer, whole((high - low,)), checked(host.dtype)), layout._replace(offset=-low)
