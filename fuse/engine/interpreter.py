# cython: annotation_typing=False, auto_pickle=False
"""Running a graph through NumPy, for arrays too small to be worth a compiler."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any, cast

import numpy as np

from fuse.base.backend import CpuBackend, load_backend
from fuse.base.contraction import through_numpy
from fuse.base.definitions import DefinedOp
from fuse.base.elements import NARROW, Host
from fuse.base.layout import View
from fuse.base.ops import MATH, Op
from fuse.base.primitives import (
    ARGMAX,
    BITCAST,
    CAST,
    CLIP,
    CONCATENATE,
    CONSTANT,
    COPY,
    GATHER,
    IOTA,
    JOINS,
    LOAD,
    PAD,
    PLACE,
    PRODUCT,
    REDUCE,
    ROLL,
    SCAN,
    SCATTER,
    SELECT,
    UPDATE,
    VIEW,
    WHERE,
    Primitive,
)
from fuse.base.segments import Padding
from fuse.engine.chaining import chains
from fuse.ir.storage import strided
from fuse.ir.terms import Term
from fuse.ir.tracing import Trace

_MOVES = frozenset([LOAD, COPY, VIEW, IOTA, CONSTANT, GATHER, SELECT, PLACE, UPDATE, *JOINS])
_REMAINDERS = ("floor_divide", "remainder", "fmod")  # costly, but exact
_loops: dict[tuple[Any, ...], Any] = {}


def _skipping_nan(keeping_nan: np.ufunc, x: Any, y: Any) -> Any:
    return np.where(y != y, x, np.where(x != x, y, keeping_nan(x, y)))


def _clip(x: Any, low: Any, high: Any) -> Any:
    """A tie keeps `x`. Of equal operands `maximum` gives the second, or of float16 the first."""
    if x.dtype == np.float16:
        return np.minimum(np.maximum(x, low), high)
    return np.minimum(high, np.maximum(low, x))


# Which of two zeros NumPy's own loops give depends on an element's place and a bound's shape.
_CHOICES: dict[str, Callable[..., Any]] = {
    "fmax": partial(_skipping_nan, np.maximum),
    "fmin": partial(_skipping_nan, np.minimum),
    "clip": _clip,
}


class Interpreter:
    """A list of NumPy calls on numbered values: the trace's scalars, then the terms."""

    def __init__(
        self, terms: Sequence[Term], roots: Sequence[Term], scalars: int, own: dict[Term, Any]
    ) -> None:
        """`own` has functions to use for some terms in place of NumPy's."""
        self.scalars = scalars
        self.blank = [None] * len(terms)
        self.loads: list[tuple[int, int]] = []
        self.calls: list[tuple[Any, list[int], int, list[int], int]] = []
        functions = {t: own.get(t) or _function(t) for t in terms if t.op is not LOAD}
        calls = chains(functions, roots)
        # What ufuncs alone make and read is in memory of its own, which its last reader may take.
        temporaries = {t for t, call in calls.items() if type(call[0]) is np.ufunc}
        temporaries -= {arg for t, call in calls.items() if t not in temporaries for arg in call[1]}
        needed = set(roots)
        for term in reversed(terms):
            if term.op is LOAD:
                self.loads.append((scalars + term.order, term.positions[0]))
            if term not in calls:
                continue
            args, dead, out = [], [], -1
            for arg in calls[term][1]:
                if not isinstance(arg, Term):
                    args.append(arg.position)
                    continue
                args.append(scalars + arg.order)
                if arg not in needed:
                    needed.add(arg)
                    dead.append(args[-1])
                    fits = term.shape and arg.shape == term.shape and arg.dtype is term.dtype
                    out = args[-1] if fits and arg in temporaries else out
            self.calls.append((calls[term][0], args, scalars + term.order, dead, out))
        self.calls.reverse()
        last = roots[0]
        self.ends_in_chain = (
            len(roots) == 1 and last in calls and calls[last][0] is not functions[last]
        )

    @np.errstate(all="ignore")
    def run(self, walk: Trace, target: Callable[[], Host] | None = None) -> list[Any]:
        """The value of each root, by its term's `order`. It may be a view of other data.

        If there is a chain to do so, it writes the only root straight to `target()`.
        """
        values = walk.scalars + self.blank
        nodes = walk.nodes
        for index, position in self.loads:
            values[index] = nodes[position].data.host
        for function, args, result, dead, out in self.calls:
            if out >= 0:
                values[result] = function(*[values[arg] for arg in args], out=values[out])
            elif target and self.ends_in_chain and result == self.calls[-1][2]:
                values[result] = function(*[values[arg] for arg in args], out=target())
            elif len(args) == 2:
                values[result] = function(values[args[0]], values[args[1]])
            else:
                values[result] = function(*[values[arg] for arg in args])
            for index in dead:
                values[index] = None
        return values[self.scalars :]


def with_kernel_bits(terms: Sequence[Term]) -> dict[Term, Any] | None:
    """What an interpreter needs in order to give the bits that kernels would; None if it cannot."""
    own = {}
    for term in terms:
        op, kind = term.op, term.dtype.kind
        if op in _MOVES:
            continue
        kinds = {kind, *[arg.dtype.kind for arg in term.args]}
        if term.flags or isinstance(op, DefinedOp) or not kinds <= set("biuf"):
            return None
        if op in (REDUCE, SCAN):  # the order counts, even for the sign of a zero maximum
            is_exact = kind != "f"
        elif "f" in kinds and _has_own_bits(term):
            own[term] = is_exact = _loop(term)
        elif kind == "f" and op.name in _CHOICES:
            own[term], is_exact = _CHOICES[op.name], True
        elif op is SCATTER:  # the CPU takes the updates in NumPy's order
            is_exact = term.data is not None and term.data.op.cost < MATH
        else:
            is_exact = type(op) is Op or op in (WHERE, CLIP, CAST, BITCAST)
        if not is_exact or any([each.dtype in NARROW for each in (term, *term.sources)]):
            return None
    return own


def _has_own_bits(term: Term) -> bool:
    """For a term of floats: one is approximated, and one that is cast may be out of range."""
    if term.op is CAST:
        return term.dtype.kind in "iu"
    return type(term.op) is Op and term.op.cost >= MATH and term.op.name not in _REMAINDERS


def _loop(term: Term) -> Any:
    """The ready-made loop for an elementwise term, if there is one."""
    # A power by a scalar has a way of its own, and passes may show an exponent to be one.
    by_value = "power" in term.op.name
    if by_value and isinstance(term.args[1], Term):
        return None
    key = term.op.name, tuple([each.dtype for each in (term, *term.args)]), by_value
    if key not in _loops:
        function = cast(CpuBackend, load_backend("cpu")).loop_function(*key)
        if function is None:
            return None
        _loops[key] = function
    return _loops[key]


def _function(term: Term) -> Callable[..., Any]:
    op, shape, dtype, data = term.op, term.shape, term.dtype, term.data
    if (reference := op.reference) is not None:
        return partial(reference, dtype=dtype) if type(op) is Primitive and op.typed else reference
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
    if op is UPDATE:
        return partial(_update, data)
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


def _update(view: View, old: Host, value: Any) -> Host:
    result = np.array(old, order="C")
    strided(result, view, result.dtype)[...] = value
    return result


def _place(old: Host, mask: Host, values: Host) -> Host:
    result = np.array(old, order="C")
    result[mask] = values
    return result


def _pad(padding: Padding, source: Host, *fills: Any) -> Any:
    options = {"constant_values": list(zip(fills[::2], fills[1::2]))} if fills else {}
    return np.pad(source, *padding, **options)  # type: ignore[call-overload]
