# cython: annotation_typing=False, auto_pickle=False
"""What to evaluate besides what was asked for. Each function only says; `runtime` does it.

Waiting is what lets operations fuse, but it has three costs, and each has a bound:

- the graph grows with every step of a loop that is never read: `overdue`
- it keeps inputs alive that NumPy would have freed: `hoarded`
- a value that is not stored is computed again for each reader: `worth_storing`

For example, in

    for step in range(1000):
        u = u * 0.99 + f
        if step % 300 == 0:
            print(u.max())

`overdue` evaluates 224 steps whenever more are pending. At a `print`, `worth_storing` adds `u` to
the maximum, as the old `u` could never be freed otherwise. That loses in the last step, where `u`
is stored and may never be read. The steps that are left at each `print` differ in number, so
after a few such kernels `stages` runs them as 64, 16, 4 and 1 at a time.
"""

from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import prod
from operator import attrgetter

from fuse.base.primitives import COPY, LOAD, VIEW
from fuse.base.traversal import post_order
from fuse.engine.costs import HOARD_BYTES, KERNEL_WORK, MOST_WORK, SPARE_BYTES, STORE
from fuse.engine.periods import MANY_KEPT, Loop, find_loop
from fuse.ir.graph import (
    SEEN,
    Node,
    behind_views,
    is_named,
    is_orphan,
    is_wanted,
    reachable,
    sources,
)
from fuse.ir.storage import LARGE_BYTES, large_buffers, made_bytes
from fuse.ir.tracing import PAST, WANTED, Trace

PATIENCE = 3  # lengths of one loop that get a kernel of their own
MAX_LOOPS = 256

_TIME = attrgetter("time")
_suspended = ContextVar("fuse.unbounded", default=False)
# For each kind of step, the programs whose results it has gone on from.
_starts: OrderedDict[Hashable, set[int]] = OrderedDict()
_next_audit = 0
_searches = 0


@contextmanager
def unbounded() -> Iterator[None]:
    """Record one expression that is known to end, leaving its cuts to the planner."""
    token = _suspended.set(True)
    try:
        yield
    finally:
        _suspended.reset(token)


