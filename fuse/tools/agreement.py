"""Whether fuse's results are NumPy's: as arrays, and as printed text."""

import re
from decimal import Decimal
from itertools import zip_longest
from math import inf
from typing import Any, NamedTuple

import numpy as np

from fuse.base.elements import Host, category, float_info

_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,4})?)")
# Text does not say which type a number had, so this allows for the rounding of float32.
TEXT_TOLERANCE = 1e-5


def difference(got: Host, want: Host) -> float:
    """The largest `|got - want| / (|want| + typical)`, where `typical` is the median magnitude.

    That is a relative error, except near zero, where cancellation would make one meaningless.
    """
    if got.shape != want.shape:
        return inf
    differ = (got != want) & ((got == got) | (want == want))
    if not differ.any():
        return 0.0
    if not (is_numeric(got) and is_numeric(want)):
        return inf
    wide = np.result_type(got, want, np.float64)
    a, b = got[differ].astype(wide), want[differ].astype(wide)
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return inf
    sample = np.abs(want.flat[:: want.size // 10_007 + 1].astype(wide))
    sample = sample[np.isfinite(sample) & (sample > 0)]
    typical = np.median(sample) if sample.size else 1.0
    # Large integers may differ by less than a float shows.
    return max(float(np.max(np.abs(a - b) / (np.abs(b) + typical))), 2.0**-64)


def is_numeric(array: Any) -> bool:
    return bool(np.can_cast(array.dtype, np.clongdouble))


def tolerance(dtype: np.dtype[Any]) -> float:
    """Half of the type's digits."""
    inexact = np.can_cast(dtype, np.clongdouble) and category(dtype) in "fc"
    return float(float_info(dtype).eps) ** 0.5 if inexact else 0.0


class Verdict(NamedTuple):
    agrees: bool
    text: str


def compare_text(got: str, want: str) -> Verdict:
    """Words and whole numbers must be equal, and fractions close. Spacing does not count."""
    if got == want:
        return Verdict(True, "The output is identical." if got else "Nothing was printed.")
    worst = 0.0
    lines = zip_longest(got.splitlines(), want.splitlines())
    for number, (ours, theirs) in enumerate(lines, 1):
        error = inf if ours is None or theirs is None else _line_difference(ours, theirs)
        if error == inf:
            shown = [("(no line)" if line is None else line[:200]) for line in (theirs, ours)]
            text = "THE OUTPUT DIFFERS, first at line {}:\n  NumPy: {}\n  fuse:  {}"
            return Verdict(False, text.format(number, *shown))
        worst = max(worst, error)
    return Verdict(True, f"The output agrees, to a relative difference of {worst:.1e}.")


def _line_difference(got: str, want: str) -> float:
    ours, theirs = _NUMBER.split(got), _NUMBER.split(want)
    if [w.split() for w in ours[::2]] != [w.split() for w in theirs[::2]]:
        return inf
    return max(map(_number_difference, ours[1::2], theirs[1::2]), default=0.0)


def _number_difference(got: str, want: str) -> float:
    a, b = Decimal(got), Decimal(want)
    if a == b:
        return 0.0
    if not set(got + want) & set(".eE"):
        return inf
    error = float(abs(a - b) / max(abs(a), abs(b)))
    # A tiny difference can tip the rounding of the last digit, if enough digits are shown to tell.
    last_digit = Decimal(1).scaleb(min(int(a.as_tuple().exponent), int(b.as_tuple().exponent)))
    tipped = abs(a - b) <= last_digit and error < 1e-3
    return error if error <= TEXT_TOLERANCE or tipped else inf
