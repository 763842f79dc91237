"""Bounds on an integer expression, from those of its inputs, without computing it.

NumPy refuses an index out of range at once. To do the same, fuse would have to compute a pending
index by itself, where it could have fused with the gather. But most, such as `i + 1`, `h % n` or
`clip(j, 0, n - 1)`, can be shown to be in range.
"""

from collections.abc import Callable
from functools import cache
from itertools import product
from operator import add, floordiv, mul, sub
from typing import Any, TypeAlias

import numpy as np

from fuse.base.elements import Host
from fuse.base.layout import covers
from fuse.base.primitives import IOTA, LOAD, REDUCE
from fuse.base.traversal import post_order
from fuse.ir.graph import Node, sources

Range: TypeAlias = tuple[int, int]  # both ends included
PIECE_BYTES = 1 << 19


def _at_corners(function: Callable[..., int]) -> Callable[..., Range]:
    def rule(*ranges: Range) -> Range:
        values = [function(*corner) for corner in product(*ranges)]
        return min(values), max(values)

    return rule


def _same(first: Range, *others: Any) -> Range:
    return first


# For each operation, its range from its arguments', or None. Monotonic ones go by corners.
_RULES: dict[str, Callable[..., Range | None]] = {
    "add": _at_corners(add),
    "subtract": _at_corners(sub),
    "multiply": _at_corners(mul),
    "minimum": _at_corners(min),
    "maximum": _at_corners(max),
    "clip": _at_corners(lambda x, low, high: min(max(x, low), high)),
    "floor_divide": lambda x, y: _at_corners(floordiv)(x, y) if y[0] > 0 else None,
    "remainder": lambda x, y: (0, y[1] - 1) if y[0] > 0 else None,
    "bitwise_and": lambda x, y: (0, y[1]) if y[0] >= 0 else None,
    "where": lambda test, x, y: (min(x[0], y[0]), max(x[1], y[1])),
    "search": lambda table, values, low, high, right: (low[0], high[1]),
    **dict.fromkeys(["cast", "copy", "view", "roll", "gather", "select"], _same),
}


def range_of(root: Node) -> Range:
    """For an integer node that is not empty. Of data on a GPU, only the type is known."""
    ranges: dict[Node, Range] = {}

    def behind(node: Node) -> list[Node]:
        known = node.dtype.kind in "iu" and node.op.name in _RULES
        return sources(node)[: 1 if _RULES.get(node.op.name) is _same else None] if known else []

    def of(arg: Any) -> Range:
        if type(arg) is Node:
            return ranges.get(arg) or _of_type(arg.dtype)
        return (int(arg), int(arg)) if arg.dtype.kind in "biu" else _of_type(arg.dtype)

    for node in post_order([root], behind):
        found, widest = None, _of_type(node.dtype)
        unread = node.op is LOAD and node.device.name != "cpu"
        if node.dtype.kind not in "iu" or not node.size or unread:
            pass
        elif node.op is LOAD:
            found = _of_stored(node)
        elif node.op is IOTA:
            found = 0, node.size - 1
        elif node.op is REDUCE and node.data.reducer.op is None:  # an argmax or argmin
            found = 0, node.args[0].size // node.size - 1
        elif node.op.name in _RULES:
            found = _RULES[node.op.name](*map(of, node.args))
        # What does not fit the type wraps round, to anywhere.
        fits = found is not None and widest[0] <= found[0] and found[1] <= widest[1]
        ranges[node] = found if found and fits else widest
    return ranges[root]


def is_distinct(node: Node) -> bool:
    """Whether an int64 index is sure to have no two elements alike, as a range is."""
    while node.size > 1 and node.op is not IOTA:
        name, inputs = node.op.name, sources(node)
        if len(inputs) != 1 or inputs[0].size != node.size or node.dtype != inputs[0].dtype:
            return False
        if name == "view":
            keeps_apart = covers(node.data, node.size)
        elif name == "multiply":  # by an odd number, which keeps them apart even if they wrap round
            keeps_apart = type(node.args[1]) is not Node and bool(node.args[1] & 1)
        else:
            keeps_apart = name == "copy" or (name == "add" and type(node.args[1]) is not Node)
        if not keeps_apart:
            return False
        node = inputs[0]
    return True


def extremes(host: Host) -> Range:
    if host.nbytes <= PIECE_BYTES:
        return int(host.min()), int(host.max())
    # In pieces, so that the second pass over each finds it in the cache.
    step = max(1, len(host) * PIECE_BYTES // host.nbytes)
    pieces = (host[first : first + step] for first in range(0, len(host), step))
    lows, highs = zip(*[(piece.min(), piece.max()) for piece in pieces])
    return int(min(lows)), int(max(highs))


def _of_stored(load: Node) -> Range:
    """A loop tends to use one index again and again, and a node's value never changes."""
    found: Range | None = getattr(load, "extremes", None)
    if found is None:
        found = extremes(load.data.host)
        if not load.data.buffer.pinned:
            load.extremes = found
    return found


@cache
def _of_type(dtype: np.dtype[Any]) -> Range:
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return info.min, info.max
    return (0, 1) if dtype.kind == "b" else (-(1 << 65), 1 << 65)
