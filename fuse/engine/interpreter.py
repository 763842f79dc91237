"""Running a graph through NumPy, for arrays too small to be worth a compiler."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from fuse.base.contraction import through_numpy
from fuse.base.elements import Host
from fuse.base.ops import Op
from fuse.base.primitives import (
    ARGMAX,
    CONCATENATE,
    CONSTANT,
    COPY,
    GATHER,
    IOTA,
    LOAD,
    PAD,
    PLACE,
    PRODUCT,
    REDUCE,
    ROLL,
    SCAN,
    SCATTER,
    SELECT,
    VIEW,
    Primitive,
)
from fuse.base.segments import Padding
from fuse.ir.storage import strided
from fuse.ir.terms import Term
from fuse.ir.tracing import Trace


class Interpreter:
    """A list of NumPy calls on numbered values: the trace's scalars, then the terms."""

    def __init__(self, terms: Sequence[Term], roots: Sequence[Term], scalars: int) -> None:
        self.scalars = scalars
        self.blank = [None] * len(terms)
        self.loads = [(scalars + t.order, t.positions[0]) for t in terms if t.op is LOAD]
        kept = set(roots)
        last_use = {source: term for term in terms for source in term.sources}
        self.calls = [
            (
                _function(term),
                [scalars + a.order if isinstance(a, Term) else a.position for a in term.args],
                scalars + term.order,
                [scalars + s.order for s in term.sources if last_use[s] is term and s not in kept],
            )
            for term in terms
            if term.op is not LOAD
        ]

    @np.errstate(all="ignore")
    def run(self, walk: Trace) -> list[Any]:
        """The value of each root, by its term's `order`. It may be a view of other data."""
        values = walk.scalars + self.blank
        nodes = walk.nodes
        for index, position in self.loads:
            values[index] = nodes[position].data.host
        for function, args, result, dead in self.calls:
            if len(args) == 2:
                values[result] = function(values[args[0]], values[args[1]])
            else:
                values[result] = function(*[values[arg] for arg in args])
            for index in dead:
                values[index] = None
        return values[self.scalars :]


def _function(term: Term) -> Callable[..., Any]:
    op, shape, dtype, data = term.op, term.shape, term.dtype, term.data
    if op.reference is not None:
        typed = isinstance(op, Primitive) and op.typed
        return partial(op.reference, dtype=dtype) if typed else op.reference
    if op is COPY:
        return lambda x: x if x.shape == shape else np.full(shape, x, dtype)
    if op is VIEW:
        return lambda x: strided(np.ascontiguousarray(x), data, dtype)
    if op is IOTA:
        return lambda: np.arange(prod(shape), dtype=dtype).reshape(shape)
    if op is CONSTANT:
        return lambda: dtype.type(data)
    if op is ROLL:
        axes = [axis for axis, shift in enumerate(data) if shift]
        return partial(np.roll, shift=[data[axis] for axis in axes], axis=axes)
    if op is PAD:
        return partial(_pad, data)
    if op is CONCATENATE:
        return lambda *pieces: np.concatenate(pieces, data)
    if op is SELECT:
        return select
    if op is PLACE:
        return _place
    if op is GATHER:
        return np.take
    if op is PRODUCT:
        return through_numpy(data, [source.shape for source in term.sources])
    if op is SCATTER and data:
        return partial(_scatter_reduce, term)
    if op is SCATTER:

        def scatter(positions: Host, values: Any, mask: Any) -> Host:
            positions, values, mask = np.broadcast_arrays(positions, values, mask)
            result = np.zeros(shape, dtype)
            result.reshape(-1)[positions[mask]] = values[mask]
            return result

        return scatter
    if op is SCAN:
        return partial(data.reducer.op.ufunc.accumulate, axis=data.axes[0], dtype=dtype)
    assert op is REDUCE
    if data.reducer.op is not None:
        return partial(data.reducer.op.ufunc.reduce, axis=data.axes, dtype=dtype, keepdims=True)

    def position(x: Host) -> Any:
        rows = np.moveaxis(x, data.axes, range(-len(data.axes), 0)).reshape(*shape, -1)
        return rows.argmax(-1) if data.reducer is ARGMAX else rows.argmin(-1)

    return position


def select(values: Host, mask: Host) -> Host:
    """`values[mask]`. Indexing branches on each element, and takes several times as long."""
    if not values.flags.c_contiguous:
        return values[mask]
    return values.reshape(-1).compress(mask.reshape(-1))


def _scatter_reduce(term: Term, positions: Host, values: Any, mask: Any) -> Host:
    result = np.zeros(term.shape, term.dtype)
    combine_at(result, term.data.op, positions, values, mask)
    return result


def combine_at(table: Host, op: Op, positions: Host, values: Any, mask: Any) -> None:
    """A scatter-reduce into a flat table. NumPy is quick only on flat positions and values."""
    positions, values, mask = np.broadcast_arrays(positions, values, mask)
    wanted = [positions.ravel(), values.ravel()] if mask.all() else [positions[mask], values[mask]]
    with np.errstate(all="ignore"):
        op.ufunc.at(table, *wanted[: op.arity])


def _place(old: Host, mask: Host, values: Host) -> Host:
    result = np.array(old, order="C")
    result[mask] = values
    return result


def _pad(padding: Padding, source: Host, *fills: Any) -> Any:
    options = {"constant_values": list(zip(fills[::2], fills[1::2]))} if fills else {}
    return np.pad(source, *padding, **options)  # type: ignore[call-overload]
