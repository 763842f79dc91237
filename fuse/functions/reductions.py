"""Reductions and scans, with NumPy's arguments, result types and corner cases."""

import builtins
import operator
from collections.abc import Callable
from functools import partial
from math import prod as product
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fuse.base.elements import BOOL, FLOAT16, FLOAT32, INT64, DType, checked
from fuse.base.layout import broadcast, whole
from fuse.base.primitives import ARGMAX, ARGMIN, FMAX, FMIN, MAX, MIN, PROD, SUM, Reducer
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array
from fuse.frontend.outputs import deliver_exactly, mask_of
from fuse.ir.graph import Node, copy_of, view_of
from fuse.recording import recorder
from fuse.recording.indexing import unsafe_cast

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "max",
    "min",
    "prod",
    "ptp",
    "sum",
]

_IDENTITIES = {SUM: 0, PROD: 1}


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int and ndim:
        return (normalize_axis_index(axis, ndim),)
    if isinstance(axis, list | bool):
        raise TypeError(f"axis must be an integer or a tuple, not {type(axis).__name__}")
    return () if ndim == 0 and axis in (0, -1) else normalize_axis_tuple(axis, ndim)


def finish(node: Node, axes: tuple[int, ...], keepdims: bool, out: Any, name: str) -> Any:
    """Hand back a result that still has its reduced axes."""
    if not operator.index(keepdims):  # a ufunc's reduction takes no None
        node = recorder.finish_as(node, tuple(n for a, n in enumerate(node.shape) if a not in axes))
    if out is not None and getattr(out, "shape", node.shape) != node.shape:
        raise ValueError(f"{name}: `out` has shape {out.shape}, but the result {node.shape}")
    return deliver_exactly(node, out, name)


def mask_for(where: Any, node: Node) -> Node:
    mask = mask_of(where, node)
    return view_of(mask, broadcast(whole(mask.shape), node.shape))


def _total_type(source: DType, dtype: Any, out: Any) -> DType:
    if dtype is not None:
        return checked(dtype)
    if hasattr(out, "dtype"):  # any other `out`, such as `...`, is left to NumPy later
        return checked(np.result_type(source, out.dtype))
    return {"b": INT64, "i": INT64, "u": np.dtype(np.uint64)}.get(source.kind, source)


def _cast(node: Node, dtype: DType) -> Node:
    return node if node.dtype == dtype else recorder.inner(unsafe_cast(node, dtype))


def _widened(
    reducer: Reducer, node: Node, dtype: DType, along: Callable[[Reducer, Node], Node]
) -> Node:
    """Run `along` in `dtype`; a float16 total is rounded once, at the end."""
    node = _cast(node, dtype)
    if dtype == BOOL and reducer in _IDENTITIES:
        return along(MAX if reducer is SUM else MIN, node)
    if dtype == FLOAT16 and reducer in _IDENTITIES:
        return recorder.cast(recorder.inner(along(reducer, _cast(node, FLOAT32))), dtype)
    return along(reducer, node)


def reduce(
    reducer: Reducer,
    node: Node,
    axes: tuple[int, ...],
    dtype: DType,
    initial: Any = None,
    where: Any = True,
) -> Node:
    assert reducer.op is not None
    name = reducer.op.name
    if isinstance(initial, Array) and not initial.shape:
        initial = _cast(initial._read(), dtype)
    elif initial is not None:
        initial = np.array(initial, dtype)[()]
    identity = dtype.type(_IDENTITIES[reducer]) if reducer in _IDENTITIES else initial
    if where is not True:
        if identity is None:
            raise ValueError(
                f"reduction operation '{name}' does not have an identity, so to use a where mask "
                "one has to specify 'initial'"
            )
        node = recorder.inner(recorder.where(mask_for(where, node), _cast(node, dtype), identity))
    if product(node.shape[axis] for axis in axes) == 0:
        if identity is None:
            raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(node.shape))
        if type(initial) is Node:
            return copy_of(initial, shape)
        return recorder.full(identity if initial is None else initial, shape, node.device)
    total = _widened(reducer, node, dtype, partial(recorder.reduce, axes=axes))
    return total if initial is None else recorder.call(name, initial, recorder.inner(total))


