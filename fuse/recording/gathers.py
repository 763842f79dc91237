"""Reading and writing arrays by computed positions, and by masks."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from fuse.base.backend import Device
from fuse.base.elements import INT64
from fuse.base.errors import GradientError
from fuse.base.layout import Shape, View, broadcast, span, whole
from fuse.base.ops import OPS
from fuse.base.primitives import CUSTOM, LOAD, PLACE, SCATTER, SELECT, SUM, Combining, Fault
from fuse.engine.paths import numpy_may_help
from fuse.engine.runtime import compute, stored_copy, to_host
from fuse.engine.writes import write_at
from fuse.ir.graph import LOCK, Node, copy_of, histories, load, remember, view_of
from fuse.ir.storage import adopt, allocate
from fuse.recording import guards, recorder
from fuse.recording.cell import WRITE_LOSES_GRADIENT, Cell, check_now
from fuse.recording.handle import Handle

UINT64 = np.dtype(np.uint64)


def spread(node: Node, shape: Shape) -> Node:
    return view_of(node, broadcast(whole(node.shape), shape))


def checked_index(index: Node, extent: int, axis: int) -> Node:
    """Indices on a GPU as int64 in [0, extent). One out of range becomes 0, and sets a flag."""
    unsigned = index.dtype.kind == "u" and index.dtype.itemsize < 8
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
        total = recorder.step("add", term, total) if type(total) is Node or total else term
    if type(total) is not Node:
        total = recorder.inner(recorder.full(np.int64(total), (), device))
    return spread(total, view.shape)


def pick(array: Handle, view: View, indices: list[tuple[Node, int]]) -> Node:
    """The elements of `array`'s cell at `positions(view, indices)`, all of them in `array`."""
    if 0 in view.shape:
        return recorder.full(array.dtype.type(0), view.shape, array._device)
    source, view = _table(array, view)
    return recorder.gather(source, positions(view, indices, source.device))


def _table(array: Handle, view: View) -> tuple[Node, View]:
    """What to gather from for `view` of `array`'s cell, and that view of it."""
    cell, layout, _, lenses = array._linked()
    source = cell.node
    if source is None or source.op is LOAD:
        # Only the part in reach, so that writes to the rest do not concern it.
        low, high = span(layout)
        source = cell.read(View((high - low,), (1,), low))
        view = view._replace(offset=view.offset - low)
    for lens in lenses:
        source = recorder.inner(recorder.elementwise(lens.op, (source,), lens.dtype))
    return source, view


def count_true(mask: Node) -> int:
    """This evaluates, and keeps, the mask."""
    if not mask.size:
        return 0
    with LOCK:
        for user in mask.live_users():
            if type(user) is Node and user.op is SELECT and user.args[1] is mask:
                return user.size
    if numpy_may_help(mask.device):
        return int(np.count_nonzero(to_host(mask)))
    total = recorder.reduce(SUM, recorder.convert(mask, INT64), range(len(mask.shape)))
    compute([mask, total])
    return int(to_host(total).item())


def select(values: Node, mask: Node) -> Node:
    """The elements where `mask`, of the same shape, is true. Only their number is computed now."""
    recorder.device_of([values, mask])
    if count := count_true(mask):
        return recorder.with_line(SELECT, (values, mask), (count,), values.dtype)
    return recorder.full(values.dtype.type(0), (0,), values.device)


def place(old: Node, mask: Node, values: Node) -> Node:
    """`old`, with one of `values` at each true element of `mask`."""
    count = count_true(mask)
    if values.size != count:
        raise ValueError(
            f"NumPy boolean array indexing assignment cannot assign {values.size} input values to "
            f"the {count} output values where the mask is true"
        )
    return recorder.with_line(PLACE, (old, mask, values), old.shape, old.dtype) if count else old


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


def put(cell: Cell, at: Node, values: Any, may_repeat: bool = True) -> None:
    """Write to positions of a cell. Of several values for one position, the last wins."""
    if not at.size:
        return
    with LOCK:
        # Evaluated first, so that they read the old data.
        args = [copy_of(at)] + ([copy_of(values, at.shape)] if type(values) is Node else [])
        if cell.is_fixed():
            check_now(args)
        failed = cell.failure(args, beside=args)
        compute(args)
        at, values = args[0], args[-1] if type(values) is Node else values
        size = prod(cell.shape)
        racing = may_repeat and type(values) is Node and at.device.name != "cpu"
        mask = guards.unless(failed, _last_writers(at, size) if racing else np.True_)
        scatter = recorder.scatter(at, values, mask, size)
        if not (histories(cell.node) or histories(values)):
            return write_at(cell.claim(), scatter)
        if cell.is_fixed():
            raise GradientError(WRITE_LOSES_GRADIENT)
        old = cell.read(whole(cell.shape))
        stored = stored_copy(old)
        write_at(stored, scatter)
        new = load(stored)
        remember(new, CUSTOM, (old, values), lambda g: _put_back(g, at))
        cell.write(whole(cell.shape), new)


def _last_writers(at: Node, size: int) -> Node:
    """Which elements of `at` are the last with their position.

    Threads race to leave their number at the position, and then raise it to the greatest. So only
    the positions that are written need a value in the table.
    """
    number = recorder.iota(at.shape, at.device)
    table = allocate(at.device, (size,), INT64)
    for how in (None, Combining(OPS["maximum"], INT64)):
        write_at(table, recorder.with_line(SCATTER, (at, number, np.True_), (size,), INT64, how))
    return recorder.step("equal", number, recorder.gather(load(table), at))


def _put_back(cotangent: Any, at: Node) -> tuple[Any, Any]:
    """The cotangents of the old array and of the values, for `put`."""
    new = type(cotangent)._new
    number = recorder.iota(at.shape, at.device)
    writers, rest = (
        new(recorder.full(np.int64(0), cotangent.shape, at.device)),
        new(cotangent._read()),
    )
    put(writers._cell, at, number)
    put(rest._cell, at, cotangent.dtype.type(0))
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
