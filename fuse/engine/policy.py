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
from operator import attrgetter

from fuse.base.primitives import COPY, LOAD, VIEW
from fuse.base.traversal import post_order
from fuse.engine.costs import KERNEL_WORK, MOST_WORK, SPARE_BYTES, STORE
from fuse.engine.periods import find_loop
from fuse.ir.graph import SEEN, Node, behind_views, is_named, is_wanted, reachable, sources
from fuse.ir.storage import Buffer, large_buffers, made_bytes
from fuse.ir.tracing import Trace

PATIENCE = 3  # lengths of one loop that get a kernel of their own
MAX_LOOPS = 256

_suspended = ContextVar("fuse.unbounded", default=False)
# For each kind of step, the programs whose results it has gone on from.
_starts: OrderedDict[Hashable, set[int]] = OrderedDict()
_audited_bytes = 0


@contextmanager
def unbounded() -> Iterator[None]:
    """Record one expression that is known to end, leaving its cuts to the planner."""
    token = _suspended.set(True)
    try:
        yield
    finally:
        _suspended.reset(token)


def overdue(node: Node) -> list[Node]:
    """What to evaluate now, if `node` may have more than KERNEL_WORK pending behind it."""
    if _suspended.get() or node.op is LOAD:
        return []
    graph = _connected(node)
    work, end = _work(graph), -1
    if work > KERNEL_WORK and (loop := find_loop(graph)):
        end = loop.ends[min(max(KERNEL_WORK // loop.work, 1), len(loop.ends) - 1)]
    roots = _handed_on(graph, end)
    if work > MOST_WORK and not roots:
        end = graph[-1].time
        roots = _handed_on(graph, end) or [node]

    # Look again when what is left has grown to the limit, but not too soon.
    rest = [each for each in graph if each.time > end or not roots]
    oldest = node.time - min(_work(rest), KERNEL_WORK * 3 // 4)
    for each in rest:
        each.oldest = oldest
    return roots


def hoarded() -> list[list[Node]]:
    """Groups of nodes to evaluate, if pending work keeps too much memory alive."""
    global _audited_bytes
    if made_bytes[0] - _audited_bytes < SPARE_BYTES // 4 or _suspended.get():
        return []
    _audited_bytes = made_bytes[0]
    buffers = [buffer for each in list(large_buffers) if (buffer := each())]
    orphans = [buffer for buffer in buffers if not buffer.pinned and _is_orphan(buffer)]
    kept = sum([buffer.nbytes for buffer in orphans])
    if kept <= SPARE_BYTES:
        return []
    loads = [node for buffer in orphans for node in buffer.live_readers()]
    waiting = [node for node in post_order(loads, _pending_users) if node.args and is_named(node)]
    waiting = [node for node in waiting if not is_inflated(node)]
    if kept <= SPARE_BYTES + sum([node.nbytes for node in waiting]):  # NumPy would hold those
        return []
    groups: list[list[Node]] = []
    met: set[Node] = set()
    for node in sorted(waiting, key=attrgetter("time")):
        if node not in met:
            graph = _connected(node)
            met.update(graph)
            groups += [*_in_stages(graph), _handed_on(graph, graph[-1].time)]
    return groups


def stages(walk: Trace) -> list[list[Node]]:
    """Groups to evaluate before the roots of a new graph, if it is a loop of yet another length."""
    graph = sorted([node for node in walk.nodes if node.op is not LOAD], key=attrgetter("time"))
    loop = find_loop(graph)
    if loop is None or len(loop.ends) < 4:
        return []
    starts = _starts.setdefault(loop.step, set())
    if len(_starts) > MAX_LOOPS:
        _starts.popitem(last=False)
    if len(starts) >= PATIENCE:
        return _in_stages(graph)
    # A sweep over chain lengths starts from the same inputs each time; a loop does not.
    starts.add(hash(frozenset([id(node.data.origin) for node in walk.nodes if node.op is LOAD])))
    return []


def worth_storing(walk: Trace) -> list[Node]:
    """The values to store beside the roots, because they will be wanted again."""
    if not (walk.seen or walk.continues):
        return []
    nodes: list[Node] = walk.nodes
    graph, roots = set(nodes), nodes[: walk.key[0]]
    wanted = {node for node in nodes[len(roots) :] if node.args and is_wanted(node, graph)}
    if not wanted:
        return []
    found: set[Node] = set()
    past: list[Node] = []
    for node in nodes:
        if node.op is LOAD:
            if node.data.origin is not None and _is_orphan(node.data.buffer):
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
    stored = dict.fromkeys([behind_views(node) for node in nodes if node in found])
    return [n for n in stored if n.op is not LOAD and n not in roots and not is_inflated(n)]


def _has_new_user(node: Node, graph: set[Node]) -> bool:
    return any([user in graph and not user.flags & SEEN for user in _pending_users(node)])


def is_inflated(node: Node) -> bool:
    """Whether a result is large and dwarfs its inputs, as all pairs do. It is stored on request."""
    if node.nbytes <= SPARE_BYTES:
        return False
    loads = [behind.size for behind in reachable([node]) if behind.op is LOAD]
    return node.size > 4 * max(loads, default=SPARE_BYTES // 8)


def _work(nodes: list[Node]) -> int:
    work = 0
    for node in nodes:
        if node.op is not LOAD:
            work += node.op.cost or 1
    return work


def _is_orphan(buffer: Buffer) -> bool:
    """Whether only pending work keeps `buffer` alive."""
    return not (buffer.kept_by() or any(map(is_named, buffer.live_readers())))


def _pending_users(node: Node) -> list[Node]:
    return [user for each in node.users if type(user := each()) is Node and user.args]


def _connected(node: Node) -> list[Node]:
    """The pending nodes that share work with `node`, oldest first."""
    return sorted(post_order([node], _neighbours), key=attrgetter("time"))


def _neighbours(node: Node) -> list[Node]:
    found = _pending_users(node)
    for arg in node.args:
        if type(arg) is Node:
            source = arg
            if source.op is not LOAD:
                found.append(source)
    return found


def _handed_on(graph: list[Node], end: int, start: int = -1) -> list[Node]:
    """What to store, so that nothing of `graph` from after `start` until `end` stays pending."""
    found: dict[Node, None] = {}
    early = {node for node in graph if node.time <= end}
    for node in graph:
        if start < node.time <= end and is_wanted(node, early) and sources(node):
            # For a view, its source, which other views may share.
            source = node.args[0]
            is_view = node.op in (VIEW, COPY) and source.op not in (LOAD, VIEW, COPY)
            found[source if is_view else node] = None
    return [node for node in found if not is_inflated(node)]


def _in_stages(graph: list[Node]) -> list[list[Node]]:
    """Cuts after 1, 4, 16, ... steps, so that a handful of kernels serve for every length."""
    if (loop := find_loop(graph)) is None:
        return []
    ends, left = [loop.ends[0]], len(loop.ends) - 1
    while left:
        left -= 1 << ((left.bit_length() - 1) & ~1)
        ends.append(loop.ends[-1 - left])
    return [_handed_on(graph, end, start) for start, end in zip([-1, *ends], ends)]
