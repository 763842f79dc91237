"""Scatter-reduce: combining values into positions that may repeat, as `add.at` does."""

from math import prod
from typing import Any

import numpy as np

from fuse.base.elements import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType, category, real_of
from fuse.base.layout import whole
from fuse.base.ops import OPS, Op
from fuse.base.primitives import COPY, IMAG, MAKE_COMPLEX, REAL, SCATTER, Combining
from fuse.engine.interpreter import combine_at
from fuse.engine.paths import EXACT, is_small, why_replayed
from fuse.engine.runtime import compute, stored_copy, to_host, try_kernels
from fuse.engine.writes import program_into
from fuse.ir.graph import LOCK, Node, histories, load
from fuse.ir.storage import Stored
from fuse.recording import guards, recorder
from fuse.recording.cell import Cell, check_now
from fuse.recording.searches import in_order

ADD, SUBTRACT = OPS["add"], OPS["subtract"]
_EXTREMES = ("maximum", "minimum", "fmax", "fmin")
_WRAPPING = ("add", "subtract", "multiply", "bitwise_and", "bitwise_or", "bitwise_xor")
_ON_BITS = {
    **dict.fromkeys(("add", "maximum", "fmax", "logical_or", "bitwise_or"), "bitwise_or"),
    **dict.fromkeys(("multiply", "minimum", "fmin", "logical_and", "bitwise_and"), "bitwise_and"),
    **dict.fromkeys(("not_equal", "logical_xor", "bitwise_xor"), "bitwise_xor"),
}


def sums(at: Node, values: Any, size: int, mask: Any = np.True_) -> Node:
    """A vector of zeros, with real `values` added at int64 positions where `mask` is true.

    The values are a node or a NumPy scalar, and broadcast to the positions. Nothing runs yet.
    """
    dtype = values.dtype
    if not (at.size and size):
        return recorder.full(dtype.type(0), (size,), at.device)
    if category(dtype) != "f":
        work = dtype if dtype.itemsize >= 4 else INT32
    else:  # a GPU's own sum is wider than its values
        work = FLOAT64 if at.device.name.startswith("cpu") or dtype == FLOAT64 else FLOAT32
    args = (at, recorder.convert(values, work), mask)
    total = recorder.with_line(SCATTER, args, (size,), work, Combining(ADD, work))
    return total if work == dtype else recorder.cast(recorder.inner(total), dtype)


def combine(cell: Cell, op: Op, loop: DType, at: Node, values: Any) -> None:
    """`op.at` on a cell, which `op` takes as `loop`. Under `grad`, it must add or subtract."""
    with LOCK:
        if histories(cell.node) or histories(values):
            old = cell.read(whole(cell.shape))
            total = recorder.reshape(sums(at, values, old.size), old.shape)
            new = recorder.cast(recorder.apply(op, (old, total)), old.dtype)
            return cell.write(whole(cell.shape), new)
        if cell.device.name == "cpu":
            if cell.dtype.kind in "iu" and _commutes(op, cell.dtype, loop, values):
                loop, values = cell.dtype, recorder.convert(values, cell.dtype)
            return _run(cell, Combining(op, loop), at, values)
        if not _commutes(op, cell.dtype, loop, values):
            return _run(cell, Combining(op, loop, True), *_sorted(at, values, prod(cell.shape)))
        values = recorder.convert(values, cell.dtype)
        if op is SUBTRACT:
            negated = recorder.step("negative", values) if type(values) is Node else None
            op, values = ADD, negated or np.negative(values)
        if cell.dtype.kind != "c" and cell.dtype.itemsize >= 4:
            return _run(cell, Combining(op, cell.dtype), at, values)
        cell.write(whole(cell.shape), _through_copies(cell.read(whole(cell.shape)), op, at, values))
    return None


def _commutes(op: Op, dtype: DType, loop: DType, values: Any) -> bool:
    """Whether, but for rounding, updates may come in any order once they have the type `dtype`."""
    name, kind = op.name, dtype.kind
    if kind == "b":
        return loop == BOOL and name in _ON_BITS
    if kind in "iu":
        fits = loop == dtype or (type(values) is not Node and values.astype(dtype) == values)
        return loop.kind in "iu" and (name in _WRAPPING or (name in _EXTREMES and bool(fits)))
    if name in _EXTREMES:
        return loop.kind == "f" == kind
    # A narrow float is rounded at each step, by so much that the order matters.
    return op in (ADD, SUBTRACT) and kind in "fc" and dtype.itemsize >= 4


def _through_copies(old: Node, op: Op, at: Node, values: Any) -> Node:
    """The new value of an array whose type has no atomic operations."""

    def updated(start: Node, op: Op, values: Any) -> Node:
        copy = Cell(load(stored_copy(start)))
        _run(copy, Combining(op, start.dtype), at, values)
        return copy.read(whole(start.shape))

    if old.dtype.kind != "c":
        work = FLOAT32 if old.dtype.kind == "f" else INT32
        op = OPS[_ON_BITS[op.name]] if old.dtype == BOOL else op
        wide = updated(recorder.convert(old, work), op, recorder.convert(values, work))
        return recorder.cast(wide, old.dtype)

    def part(lens: Any, value: Any) -> Any:
        if type(value) is not Node:
            return lens.reference(value)
        return recorder.inner(recorder.elementwise(lens, (value,), real_of(old.dtype)))

    parts = [updated(part(lens, old), op, part(lens, values)) for lens in (REAL, IMAG)]
    return recorder.elementwise(MAKE_COMPLEX, parts, old.dtype)


def _sorted(at: Node, values: Any, size: int) -> tuple[Node, Any]:
    """The updates as vectors, by position. Those of one position keep their order."""
    bits, step = (at.size - 1).bit_length(), recorder.step
    if (size - 1).bit_length() + bits > 64:
        raise MemoryError(f"{at.size} updates of {size} elements are too many to sort on a GPU")
    numbers = recorder.iota(at.shape, at.device)
    keys = step("bitwise_or", step("left_shift", at, bits), numbers)
    keys = in_order(recorder.reshape(recorder.convert(keys, np.dtype(np.uint64)), (at.size,)))
    if type(values) is Node:
        order = recorder.convert(step("bitwise_and", keys, (1 << bits) - 1), INT64)
        spread = recorder.make(COPY, (values,), at.shape, values.dtype, at.device)
        values = recorder.gather(spread, order)
        compute([values])  # so that a thread reads its run from adjacent addresses
    return recorder.convert(step("right_shift", keys, bits), INT64), values


def _run(cell: Cell, how: Combining, at: Node, values: Any) -> None:
    """A scatter-reduce in the cell's own memory."""
    if cell.is_fixed():
        check_now([at, values])
    size, mask = prod(cell.shape), guards.unless(cell.failure([at, values]))
    scatter = recorder.with_line(SCATTER, (at, values, mask), (size,), cell.dtype, how)
    home: Stored = cell.claim()
    if not is_small(at.size, at.device):
        program, walk = program_into(scatter, whole((size,)))
        if why_replayed(program, at.device) not in EXACT and try_kernels(program, walk, home):
            return
    host = to_host(values) if type(values) is Node else values
    combine_at(home.host.reshape(-1), how.op, to_host(at), host, np.True_)
