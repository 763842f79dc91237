# cython: annotation_typing=False, auto_pickle=False
"""What an array is. There are two kinds.

A *host* array is a thin wrapper of a NumPy array, `_host`, which anything may reach. Small arrays
and shared ones are of this kind. An expression that is recorded gets a copy of it.

Any other is a view of a `Cell`, whose value may be pending, and whose memory fuse may replace.
While that value is stored on the CPU, such an array may have a `_host` too, as a short cut. The
small views that NumPy makes of that keep the cell in its memory for as long as they live.
"""

from typing import Any, NamedTuple, Self
from weakref import ref

import numpy as np

from fuse.base.backend import Device
from fuse.base.callers import user_line
from fuse.base.elements import NARROW, DType, Host, real_of
from fuse.base.errors import GradientError
from fuse.base.layout import MAX_RANK, Shape, View, as_shape, compose, permute, whole
from fuse.base.orders import Order, inverse, order_of
from fuse.base.placement import get_device
from fuse.base.primitives import BITCAST, COPY, IMAG, LOAD, MAKE_COMPLEX, REAL, Primitive
from fuse.engine.policy import is_inflated
from fuse.engine.runtime import bound_memory, compute, to_host
from fuse.ir.graph import LOCK, SEEN, Node, behind_views, histories, load, view_of
from fuse.ir.storage import LARGE_BYTES
from fuse.recording import recorder
from fuse.recording.cell import Cell, new_cell
from fuse.recording.journal import unexplained
from fuse.recording.transfer import from_host, layout_of, share_host

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython

if not cython.compiled:
    from fuse.base.fields import prod
    from fuse.ir.storage import strided

_new_tuple = tuple.__new__  # a third of the time that Link() takes


class Lens(NamedTuple):
    """A view of each element: its real or imaginary part, or its bits as another type."""

    op: Primitive
    dtype: DType


class Link(NamedTuple):
    """How an array sees its cell."""

    cell: Cell
    view: View
    writeable: bool = True
    lenses: tuple[Lens, ...] = ()