def _reduction(
    reducer: Reducer,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    node = as_array(a)._read()
    axes = axes_of(axis, len(node.shape))
    if reducer in _IDENTITIES:
        dtype = _total_type(node.dtype, dtype, out)
    total = reduce(
        reducer, node, axes, checked(node.dtype if dtype is None else dtype), initial, where
    )
    return finish(total, axes, keepdims, out, reducer.name.lower())


def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The sum over `axis`, at least as accurate as NumPy's."""
    return _reduction(SUM, a, axis, dtype, out, keepdims, initial, where)


def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The product over `axis`."""
    return _reduction(PROD, a, axis, dtype, out, keepdims, initial, where)


def max(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The largest element over `axis`; NaN if there is one."""
    return _reduction(MAX, a, axis, None, out, keepdims, initial, where)


def min(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The smallest element over `axis`; NaN if there is one."""
    return _reduction(MIN, a, axis, None, out, keepdims, initial, where)


amax, amin = max, min


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """The largest element less the smallest."""
    a = as_array(a)
    spread = max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)
    return deliver_exactly(spread._read(), out, "ptp")


def any(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    """Whether any element over `axis` is true."""
    return _reduction(SUM, a, axis, BOOL, out, keepdims, None, where)


def all(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    """Whether every element over `axis` is true."""
    return _reduction(PROD, a, axis, BOOL, out, keepdims, None, where)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """How many elements over `axis` are not zero."""
    return sum(Array._new(_cast(as_array(a)._read(), BOOL)), axis, keepdims=keepdims)


def position(reducer: Reducer, node: Node, axis: Any) -> tuple[Node, tuple[int, ...]]:
    if isinstance(axis, tuple):
        raise TypeError("'tuple' object cannot be interpreted as an integer")
    axes = axes_of(axis, len(node.shape))
    if builtins.any(node.shape[axis] == 0 for axis in axes):
        raise ValueError(f"attempt to get {reducer.name.lower()} of an empty sequence")
    return recorder.reduce(reducer, node, axes), axes


def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """The first position of the largest element, or of a NaN."""
    return finish(*position(ARGMAX, as_array(a)._read(), axis), bool(keepdims), out, "argmax")


def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """The first position of the smallest element, or of a NaN."""
    return finish(*position(ARGMIN, as_array(a)._read(), axis), bool(keepdims), out, "argmin")


def _scan(reducer: Reducer, a: Any, axis: Any, dtype: Any, out: Any) -> Any:
    if isinstance(axis, tuple | bool):
        return NotImplemented
    node = as_array(a)._read()
    if axis is None or not node.shape:
        node = recorder.reshape(node, (node.size,))
    axis = normalize_axis_index(axis or 0, len(node.shape))
    if reducer in _IDENTITIES:
        dtype = _total_type(node.dtype, dtype, out)
    dtype = checked(node.dtype if dtype is None else dtype)
    running = _widened(reducer, node, dtype, partial(recorder.scan, axis=axis))
    return finish(running, (), True, out, "accumulate")


def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """The running sum along `axis`, or over the flattened array."""
    return _scan(SUM, a, axis, dtype, out)


def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """The running product along `axis`, or over the flattened array."""
    return _scan(PROD, a, axis, dtype, out)


def _logical(function: Callable[..., Any], reducer: Reducer) -> Callable[..., Any]:
    return lambda a, axis, dtype=None, *args, **kwargs: function(
        reducer, a, axis, BOOL, *args, **kwargs
    )


def _by_ufunc(function: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    plain = {r.op.name: partial(function, r) for r in (SUM, PROD, MAX, MIN, FMAX, FMIN) if r.op}
    return plain | {"logical_or": _logical(function, SUM), "logical_and": _logical(function, PROD)}


UFUNC_REDUCTIONS, UFUNC_SCANS = _by_ufunc(_reduction), _by_ufunc(_scan)
