# cython: annotation_typing=False, infer_types=True
"""The words of NumPy's default generator, PCG64, a block at a time.

Its state is multiplied and added to, and each word is the state's halves, mixed and rotated. Each
state waits for the one before, so four interleaved sequences are about three times as quick.
"""

from typing import Any

import cython
from cython.cimports.fuse.direct.streams import BLOCK, LANES, Stream, Wide
from cython.cimports.libc.stdint import uint64_t

_WORD = (1 << 64) - 1


def _wide(number: int) -> Any:
    high, low = cython.cast(uint64_t, number >> 64), cython.cast(uint64_t, number & _WORD)
    return cython.cast(Wide, high) << 64 | low


_MULTIPLIER = _wide(0x2360ED051FC65DA44385DF649FCCF645)


def open_stream(stream: Stream, state: Any) -> None:
    """`state` is a bit generator's."""
    stream.end, stream.increment = _wide(state["state"]["state"]), _wide(state["state"]["inc"])
    stream.used = BLOCK


def close_stream(stream: Stream, state: Any) -> None:
    """Move `state` past the words that were used."""
    end = stream.start
    for _ in range(stream.used):
        end = end * _MULTIPLIER + stream.increment
    high: Any = cython.cast(object, cython.cast(uint64_t, end >> 64))
    state["state"]["state"] = high << 64 | cython.cast(uint64_t, end)


def refill(stream: Stream) -> None:
    factor, step = 1, 0
    for _ in range(LANES):
        factor, step = factor * _MULTIPLIER, step * _MULTIPLIER + stream.increment
    stream.start, stream.used = stream.end, 0
    a = stream.start * _MULTIPLIER + stream.increment
    b = a * _MULTIPLIER + stream.increment
    c = b * _MULTIPLIER + stream.increment
    d = c * _MULTIPLIER + stream.increment
    for k in range(BLOCK // LANES):
        words = stream.words + k * LANES
        words[0], words[1], words[2], words[3] = _output(a), _output(b), _output(c), _output(d)
        stream.end = d
        a, b, c, d = a * factor + step, b * factor + step, c * factor + step, d * factor + step


def _output(state: Any) -> Any:
    high = state >> 64
    mixed, turn = high ^ state, high >> 58
    return mixed >> turn | mixed << (-turn & 63)


def next_word(stream: Any) -> Any:
    own = cython.cast(cython.pointer[Stream], stream)
    if own.used == BLOCK:
        refill(own)
    own.used += 1
    return own.words[own.used - 1]


def next_fraction(stream: Any) -> Any:
    return (next_word(stream) >> 11) * 2.0**-53
