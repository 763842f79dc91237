"""The recorded graph. A node is a value that never changes; evaluation turns it into a load."""

import itertools
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterable
from math import prod
from operator import attrgetter
from typing import Any, NamedTuple

from fuse.base.backend import Device
from fuse.base.elements import DType
from fuse.base.layout import Shape, View, compose, covers
from fuse.base.primitives import COPY, LOAD, VIEW, AnyOp
from fuse.ir.storage import Stored

# Held while nodes are evaluated or buffers written. Recording arithmetic does not need it.
LOCK = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )


class Chain:
    """An estimate of the pending work of some connected nodes; see `bounds`."""

    __slots__ = ("cost", "inputs", "measured", "sites", "successor")

    def __init__(self) -> None:
        self.cost = 0
        self.measured = 0  # the part of `cost` that was found by walking the graph
        self.inputs: dict[int, int] = {}  # what each large buffer adds to `cost`, by its id
        self.sites: tuple[object, ...] = ()
        self.successor: Chain | None = None  # the chain that took this one in


class Node:
    """An operation on nodes and NumPy scalars. `primitives` says what each kind has as `data`."""

    __slots__ = (
        "__weakref__",
        "args",
        "chain",
        "data",
        "device",
        "dtype",
        "flags",
        "line",
        "op",
        "shape",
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
        chain: Chain | None = None,
    ) -> None:
        self.op = op
        self.args = args
        self.shape = shape
        self.dtype = dtype
        self.device = device
        self.data = data
        self.flags = flags
        self.chain = chain

    line: str  # the user's line, set only where a kernel is likely to be cut

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def become(self, stored: Stored) -> None:
        """Stand for `stored`, which holds this node's value, and let go of the graph behind it."""
        if HISTORIES and self.op is not LOAD:
            remember(self, self.op, self.args, self.data)
        stored.buffer.add_reader(self)
        # One statement with no call in it, so that Ctrl-C cannot leave it half done.
        self.data, self.op, self.flags, self.chain, self.args = stored, LOAD, 0, None, ()


# A bit of `flags`, beside those of `settings`: a kernel has computed this node and not stored it.
SEEN = 4


class Derivation(NamedTuple):
    op: AnyOp
    args: tuple[Any, ...]
    data: Any


# One for each function that is being differentiated: where the nodes that are now loads came from.
HISTORIES: list[dict[Node, Derivation]] = []


def remember(node: Node, op: AnyOp, args: tuple[Any, ...], data: Any = None) -> None:
    for history in HISTORIES:
        history[node] = Derivation(op, args, data)


def load(stored: Stored) -> Node:
    buffer = stored.buffer
    node = Node(LOAD, (), stored.view.shape, stored.dtype, buffer.device, stored)
    buffer.add_reader(node)
    return node


def view_of(source: Node, view: View) -> Node:
    if view.shape == source.shape and covers(view, source.size):
        return source
    with LOCK:
        if source.op is LOAD:
            # A load of its own, so that only writes to this part of the buffer concern it.
            if composed := compose(view, source.data.view):
                node = load(source.data.part(composed))
                node.data.origin = source.data.origin
                if HISTORIES:
                    remember(node, VIEW, (source,), view)
                return node
        elif source.op is VIEW and (composed := compose(view, source.data)):
            return view_of(source.args[0], composed)
    return Node(VIEW, (source,), view.shape, source.dtype, source.device, view, 0, source.chain)


def copy_of(source: Node, shape: Shape | None = None) -> Node:
    shape = source.shape if shape is None else shape
    return Node(COPY, (source,), shape, source.dtype, source.device, None, 0, source.chain)


def reachable(roots: Iterable[Node]) -> list[Node]:
    """The roots and every node behind them, once each."""
    nodes = list(dict.fromkeys(roots))
    found = set(nodes)
    for node in nodes:
        for arg in node.args:
            if type(arg) is Node and arg not in found:
                found.add(arg)
                nodes.append(arg)
    return nodes


def held_outside(nodes: list[Node]) -> list[bool]:
    """For each node, whether an array or a node that is not in the list refers to it.

    Reference counts give this at no cost to recording. Any other reference that the caller holds
    counts as outside, which errs on the safe side.
    """
    inside = Counter(map(id, itertools.chain.from_iterable(map(attrgetter("args"), nodes))))
    ours = 2  # the list's, and getrefcount's argument
    counts = list(map(sys.getrefcount, nodes))
    return [count - inside.get(key, 0) > ours for count, key in zip(counts, map(id, nodes))]
