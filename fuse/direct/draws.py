# cython: annotation_typing=False, cdivision=True, infer_types=True
"""Long runs of normal and integer draws from `default_rng`, with NumPy's own values.

NumPy calls its generator through a pointer for each draw, and branches on a normal's random sign.
Each function here is first compared with the installed NumPy's, and is not used if they differ.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any

import cython
import numpy as np
from cython.cimports.fuse.direct import capi
from cython.cimports.fuse.direct.draws import Distribution, Unit, bitgen_t
from cython.cimports.fuse.direct.streams import (
    BLOCK,
    Stream,
    close_stream,
    next_fraction,
    next_word,
    open_stream,
    refill,
)
from cython.cimports.libc.stdint import int64_t, uint8_t, uint32_t

LEAST = 2048  # draws, which repay reading and writing the generator's state

# Each method's first parameters, with their defaults. NumPy's uniform draws are as quick as these.
_PARAMETERS: dict[str, dict[str, Any]] = {
    "standard_normal": {"size": None},
    "normal": {"loc": 0.0, "scale": 1.0, "size": None},
    "integers": {"low": None, "high": None, "size": None, "dtype": np.int64},
}
_TRIALS: dict[str, list[Any]] = {
    "standard_normal": [(LEAST,)],
    "normal": [(0.3, 1.7, LEAST)],
    "integers": [(-5, 3 << 30, LEAST), (5, 90, LEAST, np.uint8)],
}
_REALS, _WHOLES = (float, int, np.float64), (int, np.int64)

_numpys_normal: Any = cython.NULL
_widths = cython.declare(cython.double[256])
_cores = cython.declare(cython.longlong[256])


def for_method(name: str, bits: Any) -> Callable[..., Any] | None:
    """What may answer for a `Generator`'s method, given its arguments and keyword arguments."""
    if name not in _PARAMETERS or type(bits) is not np.random.PCG64:
        return None
    place = list(_PARAMETERS[name]).index("size")

    def draw(args: Any, named: Any) -> Any:
        size = args[place] if len(args) > place else named.get("size")
        is_long = size is not None and _count(size) >= LEAST
        return _drawn(name, bits, args, named) if is_long and _agrees(name) else None

    return draw


def _count(size: Any) -> int:
    if type(size) is int:
        return size
    is_shape = type(size) is tuple and all([type(n) in _WHOLES and n > 0 for n in size])
    return prod(map(int, size)) if is_shape else 0


def _drawn(name: str, bits: Any, args: Any, named: Any) -> Any:
    defaults = _PARAMETERS[name]
    rest = list(defaults)[len(args) :]
    if len(args) > len(defaults) or not named.keys() <= set(rest):
        return None
    given = [*args, *[named.get(key, defaults[key]) for key in rest]]
    if name == "integers":
        return _integers(bits, *given)
    # A zero of either sign stays as it is when -0.0 is added.
    return _normal(bits, *given) if name == "normal" else _normal(bits, -0.0, 1, *given)


@cache
def _agrees(name: str) -> bool:
    if "normal" in name:
        try:
            _measure_layers()
        except (AttributeError, OSError):
            return False
    ours, theirs = np.random.PCG64(1), np.random.PCG64(1)
    for args in _TRIALS[name]:
        wanted = getattr(np.random.Generator(theirs), name)(*args)
        if not np.array_equal(_drawn(name, ours, args, {}), wanted) or ours.state != theirs.state:
            return False
    return True


def _normal(bits: Any, loc: Any, scale: Any, size: Any) -> Any:
    if type(loc) not in _REALS or type(scale) not in _REALS or not scale > 0:
        return None
    centre, spread, result, stream = loc, scale, np.empty(size), cython.declare(Stream)
    out, count = cython.cast(cython.p_double, capi.fields(result).data), result.size
    with bits.lock:
        state = bits.state
        open_stream(cython.address(stream), state)
        with cython.nogil:
            _normals(cython.address(stream), out, count, centre, spread)
        close_stream(cython.address(stream), state)
        bits.state = state
    return result


