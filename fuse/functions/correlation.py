"""`correlate` and `convolve` of any length, as sums along sliding windows.

Each takes NumPy's arguments, and returns None for a call that NumPy should answer after all.
"""

from typing import Any

import numpy as np

from fuse.base.elements import widened
from fuse.frontend.conversion import together
from fuse.functions.creation import arange
from fuse.functions.elementwise import where
from fuse.functions.manipulation import concatenate, pad
from fuse.functions.views import atleast_1d, sliding_window_view
from fuse.recording.evaluation import evaluate


def overhangs(taps: int) -> dict[str, tuple[int, int]]:
    """For each mode, how many results at each end have taps that fall outside the data."""
    return {"valid": (0, 0), "same": (taps // 2, (taps - 1) // 2), "full": (taps - 1, taps - 1)}


def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = together([a, v])
    if not _are_usual(a, v, mode):
        return None
    return _slide(v.conj(), a, mode)[::-1].copy() if len(v) > len(a) else _slide(a, v.conj(), mode)


def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = map(atleast_1d, together([a, v]))
    if not _are_usual(a, v, mode):
        return None
    a, v = (v, a) if len(v) > len(a) else (a, v)
    return _slide(a, v[::-1], mode)


def _are_usual(a: Any, v: Any, mode: Any) -> bool:
    return bool(a.ndim == v.ndim == 1 and a.size and v.size and mode in overhangs(1))


def _slide(a: Any, taps: Any, mode: str) -> Any:
    dtype, count = np.result_type(a.dtype, taps.dtype), len(taps)
    a, taps = (each.astype(widened(dtype), copy=False) for each in (a, taps))
    before, after = overhangs(count)[mode]

    def sums(part: Any, widths: tuple[int, int]) -> Any:
        data = pad(part, widths)
        evaluate(data, taps)  # since each element is read many times
        terms = sliding_window_view(data, count) * taps
        if any(widths):  # an infinite tap would make a NaN of the padding
            place = sliding_window_view(arange(len(data), device=a.device), count)
            terms = where((place >= widths[0]) & (place < widths[0] + len(part)), terms, False)
        return terms.any(-1) if dtype.kind == "b" else terms.sum(-1, terms.dtype)

    head = [sums(a[: count - 1], (before, 0))] if before else []
    tail = [sums(a[1 - count :], (0, after))] if after else []
    return concatenate([*head, sums(a, (0, 0)), *tail]).astype(dtype, copy=False)
