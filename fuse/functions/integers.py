"""Integer operations that NumPy lacks, and that most processors have an instruction for."""

from typing import Any

import numpy as np

from fuse.base import numpy_forms
from fuse.base.elements import DType
from fuse.base.ops import CHEAP, SLOW
from fuse.base.primitives import Primitive
from fuse.frontend.arrays import Array
from fuse.frontend.routing import own
from fuse.recording import recorder
from fuse.recording.operators import operands

__all__ = [
    "dot4",
    "leading_zeros",
    "multiply_high",
    "saturating_add",
    "saturating_subtract",
    "trailing_zeros",
]

ADD = Primitive("saturating_add", CHEAP, numpy_forms.saturating_add)
SUBTRACT = Primitive("saturating_subtract", CHEAP, numpy_forms.saturating_subtract)
MULTIPLY_HIGH = Primitive("multiply_high", SLOW, numpy_forms.multiply_high)
LEADING_ZEROS = Primitive("leading_zeros", SLOW, numpy_forms.leading_zeros)
TRAILING_ZEROS = Primitive("trailing_zeros", SLOW, numpy_forms.trailing_zeros)
DOT4 = Primitive("dot4", SLOW, numpy_forms.dot4)

_COUNT = np.dtype(np.uint8)


def _apply(op: Primitive, *values: Any, result: DType | None = None) -> Array:
    args = operands(*values)
    dtype = recorder.common_type(*args)
    if dtype.kind not in "iu":
        raise TypeError(
            f"{op.name} takes integers, but its arguments make {dtype}: convert them to one "
            "integer type with astype"
        )
    words = {arg.dtype for arg in args if hasattr(arg, "dtype")}
    if op is DOT4 and (dtype.itemsize != 4 or len(words) > 1):
        raise TypeError(
            f"dot4 takes all int32 or all uint32, not {' and '.join(sorted(map(str, words)))}: "
            "pack int8 with x.view('int32'), or uint8 with x.view('uint32')"
        )
    converted = [recorder.convert(arg, dtype) for arg in args]
    return Array._new(recorder.elementwise(op, converted, result or dtype))


@own
def saturating_add(x1: Any, x2: Any, /) -> Array:
    """`x1 + x2`, which stops at the limits of the type instead of wrapping."""
    return _apply(ADD, x1, x2)


@own
def saturating_subtract(x1: Any, x2: Any, /) -> Array:
    """`x1 - x2`, which stops at the limits of the type instead of wrapping."""
    return _apply(SUBTRACT, x1, x2)


@own
def multiply_high(x1: Any, x2: Any, /) -> Array:
    """The high half of the exact product, whose low half is `x1 * x2`."""
    return _apply(MULTIPLY_HIGH, x1, x2)


@own
def leading_zeros(x: Any, /) -> Array:
    """How many zero bits lie above the highest one, as uint8."""
    return _apply(LEADING_ZEROS, x, result=_COUNT)


@own
def trailing_zeros(x: Any, /) -> Array:
    """How many zero bits lie below the lowest one, as uint8."""
    return _apply(TRAILING_ZEROS, x, result=_COUNT)


@own
def dot4(x1: Any, x2: Any, /, total: Any = 0) -> Array:
    """`total` plus the dot product of the four int8 in each int32, or uint8 in each uint32."""
    return _apply(DOT4, x1, x2, total)
