"""The kinds of node other than the ufuncs of `ops`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fuse.base.ops import CHEAP, MATH, OPS, SLOW, Op


@dataclass(frozen=True, eq=False, slots=True)
class Primitive:
    """One with a `reference` is elementwise, and has a functor of its name in the prelude."""

    name: str
    cost: int = 0
    reference: Callable[..., Any] | None = None
    typed: bool = False  # the functor and the reference also take the result's type


def _astype(x: Any, dtype: Any) -> Any:
    return (x if dtype.kind in "bc" else x.real).astype(dtype)


def _make_complex(real: Any, imag: Any) -> Any:
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result


CAST = Primitive("cast", CHEAP, _astype, typed=True)
BITCAST = Primitive("bitcast", CHEAP, lambda x, dtype: x.view(dtype), typed=True)
WHERE = Primitive("where", CHEAP, np.where)
GUARD = "guard"  # the `data` of a WHERE (failed, old, new) that skips a write if a check fails
CLIP = Primitive("clip", CHEAP, np.clip)
REAL = Primitive("real", CHEAP, np.real)
IMAG = Primitive("imag", CHEAP, np.imag)
MAKE_COMPLEX = Primitive("make_complex", CHEAP, _make_complex)

# The rest, with their arguments and `data`:
LOAD = Primitive("load")  # (); Stored
COPY = Primitive("copy")  # (node or scalar), broadcast to the shape
VIEW = Primitive("view")  # (source); View
IOTA = Primitive("iota", CHEAP)  # (): each element's own position, as int64
CONSTANT = Primitive("constant")  # (); a number that follows from shapes, so equal ones are equal
CHECK = Primitive("check", CHEAP)  # (value, failed); Fault
GATHER = Primitive("gather", SLOW)  # (source, int64 positions in C order)
SCATTER = Primitive("scatter", SLOW)  # (positions, values, mask); Combining, or None to assign
SEARCH = Primitive("search", 2 * MATH)  # (sorted table, values, low, high, right); GPUs only
REDUCE = Primitive("reduce", MATH)  # (source); Along. Reduced axes stay, with extent 1
SCAN = Primitive("scan", MATH)  # (source); Along
PRODUCT = Primitive("product", 4 * MATH)  # (left, right); Contraction

# These say what the user wrote. The compiler's passes decide how they run.
ROLL = Primitive("roll", SLOW)  # (source); the shift of each axis, from 0 to its extent
PAD = Primitive("pad", SLOW)  # (source, two fills for each axis if constant); Padding
CONCATENATE = Primitive("concatenate", SLOW)  # (pieces); the axis
SELECT = Primitive("select", SLOW)  # (values, mask): those where the mask is true, in a line
PLACE = Primitive("place", SLOW)  # (old, mask, values): `old`, with a line of values at the mask
UPDATE = Primitive("update", CHEAP)  # (old, value): `old`, with the value in a part; that View
JOINS = (ROLL, PAD, CONCATENATE)
LOOK_UPS = (GATHER, SEARCH)  # these read their first argument by position

# Only in a gradient's history:
CUSTOM = Primitive("custom")  # (any); a function from the result's cotangent to the arguments'
OPAQUE = Primitive("opaque")  # (any); the name of a function with no derivative

AnyOp: TypeAlias = Op | Primitive


class Fault(NamedTuple):
    """The error to raise if a check fails."""

    kind: type[Exception]
    message: str


class Combining(NamedTuple):
    """How a scatter joins each value to what is in the write's target, or else to zero.

    Without one, the elements that a scatter does not write are unset. On a GPU, one that is not
    `ordered` has values of its own type, of 4 or 8 bytes, and an `op` that commutes.
    """

    op: Op
    loop: np.dtype[Any]  # in which `op` takes the element
    ordered: bool = False  # equal positions are adjacent


# The ops of a scatter-reduce that the CPU has ready-made loops for.
COMBINED = ("add", "subtract", "multiply", "maximum", "minimum")


class Reducer(NamedTuple):
    """A reducer of the prelude. `op` joins two elements, and is None for the arg forms."""

    name: str
    op: Op | None


SUM = Reducer("Sum", OPS["add"])
PROD = Reducer("Prod", OPS["multiply"])
MAX = Reducer("Max", OPS["maximum"])
MIN = Reducer("Min", OPS["minimum"])
FMAX = Reducer("FMax", OPS["fmax"])
FMIN = Reducer("FMin", OPS["fmin"])
ARGMAX = Reducer("ArgMax", None)
ARGMIN = Reducer("ArgMin", None)


class Along(NamedTuple):
    reducer: Reducer
    axes: tuple[int, ...]  # in order, and none of extent 1
