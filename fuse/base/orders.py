# cython: annotation_typing=False, auto_pickle=False
"""The memory order of results, which decides whether a later `ravel` or `reshape` is a view.

NumPy's rules differ from one function to the next. So fuse asks NumPy: it runs the function on
miniatures, which have at most three elements along each axis, and the real operands' layout.
"""

from functools import lru_cache
from math import prod
from typing import TypeAlias

import numpy as np

from fuse.base.elements import BOOL, DType, Host
from fuse.base.layout import Shape

# The axes from slowest to fastest; None for C's order.
Order: TypeAlias = tuple[int, ...] | None


@lru_cache(maxsize=1024)
def order_of(shape: Shape, strides: Shape) -> Order:
    """Axes that do not move through memory keep their places."""
    moving = [axis for axis, extent in enumerate(shape) if extent > 1 and strides[axis]]
    ranked = sorted(moving, key=lambda axis: -abs(strides[axis]))
    if ranked == moving:
        return None
    places = dict(zip(moving, ranked))
    return tuple(places.get(axis, axis) for axis in range(len(shape)))


@lru_cache(maxsize=1024)
def is_like_c(shape: Shape, strides: Shape) -> bool:
    """Whether every function takes this for C's order. Some put a broadcast axis last."""
    repeats = any([extent > 1 and not stride for extent, stride in zip(shape, strides)])
    return not repeats and order_of(shape, strides) is None


def inverse(order: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(order.index, range(len(order))))


def miniature(shape: Shape, strides: Shape, dtype: DType = BOOL, dense: bool = True) -> Host:
    """Zeros, laid out like an array. One that is not `dense` has gaps between its elements."""
    if 0 in shape:  # an empty slice still has the strides of its array
        full = miniature(tuple([extent or 3 for extent in shape]), strides, dtype, dense)
        return full[tuple([slice(None if extent else 0) for extent in shape])]
    small = tuple(min(extent, 3) for extent in shape)
    stored = [extent if stride else min(extent, 1) for extent, stride in zip(small, strides)]
    order = order_of(shape, strides) or tuple(range(len(shape)))
    spaced = np.zeros(2 * prod(stored), dtype)[:: 2 - dense]
    memory = spaced[: prod(stored)].reshape([stored[axis] for axis in order])
    result = memory.transpose(inverse(order))
    return result if result.shape == small else np.broadcast_to(result, small)


@lru_cache(maxsize=1024)
def elementwise_order(*layouts: tuple[Shape, Shape]) -> Order:
    """The order of a ufunc's result, from the shape and strides of each operand."""
    if not any(order_of(*layout) for layout in layouts):
        return None
    operands = [miniature(*layout) for layout in layouts]
    result = np.nditer([*operands, None], ["zerosize_ok"]).operands[-1]
    return order_of(result.shape, result.strides)
