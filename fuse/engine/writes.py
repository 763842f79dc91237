"""Writing into part of an evaluated array, without any earlier value seeing it.

Each buffer knows the loads that read it. Before a write, those that overlap it and are still
wanted get a copy of their own, or the array moves to a new buffer, whichever copies less.
"""

from contextlib import suppress
from functools import lru_cache
from math import prod
from typing import Any

from fuse.base.backend import Device
from fuse.base.layout import View, span, surround, whole
from fuse.base.primitives import CHECK, COPY, LOAD, PRODUCT, REDUCE
from fuse.base.settings import current
from fuse.compiler.space import squeeze
from fuse.engine.program import program_for
from fuse.engine.reuse import trace_with_reuse
from fuse.engine.runtime import compute, stored_copy, try_kernels
from fuse.ir.graph import Node, copy_of, held_outside, load, reachable
from fuse.ir.storage import Stored, allocate

# Past this many live readers they all get copies, so that a write never has many to look through.
MAX_READERS = 32
# Ctrl-C cannot stop a CPU kernel that overwrites an array. So a value that costs more than this, in
# all and for each element written, is stored first.
LONG_COST, LONG_COST_EACH = 1 << 30, 16
# From this size, a write to most of an array may copy only what surrounds it.
SURROUND_SIZE = 1 << 16
# From here a write looks for readers that lie between its elements, to leave them alone.
INTERLEAVED_BYTES = 1 << 14
# Below this, NumPy fills or copies a slice in less time than planning a launch for it takes.
PLAIN_COPY_BYTES = 2 << 20

# Weak references to copies of arrays, for as long as nothing at all is written in place.
COPIES: dict[Any, Any] = {}


def write(home: Stored, view: View, value: Any, own: Node | None) -> Stored | None:
    """Write a node or scalar, which broadcasts, to `view` of an array's storage. Needs the lock.

    `own` is the array's load, which is meant to change. Returns the new storage if it moved.
    """
    COPIES.clear()
    target = home.part(view)
    if type(value) is Node and value.op is not LOAD:
        if _is_small(target):
            compute([value])
        elif _is_long(value, target):
            with suppress(MemoryError):  # it may still fit in place
                compute([value])
    endangered = _endangered(target, own)
    in_graph, survivors, in_step = _examine(value, target, endangered)
    must_move = has_snapshot(home)
    if not home.buffer.shared:
        must_move |= sum(node.nbytes for node in survivors) >= home.nbytes
        large = prod(view.shape) >= SURROUND_SIZE and 2 * target.nbytes > home.nbytes
        must_move |= large and in_graph and not in_step and bool(surround(view, home.view.shape))
    if must_move:
        fresh = _copy_around(home, view)
        store(fresh.part(view), value)
        return fresh
    if in_step:
        detach(survivors)
        try:
            store(target, value)
        except KeyboardInterrupt:
            if target.origin:  # heard only after the kernel, which cannot be stopped
                value.become(target)
            raise
        value.become(target)  # what it was computed from is gone
    else:
        if in_graph:
            compute([value])
        del endangered, survivors
        detach(_readers(target, _endangered(target, own)))
        store(target, value)
    return None


def _is_small(target: Stored) -> bool:
    on_cpu = target.buffer.device.name == "cpu"
    return on_cpu and prod(target.view.shape) < current().min_kernel_size


def numpy_may_help(device: Device) -> bool:
    """Whether NumPy may move data where it is the quicker. `min_kernel_size=0` forbids that."""
    return device.name == "cpu" and current().min_kernel_size > 0


def _is_plain_copy(target: Stored, value: Any) -> bool:
    """Whether this is a modest fill, or a copy along long rows, that NumPy may do."""
    if target.nbytes >= PLAIN_COPY_BYTES or not numpy_may_help(target.buffer.device):
        return False
    views = [target.view]
    if type(value) is Node:
        if value.op is not LOAD:
            return False
        views.append(value.data.view)
    return len(squeeze(target.view.shape)) == 1 or all([_run(view) >= 32 for view in views])


def _run(view: View) -> int:
    """How many elements are adjacent at a time."""
    run = 1
    for extent, stride in zip(view.shape[::-1], view.strides[::-1]):
        if stride != run and extent > 1:
            break
        run *= extent
    return run


def _is_long(value: Node, target: Stored) -> bool:
    if target.buffer.device.name != "cpu":
        return False
    most = max(LONG_COST, LONG_COST_EACH * prod(target.view.shape))
    return sum(map(_cost, reachable([value]))) > most


def _cost(node: Node) -> int:
    if node.op is PRODUCT:
        return node.size * prod(node.data.summed) // 8
    size: int = node.args[0].size if node.op is REDUCE else node.size * node.op.cost
    return size


def has_snapshot(home: Stored) -> bool:
    buffer = home.buffer
    return buffer.frozen is not None and buffer.frozen() is not None and not buffer.shared


