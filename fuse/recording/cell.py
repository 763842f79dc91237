# cython: annotation_typing=False, auto_pickle=False
"""What an array and its views have in common: a value that writes replace, and maybe a home."""

from collections.abc import Sequence
from typing import Any
from weakref import ref

from fuse.base.definitions import DefinedOp
from fuse.base.errors import GradientError
from fuse.base.layout import View, covers, permute, whole
from fuse.base.orders import order_of
from fuse.base.primitives import COPY, LOAD, UPDATE
from fuse.base.settings import current
from fuse.engine.costs import KERNEL_WORK
from fuse.engine.paths import write_may_wait
from fuse.engine.runtime import bound_memory, bound_work, compute, snapshot, stored_copy
from fuse.engine.writes import claim, claim_part, run_update
from fuse.ir.graph import (
    LOCK,
    MAY_FAIL,
    Node,
    copy_of,
    histories,
    load,
    may_fail,
    new_node,
    reachable,
    view_of,
)
from fuse.ir.storage import Stored
from fuse.recording import guards

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython

if not cython.compiled:
    from _thread import get_ident

    from fuse.base.fields import prod

MAX_VIEWS = 64
WRITE_LOSES_GRADIENT = (
    "cannot differentiate through a write to shared memory, or to a small array that was made "
    "outside the function: write to a copy"
)


def check_now(values: list[Any]) -> None:
    """Wait for a GPU's checks on what will go where another library would read it unawares."""
    if nodes := [value for value in values if may_fail(value)]:
        compute(nodes)
        for node in nodes:
            node.data.buffer.raise_faults()
            node.marks = node.marks - {MAY_FAIL} or None


def _may_raise(value: Any) -> bool:
    """If a write of this waited, a failed check or a fault in the user's C would surface late."""
    if may_fail(value) or not DefinedOp.any_exists or type(value) is not Node:
        return may_fail(value)
    return any([isinstance(node.op, DefinedOp) for node in reachable([value])])


