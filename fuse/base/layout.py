# cython: annotation_typing=False
"""Strided views: pure arithmetic on shapes, strides and offsets, all counted in elements."""

import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, ...]

MAX_RANK = 64
MAX_SIZE = 2**62


class View(NamedTuple):
    """Element `i` of a view is element `offset + i·strides` of its source, taken in C order."""

    shape: Shape
    strides: Shape
    offset: int = 0


_new = tuple.__new__  # a third of the time that View() takes


@lru_cache(maxsize=1024)
def whole(shape: Shape) -> View:
    strides, step = [], 1
    for extent in reversed(shape):
        strides.append(step)
        step *= extent or 1
    return View(shape, tuple(reversed(strides)))


def as_shape(shape: Any, unknown: bool = False) -> Shape:
    """Check a user's shape. `unknown` lets a negative extent through, for `reshape`."""
    single = not isinstance(shape, Iterable) or getattr(shape, "ndim", None) == 0
    extents = (shape,) if single else shape
    result = tuple(map(operator.index, extents))
    if not unknown and any(extent < 0 for extent in result):
        raise ValueError("negative dimensions are not allowed")
    if len(result) > MAX_RANK or prod(filter(None, result)) > MAX_SIZE:
        raise ValueError(
            f"array is too big: shape {result} has more than {MAX_RANK} axes or 2**62 elements"
        )
    return result


