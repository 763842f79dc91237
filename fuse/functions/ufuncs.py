"""The public form of the op table: one object for each of NumPy's elementwise ufuncs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fuse.base.elements import checked
from fuse.base.ops import OPS, ROWS, Op
from fuse.frontend.conversion import together
from fuse.frontend.outputs import deliver, mask_of
from fuse.frontend.routing import Route
from fuse.functions import reductions, updating
from fuse.functions.sizes import is_cached, of_broadcast, of_outer
from fuse.ir.graph import Node, histories
from fuse.recording import recorder, syntax
from fuse.recording.operators import PYTHON_NUMBERS, Operator, operands


class Ufunc(syntax.Ufunc):
    """An elementwise function with the arguments and methods of NumPy's ufunc of its name."""

    __module__ = "fuse"
    __class__ = np.ufunc  # type: ignore[assignment]  # for `isinstance`, as in `Array`

    def __init__(self, ufunc: np.ufunc, ops: list[Op]) -> None:
        self.__name__ = self.__qualname__ = ufunc.__name__
        self.__doc__ = f"NumPy's `{ufunc.__name__}`, recorded to run in a fused kernel."
        self.nin, self.nout, self.identity = ufunc.nin, ufunc.nout, ufunc.identity
        self._ufunc, self._ops = ufunc, ops
        self._function = self.route_to(ufunc)
        self._operator = None
        if self.nout == 1:
            self._operator = syntax.BY_UFUNC[ufunc] = Operator(ops[0].name, ufunc)
            self._operator.general = self._function

    def route_to(self, theirs: Callable[..., Any]) -> Route:
        """The route of a call, where `theirs` is the ufunc or the operator that stands for it."""
        return Route(self._record, theirs, size=of_broadcast, cost=self._ops[0].cost)

    def __repr__(self) -> str:
        return f"<fuse ufunc {self.__name__!r}>"

    def __getattr__(self, name: str) -> Any:
        if name in ("outer", "reduce", "accumulate", "reduceat", "at"):
            return vars(self).setdefault(name, self._method(name))
        if name not in ("nargs", "ntypes", "resolve_dtypes", "signature", "types"):
            raise AttributeError(f"{self!r} has no attribute {name!r}")
        return getattr(self._ufunc, name)

    def __eq__(self, other: object) -> bool:
        """Equal to NumPy's, which is what `__array_ufunc__` is given."""
        return other is self or other is self._ufunc

    def __hash__(self) -> int:
        return hash(self._ufunc)

    def __reduce__(self) -> str:
        return self.__name__

    def _record(
        self,
        *args: Any,
        out: Any = None,
        where: Any = True,
        dtype: Any = None,
        casting: str = "same_kind",
        order: str = "K",
        subok: bool = True,
    ) -> Any:
        name, nin, nout = self.__name__, self.nin, self.nout
        if str(order).upper() not in ("C", "F", "A", "K", "NONE"):
            return NotImplemented
        if casting == "equiv" and any([type(arg) in PYTHON_NUMBERS for arg in args]):
            return NotImplemented  # NumPy's `resolve_dtypes` crashes on these
        if not nin <= len(args) <= nin + nout:
            raise TypeError(
                f"{name}() takes from {nin} to {nin + nout} positional arguments but "
                f"{len(args)} were given"
            )
        if args[nin:] and out is not None:
            raise TypeError("cannot specify 'out' as both a positional and keyword argument")
        outs = out if isinstance(out, tuple) else args[nin:] or (out,)
        if out is not None and (len(out) if isinstance(out, tuple) else 1) != nout:
            return NotImplemented
        outs += (None,) * (nout - len(outs))
        dtype = None if dtype is None else checked(dtype)
        inputs = operands(*args[:nin], beside=outs)
        if where is not True:
            # What is left out must cause no error, and no infinite derivative.
            for place, operand in enumerate(inputs):
                is_exponent = name == "power" and place == 1 and type(operand) is Node
                if is_exponent or histories(operand):
                    safe = recorder.where(mask_of(where, operand), operand, np.True_)
                    inputs[place] = recorder.inner(safe)
        nodes = [recorder.apply(op, inputs, dtype, casting) for op in self._ops]
        given = [(out, node) for out, node in zip(outs, nodes) if out is not None]
        if nout > 1 and any([(o.shape, o.dtype) != (n.shape, n.dtype) for o, n in given]):
            return NotImplemented  # so that the first is not written before the second is refused
        results = [deliver(node, out, name, casting, where) for node, out in zip(nodes, outs)]
        return results[0] if nout == 1 else tuple(results)

    def _method(self, name: str) -> Route:
        theirs = getattr(self._ufunc, name)
        if name == "outer":
            return Route(self._outer, theirs, size=of_outer)
        if name == "at" and self.nout == 1:
            return updating.route(self._ops[0])
        table = {"reduce": reductions.UFUNC_REDUCTIONS, "accumulate": reductions.UFUNC_SCANS}
        if not (kernel := table.get(name, {}).get(self.__name__)):
            return Route(None, theirs)

        def along(
            array: Any, axis: Any = 0, dtype: Any = None, out: Any = None, *args: Any, **kwargs: Any
        ) -> Any:
            return kernel(array, axis, dtype, out, *args, **kwargs)

        return Route(along, theirs, prefers_numpy=is_cached if name == "reduce" else None)

    def _outer(self, a: Any, b: Any, /, **kwargs: Any) -> Any:
        a, b = together((a, b))
        return self._record(a[(...,) + (None,) * b.ndim], b, **kwargs)


def _table() -> dict[np.ufunc, Ufunc]:
    ops: dict[np.ufunc, list[Op]] = {}
    for op in ROWS:
        ops.setdefault(op.ufunc, []).append(op)
    ops[np.divmod] = [OPS["floor_divide"], OPS["remainder"]]
    ops[np.radians], ops[np.degrees] = ops[np.deg2rad], ops[np.rad2deg]
    return {ufunc: Ufunc(ufunc, rows) for ufunc, rows in ops.items()}


BY_UFUNC = _table()

# Under every name that NumPy has for it, such as `abs`, `pow` and `acos`.
BY_NAME = {
    name: BY_UFUNC[value]
    for name, value in vars(np).items()
    if isinstance(value, np.ufunc) and value in BY_UFUNC
}
