"""Reading and writing arrays by computed positions, and by masks."""

from collections import Counter
from collections.abc import Callable, Mapping
from math import prod
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from fuse.base.backend import Device
from fuse.base.elements import INT64
from fuse.base.layout import Shape, View, broadcast, is_contiguous, span, whole
from fuse.base.ops import COSTLY
from fuse.base.primitives import COPY, CUSTOM, ESCAPE, GATHER, IOTA, LOAD, MAX, SCATTER, SUM, Fault
from fuse.engine.reuse import is_inflated
from fuse.engine.runtime import compute, stored_copy, to_host
from fuse.engine.writes import numpy_may_help, write_at
from fuse.ir.graph import HISTORIES, LOCK, SEEN, Node, copy_of, load, reachable, remember, view_of
from fuse.ir.storage import adopt, allocate
from fuse.recording import recorder
from fuse.recording.handle import Handle

UINT64 = np.dtype(np.uint64)
SPARSE = 16  # a mask with one true element in this many, or fewer, selects by a gather
SHORT = 16  # nodes in an expression that a gather may move behind


def spread(node: Node, shape: Shape) -> Node:
    return view_of(node, broadcast(whole(node.shape), shape))


def checked_index(index: Node, extent: int, axis: int) -> Node:
    """Users' indices as int64 in [0, extent). One out of range becomes 0, and sets a flag."""
    unsigned = index.dtype.kind == "u" and index.dtype.itemsize < 8
    if unsigned and extent >> 8 * index.dtype.itemsize:  # a full lookup table
        wide: Node = recorder.convert(index, INT64)
        return wide
    index = recorder.convert(index, INT64)
    if not unsigned:
        negative = recorder.step("less", index, 0)
        index = recorder.inner(recorder.where(negative, recorder.step("add", index, extent), index))
    # One that is still negative is very large without its sign.
    failed = recorder.step("greater_equal", recorder.convert(index, UINT64), extent)
    safe = recorder.inner(recorder.where(failed, 0, index))
    message = f"an index is out of bounds for axis {axis} with size {extent}"
    return recorder.check(safe, failed, Fault(IndexError, message))


def positions(view: View, indices: list[tuple[Node, int]], device: Device) -> Node:
    """The offset of each element of `view`, plus each index times its stride."""
    total: Any = view.offset
    if any(stride and extent > 1 for extent, stride in zip(view.shape, view.strides)):
        low, high = span(view)
        ramp = view_of(
            recorder.iota((high - low,), device), view._replace(offset=view.offset - low)
        )
        total = recorder.step("add", ramp, low)
    for index, stride in indices:
        term = index if stride == 1 else recorder.step("multiply", index, stride)
        total = recorder.step("add", term, total)
    if type(total) is not Node:
        total = recorder.inner(recorder.full(np.int64(total), (), device))
    return spread(total, view.shape)


def pick(array: Handle, view: View, indices: list[tuple[Node, int]]) -> Node:
    """The elements of `array`'s base at `positions(view, indices)`, all of them in `array`."""
    if 0 in view.shape:
        return recorder.full(array.dtype.type(0), view.shape, array._device)
    source, view = _table(array, view)
    return gather(source, positions(view, indices, source.device))


def _table(array: Handle, view: View) -> tuple[Node, View]:
    """What to gather from for `view` of `array`'s base, and that view of it."""
    base, layout, _, lenses = array._linked()
    source = base._read()
    if source.op is LOAD and is_contiguous(source.data.view):
        # Only the part in reach, so that writes to the rest do not concern it.
        low, high = span(layout)
        source = view_of(source, View((high - low,), (1,), low))
        view = view._replace(offset=view.offset - low)
    for lens in lenses:
        source = recorder.inner(recorder.elementwise(lens.op, (source,), lens.dtype))
    return source, view


# The view and shifts of each roll, so that a roll of a pending roll is one gather.
_rolls: WeakKeyDictionary[Node, tuple[View, Counter[int]]] = WeakKeyDictionary()


def roll(array: Handle, shifts: Counter[int]) -> Node:
    """`array`, which is not empty, shifted along some axes."""
    node = array._node
    with LOCK:
        if node is not None and node.op is GATHER and node in _rolls and not HISTORIES:
            source, (view, earlier) = node.args[0], _rolls[node]
            shifts = Counter({axis: earlier[axis] + shifts[axis] for axis in {*earlier, *shifts}})
        else:
            source, view = _table(array, array._layout())
    at = positions(view, [], source.device)
    for axis, shift in sorted(shifts.items()):
        extent, stride = view.shape[axis], view.strides[axis]
        shift %= extent
        place = recorder.iota((extent,) + (1,) * (len(view.shape) - axis - 1), source.device)
        wraps = recorder.step("less", place, shift)
        move = recorder.where(wraps, (extent - shift) * stride, -shift * stride)
        at = recorder.step("add", at, recorder.inner(move))
    result = gather(source, at)
    if result.op is GATHER and result.args[0] is source:
        _rolls[result] = view, shifts
    return result


