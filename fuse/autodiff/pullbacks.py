"""How a cotangent passes back through each kind of node."""

from collections.abc import Container
from math import prod
from typing import Any

import numpy as np

from fuse.base.errors import GradientError
from fuse.base.layout import Shape, View, covers, index, permute, span
from fuse.base.ops import Op
from fuse.base.primitives import (
    CAST,
    CHECK,
    CLIP,
    CONCATENATE,
    COPY,
    CUSTOM,
    GATHER,
    OPAQUE,
    PAD,
    PLACE,
    PROD,
    PRODUCT,
    REDUCE,
    ROLL,
    SCAN,
    SCATTER,
    SELECT,
    SUM,
    UPDATE,
    VIEW,
    WHERE,
    Along,
)
from fuse.base.segments import segments
from fuse.frontend.arrays import Array
from fuse.functions import namespace as xp
from fuse.ir.graph import Derivation, Node
from fuse.recording import gathers, recorder, scatters

# Windows that overlap more than this are summed by one scatter, and not by a write for each offset.
MAX_OVERLAP = 8


class Cotangents:
    """The running total for each node that carries a gradient."""

    def __init__(self, carrying: Container[Node]) -> None:
        self.carrying = carrying
        self.totals: dict[Node, Any] = {}

    def add(self, node: Any, cotangent: Any) -> None:
        if type(node) is Node and node in self.carrying and cotangent is not None:
            part = _unbroadcast(cotangent, node.shape).astype(node.dtype)
            self.totals[node] = self.totals[node] + part if node in self.totals else part

    def result(self, node: Node) -> Any:
        return self.totals[node] if node in self.totals else _zeros(node)

    def pull_back(self, node: Node, step: Derivation) -> None:
        cotangent = self.totals.pop(node, None)
        if cotangent is None or not node.size:
            return
        if any(value.dtype.kind == "c" for value in (node, *step.args)):
            raise GradientError("cannot differentiate through complex numbers")
        if step.op is VIEW:
            self.add_through(step.args[0], step.data, cotangent)
            return
        for arg, part in zip(step.args, _parts(node, step, cotangent)):
            self.add(arg, part)

    def add_through(self, source: Node, view: View, cotangent: Any) -> None:
        """Add the cotangent of a view of `source`."""
        # Sum out broadcasts, then turn and sort the other axes into the source's own order.
        repeated = tuple(a for a, n in enumerate(view.shape) if n == 1 or not view.strides[a])
        cotangent = cotangent.sum(repeated) if repeated else cotangent
        view = index(
            view, tuple(0 if a in repeated else slice(None) for a in range(len(view.shape)))
        )
        turn = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in view.strides)
        view = index(view, turn)
        order = sorted(range(len(view.shape)), key=lambda axis: -view.strides[axis])
        view, cotangent = permute(view, order), cotangent[turn].transpose(order)
        if covers(view, source.size):
            self.add(source, cotangent.reshape(source.shape))
            return
        if prod(view.shape) > MAX_OVERLAP * (span(view)[1] - span(view)[0]):
            at = gathers.positions(view, [], source.device)
            self.add(source, _summed_at(at, cotangent, source.shape))
            return
        total = self.result(source)
        self.totals[source] = total = total._new(total._read())
        _accumulate(total, view, cotangent)


def _accumulate(total: Array, view: View, cotangent: Any) -> None:
    """`total[view] += cotangent`, where the view may show an element more than once."""
    for axis, stride in enumerate(view.strides):
        if span(View(view.shape[axis + 1 :], view.strides[axis + 1 :]))[1] > stride:
            shortest = min(range(axis, len(view.shape)), key=lambda axis: view.shape[axis])
            for i in range(view.shape[shortest]):
                key = (slice(None),) * shortest + (i,)
                _accumulate(total, index(view, key), cotangent[key])
            return
    part = total._view(view)
    part += cotangent


def _summed_at(at: Node, g: Any, shape: Shape) -> Array:
    """Zeros, with `g` added at positions that may repeat."""
    return Array._new(recorder.reshape(scatters.sums(at, g._read(), prod(shape)), shape))


def _zeros(node: Node) -> Array:
    return Array._new(recorder.full(node.dtype.type(0), node.shape, node.device))


def _unbroadcast(cotangent: Any, shape: Shape) -> Any:
    added = cotangent.ndim - len(shape)
    axes = tuple(a for a, n in enumerate((1,) * added + shape) if n != cotangent.shape[a])
    return (cotangent.sum(axes) if axes else cotangent).reshape(shape)