def filled_in(shape: Any, size: int) -> Shape:
    """A user's shape for `size` elements, with any -1 worked out."""
    shape = as_shape(shape, unknown=True)
    unknown = [axis for axis, extent in enumerate(shape) if extent < 0]
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    known = prod(extent for extent in shape if extent >= 0)
    if (not known or size % known) if unknown else known != size:
        raise ValueError(f"cannot reshape array of size {size} into shape {shape}")
    return tuple(size // known if extent < 0 else extent for extent in shape)


@lru_cache(maxsize=1024)
def broadcast_shapes(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                listed = " ".join(str(shape).replace(" ", "") for shape in shapes)
                raise ValueError(f"operands could not be broadcast together with shapes {listed}")
    return as_shape(result)


@lru_cache(maxsize=1024)
def broadcast(view: View, shape: Shape) -> View:
    added = len(shape) - len(view.shape)
    if added < 0 or any(old not in (1, new) for old, new in zip(view.shape, shape[added:])):
        raise ValueError(f"could not broadcast an array from shape {view.shape} into shape {shape}")
    strides = (0 if old == 1 else stride for old, stride in zip(view.shape, view.strides))
    return View(shape, (0,) * added + tuple(strides), view.offset)


def permute(view: View, axes: Sequence[int]) -> View:
    shape, strides, offset = view
    return View(tuple(shape[a] for a in axes), tuple(strides[a] for a in axes), offset)


def is_contiguous(view: View) -> bool:
    shape, strides, expected = view[0], view[1], 1
    for axis in range(len(shape) - 1, -1, -1):
        if shape[axis] != 1:
            if strides[axis] != expected:
                return False
            expected *= shape[axis] or 1
    return True


def covers(view: View, size: int) -> bool:
    """Whether `view` is every element of a source of `size`, in order."""
    return is_contiguous(view) and prod(view[0]) == size


def distinct(view: View) -> int:
    """How many elements a view has, less those that a broadcast repeats."""
    return prod([extent for extent, stride in zip(view.shape, view.strides) if stride])


def span(view: View) -> tuple[int, int]:
    """The lowest offset of a view that is not empty, and one past its highest."""
    low = high = view.offset
    for extent, stride in zip(view.shape, view.strides):
        if stride < 0:
            low += (extent - 1) * stride
        else:
            high += (extent - 1) * stride
    return low, high + 1


def compose(outer: View, inner: View) -> View | None:
    """`outer`, a view of `inner`, as a view of `inner`'s source; None if no strides express it."""
    if 0 in outer[0]:
        return whole(outer.shape)
    if not inner[2] and is_contiguous(inner) and prod(inner[0]) > 1:
        return outer
    return _composed(outer, inner)


@lru_cache(maxsize=4096)  # each box of a plan, and each variant of a loop's step, asks again
def _composed(outer: View, inner: View) -> View | None:
    extents: list[int] = []
    strides: list[int] = []
    for extent, stride in zip(inner.shape, inner.strides):
        if extent == 1:
            continue
        if strides and strides[-1] == extent * stride:
            extents[-1] *= extent
            strides[-1] = stride
        else:
            extents.append(extent)
            strides.append(stride)
    if len(extents) <= 1:
        step = strides[0] if strides else 0
        scaled = outer.strides if step == 1 else tuple(stride * step for stride in outer.strides)
        return View(outer.shape, scaled, inner.offset + outer.offset * step)

    # Each outer axis moves the inner coordinates by a fixed step, unless one of them wraps round.
    first = unravel(outer.offset, extents)
    low, high, result = list(first), list(first), []
    for extent, stride in zip(outer.shape, outer.strides):
        second = unravel(outer.offset + stride, extents) if extent > 1 else first
        steps = [b - a for a, b in zip(first, second)]
        for axis, step in enumerate(steps):
            (low if step < 0 else high)[axis] += step * (extent - 1)
        result.append(dot(steps, strides))
    if min(low) < 0 or any(top >= extent for top, extent in zip(high, extents)):
        return None
    return View(outer.shape, tuple(result), inner.offset + dot(first, strides))


def dot(a: Iterable[int], b: Iterable[int]) -> int:
    return sum(map(operator.mul, a, b))


def unravel(offset: int, extents: Sequence[int]) -> list[int]:
    coordinates = []
    for extent in reversed(extents):
        offset, coordinate = divmod(offset, extent)
        coordinates.append(coordinate)
    return coordinates[::-1]


def is_basic(item: Any) -> bool:
    """Whether one item of an index gives a view, as opposed to a gather or a mask."""
    kind = type(item)
    return (
        kind is slice or kind is int or item is None or item is ... or isinstance(item, np.integer)
    )


def index(view: View, key: tuple[Any, ...]) -> View:
    """Apply integers, slices, `None` and `...`."""
    extents, steps, offset = view[0], view[1], view[2]
    ellipses = indexed = 0
    for item in key:
        ellipses += item is ...
        indexed += item is not ... and item is not None
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if indexed > len(extents):
        raise IndexError(
            f"too many indices for array: array is {len(extents)}-dimensional, "
            f"but {indexed} were indexed"
        )
    shape: list[int] = []
    strides: list[int] = []
    axis = 0
    for item in key:
        if type(item) is slice:
            bounds = item.indices(extents[axis])
            start, stop, step = bounds
            length = max(stop - start, 0) if step == 1 else len(range(start, stop, step))
            shape.append(length)
            strides.append(steps[axis] * step if length > 1 and step != 1 else steps[axis])
            if start:
                offset += start * steps[axis]
            axis += 1
        elif item is None:
            shape.append(1)
            strides.append(0)
        elif item is ...:
            end = axis + len(extents) - indexed
            shape += extents[axis:end]
            strides += steps[axis:end]
            axis = end
        else:
            position, extent = int(item), extents[axis]
            if not -extent <= position < extent:
                raise IndexError(
                    f"index {position} is out of bounds for axis {axis} with size {extent}"
                )
            offset += position % extent * steps[axis]
            axis += 1
    return _new(View, (tuple(shape) + extents[axis:], tuple(strides) + steps[axis:], offset))


def surround(box: View, shape: Shape) -> list[View] | None:
    """The slabs of an array of `shape` that lie outside `box`, if that is a slice by steps of 1."""
    source = whole(shape)
    if box.strides != source.strides:
        return None
    slabs = []
    inside: tuple[slice, ...] = ()
    for start, length, extent in zip(unravel(box.offset, shape), box.shape, shape):
        if start + length > extent:
            return None
        slabs += [index(source, (*inside, side)) for side in np.s_[:start, start + length :]]
        inside += (slice(start, start + length),)
    return [slab for slab in slabs if 0 not in slab.shape]
