"""Bringing host data in, by copy or by sharing it."""

import sys
from typing import Any

import numpy as np

import fuse
from fuse.base.backend import Device
from fuse.base.elements import DType, Host, checked
from fuse.base.layout import View, span, whole
from fuse.base.nesting import found
from fuse.ir.graph import Node, load
from fuse.ir.storage import SHARED_READERS, Buffer, Stored, upload
from fuse.recording import recorder


def as_host(value: Any, dtype: DType | None = None, copy: bool | None = None) -> Host:
    """`value` as a NumPy array that kernels can take, copied only if it has to be."""
    masked = sys.modules.get("numpy.ma")
    if masked and found(value, masked.MaskedArray):
        raise TypeError(
            "fuse has no masked arrays, and would ignore the mask: pass a.filled(value) instead"
        )
    host = np.asarray(value, dtype, copy=copy)
    checked(host.dtype)
    return host


def joined(value: Any) -> Any:
    """A list or tuple with arrays in it as one array, so that they keep their gradients."""
    inside = isinstance(value, list | tuple) and found(value, fuse.Array)
    return fuse.asarray(value) if inside else value


def from_host(host: Host, device: Device) -> Node:
    if not host.ndim:
        return recorder.inner(recorder.full(host[()], (), device))
    return load(upload(device, host, checked(host.dtype)))


def share(
    device: Device, owner: Any, pointer: int, layout: View, dtype: DType
) -> tuple[Stored, View]:
    """Another library's memory as a flat buffer, and its array as a view of that."""
    low, high = span(layout) if 0 not in layout.shape else (0, 0)
    start, nbytes = pointer + low * dtype.itemsize, (high - low) * dtype.itemsize
    buffer = Buffer(device, owner, nbytes, start)
    buffer.readers = SHARED_READERS
    return Stored(buffer, whole((high - low,)), dtype), layout._replace(offset=-low)


def share_host(host: Host, device: Device) -> tuple[Stored, View]:
    """The memory that `host` describes, which is `device`'s."""
    size = host.itemsize
    problem = None
    if not host.dtype.isnative:
        problem = "its bytes are not in this machine's order"
    elif not host.flags.aligned or any(s % size for n, s in zip(host.shape, host.strides) if n > 1):
        problem = "its elements are not aligned"
    if problem:
        raise ValueError(f"unable to avoid a copy of the array: {problem}. Leave out copy=False")
    layout = View(host.shape, tuple(stride // size for stride in host.strides))
    return share(device, host, host.ctypes.data, layout, checked(host.dtype))
