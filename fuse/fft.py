"""NumPy's Fourier transforms, which go through the fallback."""

from typing import Any

import numpy as np

from fuse.frontend.arrays import Array
from fuse.frontend.mirror import mirror
from fuse.functions import namespace as xp


def fftfreq(n: int, d: Any = 1.0, device: str | None = None, *, dtype: Any = None) -> Array:
    """The frequencies of `fft`'s results, for `n` samples that are `d` apart."""
    k = xp.arange(n, device=device)
    return _scaled(xp.where(k < (n + 1) // 2, k, k - n), n, d, dtype)


def rfftfreq(n: int, d: Any = 1.0, device: str | None = None, *, dtype: Any = None) -> Array:
    """The frequencies of `rfft`'s results, for `n` samples that are `d` apart."""
    return _scaled(xp.arange(n // 2 + 1, device=device), n, d, dtype)


def _scaled(k: Any, n: int, d: Any, dtype: Any) -> Array:
    if k.dtype.kind != "i":
        raise ValueError("n should be an integer")
    frequencies: Array = k * (1.0 / (n * d))
    return frequencies if dtype is None else frequencies.astype(dtype)


__all__ = list(np.fft.__all__)
__getattr__, __dir__ = mirror(globals())
