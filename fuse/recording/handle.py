"""What an array is: a name for a node that a write rebinds, or a view of another array."""

from math import prod
from typing import Any, NamedTuple, Self

from fuse.base.elements import DType, real_of
from fuse.base.layout import MAX_RANK, Shape, View, as_shape, compose, covers, whole
from fuse.base.primitives import (
    BITCAST,
    ESCAPE,
    IMAG,
    LOAD,
    MAKE_COMPLEX,
    REAL,
    UPDATE,
    VIEW,
    Primitive,
)
from fuse.engine import backlog
from fuse.engine.runtime import compute, stored_copy
from fuse.engine.writes import claim, has_snapshot, write
from fuse.ir.graph import HISTORIES, LOCK, Node, copy_of, load, remember, view_of
from fuse.ir.storage import SHARED_READERS, Stored
from fuse.recording import recorder


class Lens(NamedTuple):
    """A view of each element: its real or imaginary part, or its bits as another type."""

    op: Primitive
    dtype: DType


class Link(NamedTuple):
    """A view holds no node, so it sees its base's writes and keeps no old data alive."""

    base: "Handle"
    view: View
    writeable: bool = True
    lenses: tuple[Lens, ...] = ()


class Handle:
    """Either `_node` is the value, or `_link` is a Link or the Stored of a shared buffer.

    A 0-d array is always a view. A 0-d handle with a node is a value, like a NumPy scalar.
    """

    __slots__ = ("__weakref__", "_link", "_node")

    _node: Node | None
    _link: Link | Stored | None

    @classmethod
    def _new(cls, node: Node | None, link: Link | Stored | None = None) -> Self:
        handle = object.__new__(cls)
        handle._node, handle._link = node, link
        return handle

    @classmethod
    def _array(cls, node: Node) -> Self:
        """An array of its own with this value; never a scalar."""
        handle = cls._new(independent(node))
        return handle if node.shape else handle._view(whole(()))

    @property
    def shape(self) -> Shape:
        node = self._node
        return self._layout().shape if node is None else node.shape

    @property
    def dtype(self) -> DType:
        if self._node is not None:
            return self._node.dtype
        link = self._link
        if isinstance(link, Link):
            return link.lenses[-1].dtype if link.lenses else link.base.dtype
        dtype: DType = self._source().dtype
        return dtype

    def _source(self) -> Any:
        """The base's node, or the Stored of its shared buffer."""
        link = self._link
        return link.base._source() if isinstance(link, Link) else self._node or link

    def _layout(self) -> View:
        """This array as a view of its base."""
        node, link = self._node, self._link
        return whole(node.shape) if node else link.view  # type: ignore[union-attr]

    def _linked(self) -> Link:
        link = self._link
        return link if isinstance(link, Link) else Link(self, self._layout())

    def _view(self, view: View, writeable: bool = True, lens: Lens | None = None) -> Self:
        """Another view of the same base."""
        if len(view.shape) > MAX_RANK:
            as_shape(view.shape)  # which refuses it
        link = self._link
        if not isinstance(link, Link):
            return self._new(None, Link(self, view, writeable, (lens,) if lens else ()))
        lenses = (*link.lenses, lens) if lens else link.lenses
        return self._new(None, Link(link.base, view, writeable and link.writeable, lenses))

    def _read(self) -> Node:
        node, link = self._node, self._link
        if node is not None:
            return node
        if not isinstance(link, Link):
            assert link is not None
            return load(link)
        node = view_of(link.base._read(), link.view)
        for lens in link.lenses:
            node = recorder.inner(recorder.elementwise(lens.op, (node,), lens.dtype))
        return node

    def _write(self, value: Any) -> None:
        """Assign a node or NumPy scalar of this array's type."""
        base, view, writeable, lenses = self._linked()
        if not writeable:
            raise ValueError("assignment destination is read-only")
        if type(value) is Node:
            if value.device is not self._device:
                recorder.device_of([self._read(), value])
            value = recorder.fitted(value, view.shape)
        if lenses:
            outer = self._new(None, Link(base, view, lenses=lenses[:-1]))
            outer._write(_behind(lenses[-1], outer, value))
        elif 0 not in view.shape:
            with LOCK:
                base._replace(view, value)

    @property
    def _device(self) -> Any:
        source = self._source()
        return source.device if type(source) is Node else source.buffer.device

    def _replace(self, view: View, value: Any) -> None:
        shape = self.shape
        if self._node is not None and covers(view, prod(shape)):
            if type(value) is not Node:
                self._node = recorder.full(value, shape, self._device)
                return
            if value.shape != view.shape:
                value = copy_of(value, view.shape)
            self._node = independent(recorder.reshape(value, shape))
            return
        old = self._node if HISTORIES else None
        home = self._home()
        if moved := write(home, view, value, self._node):
            self._node = load(moved)
        if old and self._node:
            remember(self._node, UPDATE, (old, value), view)
        elif HISTORIES and type(value) is Node:
            remember(copy_of(value), ESCAPE, (value,), "a write to shared memory")

    def _home(self) -> Stored:
        """This base's storage, in C order."""
        if self._node is None:
            assert isinstance(self._link, Stored)
            return self._link
        compute([self._node])
        stored: Stored = self._node.data
        buffer = stored.buffer
        if buffer.shared or not covers(stored.view, buffer.nbytes // stored.dtype.itemsize):
            stored = stored_copy(self._node)
        # A new node: if anything still holds the old one, that is one more reader.
        self._node = load(stored.part(stored.view))
        return stored

    def _claim(self) -> Stored:
        """This array's own memory, for something else to write to at once. Needs the lock."""
        base, view, *_ = self._linked()
        home = base._home()
        if moved := claim(home, view, base._node):
            home, base._node = moved, load(moved)
        return home.part(view)

    def _share(self) -> Stored:
        """Let another library see the base's memory. Writes happen in place from now on."""
        base = self._linked().base
        with LOCK:
            home = base._home()
            if base._node is not None:
                if has_snapshot(home) or len(home.buffer.live_readers()) > 1:
                    home = stored_copy(base._node)
                home.buffer.raise_faults()
                home.buffer.readers = SHARED_READERS
                base._link, base._node = home, None
        return home

    def _reshaped(self, shape: Shape) -> View | None:
        return compose(whole(shape), self._layout())


def independent(node: Node) -> Node:
    """`node`, fit to be an array's own: not tied to shared memory or to part of a buffer."""
    if node.op is not LOAD and node.op is not VIEW:
        return node
    with LOCK:
        if node.op is VIEW:
            backlog.note(node, node.args[0].nbytes)
        if node.op is not LOAD:
            return node
        buffer = node.data.buffer
        if buffer.shared:
            return load(stored_copy(node))
        if not covers(node.data.view, buffer.nbytes // node.dtype.itemsize):
            node = copy_of(node)
            backlog.note(node, buffer.nbytes)
        return node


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
