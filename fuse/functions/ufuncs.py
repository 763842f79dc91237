"""The public form of the op table: one object for each of NumPy's elementwise ufuncs."""

from typing import Any

import numpy as np

from fuse.base.elements import checked
from fuse.base.ops import OPS, ROWS, Op
from fuse.frontend.arrays import Array
from fuse.frontend.fallback import fallback
from fuse.frontend.outputs import deliver, mask_of
from fuse.functions import reductions
from fuse.functions.creation import together
from fuse.ir.graph import Node
from fuse.recording import recorder
from fuse.recording.operators import binary, operands, unary


class Ufunc:
    """An elementwise function with the arguments and methods of NumPy's ufunc of its name."""

    __module__ = "fuse"

    def __init__(self, ufunc: np.ufunc, ops: list[Op]) -> None:
        self.__name__ = self.__qualname__ = ufunc.__name__
        self.__doc__ = f"NumPy's `{ufunc.__name__}`, recorded to run in a fused kernel."
        self.nin, self.nout, self.identity = ufunc.nin, ufunc.nout, ufunc.identity
        self._ufunc, self._ops = ufunc, ops
        self._quick = (unary if self.nin == 1 else binary)(ops[0].name)
        self._reflected = binary(ops[0].name, reflected=True)

    def __repr__(self) -> str:
        return f"<fuse ufunc {self.__name__!r}>"

    def __getattr__(self, name: str) -> Any:
        if name not in ("nargs", "ntypes", "resolve_dtypes", "signature", "types"):
            raise AttributeError(f"{self!r} has no attribute {name!r}")
        return getattr(self._ufunc, name)

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == self.nin and self.nout == 1 and not kwargs:
            result = NotImplemented
            if type(args[0]) is Array:
                result = self._quick(*args)
            elif type(args[-1]) is Array:
                result = self._reflected(args[1], args[0])
            if result is not NotImplemented:
                return result
        if any(map(is_foreign, args)):
            return self._ufunc(*args, **kwargs)
        if "signature" in kwargs:
            return fallback(self._ufunc, *args, **kwargs)
        return self._call(*args, **kwargs)

    def _call(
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
        if not nin <= len(args) <= nin + nout:
            raise TypeError(
                f"{name}() takes from {nin} to {nin + nout} positional arguments but "
                f"{len(args)} were given"
            )
        if args[nin:] and out is not None:
            raise TypeError("cannot specify 'out' as both a positional and keyword argument")
        outs = out if isinstance(out, tuple) else args[nin:] or (out,)
        outs += (None,) * (nout - len(outs))
        dtype = None if dtype is None else checked(dtype)
        inputs = operands(*args[:nin], beside=outs)
        if name == "power" and where is not True and type(inputs[1]) is Node:
            # A negative exponent that is left out is no error.
            inputs[1] = recorder.inner(
                recorder.where(mask_of(where, inputs[1]), inputs[1], np.False_)
            )
        nodes = [recorder.apply(op, inputs, dtype, casting) for op in self._ops]
        del inputs  # so that a write can tell that nothing else wants the old data
        results = [deliver(nodes.pop(0), target, name, casting, where) for target in outs]
        return results[0] if nout == 1 else tuple(results)

    def outer(self, a: Any, b: Any, /, **kwargs: Any) -> Any:
        """Apply to every pair of an element of `a` and an element of `b`."""
        a, b = together((a, b))
        return self(a[(...,) + (None,) * b.ndim], b, **kwargs)

    def reduce(self, array: Any, axis: Any = 0, *args: Any, **kwargs: Any) -> Any:
        """Reduce along `axis`."""
        if kernel := reductions.UFUNC_REDUCTIONS.get(self.__name__):
            return kernel(array, axis, *args, **kwargs)
        return fallback(self._ufunc.reduce, array, axis, *args, **kwargs)

    def accumulate(self, array: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Any:
        """The running results along `axis`."""
        if kernel := reductions.UFUNC_SCANS.get(self.__name__):
            return kernel(array, axis, dtype, out)
        return fallback(self._ufunc.accumulate, array, axis, dtype, out=out)

    def reduceat(self, array: Any, indices: Any, *args: Any, **kwargs: Any) -> Any:
        """Reduce the slices that start at `indices`."""
        return fallback(self._ufunc.reduceat, array, indices, *args, **kwargs)

    def at(self, a: Any, indices: Any, /, *b: Any) -> None:
        """Apply in place at `indices`, once for each time that an index occurs."""
        fallback(self._ufunc.at, a, indices, *b)


def is_foreign(value: Any) -> bool:
    """Whether `value` is another library's array, with ufuncs of its own."""
    handler = getattr(type(value), "__array_ufunc__", np.ndarray.__array_ufunc__)
    return handler is not np.ndarray.__array_ufunc__ and not isinstance(value, Array)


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
