"""The table of elementwise operations. An op's name is also its functor's name in the prelude."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# Costs, in adds. They bound kernels and decide what is worth storing.
CHEAP, SLOW, MATH = 1, 3, 8


@dataclass(frozen=True, eq=False, slots=True)
class Op:
    """One elementwise operation.

    `ufunc` gives its dtypes and its reference values; `output` picks one of several results.
    """

    name: str
    ufunc: np.ufunc
    cost: int = CHEAP
    output: int = 0

    @property
    def arity(self) -> int:
        return self.ufunc.nin

    @property
    def reference(self) -> Callable[..., Any]:
        if self.ufunc.nout == 1:
            return self.ufunc
        return lambda *args: self.ufunc(*args)[self.output]


ROWS = (
    Op("add", np.add),
    Op("subtract", np.subtract),
    Op("multiply", np.multiply),
    Op("divide", np.divide, SLOW),
    Op("floor_divide", np.floor_divide, MATH),
    Op("remainder", np.remainder, MATH),
    Op("fmod", np.fmod, MATH),
    Op("power", np.power, 2 * MATH),
    Op("float_power", np.float_power, 2 * MATH),
    Op("negative", np.negative),
    Op("positive", np.positive),
    Op("absolute", np.absolute),
    Op("fabs", np.fabs),
    Op("sign", np.sign),
    Op("conjugate", np.conjugate),
    Op("square", np.square),
    Op("reciprocal", np.reciprocal, SLOW),
    Op("sqrt", np.sqrt, SLOW),
    Op("cbrt", np.cbrt, MATH),
    Op("hypot", np.hypot, MATH),
    Op("maximum", np.maximum),
    Op("minimum", np.minimum),
    Op("fmax", np.fmax),
    Op("fmin", np.fmin),
    Op("heaviside", np.heaviside),
    Op("floor", np.floor),
    Op("ceil", np.ceil),
    Op("trunc", np.trunc),
    Op("rint", np.rint),
    Op("copysign", np.copysign),
    Op("nextafter", np.nextafter, SLOW),
    Op("spacing", np.spacing, SLOW),
    Op("ldexp", np.ldexp, SLOW),
    Op("frexp_mantissa", np.frexp, SLOW),
    Op("frexp_exponent", np.frexp, SLOW, output=1),
    Op("modf_fraction", np.modf),
    Op("modf_whole", np.modf, output=1),
    Op("exp", np.exp, MATH),
    Op("exp2", np.exp2, MATH),
    Op("expm1", np.expm1, MATH),
    Op("log", np.log, MATH),
    Op("log2", np.log2, MATH),
    Op("log10", np.log10, MATH),
    Op("log1p", np.log1p, MATH),
    Op("logaddexp", np.logaddexp, 2 * MATH),
    Op("logaddexp2", np.logaddexp2, 2 * MATH),
    Op("sin", np.sin, MATH),
    Op("cos", np.cos, MATH),
    Op("tan", np.tan, MATH),
    Op("arcsin", np.arcsin, MATH),
    Op("arccos", np.arccos, MATH),
    Op("arctan", np.arctan, MATH),
    Op("arctan2", np.arctan2, MATH),
    Op("sinh", np.sinh, MATH),
    Op("cosh", np.cosh, MATH),
    Op("tanh", np.tanh, MATH),
    Op("arcsinh", np.arcsinh, MATH),
    Op("arccosh", np.arccosh, MATH),
    Op("arctanh", np.arctanh, MATH),
    Op("deg2rad", np.deg2rad),
    Op("rad2deg", np.rad2deg),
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
    Op("bitwise_count", np.bitwise_count, SLOW),
    Op("gcd", np.gcd, MATH),
    Op("lcm", np.lcm, MATH),
)

OPS = {op.name: op for op in ROWS}
