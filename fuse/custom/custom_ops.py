"""Elementwise functions that users write in scalar C."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fuse.base.callers import user_line
from fuse.base.definitions import DefinedOp, NoReferenceError, check_name, functor, tidied
from fuse.base.elements import C_NAMES, DType, category, checked, widened
from fuse.base.ops import MATH
from fuse.frontend.arrays import Array
from fuse.frontend.routing import Route
from fuse.recording import recorder
from fuse.recording.operators import operands

MAX_ARGUMENTS = 16
MAX_COST = 400  # below the cost at which a graph is cut, so that the op still fuses


def define_op(
    name: str,
    c_body: str,
    args: str | Sequence[str] = "x",
    *,
    dtypes: Any = (np.float32, np.float64),
    result: Any = None,
    derivative: Callable[..., Any] | str | Sequence[str | None] | None = None,
    cost: int = MATH,
) -> "DefinedFunction":
    """An elementwise function that fuses like a built-in one, on every device.

    `c_body` is a C expression, or statements that return a value. Its arguments are named by
    `args`, and have the type `T`: the first of `dtypes` that holds them all. It returns `T`, or
    `result` if that is given. `derivative` gives one partial derivative for each argument, as C
    bodies or as a Python function of the arguments. `cost` is its work, counted in additions.
    """
    options = {"dtypes": dtypes, "result": result, "derivative": derivative, "cost": cost}
    again = partial(define_op, name, c_body, args, **options)
    check_name(name, "an op's name")
    names = tuple(args.replace(",", " ").split() if isinstance(args, str) else args)
    for arg in names:
        check_name(arg, "an argument's name")
    if not 0 < len(names) <= MAX_ARGUMENTS or len(set(names)) < len(names):
        raise ValueError(f"args must be 1 to {MAX_ARGUMENTS} different names, not {names}")
    loops = tuple(map(_c_type, dtypes if isinstance(dtypes, list | tuple) else [dtypes]))
    if not loops:
        raise ValueError("dtypes must name at least one type")
    if operator.index(cost) < 1:
        raise ValueError(f"cost must be 1 or more, not {cost}")
    result = None if result is None else _c_type(result)

    if derivative is not None and not callable(derivative):
        bodies = [derivative] if isinstance(derivative, str) else derivative
        if not isinstance(bodies, list | tuple) or len(bodies) != len(names):
            raise ValueError(f"derivative must be a function, or a C body for each of {names}")
        define = partial(define_op, args=names, dtypes=loops, result=result, cost=cost)
        slopes = [
            None if body is None else define(f"d_{name.rstrip('_')}_d{arg}", body)
            for arg, body in zip(names, bodies)
        ]
        derivative = partial(_each, slopes)

    body = tidied(c_body)
    symbol, text = functor(name, body, names, "T" if result is None else C_NAMES[result])
    op = DefinedOp(
        symbol,
        np.frompyfunc(partial(_refuse, name), len(names), 1),
        None if derivative is None else partial(_partials, name, derivative),
        min(operator.index(cost), MAX_COST),
        definition=text,
        title=name,
        body=body,
        line=user_line(),
    )
    return DefinedFunction(op, names, loops, result, again)


@dataclass(frozen=True, eq=False)
class DefinedFunction:
    """Made by `define_op`. Its arguments broadcast and promote as a ufunc's do."""

    _op: DefinedOp
    _args: tuple[str, ...]
    _loops: tuple[DType, ...]
    _result: DType | None
    _define_again: Callable[[], "DefinedFunction"]

    @property
    def __name__(self) -> str:
        return self._op.title

    def __reduce__(self) -> tuple[Any, ...]:
        return self._define_again, ()

    def __repr__(self) -> str:
        return f"<fuse op {self.__name__}({', '.join(self._args)})>"

    def __call__(self, *values: Any) -> Any:
        return Route(self._record, None).route(values, {})

    def _record(self, *values: Any) -> Array:
        if len(values) != len(self._args):
            raise TypeError(f"{self!r} takes {len(self._args)} argument(s), not {len(values)}")
        given = operands(*values)
        common = recorder.common_type(*given)
        loop = common if common in self._loops else self._wider(common)
        args = [recorder.convert(operand, loop) for operand in given]
        node = recorder.elementwise(self._op, args, self._result or loop)
        if self._result is None and category(common) == "f" and widened(common) != common:
            node = recorder.cast(recorder.inner(node), common)  # as a built-in op rounds its result
        return Array._new(node)

    def _wider(self, common: DType) -> DType:
        for loop in self._loops:
            if np.can_cast(widened(common), loop):
                return loop
        raise TypeError(
            f"{self.__name__} takes {', '.join(map(str, self._loops))}, and {common} does not "
            "safely convert to that: use astype, or define the op with other `dtypes`"
        )


def _c_type(dtype: Any) -> DType:
    known = checked(dtype)
    if category(known) == "c" or widened(known) != known:
        raise TypeError(f"an op's C works in bool, integers, float32 or float64, not {known}")
    return known


def _refuse(name: str, *values: Any) -> None:
    raise NoReferenceError(f"The op {name!r} is written in C, so it needs a C++ compiler.")


def _each(slopes: Sequence[DefinedFunction | None], *args: Array) -> tuple[Any, ...]:
    return tuple(slope(*args) if slope else 0 for slope in slopes)


def _partials(name: str, derivative: Callable[..., Any], xp: Any, y: Any, *args: Any) -> Any:
    given = derivative(*args)
    partials = tuple(given) if isinstance(given, list | tuple) else (given,)
    if len(partials) != len(args):
        raise ValueError(
            f"the derivative of {name} gave {len(partials)} value(s) for {len(args)} argument(s): "
            "return one partial derivative for each"
        )
    return tuple(
        0 if p is None else xp.asarray(p, device=y.device) if type(p) is np.ndarray else p
        for p in partials
    )
