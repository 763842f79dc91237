"""From recorded graphs to SymPy, and the formula that a notebook shows for a pending array."""

import operator
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

import numpy as np
import sympy
from sympy.logic.boolalg import Boolean

from fuse.base.elements import NARROW, category
from fuse.base.layout import covers
from fuse.base.primitives import (
    BITCAST,
    CAST,
    CHECK,
    CONSTANT,
    COPY,
    IOTA,
    LOAD,
    REDUCE,
    SCAN,
    VIEW,
)
from fuse.base.traversal import post_order
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array
from fuse.frontend.replay import Replay
from fuse.ir.graph import LOCK, Node, reachable, sources
from fuse.ir.names import op_name, type_name

# A notebook shows formulas of up to this many symbols and operations...
MAX_SHOWN_TERMS = 150
# ...and computes a pending array only if all of it fits on the screen and it is quick.
MAX_SHOWN_VALUES, MAX_WORK = 1000, 1 << 27
# SymPy multiplies out the cases inside a condition, in time exponential in their number.
MAX_NESTED_CASES = 3


def _trunc(x: Any) -> Any:
    return sympy.sign(x) * sympy.floor(abs(x))


def _power(base: Any, exponent: Any) -> Any:
    """SymPy would work out `(2*x)**10**12` to the last digit."""
    return base ** (
        sympy.Float(exponent) if exponent.is_Rational and abs(exponent) > 1000 else exponent
    )


def _bounded(expr: Any) -> Any:
    """Round an exact coefficient that has outgrown any float, as repeated squaring makes."""
    if isinstance(expr, sympy.Expr):
        factor, rest = expr.as_coeff_Mul(rational=True)
        if max(abs(factor.p), factor.q).bit_length() > 256:
            return factor.evalf() * rest
    return expr


def _where(condition: Any, x: Any, y: Any) -> Any:
    if len(condition.atoms(sympy.Piecewise)) > MAX_NESTED_CASES:
        return sympy.Function("where")(condition, x, y)
    return sympy.Piecewise((x, _truth(condition)), (y, True))


def _is_truth(x: Any) -> bool:
    return isinstance(x, Boolean) and not isinstance(x, sympy.Symbol)


def _truth(x: Any) -> Any:
    return x if _is_truth(x) else sympy.Ne(x, 0)


def _numeric(x: Any) -> Any:
    return _where(x, 1, 0) if _is_truth(x) else x


_SAME_NAME = "exp log sin cos tan sinh cosh tanh sqrt sign floor conjugate erf erfc erfinv"
_INVERSES = "sin cos tan tan2 sinh cosh tanh"

_FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: getattr(sympy, name) for name in _SAME_NAME.split()},
    **{f"arc{name}": getattr(sympy, f"a{name}") for name in _INVERSES.split()},
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": lambda x, y: sympy.floor(x / y),
    "remainder": sympy.Mod,
    "fmod": lambda x, y: x - y * _trunc(x / y),
    "power": _power,
    "float_power": _power,
    "negative": operator.neg,
    "positive": operator.pos,
    "absolute": sympy.Abs,
    "fabs": sympy.Abs,
    "square": lambda x: x**2,
    "reciprocal": lambda x: 1 / x,
    "cbrt": lambda x: sympy.sign(x) * sympy.cbrt(abs(x)),
    "hypot": lambda x, y: sympy.sqrt(x**2 + y**2),
    "maximum": sympy.Max,
    "minimum": sympy.Min,
    "fmax": sympy.Max,
    "fmin": sympy.Min,
    "clip": lambda x, low, high: sympy.Min(sympy.Max(x, low), high),
    "heaviside": sympy.Heaviside,
    "ceil": sympy.ceiling,
    "trunc": _trunc,
    "modf_whole": _trunc,
    "modf_fraction": lambda x: x - _trunc(x),
    "copysign": lambda x, y: _where(y < 0, -abs(x), abs(x)),
    "ldexp": lambda x, n: x * _power(2, n),
    "exp2": lambda x: _power(2, x),
    "expm1": lambda x: sympy.exp(x) - 1,
    "log2": lambda x: sympy.log(x, 2),
    "log10": lambda x: sympy.log(x, 10),
    "log1p": lambda x: sympy.log(1 + x),
    "logaddexp": lambda x, y: sympy.log(sympy.exp(x) + sympy.exp(y)),
    "logaddexp2": lambda x, y: sympy.log(_power(2, x) + _power(2, y), 2),
    "gammaln": sympy.loggamma,
    "deg2rad": lambda x: x * sympy.pi / 180,
    "rad2deg": lambda x: x * 180 / sympy.pi,
    "equal": sympy.Eq,
    "not_equal": sympy.Ne,
    "less": sympy.Lt,
    "less_equal": sympy.Le,
    "greater": sympy.Gt,
    "greater_equal": sympy.Ge,
    "real": sympy.re,
    "imag": sympy.im,
    "make_complex": lambda re, im: re + sympy.I * im,
}
# What these mean when the result is boolean.
_LOGIC: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["logical_and", "bitwise_and", "multiply", "minimum", "fmin"], sympy.And),
    **dict.fromkeys(["logical_or", "bitwise_or", "add", "maximum", "fmax"], sympy.Or),
    **dict.fromkeys(["logical_xor", "bitwise_xor"], sympy.Xor),
    **dict.fromkeys(["logical_not", "invert"], sympy.Not),
    "where": sympy.ITE,
    "cast": lambda x: x,
}


