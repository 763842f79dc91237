"""Keeping the pending graph bounded, in work and in the memory that it keeps alive.

Connected nodes share a `Chain`, which estimates their cost, so recording pays one addition.
When it passes the limit the graph is measured, and if it really is large it is evaluated.

A time loop should be cut at the same point of its step each time, or every cut would give a new
kernel. So a cut leaves its place in the user's code on the results, and a graph that is built on
those waits, up to a second limit, until the program comes by there again.
"""

import dis
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType

from fuse.base.primitives import COPY, LOAD, VIEW
from fuse.engine import backlog
from fuse.engine.reuse import is_inflated
from fuse.engine.runtime import compute
from fuse.ir.graph import LOCK, Chain, Node, held_outside, reachable
from fuse.ir.storage import Buffer

LIMIT = 448
LAST_LIMIT = 1100
# Inputs that only the graph keeps alive may take the larger of these.
ORPHAN_BYTES, ORPHAN_ARRAYS = 1 << 26, 8
INPUT_UNIT = 1 << 18  # bytes of input that count as one operation

_PACKAGE = str(Path(__file__).parents[1] / "_")[:-1]
_suspended = ContextVar("fuse.unbounded", default=False)


def join(args: tuple[object, ...]) -> Chain:
    """The chain for a node with these arguments."""
    chain = None
    weight = 0
    large: tuple[Buffer, ...] = ()
    for arg in args:
        if type(arg) is not Node:
            continue
        other = arg.chain
        if other is None:
            if arg.op is LOAD:  # inputs bring the next measurement closer, the large ones once
                buffer = arg.data.buffer
                if buffer.nbytes < 4 * INPUT_UNIT:
                    weight += buffer.nbytes // INPUT_UNIT
                else:
                    large += (buffer,)
            continue
        while other.successor:
            other = arg.chain = other.successor
        if chain is None:
            chain = other
        elif other is not chain:
            chain = arg.chain = _merged(chain, other)
    if chain is None:
        chain = Chain()
    for buffer in large:
        if id(buffer) not in chain.inputs:
            own = chain.inputs[id(buffer)] = min(buffer.nbytes // INPUT_UNIT, LIMIT // 5)
            weight += own
    chain.cost += weight
    return chain


def _merged(chain: Chain, other: Chain) -> Chain:
    sites = other.sites if other.cost > chain.cost else chain.sites
    if id(other) < id(chain):  # so that racing threads cannot close a circle
        chain, other = other, chain
    chain.sites = sites
    # Two measured branches mostly share their history. If not, the next measurement shows it.
    chain.cost += other.cost
    if other.measured:
        chain.cost -= min(chain.measured, other.measured)
        chain.measured = max(chain.measured, other.measured)
    if other.inputs:
        chain.cost -= sum([other.inputs[key] for key in other.inputs.keys() & chain.inputs.keys()])
        chain.inputs = other.inputs | chain.inputs
    # Passing the limit sends the nodes that are built on it to `enforce`, which moves them.
    other.successor, other.cost = chain, LIMIT
    return chain


def enforce(node: Node, chain: Chain) -> None:
    """Evaluate a new node, and the arrays behind it, if its chain has grown too long."""
    if chain.successor:
        chain = node.chain = join((*node.args, node))
        chain.cost += node.op.cost
    if chain.cost <= LIMIT or _suspended.get():
        return
    site = _site()
    if chain.sites and site not in chain.sites and chain.cost <= LAST_LIMIT:
        return
    with LOCK:
        nodes = reachable([node])
        cost = sum([behind.op.cost for behind in nodes])
        stored = [behind.data for behind in nodes if behind.op is LOAD]
        sites = {site: None for each in stored for site in each.sites}
        buffers = {each.buffer for each in stored}
        hoards = _hoards(nodes, buffers)
        overdue = (chain.cost if hoards else cost) > LAST_LIMIT
        full = hoards or cost > LIMIT
        if not overdue and not (full and (site in sites or not sites) and not is_inflated(node)):
            # A chain of their own: other branches of the old one have still to be measured.
            measured = Chain()
            measured.cost = measured.measured = chain.cost if hoards else cost
            measured.inputs = dict.fromkeys(map(id, buffers), 0)
            measured.sites = (*sites, None) if full else ()
            for behind in nodes:
                behind.chain = behind.chain and measured
            return
        held = held_outside(nodes)
        del stored, buffers
        del nodes
        if backlog.clear(node):
            chain.sites = ()
            return
        nodes = reachable([node])
        wanted = [n for n, kept in zip(nodes, held) if kept and n.op not in (LOAD, VIEW, COPY)]
        roots = [node] + [n for n in wanted if n.args and not is_inflated(n)]
        del nodes, wanted
        compute(roots)
        chain.sites = ()
        for root in roots:
            root.data.sites = tuple(sites | {site: None})[-16:]
            root.line = user_line()


def _hoards(nodes: list[Node], buffers: set[Buffer]) -> bool:
    sizes = [buffer.nbytes for buffer in buffers]
    allowed = max(ORPHAN_BYTES, ORPHAN_ARRAYS * max(sizes, default=0))
    if sum(sizes) <= allowed:
        return False
    held = held_outside(nodes)
    in_use = {n.data.buffer for n, kept in zip(nodes, held) if n.op is LOAD and kept}
    # A view's node is new, so whether an array still has its buffer shows in the other readers.
    ours = set(nodes)
    orphans = [b.nbytes for b in buffers - in_use if ours.issuperset(b.live_readers())]
    return sum(orphans) > allowed


@contextmanager
def unbounded() -> Iterator[None]:
    """Record one expression that is known to end, leaving its cuts to the planner."""
    token = _suspended.set(True)
    try:
        yield
    finally:
        _suspended.reset(token)


def _site() -> int:
    """Where the program is in the step of its loop, as a hash of the calls made since."""
    frame: FrameType | None = sys._getframe(2)
    calls: list[tuple[int, int]] = []
    while frame is not None and len(calls) < 10:
        code, place = frame.f_code, frame.f_lasti
        calls.append((id(code), place))
        if any(place in loop for loop in _loops(code)):
            break
        frame = frame.f_back
    return hash(tuple(calls))


@lru_cache(maxsize=256)
def _loops(code: CodeType) -> list[range]:
    """The bytecode offsets of each of a user's loop statements."""
    if code.co_filename.startswith(_PACKAGE) or code.co_name.endswith(("comp>", "expr>")):
        return []
    jumps = (step for step in dis.get_instructions(code) if "JUMP_BACKWARD" in step.opname)
    return [range(jump.argval, jump.offset) for jump in jumps]


def user_frame() -> FrameType:
    """The code outside fuse that is recording now."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_PACKAGE) and (caller := frame.f_back):
        frame = caller
    return frame


def user_line() -> str:
    frame = user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
