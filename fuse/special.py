"""Special functions that fuse like any other operation, with SciPy's names and conventions."""

import math
from typing import Any

import numpy as np

from fuse.base.elements import category, widened
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array
from fuse.frontend.routing import own
from fuse.functions import namespace as xp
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


def _floating(x: Any) -> Any:
    array = as_array(x)
    if array.dtype.kind == "c":
        raise TypeError(f"fuse.special takes real numbers, not {array.dtype}")
    wide = widened(array.dtype) if category(array.dtype) == "f" else np.float64
    return array.astype(wide, copy=False)


def _op(name: str, x: Any) -> Array:
    return Array._new(recorder.call(name, _floating(x)._read()))


@own
def erf(x: Any) -> Array:
    """The error function."""
    return _op("erf", x)


@own
def erfc(x: Any) -> Array:
    """`1 - erf(x)`, accurate for large `x`."""
    return _op("erfc", x)


@own
def erfinv(y: Any) -> Array:
    """The inverse of `erf`."""
    return _op("erfinv", y)


@own
def gammaln(x: Any) -> Array:
    """The logarithm of the absolute value of the gamma function."""
    return _op("gammaln", x)


@own
def ndtr(x: Any) -> Any:
    """The standard normal distribution function."""
    return 0.5 * erfc(_floating(x) * -math.sqrt(0.5))


@own
def expit(x: Any) -> Any:
    """The logistic function, `1 / (1 + exp(-x))`."""
    x = _floating(x)
    positive = x >= 0
    small = xp.exp(xp.where(positive, -x, x))  # never overflows, so nor does the gradient
    return xp.where(positive, 1, small) / (1 + small)


@own
def logit(p: Any) -> Any:
    """The inverse of `expit`."""
    p = _floating(p)
    lower = p < 0.5
    # The larger odds are 1 + excess, which keeps the digits of a `p` near one half.
    excess = xp.where(lower, 1 - 2 * p, 2 * p - 1) / xp.where(lower, p, 1 - p)
    size = xp.log1p(excess)
    tiny = (p >= 0) & xp.isinf(excess) & lower
    return xp.where(tiny, xp.log(xp.where(tiny, p, 1)), xp.where(lower, -size, size))


@own
def xlogy(x: Any, y: Any) -> Any:
    """`x * log(y)`, and 0 where `x` is 0 and `y` is not NaN."""
    x, y = (v if type(v) in (int, float) else _floating(v) for v in (x, y))
    undefined = (x == 0) & ((y <= 0) | (y == math.inf))
    if type(y) in (int, float) and isinstance(x, Array):
        y = xp.full_like(x, y)
    return x * xp.log(_floating(xp.where(undefined, 1, y)))


@own
def relu(x: Any) -> Any:
    """`maximum(x, 0)`, with a gradient of 0 at 0."""
    x = as_array(x)
    return xp.where(x <= 0, x.dtype.type(0), x)


@own
def rsqrt(x: Any) -> Any:
    """`1 / sqrt(x)`, rounded as those two steps are."""
    return 1 / xp.sqrt(x)


@own
def softmax(x: Any, axis: Any = None) -> Any:
    """`exp(x)`, scaled to sum to 1 over `axis`."""
    x = _floating(x)
    weights = xp.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


@own
def log_softmax(x: Any, axis: Any = None) -> Any:
    """The logarithm of `softmax`, without underflow."""
    x = _floating(x)
    shifted = x - _finite_peak(x, axis)
    return shifted - xp.log(xp.exp(shifted).sum(axis, keepdims=True))


def _finite_peak(x: Array, axis: Any) -> Any:
    peak = x.max(axis, keepdims=True, initial=-math.inf)
    return xp.where(xp.isfinite(peak), peak, 0)


@own
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """`log(sum(b * exp(a)))` over `axis`, without overflow."""
    a = _floating(a)
    counted = a if b is None else xp.where(xp.equal(b, 0), -math.inf, a)
    peak = _finite_peak(counted, axis)
    terms = xp.exp(counted - peak)
    if isinstance(b, Array) and b._is_traced:  # a weight of 0 has a derivative all the same
        terms = xp.exp(xp.where(xp.isfinite(xp.exp(a - peak)), a, counted) - peak)
    total = (terms if b is None else terms * b).sum(axis, keepdims=bool(keepdims))
    result = xp.log(abs(total) if return_sign else total) + peak.reshape(total.shape)
    return (result, xp.sign(total)) if return_sign else result
