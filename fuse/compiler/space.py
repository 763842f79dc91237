# cython: annotation_typing=False, auto_pickle=False
"""The index space of one kernel, and the order in which a launch walks it."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, product
from math import prod
from operator import mul
from typing import NamedTuple

from fuse.base.backend import Problem
from fuse.base.layout import Shape, View, dot, whole


def squeeze(shape: Sequence[int]) -> Shape:
    return tuple([extent for extent in shape if extent != 1])


def splits(fine: Shape, coarse: Shape) -> bool:
    """Whether `fine` is `coarse` with some of its axes split."""
    ends = {1, *accumulate(fine, mul)}
    return prod(fine) == prod(coarse) and ends.issuperset(accumulate(coarse, mul))


class Space(NamedTuple):
    """Axes of extent 2 or more, and the part each plays. The others are the kept axes."""

    shape: Shape
    reduced: tuple[int, ...] = ()  # these run along a row
    unrolled: tuple[int, ...] = ()  # the body is written out for each index of these
    scan: bool = False
    split: bool = False  # it splits axes of the results, to match those of a product

    @property
    def kept(self) -> tuple[int, ...]:
        return _other_axes(len(self.shape), self.reduced + self.unrolled)

    @property
    def row(self) -> Shape:
        return self.extents(self.reduced)

    def extents(self, axes: Sequence[int]) -> Shape:
        return tuple([self.shape[axis] for axis in axes])

    def place(self, shape: Shape) -> list[View]:
        """How the space covers a result with a value for each element or each row, if it does.

        The views, like all in a kernel, have the kept axes and then the reduced ones.
        """
        shape = self.shape if self.split and splits(self.shape, shape) else squeeze(shape)
        axes = list(range(len(self.shape)))
        if shape != self.shape:
            axes = [axis for axis in axes if axis not in self.reduced]
            if self.scan or shape != self.extents(axes):
                return []
        strides = dict(zip(axes, whole(shape).strides))
        order = self.kept + self.reduced
        view = View(self.extents(order), tuple([strides.get(axis, 0) for axis in order]))
        steps = [strides[axis] for axis in self.unrolled]
        return [View(*view[:2], offset) for offset in offsets(self.extents(self.unrolled), steps)]

    def along_row(self, view: View) -> bool:
        return bool(self.reduced) and any(view.strides[-len(self.reduced) :])

    def visits(self, view: View) -> int:
        """How many times the kernel computes a value that it sees through `view`."""
        rows = prod(view.shape[: len(view.shape) - len(self.reduced)])
        return rows * prod(self.row) if self.along_row(view) else rows

    def repeats(self, view: View) -> tuple[int, ...]:
        """The kept axes along which `view` is a broadcast."""
        return tuple([axis for axis, stride in zip(self.kept, view.strides) if stride == 0])


@lru_cache(maxsize=256)
def _other_axes(rank: int, axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple([axis for axis in range(rank) if axis not in axes])


def offsets(extents: Shape, strides: Sequence[int]) -> list[int]:
    return [dot(index, strides) for index in product(*map(range, extents))]


def arrange(space: Space, views: Sequence[View], guides: Sequence[View], in_place: bool) -> Problem:
    """Sort the axes by how far `guides` move along them, then merge what all `views` allow."""
    shape = space.extents(space.kept + space.reduced)
    kept = len(space.kept)

    def merged(axes: range) -> list[tuple[int, list[int]]]:
        result: list[tuple[int, list[int]]] = []
        for axis in sorted(axes, key=lambda axis: [-abs(view.strides[axis]) for view in guides]):
            extent, strides = shape[axis], [view.strides[axis] for view in views]
            if result and result[-1][1] == [stride * extent for stride in strides]:
                extent *= result.pop()[0]
            result.append((extent, strides))
        return result

    across = merged(range(kept)) or [(1, [0] * len(views))]
    along = merged(range(kept, len(shape)))
    extents, strides = zip(*across, *along)
    return Problem(extents, len(along), tuple(zip(*strides)), in_place)