def gather(source: Node, at: Node) -> Node:
    """`recorder.gather`, moved behind a short pending expression so that the two fuse."""

    def moved(node: Node) -> Node | None:
        if node.shape != source.shape:
            return None
        if node.op is IOTA:
            return at
        loadable = node.op is LOAD and is_contiguous(node.data.view)
        return recorder.inner(recorder.gather(node, at)) if loadable else None

    pending = source.op is not LOAD and not source.flags & SEEN
    behind = reachable([source]) if pending else []
    if any(node.op is GATHER for node in behind):
        # It must be stored anyway. Doing so now cuts a loop at the same place in every step.
        del behind
        compute([source])
    elif behind and is_movable(source, at.size) and (result := rebuilt(source, at.shape, moved)):
        return result
    return recorder.gather(source, at)


def is_movable(source: Node, size: int) -> bool:
    """Whether gathering `size` elements from the inputs of `source` beats storing it."""
    behind = reachable([source])
    if len(behind) > SHORT or source.flags & SEEN or any([n.op is GATHER for n in behind]):
        return False
    for node in behind:
        if node.op.reference is None and node.op is not COPY and node.shape:
            loadable = node.op is IOTA or (node.op is LOAD and is_contiguous(node.data.view))
            if not loadable or node.shape != source.shape:
                return False
    cost, loads = sum(n.op.cost for n in behind), sum(n.op is LOAD for n in behind)
    return loads <= 2 and (cost < COSTLY or size <= 1.5 * source.size)


def rebuilt(root: Node, shape: Shape, replace: Callable[[Node], Node | None]) -> Node | None:
    """The elementwise expression `root` over another shape, if `replace` has each of its inputs."""
    if HISTORIES:  # a gradient may be wanted for one of the nodes that this would bypass
        return None
    done: dict[Node, Node] = {}
    stack = [root]
    with LOCK:
        while stack:
            node = stack[-1]
            waiting = [a for a in node.args if type(a) is Node and a.shape and a not in done]
            if node in done:
                pass
            elif node.op.reference is None and node.op is not COPY:
                if (new := replace(node)) is None:
                    return None
                done[node] = new
            elif waiting:
                stack += waiting
                continue
            else:
                args = tuple(done.get(arg, arg) if type(arg) is Node else arg for arg in node.args)
                if node.op is not COPY:
                    args = tuple(spread(a, shape) if type(a) is Node else a for a in args)
                done[node] = recorder.make(node.op, args, shape, node.dtype, node.device, node.data)
            stack.pop()
    return done[root]


# For each mask that a pending selection uses, one such selection: it has the count and the ranks.
_selections: WeakValueDictionary[Any, Node] = WeakValueDictionary()


# The mask behind the positions of each sparse selection that is pending.
_masks: WeakKeyDictionary[Node, Node] = WeakKeyDictionary()


def _identity(mask: Node) -> Any:
    return (mask.data.buffer, mask.data.view) if mask.op is LOAD else mask


def _selected_from(node: Node, mask: Node) -> Node | None:
    """The values, if `node` is a pending selection of them by `mask`."""
    if node.op is SCATTER:
        _, values, own = node.args
    elif node.op is GATHER:
        values, own = node.args[0], _masks.get(node.args[1])
    else:
        return None
    return values if own and _identity(own) == _identity(mask) else None


def ranks(mask: Node) -> Node:
    """For each true element, how many come before it."""
    running = recorder.scan(SUM, recorder.convert(recorder.reshape(mask, (mask.size,)), INT64), 0)
    return recorder.reshape(recorder.step("subtract", running, 1), mask.shape)


def count_true(mask: Node) -> int:
    """This evaluates, and keeps, the mask."""
    if not mask.size:
        return 0
    if numpy_may_help(mask.device):
        return int(np.count_nonzero(to_host(mask)))
    total = recorder.reduce(SUM, recorder.convert(mask, INT64), range(len(mask.shape)))
    compute([mask, total])
    return int(to_host(total).item())


def select(values: Node, mask: Node) -> Node:
    """The elements where `mask`, of the same shape, is true. Only their number is computed now."""
    recorder.device_of([values, mask])
    with LOCK:
        if mask.op is LOAD and mask.data.buffer.shared:
            mask = load(stored_copy(mask))  # it must not change between counting and selecting
        twin = _selections.get(_identity(mask))
        if twin is not None and _selected_from(twin, mask):
            if twin.op is SCATTER:
                return recorder.scatter(twin.args[0], values, twin.args[2], twin.size)
            if not is_inflated(values):
                return recorder.gather(values, twin.args[1])
        count = count_true(mask)
        sparse = count and count * SPARSE <= mask.size and numpy_may_help(mask.device)
        if sparse and not (HISTORIES or is_inflated(values)):
            at = true_positions(mask)
            node, _masks[at] = recorder.gather(values, at), mask
        else:
            node = recorder.scatter(ranks(mask), values, mask, count)
        _selections[_identity(mask)] = node
    return node


