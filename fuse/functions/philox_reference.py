"""The draws of prelude/values/random.h in NumPy, step for step, for the same bits at any size."""

from collections.abc import Callable, Sequence
from math import factorial, log, pi, sqrt
from typing import Any

import numpy as np

from fuse.base.elements import DType, Host
from fuse.base.numpy_forms import multiply_high

RETRY_STRIDE = 0xD1B54A32D192ED03

# By the bytes in a float.
_LOG_SERIES = {size: [2 / (2 * k + 1) for k in range(n)] for size, n in ((4, 5), (8, 10))}
_SINE_SERIES = {
    size: [(-1) ** k / factorial(2 * k + 1) for k in range(n)] for size, n in ((4, 5), (8, 8))
}


def _blocks(counter: Host, key: int, stream: int) -> tuple[Host, Host]:
    """The low and high 64 bits of Philox4x32-10."""
    mask = 2**32 - 1
    a, b = counter & mask, counter >> 32
    c, d = np.full_like(a, stream & mask), np.full_like(a, stream >> 32)
    for step in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        low, high = (key + step * 0x9E3779B9) & mask, ((key >> 32) + step * 0xBB67AE85) & mask
        a, b, c, d = second >> 32 ^ b ^ low, second & mask, first >> 32 ^ d ^ high, first & mask
    return a | b << 32, c | d << 32


def words(
    position: Any,
    key: Any,
    stream: Any,
    counter: Any,
    size: int,
    shape: Callable[[Host, Host], tuple[Host, Host]] | None = None,
) -> Host:
    """The word of `size` bytes at each position, as a flat array."""
    number, place = np.divmod(np.ravel(position), 16 // size)
    if number.size and number.max() < number.size:  # a whole draw, whose elements share blocks
        row, number = number, np.arange(number.max() + 1)
    else:
        row = np.arange(number.size)
    halves = _blocks(number.astype(np.uint64) + counter, int(key), int(stream))
    low, high = (half.view(f"u{size}").reshape(-1, 8 // size) for half in halves)
    block: Host = np.hstack(shape(low, high) if shape else (low, high))
    return block[row, place]


def _polynomial(x: Host, coefficients: Sequence[float]) -> Any:
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _fraction(word: Host) -> Any:
    if word.itemsize == 4:
        return (word >> 8).astype(np.float32) * 2.0**-24
    return (word >> 12).astype(np.float64) * 2.0**-52


def _minus_log(word: Host) -> Any:
    single = word.itemsize == 4
    x = ((word >> 1).astype(np.float32) + 0.5) * 2.0**-31 if single else 1 - _fraction(word)
    bits, mantissa = x.view(word.dtype), 23 if single else 52
    k = (x.dtype.type(sqrt(2)).view(word.dtype) - bits) >> mantissa
    m = (bits + (k << mantissa)).view(x.dtype)
    s = (m - 1) / (m + 1)
    return k.astype(x.dtype) * log(2) - s * _polynomial(s * s, _LOG_SERIES[word.itemsize])


def _box_muller(low: Host, high: Host) -> tuple[Host, Host]:
    radius = np.sqrt(_minus_log(low) * 2)
    x = (_fraction(high) - 0.5) * (pi / 2)
    sine = x * _polynomial(x * x, _SINE_SERIES[high.itemsize])
    across, along = radius * sine, radius * np.sqrt(1 - sine * sine)
    along = np.where(high & 1, -along, along)
    return np.where(high & 2, across, along), np.where(high & 2, along, across)


def uniform(position: Any, key: Any, stream: Any, counter: Any, dtype: DType) -> Any:
    return _fraction(words(position, key, stream, counter, dtype.itemsize)).reshape(position.shape)


def exponential(position: Any, key: Any, stream: Any, counter: Any, dtype: DType) -> Any:
    word = words(position, key, stream, counter, dtype.itemsize)
    return _minus_log(word).reshape(position.shape)


def normal(position: Any, key: Any, stream: Any, counter: Any, dtype: DType) -> Any:
    values = words(position, key, stream, counter, dtype.itemsize, _box_muller)
    return values.reshape(position.shape)


def below(position: Any, key: Any, stream: Any, counter: Any, span: Any, dtype: DType) -> Any:
    shape = np.broadcast_shapes(position.shape, span.shape)
    position, span = (np.broadcast_to(x, shape).ravel() for x in (position, span))
    word, missing, stream = np.zeros_like(span), np.ones(span.shape, bool), int(stream)
    while missing.any():
        word[missing] = words(position[missing], key, stream, counter, dtype.itemsize)
        missing = word * span < -span % span
        stream = (stream + RETRY_STRIDE) % 2**64
    return np.where(span == 0, word, multiply_high(word, span)).reshape(shape)
