# cython: annotation_typing=False, auto_pickle=False
"""Converting host data, and other arrays, to an array of some dtype, order and device."""

from typing import Any

import numpy as np

from fuse.base.backend import Device
from fuse.base.elements import checked, supported
from fuse.base.layout import MAX_RANK, index
from fuse.base.nesting import found, mapped
from fuse.base.orders import Order, order_of
from fuse.base.primitives import CUSTOM
from fuse.base.settings import current, recording
from fuse.base.strictness import errors_are_watched
from fuse.base.varying import Varying
from fuse.direct.available import from_list
from fuse.engine.runtime import to_host
from fuse.engine.writes import store
from fuse.frontend.arrays import Array, can_hold
from fuse.frontend.attributes import Flat
from fuse.frontend.exchange import imported, is_on_gpu, is_shareable
from fuse.frontend.fallback import unwrapped
from fuse.frontend.routing import miniature_of
from fuse.ir.graph import LOCK, Node, load, remember
from fuse.ir.storage import upload
from fuse.recording import usual_calls
from fuse.recording.at_once import HELD, REFUSED, hosts_of, journalled_copy
from fuse.recording.evaluation import evaluate
from fuse.recording.handle import make
from fuse.recording.indexing import unsafe_cast
from fuse.recording.operators import NUMBERS
from fuse.recording.transfer import from_host

__all__ = [
    "array",
    "asanyarray",
    "asarray",
    "ascontiguousarray",
    "asfortranarray",
    "astype",
    "copy",
    "from_dlpack",
]

STACKED_NUMBERS = 4  # up to this many of a GPU's numbers in a list join the graph, as a vector's do


def asarray(
    a: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
    like: Any = None,
) -> Any:
    """Convert to an array. Host data is copied, unless `copy=False` asks to share its memory."""
    if type(a) is Array and dtype is None and device is None and not copy and order is None:
        return Array._array(a._read()) if a._host is None and a._is_value else a
    return converted(a, dtype, order, device, copy, shares=False)


def converted(
    a: Any, dtype: Any, order: Any, device: str | None, copy: bool | None, shares: bool
) -> Any:
    """With `shares`, host memory is not copied where NumPy would not copy it."""
    if current().capture is not None:
        a = mapped(_from_varying, a, Varying)
    if type(a) is Array:
        made = _from_small_array(a, dtype, order, copy) if device is None else None
        return _from_array(a, dtype, order, device, copy) if made is None else made
    if isinstance(a, Flat):
        return _from_array(a.ravel(), dtype, order, device, copy)
    if type(a) is list or type(a) is tuple:
        made = _from_small_lists(a, dtype, order) if device is None and copy is not False else None
        if made is not None:
            return made
        is_usual = dtype is None and device is None and copy is not False and order in (None, "K")
        if is_usual and (node := usual_calls.stack(a)) is not None:
            return Array._new(node)
    if isinstance(a, list | tuple):
        if copy is not False and (inside := _arrays_in(a)):
            return _from_nested(a, inside, dtype, order, device)
    elif not isinstance(a, np.ndarray) and is_shareable(a) and (copy is False or is_on_gpu(a)):
        theirs = imported(a)
        copy = None if shares and copy is None else copy is not False
        return converted(theirs, dtype, order, device or theirs.device, copy, shares)

    target = current().target(device)
    try:
        host = np.asarray(a, dtype, order, copy=None if copy else copy)
    except ValueError as error:
        if (opened := unwrapped(a, error)) is None:
            raise
        return converted(opened, dtype, order, device, copy, shares)
    if not can_hold(host):
        return _foreign(host, a, target if device else None, copy, shares)
    if isinstance(a, list | tuple | range) or type(a) in NUMBERS:
        return Array._placed(host, target)
    if copy is False and target.name != "cpu":
        raise ValueError(
            f"unable to avoid a copy of the array: host memory cannot be shared with "
            f"{target.name}. Leave out copy=False"
        )
    if copy is False:
        return Array._sharing(host, target)
    is_new = isinstance(a, np.ndarray) and host.base is None and host is not a
    if shares and not (copy or is_new or device):
        return Array._wrapping(host) if target.name == "cpu" else host
    if is_new or host.size < current().at_once:
        return Array._placed(host if is_new else np.array(host), target)
    return Array._array(from_host(host, target), order_like(host, "K"))


def _from_varying(number: Varying) -> Array:
    return Array._new(number.node())


