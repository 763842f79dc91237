"""Small results that are put aside unread, such as a loop's log of its losses.

Each is a short graph, so no chain grows long, yet each keeps a large array alive. They are
therefore evaluated once they pile up, a batch at a time so that one kernel serves every batch.
"""

from weakref import ref

from fuse.base.primitives import LOAD
from fuse.engine.runtime import compute
from fuse.ir.graph import LOCK, Node, reachable

BATCH = 8
MAX_BYTES = 1 << 26
SHRINK = 8  # a result counts as small beside a source this many times its size

_waiting: list[tuple[ref[Node], int]] = []


def note(node: Node, source_bytes: int) -> None:
    """Take note of a new node that is computed from something of that size."""
    if node.nbytes * SHRINK > source_bytes:
        return
    with LOCK:
        _waiting.append((ref(node), source_bytes))
        if len(_waiting) % BATCH == 0:
            _waiting[:] = [entry for entry in _waiting if (n := entry[0]()) and n.op is not LOAD]
            if len(_waiting) >= 2 * BATCH and sum(size for _, size in _waiting) > MAX_BYTES:
                _evaluate(_take(len(_waiting) - BATCH), beside=node)
            del _waiting[:-1024]


def clear(beside: Node) -> bool:
    """Evaluate those that hang off the graph of `beside`, and say whether there were any.

    Otherwise a cut there would store every step's array for them.
    """
    if len(_waiting) < BATCH:
        return False
    graph = {node for node in reachable([beside]) if node.op is not LOAD}
    nodes = (entry[0]() for entry in _waiting)
    hanging = [n for n in nodes if n and n not in graph and _touches(n, graph)]
    del graph  # or its nodes would seem to be held
    if len(hanging) >= BATCH:
        _evaluate(hanging[: len(hanging) // BATCH * BATCH], beside)
    return len(hanging) >= BATCH


def _touches(node: Node, graph: set[Node]) -> bool:
    stack, found = [node], {node}
    while stack:
        args = [arg for arg in stack.pop().args if type(arg) is Node and arg not in found]
        if not graph.isdisjoint(args):
            return True
        found.update(args)
        stack += args
    return False


def _take(count: int) -> list[Node]:
    count -= count % BATCH
    taken, _waiting[:count] = _waiting[:count], []
    return [node for entry in taken if (node := entry[0]())]


def _evaluate(nodes: list[Node], beside: Node) -> None:
    # Those that feed the newest node are part of a chain, which has its own bound.
    feeding = set(reachable([beside]))
    nodes = [node for node in nodes if node not in feeding and node.device is beside.device]
    del feeding
    for start in range(0, len(nodes), BATCH):
        compute(nodes[start : start + BATCH])
