"""Linear algebra. Norms, traces and `vecdot` fuse as reductions; the rest is NumPy's."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fuse.base.elements import widened
from fuse.frontend.conversion import as_array, together
from fuse.frontend.mirror import mirror
from fuse.frontend.outputs import deliver
from fuse.frontend.routing import public
from fuse.functions import aggregates as summaries
from fuse.functions import manipulation, namespace, reductions, views
from fuse.functions.views import moveaxis

__all__ = list(np.linalg.__all__)
__getattr__, __dir__ = mirror(globals())

matmul, tensordot = namespace.matmul, namespace.tensordot
matrix_transpose = namespace.matrix_transpose


def _routed(ours: Any) -> Any:
    name = ours.__name__
    theirs = np.vecdot if name == "vecdot" else getattr(np.linalg, name)
    function = public(namespace.route_for(name, ours, theirs))
    function.__module__ = __name__
    return function


@_routed
def vecdot(
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    axis: int = -1,
    keepdims: bool = False,
    dtype: Any = None,
) -> Any:
    """The dot product of vectors along `axis`, conjugating `x1`. Other axes broadcast."""
    x1, x2 = together((x1, x2))
    if not (x1.ndim and x2.ndim):
        raise ValueError("vecdot: an operand has no axis to multiply along")
    a, b = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the vectors have lengths {a.shape[-1]} and {b.shape[-1]}")
    loop = np.vecdot.resolve_dtypes((a.dtype, b.dtype, None))
    dtype = loop[-1] if dtype is None else np.dtype(dtype)
    work = widened(dtype)
    a, b = a.astype(work, copy=False), b.astype(work, copy=False)
    total = reductions.sum((a.conj() if a.dtype.kind == "c" else a) * b, -1, work, None, keepdims)
    total = moveaxis(total, -1, axis) if keepdims else total
    return deliver(total.astype(dtype, copy=False)._read(), out, "vecdot")


@_routed
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Any:
    """The `ord`-norm over `axis`, or of the flattened array."""
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order {ord!r} for vectors")
    x, keepdims = as_array(x), bool(keepdims)
    x = x if x.dtype.kind in "fc" else x.astype(np.float64)
    if ord == 2 or ord is None:
        squares = x.real**2 + x.imag**2 if x.dtype.kind == "c" else x**2
        return squares.sum(axis, keepdims=keepdims) ** 0.5
    size = abs(x)
    if ord == np.inf:
        return size.max(axis, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return size.min(axis, keepdims=keepdims)
    if ord == 0:
        return (x != 0).sum(axis, size.dtype, keepdims=keepdims)
    if ord == 1:
        return size.sum(axis, keepdims=keepdims)
    return (size ** float(ord)).sum(axis, keepdims=keepdims) ** (1 / float(ord))


@_routed
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """A vector norm over one axis or a matrix norm over two; by default, over all of them."""
    x = as_array(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if (axis is None and ord is None) or (len(axes) == 2 and ord in (None, "fro", "f")):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=operator.index(keepdims), ord=ord)
    if len(axes) != 2 or ord not in (1, -1, np.inf, -np.inf) or not x.size:
        return NotImplemented
    sums = vector_norm(x, axis=axes[abs(ord) != 1], keepdims=True, ord=1)
    return (sums.max if ord > 0 else sums.min)(axes, keepdims=bool(keepdims))


@_routed
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    """The norm of each matrix in the last two axes."""
    return norm(x, ord, (-2, -1), keepdims)


@_routed
def diagonal(x: Any, /, *, offset: int = 0) -> Any:
    """A diagonal of each matrix in the last two axes."""
    return views.diagonal(x, offset, -2, -1)


@_routed
def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    """The trace of each matrix in the last two axes."""
    return summaries.trace(x, offset, -2, -1, dtype)


@_routed
def outer(x1: Any, x2: Any, /) -> Any:
    """The outer product of two vectors."""
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("Input arrays must be one-dimensional")
    return manipulation.outer(x1, x2)