def _foreign(host: Any, given: Any, target: Device | None, copy: bool | None, shares: bool) -> Any:
    """What kernels cannot hold stays NumPy's, unless a GPU was asked for by name."""
    swapped = supported(host.dtype.newbyteorder("=")) is not None
    if target is not None and target.name != "cpu":
        return Array._placed(host.astype(checked(host.dtype.newbyteorder("="))), target)
    copies = copy or (swapped and copy is None and not shares)
    return np.array(host) if copies and not isinstance(given, list | tuple) else host


def _from_small_lists(nested: Any, dtype: Any, order: Any) -> Any:
    """The usual case: numbers and small arrays, for the CPU. None for any other."""
    scope = current()
    if not (scope.quick and scope.on_cpu) or _holds_objects(dtype):
        return None
    is_usual = type(nested) is list and dtype is None and order in ("K", None)
    host = from_list(nested) if is_usual else None
    if host is None:
        if (hosts := hosts_of(nested)) is REFUSED:
            return None
        host = np.asarray(hosts, dtype, order)
    if host.dtype in HELD and host.size < scope.quick:
        return make(Array, host, None, None)
    return Array._adopted(host) if can_hold(host) else host


def _holds_objects(dtype: Any) -> bool:
    return dtype is not None and np.dtype(dtype).hasobject


def _from_small_array(a: Array, dtype: Any, order: Any, copy: bool | None) -> Any:
    """Likewise for one small array in host memory."""
    scope, host = current(), a._host
    if host is None or host.size >= scope.quick or not scope.on_cpu:
        return None
    if dtype is not None and np.dtype(dtype) not in HELD:
        return None
    made = np.array(host, dtype, copy=copy, order=order or "K")
    if made is host or made.base is not None:
        return a
    return journalled_copy(make(Array, made, None, None), a)


def _arrays_in(nested: Any) -> list[Array]:
    first = nested
    for _ in range(MAX_RANK):
        if not (isinstance(first, list | tuple) and first):
            break
        first = first[0]
    scope = current()
    # A search of long lists would take longer than NumPy takes to convert them, arrays and all.
    quick = type(first) in NUMBERS and scope.at_once and scope.on_cpu
    return [] if quick else found(nested, Array)


def _from_nested(nested: Any, inside: list[Array], dtype: Any, order: Any, device: Any) -> Any:
    if _holds_objects(dtype):  # which may be the arrays themselves, as in a ragged list
        kept = mapped(lambda array: array._value() if array._is_value else array, nested, Array)
        return np.array(kept, dtype, order=order or "C")
    target = inside[0]._device if device is None else current().target(device)
    size = sum([array.size for array in inside])
    traced = any([array._is_traced for array in inside])
    small = size < max(current().at_once * len(inside), len(inside) + 1)
    plain = dtype is None or supported(np.dtype(dtype))
    small &= current().capture is None  # or their values would be read
    wanted = order if order in ("F", "f") else "C"
    is_log = size == len(inside) > STACKED_NUMBERS
    if traced or (plain and not (small and (target.name == "cpu" or is_log))):
        pieces = [asarray(item, dtype, device=target.name) for item in nested]
        if all([type(piece) is Array for piece in pieces]):
            with recording():
                return asarray(inside[0]._stack(pieces), dtype, wanted)
    if target.name != "cpu" and all([array._device is target for array in inside]):
        blanks = mapped(lambda array: np.zeros(array.shape, array.dtype), nested, Array)
        if (host := np.array(blanks, dtype)).dtype in HELD:
            return asarray(_filled_in(host, nested, target), order=wanted)
    evaluate(inside)
    host = np.array(mapped(Array._value, nested, Array), dtype, order=order or "C")
    return Array._placed(host, target) if can_hold(host) else host


def _filled_in(host: Any, nested: Any, device: Device) -> Array:
    """`host` on a GPU, with the arrays in `nested` copied to their places. Nothing is waited for.

    A stack of them, or computing them together, would need new kernels for each length of list.
    """
    home = upload(device, host, host.dtype)

    def fill(item: Any, key: tuple[int, ...]) -> None:
        if isinstance(item, Array):
            evaluate(item)
            store(home.part(index(home.view, key)), unsafe_cast(item._read(), home.dtype))
        elif isinstance(item, list | tuple):
            for place, each in enumerate(item):
                fill(each, (*key, place))

    with LOCK:
        fill(nested, ())
    return Array._array(load(home))


