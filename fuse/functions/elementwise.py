"""Elementwise functions that are not ufuncs in NumPy."""

import operator
from typing import Any, overload

import numpy as np

from fuse.base.elements import FLOAT32, NARROW, category, checked, float_info
from fuse.base.primitives import CLIP, MAKE_COMPLEX
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array
from fuse.frontend.fallback import fallback
from fuse.frontend.outputs import deliver, deliver_exactly
from fuse.functions.ufuncs import BY_NAME
from fuse.ir.graph import Node
from fuse.recording import recorder
from fuse.recording.operators import operands

__all__ = [
    "angle",
    "around",
    "clip",
    "copyto",
    "fix",
    "imag",
    "isclose",
    "iscomplex",
    "isneginf",
    "isposinf",
    "isreal",
    "nan_to_num",
    "real",
    "round",
    "sinc",
    "where",
]

_ABSENT: Any = object()


def _apply(name: str, *args: Any) -> Any:
    return BY_NAME[name]._record(*args)


@overload
def where(condition: Any, /) -> tuple[Array, ...]: ...
@overload
def where(condition: Any, x: Any, y: Any, /) -> Array: ...
def where(condition: Any, x: Any = _ABSENT, y: Any = _ABSENT, /) -> Any:
    """`x` where `condition` is true, and `y` elsewhere. With neither, `nonzero(condition)`."""
    if x is _ABSENT:
        return as_array(condition).nonzero()
    if y is _ABSENT:
        raise ValueError("either both or neither of x and y should be given")
    if not isinstance(condition, Array):
        condition = np.asarray(condition)
    node = recorder.where(*operands(condition, x, y))
    return Array._new(node) if node.shape else Array._array(node)


def clip(
    a: Any,
    min: Any = None,
    max: Any = None,
    out: Any = None,
    *,
    a_min: Any = None,
    a_max: Any = None,
    **options: Any,
) -> Any:
    """Limit the values to [min, max]. Either bound may be None."""
    if not (a_min is None or min is None) or not (a_max is None or max is None):
        raise ValueError("pass either `a_min` and `a_max`, or `min` and `max`")
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if options:
        return fallback(np.clip, a, low, high, out=out, **options)
    a = as_array(a, device=next((b.device for b in (a, low, high) if isinstance(b, Array)), None))
    if a.dtype.kind in "iu":  # a Python integer beyond the type's range limits nothing
        info = np.iinfo(a.dtype)
        low = info.min if type(low) is int and low < info.min else low
        high = info.max if type(high) is int and high > info.max else high
    if low is None and high is None:
        return deliver(a._read(), out, "clip")
    if low is None or high is None:
        name, bound = ("minimum", high) if low is None else ("maximum", low)
        return BY_NAME[name](a, bound, out=out)
    args = operands(a, low, high)
    dtype = recorder.common_type(*args)
    dtype = FLOAT32 if dtype in NARROW else dtype  # ml_dtypes has no loop for clip
    node = recorder.elementwise(CLIP, [recorder.convert(arg, dtype) for arg in args], dtype)
    return deliver(node, out, "clip")


def _from_parts(re: Array, im: Array) -> Array:
    dtype = checked(np.result_type(re.dtype, np.complex64))
    return Array._new(recorder.elementwise(MAKE_COMPLEX, (re._read(), im._read()), dtype))


def round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    """Round to `decimals` places, with ties to even."""
    a, decimals = as_array(a), operator.index(decimals)
    scale = 1.0
    for _ in range(min(abs(decimals), 400)):  # as NumPy builds it, rounding and all
        scale *= 10.0
    if a.dtype.kind == "c":
        result = _from_parts(round(a.real, decimals), round(a.imag, decimals))
    elif a.dtype.kind in "iu":
        result = a if decimals >= 0 else (_apply("rint", a / scale) * scale).astype(a.dtype)
    elif decimals == 0:
        result = _apply("rint", a)
    elif a.dtype.kind == "b":
        raise TypeError("a boolean array can be rounded to 0 decimals only")
    elif decimals > 0:
        result = _apply("rint", a * scale) / scale
    else:
        result = _apply("rint", a / scale) * scale
    return deliver_exactly(result._read(), out, "round")


around = round


def fix(x: Any, out: Any = None) -> Any:
    """Round towards zero."""
    return BY_NAME["trunc"]._record(x, out=out)


def real(val: Any) -> Any:
    """The real part, as a view."""
    return as_array(val).real


def imag(val: Any) -> Any:
    """The imaginary part, as a view."""
    return as_array(val).imag


def angle(z: Any, deg: bool = False) -> Any:
    """The argument of complex numbers."""
    z = as_array(z)
    radians = _apply("arctan2", z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / np.pi) if deg else radians


def isreal(x: Any) -> Any:
    """Whether the imaginary part is zero."""
    return imag(x) == 0


def iscomplex(x: Any) -> Any:
    """Whether the imaginary part is not zero."""
    return imag(x) != 0


def isposinf(x: Any, out: Any = None) -> Any:
    """Whether each element is positive infinity."""
    x = as_array(x)
    return BY_NAME["logical_and"](_apply("isinf", x), ~_apply("signbit", x), out=out)


def isneginf(x: Any, out: Any = None) -> Any:
    """Whether each element is negative infinity."""
    x = as_array(x)
    return BY_NAME["logical_and"](_apply("isinf", x), _apply("signbit", x), out=out)


def nan_to_num(
    x: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    """Replace NaNs and infinities by finite numbers."""
    if not copy and not isinstance(x, Array):
        return NotImplemented  # NumPy writes to the caller's own memory
    x = as_array(x)
    result = x
    if x.dtype.kind == "c":
        result = _from_parts(*(nan_to_num(p, True, nan, posinf, neginf) for p in (x.real, x.imag)))
    elif category(x.dtype) == "f":
        info, number = float_info(x.dtype), x.dtype.type
        result = where(_apply("isnan", x), number(nan), x)
        result = where(x == np.inf, info.max if posinf is None else number(posinf), result)
        result = where(x == -np.inf, info.min if neginf is None else number(neginf), result)
    elif not copy:
        return x
    return deliver(result._read(), None if copy else x, "nan_to_num")


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    """Whether `|a - b| <= atol + rtol * |b|`, or the two are the same infinity."""
    a, b = (Array._new(x) if type(x) is Node else x for x in operands(a, b))
    b = b * 1.0 if np.result_type(getattr(b, "dtype", b)).kind in "biu" else b
    finite = _apply("isfinite", b) if isinstance(b, Array) else bool(np.isfinite(b))
    result = (abs(a - b) <= atol + rtol * abs(b)) & finite | (a == b)
    return result | (a != a) & (b != b) if equal_nan else result


def sinc(x: Any) -> Any:
    """`sin(pi x) / (pi x)`, and 1 at 0."""
    x = np.pi * as_array(x)
    if not x._is_traced:
        y = where(x, x, float_info(x.dtype).eps)
        return _apply("sin", y) / y
    # Near 0 the quotient's derivatives cancel, and at 0 they are lost. The series has them all.
    near = abs(x) < 1
    y, square, series = where(near, 1, x), where(near, x, 0) ** 2, 1.0
    for n in range(20, 0, -2):
        series = 1 - square * series / (n * (n + 1))
    return where(near, series, _apply("sin", y) / y)


def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    """Write `src` into `dst`, where `where` is true."""
    if type(src) in (int, float, complex):
        src = np.result_type(dst.dtype, src).type(src)
    (node,) = operands(src, beside=(dst,))
    node = recorder.fitted(node, dst.shape)
    deliver(node, dst, "copyto", casting, where)
