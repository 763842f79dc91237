"""Constants that turn integer division by a run-time scalar into a multiply and shifts.

The method is Granlund and Montgomery's, for an unsigned divisor of any size.
prelude/values/divide.h holds the matching `Divisor<T>`, and deals with signs and with zero.
"""

import struct
from typing import Any

import numpy as np

# The divisor, the multiplier and two shift counts. Narrow types are divided as 32-bit ones.
_LAYOUTS = {32: struct.Struct("=4I"), 64: struct.Struct("=4Q")}


def _bits(dtype: np.dtype[Any]) -> int:
    return max(32, 8 * dtype.itemsize)


def divisor_size(dtype: np.dtype[Any]) -> int:
    """The bytes in a `Divisor<T>`: a multiple of 8."""
    return _LAYOUTS[_bits(dtype)].size


def pack_divisor(value: np.integer[Any]) -> bytes:
    """The `Divisor<T>` that divides by `value`, where T is its dtype."""
    bits, divisor = _bits(value.dtype), int(value)
    size = abs(divisor) or 1
    log = (size - 1).bit_length()
    multiplier = (((1 << log) - size) << bits) // size + 1
    return _LAYOUTS[bits].pack(divisor % (1 << bits), multiplier, min(log, 1), max(log - 1, 0))
