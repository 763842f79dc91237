# cython: annotation_typing=False, auto_pickle=False
"""One walk of a graph, which gives the key that finds its program."""

from collections.abc import Sequence
from typing import Any

from fuse.base.ops import Op
from fuse.base.primitives import LOAD, UPDATE
from fuse.ir.graph import SEEN, Node, is_orphan
from fuse.ir.storage import Stored

# The bits of a node's state, beside SEEN.
WANTED = 1  # it is pending, and something outside the graph uses it
PAST = 2  # it is a load of an earlier result, which only pending work keeps alive
_SEEN = SEEN  # under a private name, which compiles to a C variable


class Trace:
    """One walk of a graph. Graphs with equal keys differ only in their buffers and scalars."""

    __slots__ = ("continues", "key", "nodes", "roots", "scalars", "state")

    key: tuple[Any, ...]
    nodes: list[Any]  # the roots first
    roots: int
    scalars: list[Any]
    continues: bool  # whether any load is the result of an earlier evaluation
    state: bytes  # of each node; empty if no earlier evaluation has a part in the graph


def trace(roots: Sequence[Node]) -> Trace:
    """Walk from distinct roots. This runs at every evaluation, so it does the least it can."""
    nodes = list(roots)
    key: list[Any] = [len(nodes)]
    scalars: list[Any] = []
    loads: dict[Any, int] = {}
    flags, continues = 0, False
    for place, node in enumerate(nodes):
        node.place = place
    for node in nodes:
        op = node.op
        key.append(op)
        if op is LOAD:
            stored: Stored = node.data
            continues = continues or stored.origin is not None
            key.append(node.shape)
            key.append(node.dtype)
            key.append(stored.view[1])
            key.append(loads.setdefault((stored.buffer, stored.view), len(loads)))
            continue
        if type(op) is not Op:  # whose shape and type follow from its arguments'
            key.append(node.shape)
            key.append(node.dtype)
            key.append(node.data)
        if op is UPDATE and node.args[0].op is LOAD:  # which load, if any, is the part it replaces
            key.append(loads.setdefault((node.args[0].data.buffer, node.data), len(loads)))
        flags |= node.flags
        if node.flags & ~_SEEN:
            key.append(~(node.flags & ~_SEEN))  # negative, unlike a position
        for arg in node.args:
            if type(arg) is Node:
                source: Node = arg
                if not is_in(source, nodes):
                    source.place = len(nodes)
                    nodes.append(source)
                key.append(source.place)
            else:
                key.append(type(arg))
                scalars.append(arg)
    walk: Trace = Trace.__new__(Trace)
    walk.key, walk.nodes, walk.roots, walk.scalars = tuple(key), nodes, len(roots), scalars
    walk.continues = continues
    walk.state = _state(nodes, len(roots)) if continues or flags & _SEEN else b""
    return walk


def is_in(node: Node, nodes: list[Any]) -> bool:
    """Whether `node` is among those of the latest trace."""
    return node.place < len(nodes) and nodes[node.place] is node


def _state(nodes: list[Any], roots: int) -> bytes:
    state = bytearray(len(nodes))
    for place, node in enumerate(nodes):
        if node.op is LOAD:
            stored: Stored = node.data
            state[place] = PAST if stored.origin is not None and is_orphan(stored.buffer) else 0
        else:
            is_wanted = place >= roots and is_used_outside(node, nodes)
            state[place] = node.flags & _SEEN | WANTED * is_wanted
    return bytes(state)


def is_used_outside(node: Node, nodes: list[Any]) -> bool:
    """`is_wanted`, for the graph of the latest trace."""
    for each in node.users:
        user = node.user(each)
        if user is not None and (type(user) is not Node or not is_in(user, nodes)):
            return True
    return False
