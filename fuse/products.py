"""Matrix products. They run in NumPy's BLAS, with no copy of inputs or result on the CPU."""

from typing import Any

import numpy as np

from .arrays import Array
from .creation import together
from .fallback import fallback
from .graph import HISTORIES, copy_of, remember
from .primitives import CUSTOM
from .runtime import compute

__all__ = ["dot", "einsum", "inner", "matmul", "tensordot", "vdot"]


def matmul(x1: Any, x2: Any, /, out: Any = None, **options: Any) -> Any:
    """The matrix product, `x1 @ x2`."""
    if out is not None:
        options["out"] = out
    product = fallback(np.matmul, x1, x2, **options)
    return _with_pullback(product, x1, x2) if HISTORIES and not options else product


def dot(a: Any, b: Any, out: Any = None) -> Any:
    """The sum of products over the last axis of `a` and the second last of `b`."""
    if HISTORIES and out is None and 1 <= np.ndim(b) <= 2 and np.ndim(a):
        return matmul(a, b)
    return fallback(np.dot, a, b, out=out)


def vdot(a: Any, b: Any, /) -> Any:
    """The dot product of the flattened arrays, conjugating `a`."""
    return fallback(np.vdot, a, b)


def inner(a: Any, b: Any, /) -> Any:
    """The sum of products over the last axes."""
    return fallback(np.inner, a, b)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """The sum of products over the given axes."""
    return fallback(np.tensordot, a, b, axes)


def einsum(*operands: Any, **options: Any) -> Any:
    """Sums of products, in Einstein's notation."""
    return fallback(np.einsum, *operands, **options)


def _with_pullback(product: Array, x1: Any, x2: Any) -> Array:
    inputs = tuple(copy_of(x._read()) for x in together((x1, x2)))

    def pullback(g: Any) -> tuple[Any, Any]:
        a, b = map(Array._new, inputs)
        left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        g = g[..., None] if b.ndim == 1 else g
        g = g[..., None, :] if a.ndim == 1 else g
        to_a, to_b = g @ right.mT, left.mT @ g
        return to_a[..., 0, :] if a.ndim == 1 else to_a, to_b[..., 0] if b.ndim == 1 else to_b

    node = copy_of(product._read())
    compute([node])
    remember(node, CUSTOM, inputs, pullback)
    return Array._new(node)
