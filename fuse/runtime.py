"""Evaluating nodes: with kernels, or through NumPy when they are small."""

import warnings
from collections.abc import Sequence
from functools import cache

import numpy as np

from .counters import counters
from .dtypes import Host
from .errors import MissingCompilerError
from .fuser import COSTLY
from .graph import LOCK, SEEN, Node, copy_of, held_outside, reachable
from .layout import is_contiguous
from .primitives import COPY, LOAD, VIEW
from .program import Program, program_for
from .settings import current
from .storage import Stored, adopt, allocate, download, strided
from .terms import Trace, trace

# A result this large that dwarfs its inputs, such as all pairs, is stored only on request.
INFLATED_BYTES = 1 << 26


def compute(nodes: Sequence[Node]) -> None:
    """Turn each of `nodes`, all on one device, into a load."""
    with LOCK:
        roots = []
        for node in dict.fromkeys(nodes):
            if 0 in node.shape and node.op is not LOAD:
                node.become(allocate(node.device, node.shape, node.dtype))
            elif node.op is not LOAD:
                roots.append(node)
        if roots:
            walk = trace_with_reuse(roots)
            program = program_for(walk)
            if not try_kernels(program, walk):
                program.interpret(walk)


def try_kernels(program: Program, walk: Trace, target: Stored | None = None) -> bool:
    """Run a program's kernels, unless it is one for NumPy."""
    scope = current()
    on_cpu = walk.nodes[0].device.name == "cpu"
    if on_cpu and program.size < scope.min_kernel_size:
        return False
    try:
        program.launch(walk, scope.threads, target)
    except MissingCompilerError as error:
        if not on_cpu:
            raise
        _warn_once(f"{error} Until then, fuse runs through NumPy and fuses nothing.")
        counters.fallbacks += 1
        return False
    return True


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def trace_with_reuse(roots: list[Node]) -> Trace:
    """Trace `roots`, and with them whatever is being computed for a second time."""
    walk = trace(roots)
    if not walk.seen:
        return walk
    del walk
    again = _worth_storing(roots)
    return trace(roots + again)


def _worth_storing(roots: list[Node]) -> list[Node]:
    nodes = reachable(roots)
    held = dict(zip(map(id, nodes), held_outside(nodes)))
    found: dict[Node, None] = {}
    stack = [node for node in nodes if not node.flags & SEEN]
    while stack:
        for arg in stack.pop().args:
            if type(arg) is not Node or not arg.flags & SEEN or arg in roots:
                continue
            if arg.op in (VIEW, COPY):
                stack.append(arg)
            # What no array holds is a loop's earlier state, whose history would grow for ever.
            elif (not held[id(arg)] or _is_costly(arg)) and not is_inflated(arg):
                found[arg] = None
    return list(found)


def _is_costly(node: Node) -> bool:
    return sum(behind.op.cost for behind in reachable([node])) >= COSTLY


def is_inflated(node: Node) -> bool:
    if node.nbytes <= INFLATED_BYTES:
        return False
    loads = [behind.size for behind in reachable([node]) if behind.op is LOAD]
    return node.size > 4 * max(loads, default=INFLATED_BYTES // 8)


def to_host(node: Node) -> Host:
    """The value of `node`. On the CPU this is the buffer itself, read-only."""
    with LOCK:
        if node.op is not LOAD:
            compute([node])
        stored = node.data
        if stored.buffer.flags:
            stored.buffer.raise_faults()
        if node.device.name == "cpu":
            host = strided(stored.buffer.frozen_memory(), stored.view, node.dtype)
            host.flags.writeable = False
            return host
        if not is_contiguous(stored.view):
            stored = stored_copy(node)
    return download(stored)


def stored_copy(node: Node) -> Stored:
    """The value of `node` in a new buffer, in C order."""
    if node.op is LOAD and node.device.name == "cpu" and node.size < current().min_kernel_size:
        stored = adopt(node.device, np.array(node.data.host, order="C"))
        stored.buffer.flags = node.data.buffer.flags
        return stored
    copy = copy_of(node)
    compute([copy])
    result: Stored = copy.data
    return result