@cython.no_gc
@cython.cclass
class Handle:
    """With a cell and no `_link`, an array is all of that cell, in C order.

    The exception has a `_parent`: it is a view that NumPy made of the parent's `_host`, and its
    link is worked out when it is needed. A 0-d handle with a cell, and no link or parent, is a
    *value*: it stands for a NumPy scalar, on a GPU or under `grad`.
    """

    __slots__ = ("__weakref__", "_cell", "_entry", "_host", "_link", "_parent")

    _host: Any
    _cell: Cell | None
    _link: Link | None
    _parent: Any  # the array that this is a view of
    _entry: Any  # in the journal

    @classmethod
    def _new(cls, node: Node) -> Self:
        """An array with this value, in C order; a 0-d one is a value."""
        handle: Self = make(cls, None, new_cell(node), None)
        return handle

    @classmethod
    def _array(cls, node: Node, order: Order = None) -> Self:
        """An array with this value, whose axes lie in memory in `order`; never a value."""
        view = whole(node.shape)
        if order:
            node = view_of(node, permute(view, order))
            view = permute(whole(node.shape), inverse(order))
        handle = cls._new(node)
        if order or not node.shape:
            assert handle._cell is not None
            handle._link = Link(handle._cell, view)
        return handle

    @classmethod
    def _sharing(cls, host: Host, device: Device, lent: bool = False) -> Self:
        """An array in the memory that `host` describes, which is `device`'s."""
        link = _link_to(host, device)  # which checks that kernels can use it
        if device.name == "cpu" and not lent and host.dtype not in NARROW:
            handle: Self = make(cls, host, None, None)
        else:
            assert link.cell.stored is not None
            link.cell.stored.buffer.lent = lent
            handle = make(cls, None, link.cell, None)
            handle._link = link
        return handle

    # Higher layers provide these.

    @classmethod
    def _stacked(cls, nested: Any) -> Self:
        """One array from lists and tuples with arrays in them."""
        raise NotImplementedError

    @classmethod
    def _adopted(cls, host: Host) -> Self:
        """An array that takes over a new NumPy array."""
        raise NotImplementedError

    def _get(self, key: Any) -> Any:
        """Indexing, by any key."""
        raise NotImplementedError

    def _set(self, key: Any, value: Any) -> None:
        raise NotImplementedError

    @property
    def shape(self) -> Shape:
        host, cell = self._host, self._cell
        if host is not None or cell is None:
            shape: Shape = host.shape
            return shape
        return cell.shape if self._link is None else self._link[1][0]

    @property
    def dtype(self) -> DType:
        host, link, cell = self._host, self._link, self._cell
        if cell is None:
            dtype: DType = host.dtype
            return dtype
        return link[3][-1].dtype if link is not None and link[3] else cell.dtype

    @property
    def ndim(self) -> int:
        host = self._host
        return len(self.shape) if host is None else host.ndim

    @property
    def size(self) -> int:
        host = self._host
        return prod(self.shape) if host is None else host.size

    @property
    def _device(self) -> Device:
        cell = self._cell
        return get_device("cpu") if cell is None else cell.device

    @property
    def _is_value(self) -> bool:
        """Whether NumPy would have had a scalar here."""
        return self._is_whole() and not self._cell.shape  # type: ignore[union-attr]

    @property
    def _is_traced(self) -> bool:
        """Whether a gradient that is being taken depends on it."""
        node: Node | None = None if self._cell is None else self._cell.node
        return node is not None and node.marks is not None and bool(histories(node))

    def _is_whole(self) -> bool:
        return self._link is None and self._parent is None and self._cell is not None

    def _is_shared(self) -> bool:
        """Whether another library could write to it at any moment."""
        return self._cell is None or self._cell.is_in_reach()

    def _is_fixed(self) -> bool:
        """Whether anything could write to it without taking the lock."""
        return self._cell is None or self._cell.is_fixed()

    def _linked(self) -> Link:
        link, cell = self._link, self._cell
        if link is not None:
            return link
        if cell is None:
            return _link_to(self._host, self._device)
        if self._parent is None:
            return _new_tuple(Link, (cell, cell.layout(), True, ()))
        with LOCK:
            if self._link is None:
                host = self._host
                assert cell.stored is not None
                offset = (
                    host.__array_interface__["data"][0] - cell.stored.pointer
                ) // host.itemsize
                view = layout_of(host, offset if host.size else 0)
                self._link = Link(cell, view, host.flags.writeable)
            return self._link

    def _layout(self) -> View:
        """This array as a view of its cell."""
        cell = self._cell
        return cell.layout() if cell is not None and self._is_whole() else self._linked()[1]

    def _strides(self) -> Shape:
        """In any unit, for comparing them."""
        host = self._host
        return self._layout().strides if host is None else host.strides

    def _order(self) -> Order:
        link = self._link
        if self._is_whole() or (link is not None and _is_descending(link[1][1])):
            return None
        return order_of(self.shape, self._strides())

    def _view(self, view: View, writeable: bool = True, lens: Lens | None = None) -> Self:
        """Another view of the same cell."""
        if len(view[0]) > MAX_RANK:
            as_shape(view.shape)  # which refuses it
        lenses: tuple[Lens, ...] = ()
        cell, allowed = self._cell, True
        if not self._is_whole():
            link = self._linked()
            cell, allowed, lenses = link[0], link[2], link[3]
        handle: Self = make(type(self), None, cell, self if self._parent is None else self._parent)
        fields = cell, view, writeable and allowed, (*lenses, lens) if lens else lenses
        handle._link = _new_tuple(Link, fields)
        return handle

    def _reshaped(self, shape: Shape) -> View | None:
        return compose(whole(shape), self._layout())

    def _read(self) -> Node:
        """The value as it is now. No later write changes it."""
        cell = self._cell
        if cell is None:
            return self._copy()
        if self._link is None and self._parent is None and (node := cell.value()) is not None:
            return node
        link = self._linked()
        node = cell.read(link[1])
        for lens in link[3]:
            node = recorder.inner(recorder.elementwise(lens.op, (node,), lens.dtype))
        return node

    def _copy(self) -> Node:
        """A host array as a node. A small one that has not changed gives the same node again."""
        host = self._host
        entry = self._entry = self._entry or unexplained(host)
        node: Node | None = entry.copy and entry.copy()
        if node is not None and node.op is LOAD and node.data.buffer.kept_by() is None:
            copy = node.data.host
            alike = (copy.shape, copy.dtype) == (host.shape, host.dtype)
            if alike and host.nbytes < LARGE_BYTES and copy.tobytes() == host.tobytes():
                return node
        node = from_host(host, self._device)
        entry.copy = ref(node)
        return node

    def _write(self, value: Any) -> None:
        """Assign a node or NumPy scalar of this array's type."""
        link = self._linked()
        cell, view, writeable, lenses = link[0], link[1], link[2], link[3]
        if not writeable:
            raise ValueError("assignment destination is read-only")
        if type(value) is Node:
            if value.device is not cell.device:
                recorder.check_devices(cell.device, value.device)
            if value.shape != view[0]:
                value = recorder.fitted(value, view.shape)
        self._note_write()
        if lenses:
            outer: Handle = make(type(self), None, cell, None)
            outer._link = Link(cell, view, lenses=lenses[:-1])
            with LOCK:  # the other part of each element is read and written back
                outer._write(_behind(lenses[-1], outer, value))
        elif 0 not in view[0]:
            cell.write(view, value)

    def _note_write(self) -> None:
        """The journal no longer tells this array's value."""
        if self._entry is not None:
            self._entry = None
        if self._parent is not None:
            parent: Handle = self._parent
            parent._entry = None

    # Host memory.

    def _memory(self) -> Any:
        """The elements as a NumPy array, to be read now; None if they are not in host memory."""
        cell = self._cell
        if self._host is not None or cell is None:
            return self._host
        if cell.device.name != "cpu" or self.dtype in NARROW or self._is_traced:
            return None
        with LOCK:
            node = cell.node
            if cell.stored is None and node is not None and node.op is not LOAD:
                # Reading parts of a pending array again and again would compute it each time.
                source = behind_views(node)
                trivial = source.op is LOAD or source.op is COPY  # a copy, or a constant
                if not (trivial or source.flags & SEEN) or is_inflated(node):
                    return None
            link = self._linked()
            host = placed(cell.home().buffer.wrap(), link)
            if not cell.shape and self._is_whole():
                return host[()]
            if not link[3]:
                cell.note_view(self)
                self._host = host
        return host

    def _exposed(self) -> Host:
        """The array's own memory on the CPU, for another library to keep, read and write."""
        cell = self._cell
        if cell is None:
            host: Host = self._host
            return host
        self._check_untraced()
        try:  # before the lock is taken, so that other threads can run meanwhile
            if (node := cell.node) is not None and node.op is not LOAD:
                compute([node])
        except MemoryError:
            pass  # as it will be again below
        node = None
        with LOCK:
            try:
                host = placed(cell.claim().buffer.expose(), self._linked())
            except MemoryError:
                if 4 * self.size >= prod(cell.shape):
                    raise
                # Part of an array that cannot be stored, such as a vast range, can still be read.
                host = np.array(to_host(self._read()))
                host.flags.writeable = False
        bound_memory()
        return host

    def _check_untraced(self) -> None:
        if self._is_traced:
            raise GradientError(
                f"{user_line()} takes a value out of fuse under grad, which would lose its "
                "gradient. Keep it a fuse array, or use fuse.stop_gradient(x) for a constant"
            )


