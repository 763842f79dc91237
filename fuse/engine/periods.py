# cython: annotation_typing=False, auto_pickle=False
"""Finding the steps of a time loop in the graph that it recorded.

A loop records the same operations in the same order in every step. If the graph is always cut at
the same point of a step, and after the same number of steps, one kernel serves the whole loop.
Where each step reads the last one's result from memory, as a stencil does, steps cannot fuse.
Such a loop is *stepwise*: each step runs by itself, so that only one is planned. So is a loop that
keeps something of every step, as frames for a film, since one kernel would have too many results.
"""

from collections.abc import Hashable
from itertools import accumulate
from math import prod
from typing import NamedTuple

from fuse.base.layout import distinct
from fuse.base.primitives import JOINS, LOOK_UPS, PRODUCT, UPDATE, VIEW
from fuse.ir.graph import Node, behind_views, is_named, sources

MAX_REMEMBERED = 256
MANY_KEPT = 16  # arrays from the first half of a loop

# For the operations of a step, after which to cut, whether the loop is stepwise, and their work.
_turns: dict[Hashable, tuple[int, bool, int]] = {}


class Loop(NamedTuple):
    step: Hashable  # equal for all graphs of one loop
    work: int  # of one step
    ends: list[int]  # the times at which to cut: before the first whole step, and after each
    is_stepwise: bool


def find_loop(graph: list[Node]) -> Loop | None:
    """The loop that makes up most of `graph`, which is pending nodes, oldest first."""
    # Views are left out, since those of a stored array make no node, and so a first step has none.
    nodes, kinds = [], []
    for node in graph:
        if node.op.cost:
            nodes.append(node)
            kinds.append(hash(node.op) ^ hash(node.dtype) ^ hash(node.shape))
    found = _period(kinds)
    if found is None:
        return None
    first, period, last = found
    start = max(first, (first + last) // 2 - period)
    key = tuple(kinds[start : start + period])
    if (known := _turns.get(key)) is None:
        if len(_turns) == MAX_REMEMBERED:
            _turns.clear()
        work = sum([each.op.cost for each in nodes[start : start + period]])
        known = _turns[key] = (*_cheapest_cut(nodes, start, period), work)
    turn, is_stepwise, work = known
    end = first - 1 + (start + turn - first + 1) % period
    times = [nodes[k].time if k >= 0 else -1 for k in range(end, last, period)]
    if not is_stepwise and len(times) > 4:
        early = [each for each in graph if times[0] < each.time <= times[len(times) // 2]]
        is_stepwise = len([each for each in early if is_named(each)]) >= MANY_KEPT
    return Loop(key[turn + 1 :] + key[: turn + 1], work, times, is_stepwise)


def _cheapest_cut(nodes: list[Node], start: int, period: int) -> tuple[int, bool]:
    """Where a step hands on the least. Ties go by the operations, so that all graphs agree."""
    last_uses = _last_uses(nodes)
    stored = {node for node in last_uses if _is_read_from_memory(node)}
    changes = [0] * (len(nodes) + 1)
    for place, node in enumerate(nodes):
        if node in last_uses:
            nbytes = 1 if node in stored else node.nbytes
            changes[place] += nbytes
            changes[last_uses[node]] -= nbytes
    handed_on = list(accumulate(changes))
    names = [(node.op.name, node.dtype.char) for node in nodes[start : start + 2 * period]]
    turn = min(range(period), key=lambda k: (handed_on[start + k], names[k + 1 : k + 1 + period]))
    end = start + turn + 1
    step = nodes[max(end - period, 0) : end]
    # Each write to a boundary would multiply the kernels of a launch that had several steps.
    has_boundary = any([n.op is UPDATE and 2 * prod(n.data.shape) < n.size for n in step])
    return turn, has_boundary or any([n in stored and last_uses[n] >= end for n in step])


def _is_read_from_memory(node: Node) -> bool:
    """Whether `node` is sure to be stored, or would be computed several times over."""
    users = [user for user in node.live_users() if type(user) is Node]
    views = {user.data for user in users if user.op is VIEW}
    if len(views) > 1 and sum(map(distinct, views)) > 1.5 * node.size:
        return True
    return any(
        [
            user.op in (PRODUCT, *JOINS) or (user.op in LOOK_UPS and user.args[0] is node)
            for user in users
        ]
    )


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


def _last_uses(nodes: list[Node]) -> dict[Node, int]:
    """For each node that is used, the place of its last user. An array's is past the end."""
    inside = set(nodes)
    last_uses = {node: len(nodes) for node in nodes if is_named(node)}
    for place, node in enumerate(nodes):
        for source in map(behind_views, sources(node)):
            if source in inside:
                last_uses[source] = max(place, last_uses.get(source, 0))
    return last_uses
