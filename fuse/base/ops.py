"""The table of elementwise operations. An op's name is also its functor's name in the prelude."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuse.base.numpy_forms import erfinv, gammaln

# Costs, in adds. They bound kernels and decide what is worth storing.
CHEAP, SLOW, MATH = 1, 3, 8
COSTLY = MATH  # storing anything cheaper costs more than computing it again

LN2, LN10, HALF_ROOT_PI = math.log(2), math.log(10), math.sqrt(math.pi) / 2


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Op:
    """One elementwise operation.

    `ufunc` gives its dtypes and, unless there is a `function`, its reference values; `output` picks
    one of several results. `derivative` takes the namespace, the result and the arguments, and
    gives the partial derivatives. It is None where the result is never a float, or is not known.
    """

    name: str
    ufunc: np.ufunc
    derivative: Callable[..., Any] | None = None
    cost: int = CHEAP
    output: int = 0
    function: Callable[[float], float] | None = None
    definition: str = ""  # C++ for a functor that the prelude lacks; it goes into each kernel

    def __repr__(self) -> str:
        return f"Op({self.name!r})"

    @property
    def arity(self) -> int:
        return self.ufunc.nin

    @property
    def reference(self) -> Callable[..., Any]:
        if self.function is not None:
            each = np.vectorize(self.function, otypes=[np.float64])
            return lambda x: each(x).astype(x.dtype)
        if self.ufunc.nout == 1:
            return self.ufunc
        return lambda *args: self.ufunc(*args)[self.output]


def _flat(xp: Any, y: Any, *args: Any) -> Any:
    return (0,) * len(args)


def _of_choice(xp: Any, y: Any, a: Any, b: Any) -> Any:
    first = xp.where(a == b, xp.full_like(y, 0.5), y == a)  # a tie is shared
    return first, 1 - first


def _of_power(xp: Any, y: Any, a: Any, b: Any) -> Any:
    # At a zero base the plain formulas give NaN where the limit is zero.
    return b * a ** xp.where((a == 0) & (b == 0), 1, b - 1), y * xp.log(xp.where(a == 0, 1, a))


def _of_arctan2(xp: Any, y: Any, a: Any, b: Any) -> Any:
    radius = xp.hypot(a, b)
    return b / radius / radius, -a / radius / radius


ROWS = (
    Op("add", np.add, lambda xp, y, a, b: (1, 1)),
    Op("subtract", np.subtract, lambda xp, y, a, b: (1, -1)),
    Op("multiply", np.multiply, lambda xp, y, a, b: (b, a)),
    Op("divide", np.divide, lambda xp, y, a, b: (1 / b, -y / b), SLOW),
    Op("floor_divide", np.floor_divide, _flat, MATH),
    Op("remainder", np.remainder, lambda xp, y, a, b: (1, -(a // b)), MATH),
    Op("fmod", np.fmod, lambda xp, y, a, b: (1, -xp.rint((a - y) / b)), MATH),
    Op("power", np.power, _of_power, 2 * MATH),
    Op("float_power", np.float_power, _of_power, 2 * MATH),
    Op("negative", np.negative, lambda xp, y, x: -1),
    Op("positive", np.positive, lambda xp, y, x: 1),
    Op("absolute", np.absolute, lambda xp, y, x: xp.sign(x)),
    Op("fabs", np.fabs, lambda xp, y, x: xp.sign(x)),
    Op("sign", np.sign, _flat),
    Op("conjugate", np.conjugate, lambda xp, y, x: 1),
    Op("square", np.square, lambda xp, y, x: 2 * x),
    Op("reciprocal", np.reciprocal, lambda xp, y, x: -y * y, SLOW),
    Op("sqrt", np.sqrt, lambda xp, y, x: 0.5 / y, SLOW),
    Op("cbrt", np.cbrt, lambda xp, y, x: 1 / (3 * y * y), MATH),
    Op("hypot", np.hypot, lambda xp, y, a, b: (a / y, b / y), MATH),
    Op("maximum", np.maximum, _of_choice),
    Op("minimum", np.minimum, _of_choice),
    Op("fmax", np.fmax, _of_choice),
    Op("fmin", np.fmin, _of_choice),
    Op("heaviside", np.heaviside, lambda xp, y, a, b: (0, a == 0)),
    Op("floor", np.floor, _flat),
    Op("ceil", np.ceil, _flat),
    Op("trunc", np.trunc, _flat),
    Op("rint", np.rint, _flat),
    Op("copysign", np.copysign, lambda xp, y, a, b: (xp.sign(a) * xp.copysign(1, b), 0)),
    Op("nextafter", np.nextafter, lambda xp, y, a, b: (1, 0), SLOW),
    Op("spacing", np.spacing, _flat, SLOW),
    Op("ldexp", np.ldexp, lambda xp, y, a, b: (xp.ldexp(xp.ones_like(a), b), 0), SLOW),
    Op(
        "frexp_mantissa",
        np.frexp,
        lambda xp, y, x: xp.ldexp(xp.ones_like(x), -xp.frexp(x)[1]),
        SLOW,
    ),
    Op("frexp_exponent", np.frexp, None, SLOW, output=1),
    Op("modf_fraction", np.modf, lambda xp, y, x: 1),
    Op("modf_whole", np.modf, _flat, output=1),
    Op("exp", np.exp, lambda xp, y, x: y, MATH),
    Op("exp2", np.exp2, lambda xp, y, x: y * LN2, MATH),
    Op("expm1", np.expm1, lambda xp, y, x: xp.exp(x), MATH),
    Op("log", np.log, lambda xp, y, x: 1 / x, MATH),
    Op("log2", np.log2, lambda xp, y, x: 1 / (x * LN2), MATH),
    Op("log10", np.log10, lambda xp, y, x: 1 / (x * LN10), MATH),
    Op("log1p", np.log1p, lambda xp, y, x: 1 / (1 + x), MATH),
    Op("logaddexp", np.logaddexp, lambda xp, y, a, b: (xp.exp(a - y), xp.exp(b - y)), 2 * MATH),
    Op("logaddexp2", np.logaddexp2, lambda xp, y, a, b: (xp.exp2(a - y), xp.exp2(b - y)), 2 * MATH),
    Op("sin", np.sin, lambda xp, y, x: xp.cos(x), MATH),
    Op("cos", np.cos, lambda xp, y, x: -xp.sin(x), MATH),
    Op("tan", np.tan, lambda xp, y, x: 1 + y * y, MATH),
    Op("arcsin", np.arcsin, lambda xp, y, x: 1 / xp.sqrt((1 - x) * (1 + x)), MATH),
    Op("arccos", np.arccos, lambda xp, y, x: -1 / xp.sqrt((1 - x) * (1 + x)), MATH),
    Op("arctan", np.arctan, lambda xp, y, x: 1 / (1 + x * x), MATH),
    Op("arctan2", np.arctan2, _of_arctan2, MATH),
    Op("sinh", np.sinh, lambda xp, y, x: xp.cosh(x), MATH),
    Op("cosh", np.cosh, lambda xp, y, x: xp.sinh(x), MATH),
    Op("tanh", np.tanh, lambda xp, y, x: (1 - y) * (1 + y), MATH),
    Op("arcsinh", np.arcsinh, lambda xp, y, x: 1 / xp.hypot(x, 1), MATH),
    Op("arccosh", np.arccosh, lambda xp, y, x: 1 / (xp.sqrt(x - 1) * xp.sqrt(x + 1)), MATH),
    Op("arctanh", np.arctanh, lambda xp, y, x: 1 / ((1 - x) * (1 + x)), MATH),
    Op("deg2rad", np.deg2rad, lambda xp, y, x: np.pi / 180),
    Op("rad2deg", np.rad2deg, lambda xp, y, x: 180 / np.pi),
    Op("equal", np.equal),
    Op("not_equal", np.not_equal),
    Op("less", np.less),
    Op("less_equal", np.less_equal),
    Op("greater", np.greater),
    Op("greater_equal", np.greater_equal),
    Op("isnan", np.isnan),
    Op("isinf", np.isinf),
    Op("isfinite", np.isfinite),
    Op("signbit", np.signbit),
    Op("logical_and", np.logical_and),
    Op("logical_or", np.logical_or),
    Op("logical_xor", np.logical_xor),
    Op("logical_not", np.logical_not),
    Op("bitwise_and", np.bitwise_and),
    Op("bitwise_or", np.bitwise_or),
    Op("bitwise_xor", np.bitwise_xor),
    Op("invert", np.invert),
    Op("left_shift", np.left_shift),
    Op("right_shift", np.right_shift),
    Op("bitwise_count", np.bitwise_count, None, SLOW),
    Op("gcd", np.gcd, None, MATH),
    Op("lcm", np.lcm, None, MATH),
)

# Functions that NumPy lacks. They take float32 and float64, where `cbrt` has the same types.
SPECIAL = (
    Op("erf", np.cbrt, lambda xp, y, x: xp.exp(-x * x) / HALF_ROOT_PI, MATH, function=math.erf),
    Op("erfc", np.cbrt, lambda xp, y, x: -xp.exp(-x * x) / HALF_ROOT_PI, MATH, function=math.erfc),
    Op("erfinv", np.cbrt, lambda xp, y, x: xp.exp(y * y) * HALF_ROOT_PI, MATH, function=erfinv),
    Op("gammaln", np.cbrt, None, 2 * MATH, function=gammaln),
)

OPS = {op.name: op for op in ROWS + SPECIAL}