def _from_array(a: Array, dtype: Any, order: Any, device: str | None, copy: bool | None) -> Any:
    target = a._device if device is None else current().target(device)
    dtype = a.dtype if dtype is None else np.dtype(dtype)
    if not supported(dtype):
        return _foreign(
            np.asarray(a, dtype, order, copy=copy), (), target if device else None, None, True
        )
    order = order.upper() if isinstance(order, str) else "K"
    wanted = order_like(a, order)
    fits = order not in "CF" or a.flags[order]
    if target is a._device and dtype == a.dtype and fits and not copy:
        return Array._array(a._read()) if a._is_value else a
    if copy is False:
        raise ValueError("unable to avoid a copy when the dtype, order or device changes")
    limit = current().at_once
    if dtype != a.dtype and not current().lazy and not a._is_traced and errors_are_watched():
        return Array._placed(np.array(a._peek(), dtype, order=order), target)  # a cast may overflow
    at_once = (
        target.name == "cpu" and dtype in HELD and (a.size < limit or (limit and a._is_shared()))
    )
    if at_once and (host := a._memory()) is not None:
        return journalled_copy(Array._adopted(np.array(host, dtype, order=order)), a)
    node = unsafe_cast(a._read(), checked(dtype))
    return Array._array(node if target is a._device else _moved(node, target), wanted)


def _moved(node: Node, target: Device) -> Node:
    moved = load(upload(target, to_host(node), node.dtype))
    remember(moved, CUSTOM, (node,), lambda g: (g.to_device(node.device.name),))
    return moved


def order_like(like: Any, order: Any, ndim: int | None = None) -> Order:
    """The memory order that NumPy gives a new array for `order`, beside the array `like`."""
    order = order.upper() if isinstance(order, str) else order
    if order not in ("C", "F", "A", "K", None):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    ndim = like.ndim if ndim is None else ndim
    if order == "C" or ndim < 2:
        return None
    if order == "F" or (order == "A" and like.flags.fnc):
        return tuple(reversed(range(ndim)))
    if order == "A" or like.ndim != ndim or like.flags.c_contiguous:
        return None
    result = np.empty_like(miniature_of(like))
    return order_of(result.shape, result.strides)


def together(values: Any) -> list[Array]:
    """Arrays, with host data placed beside those that are arrays already."""
    values = list(values)
    device = next((value.device for value in values if isinstance(value, Array)), None)
    return [v if isinstance(v, Array) else as_array(v, device=device) for v in values]


def as_array(a: Any, dtype: Any = None, *, device: str | None = None) -> Array:
    """`asarray` for fuse's own functions. Its TypeError sends a call to NumPy."""
    result = asarray(a, dtype, device=device)
    if not isinstance(result, Array):
        checked(result.dtype)
    return result  # type: ignore[no-any-return]


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    device: str | None = None,
    like: Any = None,
    **options: Any,
) -> Any:
    """Like `asarray`, but copies by default."""
    is_usual = type(object) is list and copy and not (options or ndmin or device)
    if is_usual and (made := _from_small_lists(object, dtype, order)) is not None:
        return made
    is_subclass = subok and isinstance(object, np.ndarray)
    if options or (is_subclass and type(object) not in (np.ndarray, Array)):
        host = np.array(object, dtype, copy=copy, order=order, subok=subok, ndmin=ndmin, **options)
        return asarray(host, device=device) if can_hold(host) else host
    result = converted(object, dtype, order, device, copy, shares=True)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


def asanyarray(
    a: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
    like: Any = None,
) -> Any:
    """An array, with no copy where NumPy would make none. A subclass of NumPy's stays one."""
    return array(a, dtype, copy=copy, order=order, subok=True, device=device)


def ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """At least one axis, in C order; a copy only if `a` is not that already."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """At least one axis, in Fortran's order; a copy only if `a` is not that already."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


def copy(a: Any, order: str = "K", subok: bool = False) -> Any:
    """A separate array with the same values. Memory is copied when one of the two is written."""
    return array(a, order=order, subok=subok)


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: str | None = None) -> Any:
    """Cast to `dtype`."""
    if isinstance(x, np.generic) and device is None:
        return x.astype(dtype)
    if type(x) is Array and x._is_value and device is None and supported(np.dtype(dtype)):
        return Array._new(unsafe_cast(x._read(), checked(dtype)))
    return array(x, np.dtype(dtype), copy=copy or None, subok=True, device=device)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Any:
    """An array that shares the memory of `x`, unless `copy` or another `device` needs a copy."""
    if not hasattr(x, "__dlpack_device__"):
        raise AttributeError(f"{type(x).__name__} does not support DLPack: use fuse.asarray")
    shared = x[...] if isinstance(x, Array) else imported(x)
    return asarray(shared, device=device or shared.device, copy=copy)
