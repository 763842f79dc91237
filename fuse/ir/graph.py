# cython: annotation_typing=False, auto_pickle=False
"""The recorded graph. A node is a value that never changes; evaluation turns it into a load.

Ownership is explicit. Each node lists, weakly, whatever uses it: other nodes, the cells of arrays,
and the steps that a gradient keeps. Each buffer likewise lists the loads that read it.
"""

import os
import threading
from collections.abc import Container, Iterable
from typing import Any
from weakref import ref

from fuse.base.backend import Device
from fuse.base.elements import DType, category
from fuse.base.layout import Shape, View
from fuse.base.primitives import COPY, LOAD, VIEW, AnyOp
from fuse.base.traversal import post_order
from fuse.ir.storage import Buffer, Stored

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython

if not cython.compiled:
    from fuse.base.fields import prod
    from fuse.base.layout import compose, covers

# Held while nodes are evaluated or buffers written. Recording arithmetic does not need it.
LOCK = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )

# A bit of `flags`, beside those of `settings`: a kernel has computed this node and not stored it.
SEEN = 4

# One of a node's `marks`: it depends on a check that a GPU has yet to report on.
MAY_FAIL = "may fail"
NEVER = 1 << 62

_clock = 0  # the work recorded so far, in additions


@cython.no_gc
@cython.freelist(64)
@cython.cclass
class Node:
    """An operation on nodes and NumPy scalars. `primitives` says what each kind has as `data`."""

    extremes: tuple[int, int] | None  # of a load that has been an index; unset until then

    __slots__ = (
        "__weakref__",
        "args",
        "data",
        "device",
        "dtype",
        "extremes",
        "flags",
        "is_given_up",
        "is_shared",
        "line",
        "mark",
        "marks",
        "oldest",
        "op",
        "place",
        "shape",
        "time",
        "users",
    )

    def __init__(
        self,
        op: AnyOp,
        args: tuple[Any, ...],
        shape: Shape,
        dtype: DType,
        device: Device,
        data: Any = None,
        flags: int = 0,
    ) -> None:
        self._start(op, args, shape, dtype, device, data, flags)

    def _start(
        self,
        op: AnyOp,
        args: tuple[Any, ...],
        shape: Shape,
        dtype: DType,
        device: Device,
        data: Any,
        flags: int,
    ) -> None:
        global _clock
        self.op = op
        self.args = args
        self.shape = shape
        self.dtype = dtype
        self.device = device
        self.data = data
        self.flags = flags
        self.line = ""  # the user's line, set only where a kernel is likely to be cut
        self.users: list[ref[Any]] = []
        self.place = 0  # in the last trace that met it
        self.mark = 0  # of the last search that met it
        self.is_given_up = False  # it was an array's value, until a write replaced it
        self.is_shared = False  # another thread may be about to use it
        # What a node inherits from its arguments: MAY_FAIL, and the History of each gradient.
        self.marks: frozenset[Any] | None = None
        if op is LOAD:
            self.time, self.oldest = _clock, NEVER
            return
        # All pending work behind the node dates from `oldest` on, so `time - oldest` bounds it.
        self.oldest = _clock
        cost: int = op.cost
        self.time = _clock = _clock + (cost or 1)
        me = ref(self)
        for arg in args:
            if type(arg) is Node:
                self._follow(arg, me)

    def _follow(self, source: "Node", me: "ref[Node]") -> None:
        source.add_user(me)
        if source.oldest < self.oldest:
            self.oldest = source.oldest
        if source.marks is not None:
            self.inherit(source.marks)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def inherit(self, marks: frozenset[Any]) -> None:
        smooth = category(self.dtype) in "fc"  # integers and booleans carry no gradient
        kept = [mark for mark in marks if mark is MAY_FAIL or (smooth and mark.open)]
        self.marks = frozenset([*kept, *(self.marks or ())]) or None

    def add_user(self, user: "ref[Any]") -> None:
        users = self.users
        users.append(user)
        count = len(users)
        if count >= 64 and not count & (count - 1):
            with LOCK:  # only the first `count`, since other threads may be appending
                count = len(users)
                live = {id(each): each for each in users[:count] if _uses(each(), self)}
                users[:count] = live.values()

    def user(self, each: "ref[Any]") -> Any:
        """What one of `users` refers to, if that still uses this node; else None."""
        user = each()
        return user if _uses(user, self) else None

    def live_users(self) -> list[Any]:
        found = []
        for each in self.users:
            user = self.user(each)
            if user is not None:
                found.append(user)
        return found

    def become(self, stored: Stored) -> None:
        """Stand for `stored`, which holds this node's value, and let go of the graph behind it."""
        if self.marks and self.op is not LOAD:
            remember(self, self.op, self.args, self.data)
        if stored.buffer.flags:
            self.inherit(frozenset([MAY_FAIL]))
        stored.buffer.add_reader(self)
        # One statement with no call in it, so that Ctrl-C cannot leave it half done.
        self.data, self.op, self.flags, self.oldest, self.args = stored, LOAD, 0, NEVER, ()


