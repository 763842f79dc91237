"""`tile` and `repeat`, which are broadcasts with their axes merged."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fuse.base.elements import INT64
from fuse.base.layout import Shape, as_shape
from fuse.base.primitives import COPY
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array
from fuse.functions import views
from fuse.recording import recorder


def tile(A: Any, reps: Any) -> Array:
    """Repeat the whole array along each axis."""
    a = as_array(A)
    counts = tuple(map(operator.index, np.atleast_1d(np.asarray(reps))))
    if any(count < 0 for count in counts):
        raise ValueError("negative dimensions are not allowed")
    a = a[(None,) * (len(counts) - a.ndim) + (...,)]
    counts = (1,) * (a.ndim - len(counts)) + counts
    return _repeated(a, counts, each=False)


def _repeated(a: Array, counts: Shape, each: bool) -> Array:
    """Each axis, or `each` element along it, several times: a broadcast, with its axes merged."""
    order = -1 if each else 1
    own = tuple([n for extent in a.shape for n in (1, extent)[::order]])
    spread = tuple([n for pair in zip(counts, a.shape) for n in pair[::order]])
    shape = as_shape([count * extent for count, extent in zip(counts, a.shape)])
    kept = [axis for axis, extent in enumerate(spread) if extent != 1]  # so that the rank stays low
    source = recorder.reshape(a._read(), tuple([own[axis] for axis in kept]))
    node = recorder.make(
        COPY, (source,), tuple([spread[axis] for axis in kept]), a.dtype, a._device
    )
    return Array._array(recorder.finish_as(node, shape))


def repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    """Repeat each element along `axis`, or of the flattened array."""
    array = as_array(a)
    if axis is None or not array.ndim:
        array, axis = views.reshape(array, array.size), axis or 0
    axis = normalize_axis_index(axis, array.ndim)
    extent, counts = array.shape[axis], np.asarray(repeats)
    if counts.size != 1:
        counts = counts.astype(INT64, casting="same_kind" if counts.size else "unsafe")
        picked: Array = array[(slice(None),) * axis + (np.repeat(np.arange(extent), counts),)]
        return picked
    count = operator.index(counts.item())
    if count < 0:
        raise ValueError("negative dimensions are not allowed")
    return _repeated(array, tuple(count if k == axis else 1 for k in range(array.ndim)), each=True)