def _parts(node: Node, step: Derivation, g: Any) -> Any:
    """The cotangent of each argument, perhaps still broadcast; None for none."""
    op, data = step.op, step.data
    if op is CUSTOM:
        return data(g)
    y = Array._new(node)
    args: list[Any] = [
        Array._new(arg if type(arg) is Node else recorder.full(arg, (), node.device))
        for arg in step.args
    ]
    if isinstance(op, Op) and op.derivative is not None:
        partials = op.derivative(xp, y, *args)
        return [_scaled(g, p) for p in (partials if isinstance(partials, tuple) else (partials,))]
    if op in (COPY, CAST, CHECK):
        return (g,)
    if op is WHERE:
        return None, xp.where(args[0], g, 0), xp.where(args[0], 0, g)
    if op is CLIP:
        x, low, high = args
        above = xp.maximum(x, low) > high
        below = (x < low) & ~above
        return xp.where(above | below, 0, g), xp.where(below, g, 0), xp.where(above, g, 0)
    if op is UPDATE:
        rest = g._new(g._read())
        rest._view(data)[...] = 0
        return rest, g._new(g._read())._view(data).copy()
    if op is REDUCE:
        return (xp.broadcast_to(_of_reduction(data, args[0], y, g), args[0].shape),)
    if op is SCAN and data.reducer in (SUM, PROD):
        return (_of_scan(data, args[0], y, g),)
    if op is PRODUCT:
        return data.form.pull_back(g, *args)
    if op is GATHER:
        return (_summed_at(step.args[1], g, args[0].shape),)
    if op is SCATTER and data:  # a sum, whose positions are in range even where they are masked
        return None, xp.where(args[2], Array._new(recorder.gather(g._read(), step.args[0])), 0)
    if op is ROLL:
        return (xp.roll(g, [-shift for shift in data], tuple(range(g.ndim))),)
    if op is CONCATENATE:
        return xp.split(g, np.cumsum([arg.shape[data] for arg in args[:-1]]), data)
    if op is PAD:
        return _of_pad(data, args, g)
    if op is SELECT:
        spread = _zeros(step.args[0])
        spread[args[1]] = g
        return (spread,)
    if op is PLACE:
        return xp.where(args[1], 0, g), None, g[args[1]]
    name = data if op is OPAQUE else op.name
    raise GradientError(f"cannot differentiate through {name}: fuse has no derivative for it")


def _scaled(g: Any, partial: Any) -> Any:
    if isinstance(partial, Array) or partial not in (0, 1):
        return g * partial
    return g if partial else None


def _of_reduction(along: Along, x: Any, y: Any, g: Any) -> Any:
    def total(values: Any) -> Any:
        return values.sum(along.axes, keepdims=True)

    if along.reducer is SUM:
        return g
    if along.reducer is not PROD:
        chosen = (x == y) | ((x != x) & (y != y))  # ties share the cotangent
        return xp.where(chosen, g / total(chosen).astype(g.dtype), 0)
    # The product of those before times that of those after, with no division by a zero.
    last = tuple(range(-len(along.axes), 0))
    moved = xp.moveaxis(x, along.axes, last)
    rows = moved.reshape((*moved.shape[: last[0]], -1))
    others = _product_before(rows) * _product_before(rows[..., ::-1])[..., ::-1]
    return g * xp.moveaxis(others.reshape(moved.shape), last, along.axes)


def _product_before(rows: Any) -> Any:
    return xp.concatenate([xp.ones_like(rows[..., :1]), rows[..., :-1].cumprod(-1)], -1)


def _of_scan(along: Along, x: Any, y: Any, g: Any) -> Any:
    (axis,) = along.axes

    def from_the_end(values: Any) -> Any:
        return xp.flip(xp.flip(values, axis).cumsum(axis), axis)

    if along.reducer is SUM:
        return from_the_end(g)
    if x._is_traced:
        return xp.moveaxis(_of_cumprod(*(xp.moveaxis(v, axis, -1) for v in (x, g))), -1, axis)
    zero = x == 0
    first = zero & (zero.cumsum(axis) == 1)
    without = xp.where(first, 1, x).cumprod(axis)
    return xp.where(first, from_the_end(g * without), from_the_end(g * y) / xp.where(zero, 1, x))


def _of_cumprod(x: Any, g: Any) -> Any:
    """Slower than by division, but its own derivatives are right at zeros too.

    It solves `total[i] = g[i] + x[i + 1] * total[i + 1]` by doubling the reach of each element.
    """

    def ahead(values: Any, by: int) -> Any:
        return xp.concatenate([values[..., by:], xp.zeros_like(values[..., :by])], -1)

    total, factor, reach = g, ahead(x, 1), 1
    while reach < x.shape[-1]:
        total, factor = total + factor * ahead(total, reach), factor * ahead(factor, reach)
        reach *= 2
    return _product_before(x) * total


def _of_pad(padding: Any, args: list[Any], g: Any) -> list[Any]:
    """Fold the borders back in, an axis at a time, starting with the one that was padded last."""
    parts: list[Any] = [None] * len(args)
    for axis, own in reversed(list(enumerate(segments(PAD, padding, [args[0].shape])))):
        g, extent, total = xp.moveaxis(g, axis, 0), args[0].shape[axis], 0
        for start, end, first, step, arg in own:
            piece = g[start:end]
            if arg:
                parts[arg] = piece.sum()
                continue
            piece = piece[::step] if step else piece.sum(0, keepdims=True)
            first -= (len(piece) - 1) * (step < 0)
            widths = [(first, extent - first - len(piece))] + [(0, 0)] * (g.ndim - 1)
            total = total + xp.pad(piece, widths)
        g = xp.moveaxis(total, 0, axis)
    return [g, *parts[1:]]
