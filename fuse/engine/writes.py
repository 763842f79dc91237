# cython: annotation_typing=False, auto_pickle=False
"""Running a write to part of an array, without any earlier value seeing it.

Each buffer knows the loads that read it. Before a write, those that overlap it get a copy of their
own, or the array moves to a new buffer, whichever copies less. A value that reads only what it
replaces, such as that of `a[1:] += 1`, needs neither: see `engine.donation`.
"""

from contextlib import suppress
from functools import lru_cache
from math import prod
from typing import Any

from fuse.base.layout import View, span, surround, whole
from fuse.base.primitives import COPY, LOAD, PRODUCT, REDUCE
from fuse.engine.costs import CACHE_BYTES, SLAB_SIZE, STORE, UNINTERRUPTED_WORK
from fuse.engine.donation import bytes_to_copy, is_donatable
from fuse.engine.flights import is_being_read, wait_for_readers
from fuse.engine.paths import EXACT, is_small, numpy_may_help, why_replayed
from fuse.engine.program import Program, program_for
from fuse.engine.runtime import (
    compute,
    selections,
    snapshot,
    stored_copy,
    try_kernels,
)
from fuse.ir.graph import Node, copy_of, is_wanted, load, reachable, sources
from fuse.ir.storage import Stored, allocate
from fuse.ir.tracing import Trace, trace

# Past this many live readers they all get copies, so that a write never has many to look through.
MAX_READERS = 32


def run_update(update: Node, may_reuse: bool) -> None:
    """Evaluate an UPDATE whose first argument is a load of a whole buffer. Needs the lock.

    With `may_reuse`, the writer is the only user of that load, and gives up the buffer.
    """
    old, value = update.args
    home, view = old.data, update.data
    target = home.part(view)
    graph = reachable([value]) if type(value) is Node else []
    if graph and value.op is not LOAD and _should_store_first(graph, target):
        with suppress(MemoryError):  # it may still fit in place
            compute([value])
        graph = reachable([value])
    endangered = _endangered(target, old) if may_reuse else []
    inside = set(graph)
    read = [node for node in endangered if node in inside]
    in_place = bool(read) and _may_overwrite(read, graph, target)
    others = [node for node in endangered if node not in inside or is_wanted(node, inside)]

    moves = not may_reuse
    if not home.buffer.fixed:
        moves |= bytes_to_copy(others) >= home.nbytes
        large = prod(view.shape) >= SLAB_SIZE and 2 * target.nbytes > home.nbytes
        moves |= large and bool(read) and not in_place and bool(surround(view, home.view.shape))
    if moves:
        home = _copy_around(home, view)
        store(home.part(view), value)
    elif in_place:
        detach(others)
        try:
            store(target, value)
        except KeyboardInterrupt:
            if target.origin:  # heard only after the kernel, which cannot be stopped
                value.become(target)
            raise
        value.become(target)  # what it was computed from is gone
    else:
        if read:
            compute([value])
            del graph, inside, endangered, read, others  # so that spent loads need no copy
            others = _endangered(target, old)
        detach(others)
        store(target, value)
    update.become(home.part(home.view))


def _may_overwrite(loads: list[Node], graph: list[Node], target: Stored) -> bool:
    """Whether the root of `graph` may overwrite `loads`, which it reads and `target` overlaps.

    Each element must be read only to compute the one that replaces it.
    """
    root, tainted = graph[-1], set(loads)
    if root.op is LOAD or not all([_same_place(node.data, target) for node in loads]):
        return False
    for node in graph:
        if not tainted.isdisjoint(sources(node)):
            tainted.add(node)
            elementwise = node.op is COPY or node.op.reference is not None
            if not elementwise or node.shape != target.view.shape:
                return False
    # The loads themselves get copies if they are wanted.
    computed = list(tainted - {root, *loads})
    return is_donatable(computed, [root]) and not is_being_read(target.buffer)


def _should_store_first(graph: list[Node], target: Stored) -> bool:
    """Whether a value is too small for a kernel, or takes too long to hold off Ctrl-C."""
    size, device = prod(target.view.shape), target.buffer.device
    if is_small(size, device):
        return True
    most = max(UNINTERRUPTED_WORK, 2 * STORE * size)
    return device.name == "cpu" and sum(map(_work, graph)) > most


def _work(node: Node) -> int:
    if node.op is PRODUCT:
        return node.size * prod(node.data.summed) // 8
    size: int = node.args[0].size if node.op is REDUCE else node.size * node.op.cost
    return size


def _endangered(target: Stored, own: Node | None) -> list[Node]:
    """The loads that a write could change."""
    readers = [node for node in target.buffer.live_readers() if node is not own]
    if len(readers) > MAX_READERS:
        return readers
    return [node for node in readers if _overlap(node.data, target)]


