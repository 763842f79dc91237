"""Scalar special functions, for arrays too small to compile for."""

import math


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