def make(cls: Any, host: Any, cell: Cell | None, parent: Any) -> Any:
    handle: Handle = cls.__new__(cls)
    handle._host = host
    if not cython.compiled:  # which starts them so
        handle._cell = handle._parent = handle._link = handle._entry = None
    if cell is not None:
        handle._cell = cell
    if parent is not None:
        handle._parent = parent
    return handle


def _is_descending(strides: Shape) -> bool:
    """A quick way to tell that most views are in C order."""
    previous = 0
    for stride in strides:
        if stride < 0 or 0 < previous < stride:
            return False
        previous = stride or previous
    return True


def placed(memory: Host, link: Link) -> Host:
    """The NumPy array that `link` would be, if its cell were in `memory`."""
    host = strided(memory, link[1], link[0].dtype)
    return host if link[2] and not link[3] else through_lenses(host, link)


def through_lenses(host: Host, link: Link) -> Host:
    for op, dtype in link.lenses:
        host = host.view(dtype) if op is BITCAST else host.real if op is REAL else host.imag
    if not link.writeable:
        host.flags.writeable = False
    return host


def _link_to(host: Host, device: Device) -> Link:
    stored, view = share_host(host, device)
    cell = Cell(load(stored))
    cell.settle_in(stored)
    return Link(cell, view, host.flags.writeable)


def _behind(lens: Lens, outer: Handle, value: Any) -> Any:
    """What `outer` must become for `value` to show through `lens`."""
    if lens.op is BITCAST:
        if type(value) is not Node:
            return value.view(outer.dtype)
        return recorder.elementwise(BITCAST, (value,), outer.dtype)
    other = IMAG if lens.op is REAL else REAL
    kept = recorder.inner(recorder.elementwise(other, (outer._read(),), real_of(outer.dtype)))
    parts = (value, kept) if lens.op is REAL else (kept, value)
    return recorder.elementwise(MAKE_COMPLEX, parts, outer.dtype)
