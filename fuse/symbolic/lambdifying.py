"""From SymPy to functions over arrays. `formulas` goes the other way."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import sympy

from fuse.engine import policy
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array
from fuse.frontend.mirror import original
from fuse.frontend.routing import Route
from fuse.functions import namespace as xp
from fuse.recording.evaluation import evaluate
from fuse.symbolic.translation import NUMBERS, Call, Constant, Translation, on_host

# Every element of a fused matrix chooses among all the entries, so larger ones are stacked.
MAX_FUSED_ENTRIES = 16

_NESTED = (list, tuple, sympy.Tuple)


class _Matrix(NamedTuple):
    shape: tuple[int, ...]
    entries: list[int]


def _expression(value: Any) -> Any:
    if isinstance(value, sympy.Basic):
        return value
    if isinstance(value, (*NUMBERS, np.number)):
        return sympy.sympify(value, strict=True)
    # SymPy would parse text with eval.
    raise TypeError(
        f"lambdify takes SymPy expressions, not {type(value).__name__}: build them from "
        "sympy.symbols(...)"
    )


def _bound(symbols: Any, values: Any) -> Iterator[tuple[Any, Any]]:
    """Each symbol with its value. A list of symbols unpacks its argument."""
    if not isinstance(symbols, _NESTED):
        yield symbols, values
        return
    if len(values) != len(symbols):
        raise TypeError(f"expected {len(symbols)} values, for {symbols}, but got {len(values)}")
    for inner, value in zip(symbols, values):
        yield from _bound(inner, value)


def _outline(expr: Any, translation: Translation) -> Any:
    """`expr`, with the number of a value in place of each expression."""
    if isinstance(expr, dict):
        return {key: _outline(item, translation) for key, item in expr.items()}
    if isinstance(expr, _NESTED):
        items = [_outline(item, translation) for item in expr]
        return items if isinstance(expr, list) else tuple(items)
    if isinstance(expr, sympy.MatrixExpr) and not isinstance(expr, sympy.MatrixBase):
        expr = expr.as_explicit()
    if isinstance(expr, sympy.MatrixBase | sympy.NDimArray):
        entries = sympy.flatten(expr.tolist())
        return _Matrix(tuple(map(int, expr.shape)), list(map(translation.value, entries)))
    return translation.value(_expression(expr))


def _leaves(outline: Any) -> list[int]:
    if isinstance(outline, int):
        return [outline]
    if isinstance(outline, _Matrix):
        return outline.entries
    items = outline.values() if isinstance(outline, dict) else outline
    return [leaf for item in items for leaf in _leaves(item)]


def _needed(translation: Translation, results: list[int]) -> dict[int, Call | Constant]:
    steps = dict(enumerate(translation.steps, translation.parameters))
    wanted = set(results)
    for place, step in reversed(steps.items()):
        if place in wanted and isinstance(step, Call):
            wanted.update(step.args)
    return {place: step for place, step in steps.items() if place in wanted}


def _argument(value: Any, device: str | None) -> Any:
    if isinstance(value, (*NUMBERS, np.generic)):
        return value
    if not isinstance(value, Array):
        return as_array(value, device=device)
    # Recording below is unbounded, so a loop that feeds results back in is cut here.
    return Array._array(value._read(), value._order()) if value.shape else value


class Lambdified:
    """A function over arrays, made by `lambdify`."""

    __module__ = "fuse.pickling"

    def __init__(self, symbols: Any, expr: Any) -> None:
        self.__name__ = "lambdified"
        self.symbols = (
            tuple(symbols) if isinstance(symbols, (*_NESTED, sympy.MatrixBase)) else (symbols,)
        )
        self.expr = expr
        parameters = [symbol for symbol, _ in _bound(self.symbols, self.symbols)]
        for symbol in parameters:
            if not isinstance(symbol, sympy.Basic) or symbol.is_number:
                raise TypeError(
                    f"lambdify takes a SymPy symbol or a list of them, in order, not {symbol!r}"
                )
        if len(set(parameters)) < len(parameters):
            raise ValueError(f"a symbol is listed twice in {self.symbols}")
        translation = Translation(parameters)
        self._outline = _outline(expr, translation)
        self._steps = _needed(translation, _leaves(self._outline))

    def __repr__(self) -> str:
        return f"<fuse.lambdify of {', '.join(map(str, self.symbols))}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Lambdified, (self.symbols, self.expr)

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        return Route(self._record, None, ordered=True).route(args, named)

    def _record(self, /, *args: Any, **named: Any) -> Any:
        rest = [str(symbol) for symbol in self.symbols[len(args) :]]
        if len(args) > len(self.symbols) or set(rest) != set(named):
            raise TypeError(
                f"this function takes {len(self.symbols)} arguments, {self.symbols}, but got "
                f"{len(args)}" + (f" and {', '.join(named)} by name" if named else "")
            )
        given = [value for _, value in _bound(self.symbols, [*args, *map(named.get, rest)])]
        device = next((value.device for value in given if isinstance(value, Array)), None)
        given = [_argument(value, device) for value in given]
        values = dict(enumerate(given))
        with policy.unbounded():
            for place, step in self._steps.items():
                if isinstance(step, Constant):
                    values[place] = step.value
                    continue
                operands = [values[arg] for arg in step.args]
                if any(type(operand) is Array for operand in operands):
                    values[place] = step.function(*operands)
                else:
                    values[place] = on_host(step.function, operands)
            return _Results(values, given, device, _leaves(self._outline)).build(self._outline)


class _Results:
    """Puts values in the shape of the expression."""

    def __init__(
        self, values: dict[int, Any], given: list[Any], device: str | None, leaves: list[int]
    ) -> None:
        self.values, self.device = values, device
        # A constant result is spread like the other results, or else like the arguments.
        arrays = [values[leaf] for leaf in leaves if isinstance(values[leaf], Array)]
        self.like = arrays or [value for value in given if isinstance(value, Array)]

    def array(self, place: int) -> Any:
        value = self.values[place]
        if isinstance(value, Array):
            return value.copy()  # two results, or a result and an argument, may be one value
        types = [] if isinstance(value, bool | np.bool_) else [a.dtype for a in self.like]
        shape = np.broadcast_shapes(*(array.shape for array in self.like))
        return xp.full(shape, value, np.result_type(value, *types), device=self.device)

    def build(self, outline: Any) -> Any:
        if isinstance(outline, int):
            return self.array(outline)
        if isinstance(outline, _Matrix):
            return self.matrix(outline)
        if isinstance(outline, dict):
            return {key: self.build(item) for key, item in outline.items()}
        return type(outline)(map(self.build, outline))

    def matrix(self, matrix: _Matrix) -> Any:
        entries = list(map(self.array, matrix.entries))
        shape = np.broadcast_shapes(*(entry.shape for entry in entries))
        if not entries:
            return xp.zeros(matrix.shape, device=self.device)
        result = xp.broadcast_to(entries[0], (len(entries), *shape))
        if len(entries) > MAX_FUSED_ENTRIES:
            evaluate(entries)
            result = xp.stack([xp.broadcast_to(entry, shape) for entry in entries])
        else:
            which = xp.arange(len(entries), device=self.device).reshape(-1, *[1] * len(shape))
            for index, entry in enumerate(entries[1:], 1):
                result = xp.where(which == index, entry, result)
        return result.reshape(*matrix.shape, *shape).copy()


def lambdify(symbols: Any, expr: Any, modules: Any = None, **options: Any) -> Any:
    """Turn a SymPy expression into a function of arrays, one for each of `symbols`.

    The function records, like any other array code, so the whole formula fuses with what is
    around it. Lists, tuples and dicts of expressions give the same of arrays; a matrix gives one
    array, with the matrix's axes first.

    The other arguments are those of SymPy's `lambdify`. With `modules` other than NumPy and SciPy,
    or with a `printer`, the function is SymPy's own.
    """
    listed = modules if isinstance(modules, list | tuple) else [modules]
    names = [getattr(original(module), "__name__", module) for module in listed]
    # These say how SymPy writes its code, and change no result.
    is_plain = set(options) <= {"cse", "dummify", "docstring_limit"}
    if not (is_plain and all(name in (None, "numpy", "scipy") for name in names)):
        return sympy.lambdify(symbols, expr, modules, **options)
    return Lambdified(symbols, expr)
