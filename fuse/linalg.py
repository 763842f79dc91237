"""Linear algebra that fuses as reductions."""

from typing import Any

import numpy as np

from . import reductions
from .arrays import Array
from .creation import asarray
from .outputs import deliver
from .views import moveaxis

__all__ = ["vecdot", "vector_norm"]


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
    device = getattr(x1, "device", None) if isinstance(x1, Array) else None
    x2 = asarray(x2, device=None if isinstance(x2, Array) else device)
    x1 = asarray(x1, device=device or x2.device)
    if not (x1.ndim and x2.ndim):
        raise ValueError("vecdot: an operand has no axis to multiply along")
    a, b = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the vectors have lengths {a.shape[-1]} and {b.shape[-1]}")
    dtype = np.result_type(a.dtype, b.dtype) if dtype is None else np.dtype(dtype)
    work = np.float32 if dtype == np.float16 else dtype
    a, b = a.astype(work, copy=False), b.astype(work, copy=False)
    total = reductions.sum((a.conj() if a.dtype.kind == "c" else a) * b, -1, work, None, keepdims)
    total = moveaxis(total, -1, axis) if keepdims else total
    return deliver(total.astype(dtype, copy=False)._read(), out, "vecdot")


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Any:
    """The `ord`-norm over `axis`, or of the flattened array."""
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order {ord!r} for vectors")
    x = asarray(x)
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