def _overlap(a: Stored, b: Stored) -> bool:
    (a_low, a_high), (b_low, b_high) = span(a.view), span(b.view)
    if a_high <= b_low or b_high <= a_low or 0 in a.view.shape:
        return False
    return not _interleave(a.view, b.view)


@lru_cache(maxsize=256)
def _interleave(a: View, b: View) -> bool:
    """Whether the views keep to different parts of some period, as columns and channels do."""

    def part(view: View, period: int) -> tuple[int, int]:
        return span(view._replace(strides=tuple(s if s % period else 0 for s in view.strides)))

    for period in {abs(stride) for stride in b.strides} - {0, 1}:
        (a_low, a_high), (b_low, b_high) = part(a, period), part(b, period)
        if a_high - a_low <= (b_low - a_low) % period <= period - (b_high - b_low):
            return True
    return False


def _same_place(a: Stored, b: Stored) -> bool:
    shape, strides, offset = a.view
    if shape != b.view.shape or offset != b.view.offset:
        return False
    return all([n == 1 or s == t != 0 for n, s, t in zip(shape, strides, b.view.strides)])


def claim(home: Stored) -> Stored:
    """Memory with the contents of `home` that no load reads: itself, if that copies less."""
    readers = home.buffer.live_readers()
    if readers and not home.buffer.fixed and bytes_to_copy(readers) >= home.nbytes:
        moved = stored_copy(load(home)).part(home.view)
        moved.origin = home.origin
        return moved
    detach(readers)
    return home


def claim_part(target: Stored) -> Stored:
    """Likewise for part of a home, which stays where it is."""
    detach(_endangered(target, None))
    return target


def write_at(target: Stored, scatter: Node) -> None:
    """Run a scatter whose arguments are evaluated, into claimed storage."""
    if target.buffer.device.name == "cpu":
        positions, values, _ = (arg.data.host if type(arg) is Node else arg for arg in scatter.args)
        target.host.reshape(-1)[positions] = values
    else:
        walk = trace([scatter])
        try_kernels(program_for(walk, whole(scatter.shape)), walk, target)


def detach(readers: list[Node]) -> None:
    """Give each load a copy of its own. Loads of the same elements share one."""
    copies: dict[View, Stored] = {}
    if readers:
        wait_for_readers(readers[0].data.buffer)
    for node in readers:
        view = node.data.view
        if view not in copies:
            copies[view] = snapshot(node.data)
            copies[view].origin = node.data.origin
        node.become(copies[view])


def _copy_around(home: Stored, view: View) -> Stored:
    """A new buffer with everything of `home` that a write to `view` leaves."""
    shape = home.view.shape
    large = prod(view.shape) >= SLAB_SIZE
    slabs = surround(view, shape) if large and len(view.shape) == len(shape) else None
    if slabs is None:
        return stored_copy(load(home))
    fresh = allocate(home.buffer.device, shape, home.dtype)
    for slab in slabs:
        store(fresh.part(slab), load(home.part(slab)))
    return fresh


def _is_plain_copy(target: Stored, value: Any) -> bool:
    """Whether this is a modest fill, or a copy along long rows, that NumPy may do."""
    if target.nbytes >= CACHE_BYTES or not numpy_may_help(target.buffer.device):
        return False
    if type(value) is Node and value.op is not LOAD:
        return False
    views = [target.view, value.data.view] if type(value) is Node else [target.view]
    one_line = sum([extent > 1 for extent in target.view.shape]) == 1
    return one_line or all([_run(view) >= 32 for view in views])


def _run(view: View) -> int:
    """How many elements are adjacent at a time."""
    run = 1
    for extent, stride in zip(view.shape[::-1], view.strides[::-1]):
        if stride != run and extent > 1:
            break
        run *= extent
    return run


def program_into(root: Node, view: View) -> tuple[Program, Trace]:
    """The program that writes `root` to a view, once NumPy has made the selections it is to."""
    while True:
        walk = trace([root])
        program = program_for(walk, view)
        if not (first := selections(program, walk)):
            return program, walk
        for group in first:
            compute(group)


def store(target: Stored, value: Any) -> None:
    """Write a node or scalar, which broadcasts, where nothing else reads."""
    shape, device = target.view.shape, target.buffer.device
    if not (is_small(prod(shape), device) or _is_plain_copy(target, value)):
        root = copy_of(value, shape) if type(value) is Node else None
        root = root or Node(COPY, (value,), shape, target.dtype, device)
        program, walk = program_into(root, View(shape, target.view.strides))
        if why_replayed(program, device) not in EXACT:
            if try_kernels(program, walk, target):
                return None
        elif type(value) is Node and value.op is not LOAD:
            return program.interpret(walk, True, target)
    if type(value) is Node:
        compute([value])
        value = value.data.host
    target.host[...] = value
    return None
