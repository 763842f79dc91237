# cython: annotation_typing=False, auto_pickle=False
"""Evaluated data: buffers on a device, and the strided parts of them that nodes stand for."""

from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np

from fuse.base.backend import Device
from fuse.base.elements import NARROW, DType, Host
from fuse.base.layout import View, covers, whole
from fuse.base.primitives import LOAD
from fuse.direct.available import bytes_at, strided_in
from fuse.ir.flags import Flag, joined, raise_faults

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython

if not cython.compiled:
    from fuse.base.fields import address_of, prod

if TYPE_CHECKING:
    from fuse.ir.graph import Node

ndarray = np.ndarray

# Up to here NumPy's allocator is quicker than the pool, and touches no fresh pages.
SMALL_BYTES = 1 << 16


# Smaller buffers are left out of `large_buffers`, and so out of the bound on memory.
LARGE_BYTES = 1 << 17

large_buffers: "set[ref[Buffer]]" = set()
made_bytes = [0]  # of all large buffers so far


class Buffer:
    """Memory on a device, kept alive by `owner`.

    While another library can reach it, no load reads it: its array is read through copies.
    """

    __slots__ = (
        "__weakref__",
        "_bytes",
        "_exposed",
        "_pointer",
        "_viewed",
        "device",
        "flags",
        "keeper",
        "lent",
        "nbytes",
        "owner",
        "pinned",
        "readers",
    )

    def __init__(
        self, device: Device, owner: Any, nbytes: int, pointer: int = 0, pinned: bool = False
    ) -> None:
        """With no `pointer`, `owner` is a C-contiguous NumPy array."""
        self.device = device
        self.owner = owner
        self.nbytes = nbytes
        self._pointer = pointer
        self._bytes: Host | None = None if pointer else owner
        self._exposed: ref[Host] | None = None  # the base of every view that was handed out
        self._viewed: ref[Host] | None = None  # likewise for those that fuse's own arrays wrap
        self.readers: list[ref[Node]] = []  # the nodes that a write here could change
        self.keeper: ref[Any] | None = None  # the cell of the one array that may write here
        self.pinned = pinned  # another library has the address, for good
        self.lent = False  # but is known to leave it alone for now, as during a fused function
        self.flags: tuple[Flag, ...] = ()
        if nbytes >= LARGE_BYTES and not pinned:
            large_buffers.add(ref(self, large_buffers.discard))
            made_bytes[0] += nbytes

    @property
    def pointer(self) -> int:
        if not self._pointer:
            self._pointer = address_of(self.owner)
        return self._pointer

    @property
    def in_reach(self) -> bool:
        """Whether another library could write to this memory at any moment."""
        if self._exposed is not None and self._exposed() is not None:
            return True
        return self.pinned and not self.lent

    @property
    def fixed(self) -> bool:
        """Whether the array in this memory must stay in it."""
        return self.pinned or self.in_reach or bool(self._viewed and self._viewed() is not None)

    def kept_by(self) -> Any:
        """The cell whose home this is, if there is one."""
        cell = None if self.keeper is None else self.keeper()
        home = None if cell is None else cell.stored
        return cell if home is not None and home.buffer is self else None

    def _new_bytes(self) -> Host:
        memory: Host | None = bytes_at(self.pointer, self.nbytes, self.owner)
        return np.asarray(_Bytes(self)) if memory is None else memory

    def host_memory(self) -> Host:
        if self._bytes is None:
            self._bytes = self._new_bytes()
        return self._bytes

    def expose(self) -> Host:
        """The memory, for another library. It is `in_reach` while any view of this lives."""
        exposed = self._exposed() if self._exposed else None
        if exposed is None:
            exposed = self._new_bytes()
            self._exposed = ref(exposed)
        return exposed

    def wrap(self) -> Host:
        """The memory, for fuse's own small views. It is `fixed` while any view of this lives."""
        viewed = self._viewed() if self._viewed else None
        if viewed is None:
            viewed = self._new_bytes()
            self._viewed = ref(viewed)
        return viewed

    def expose_wrapped(self) -> None:
        """Count what `wrap` has given as given by `expose`."""
        if not self.in_reach:
            self._exposed, self._viewed = self._viewed, None

    def add_reader(self, node: "Node") -> None:
        count = len(self.readers)
        if count >= 64 and not count & (count - 1):
            self.live_readers()
        self.readers.append(ref(node))

    def live_readers(self) -> "list[Node]":
        # A reader that was given a copy of its own has left.
        count = len(self.readers)
        nodes = [node for each in self.readers[:count] if (node := each()) and node.op is LOAD]
        nodes = [node for node in nodes if node.data.buffer is self]
        self.readers[:count] = map(ref, nodes)  # another thread may have added one since
        return nodes

    def add_flags(self, flags: tuple[Flag, ...]) -> None:
        """Part of this was written with values that depend on these checks."""
        self.flags = joined(self.device, self.flags + flags)

    def raise_faults(self) -> None:
        """Needs the lock."""
        if self.flags:
            raise_faults(self.device, self.flags)
            self.flags = ()


class _Bytes:
    """A buffer's bytes as NumPy takes them. Holding the buffer itself would make a cycle."""

    __slots__ = ("__array_interface__", "owner")

    def __init__(self, buffer: Buffer) -> None:
        self.owner = buffer.owner
        self.__array_interface__ = {
            "shape": (buffer.nbytes,),
            "typestr": "|u1",
            "data": (buffer.pointer, False),
            "version": 3,
        }


@cython.no_gc
@cython.freelist(64)
@cython.cclass
class Stored:
    """A view of a buffer."""

    __slots__ = ("_host", "buffer", "cut_at", "dtype", "origin", "view")

    def __init__(self, buffer: Buffer, view: View, dtype: DType, host: Host | None = None) -> None:
        self.buffer = buffer
        self.view = view
        self.dtype = dtype
        self._host = host
        self.origin: Any = None  # the Program that computed it
        self.cut_at = ""  # the user's line, if it was computed because the graph had grown too long

    def address(self) -> int:
        buffer, offset = self.buffer, self.view[2]
        start = buffer._pointer or buffer.pointer
        return start + offset * self.dtype.itemsize if offset else start

    @property
    def pointer(self) -> int:
        return self.address()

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

    def is_whole(self) -> bool:
        """Whether this is all of its buffer, in C order."""
        view, size = self.view, self.buffer.nbytes // self.dtype.itemsize
        return view[2] == 0 and covers(view, size)


def strided(memory: Host, view: View, dtype: DType) -> Host:
    shape, strides, offset = view[0], view[1], view[2]
    if 0 in shape:
        return np.empty(shape, dtype)
    if (host := strided_in(memory, view, dtype)) is not None:
        return host  # type: ignore[no-any-return]
    size = dtype.itemsize
    return ndarray(shape, dtype, memory, offset * size, [stride * size for stride in strides])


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