def _number(value: Any, digits: int) -> Any:
    if value.dtype in NARROW:
        value = value.astype("f4")
    if value.dtype.kind == "b":
        return sympy.true if value else sympy.false
    if value.dtype.kind == "c":
        return _number(value.real, digits) + sympy.I * _number(value.imag, digits)
    if value.dtype.kind != "f" or (value.is_integer() and abs(float(value)) < 2**53):
        return sympy.Integer(int(value))
    return sympy.Float(float(str(value)), digits)  # a float32's 0.1 is 0.1


def _pointwise(node: Node, args: list[Any]) -> Any:
    """The formula of an elementwise operation, or None if SymPy has none."""
    name, kind = node.op.name, category(node.dtype)
    if kind == "b" and name in _LOGIC:
        return _LOGIC[name](*map(_truth, args))
    if name == "where":
        return _where(*args)
    args = list(map(_numeric, args))
    if node.op is CAST:
        source = category(node.args[0].dtype)
        value = sympy.re(args[0]) if source == "c" and kind != "c" else args[0]
        return _trunc(value) if source in "fc" and kind in "iu" else value
    if name not in _FORMULAS or (name == "reciprocal" and kind in "iu"):
        return None
    return _bounded(_FORMULAS[name](*args))


def _identity(node: Node) -> Any:
    """Equal for nodes that are one value. Each reading of a view makes a node of its own."""
    if node.op is LOAD:
        return node.data.buffer, node.data.view
    return (node.args[0], node.data) if node.op is VIEW else node


class _Converter:
    def __init__(self, named: dict[Any, Any], digits: int = 15) -> None:
        self.symbols, self.digits = named, digits
        taken = set(map(str, named.values()))
        self.fresh = (sympy.Symbol(f"x{n}") for n in count() if f"x{n}" not in taken)
        self.variants: dict[str, list[Any]] = {}
        self.done: dict[Node, Any] = {}

    def convert(self, root: Node) -> Any:
        def behind(node: Node) -> list[Node]:
            return [] if _identity(node) in self.symbols else sources(node)

        for node in post_order([root], behind):
            named = self.symbols.get(_identity(node))
            self.done[node] = self.formula(node) if named is None else named
        return self.done[root]

    def name(self, name: str, variant: Any) -> str:
        """`sum` for the first kind of sum, `sum_2` for one along other axes, and so on."""
        seen = self.variants.setdefault(name, [])
        if variant not in seen:
            seen.append(variant)
        return f"{name}_{seen.index(variant) + 1}" if seen.index(variant) else name

    def opaque(self, name: str, variant: Any, args: list[Any]) -> Any:
        """An undefined function, for what SymPy has no pointwise form of."""
        return sympy.Function(self.name(name, variant))(*args)

    def formula(self, node: Node) -> Any:
        op = node.op
        if op is LOAD:
            return self.symbols.setdefault(_identity(node), next(self.fresh))
        if op is IOTA:
            return sympy.Symbol(self.name("i", node.shape), integer=True)
        if op is CONSTANT:
            return _number(node.dtype.type(node.data), self.digits)
        args = [
            self.done[arg] if type(arg) is Node else _number(arg, self.digits) for arg in node.args
        ]
        if op in (COPY, CHECK):
            return args[0]
        if op in (REDUCE, SCAN):
            return self.opaque(op_name(node), (node.data, node.args[0].shape), args)
        if op is VIEW:
            return self.view(node, args[0])
        try:
            result = _pointwise(node, args)
        except (TypeError, ValueError, ZeroDivisionError):
            result = None  # SymPy does not order NaNs or complex numbers, nor take `x % 0`
        if result is None:
            return self.opaque(op.name, node.dtype if op is BITCAST else node.data, args)
        return result

    def view(self, node: Node, value: Any) -> Any:
        source = node.args[0]
        if _is_truth(value) or not value.is_Number:
            reshaped = covers(node.data, source.size)
            # A reduction that drops its axes is still that reduction.
            if reshaped and source.op is REDUCE and _identity(source) not in self.symbols:
                variant: Any = source.data, source.args[0].shape
                dropped = source.shape[len(source.shape) - len(node.shape) :] != node.shape
                variant = (*variant, node.shape) if dropped and node.shape else variant
                return self.opaque(op_name(source), variant, [self.done[source.args[0]]])
            if not (reshaped and source.size == 1):
                return self.opaque("view", (node.data, source.shape), [value])
        return value


