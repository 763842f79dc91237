# cython: annotation_typing=False, auto_pickle=False
"""One walk of a graph, which gives the key that finds its program."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fuse.base.ops import Op
from fuse.base.primitives import LOAD
from fuse.ir.graph import SEEN, Node


class Trace(NamedTuple):
    """One walk of a graph. Graphs with equal keys differ only in their buffers and scalars."""

    key: tuple[Any, ...]
    nodes: list[Node]  # the roots first
    scalars: list[Any]
    seen: int  # non-zero if an earlier kernel computed any of the nodes
    continues: bool  # whether any load is the result of an earlier evaluation


def trace(roots: Sequence[Node]) -> Trace:
    """Walk from distinct roots. This runs at every evaluation, so it does the least it can."""
    nodes = list(roots)
    positions = {nodes[0]: 0} if len(nodes) == 1 else dict(zip(nodes, range(len(nodes))))
    key: list[Any] = [len(nodes)]
    scalars: list[Any] = []
    loads: dict[Any, int] = {}
    flags, continues = 0, False
    for node in nodes:
        op = node.op
        if op is LOAD:
            stored = node.data
            view = stored.view
            if stored.origin is not None:
                continues = True
            twin = loads.setdefault((stored.buffer, view), len(loads))
            key += (LOAD, node.shape, node.dtype, view.strides, twin)
            continue
        if type(op) is Op:  # its shape and type follow from its arguments'
            key.append(op)
        else:
            key += (op, node.shape, node.dtype, node.data)
        if node.flags:
            flags |= node.flags
            if node.flags != SEEN:
                key.append(~(node.flags & ~SEEN))  # negative, unlike a position
        for arg in node.args:
            if type(arg) is Node:
                position = positions.get(arg)
                if position is None:
                    position = positions[arg] = len(nodes)
                    nodes.append(arg)
                key.append(position)
            else:
                key.append(type(arg))
                scalars.append(arg)
    return Trace(tuple(key), nodes, scalars, flags & SEEN, continues)