def _endangered(target: Stored, own: Node | None) -> set[int]:
    """The ids of the loads that a write could change; ids, so that reference counts stay true."""
    readers = [node for node in target.buffer.live_readers() if node is not own]
    if len(readers) > MAX_READERS and not target.buffer.shared:
        return set(map(id, readers))
    return {id(node) for node in readers if _overlap(node.data, target)}


def _readers(target: Stored, ids: set[int]) -> list[Node]:
    return [node for node in target.buffer.live_readers() if id(node) in ids] if ids else []


def _overlap(a: Stored, b: Stored) -> bool:
    (a_low, a_high), (b_low, b_high) = a.addresses(), b.addresses()
    if a_high <= b_low or b_high <= a_low or 0 in a.view.shape:
        return False
    comparable = a.buffer is b.buffer and a.dtype.itemsize == b.dtype.itemsize
    return not (comparable and b.nbytes >= INTERLEAVED_BYTES and _interleave(a.view, b.view))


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


def _examine(value: Any, target: Stored, endangered: set[int]) -> tuple[bool, list[Node], bool]:
    """Whether `value` reads endangered data; the endangered loads that outlive the write; and
    whether `value` reads each such element only to replace it, so that it can run in place."""
    nodes = reachable([value]) if endangered and type(value) is Node else []
    held = held_outside(nodes)
    ours = {id(node) for node in nodes} & endangered
    outside = _readers(target, endangered - ours)
    if not ours:
        return False, outside, False

    users: dict[int, list[int]] = {}
    for position, node in enumerate(nodes):
        for arg in node.args:
            users.setdefault(id(arg), []).append(position)
    tainted = [position for position, node in enumerate(nodes) if id(node) in ours]
    outside += [nodes[position] for position in tainted if held[position]]
    in_step = value.op is not LOAD and all(_same_place(nodes[p].data, target) for p in tainted)
    for position in tainted:
        node = nodes[position]
        elementwise = node.op in (LOAD, COPY) or node.op.reference is not None
        in_step &= elementwise and node.shape == target.view.shape
        in_step &= position == 0 or not held[position]
        tainted += users.pop(id(node), ())
    return True, outside, in_step and not _may_fail(nodes)


def _same_place(a: Stored, b: Stored) -> bool:
    return a.pointer == b.pointer and a.view[:2] == b.view[:2] and a.dtype == b.dtype


def _may_fail(nodes: list[Node]) -> bool:
    return any(n.op is CHECK or (n.op is LOAD and n.data.buffer.flags) for n in nodes)


def claim(home: Stored, view: View, own: Node | None) -> Stored | None:
    """Leave nothing else reading `view` of an array's storage. Returns the new one if it moved."""
    COPIES.clear()
    target = home.part(view)
    readers = _readers(target, _endangered(target, own))
    costly = readers and sum(node.nbytes for node in readers) >= home.nbytes
    if has_snapshot(home) or (costly and not home.buffer.shared):
        return stored_copy(load(home))
    detach(readers)
    return None


def write_at(target: Stored, scatter: Node) -> None:
    """Run a scatter whose arguments are evaluated, into claimed storage."""
    if target.buffer.device.name == "cpu":
        positions, values, _ = (arg.data.host if type(arg) is Node else arg for arg in scatter.args)
        target.host.reshape(-1)[positions] = values
    else:
        walk = trace_with_reuse([scatter])
        try_kernels(program_for(walk, whole(scatter.shape)), walk, target)


def detach(readers: list[Node]) -> None:
    for node in readers:
        node.become(stored_copy(node))


def _copy_around(home: Stored, view: View) -> Stored:
    """A new buffer with everything of `home` that a write to `view` leaves."""
    shape = home.view.shape
    large = prod(view.shape) >= SURROUND_SIZE
    slabs = surround(view, shape) if large and len(view.shape) == len(shape) else None
    if slabs is None:
        return stored_copy(load(home))
    fresh = allocate(home.buffer.device, shape, home.dtype)
    for slab in slabs:
        store(fresh.part(slab), load(home.part(slab)))
    return fresh


def store(target: Stored, value: Any, to_stay: bool = False) -> None:
    """Write where nothing else reads. An error in `value` is raised before anything changes.

    A value that is `to_stay` there gets no buffer of its own for being wanted again.
    """
    shape, device = target.view.shape, target.buffer.device
    if type(value) is Node and _may_fail(reachable([value])):
        compute([value])
        value.data.buffer.raise_faults()
    if not (_is_small(target) or _is_plain_copy(target, value)):
        if type(value) is Node:
            root = value if to_stay and value.op.reference else copy_of(value, shape)
        else:
            root = Node(COPY, (value,), shape, target.dtype, device)
        walk = trace_with_reuse([root])
        if try_kernels(program_for(walk, View(shape, target.view.strides)), walk, target):
            return
    if type(value) is Node:
        compute([value])
        value = value.data.host
    target.host[...] = value
