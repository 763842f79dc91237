"""Random numbers that are computed inside the kernel that uses them."""

import operator
import secrets
import threading
from math import prod
from typing import Any

import numpy as np

from fuse.base.backend import Device
from fuse.base.elements import FLOAT32, FLOAT64, DType, checked
from fuse.base.layout import Shape, broadcast_shapes
from fuse.base.ops import MATH
from fuse.base.primitives import Fault, Primitive
from fuse.base.settings import current
from fuse.base.varying import Varying
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array
from fuse.functions import philox_reference as reference
from fuse.ir.graph import Node
from fuse.recording import recorder
from fuse.recording.operators import operands

UNIFORM = Primitive("random_uniform", 2 * MATH, reference.uniform, typed=True)
EXPONENTIAL = Primitive("random_exponential", 3 * MATH, reference.exponential, typed=True)
NORMAL = Primitive("random_normal", 4 * MATH, reference.normal, typed=True)
BELOW = Primitive("random_below", 3 * MATH, reference.below, typed=True)

BLOCK_BYTES = 16
WORD = np.dtype(np.uint64)

_advancing = threading.Lock()


def philox(seed: Any = None, *, stream: int = 0, counter: int = 0) -> "PhiloxGenerator":
    """A generator whose draws fuse into the kernels that use them, and agree on every device.

    A `seed` below 2**64 is Philox4x32-10's key; a larger one, or a sequence, is hashed to one.
    `counter` and `stream` are the low and high 64 bits of its first counter.
    """
    calls: list[Any] = [(_key, seed), (_word, "stream", stream), (_word, "counter", counter)]
    capture = current().capture
    return PhiloxGenerator(
        *[(capture.at_each_call if capture else operator.call)(*c) for c in calls]
    )


philox.__module__ = "fuse.random"


