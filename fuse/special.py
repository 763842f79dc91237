"""Special functions that fuse like any other operation, with SciPy's names and conventions."""

import math
from typing import Any

import numpy as np

import fuse
from fuse.base.elements import category, widened
from fuse.frontend.arrays import Array
from fuse.functions.creation import asarray
from fuse.recording import recorder

__all__ = [
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "gammaln",
    "log_softmax",
    "logit",
    "logsumexp",
    "ndtr",
    "relu",
    "rsqrt",
    "softmax",
    "xlogy",
]


def _floating(x: Any) -> Array:
    array = asarray(x)
    if array.dtype.kind == "c":
        raise TypeError(f"fuse.special takes real numbers, not {array.dtype}")
    wide = widened(array.dtype) if category(array.dtype) == "f" else np.float64
    return array.astype(wide, copy=False)


def _op(name: str, x: Any) -> Array:
    return Array._new(recorder.call(name, _floating(x)._read()))


def erf(x: Any) -> Array:
    """The error function."""
    return _op("erf", x)


def erfc(x: Any) -> Array:
    """`1 - erf(x)`, accurate for large `x`."""
    return _op("erfc", x)


def erfinv(y: Any) -> Array:
    """The inverse of `erf`."""
    return _op("erfinv", y)


def gammaln(x: Any) -> Array:
    """The logarithm of the absolute value of the gamma function."""
    return _op("gammaln", x)


def ndtr(x: Any) -> Any:
    """The standard normal distribution function."""
    return 0.5 * erfc(_floating(x) * -math.sqrt(0.5))


def expit(x: Any) -> Any:
    """The logistic function, `1 / (1 + exp(-x))`."""
    x = _floating(x)
    positive = x >= 0
    small = fuse.exp(fuse.where(positive, -x, x))  # never overflows, so nor does the gradient
    return fuse.where(positive, 1, small) / (1 + small)


def logit(p: Any) -> Any:
    """The inverse of `expit`."""
    p = _floating(p)
    lower = p < 0.5
    # The larger odds are 1 + excess, which keeps the digits of a `p` near one half.
    excess = fuse.where(lower, 1 - 2 * p, 2 * p - 1) / fuse.where(lower, p, 1 - p)
    size = fuse.log1p(excess)
    tiny = (p >= 0) & fuse.isinf(excess) & lower
    return fuse.where(tiny, fuse.log(fuse.where(tiny, p, 1)), fuse.where(lower, -size, size))


def xlogy(x: Any, y: Any) -> Any:
    """`x * log(y)`, and 0 where `x` is 0 and `y` is not NaN."""
    x, y = (v if type(v) in (int, float) else _floating(v) for v in (x, y))
    undefined = (x == 0) & ((y <= 0) | (y == math.inf))
    if type(y) in (int, float) and isinstance(x, Array):
        y = fuse.full_like(x, y)
    return x * fuse.log(_floating(fuse.where(undefined, 1, y)))


def relu(x: Any) -> Any:
    """`maximum(x, 0)`, with a gradient of 0 at 0."""
    x = asarray(x)
    return fuse.where(x <= 0, x.dtype.type(0), x)


def rsqrt(x: Any) -> Any:
    """`1 / sqrt(x)`, rounded as those two steps are."""
    return 1 / fuse.sqrt(x)


def softmax(x: Any, axis: Any = None) -> Any:
    """`exp(x)`, scaled to sum to 1 over `axis`."""
    x = _floating(x)
    weights = fuse.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def log_softmax(x: Any, axis: Any = None) -> Any:
    """The logarithm of `softmax`, without underflow."""
    x = _floating(x)
    shifted = x - _finite_peak(x, axis)
    return shifted - fuse.log(fuse.exp(shifted).sum(axis, keepdims=True))


def _finite_peak(x: Array, axis: Any) -> Any:
    peak = x.max(axis, keepdims=True, initial=-math.inf)
    return fuse.where(fuse.isfinite(peak), peak, 0)


def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """`log(sum(b * exp(a)))` over `axis`, without overflow."""
    a = _floating(a)
    if b is not None:
        a = fuse.where(fuse.equal(b, 0), -math.inf, a)
    peak = _finite_peak(a, axis)
    terms = fuse.exp(a - peak)
    total = (terms if b is None else terms * b).sum(axis, keepdims=keepdims)
    result = fuse.log(abs(total) if return_sign else total) + peak.reshape(total.shape)
    return (result, fuse.sign(total)) if return_sign else result
