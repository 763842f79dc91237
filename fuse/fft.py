"""NumPy's Fourier transforms, which go through the fallback."""

import operator
from typing import Any

import numpy as np

from .arrays import Array
from .creation import asarray
from .mirror import mirror


def fftfreq(n: int, d: Any = 1.0, device: str | None = None, *, dtype: Any = None) -> Array:
    """The frequencies of `fft`'s results, for `n` samples that are `d` apart."""
    return asarray(np.fft.fftfreq(operator.index(n), np.asarray(d)), dtype, device=device)


def rfftfreq(n: int, d: Any = 1.0, device: str | None = None, *, dtype: Any = None) -> Array:
    """The frequencies of `rfft`'s results, for `n` samples that are `d` apart."""
    return asarray(np.fft.rfftfreq(operator.index(n), np.asarray(d)), dtype, device=device)


__all__ = list(np.fft.__all__)
__getattr__, __dir__ = mirror(globals())
