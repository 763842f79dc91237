"""Which values to store beside those that were asked for, because they will be wanted again."""

from itertools import compress

from fuse.base.ops import COSTLY
from fuse.base.primitives import COPY, LOAD, VIEW
from fuse.ir.graph import SEEN, Node, held_outside, reachable
from fuse.ir.terms import Trace, trace

# A result this large that dwarfs its inputs, such as all pairs, is stored only on request.
INFLATED_BYTES = 1 << 26
# A shorter graph is computed a second time before it is looked into.
SHORT = 12


def trace_with_reuse(roots: list[Node]) -> Trace:
    walk = trace(roots)
    if not (walk.seen or (walk.continues and len(walk.nodes) > SHORT)):
        return walk
    extra = [node for node in _worth_storing(walk.nodes, len(roots)) if node not in roots]
    return trace(roots + extra) if extra else walk


def _worth_storing(nodes: list[Node], roots: int) -> list[Node]:
    outside = held_outside(nodes)
    if not any(node.args for node in compress(nodes[roots:], outside[roots:])):
        return []
    held = dict(zip(map(id, nodes), outside))
    users: dict[int, list[Node]] = {}
    for node in nodes:
        for arg in node.args:
            users.setdefault(id(arg), []).append(node)

    # Whatever an array holds is stored if it is costly and is being computed again...
    found = {
        id(node): node
        for node in nodes
        if node.flags & SEEN
        and held[id(node)]
        and any(not user.flags & SEEN for user in users.get(id(node), ()))
        and sum(behind.op.cost for behind in reachable([node])) >= COSTLY
    }

    def is_past_state(node: Node) -> bool:
        if node.op is not LOAD:  # it was computed for an array that has since moved on
            return bool(node.flags & SEEN) and any(not u.flags & SEEN for u in users[id(node)])
        readers = node.data.buffer.live_readers() if node.data.origin else []
        return bool(readers) and not any(held.get(id(reader), True) for reader in readers)

    # ...or if it keeps alive a loop's earlier state, whose history would grow for ever.
    stack = [node for node in nodes if not held[id(node)] and is_past_state(node)]
    while stack:
        for user in users.pop(id(stack.pop()), ()):
            if held[id(user)]:
                found[id(user)] = user
            else:
                stack.append(user)
    stored = (_behind_views(node) for node in nodes[roots:] if id(node) in found)
    return [node for node in dict.fromkeys(stored) if node.op is not LOAD and not is_inflated(node)]


def _behind_views(node: Node) -> Node:
    while node.op in (VIEW, COPY) and type(node.args[0]) is Node:
        node = node.args[0]
    return node


def is_inflated(node: Node) -> bool:
    if node.nbytes <= INFLATED_BYTES:
        return False
    loads = [behind.size for behind in reachable([node]) if behind.op is LOAD]
    return node.size > 4 * max(loads, default=INFLATED_BYTES // 8)
