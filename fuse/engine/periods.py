# cython: annotation_typing=False, auto_pickle=False
"""Finding the steps of a time loop in the graph that it recorded.

A loop records the same operations in the same order in every step. If the graph is always cut at
the same point of a step, and after the same number of steps, one kernel serves the whole loop.
"""

from collections.abc import Hashable
from itertools import accumulate
from typing import NamedTuple

from fuse.ir.graph import Node, behind_views, is_named, sources

MAX_REMEMBERED = 256

# For the operations of a step, after which of them to cut.
_turns: dict[Hashable, int] = {}


class Loop(NamedTuple):
    step: Hashable  # equal for all graphs of one loop
    work: int  # of one step
    ends: list[int]  # the times at which to cut: before the first whole step, and after each


def find_loop(graph: list[Node]) -> Loop | None:
    """The loop that makes up most of `graph`, which is pending nodes, oldest first."""
    # Views are left out, since those of a stored array make no node, and so a first step has none.
    nodes, kinds = [], []
    for node in graph:
        if node.op.cost:
            nodes.append(node)
            kinds.append((node.op, node.dtype, node.shape))
    numbers: dict[Hashable, int] = {}
    found = _period([numbers.setdefault(kind, len(numbers)) for kind in kinds])
    if found is None:
        return None
    first, period, last = found
    start = max(first, (first + last) // 2 - period)
    key = tuple(kinds[start : start + period])
    if key not in _turns:
        if len(_turns) == MAX_REMEMBERED:
            _turns.clear()
        _turns[key] = _cheapest_cut(nodes, start, period)
    turn = _turns[key]
    end = first - 1 + (start + turn - first + 1) % period
    times = [nodes[k].time if k >= 0 else -1 for k in range(end, last, period)]
    work = sum([node.op.cost for node in nodes[start : start + period]])
    return Loop(key[turn + 1 :] + key[: turn + 1], work, times)


def _cheapest_cut(nodes: list[Node], start: int, period: int) -> int:
    """Where a step hands on the least. Ties go by the operations, so that all graphs agree."""
    handed_on = _live_bytes(nodes)
    names = [(node.op.name, node.dtype.char) for node in nodes[start : start + 2 * period]]
    return min(range(period), key=lambda k: (handed_on[start + k], names[k + 1 : k + 1 + period]))


def _period(pattern: list[int]) -> tuple[int, int, int] | None:
    """The start, period and end of a stretch that repeats over most of `pattern`."""
    count = len(pattern)
    for period in range(1, count // 2 + 1):
        first = last = (count - period) // 2
        while first and pattern[first - 1] == pattern[first - 1 + period]:
            first -= 1
        while last + period < count and pattern[last] == pattern[last + period]:
            last += 1
        if last - first >= max(period, 2 * count // 3 - period):
            return first, period, last + period
    return None


def _live_bytes(nodes: list[Node]) -> list[int]:
    """For each node, the bytes that a cut just after it would store."""
    places = {node: place for place, node in enumerate(nodes)}
    last_use = {node: len(nodes) for node in nodes if is_named(node)}
    for place, node in enumerate(nodes):
        for source in map(behind_views, sources(node)):
            if source in places:
                last_use[source] = max(place, last_use.get(source, 0))
    changes = [0] * (len(nodes) + 1)
    for node, place in last_use.items():
        changes[places[node]] += node.nbytes
        changes[place] -= node.nbytes
    return list(accumulate(changes))