def true_positions(mask: Node) -> Node:
    """Where the true elements are, in C order."""
    if not numpy_may_help(mask.device):
        return select(recorder.iota(mask.shape, mask.device), mask)
    at = np.flatnonzero(to_host(mask)).astype(INT64, copy=False)
    return load(adopt(mask.device, at) if at.size else allocate(mask.device, (0,), INT64))


def nonzero(mask: Node) -> list[Node]:
    flat = true_positions(mask)
    if len(mask.shape) == 1 or not flat.size:
        return [flat] * len(mask.shape)
    return [
        recorder.call("remainder", recorder.step("floor_divide", flat, stride), extent)
        for extent, stride in zip(mask.shape, whole(mask.shape).strides)
    ]


def unselected(value: Node, mask: Node) -> Node:
    """A node of the mask's shape that has `value`'s elements where the mask is true."""
    # `a[mask] = f(a[mask])` is `f(a)` at those places, with no selecting at all.
    dense = rebuilt(value, mask.shape, lambda node: _selected_from(node, mask))
    selections = [n for n in reachable([value]) if _selected_from(n, mask)]
    if dense is not None and any(n.shape == value.shape for n in selections):
        return dense
    count = count_true(mask)
    if value.size != count:
        raise ValueError(
            f"NumPy boolean array indexing assignment cannot assign {value.size} input values to "
            f"the {count} output values where the mask is true"
        )
    if not count:
        return recorder.full(value.dtype.type(0), (), value.device)
    return recorder.gather(value, recorder.step("maximum", ranks(mask), 0))


def put(base: Handle, at: Node, values: Any) -> None:
    """Write to positions of a base array. Of several values for one position, the last wins."""
    if not at.size:
        return
    with LOCK:
        old = base._read() if HISTORIES else None
        # Evaluated first, so that they read the old data, and a bad index changes nothing.
        args = [copy_of(at)] + ([copy_of(values, at.shape)] if type(values) is Node else [])
        compute(args)
        for arg in args:
            arg.data.buffer.raise_faults()
        at, values = args[0], args[-1] if type(values) is Node else values
        size = prod(base.shape)
        racing = type(values) is Node and at.device.name != "cpu"
        mask = _last_writers(at, size) if racing else np.True_
        write_at(base._claim(), recorder.scatter(at, values, mask, size))
        if old and base._node:
            remember(base._node, CUSTOM, (old, values), lambda g: _put_back(g, at))
        elif old and type(values) is Node:
            remember(copy_of(values), ESCAPE, (values,), "a write to shared memory")


def _last_writers(at: Node, size: int) -> Node:
    """Which elements of `at` are the last with their position.

    Threads race to leave their number at the position. Those with a higher number than the one
    left try again, so no atomic operation is needed and the outcome is always the same.
    """
    number = recorder.iota(at.shape, at.device)
    table = allocate(at.device, (size,), INT64)
    trying: Any = np.True_
    while True:
        write_at(table, recorder.scatter(at, number, trying, size))
        left = recorder.gather(load(table), at)
        compute([left])
        trying = recorder.step("greater", number, left)
        if not to_host(recorder.reduce(MAX, trying, range(len(at.shape)))).item():
            return recorder.step("equal", number, left)


def _put_back(cotangent: Any, at: Node) -> tuple[Any, Any]:
    """The cotangents of the old array and of the values, for `put`."""
    new = type(cotangent)._new
    number = recorder.iota(at.shape, at.device)
    writers, rest = (
        new(recorder.full(np.int64(0), cotangent.shape, at.device)),
        new(cotangent._read()),
    )
    put(writers, at, number)
    put(rest, at, cotangent.dtype.type(0))
    won = recorder.call("equal", recorder.gather(writers._read(), at), number)
    return rest, new(recorder.where(won, recorder.gather(cotangent._read(), at), 0))


def take_along(array: Handle, indices: Mapping[int, Node], shape: Shape) -> Node:
    """Index some axes by nodes that are in range and broadcast to `shape`; keep the others."""
    extents, strides, offset = array._layout()
    kept = tuple(
        0 if axis in indices or extents[axis] == 1 else stride
        for axis, stride in enumerate(strides)
    )
    pairs = [(index, strides[axis]) for axis, index in indices.items()]
    return pick(array, View(shape, kept, offset), pairs)