@cython.no_gc
@cython.freelist(64)
@cython.cclass
class Cell:
    """The elements of one array, in the order of their memory.

    Its value is `node`, or else what is in `stored`. That is its home: a whole buffer that no other
    array writes to. Views count in C order over the cell, so they need no home and survive a move.
    All but `node` needs the lock.
    """

    __slots__ = (
        "__weakref__",
        "_layout",
        "alone",
        "device",
        "dtype",
        "node",
        "shape",
        "stored",
        "thread",
        "views",
    )

    def __init__(self, node: Node) -> None:
        self._start(node)

    def _start(self, node: Node) -> None:
        self.shape = node.shape
        self.dtype = node.dtype
        self.device = node.device
        self.stored: Stored | None = None
        self._layout: View | None = None
        self.alone = False  # no load reads the home, so that NumPy may write straight to it
        self.views: list[ref[Any]] | None = None  # the arrays whose `_host` is only a short cut
        self.thread = get_ident()
        self.node: Node | None = None
        self.hold(node)

    def layout(self) -> View:
        """All of it."""
        if self._layout is None:
            self._layout = whole(self.shape)
        return self._layout

    def hold(self, node: Node) -> None:
        if node.op is LOAD and not node.data.is_whole():
            node = copy_of(node)  # so that the policy sees work that keeps a buffer alive
        node.add_user(ref(self))
        self.node = node
        if node.time - node.oldest > KERNEL_WORK:
            bound_work(node)

    def value(self) -> Node | None:
        """`node`, for a caller without the lock to record with."""
        node = self.node
        if node is not None and self.thread != get_ident():
            node.is_shared = True
        return node

    def read(self, view: View) -> Node:
        with LOCK:
            node, stored = self.node, self.stored
            if node is None:
                assert stored is not None
                if stored.buffer.in_reach:
                    return load(snapshot(stored.part(view)))
                self.alone = False
                self.hold(node := load(stored))
            node.is_shared = node.is_shared or self.thread != get_ident()
            return view_of(node, view)

    def is_fixed(self) -> bool:
        """Whether something has the home's address: another library, or a small view."""
        if self.stored is None:
            return False
        with LOCK:
            self._forget_views()  # those short cuts can be made again
            return self.stored is not None and self.stored.buffer.fixed

    def is_pending(self) -> bool:
        return self.node is not None and self.node.op is not LOAD

    def is_read(self) -> bool:
        """Whether pending work, or another array, still needs the value that is in memory."""
        node = self.node
        stored = self.stored if node is None or node.op is not LOAD else node.data
        if self.alone or stored is None:
            return False
        readers: list[Any] = stored.buffer.live_readers()
        return any([len(reader.live_users()) > 1 or reader is not node for reader in readers])

    def is_in_reach(self) -> bool:
        stored = self.stored
        return stored is not None and stored.buffer.in_reach

    def replace(self, value: Node) -> bool:
        """A short cut to `write`, for a value of the cell's own shape. False if it is fixed."""
        with LOCK:
            if self.is_fixed():
                return False
            self._take(value if value.marks is None else self._guarded(self.layout(), value))
        return True

    def write(self, view: View, value: Any) -> None:
        """Assign a node or NumPy scalar, of the cell's type, that broadcasts to `view`."""
        with LOCK:
            if self.is_fixed():
                if histories(value):
                    raise GradientError(WRITE_LOSES_GRADIENT)
                check_now([value])
            elif self._recorded(view, value := self._guarded(view, value)):
                return
            self._update(view, value)
            bound_memory()

    def _recorded(self, view: View, value: Any) -> bool:
        """Leave a write pending, if it may be."""
        if prod(view[0]) == prod(self.shape) and self._replaced(view, value):
            return True
        if not self.may_wait(view) or _may_raise(value):
            return False
        args, flags = (self.node or self.read(self.layout()), value), current().flags
        self._take(new_node(UPDATE, args, self.shape, self.dtype, self.device, view, flags))
        return True

    def failure(self, values: list[Any], beside: Sequence[Node] = ()) -> Node | None:
        """Whether a GPU must skip a write here that depends on `values`; None if it never need."""
        if not any([may_fail(value) for value in values]):
            return None
        return guards.failure(values, self.node or self.read(self.layout()), beside)

    def _guarded(self, view: View, value: Any) -> Any:
        if not may_fail(value):
            return value
        if prod(view[0]) < prod(self.shape) and self.is_pending():
            self._evaluated()  # as it is about to be, so that the guard reads just the part
        failed = self.failure([value])
        return value if failed is None else guards.guarded(failed, self.read(view), value)

    def _replaced(self, view: View, value: Any) -> bool:
        """Take `value` for the whole cell, with no work done, if `view` is all of it."""
        order = order_of(view.shape, view.strides)
        if not covers(permute(view, order) if order else view, prod(self.shape)):
            return False
        if type(value) is Node:
            value = value if value.shape == view.shape else copy_of(value, view.shape)
            value = view_of(value, permute(whole(view.shape), order)) if order else value
            value = view_of(value, self.layout())
        else:
            value = Node(COPY, (value,), self.shape, self.dtype, self.device)
        self._take(value)
        return True

    def may_wait(self, view: View) -> bool:
        """Whether a write to this part is left pending, if nothing has the array's address."""
        return write_may_wait(self.node, view, self.shape, self.device)

    def _take(self, value: Node) -> None:
        old = self.node
        if old is not None and self.thread == get_ident():
            old.is_given_up = True
        elif old is not None:
            old.is_shared = True
        self.alone, self.node, self.stored = False, value, None
        self.hold(value)

    def _update(self, view: View, value: Any) -> None:
        traced = bool(histories(self.node) or histories(value))
        if self.node is not None and self.node.op is COPY and 2 * prod(view.shape) > self.node.size:
            # Not the system's zeros, whose first touch costs more than filling pooled memory.
            self.hold(copy_of(self.node))
        if self.stored is None and self._evaluated().buffer.kept_by() is None and not traced:
            self.home()
        old, own = self.node, self.stored is not None and not traced
        if own or old is None:
            assert self.stored is not None
            # A load that nothing else has. If the last one is still in use, it is one more reader.
            old, self.node = load(self.stored), None
        self.alone = False
        update = Node(UPDATE, (old, value), self.shape, self.dtype, self.device, view)
        run_update(update, own)
        self._move_to(update.data)
        self.node = None
        if traced:
            self.hold(update)

    def _evaluated(self) -> Stored:
        """The value in a whole buffer, which may be the home of another array."""
        node = self.node
        assert node is not None
        if node.op is not LOAD:
            compute([node])
        if not node.data.is_whole():
            copy = copy_of(node)
            compute([copy])
            self.hold(node := copy)
        stored: Stored = node.data
        return stored

    def home(self) -> Stored:
        """Evaluate, and make sure of a home."""
        if self.stored is None:
            stored = self._evaluated()
            if stored.buffer.kept_by() or stored.buffer.pinned:
                origin, stored = stored.origin, stored_copy(load(stored))
                stored.origin = origin
                self._move_to(stored)
                self.node = None
            else:
                self._move_to(stored)
        assert self.stored is not None
        return self.stored

    def claim(self) -> Stored:
        """The home, which nothing else reads, for NumPy or a kernel to write to at once."""
        home = self.home()
        if not self.alone:
            self.node = None
            if home.buffer.live_readers():
                self._forget_views()
                self._move_to(home := claim(home))
            self.alone = True
        return home

    def claim_part(self, view: View) -> Stored:
        """Likewise for a part, so that only what reads that part is copied."""
        if prod(view.shape) == prod(self.shape):
            return self.claim().part(view)
        home = self.home()
        self.node = None
        return claim_part(home.part(view))

    def settle_in(self, stored: Stored) -> None:
        """Make a new cell's home of memory that belongs to another library."""
        self._move_to(stored)
        self.node = None

    def _move_to(self, stored: Stored) -> None:
        if self.stored is None or stored.buffer is not self.stored.buffer:
            stored.buffer.keeper = ref(self)
        self.stored = stored

    def note_view(self, array: Any) -> None:
        if self.views is None or len(self.views) >= MAX_VIEWS:
            self._forget_views()
            self.views = []
        self.views.append(ref(array))

    def expose_views(self) -> None:
        """Another library has kept one of the small views that NumPy made."""
        with LOCK:
            self._forget_views()
            self.claim().buffer.expose_wrapped()

    def _forget_views(self) -> None:
        views, self.views = self.views, None
        for each in views or ():
            if (array := each()) is not None:
                array._host = None


def new_cell(node: Node) -> Cell:
    """The same as `Cell(node)`, and quicker from compiled code."""
    cell: Cell = Cell.__new__(Cell)
    cell._start(node)
    return cell