def new_node(
    op: AnyOp,
    args: tuple[Any, ...],
    shape: Shape,
    dtype: DType,
    device: Device,
    data: Any,
    flags: int,
) -> Node:
    """The same as `Node(...)`, and quicker from compiled code."""
    node: Node = Node.__new__(Node)
    node._start(op, args, shape, dtype, device, data, flags)
    return node


def _uses(user: Any, node: Node) -> bool:
    """Whether something that once used `node` still does."""
    if type(user) is Node:
        other: Node = user
        return len(other.args) > 0
    return user is not None and (type(user) is _Derivation or user.node is node)


def is_wanted(node: Node, graph: Container[Node]) -> bool:
    """Whether anything uses `node` besides the nodes of `graph`."""
    for each in node.users:
        user = each()
        if user is not None and user not in graph and _uses(user, node):
            return True
    return False


def is_named(node: Node) -> bool:
    """Whether `node` is the value of an array."""
    for each in node.users:
        user = each()
        if type(user) is not Node and type(user) is not _Derivation and _uses(user, node):
            return True
    return False


def is_orphan(buffer: Buffer) -> bool:
    """Whether only pending work keeps `buffer` alive."""
    if buffer.kept_by() is not None:
        return False
    for each in buffer.readers:
        node: Node | None = each()
        if node is not None and node.data.buffer is buffer and is_named(node):
            return False
    return True


class History:
    """What one call of `grad` keeps: where the nodes that are now loads came from."""

    def __init__(self) -> None:
        self.open = True
        self.steps: dict[Node, Derivation] = {}


class Derivation:
    __slots__ = ("__weakref__", "args", "data", "op")

    def __init__(self, node: Node, op: AnyOp, args: tuple[Any, ...], data: Any) -> None:
        self.op, self.args, self.data = op, args, data
        for used in (node, *args):
            if type(used) is Node:
                used.add_user(ref(self))


_Derivation = Derivation  # under a private name, which compiles to a C variable


def histories(value: Any) -> list[History]:
    """The calls of `grad`, still running, whose inputs a node or scalar depends on."""
    if type(value) is not Node or not value.marks:
        return []
    return [mark for mark in value.marks if mark is not MAY_FAIL and mark.open]


def may_fail(value: Any) -> bool:
    return type(value) is Node and value.marks is not None and MAY_FAIL in value.marks


def remember(node: Node, op: AnyOp, args: tuple[Any, ...], data: Any = None) -> None:
    """Tell the gradients that depend on `args` how `node`, which is a load, came from them."""
    for arg in args:
        node.inherit(frozenset(histories(arg)))
    for history in histories(node):
        history.steps.setdefault(node, Derivation(node, op, args, data))


def load(stored: Stored) -> Node:
    buffer = stored.buffer
    node = new_node(LOAD, (), stored.view[0], stored.dtype, buffer.device, stored, 0)
    if buffer.flags:
        node.marks = frozenset([MAY_FAIL])
    buffer.add_reader(node)
    return node


def view_of(source: Node, view: View) -> Node:
    with LOCK:
        shape = view[0]
        while not (shape == source.shape and covers(view, prod(shape))):
            if source.op is VIEW and (composed := compose(view, source.data)):
                source, view = source.args[0], composed
            elif source.op is COPY and type(source.args[0]) is not Node:  # a view of a fill is one
                return Node(COPY, source.args, view.shape, source.dtype, source.device)
            elif source.op is LOAD and (composed := compose(view, source.data.view)):
                # A load of its own, so that only writes to this part of the buffer concern it.
                stored: Stored = source.data
                part: Stored = Stored(stored.buffer, composed, stored.dtype)
                part.origin = stored.origin
                node = load(part)
                if source.marks:
                    remember(node, VIEW, (source,), view)
                return node
            else:
                return new_node(VIEW, (source,), shape, source.dtype, source.device, view, 0)
    return source


def copy_of(source: Node, shape: Shape | None = None) -> Node:
    shape = source.shape if shape is None else shape
    return Node(COPY, (source,), shape, source.dtype, source.device)


def sources(node: Node) -> list[Node]:
    return [arg for arg in node.args if type(arg) is Node]


def reachable(roots: Iterable[Node]) -> list[Node]:
    """The roots and every node behind them, each after its arguments."""
    return post_order(roots, sources)


def behind_views(node: Node) -> Node:
    """The node that `node` only copies or views, if any; else itself."""
    while node.op in (VIEW, COPY) and type(node.args[0]) is Node:
        node = node.args[0]
    return node
