"""`tile` and `repeat`: broadcasts with their axes merged, or with uneven counts, a gather."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fuse.base.elements import INT64
from fuse.base.layout import Shape, as_shape
from fuse.base.nesting import found
from fuse.base.primitives import COPY
from fuse.engine.paths import is_small, numpy_may_help
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array, together
from fuse.functions import views
from fuse.recording import gathers, recorder, searches
from fuse.recording.evaluation import evaluate
from fuse.recording.transfer import from_host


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


def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    """Repeat each element along `axis`, or of the flattened array."""
    array = together([a, *found(repeats, Array)])[0]
    if axis is None or not array.ndim:
        array, axis = views.reshape(array, array.size), axis or 0
    axis = normalize_axis_index(axis, array.ndim)
    counts = as_array(repeats) if found(repeats, Array) else np.asarray(repeats)
    if counts.size != 1:
        return _uneven(array, counts, axis)
    count = operator.index(counts.item())
    if count < 0:
        raise ValueError("negative dimensions are not allowed")
    return _repeated(array, tuple(count if k == axis else 1 for k in range(array.ndim)), each=True)


def _uneven(a: Array, counts: Any, axis: int) -> Any:
    """With a count for each element along `axis`. NumPy answers for counts that it would refuse."""
    extent, device = a.shape[axis], a._device
    if counts.shape != (extent,) or not (np.can_cast(counts.dtype, INT64) or not extent):
        return NotImplemented
    if numpy_may_help(device) and not (a._is_traced or is_small(a.size, device)):
        return NotImplemented  # it copies runs, which is quicker than a gather
    if device.name == "cpu" or not extent:
        at = from_host(np.repeat(np.arange(extent), np.asarray(counts, INT64)), device)
    else:
        ends = counts.cumsum(dtype=INT64)
        facts = np.stack([ends[-1], counts.min()])  # read together, since the shape needs them
        evaluate(found((ends, facts), Array))
        total, least = facts.tolist()
        if least < 0:
            raise ValueError("repeats may not contain negative values.")
        places = recorder.iota(as_shape(total), device)
        at = searches.search(as_array(ends, device=a.device)._read(), places, right=True)
    shape = (*a.shape[:axis], at.size, *a.shape[axis + 1 :])
    at = recorder.reshape(at, at.shape + (1,) * (a.ndim - axis - 1))
    return Array._array(gathers.take_along(a, {axis: at}, shape))
