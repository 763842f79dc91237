"""Making arrays. Constants and ranges take no memory: the kernel that uses them computes them."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import fuse

from . import recorder
from .arrays import Array
from .backend import Device
from .elements import DType, category, checked, widened
from .evaluation import evaluate
from .exchange import adopted, is_on_gpu, is_shareable, shared
from .fallback import fallback
from .graph import HISTORIES, Node, copy_of, load, remember, view_of
from .handle import independent
from .indexing import known_scalar, unsafe_cast
from .layout import View, as_shape, broadcast, whole
from .nesting import found, mapped
from .primitives import COPY, CUSTOM
from .runtime import to_host
from .settings import current
from .storage import upload
from .transfer import as_host, from_host

__all__ = [
    "arange",
    "array",
    "asanyarray",
    "asarray",
    "ascontiguousarray",
    "asfortranarray",
    "astype",
    "copy",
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


def asarray(
    a: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Array:
    """Convert to an array. Host data is copied, unless `copy=False` asks to share its memory."""
    if type(a) is Array and dtype is None and device is None and not copy and order is None:
        # A value gets a second handle, so that writes through views of it do not change it.
        return a if a._node is None or a._node.shape else Array._new(a._node)
    if order in ("C", "F") and not (isinstance(a, Array) and a.flags[order]):
        result = asarray(a, dtype, device=device, copy=copy)
        if result.flags[order]:
            return result
        if copy is False:
            raise ValueError(f"unable to avoid a copy when the order changes to {order!r}")
        return _in_order(result, order)
    dtype = None if dtype is None else checked(dtype)
    if not isinstance(a, Array):
        return _converted(a, dtype, device, copy)

    target = a._device if device is None else current().target(device)
    dtype = dtype or a.dtype
    if target is a._device and dtype == a.dtype and not copy:
        return a
    if copy is False:
        raise ValueError("unable to avoid a copy when the dtype or device changes")
    node = unsafe_cast(a._read(), dtype)
    result = Array._array(node if target is a._device else _moved(node, target))
    return _in_order(result, order) if order == "F" else result


def _converted(a: Any, dtype: DType | None, device: str | None, copy: bool | None) -> Array:
    if isinstance(a, list | tuple):
        inside = found(a, Array) if copy is not False else []
        device = device or next((array.device for array in inside), None)
        if any(array.shape for array in inside) or (inside and HISTORIES):
            pieces = [asarray(item, dtype, device=device) for item in a]
            return asarray(fuse.stack(pieces), dtype)
        evaluate([array for array in inside if known_scalar(array._read()) is None])
        a = mapped(Array._value, a, Array) if inside else a
    elif not isinstance(a, np.ndarray) and is_shareable(a) and (copy is False or is_on_gpu(a)):
        theirs = shared(a)
        return asarray(theirs, dtype, device=device or theirs.device, copy=copy is not False)
    target = current().target(device)
    host = as_host(a, dtype, copy=None if copy else copy)
    if copy is not False:
        return Array._array(from_host(host, target))
    if target.name != "cpu":
        raise ValueError(
            f"unable to avoid a copy of the array: host memory cannot be shared with "
            f"{target.name}. Leave out copy=False"
        )
    result: Array = adopted(host, target)
    return result


def _moved(node: Node, target: Device) -> Node:
    moved = load(upload(target, to_host(node), node.dtype))
    if HISTORIES:
        remember(moved, CUSTOM, (node,), lambda g: (g.to_device(node.device.name),))
    return moved


def _in_order(a: Array, order: str | None) -> Array:
    """A copy. One in Fortran's order is the transpose of one in C's."""
    return Array._array(a.T._read()).T if order == "F" and a.ndim > 1 else Array._array(a._read())


def together(values: Any) -> list[Array]:
    """Arrays, with host data placed beside those that are arrays already."""
    values = list(values)
    device = next((value.device for value in values if isinstance(value, Array)), None)
    return [v if isinstance(v, Array) else asarray(v, device=device) for v in values]


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    device: str | None = None,
) -> Array:
    """Like `asarray`, but copies by default."""
    result = asarray(object, dtype, order, device=device, copy=copy)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


asanyarray = asarray


def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    """At least one axis, in C order; a copy only if `a` is not that already."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: Any, dtype: Any = None) -> Array:
    """At least one axis, in Fortran's order; a copy only if `a` is not that already."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


def copy(a: Any, order: str = "K", subok: bool = False) -> Array:
    """A separate array with the same values. Memory is copied when one of the two is written."""
    return asarray(a, None, order, copy=True)


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: str | None = None) -> Array:
    """Cast to `dtype`."""
    x = asarray(x)
    if device is None and x._node and not x.shape and (copy or dtype != x.dtype):
        return Array._new(independent(unsafe_cast(x._node, checked(dtype))))
    return asarray(x, checked(dtype), device=device, copy=copy or None)


def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: str | None = None
) -> Array:
    """An array of `fill_value`, which may itself be an array that broadcasts to `shape`."""
    shape = as_shape(shape)
    if order == "F":
        return _in_order(full(shape, fill_value, dtype, device=device), order)
    if isinstance(fill_value, Array) or np.ndim(fill_value):
        node = asarray(fill_value, dtype, device=device)._read()
        broadcast(whole(node.shape), shape)
        return Array._array(copy_of(independent(node), shape))
    value = np.full((), fill_value, None if dtype is None else checked(dtype))
    return Array._array(recorder.full(as_host(value)[()], shape, current().target(device)))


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
    return full(a.shape if shape is None else shape, fill_value, dtype, order, device=device)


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
    return value._value()[()] if isinstance(value, Array) else value


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: Any = None,
    *,
    device: str | None = None,
) -> Array:
    """Evenly spaced values in [start, stop), with NumPy's own rounding."""
    if HISTORIES and found((start, stop, step), Array):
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
    if HISTORIES and found((start, stop), Array):
        return fallback(np.linspace, start, stop, num, endpoint, retstep, dtype, axis)
    device = device or next((end.device for end in (start, stop) if isinstance(end, Array)), None)
    start, stop = _number(start), _number(stop)
    # Two samples give NumPy's working type and its shape for the ends.
    sample = np.linspace(start, stop, 2)
    work, target = checked(sample.dtype), current().target(device)
    dtype = work if dtype is None else checked(dtype)
    start, stop = (np.asarray(end).astype(work) for end in (start, stop))
    delta, intervals = stop - start, num - 1 if endpoint else num
    step = delta / intervals if intervals > 0 else np.nan

    def operand(host: Any) -> recorder.Operand:
        return from_host(host, target) if host.ndim else host[()]

    position = recorder.iota((num,) + (1,) * delta.ndim, target)
    node = recorder.convert(position, work)
    if intervals > 0 and np.all(step != 0):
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
) -> Array:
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
    return asarray(_by_diagonal("equal", N, M, k, dtype, device), order=order)


def identity(n: int, dtype: Any = None, *, device: str | None = None) -> Array:
    """The identity matrix."""
    return eye(n, dtype=dtype, device=device)


def tri(
    N: int, M: int | None = None, k: int = 0, dtype: Any = None, *, device: str | None = None
) -> Array:
    """Ones on and below the `k`th diagonal and zeros above."""
    return _by_diagonal("less_equal", N, M, k, dtype, device)
