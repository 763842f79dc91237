# cython: annotation_typing=False, auto_pickle=False
"""Where Python's operators, indexing and a ufunc's call enter the short cut of `at_once`."""

import operator as py
from collections.abc import Callable
from typing import Any

import numpy as np

from fuse.base.layout import View
from fuse.base.shuffling import note_length
from fuse.recording.at_once import (
    HELD,
    REFUSED,
    binary,
    getitem,
    is_explained,
    is_number,
    is_quick_on_cpu,
    operated,
    partner,
    quick_limit,
    setitem,
    token,
    unary,
    update,
    view_in,
    with_entry,
)
from fuse.recording.calls import Function, attempt, call
from fuse.recording.handle import Handle
from fuse.recording.journal import SCALARS, applied
from fuse.recording.operators import Operator

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython

if not cython.compiled:
    from fuse.base.fields import extent_of, rank_of, size_of
    from fuse.direct.available import product, written_by

# Under private names, which compile to C variables.
ndarray, _remember, _HELD, _REFUSED = np.ndarray, SCALARS.append, HELD, REFUSED
_matmul = np.matmul
_OUT_BY_NAME = ("maximum", "minimum")  # NumPy warns of a third argument to these


class Ufunc:
    """The call of a ufunc."""

    __slots__ = ("_function", "_operator", "nin")

    nin: int
    _operator: Operator | None  # None if it has two results
    _function: Function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        operator = self._operator
        if operator is not None and not kwargs and len(args) == self.nin:
            first, last = args[0], args[-1]
            if isinstance(first, Handle):
                return (
                    unary(operator, first)
                    if self.nin == 1
                    else binary(operator, first, last, False)
                )
            if isinstance(last, Handle):
                return binary(operator, last, first, True)
            if is_number(first) and is_number(last) and is_quick_on_cpu():
                return operated(operator, first, last if self.nin == 2 else None)
        elif operator is not None and len(args) == self.nin and len(kwargs) == 1:
            out = kwargs.get("out")
            if isinstance(out, Handle) and _wrote_out(operator, args, out):
                return out
        elif operator is not None and len(args) == self.nin + 1 and not kwargs:
            out, may_write = args[-1], operator.op.name not in _OUT_BY_NAME
            if may_write and isinstance(out, Handle) and _wrote_out(operator, args[:-1], out):
                return out
        return call(self._function, args, kwargs)


def _wrote_out(operator: Operator, args: tuple[Any, ...], out: Handle) -> bool:
    """Make a ufunc's call into a small `out`, if nothing about it is unusual."""
    host, cell = out._host, out._cell
    if type(host) is not ndarray or size_of(host) >= quick_limit():
        return False
    x, y = partner(args[0]), partner(args[-1])
    if x is None or y is None or operator.direct is None or not (cell is None or cell.alone):
        return False
    out._note_write()
    return bool(written_by(operator.direct, x, y if len(args) == 2 else None, host))


OPERATORS: list[Operator] = []


def _operator(name: str, call: Callable[..., Any], update: Any = None) -> Operator:
    OPERATORS.append(Operator(name, call, update))
    return OPERATORS[-1]


ADD = _operator("add", py.add, py.iadd)
SUBTRACT = _operator("subtract", py.sub, py.isub)
MULTIPLY = _operator("multiply", py.mul, py.imul)
DIVIDE = _operator("divide", py.truediv, py.itruediv)
FLOOR_DIVIDE = _operator("floor_divide", py.floordiv, py.ifloordiv)
REMAINDER = _operator("remainder", py.mod, py.imod)
POWER = _operator("power", py.pow, py.ipow)
AND = _operator("bitwise_and", py.and_, py.iand)
OR = _operator("bitwise_or", py.or_, py.ior)
XOR = _operator("bitwise_xor", py.xor, py.ixor)
LEFT = _operator("left_shift", py.lshift, py.ilshift)
RIGHT = _operator("right_shift", py.rshift, py.irshift)
EQUAL = _operator("equal", py.eq)
NOT_EQUAL = _operator("not_equal", py.ne)
LESS = _operator("less", py.lt)
LESS_EQUAL = _operator("less_equal", py.le)
GREATER = _operator("greater", py.gt)
GREATER_EQUAL = _operator("greater_equal", py.ge)
NEGATIVE = _operator("negative", py.neg)
POSITIVE = _operator("positive", py.pos)
ABSOLUTE = _operator("absolute", py.abs)
INVERT = _operator("invert", py.invert)
GENERAL_POWER = _operator("power", np.power)
SQUARE, RECIPROCAL = _operator("square", np.square), _operator("reciprocal", np.reciprocal)
BY_UFUNC: dict[Any, Operator] = {}  # `functions.ufuncs` fills this
# The Function for `@`, and what takes any operands. `functions.methods` fills this.
PRODUCT: list[Any] = []
_BY_UFUNC, _PRODUCT = BY_UFUNC, PRODUCT
_NO_KEYWORDS: dict[str, Any] = {}