def to_sympy(array: Array, names: Mapping[Any, Array] | None = None, /, **named: Array) -> Any:
    """The formula that a pending array stands for. Nothing is run.

    `to_sympy(y, x=x)` or `to_sympy(y, {symbol: x})` names arrays in it, pending or not. Other
    evaluated arrays become `x0`, `x1` and so on. Reductions, views and whatever else has no
    pointwise form become undefined functions, such as `sum(x0)`.
    """
    pairs = [*(names or {}).items(), *named.items()]
    for value in (array, *(value for _, value in pairs)):
        if not isinstance(value, Array | np.generic):
            raise TypeError(
                f"to_sympy takes fuse arrays, not {type(value).__name__}: convert with fuse.asarray"
            )
    symbols = [sympy.Symbol(name) if isinstance(name, str) else name for name, _ in pairs]
    if not all(isinstance(symbol, sympy.Basic) for symbol in symbols):
        raise TypeError("`names` maps each name or SymPy symbol to its array")
    with LOCK:
        replay = Replay()
        root, *nodes = (_node(replay, value) for value in (array, *(value for _, value in pairs)))
        return _Converter(dict(zip(map(_identity, nodes), symbols))).convert(root)


def _node(replay: Replay, value: Any) -> Node:
    found = replay(value)
    return (found if isinstance(found, Array) else as_array(value))._read()


def _written_size(root: Node) -> int:
    """The length of a graph's formula, where a shared value is written out each time."""
    size, stack = 0, [root]
    while stack and size <= MAX_SHOWN_TERMS:
        size += 1
        stack += [arg for arg in stack.pop().args if type(arg) is Node]
    return size


def display(array: Array) -> dict[str, str]:
    """What IPython shows for an array: a pending one's formula, and its values if they are few."""
    with LOCK:
        array, real = Replay()(array), array
        node = array._read()
        base = (array._cell and array._cell.node) or node  # reading a view computes this
        pending = [behind for behind in reachable([node, base]) if behind.op.cost]
        work = max((n.args[0].size if n.op is REDUCE else n.size for n in pending), default=0)
        short = _written_size(node) <= MAX_SHOWN_TERMS
        formula = _Converter({}, digits=6).convert(node) if short else None
        title = f"{type_name(node)} on {array.device}, pending: print() or np.asarray() computes it"
    if real is not array:
        array, title = real, f"{type_name(node)} on cpu"
    quick = array.size <= MAX_SHOWN_VALUES and work <= MAX_WORK
    if base.op is LOAD and (quick or not pending):
        return {"text/plain": repr(array)}
    quick |= array._cell is None
    text = repr(array) if quick else f"<fuse.Array {title}>"
    if formula is None or (quick and formula.is_Atom):
        return {"text/plain": text}
    try:
        plain, latex = sympy.sstr(formula, full_prec=False), sympy.latex(formula)
    except TypeError:  # its printers sort terms, and fail on some NaNs
        return {"text/plain": text}
    caption = f"```\n{text}\n```" if quick else f"`{title}`"
    return {
        "text/plain": text if quick else f"{text}\n{plain}",
        "text/markdown": f"$\\displaystyle {latex}$\n\n{caption}",
    }
