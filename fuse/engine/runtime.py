"""Evaluating nodes: with kernels, or through NumPy when they are small."""

import warnings
from collections.abc import Sequence
from functools import cache

import numpy as np

from fuse.base.counters import counters
from fuse.base.definitions import NoReferenceError, blame
from fuse.base.elements import Host
from fuse.base.errors import CompileError, MissingCompilerError
from fuse.base.layout import is_contiguous
from fuse.base.primitives import LOAD
from fuse.base.settings import current
from fuse.engine.loops import stages
from fuse.engine.program import Program, program_for
from fuse.engine.reuse import trace_with_reuse
from fuse.ir.graph import LOCK, Node, copy_of
from fuse.ir.storage import Stored, adopt, allocate, download, strided
from fuse.ir.terms import Trace


def compute(nodes: Sequence[Node], in_stages: bool = True) -> None:
    """Turn each of `nodes`, all on one device, into a load."""
    with LOCK:
        roots = []
        for node in nodes if len(nodes) == 1 else dict.fromkeys(nodes):
            if node.op is LOAD:
                continue
            if 0 in node.shape:
                node.become(allocate(node.device, node.shape, node.dtype))
            else:
                roots.append(node)
        if not roots:
            return
        walk = trace_with_reuse(roots)
        program = program_for(walk)
        if program.size < current().min_kernel_size and roots[0].device.name == "cpu":
            try:
                return program.interpret(walk)
            except NoReferenceError:
                pass
        if in_stages and (positions := stages(program, walk)):
            groups = [roots] + [[walk.nodes[p] for p in group] for group in reversed(positions)]
            del walk  # it would keep every stage's results alive
            while groups:
                compute(groups.pop(), in_stages=False)
        elif not try_kernels(program, walk):
            program.interpret(walk)


def try_kernels(program: Program, walk: Trace, target: Stored | None = None) -> bool:
    """Run a program's kernels, unless the CPU has no compiler."""
    try:
        program.launch(walk, current().threads, target)
    except MissingCompilerError as error:
        if walk.nodes[0].device.name != "cpu":
            raise
        _warn_once(f"{error} Until then, fuse runs through NumPy and fuses nothing.")
        counters.fallbacks += 1
        return False
    except CompileError as error:
        if users := blame(error, [term.op for term in program.terms]):
            raise users from None
        raise
    return True


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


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
            host.setflags(write=False)  # an empty one has memory of its own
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
