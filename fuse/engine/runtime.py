# cython: annotation_typing=False, auto_pickle=False
"""Evaluating nodes, by the path that `paths` chooses and within the bounds that `policy` sets."""

import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from fuse.base.callers import user_line
from fuse.base.counters import counters
from fuse.base.definitions import NoReferenceError, blame
from fuse.base.elements import Host
from fuse.base.errors import CompileError, MissingCompilerError
from fuse.base.layout import View, distinct, is_contiguous, permute, span, whole
from fuse.base.orders import inverse, order_of
from fuse.base.primitives import COPY, LOAD
from fuse.base.settings import Scope, current
from fuse.engine import policy
from fuse.engine import program as programs
from fuse.engine.batches import Batch
from fuse.engine.costs import CACHE_BYTES, SHARED_CACHE_BYTES
from fuse.engine.paths import EXACT, is_small, numpy_may_help, why_replayed
from fuse.engine.program import Program, known_program, program_for
from fuse.ir.flags import seal
from fuse.ir.graph import LOCK, Node, copy_of, is_named, load
from fuse.ir.storage import Stored, adopt, allocate, download, upload
from fuse.ir.tracing import Trace, trace

_batch: Batch | None = None  # the one that is open


def compute(nodes: Sequence[Node], in_stages: bool = True) -> None:
    """Turn each of `nodes`, all on one device, into a load."""
    with LOCK:
        if _batch is not None:
            _batch.run()
        groups, in_stages = _compute_or_divide(nodes, in_stages, None)
    if groups:
        _compute_groups(groups, in_stages)


def _compute_or_divide(
    nodes: Sequence[Node], in_stages: bool, batch: Batch | None
) -> tuple[Any, bool]:
    """Compute `nodes`, or else give the groups to compute in turn, and whether in stages."""
    roots = []
    for node in nodes if len(nodes) == 1 else dict.fromkeys(nodes):
        if node.op is LOAD:
            continue
        if 0 in node.shape:
            node.become(allocate(node.device, node.shape, node.dtype))
        elif node.op is COPY and _is_zeros(node):
            # The system's own, which take no memory until they are touched.
            node.become(adopt(node.device, np.zeros(node.shape, node.dtype)))
        else:
            roots.append(node)
    if not roots:
        return None, False
    walk, device = trace(roots), roots[0].device
    program = known_program(walk)
    if program is None:
        if in_stages and (groups := policy.stages(walk)):
            return [*groups, roots], False
        program = program_for(walk)
    if why := why_replayed(program, device):
        if batch is not None:
            batch.run()
        try:
            program.interpret(walk, why in EXACT)
            return None, False
        except NoReferenceError:
            pass
    if program.selections and (groups := selections(program, walk)):
        return [*groups, roots], in_stages
    if not try_kernels(program, walk, None, batch):
        program.interpret(walk)
    return None, False


def _is_zeros(node: Node) -> bool:
    fill = node.args[0]
    large = node.nbytes >= 2 * CACHE_BYTES and node.device.name == "cpu"
    return (
        (large or numpy_may_help(node.device))
        and type(fill) is not Node
        and not any(fill.tobytes())
    )


def _compute_groups(groups: list[list[Node]], in_stages: bool) -> None:
    groups.reverse()
    if len(groups) > 2 and _is_past_the_cache(groups[len(groups) // 2]):
        with LOCK:
            _compute_in_a_batch(groups)
    while groups:
        compute(groups.pop(), in_stages)


def _is_past_the_cache(step: list[Node]) -> bool:
    """Whether steps like this should share their passes over memory. A profile times each."""
    is_large = sum([node.nbytes for node in step]) >= SHARED_CACHE_BYTES // 2
    return is_large and step[0].device.name == "cpu" and _batch is None and not programs.profiler


def _compute_in_a_batch(groups: list[list[Node]]) -> None:
    global _batch
    batch = _batch = Batch(groups[0][0].device)
    try:
        while groups:
            # A signal's handler could read an array's memory, so that must not be left unwritten.
            is_read = any([is_named(node) for node in groups[-1]])
            if rest := _compute_or_divide(groups.pop(), False, batch)[0]:
                _compute_groups(rest, False)
            if is_read:
                batch.run()
    finally:
        try:
            batch.run()
        finally:
            _batch = None


def selections(program: Program, walk: Trace) -> list[list[Node]]:
    """What to evaluate first, so that NumPy makes the selections, at which it is the quicker."""
    if not (program.selections and numpy_may_help(walk.nodes[0].device)):
        return []
    nodes = [walk.nodes[position] for position in program.selections]
    return [
        [n] for node in nodes if not policy.is_inflated(node.args[0]) for n in (*node.args, node)
    ]


def bound_work(node: Node) -> None:
    """Evaluate the start of a new node's graph, if that has grown too long."""
    with LOCK:
        groups = policy.overdue(node)
    last = groups[-1] if groups else []
    _compute_groups(groups, in_stages=False)
    for root in last:
        root.data.cut_at = user_line()
    if last:
        bound_memory()


def bound_memory() -> None:
    """Evaluate the work that keeps memory alive, if that has piled up."""
    if policy.audit_is_due():
        with LOCK:
            groups = policy.hoarded()
        _compute_groups(groups, in_stages=False)


def try_kernels(
    program: Program, walk: Trace, target: Stored | None = None, batch: Batch | None = None
) -> bool:
    """Run a program's kernels, unless the CPU has no compiler."""
    scope: Scope = current()
    if scope.capture is not None:
        scope.capture.running(program)
    try:
        program.launch(walk, scope.threads, target, batch)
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
    """The value of `node`. On the CPU this is the buffer itself: read it, and do not keep it."""
    with LOCK:
        if node.op is not LOAD:
            compute([node])
        stored: Stored = node.data
        if node.device.name == "cpu":
            return stored.host
        if not is_contiguous(stored.view):
            stored = stored_copy(node)
        if stored.buffer.flags:
            seal(node.device)  # so that the download's wait is the only one
    host = download(stored)
    with LOCK:
        stored.buffer.raise_faults()
    return host


def stored_copy(node: Node) -> Stored:
    """The value of `node` in a new buffer, in C order."""
    is_cached = node.nbytes < CACHE_BYTES and numpy_may_help(node.device)
    if node.op is LOAD and (is_cached or is_small(node.size, node.device)):
        return adopt(node.device, np.array(node.data.host, order="C"))
    copy = copy_of(node)
    compute([copy])
    result: Stored = copy.data
    return result


def snapshot(stored: Stored) -> Stored:
    """A copy with the same order of axes. What a broadcast or a window repeats is copied once."""
    view, device = stored.view, stored.buffer.device
    if 0 in view.shape:
        return allocate(device, view.shape, stored.dtype)
    low, high = span(view)
    if high - low < distinct(view):
        part, seen = View((high - low,), (1,), low), view._replace(offset=view.offset - low)
    else:
        order = order_of(view.shape, view.strides) or tuple(range(len(view.shape)))
        extents = tuple([n if stride else 1 for n, stride in zip(view.shape, view.strides)])
        part = permute(view._replace(shape=extents), order)
        dense = permute(whole(part.shape), inverse(order))
        strides = [step if stride else 0 for step, stride in zip(dense.strides, view.strides)]
        seen = View(view.shape, tuple(strides))
    if device.name == "cpu":
        return upload(device, stored.part(part).host, stored.dtype).part(seen)
    return stored_copy(load(stored.part(part))).part(seen)