def _normals(stream: Stream, out: Any, count: int, centre: float, scale: float) -> None:
    """By a ziggurat: a word picks a layer, a sign, and a place along the layer.

    A place in the layer's core is the draw. NumPy decides the other one in a hundred.
    """
    used = stream.used
    for k in range(count):
        if used == BLOCK:
            refill(stream)
            used = 0
        word = stream.words[used]
        layer, place = word & 255, word << 3 >> 12
        if place < _cores[layer]:
            z = place * _widths[layer] * (1 - cython.cast(cython.int, word >> 7 & 2))
            used += 1
        else:
            stream.used = used
            z = _numpys(stream)
            used = stream.used
        out[k] = centre + scale * z
    stream.used = used


def _numpys(stream: Stream) -> Any:
    source = cython.declare(bitgen_t)
    source.state, source.next_uint64, source.next_double = stream, next_word, next_fraction
    return _numpys_normal(cython.address(source))


def _measure_layers() -> None:
    """Learn the ziggurat's shape from NumPy's function, which it exports for cffi."""
    global _numpys_normal
    function = ctypes.CDLL(np.random._generator.__file__).random_standard_normal
    address = cython.cast(cython.size_t, ctypes.cast(function, ctypes.c_void_p).value)
    _numpys_normal, stream = cython.cast(Distribution, address), cython.declare(Stream)
    open_stream(cython.address(stream), np.random.PCG64(1).state)
    refill(cython.address(stream))
    for layer in range(256):
        _widths[layer], core = _tried(cython.address(stream), layer, 1), 0
        for bit in range(51, 39, -1):  # a little less than the core will do
            _tried(cython.address(stream), layer, core + (cython.cast(int64_t, 1) << bit))
            core += cython.cast(int64_t, stream.used == 1) << bit
        _cores[layer] = core


def _tried(stream: Stream, layer: int, place: int) -> Any:
    stream.used, stream.words[0] = 0, place << 9 | layer
    return _numpys(stream)


def _integers(bits: Any, low: Any, high: Any, size: Any, dtype: Any) -> Any:
    """NumPy draws these from halves of words, and keeps a spare half in its state."""
    if high is None:
        low, high = 0, low
    is_wide = dtype is np.int64
    if type(low) not in _WHOLES or type(high) not in _WHOLES or not (is_wide or dtype is np.uint8):
        return None
    least, most, widest = (-(2**62), 2**62, 2**32 - 1) if is_wide else (0, 256, 256)
    if not (least <= low < high <= most and 1 < int(high) - int(low) <= widest):
        return None
    result, stream = np.empty(size, dtype), cython.declare(Stream)
    out, count, start, span = capi.fields(result).data, result.size, low, high - low
    words = stream.words
    with bits.lock:
        state = bits.state
        open_stream(cython.address(stream), state)
        # A spare half goes at the end of a block that is otherwise used up.
        words[BLOCK - 1], spare = state["uinteger"] << 32, state["has_uint32"]
        with cython.nogil:
            if is_wide:
                wide = cython.cast(cython.pointer[uint32_t], words)
                halves = _bounded(cython.address(stream), wide, spare, out, count, start, span)
            else:
                narrow = cython.cast(cython.pointer[uint8_t], words)
                halves = _bounded(cython.address(stream), narrow, spare, out, count, start, span)
        stream.used = (halves + 1) // 2
        state["has_uint32"], state["uinteger"] = halves % 2, words[stream.used - 1] >> 32
        close_stream(cython.address(stream), state)
        bits.state = state
    return result


def _bounded(
    stream: Stream, like: Unit, spare: int, out: Any, count: int, low: int, span: int
) -> Any:
    """By Lemire's method, on the block as units `like` these. Gives the halves used of the last."""
    bits = 8 * cython.sizeof(like[0])
    units, refused = BLOCK * 64 // bits, ((cython.cast(int64_t, 1) << bits) - span) % span
    k, unit = 0, units - spare * 32 // bits
    while k < count:
        if unit == units:
            refill(stream)
            unit = 0
        scaled, unit = like[unit] * span, unit + 1
        if bits == 8:
            out[k] = low + (scaled >> bits)
        else:
            cython.cast(cython.pointer[int64_t], out)[k] = low + (scaled >> bits)
        # A draw that is refused is overwritten, so that there is no branch to mispredict.
        k += scaled - (scaled >> bits << bits) >= refused
    return (unit * bits + 31) // 32
