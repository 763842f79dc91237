"""Binary search on a GPU, and a merge sort that is made of it."""

from typing import Any

import numpy as np

from fuse.base.elements import INT64, widened
from fuse.base.primitives import SEARCH
from fuse.engine.runtime import compute
from fuse.ir.graph import Node
from fuse.recording import recorder

UINT8 = np.dtype(np.uint8)


def comparable(node: Node) -> Node:
    """Real numbers in a type that a search takes, in the same order."""
    return recorder.cast(node, UINT8 if node.dtype.kind == "b" else widened(node.dtype))


def search(table: Node, values: Node, right: Any, low: Any = 0, high: Any = None) -> Node:
    """`searchsorted` in `table[low:high]`, as places in all of `table`. The two share a type."""
    if not (table.size and values.size):
        return recorder.full(np.int64(0), values.shape, values.device)
    ends = [recorder.convert(end, INT64) for end in (low, table.size if high is None else high)]
    side = right if type(right) is Node else np.bool_(right)
    args = (comparable(table), comparable(values), *ends, side)
    return recorder.with_line(SEARCH, args, values.shape, INT64)


def in_order(line: Node) -> Node:
    """A vector, sorted. Each launch merges pairs of runs: every element finds its own place."""
    size, step = line.size, recorder.step
    for doubling in range((size - 1).bit_length() if size else 0):
        width, place = 1 << doubling, recorder.iota(line.shape, line.device)
        start = step("bitwise_and", place, -width)
        other = step("bitwise_xor", start, width)
        low, high = step("minimum", other, size), step("minimum", step("add", other, width), size)
        passed = step("subtract", search(line, line, step("less", other, start), low, high), low)
        own = step("bitwise_and", place, ~width)  # as if its run were the first of the pair
        line = recorder.scatter(step("add", own, passed), line, np.True_, size)
        compute([line])
    return line
