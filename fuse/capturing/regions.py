"""The arrays that a call reaches, as regions of memory that its launches read and write.

Arrays that overlap share a region, so that a write to one shows in the others. While the function
is recorded, each array is a view of its region's cell on the stand-in device.
"""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from ctypes import addressof, c_char
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from fuse.base.backend import Device
from fuse.base.elements import Host
from fuse.base.layout import View, covers, span, whole
from fuse.base.placement import get_device
from fuse.capturing.stand_in import Tape, stand_in_for
from fuse.frontend.arrays import Array
from fuse.ir.graph import Node, load
from fuse.ir.storage import Buffer, Stored
from fuse.recording.cell import Cell
from fuse.recording.handle import Link

_byte_of: Any = c_char.from_buffer
_CPU = get_device("cpu")


def layout(array: Any) -> tuple[Any, ...]:
    """All that a recording depends on, of a fuse array or a NumPy array."""
    cell = None if type(array) is np.ndarray else array._cell
    if cell is None:
        host = array if type(array) is np.ndarray else array._host
        return host.shape, host.strides, host.dtype, host.flags.writeable, _CPU, (), False
    _, (shape, strides, _), writeable, lenses = array._linked()
    strides = _in_bytes(strides, cell.dtype.itemsize)
    return shape, strides, cell.dtype, writeable, cell.device, lenses, not shape and array._is_value


@lru_cache(maxsize=1024)
def _in_bytes(strides: tuple[int, ...], size: int) -> tuple[int, ...]:
    return tuple([stride * size for stride in strides])


def host_address(host: Host) -> int:
    try:  # a quarter of the time that `ctypes.data` takes
        return addressof(_byte_of(host))
    except (TypeError, ValueError, BufferError):  # it is read-only, or not in C order
        return host.ctypes.data


def address_of(array: Array) -> int:
    """Of the first element. A pending array is evaluated."""
    cell = array._cell
    if cell is None:
        return host_address(array._host)
    return cell.home().pointer + array._linked().view.offset * cell.dtype.itemsize


class Member(NamedTuple):
    thing: int
    array: Array
    link: Link  # its own
    low: int  # in bytes, in some space that those which may overlap have in common
    high: int
    first: int


def _located(thing: int, array: Array) -> tuple[Any, Member]:
    link = array._linked()
    cell, size = link.cell, link.cell.dtype.itemsize
    low, high = span(link.view) if array.size else (0, 0)
    # Only memory that cannot move can be reached through another cell.
    start = cell.stored.pointer if cell.is_fixed() and cell.stored else 0
    space = (cell.device, cell.dtype, start % size) if start else cell
    ends = [start + size * each for each in (low, high, link.view.offset)]
    return space, Member(thing, array, link, *ends)


class Region:
    def __init__(self, members: list[Member], tape: Tape) -> None:
        self.members = members
        self.low = members[0].low
        self.nbytes = max([member.high for member in members]) - self.low
        cell, view, _, _ = members[0].link
        size = self.nbytes // cell.dtype.itemsize
        is_whole = len(members) == 1 and covers(view._replace(offset=0), size)
        self.memory = tape.allocate(self.nbytes)
        self.memory.is_input = True
        buffer = Buffer(stand_in_for(cell.device), self.memory, self.nbytes, self.memory.pointer)
        self.stored = Stored(buffer, whole(view.shape if is_whole else (size,)), cell.dtype)
        self.cell = Cell(first := load(self.stored))
        self.cell.home()
        self._first = ref(first)  # weakly, or each write would have to save its value

    def view(self, member: Member) -> View:
        size = self.cell.dtype.itemsize
        return member.link.view._replace(offset=(member.first - self.low) // size)

    def stand_in(self, member: Member) -> Link | None:
        """None stands for all of the cell."""
        link = member.link._replace(cell=self.cell, view=self.view(member))
        is_whole = link == Link(self.cell, whole(self.cell.shape))
        return None if is_whole and (link.view.shape or member.array._is_value) else link

    def can_do_with(self, things: Container[int]) -> bool:
        """Whether the members among `things` are all, or none, or one of them spans the region."""
        sizes = [member.high - member.low for member in self.members if member.thing in things]
        return len(sizes) in (0, len(self.members)) or self.nbytes in sizes

    def keep_only(self, things: Container[int]) -> None:
        self.members = [member for member in self.members if member.thing in things]

    def new_value(self) -> Node | None:
        """What is yet to be written to the region's own memory."""
        node, stored = self.cell.node, self.cell.stored
        if (node is not None and node is self._first()) or not self.nbytes:
            return None
        if node is None and stored is not None and stored.buffer is self.stored.buffer:
            return None
        return self.cell.read(whole(self.cell.shape))

    def write(self, value: Node) -> None:
        """Write as to another library's memory: in place, and sparing all that still reads it."""
        if value.data.buffer is self.stored.buffer and value.data.is_whole():
            return  # it was computed in place
        self.stored.buffer.pinned = self.stored.buffer.lent = True
        self.cell.settle_in(self.stored)
        self.cell.write(whole(self.cell.shape), value)


def regions_of(arrays: dict[int, Array], tape: Tape) -> list[Region]:
    """`arrays` are by the number of their thing."""
    spaces: dict[Any, list[Member]] = {}
    for thing, array in arrays.items():
        space, member = _located(thing, array)
        spaces.setdefault(space if array.size else thing, []).append(member)
    groups: list[list[Member]] = []
    for members in spaces.values():
        end = None
        for member in sorted(members, key=lambda member: member.low):
            if end is None or member.low >= end:
                groups.append([])
            groups[-1].append(member)
            end = max(end or 0, member.high)
    return [Region(group, tape) for group in groups]


@contextmanager
def standing_in(regions: Sequence[Region]) -> Iterator[list[int]]:
    """Turn the arrays themselves into stand-ins, since anything may hold them.

    The list gets the things whose shape, type or flags were changed meanwhile.
    """
    saved = []
    reshaped: list[int] = []
    try:
        for region in regions:
            for member in region.members:
                array, link = member.array, region.stand_in(member)
                host = array._host if array._cell is None else None  # else it is only a short cut
                own = host, array._cell, array._link, array._parent, array._entry
                saved.append((member, own, (region.cell, link)))
                array._cell, array._link = region.cell, link
                array._host = array._parent = array._entry = None
        yield reshaped
    finally:
        for member, own, given in saved:
            array = member.array
            if (array._cell, array._link) != given:
                reshaped.append(member.thing)
            array._host, array._cell, array._link, array._parent, array._entry = own


def as_input(value: Any, device: Device) -> Array:
    """A NumPy array is shared with the CPU, and copied to a GPU."""
    if type(value) is Array:
        return value
    array: Array = Array._wrapping(value) if device is _CPU else Array._placed(value, device)
    return array
