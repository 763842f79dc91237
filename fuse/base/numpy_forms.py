"""Functions that NumPy lacks, for arrays too small to compile for."""

import math
from typing import Any

import numpy as np


def gammaln(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # a pole, or past the largest float
        return math.inf


def erfinv(y: float) -> float:
    size = abs(y)
    if not size < 1:
        return math.copysign(math.inf, y) if size == 1 else math.nan
    # Newton's method. Near 1 it works on log(erfc), which is nearly a parabola.
    x = size if size < 0.5 else math.sqrt(-math.log(1 - size))
    for _ in range(8):
        slope = math.exp(-x * x) * 2 / math.sqrt(math.pi)
        if size < 0.5:
            x -= (math.erf(x) - size) / slope
        else:
            x += math.log(math.erfc(x) / (1 - size)) * math.erfc(x) / slope
    return math.copysign(x, y)


def multiply_high(x: Any, y: Any) -> Any:
    size = x.itemsize
    if size < 8:
        wide = x.astype(f"{x.dtype.kind}{2 * size}") * y
        return (wide >> 8 * size).astype(x.dtype)
    # Only the high halves carry a sign, and no partial product overflows.
    a, b, c, d = x >> 32, x & 0xFFFFFFFF, y >> 32, y & 0xFFFFFFFF
    first = a * d + ((b * d) >> 32 & 0xFFFFFFFF)
    second = b * c + (first & 0xFFFFFFFF)
    return a * c + (first >> 32) + (second >> 32)


def saturating_add(x: Any, y: Any) -> Any:
    info = np.iinfo(x.dtype)
    return np.clip(x, info.min - np.minimum(y, 0), info.max - np.maximum(y, 0)) + y


def saturating_subtract(x: Any, y: Any) -> Any:
    info = np.iinfo(x.dtype)
    return np.clip(x, info.min + np.maximum(y, 0), info.max + np.minimum(y, 0)) - y


def leading_zeros(x: Any) -> Any:
    filled = x.view(f"u{x.itemsize}")
    for shift in (1, 2, 4, 8, 16, 32):
        filled = filled | filled >> shift
    return np.bitwise_count(~filled)


def trailing_zeros(x: Any) -> Any:
    bits = x.view(f"u{x.itemsize}")
    return np.bitwise_count(~bits & (bits - 1))


def dot4(x: Any, y: Any, total: Any) -> Any:
    return sum(((x << shift >> 24) * (y << shift >> 24) for shift in (0, 8, 16, 24)), total)