class PhiloxGenerator:
    """Made by `philox`. Its methods take the arguments of NumPy's `Generator`."""

    __module__ = "fuse.pickling"

    def __init__(self, key: int, stream: int, counter: int) -> None:
        self._key, self._stream, self._counter = key, stream, counter

    def __repr__(self) -> str:
        return f"philox({self._key}, stream={self._stream}, counter={self._counter})"

    def random(self, size: Any = None, dtype: Any = np.float64) -> Array:
        """Uniform in [0, 1)."""
        return Array._new(self._draw(UNIFORM, size, _real(dtype)))

    def standard_normal(self, size: Any = None, dtype: Any = np.float64) -> Array:
        """Normal, with mean 0 and standard deviation 1."""
        return Array._new(self._draw(NORMAL, size, _real(dtype)))

    def standard_exponential(self, size: Any = None, dtype: Any = np.float64) -> Array:
        """Exponential, with mean 1."""
        return Array._new(self._draw(EXPONENTIAL, size, _real(dtype)))

    def uniform(
        self, low: Any = 0.0, high: Any = 1.0, size: Any = None, *, dtype: Any = np.float64
    ) -> Array:
        """Uniform between `low` and `high`: `low + (high - low) * random()`."""
        dtype = _real(dtype)
        low, high = _parameter("low", low, dtype), _parameter("high", high, dtype)
        with np.errstate(all="ignore"):
            width = high - low
        width = _checked(width, ~np.isfinite(width), "high - low is not finite", OverflowError)
        width = _checked(width, width < 0, "high - low < 0")
        return _scaled(self._draw(UNIFORM, size, dtype, width), width, low)

    def normal(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, *, dtype: Any = np.float64
    ) -> Array:
        """Normal, with mean `loc` and standard deviation `scale`."""
        dtype = _real(dtype)
        loc, scale = _parameter("loc", loc, dtype), _scale(scale, dtype)
        return _scaled(self._draw(NORMAL, size, dtype, loc, scale), scale, loc)

    def exponential(self, scale: Any = 1.0, size: Any = None, *, dtype: Any = np.float64) -> Array:
        """Exponential, with mean `scale`."""
        dtype = _real(dtype)
        scale = _scale(scale, dtype)
        return _scaled(self._draw(EXPONENTIAL, size, dtype, scale), scale)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Array:
        """Integers from `low` up to `high`, or from 0 up to `low`, all exactly as likely."""
        dtype = checked(dtype)
        if dtype.kind not in "biu":
            raise TypeError(f"integers gives bool or an integer dtype, not {dtype}")
        low, high = (0, low) if high is None else (low, high)
        low, high = _bound("low", low), _bound("high", high)
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        word = np.dtype(np.uint64 if dtype.itemsize == 8 else np.uint32)
        first = _wrapped(low, word)
        with np.errstate(over="ignore"):
            span = _wrapped(high, word) - first + word.type(bool(endpoint))
        span = _checked(span, low < least, f"low is out of bounds for {dtype}")
        span = _checked(span, high > most + (not endpoint), f"high is out of bounds for {dtype}")
        empty = (low > high, "low > high") if endpoint else (low >= high, "low >= high")
        offset = self._draw(BELOW, size, word, _checked(span, *empty))
        return Array._new(recorder.cast(_step("add", offset, first), dtype))

    def spawn(self, n_children: int) -> "list[PhiloxGenerator]":
        """Independent generators, whose keys and streams are drawn from this one."""
        if operator.index(n_children) < 0:
            raise ValueError(f"n_children must not be negative, but is {n_children}")
        counter = self._advance(n_children)
        words = reference.words(np.arange(2 * n_children), self._key, self._stream, counter, 8)
        return [PhiloxGenerator(key, stream, 0) for key, stream in words.reshape(-1, 2).tolist()]

    def _advance(self, blocks: int) -> int:
        with _advancing:
            counter = self._counter
            self._counter = (counter + blocks) % 2**64
        return counter

    def _draw(self, op: Primitive, size: Any, dtype: DType, *parameters: Any) -> Node:
        shape = _shape(size, parameters)
        position = recorder.iota(shape, _device(parameters))
        span = operands(*parameters, Array._new(position))[:-1] if op is BELOW else []
        counter = self._advance(-(-prod(shape) * dtype.itemsize // BLOCK_BYTES))
        source = [recorder.convert(word, WORD) for word in (self._key, self._stream, counter)]
        return recorder.elementwise(op, (position, *source, *span), dtype)


def _key(seed: Any) -> int:
    if seed is None:
        return secrets.randbits(64)
    if isinstance(seed, Array):
        seed = seed._value()
    if isinstance(seed, int | np.integer) and 0 <= seed < 2**64:
        return int(seed)
    try:
        sequence = isinstance(seed, np.random.SeedSequence)
        return int((seed if sequence else np.random.SeedSequence(seed)).generate_state(1, "u8")[0])
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"seed must be None, a non-negative integer or a sequence of them, not {seed!r}"
        ) from None


def _word(name: str, value: Any) -> int:
    if not 0 <= operator.index(value) < 2**64:
        raise ValueError(f"{name} must be from 0 to 2**64 - 1, not {value}")
    return operator.index(value)


def _real(dtype: Any) -> DType:
    known = checked(dtype)
    if known not in (FLOAT32, FLOAT64):
        raise TypeError(f"draws are float32 or float64, not {known}: convert one with astype")
    return known


# A parameter stays on the host if it can, where it is checked at once and a scalar is not an array.


def _parameter(name: str, value: Any, dtype: DType) -> Any:
    value = as_array(value) if isinstance(value, Array | Varying) else np.asarray(value)[()]
    if not np.can_cast(getattr(value, "dtype", object), dtype, "same_kind"):
        raise TypeError(f"{name} must be a real number or an array of them")
    return value.astype(dtype)


def _scale(value: Any, dtype: DType) -> Any:
    scale = _parameter("scale", value, dtype)
    return _checked(scale, scale < 0, "scale < 0")


def _bound(name: str, value: Any) -> Any:
    if isinstance(value, Varying):
        value = as_array(value)
    if isinstance(value, int):
        return int(value)
    array = value if isinstance(value, Array) else np.asarray(value)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be an integer or an array of them, not {array.dtype}")
    return array


def _wrapped(bound: Any, word: DType) -> Any:
    return word.type(bound % 256**word.itemsize) if type(bound) is int else bound.astype(word)


def _checked(value: Any, failed: Any, message: str, kind: type[Exception] = ValueError) -> Any:
    if isinstance(failed, Array):
        return Array._new(recorder.check(value._read(), failed._read(), Fault(kind, message)))
    if np.any(failed):
        raise kind(message)
    return value


def _shape(size: Any, parameters: tuple[Any, ...]) -> Shape:
    shapes = [parameter.shape for parameter in parameters]
    if size is None:
        return broadcast_shapes((), *shapes)
    shape = tuple(map(operator.index, size if np.iterable(size) else [size]))
    if min(shape, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    if prod(shape) >= 2**60:
        raise ValueError(f"size {shape} is too big: draw fewer than 2**60 elements at once")
    if broadcast_shapes(shape, *shapes) != shape:
        raise ValueError(f"size {shape} is smaller than the parameters' shapes, {shapes}")
    return shape


def _device(parameters: tuple[Any, ...]) -> Device:
    return next((p._device for p in parameters if isinstance(p, Array)), None) or current().target()


def _step(name: str, node: Node, parameter: Any) -> Node:
    return recorder.call(name, *operands(Array._new(recorder.inner(node)), parameter))


def _scaled(draw: Node, scale: Any, shift: Any = None) -> Array:
    node = _step("multiply", draw, scale)
    return Array._new(node if shift is None else _step("add", node, shift))