def _product_size(x: Any, y: Any) -> float:
    """No fewer elements than either factor or the result has."""
    left: float = size_of(x)
    right: float = size_of(y)
    return max(left, right) if rank_of(x) == 1 or rank_of(y) == 1 else left * right


def _product(a: Any, b: Any) -> Any:
    function: Function = _PRODUCT[0]
    x, y = partner(a), partner(b)
    is_small = type(x) is ndarray and type(y) is ndarray and is_quick_on_cpu()
    if is_small and _product_size(x, y) < quick_limit():
        result = product(x, y)
        result = x @ y if result is None else result
        if type(result) is ndarray:
            entry = applied(result, function.public, token(a), token(b))
            return with_entry(function.cls, result, entry)
        _remember((result, (function.public, (token(a), token(b)), None)))
        return result
    result = attempt(function, (a, b), _NO_KEYWORDS, False)
    return PRODUCT[1](a, b) if result is _REFUSED else result


def _is_usual(operand: Any) -> bool:
    return is_number(operand) or type(operand) is ndarray or isinstance(operand, Handle)


def _transposed(array: Any) -> Any:
    return array.T


@cython.no_gc
@cython.cclass
class Operators(Handle):
    """An array's operators and indexing."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        return getitem(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        setitem(self, key, value)

    def __len__(self) -> int:
        host = self._host
        if type(host) is ndarray:
            rank, length = rank_of(host), extent_of(host, 0)
        else:
            shape = self.shape
            rank, length = len(shape), shape[0] if shape else 0
        if not rank:
            raise TypeError("len() of unsized object")
        note_length(rank)
        return length

    def __iter__(self) -> Any:
        host = self._host
        if self._cell is None and rank_of(host) == 1 and quick_limit():
            return iter(host)
        return self._items()  # type: ignore[attr-defined]

    @property
    def flags(self) -> Any:
        return self._host.flags if self._cell is None else self._flags()  # type: ignore[attr-defined]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        # NumPy's own scalar or array on the left of an operator comes this way too.
        if method == "__call__" and not kwargs:
            operator, first = _BY_UFUNC.get(ufunc), inputs[0]
            if operator is not None and len(inputs) == 1:
                return unary(operator, self)
            other = inputs[-1] if first is self else first
            if operator is not None and _is_usual(other):
                return binary(operator, self, other, first is not self)
            if ufunc is _matmul and type(first) is ndarray:
                return _product(first, self)
        return self._answer_ufunc(ufunc, method, inputs, kwargs)  # type: ignore[attr-defined]

    def __matmul__(self, other: Any) -> Any:
        return _product(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _product(other, self)

    @property
    def T(self) -> Any:
        host = self._host
        if not quick_limit() or (host is None and self._is_value):
            return self.transpose()  # type: ignore[attr-defined]
        if host is None:
            layout = self._layout()
            return self._view(View(layout[0][::-1], layout[1][::-1], layout[2]))
        view: Handle = view_in(self, host.T)
        if is_explained(self):
            view._entry = applied(view._host, _transposed, self._entry, None)
        return view

    def __pow__(self, other: Any) -> Any:
        # NumPy's arrays do the same, which shows in that the square of a mask is int8.
        is_square = type(other) is int and other == 2
        if is_square and (self._cell is None or (self.dtype in _HELD and not self._is_value)):
            return unary(SQUARE, self)
        if type(other) is int and other == -1 and self.dtype.kind == "c" and not self._is_value:
            return unary(RECIPROCAL, self)  # whose answer at zero is not that of `power`
        # For the exponents that are left out here, NumPy's `**` is another ufunc.
        is_general = type(other) in (int, float) and other not in (-1, 0, 0.5, 1, 2)
        return binary(GENERAL_POWER if is_general else POWER, self, other, False)

    def __add__(self, other: Any) -> Any:
        return binary(ADD, self, other, False)

    def __radd__(self, other: Any) -> Any:
        return binary(ADD, self, other, True)

    def __iadd__(self, other: Any) -> Any:
        return update(ADD, self, other)

    def __sub__(self, other: Any) -> Any:
        return binary(SUBTRACT, self, other, False)

    def __rsub__(self, other: Any) -> Any:
        return binary(SUBTRACT, self, other, True)

    def __isub__(self, other: Any) -> Any:
        return update(SUBTRACT, self, other)

    def __mul__(self, other: Any) -> Any:
        return binary(MULTIPLY, self, other, False)

    def __rmul__(self, other: Any) -> Any:
        return binary(MULTIPLY, self, other, True)

    def __imul__(self, other: Any) -> Any:
        return update(MULTIPLY, self, other)

    def __truediv__(self, other: Any) -> Any:
        return binary(DIVIDE, self, other, False)

    def __rtruediv__(self, other: Any) -> Any:
        return binary(DIVIDE, self, other, True)

    def __itruediv__(self, other: Any) -> Any:
        return update(DIVIDE, self, other)

    def __floordiv__(self, other: Any) -> Any:
        return binary(FLOOR_DIVIDE, self, other, False)

    def __rfloordiv__(self, other: Any) -> Any:
        return binary(FLOOR_DIVIDE, self, other, True)

    def __ifloordiv__(self, other: Any) -> Any:
        return update(FLOOR_DIVIDE, self, other)

    def __mod__(self, other: Any) -> Any:
        return binary(REMAINDER, self, other, False)

    def __rmod__(self, other: Any) -> Any:
        return binary(REMAINDER, self, other, True)

    def __imod__(self, other: Any) -> Any:
        return update(REMAINDER, self, other)

    def __rpow__(self, other: Any) -> Any:
        return binary(POWER, self, other, True)

    def __ipow__(self, other: Any) -> Any:
        return update(POWER, self, other)

    def __and__(self, other: Any) -> Any:
        return binary(AND, self, other, False)

    def __rand__(self, other: Any) -> Any:
        return binary(AND, self, other, True)

    def __iand__(self, other: Any) -> Any:
        return update(AND, self, other)

    def __or__(self, other: Any) -> Any:
        return binary(OR, self, other, False)

    def __ror__(self, other: Any) -> Any:
        return binary(OR, self, other, True)

    def __ior__(self, other: Any) -> Any:
        return update(OR, self, other)

    def __xor__(self, other: Any) -> Any:
        return binary(XOR, self, other, False)

    def __rxor__(self, other: Any) -> Any:
        return binary(XOR, self, other, True)

    def __ixor__(self, other: Any) -> Any:
        return update(XOR, self, other)

    def __lshift__(self, other: Any) -> Any:
        return binary(LEFT, self, other, False)

    def __rlshift__(self, other: Any) -> Any:
        return binary(LEFT, self, other, True)

    def __ilshift__(self, other: Any) -> Any:
        return update(LEFT, self, other)

    def __rshift__(self, other: Any) -> Any:
        return binary(RIGHT, self, other, False)

    def __rrshift__(self, other: Any) -> Any:
        return binary(RIGHT, self, other, True)

    def __irshift__(self, other: Any) -> Any:
        return update(RIGHT, self, other)

    def __eq__(self, other: Any) -> Any:
        return binary(EQUAL, self, other, False)

    def __ne__(self, other: Any) -> Any:
        return binary(NOT_EQUAL, self, other, False)

    def __lt__(self, other: Any) -> Any:
        return binary(LESS, self, other, False)

    def __le__(self, other: Any) -> Any:
        return binary(LESS_EQUAL, self, other, False)

    def __gt__(self, other: Any) -> Any:
        return binary(GREATER, self, other, False)

    def __ge__(self, other: Any) -> Any:
        return binary(GREATER_EQUAL, self, other, False)

    def __neg__(self) -> Any:
        return unary(NEGATIVE, self)

    def __pos__(self) -> Any:
        return unary(POSITIVE, self)

    def __abs__(self) -> Any:
        return unary(ABSOLUTE, self)

    def __invert__(self) -> Any:
        return unary(INVERT, self)
