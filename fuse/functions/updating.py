"""`ufunc.at`: updating elements by an index that may name them several times."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

from fuse.base.backend import load_backend
from fuse.base.elements import BOOL, C_NAMES, FLOAT32, FLOAT64, INT64, NARROW, DType, supported
from fuse.base.layout import broadcast_shapes
from fuse.base.nesting import found
from fuse.base.ops import Op
from fuse.base.primitives import COMBINED
from fuse.base.strictness import errors_are_watched
from fuse.base.varying import Varying
from fuse.direct.available import added_at
from fuse.engine.paths import CHANNELS, numpy_may_help
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array
from fuse.frontend.routing import Route
from fuse.ir.graph import Node
from fuse.recording import advanced, indexing, recorder, scatters

# From this many updates, fusing them with their values beats NumPy's quick loops.
WORTH_FUSING = 1 << 20
MANY_ROWS = 256  # enough to repay a call of NumPy's for each column
_SUMS = ("add", "subtract")


def route(op: Op) -> Route:
    def ours(*args: Any) -> Any:
        return at(op, *args)

    def is_by_rows(args: Any, kwargs: Any) -> bool:
        return _has_short_rows(args, kwargs) or (op.name in _SUMS and _has_float_rows(args, kwargs))

    return Route(
        ours,
        op.ufunc.at,
        size=_updates,
        prefers_numpy=lambda args, kwargs: _is_flat(args, kwargs) or is_by_rows(args, kwargs),
        stores_first=is_by_rows,
        plain=partial(_by_rows, op),
        writes=True,
    )


def _updates(args: Any, kwargs: Any) -> int:
    """About how many elements an index names. Every small call pays for this, so it is rough."""
    try:
        shape, key = args[0].shape, args[1]
        if type(key) is not tuple:
            return int(key.size * prod(shape[key.ndim if key.dtype == BOOL else 1 :]))
        counts = [item.size for item in key if hasattr(item, "size")]
        kept = [n for n, item in zip(shape, key) if type(item) is slice]
        return int(max(counts, default=1) * prod(kept) * prod(shape[len(key) :]))
    except (AttributeError, IndexError):  # a list, or something that NumPy will refuse
        return 0


def _is_flat(args: Any, kwargs: Any) -> bool:
    """Whether NumPy takes its quick loop, which a kernel beats only by fusing."""
    if len(args) != 3 or getattr(args[0], "ndim", 0) != 1:
        return False
    b = args[2]
    return bool(args[0].dtype == getattr(b, "dtype", type(b)))


def _are_three_arrays(args: Any, kwargs: Any) -> bool:
    return len(args) == 3 and not kwargs and all([type(arg) in (Array, np.ndarray) for arg in args])


def _has_short_rows(args: Any, kwargs: Any) -> bool:
    """Whether this updates many short rows, as forces on particles are, but too few to fuse."""
    if not _are_three_arrays(args, kwargs):
        return False
    a, rows, b = args
    if a.ndim != 2 or rows.ndim != 1 or b.shape != (rows.size, a.shape[1]) or a.dtype != b.dtype:
        return False
    is_modest = rows.size >= MANY_ROWS and 0 < b.size < WORTH_FUSING
    return bool(is_modest and a.shape[1] <= CHANNELS and rows.dtype.kind in "iu")


def _has_float_rows(args: Any, kwargs: Any) -> bool:
    """Likewise for rows of any length, as an embedding's gradient has."""
    if not _are_three_arrays(args, kwargs):
        return False
    a, rows, b = args
    is_fit = a.dtype == b.dtype and a.dtype in (FLOAT32, FLOAT64) and rows.dtype == INT64
    return bool(is_fit and b.size < WORTH_FUSING and b.shape == rows.shape + a.shape[1:])


def _by_rows(op: Op, *args: Any, **kwargs: Any) -> None:
    """NumPy's `at` is quick only on vectors. Each element's updates keep their order."""
    is_sum = op.name in _SUMS and len(args) == 3 and not kwargs
    if is_sum and added_at(*args, 1 if op.name == "add" else -1):
        return None
    numpys = op.ufunc.at
    if not _has_short_rows(args, kwargs) or errors_are_watched() or not args[0].flags.writeable:
        return numpys(*args, **kwargs)
    a, rows, b = args
    if np.may_share_memory(a, b) or np.may_share_memory(a, rows) or not a.flags.forc:
        return numpys(*args)
    for column in range(a.shape[1]):
        numpys(a[:, column], rows, b[:, column])
    return None


