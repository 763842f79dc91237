"""Sums of products of two arrays. Matrix products and convolutions are both of this one form.

The space of a contraction is its result's axes and then the summed ones. Each coordinate of each
factor is an affine function over that space, held as a `View`. A factor is zero wherever a
coordinate falls outside it, which is how a convolution is padded.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fuse.base.elements import Host
from fuse.base.layout import Shape, View, compose, dot, span

BLAS_TYPES = "fdFD"
HALF_TYPES = ("float16", "bfloat16")  # by name: a GPU's matrix cores sum these in float32


class Form(Protocol):
    """The operation that a contraction stands for. It must be hashable."""

    @property
    def name(self) -> str: ...

    def pull_back(self, cotangent: Any, left: Any, right: Any) -> tuple[Any, Any]: ...


class Contraction(NamedTuple):
    summed: Shape
    coordinates: tuple[tuple[View, ...], ...]  # for each of the two factors, one for each axis
    form: Form


def located(coordinates: Sequence[View], memory: View) -> View:
    """A factor that lies in `memory`, as a view over the space."""
    steps = zip(*(coordinate.strides for coordinate in coordinates))
    first = dot((coordinate.offset for coordinate in coordinates), memory.strides)
    strides = tuple(dot(step, memory.strides) for step in steps)
    return View(coordinates[0].shape, strides, memory.offset + first)


def seen_through(contraction: Contraction, view: View) -> tuple[tuple[View, ...], ...] | None:
    """The coordinates over a view of the result and the summed axes, if strides express them."""
    factors = []
    for coordinates in contraction.coordinates:
        seen = []
        for shape, strides, offset in coordinates:
            kept = len(shape) - len(contraction.summed)
            if (outer := compose(view, View(shape[:kept], strides[:kept], offset))) is None:
                return None
            seen.append(
                View(view.shape + shape[kept:], outer.strides + strides[kept:], outer.offset)
            )
        factors.append(tuple(seen))
    return tuple(factors)


def overhang(coordinate: View, extent: int) -> tuple[int, int]:
    """How far a coordinate goes before the start of its axis, and past the end."""
    low, high = span(coordinate)
    return max(-low, 0), max(high - extent, 0)


def through_numpy(contraction: Contraction, shapes: Sequence[Shape]) -> Callable[..., Host]:
    """The contraction of factors of these shapes, as one call of `np.matmul`."""
    space = contraction.coordinates[0][0].shape
    kept = range(len(space) - len(contraction.summed))
    left, right = (
        {axis for axis in kept if any(coordinate.strides[axis] for coordinate in coordinates)}
        for coordinates in contraction.coordinates
    )
    batch, columns = sorted(left & right), sorted(right - left)
    rows = [axis for axis in kept if axis not in right]
    summed = list(range(len(kept), len(space)))
    first, second = map(
        _matrices,
        contraction.coordinates,
        shapes,
        ((batch, rows, summed), (batch, summed, columns)),
    )
    order = batch + rows + columns
    shape, back = [space[axis] for axis in order], [order.index(axis) for axis in kept]

    def multiply(a: Host, b: Host) -> Host:
        product: Host = np.matmul(first(a), second(b))  # of narrow floats, this is float32
        return product.astype(a.dtype, copy=False).reshape(shape).transpose(back)

    return multiply


def _matrices(
    coordinates: Sequence[View], shape: Shape, groups: Sequence[list[int]]
) -> Callable[[Host], Host]:
    """A function that lays a factor out with one axis for each group of the space's axes."""
    space = coordinates[0].shape
    axes = [axis for group in groups for axis in group]
    merged = [prod(space[axis] for axis in group) for group in groups]
    units = [View(space, tuple(int(a == axis) for a in range(len(space)))) for axis in axes]
    padding = list(map(overhang, coordinates, shape))
    padded = any(map(any, padding))
    if sorted(units) == sorted(coordinates) and prod(merged) == prod(shape) and not padded:
        order = [coordinates.index(unit) for unit in units]
        return lambda x: x.transpose(order).reshape(merged)
    start = tuple(slice(c.offset + before, None) for c, (before, _) in zip(coordinates, padding))

    def windows(x: Host) -> Host:
        x = np.pad(x, padding) if padded else x
        strides = located(coordinates, View(x.shape, x.strides)).strides
        spread = as_strided(x[start], [space[a] for a in axes], [strides[a] for a in axes])
        return spread.reshape(merged)

    return windows
