"""Making arrays. Constants and ranges take no memory: the kernel that uses them computes them."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fuse.base.elements import DType, category, checked, widened
from fuse.base.layout import View, as_shape, broadcast, whole
from fuse.base.nesting import found
from fuse.base.orders import Order
from fuse.base.primitives import COPY
from fuse.base.settings import current
from fuse.base.varying import Varying
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array, asarray, order_like
from fuse.frontend.fallback import fallback
from fuse.ir.graph import Node, copy_of, view_of
from fuse.recording import recorder
from fuse.recording.transfer import as_host, from_host

__all__ = [
    "arange",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "identity",
    "linspace",
    "logspace",
    "ones",
    "ones_like",
    "tri",
    "zeros",
    "zeros_like",
]


def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: str | None = None
) -> Array:
    """An array of `fill_value`, which may itself be an array that broadcasts to `shape`."""
    shape = as_shape(shape)
    if str(order).upper() not in ("C", "F", "NONE"):
        raise ValueError("only 'C' or 'F' order is permitted")
    return _filled(shape, fill_value, dtype, order_like(None, order or "C", len(shape)), device)


def _filled(shape: Any, value: Any, dtype: Any, order: Order, device: str | None) -> Array:
    if isinstance(value, Array | Varying) or np.ndim(value):
        node = as_array(value, dtype, device=device)._read()
        broadcast(whole(node.shape), shape)
        return Array._array(copy_of(node, shape), order)
    value = as_host(np.full((), value, None if dtype is None else checked(dtype)))[()]
    return Array._array(recorder.full(value, shape, current().target(device)), order)


def zeros(shape: Any, dtype: Any = None, order: str = "C", *, device: str | None = None) -> Array:
    """An array of zeros."""
    return full(shape, 0, checked(dtype), order, device=device)


def ones(shape: Any, dtype: Any = None, order: str = "C", *, device: str | None = None) -> Array:
    """An array of ones."""
    return full(shape, 1, checked(dtype), order, device=device)


def empty(shape: Any, dtype: Any = None, order: str = "C", *, device: str | None = None) -> Array:
    """An array whose values are unspecified."""
    return zeros(shape, dtype, order, device=device)


def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: str | None = None,
) -> Array:
    """`full`, with the shape, dtype and device of `a`."""
    if isinstance(a, Array):
        device = device or a.device
    else:
        a = as_host(a)
    dtype = a.dtype if dtype is None else dtype
    shape = a.shape if shape is None else as_shape(shape)
    return _filled(shape, fill_value, dtype, order_like(a, order, len(shape)), device)


def _filled_like(value: int, name: str, doc: str) -> Callable[..., Array]:
    def function(
        a: Any,
        dtype: Any = None,
        order: str = "K",
        subok: bool = True,
        shape: Any = None,
        *,
        device: str | None = None,
    ) -> Array:
        return full_like(a, value, dtype, order, subok, shape, device=device)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{doc}, with the shape, dtype and device of `a`."
    return function


zeros_like = _filled_like(0, "zeros_like", "Zeros")
ones_like = _filled_like(1, "ones_like", "Ones")
empty_like = _filled_like(0, "empty_like", "Unspecified values")


def _number(value: Any) -> Any:
    return np.array(value._value())[()] if isinstance(value, Array) else value


def _any_traced(*values: Any) -> bool:
    return any([array._is_traced for array in found(values, Array)])


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: Any = None,
    *,
    device: str | None = None,
) -> Any:
    """Evenly spaced values in [start, stop), with NumPy's own rounding."""
    if _any_traced(start, stop, step):
        return asarray(fallback(np.arange, start, stop, step, dtype), device=device)
    if stop is None:
        start, stop = None, start
    if stop is None:
        raise TypeError("arange() requires stop to be specified.")
    start, stop = _number(0 if start is None else start), _number(stop)
    step = _number(1 if step is None else step)
    if dtype is None:
        dtype = np.result_type(np.intp, *(np.asarray(value) for value in (start, stop, step)))
    dtype, target = checked(dtype), current().target(device)
    if dtype.kind in "bc" or any(map(np.iscomplexobj, (start, stop, step))):
        return asarray(np.arange(start, stop, step, dtype=dtype), device=device)
    if step == 0:
        raise ZeroDivisionError("division by zero")
    steps = (stop - start) / step
    if not math.isfinite(steps):
        raise ValueError("arange: cannot compute length")
    # A quotient that underflows still has a first element.
    count = max(math.ceil(steps), steps == 0 and stop != start and (stop > start) == (step > 0), 0)
    shape = as_shape(int(count))

    # NumPy takes the step from the first two elements, after they are rounded to the dtype.
    ends = np.zeros(2, dtype)
    for place, value in enumerate((start, start + step)[:count]):
        ends[place] = value
    first, second = ends.astype(widened(dtype))
    with np.errstate(over="ignore"):
        delta = second - first
    position = recorder.iota(shape, target)
    node = recorder.step(
        "add", recorder.step("multiply", recorder.convert(position, first.dtype), delta), first
    )
    if category(dtype) == "f":
        ends_only = recorder.inner(
            recorder.where(recorder.step("equal", position, 0), first, second)
        )
        node = recorder.inner(recorder.where(recorder.step("less", position, 2), ends_only, node))
    return _generated(node, dtype)


