"""Turning SymPy expressions into a straight list of array operations, each done once."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy.codegen import cfunctions, numpy_nodes
from sympy.matrices.expressions.matexpr import MatrixElement

from fuse import special
from fuse.base.settings import options
from fuse.frontend.arrays import Array
from fuse.functions import namespace as xp

# Repeated squaring gives the exact power of a base that is off by half a unit in its last place.
MAX_SQUARED_POWER = 64

NUMBERS = (bool, int, float, complex)


class Call(NamedTuple):
    """One step. Values are numbered: the arguments, then the result of each step."""

    function: Callable[..., Any]
    args: tuple[int, ...]


class Constant(NamedTuple):
    value: Any


@np.errstate(all="ignore")
def on_host(function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """A step on numbers alone. Python numbers stay so, and so widen no array."""
    if function in _CAN_OVERFLOW and all(type(arg) is int for arg in args):
        rough = float(function(*map(float, args)))
        return int(rough) if rough.is_integer() and abs(rough) < 2**53 else rough
    if type(function) is np.ufunc:
        result = function(*args)
    else:
        with options(device="cpu", min_kernel_size=2):
            result = np.asarray(function(*args))[()]
    return result.item() if all(type(arg) in NUMBERS for arg in args) else result


_CAN_OVERFLOW: tuple[Any, ...] = (np.add, np.subtract, np.multiply, np.square, np.power)


def _floating(x: Any) -> Any:
    if isinstance(x, Array) and x.dtype.kind in "biu":
        return x.astype(np.float64)
    return float(x) if isinstance(x, int | np.integer) else x


def _sinc(x: Any) -> Any:
    safe = xp.where(x == 0, 1, x)
    return xp.where(x == 0, 1, np.sin(safe) / safe)


def _gamma(x: Any) -> Any:
    """Its relative error grows with `log(gamma(x))`, to about a thousand ULP before overflow."""
    x = _floating(x)
    size, whole = np.exp(special.gammaln(x)), np.floor(x)
    signed = xp.where((x < 0) & (whole % 2 == 1), -size, size)
    return xp.where(x == whole, xp.where(x < 0, nan, np.rint(size)), signed)


def _of_reciprocal(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(np.divide(1, x))


def _reciprocal_of(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: np.divide(1, function(x))


def _folded(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *args: reduce(function, args)


_SAME_NAME = "exp sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh sign floor"

# NumPy's ufuncs record when given fuse arrays, and compute at once when given numbers.
FUNCTIONS: dict[type, Callable[..., Any]] = {
    **{getattr(sympy, name): getattr(np, name) for name in _SAME_NAME.split()},
    sympy.log: lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
    sympy.cot: _reciprocal_of(np.tan),
    sympy.sec: _reciprocal_of(np.cos),
    sympy.csc: _reciprocal_of(np.sin),
    sympy.coth: _reciprocal_of(np.tanh),
    sympy.sech: _reciprocal_of(np.cosh),
    sympy.csch: _reciprocal_of(np.sinh),
    sympy.acot: _of_reciprocal(np.arctan),
    sympy.asec: _of_reciprocal(np.arccos),
    sympy.acsc: _of_reciprocal(np.arcsin),
    sympy.acoth: _of_reciprocal(np.arctanh),
    sympy.asech: _of_reciprocal(np.arccosh),
    sympy.acsch: _of_reciprocal(np.arcsinh),
    sympy.sinc: _sinc,
    sympy.Abs: np.absolute,
    sympy.ceiling: np.ceil,
    sympy.frac: lambda x: x - np.floor(x),
    sympy.Mod: np.remainder,
    sympy.Max: _folded(np.maximum),
    sympy.Min: _folded(np.minimum),
    sympy.Heaviside: np.heaviside,
    sympy.KroneckerDelta: lambda i, j, *limits: xp.where(i == j, 1, 0),
    sympy.re: operator.attrgetter("real"),
    sympy.im: operator.attrgetter("imag"),
    sympy.arg: xp.angle,
    sympy.conjugate: np.conjugate,
    sympy.erf: special.erf,
    sympy.erfc: special.erfc,
    sympy.erfinv: special.erfinv,
    sympy.erf2: lambda x, y: np.subtract(special.erf(y), special.erf(x)),
    sympy.loggamma: special.gammaln,
    sympy.gamma: _gamma,
    sympy.factorial: lambda x: _gamma(_floating(x) + 1),
    sympy.Eq: np.equal,
    sympy.Ne: np.not_equal,
    sympy.Lt: np.less,
    sympy.Le: np.less_equal,
    sympy.Gt: np.greater,
    sympy.Ge: np.greater_equal,
    sympy.And: _folded(np.logical_and),
    sympy.Or: _folded(np.logical_or),
    sympy.Xor: _folded(np.logical_xor),
    sympy.Not: np.logical_not,
    sympy.Implies: lambda a, b: np.logical_or(np.logical_not(a), b),
    sympy.ITE: xp.where,
    sympy.UnevaluatedExpr: lambda x: x,
    cfunctions.expm1: np.expm1,
    cfunctions.log1p: np.log1p,
    cfunctions.exp2: np.exp2,
    cfunctions.log2: np.log2,
    cfunctions.log10: np.log10,
    cfunctions.Sqrt: np.sqrt,
    cfunctions.Cbrt: np.cbrt,
    cfunctions.hypot: np.hypot,
    cfunctions.fma: lambda x, y, z: x * y + z,
    numpy_nodes.logaddexp: np.logaddexp,
    numpy_nodes.logaddexp2: np.logaddexp2,
}
_ARITHMETIC = (sympy.Add, sympy.Mul, sympy.Pow)
_ELEMENTS = (sympy.Indexed, MatrixElement)


def _number(expr: Any) -> Any:
    """A Python number, whose type gives way to that of the arrays."""
    if expr in (sympy.true, sympy.false):
        return bool(expr)
    if expr.is_Integer and abs(expr) < 2**63:
        return int(expr)
    value = expr.evalf(30)
    if value is sympy.zoo:
        return complex(inf, nan)
    return float(value) if value.is_Number else complex(value)


def _is_number(expr: Any) -> bool:
    return bool(expr.is_Atom and expr.is_number) or expr in (sympy.true, sympy.false)


class Translation:
    """The steps that compute some expressions from some parameters."""

    def __init__(self, parameters: Sequence[Any]) -> None:
        self.parameters = len(parameters)
        self.steps: list[Call | Constant] = []
        self._values: dict[Any, int] = {symbol: place for place, symbol in enumerate(parameters)}
        self._known: dict[Any, int] = {}
        self._constants: dict[int, Any] = {}

    def value(self, root: Any) -> int:
        """The number of `root`'s value. Subexpressions come first, so depth costs no recursion."""
        stack = [root]
        while stack:
            expr = stack[-1]
            if expr in self._values:
                stack.pop()
            elif waiting := [arg for arg in _parts(expr) if arg not in self._values]:
                stack += waiting
            else:
                self._values[expr] = self._translate(expr)
        return self._values[root]

    def _add(self, key: Any, step: Call | Constant) -> int:
        if key not in self._known:
            self._known[key] = self.parameters + len(self.steps)
            self.steps.append(step)
        return self._known[key]

    def _call(self, function: Callable[..., Any], *args: int) -> int:
        if all(arg in self._constants for arg in args):
            return self._constant(on_host(function, [self._constants[arg] for arg in args]))
        return self._add((function, args), Call(function, args))

    def _constant(self, value: Any) -> int:
        place = self._add(repr(value), Constant(value))
        self._constants[place] = value
        return place

    def _translate(self, expr: Any) -> int:
        if _is_number(expr):
            return self._constant(_number(expr))
        if type(expr) in FUNCTIONS:
            return self._call(FUNCTIONS[type(expr)], *map(self.value, expr.args))
        if isinstance(expr, sympy.Add):
            return self._sum(expr.args)
        if isinstance(expr, sympy.Mul):
            return self._quotient(expr.args)
        if isinstance(expr, sympy.Pow):
            return self._power(self.value(expr.base), expr.exp)
        if isinstance(expr, sympy.Piecewise):
            return self._piecewise(expr.args)
        if isinstance(expr, _ELEMENTS) and all(index.is_Integer for index in expr.args[1:]):
            index = tuple(map(int, expr.args[1:]))
            return self._call(operator.itemgetter(index), self.value(expr.args[0]))
        if isinstance(expr, sympy.Symbol | sympy.IndexedBase | sympy.MatrixSymbol):
            return self._symbol(expr)
        if isinstance(expr, sympy.Sum | sympy.Product | sympy.Derivative | sympy.Subs):
            done = expr.doit()
            if not done.has(type(expr)):
                return self.value(done)
        if isinstance(expr, sympy.Function) and expr.is_number:
            return self._constant(_number(expr))  # such as zeta(3)
        raise NotImplementedError(
            f"lambdify has no kernel for {type(expr).__name__}, in {sympy.sstr(expr)[:200]}: "
            "rewrite it in elementary functions, or compute it apart and pass it as an argument"
        )

    def _symbol(self, expr: Any) -> int:
        label = getattr(expr, "label", None)
        if label in self._values:
            return self._values[label]
        twin = any(str(known) == str(expr) for known in list(self._values)[: self.parameters])
        hint = "one of that name has other assumptions" if twin else "add it, or substitute a value"
        raise ValueError(f"the expression uses {expr}, which is not among the symbols: {hint}")

    def _fold(self, function: Callable[..., Any], values: Iterable[int]) -> int:
        return reduce(partial(self._call, function), values)

    def _sum(self, terms: Sequence[Any]) -> int:
        """Negative terms are subtracted, which saves a step and suits unsigned integers."""
        first, *rest = sorted(terms, key=lambda term: _negated(term) is not None)
        total = self.value(first)
        for term in rest:
            if (factors := _negated(term)) is None:
                total = self._call(np.add, total, self.value(term))
            else:
                total = self._call(np.subtract, total, self._quotient(factors))
        return total

    def _quotient(self, factors: Sequence[Any]) -> int:
        above, below = [], []
        for factor in factors:
            if factor.is_Pow and factor.exp.is_Number and factor.exp.is_negative:
                below.append(
                    self._power(self._call(_floating, self.value(factor.base)), -factor.exp)
                )
            elif factor is not sympy.S.One and factor is not sympy.S.NegativeOne:
                above.append(self.value(factor))
        result = self._fold(np.multiply, above or [self._constant(1)])
        if below:
            result = self._call(np.divide, result, self._fold(np.multiply, below))
        negative = sum(factor is sympy.S.NegativeOne for factor in factors) % 2
        return self._call(np.negative, result) if negative else result

    def _power(self, base: int, exponent: Any) -> int:
        if not exponent.is_Number or not exponent.is_finite:
            return self._call(np.power, base, self.value(exponent))
        if not exponent.is_Integer or exponent < 0:
            base = self._call(_floating, base)
        halves = 2 * float(exponent)
        if not halves.is_integer() or not 0 < abs(halves) <= 2 * MAX_SQUARED_POWER:
            return self._call(np.power, base, self.value(exponent))
        whole, half = divmod(int(abs(halves)), 2)
        factors = [self._squaring(base, whole)] if whole else []
        result = self._fold(np.multiply, factors + [self._call(np.sqrt, base)] * half)
        return self._call(np.divide, self._constant(1), result) if halves < 0 else result

    def _squaring(self, base: int, count: int) -> int:
        if count == 1:
            return base
        if count % 2:
            return self._call(np.multiply, self._squaring(base, count - 1), base)
        return self._call(np.square, self._squaring(base, count // 2))

    def _piecewise(self, pairs: Sequence[Any]) -> int:
        result = self._constant(nan)
        for piece, condition in reversed(pairs):
            chosen = self.value(piece)
            if condition is not sympy.true:
                chosen = self._call(xp.where, self.value(condition), chosen, result)
            result = chosen
        return result


def _parts(expr: Any) -> Sequence[Any]:
    if isinstance(expr, sympy.Piecewise):
        return [part for pair in expr.args for part in pair.args]
    return expr.args if type(expr) in FUNCTIONS or isinstance(expr, _ARITHMETIC) else ()


def _negated(term: Any) -> list[Any] | None:
    """The factors of `-term`, if it starts with a negative number."""
    first, *rest = sympy.Mul.make_args(term)
    return [-first, *rest] if first.is_Number and first.is_negative else None