def at(op: Op, a: Any, indices: Any, b: Any = None, /) -> Any:
    """Returns NotImplemented, having changed nothing, for a call that NumPy should answer."""
    if type(a) is not Array or not a.ndim or (b is None) != (op.arity == 1):
        return NotImplemented
    values = _values(b, a)
    if values is None or not a.flags.writeable:
        return NotImplemented
    if a.dtype in NARROW and op.name in ("nextafter", "spacing"):  # these are no one functor
        return NotImplemented
    kinds = (a.dtype, values.dtype)[: op.arity]
    *loop, result = recorder.resolve(op, kinds, None, "unsafe")
    if result.kind == "c" != a.dtype.kind:
        return NotImplemented  # NumPy warns that it drops the imaginary part
    if any(array._is_traced for array in found((a, b), Array)):
        if op.name not in _SUMS or a.dtype.kind in "biuc":
            return NotImplemented
    elif numpy_may_help(a._device) and not _kernel_wins(op, a, indices, b, loop):
        return NotImplemented
    if a._linked().lenses:
        plain = a.copy()
        if at(op, plain, indices, b) is NotImplemented:
            return NotImplemented
        return a._write(plain._read())

    positions = advanced.positions_of(a, indexing.items_of(indices)[0])
    if broadcast_shapes(values.shape, positions.shape) != positions.shape:
        raise ValueError("array is not broadcastable to correct shape")
    if positions.size:
        loop = [FLOAT32 if dtype in NARROW else dtype for dtype in loop]
        values = recorder.convert(values, loop[-1])
        if op.name == "power" and loop[-1].kind == "i":
            values = _exponents(values)
        a._note_write()
        scatters.combine(a._linked().cell, op, loop[0], positions, values)
    return None


def _values(b: Any, a: Array) -> Any:
    """A node or a NumPy scalar. Here a Python number has a type of its own, as in NumPy."""
    if b is None:
        return a.dtype.type(0)
    if isinstance(b, Varying):
        return b.node()
    if not found(b, Array):
        b = np.asarray(b)
        if not supported(b.dtype):
            return None
        if not b.ndim:
            return b[()]
    node = (b if isinstance(b, Array) else as_array(b, device=a.device))._read()
    recorder.check_devices(a._device, node.device)
    return node


def _exponents(values: Any) -> Any:
    fault = recorder.NEGATIVE_POWER
    if type(values) is Node:
        negative = recorder.step("less", values, 0)
        return recorder.check(recorder.step("maximum", values, 0), negative, fault)
    if values < 0:
        raise fault.kind(fault.message)
    return values


def _kernel_wins(op: Op, a: Array, indices: Any, b: Any, loop: list[DType]) -> bool:
    """On the CPU. The two give the same bits, so this may depend on what has been compiled."""
    wraps = a.dtype.kind in "iu" and loop[0].kind in "iu" and op.name in (*_SUMS, "multiply")
    widens = (a.dtype, loop[0]) == (FLOAT32, FLOAT64) and op.name in _SUMS
    alike = loop[0] == a.dtype and op.name in COMBINED and a.dtype.char not in "?e"
    if not (alike or wraps or widens):
        return False
    if _is_flat((a, indices, b), {}) and _updates((a, indices), {}) < WORTH_FUSING:
        return False
    given = [each.dtype for each in found((indices, b), (Array, np.ndarray))]
    return has_loops(a.dtype, loop[0], *given)


def has_loops(*dtypes: DType) -> bool:
    """Whether the CPU can scatter values of these types without waiting for a compiler."""
    backend: Any = load_backend("cpu")
    usual = all(supported(dtype) and dtype not in NARROW for dtype in dtypes)
    return usual and backend.has_loops([C_NAMES[dtype] for dtype in (*dtypes, INT64)])
