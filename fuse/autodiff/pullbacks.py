"""How a cotangent passes back through each kind of node."""

from collections.abc import Container
from math import prod
from typing import Any

import numpy as np

import fuse
from fuse.base.counters import counters
from fuse.base.layout import Shape, View, covers, index, permute, span
from fuse.base.ops import Op
from fuse.base.primitives import (
    CAST,
    CHECK,
    CLIP,
    COPY,
    CUSTOM,
    GATHER,
    OPAQUE,
    PROD,
    PRODUCT,
    REDUCE,
    SCAN,
    SCATTER,
    SUM,
    UPDATE,
    VIEW,
    WHERE,
    Along,
)
from fuse.frontend.arrays import Array
from fuse.ir.graph import Derivation, Node, load, remember
from fuse.ir.storage import upload
from fuse.recording import recorder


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
            raise TypeError("cannot differentiate through complex numbers")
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
        partials = op.derivative(fuse, y, *args)
        return [_scaled(g, p) for p in (partials if isinstance(partials, tuple) else (partials,))]
    if op in (COPY, CAST, CHECK):
        return (g,)
    if op is WHERE:
        return None, fuse.where(args[0], g, 0), fuse.where(args[0], 0, g)
    if op is CLIP:
        x, low, high = args
        above = fuse.maximum(x, low) > high
        below = (x < low) & ~above
        return fuse.where(above | below, 0, g), fuse.where(below, g, 0), fuse.where(above, g, 0)
    if op is UPDATE:
        rest = g._new(g._read())
        rest._view(data)[...] = 0
        return rest, g._new(g._read())._view(data).copy()
    if op is REDUCE:
        return (fuse.broadcast_to(_of_reduction(data, args[0], y, g), args[0].shape),)
    if op is SCAN and data.reducer in (SUM, PROD):
        return (_of_scan(data, args[0], y, g),)
    if op is PRODUCT:
        return data.form.pull_back(g, *args)
    if op is GATHER:
        return (_scatter_sum(g, step.args[1], args[0].shape),)
    if op is SCATTER:
        at = fuse.where(args[2], args[0], 0)
        return None, fuse.where(args[2], Array._new(recorder.gather(g._read(), at._read())), 0)
    name = data if op is OPAQUE else op.name
    raise TypeError(f"cannot differentiate through {name}: fuse has no derivative for it")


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
        return fuse.where(chosen, g / total(chosen).astype(g.dtype), 0)
    # The product of the others, with no division by zero. A lone other zero stays in as a factor,
    # so that second derivatives are right too.
    zero = x == 0
    factors, zeros = fuse.where(zero, 1, x), fuse.where(zero, x, 0)
    others = total(zero) - zero
    rest = fuse.where(others == 0, 1, fuse.where(others == 1, total(zeros) - zeros, 0))
    return g * factors.prod(along.axes, keepdims=True) / factors * rest


def _of_scan(along: Along, x: Any, y: Any, g: Any) -> Any:
    (axis,) = along.axes

    def from_the_end(values: Any) -> Any:
        return fuse.flip(fuse.flip(values, axis).cumsum(axis), axis)

    if along.reducer is SUM:
        return from_the_end(g)
    zero = x == 0
    first = zero & (zero.cumsum(axis) == 1)
    without = fuse.where(first, 1, x).cumprod(axis)
    return fuse.where(
        first, from_the_end(g * without), from_the_end(g * y) / fuse.where(zero, 1, x)
    )


def _scatter_sum(g: Array, at: Node, shape: Shape) -> Array:
    """Sum `g` into `at` of a zero array. NumPy does it, since the order must be repeatable."""
    counters.fallbacks += 1
    source = g._read()
    flat, weights = np.asarray(Array._new(at)).ravel(), np.asarray(Array._new(source)).ravel()
    node = load(upload(at.device, np.bincount(flat, weights, prod(shape)).reshape(shape), g.dtype))
    remember(node, CUSTOM, (source,), lambda back: (Array._new(recorder.gather(back._read(), at)),))
    return Array._new(node)
