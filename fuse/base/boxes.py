# cython: annotation_typing=False, auto_pickle=False
"""Boxes: the parts of an array that slices by steps of 1 select."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from fuse.base.layout import Shape, View, dot, unravel, whole


class Box(NamedTuple):
    start: Shape
    extents: Shape

    def view(self, shape: Shape) -> View:
        """This part of an array of `shape`."""
        strides = whole(shape).strides
        return View(self.extents, strides, dot(self.start, strides))

    def cut(self, axis: int, places: list[int]) -> "list[Box]":
        """The boxes between `places` along an axis, which count from this one's start."""
        start, extents = self
        return [
            Box(replaced(start, axis, start[axis] + low), replaced(extents, axis, high - low))
            for low, high in zip([0, *places], [*places, extents[axis]])
        ]

    def edges(self, shape: Shape) -> tuple[tuple[int, int], ...]:
        """Its ends along each axis, counted from the nearer end of `shape`. The far end is -1."""
        ends = zip(self.start, self.extents, shape)
        return tuple([(_edge(low, n), _edge(low + extent, n)) for low, extent, n in ends])


def _edge(place: int, extent: int) -> int:
    return place if 2 * place <= extent else place - extent - 1


def with_edges(edges: tuple[tuple[int, int], ...], shape: Shape) -> Box:
    """The box that has these `edges` in an array of `shape`. Its extents may be negative."""
    ends = [[at if at >= 0 else n + 1 + at for at in pair] for pair, n in zip(edges, shape)]
    return Box(tuple([low for low, _ in ends]), tuple([high - low for low, high in ends]))


def replaced(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


@lru_cache(maxsize=1024)
def as_box(view: View, shape: Shape) -> tuple[Box, Shape] | None:
    """The box that `view` is, if any, and for each axis of `shape` the view's along it, or -1."""
    start = unravel(view.offset, shape)
    extents, axes = [1] * len(shape), [-1] * len(shape)
    by_stride = {step: axis for axis, step in enumerate(whole(shape).strides) if shape[axis] > 1}
    for own, (extent, stride) in enumerate(zip(view.shape, view.strides)):
        if extent == 1:
            continue
        axis = by_stride.pop(stride, None)
        if axis is None or not 0 < extent <= shape[axis] - start[axis]:
            return None
        extents[axis], axes[axis] = extent, own
    return Box(tuple(start), tuple(extents)), tuple(axes)


class Course(NamedTuple):
    """How a view moves through the coordinates of its source."""

    corner: Sequence[int]  # of its first element
    steps: Sequence[Sequence[int]]  # for each of its axes
    lows: Sequence[int]
    highs: Sequence[int]


@lru_cache(maxsize=2048)
def course_of(view: View, shape: Shape) -> Course | None:
    """None if the view runs on from one row of its source into the next."""
    corner = unravel(view.offset, shape)
    steps, lows, highs = [], list(corner), list(corner)
    for extent, stride in zip(view.shape, view.strides):
        second = unravel(view.offset + stride, shape) if extent > 1 else corner
        steps.append([b - a for a, b in zip(corner, second)])
        for axis, step in enumerate(steps[-1]):
            (lows if step < 0 else highs)[axis] += step * (extent - 1)
    for low, high, extent in zip(lows, highs, shape):
        if low < 0 or high >= extent:
            return None
    return Course(corner, steps, lows, highs)