def _generated(node: Node, dtype: DType) -> Array:
    """An array whose steps count as one operation."""
    node = recorder.convert(node, dtype)
    return Array._array(recorder.make(COPY, (node,), node.shape, dtype, node.device))


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: str | None = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`, with NumPy's own rounding."""
    num = operator.index(num)
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    device = device or next((end.device for end in (start, stop) if isinstance(end, Array)), None)
    traced = _any_traced(start, stop)
    if not traced and max(np.ndim(start), np.ndim(stop)) > 1:  # their order in memory would matter
        return fallback(np.linspace, start, stop, num, endpoint, retstep, dtype, axis)
    ends = start, stop
    start, stop = (np.array(as_array(end)._peek()) if traced else _number(end) for end in ends)
    # Two samples give NumPy's working type and its shape for the ends.
    sample = np.linspace(start, stop, 2)
    work, target = checked(sample.dtype), current().target(device)
    dtype = work if dtype is None else checked(dtype)
    start, stop = (np.asarray(end).astype(work) for end in (start, stop))
    delta, intervals = stop - start, num - 1 if endpoint else num
    step = delta / intervals if intervals > 0 else np.nan

    smooth = intervals > 0 and np.all(step != 0)
    if traced:
        start, stop = (as_array(end, work, device=target.name) for end in ends)
        delta = stop - start
        step = delta / intervals if intervals > 0 else np.nan

    def operand(value: Any) -> recorder.Operand:
        if isinstance(value, Array):
            return value._read()
        return from_host(value, target) if value.ndim else value[()]

    position = recorder.iota((num,) + (1,) * delta.ndim, target)
    node = recorder.convert(position, work)
    if smooth:
        node = recorder.step("multiply", node, operand(step))
    else:
        node = recorder.step(
            "multiply", recorder.step("divide", node, max(intervals, 1)), operand(delta)
        )
    node = recorder.step("add", node, operand(start))
    if endpoint:
        last = recorder.step("equal", position, max(num - 1, 1))
        node = recorder.inner(recorder.where(last, operand(stop), node))
    if dtype.kind in "iu":
        node = recorder.step("floor", node)
    result = _generated(node, dtype)
    if axis:
        order = list(range(1, result.ndim))
        order.insert(normalize_axis_index(axis, result.ndim), 0)
        result = result.transpose(order)
    return (result, step) if retstep else result


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: str | None = None,
) -> Any:
    """`base` to the power of `linspace(start, stop, num)`."""
    if np.ndim(base):
        return asarray(
            fallback(np.logspace, start, stop, num, endpoint, base, dtype, axis), device=device
        )
    result: Array = base ** linspace(start, stop, num, endpoint, axis=axis, device=device)
    return result if dtype is None else result.astype(dtype)


def _by_diagonal(
    test: str, rows: int, columns: int | None, k: int, dtype: Any, device: Any
) -> Array:
    rows, columns = as_shape((rows, rows if columns is None else columns))
    # Each element's diagonal is a view of one range.
    diagonals = recorder.iota((rows + columns,), current().target(device))
    node = view_of(diagonals, View((rows, columns), (-1, 1), rows))
    return _generated(recorder.step(test, node, operator.index(k) + rows), checked(dtype))


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = None,
    order: str = "C",
    *,
    device: str | None = None,
) -> Array:
    """Ones on the `k`th diagonal and zeros elsewhere."""
    result: Array = asarray(_by_diagonal("equal", N, M, k, dtype, device), order=order)
    return result


def identity(n: int, dtype: Any = None, *, device: str | None = None) -> Array:
    """The identity matrix."""
    return eye(n, dtype=dtype, device=device)


def tri(
    N: int, M: int | None = None, k: int = 0, dtype: Any = None, *, device: str | None = None
) -> Array:
    """Ones on and below the `k`th diagonal and zeros above."""
    return _by_diagonal("less_equal", N, M, k, dtype, device)
