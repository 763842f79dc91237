"""Evaluated data: buffers on a device, and the strided parts of them that nodes stand for."""

from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np

from fuse.base.backend import Device
from fuse.base.elements import INT32, NARROW, DType, Host
from fuse.base.layout import View, span, whole
from fuse.base.primitives import LOAD, Fault

if TYPE_CHECKING:
    from fuse.ir.graph import Node

# Up to here NumPy's allocator is quicker than the pool, and touches no fresh pages.
SMALL_BYTES = 1 << 16


class Buffer:
    """Memory on a device, kept alive by `owner`."""

    __slots__ = (
        "_bytes",
        "_pointer",
        "device",
        "flags",
        "frozen",
        "gathered",
        "nbytes",
        "owner",
        "readers",
    )

    def __init__(self, device: Device, owner: Any, nbytes: int, pointer: int = 0) -> None:
        """With no `pointer`, `owner` is a C-contiguous NumPy array."""
        self.device = device
        self.owner = owner
        self.nbytes = nbytes
        self._pointer = pointer
        self._bytes: Host | None = None if pointer else owner
        self.readers: list[ref[Node]] = []  # the nodes that a write here could change
        self.frozen: ref[Host] | None = None  # the base of every snapshot
        self.flags: tuple[Flag, ...] = ()
        self.gathered = False  # it was computed with a gather; see `assembly`

    @property
    def pointer(self) -> int:
        if not self._pointer:
            self._pointer = self.owner.__array_interface__["data"][0]
        return self._pointer

    @property
    def shared(self) -> bool:
        """Whether another library sees this memory too."""
        return self.readers is SHARED_READERS

    def host_memory(self) -> Host:
        if self._bytes is None:
            self._bytes = np.asarray(_Exposed(self, read_only=False))
        return self._bytes

    def frozen_memory(self) -> Host:
        """The memory, read-only. While this lives, writes go to a copy of the buffer."""
        frozen = self.frozen() if self.frozen else None
        if frozen is None:
            if self._bytes is None:
                frozen = np.asarray(_Exposed(self, read_only=True))
            else:
                frozen = np.frombuffer(self._bytes.data.toreadonly(), np.uint8)
            self.frozen = ref(frozen)
        return frozen

    def add_reader(self, node: "Node") -> None:
        count = len(self.readers)
        if count >= 64 and not count & (count - 1):
            self.live_readers()
        self.readers.append(ref(node))

    def live_readers(self) -> "list[Node]":
        # A reader that was given a copy of its own has left.
        nodes = [node for reader in self.readers if (node := reader()) and node.op is LOAD]
        nodes = [node for node in nodes if node.data.buffer.readers is self.readers]
        self.readers[:] = map(ref, nodes)
        return nodes

    def unsettled_flags(self) -> "tuple[Flag, ...]":
        """The flags to pass on to results. They are read now if that is cheap, or they pile up."""
        if self.device.name == "cpu" or len(self.flags) > 32:
            self.flags = tuple(flag for flag in self.flags if flag.is_set())[:1]
        return self.flags

    def raise_faults(self) -> None:
        for flag in self.flags:
            if flag.is_set():
                raise flag.fault.kind(flag.fault.message)
        self.flags = ()


class _Exposed:
    """A buffer's bytes as NumPy takes them. Holding the buffer itself would make a cycle."""

    __slots__ = ("__array_interface__", "owner")

    def __init__(self, buffer: Buffer, read_only: bool) -> None:
        self.owner = buffer.owner
        self.__array_interface__ = {
            "shape": (buffer.nbytes,),
            "typestr": "|u1",
            "data": (buffer._pointer, read_only),
            "version": 3,
        }


# Shared buffers may alias each other, so they have one list between them.
SHARED_READERS: "list[ref[Node]]" = []


class Flag:
    """Whether a check failed. On a GPU the answer is fetched only when a result is read."""

    def __init__(self, fault: Fault, is_set: Callable[[], bool]) -> None:
        self.fault = fault
        self.is_set = is_set


class Stored:
    """A view of a buffer."""

    __slots__ = ("_host", "buffer", "dtype", "origin", "sites", "view")

    def __init__(self, buffer: Buffer, view: View, dtype: DType, host: Host | None = None) -> None:
        self.buffer = buffer
        self.view = view
        self.dtype = dtype
        self._host = host
        self.origin: Any = None  # the Program that computed it
        self.sites: tuple[object, ...] = ()  # where its loop was cut; see `bounds`

    @property
    def pointer(self) -> int:
        buffer = self.buffer
        return (buffer._pointer or buffer.pointer) + self.view.offset * self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return prod(self.view.shape) * self.dtype.itemsize

    @property
    def host(self) -> Host:
        """The data in place, on the CPU."""
        if self._host is None:
            self._host = strided(self.buffer.host_memory(), self.view, self.dtype)
        return self._host

    def part(self, view: View) -> "Stored":
        return Stored(self.buffer, view, self.dtype)

    def addresses(self) -> tuple[int, int]:
        low, high = span(self.view)
        start, size = self.buffer.pointer, self.dtype.itemsize
        return start + low * size, start + high * size


def strided(memory: Host, view: View, dtype: DType) -> Host:
    shape, strides, offset = view
    if 0 in shape:
        return np.empty(shape, dtype)
    if view is whole(shape):
        return np.ndarray(shape, dtype, memory)
    size = dtype.itemsize
    return np.ndarray(shape, dtype, memory, offset * size, [stride * size for stride in strides])


def allocate(device: Device, shape: tuple[int, ...], dtype: DType) -> Stored:
    nbytes = prod(shape) * dtype.itemsize
    memory = device.allocate(nbytes or 1)
    return Stored(Buffer(device, memory, nbytes, memory.pointer), whole(shape), dtype)


def adopt(device: Device, host: Host) -> Stored:
    """Take over a C-contiguous NumPy array that nothing else refers to."""
    # NumPy exports no buffer of a narrow float.
    owner = host.view(f"u{host.itemsize}") if host.dtype in NARROW else host
    return Stored(Buffer(device, owner, host.nbytes), whole(host.shape), host.dtype, host)


def upload(device: Device, host: Host, dtype: DType) -> Stored:
    """Copy a NumPy array of any layout to `device`."""
    if device.name == "cpu" and host.nbytes <= SMALL_BYTES:
        return adopt(device, np.array(host, dtype, order="C"))
    stored = allocate(device, host.shape, dtype)
    if device.name == "cpu":
        np.copyto(stored.host, host, casting="unsafe")
    elif host.size:
        device.upload(stored.pointer, np.ascontiguousarray(host, dtype))
    return stored


def download(stored: Stored) -> Host:
    """Copy a contiguous view from a GPU."""
    host = np.empty(stored.view.shape, stored.dtype)
    if host.size:
        stored.buffer.device.download(host, stored.pointer)
    return host


def new_flag(device: Device, fault: Fault) -> tuple[Flag, int]:
    """A clear flag, and the address at which a kernel sets it."""
    word = upload(device, np.zeros(1, INT32), INT32)
    if device.name == "cpu":
        return Flag(fault, lambda: bool(word.host[0])), word.pointer
    return Flag(fault, lambda: bool(download(word)[0])), word.pointer