def overdue(node: Node) -> list[list[Node]]:
    """The groups to evaluate now, if `node` may have more than KERNEL_WORK pending behind it."""
    if _suspended.get() or node.op is LOAD:
        return []
    graph = _connected(node)
    work, ends = _work(graph), [-1]
    if work > KERNEL_WORK and (loop := find_loop(graph)):
        steps = len(loop.ends) - 1
        if loop.is_stepwise:  # the last step's own names are still bound, and would be stored
            ends = loop.ends[: max(steps, 2)]
        else:
            ends = [loop.ends[min(max(KERNEL_WORK // loop.work, 1), steps)]]
    groups = _handed_on(graph, ends)
    if work > MOST_WORK and not groups:
        ends = _ends_of(graph)
        groups = _handed_on(graph, ends) or [[node]]

    # Look again when what is left has grown to the limit, but not too soon.
    end = ends[-1] if groups else -1
    rest = []
    for each in graph:
        if each.time > end:
            rest.append(each)
    oldest = node.time - min(_work(rest), KERNEL_WORK * 3 // 4)
    for each in rest:
        each.oldest = oldest
    return groups


def audit_is_due() -> bool:
    return made_bytes[0] >= _next_audit and not _suspended.get()


def hoarded() -> list[list[Node]]:
    """Groups of nodes to evaluate, if pending work keeps too much memory alive."""
    global _next_audit
    # An audit takes time for each buffer.
    _next_audit = made_bytes[0] + max(HOARD_BYTES // 2, len(large_buffers) * LARGE_BYTES)
    buffers = [buffer for each in list(large_buffers) if (buffer := each())]
    orphans = [buffer for buffer in buffers if not buffer.pinned and is_orphan(buffer)]
    kept = sum([buffer.nbytes for buffer in orphans])
    if kept <= HOARD_BYTES:
        return []
    loads = [node for buffer in orphans for node in buffer.live_readers()]
    waiting = [node for node in post_order(loads, _pending_users) if node.args and is_named(node)]
    waiting = [node for node in waiting if not is_inflated(node)]
    if kept <= HOARD_BYTES + sum([node.nbytes for node in waiting]):  # NumPy would hold those
        return []
    groups: list[list[Node]] = []
    met: set[Node] = set()
    for node in sorted(waiting, key=_TIME):
        if node not in met:
            graph = _connected(node)
            met.update(graph)
            loop = find_loop(graph)
            ends = [*_stage_ends(loop), graph[-1].time] if loop else _ends_of(graph)
            groups += _handed_on(graph, ends)
    return groups


def stages(walk: Trace) -> list[list[Node]]:
    """Groups to evaluate before the roots of a new graph, if it is a loop of yet another length."""
    graph = sorted([node for node in walk.nodes if node.op is not LOAD], key=_TIME)
    loop = find_loop(graph)
    if loop is not None and loop.is_stepwise:
        return _handed_on(graph, loop.ends)
    if loop is None or len(loop.ends) < 4 or not walk.continues:
        return []
    starts = _starts.setdefault(loop.step, set())
    if len(_starts) > MAX_LOOPS:
        _starts.popitem(last=False)
    if len(starts) >= PATIENCE:
        return _handed_on(graph, _stage_ends(loop))
    # A sweep over chain lengths starts from the same inputs each time; a loop does not.
    starts.add(hash(frozenset([id(node.data.origin) for node in walk.nodes if node.op is LOAD])))
    return []


def worth_storing(walk: Trace) -> list[int]:
    """The positions of what to store beside the roots, because it will be wanted again.

    This is remembered, so it must follow from the trace's key and state alone.
    """
    nodes: list[Node] = walk.nodes
    graph, roots = set(nodes), nodes[: walk.roots]
    wanted = {node for node, state in zip(nodes, walk.state) if state & WANTED}
    if not wanted:
        return []
    found: set[Node] = set()
    past: list[Node] = []
    for node, state in zip(nodes, walk.state):
        if state & PAST:
            past.append(node)
        elif node.flags & SEEN and _has_new_user(node, graph):
            # A wanted value is stored if it is costly and is being computed again...
            if node not in wanted:
                past.append(node)  # it was computed for an array that has since moved on
            elif _work(reachable([node])) >= STORE:
                found.add(node)

    # ...or if it keeps alive a loop's earlier state, whose history would grow for ever.
    def onwards(node: Node) -> list[Node]:
        return [] if node in wanted else [user for user in _pending_users(node) if user in graph]

    found |= wanted.intersection(post_order(past, onwards))
    stored = {behind_views(node) for node in found}.difference(roots)
    return [
        k for k, n in enumerate(nodes) if n in stored and n.op is not LOAD and not is_inflated(n)
    ]


def _has_new_user(node: Node, graph: set[Node]) -> bool:
    return any([user in graph and not user.flags & SEEN for user in _pending_users(node)])


def is_inflated(node: Node) -> bool:
    """Whether a result is large and dwarfs its inputs, as all pairs do. It is stored on request."""
    if prod(node.shape) * node.dtype.itemsize <= SPARE_BYTES:
        return False
    loads = [behind.size for behind in reachable([node]) if behind.op is LOAD]
    return node.size > 4 * max(loads, default=SPARE_BYTES // 8)


def _work(nodes: list[Node]) -> int:
    work = 0
    for node in nodes:
        if node.op is not LOAD:
            cost: int = node.op.cost
            work += cost or 1
    return work


def _pending_users(node: Node) -> list[Node]:
    found = []
    for each in node.users:
        user = each()
        if type(user) is Node:
            later: Node = user
            if later.args:
                found.append(later)
    return found


def _connected(start: Node) -> list[Node]:
    """The pending nodes that share work with `start`, oldest first."""
    global _searches
    _searches += 1
    found, start.mark = [start], _searches
    for node in found:
        for each in node.users:
            user = each()
            if type(user) is Node:
                _take_if_pending(user, found)
        for arg in node.args:
            if type(arg) is Node:
                _take_if_pending(arg, found)
    return sorted(found, key=_TIME)


def _take_if_pending(node: Node, found: list[Node]) -> None:
    if node.mark != _searches and node.op is not LOAD:
        node.mark = _searches
        found.append(node)


def _handed_on(graph: list[Node], ends: list[int]) -> list[list[Node]]:
    """For each of `ends` in turn, what to store so that nothing of `graph` till then is pending."""
    groups, place = [], 0
    done: set[Node] = set()
    for end in ends:
        found: dict[Node, None] = {}
        first = place
        while place < len(graph):
            node = graph[place]
            if node.time > end:
                break
            done.add(node)
            place += 1
        for node in graph[first:place]:
            if is_wanted(node, done) and sources(node):
                # For a view, its source, which other views may share. An array that is a copy of
                # a small part would then keep all of that alive.
                source = node.args[0]
                is_view = node.op in (VIEW, COPY) and source.op not in (LOAD, VIEW, COPY)
                is_view = is_view and not (2 * node.size <= source.size and is_named(node))
                found[source if is_view else node] = None
        if group := [each for each in found if not is_inflated(each)]:
            groups.append(group)
    return groups


def _ends_of(graph: list[Node]) -> list[int]:
    """Where to cut all of a graph with no period. Many results would be slow to plan together."""
    kept = [node.time for node in graph if is_named(node)]
    return [*kept, graph[-1].time] if len(kept) >= 2 * MANY_KEPT else [graph[-1].time]


def _stage_ends(loop: Loop) -> list[int]:
    """Cuts after 1, 4, 16, ... steps, so that a handful of kernels serve for every length."""
    if loop.is_stepwise:
        return loop.ends
    ends, left = [loop.ends[0]], len(loop.ends) - 1
    while left:
        left -= 1 << ((left.bit_length() - 1) & ~1)
        ends.append(loop.ends[-1 - left])
    return ends
