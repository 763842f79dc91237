"""`tile` and `repeat`, which are broadcasts with their axes merged."""

import operator
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from . import assembly, recorder, views
from .arrays import Array
from .creation import asarray
from .elements import INT64
from .evaluation import evaluate
from .fallback import unprotected
from .graph import load
from .layout import Shape, as_shape
from .primitives import COPY
from .storage import adopt

SHORT_RUN = 16  # adjacent elements, below which a CPU kernel is slow to copy them


def tile(A: Any, reps: Any) -> Array:
    """Repeat the whole array along each axis."""
    a = asarray(A)
    counts = tuple(map(operator.index, np.atleast_1d(np.asarray(reps))))
    if any(count < 0 for count in counts):
        raise ValueError("negative dimensions are not allowed")
    a = a[(None,) * (len(counts) - a.ndim) + (...,)]
    counts = (1,) * (a.ndim - len(counts)) + counts
    short = a.ndim > 1 and 1 < a.shape[-1] < SHORT_RUN and counts[-1] > 1
    if short and prod(counts[:-1]) >= SHORT_RUN and assembly.may_store([a._read()]):
        # Whole rows are few, and far quicker to go along than the pattern.
        a = _repeated(a, (1,) * (a.ndim - 1) + counts[-1:], each=False)
        evaluate(a)
        counts = (*counts[:-1], 1)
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
    array = asarray(a)
    if axis is None or not array.ndim:
        array, axis = views.reshape(array, array.size), axis or 0
    axis = normalize_axis_index(axis, array.ndim)
    extent, counts = array.shape[axis], np.asarray(repeats)
    if counts.size != 1:
        counts = counts.astype(INT64, casting="same_kind" if counts.size else "unsafe")
        # Finding the positions costs as much as repeating the elements.
        if array.size and counts.any() and assembly.may_store([array._read()]):
            return _repeated_now(array, counts, axis)
        picked: Array = array[(slice(None),) * axis + (np.repeat(np.arange(extent), counts),)]
        return picked
    count = operator.index(counts.item())
    if count < 0:
        raise ValueError("negative dimensions are not allowed")
    pixels = 1 < prod(array.shape[axis + 1 :]) < SHORT_RUN and 1 < count < SHORT_RUN
    if pixels and extent >= SHORT_RUN and array.size and assembly.may_store([array._read()]):
        return _repeated_now(array, count, axis)
    return _repeated(array, tuple(count if k == axis else 1 for k in range(array.ndim)), each=True)


def _repeated_now(a: Array, counts: Any, axis: int) -> Array:
    host = np.repeat(unprotected(np.asarray(a)), counts, axis)
    return Array._new(load(adopt(a._device, np.ascontiguousarray(host))))
