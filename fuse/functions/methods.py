"""The array's methods, which this module attaches to the class. Most are a function's namesake."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fuse.base.elements import supported
from fuse.base.layout import as_shape
from fuse.base.varying import Varying
from fuse.frontend import conversion, exchange, mirror, subscripting
from fuse.frontend.arrays import Array
from fuse.frontend.routing import Route, public
from fuse.functions import manipulation, namespace, products, ufuncs, views
from fuse.ir.graph import LOCK
from fuse.recording import usual_calls
from fuse.recording.calls import call
from fuse.recording.indexing import assign
from fuse.recording.operators import Operator
from fuse.recording.syntax import OPERATORS, PRODUCT

_NAMESAKES = """
    all any argmax argmin clip cumprod cumsum diagonal dot max mean min nonzero prod ravel repeat
    round squeeze std sum swapaxes take trace var
"""
_BY_NUMPY = "argpartition argsort byteswap choose compress getfield partition put"
_BY_NUMPY += " setfield sort dump dumps"


def _attach(name: str, method: Any) -> None:
    if hasattr(method, "__wrapped__") and not isinstance(method, staticmethod):
        method.__name__, method.__qualname__ = name, f"Array.{name}"
    setattr(Array, name, method)


def _method(name: str, ours: Callable[..., Any]) -> Any:
    return public(namespace.route_for(name, ours, getattr(np.ndarray, name)))


def _by_numpy(name: str) -> Callable[..., Any]:
    route = Route(None, getattr(np.ndarray, name))

    def method(self: Array, *args: Any, **kwargs: Any) -> Any:
        return call(route, (self[...] if self._is_value else self, *args), kwargs)

    method.__name__ = name
    method.__doc__ = f"NumPy's `ndarray.{name}`, through the fallback."
    return method


def _packed(items: tuple[Any, ...]) -> Any:
    """The shape or axes of a method that takes them either spread out or as one argument."""
    return items[0] if len(items) == 1 else items


def reshape(self: Array, *shape: Any, order: str = "C", copy: bool | None = None) -> Any:
    """A view in the new shape where strides allow one, else a copy."""
    return views.reshape(self, _packed(shape), order=order, copy=copy)


def transpose(self: Array, *axes: Any) -> Array:
    """Permute the axes; by default, reverse them."""
    return views.transpose(self, _packed(axes) if axes else None)


def flatten(self: Array, order: str = "C") -> Any:
    """A copy of the elements along one axis."""
    return views.ravel(self, order).copy()


def copy(self: Array, order: str = "C") -> Any:
    """A separate array with the same values."""
    return conversion.astype(self, self.dtype) if self._is_value else conversion.copy(self, order)


def astype(
    self: Array,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Any:
    """Cast to `dtype`."""
    if casting == "same_value" or not supported(np.dtype(dtype)):
        return NotImplemented
    if not np.can_cast(self.dtype, dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {self.dtype!r} to {np.dtype(dtype)!r} according to "
            f"the rule {casting!r}"
        )
    if self._is_value:
        return conversion.astype(self, dtype)
    return conversion.array(self, np.dtype(dtype), order=order, copy=copy or None)


def conjugate(self: Array, out: Any = None, /) -> Any:
    """The complex conjugate. As in NumPy, that of a real array is the array itself."""
    ufunc = ufuncs.BY_NAME["conjugate"]
    if out is not None:
        return ufunc(self, out=out)
    return ufunc(self) if self.dtype.kind == "c" else self


def searchsorted(self: Array, *args: Any, **kwargs: Any) -> Any:
    """Where values would go in this array, which is sorted."""
    return mirror.OWN[np.searchsorted](self, *args, **kwargs)


def fill(self: Array, value: Any) -> None:
    """Set every element."""
    if np.ndim(value):
        raise ValueError("fill takes a single value; assign an array with a[...] = values")
    assign(self, value)


def resize(self: Array, *shape: Any, refcheck: bool = True) -> None:
    """Change the shape and size in place. Views that were made before keep the old elements."""
    new = as_shape(_packed(shape))
    if not self.flags.forc:
        raise ValueError("resize only works on single-segment arrays")
    order = "F" if self.flags.fnc else "C"
    resized = namespace.zeros(new, self.dtype, order, device=self.device)
    if resized.size == self.size:
        resized = self.reshape(new, order=order)
    elif not self.flags.owndata:
        raise ValueError("cannot resize this array: it does not own its data")
    else:
        kept = min(resized.size, self.size)
        resized.ravel(order)[:kept] = self.ravel(order)[:kept]
    with LOCK:
        link = resized._linked() if resized._cell else None
        self._host = None if link else resized._host
        self._cell, self._link, self._entry = resized._cell, link, None


def to_device(self: Array, device: str, /, *, stream: None = None) -> Any:
    """This array on `device`: itself if it is there already, else a copy."""
    if stream is not None:
        raise ValueError("fuse orders all work on a device itself, so `stream` must be None")
    return conversion.asarray(self, device=device)


def _defers_to(other: Any) -> bool:
    """Whether `other` wraps arrays, as Dask's and xarray's do, or has asked for the operator."""
    if isinstance(other, Array | np.ndarray | Varying) or hasattr(other, "__pandas_priority__"):
        return False
    return hasattr(type(other), "__array_ufunc__")


def _binary(route: Route) -> Callable[..., Any]:
    def general(*operands: Any) -> Any:
        return NotImplemented if any(map(_defers_to, operands)) else route(*operands)

    return general


def _connect(each: Operator) -> None:
    """Give one of Python's operators the route that takes any operands."""
    ufunc, name = ufuncs.BY_UFUNC[each.op.ufunc], each.op.name
    plain = _binary(ufunc.route_to(each.call))

    def general(a: Any, *rest: Any) -> Any:
        for x, y in [(a, *rest), (*rest, a)] if rest else []:
            if type(x) is not Array or x._cell is None:
                continue
            # `[0] * n` repeats the list when `n` stands for a NumPy integer.
            if name == "multiply" and isinstance(y, list | tuple) and x._is_value:
                return NotImplemented if x.dtype.kind in "iu" else plain(a, *rest)
            if name in ("equal", "not_equal") and x.shape and isinstance(y, str | None):
                return namespace.full_like(x, name == "not_equal", bool)
        return plain(a, *rest)

    def recorded_update(a: Any, b: Any) -> Any:
        return ufunc._record(a, b, out=a)

    each.general = general
    update = _binary(Route(recorded_update, each.update, cost=each.op.cost, writes=True))
    each.update_generally = lambda a, b: general(a, b) if a._is_value else update(a, b)


_matmul = namespace.route_for("matmul", products.matmul, operator.matmul)
PRODUCT[:] = _matmul, _binary(_matmul)
_update_matmul = _binary(
    Route(lambda a, b: products.matmul(a, b, a), operator.imatmul, writes=True)
)
_divmod = _binary(ufuncs.BY_NAME["divmod"].route_to(divmod))

for _each in OPERATORS:
    _connect(_each)
for _name in _NAMESAKES.split():
    _attach(_name, _method(_name, namespace.NAMES[_name].__wrapped__))
for _name in _BY_NUMPY.split():
    _attach(_name, _by_numpy(_name))
for _name, _value in {
    "reshape": _method("reshape", reshape),
    "transpose": _method("transpose", transpose),
    "flatten": _method("flatten", flatten),
    "copy": public(Route(copy, np.ndarray.copy, ordered=True, usual=usual_calls.copy)),
    "astype": public(Route(astype, np.ndarray.astype, ordered=True, usual=usual_calls.astype)),
    "fill": public(Route(fill, np.ndarray.fill, writes=True, reads=False)),
    "searchsorted": searchsorted,
    "conj": conjugate,
    "conjugate": conjugate,
    "resize": resize,
    "to_device": to_device,
    "mT": property(namespace.matrix_transpose),
    "__copy__": lambda self: self.copy("K"),
    "__deepcopy__": lambda self, memo: self.copy("K"),
    "__divmod__": lambda self, other: _divmod(self, other),
    "__rdivmod__": lambda self, other: _divmod(other, self),
    "__imatmul__": lambda self, other: _update_matmul(self, other),
    "__dlpack__": exchange.to_dlpack,
    "__dlpack_device__": exchange.dlpack_device,
    "__cuda_array_interface__": property(exchange.cuda_array_interface),
    "_on_device": exchange.exposed,
    "_get": subscripting.get,
    "_set": subscripting.put,
    "_stack": staticmethod(manipulation.stack),
    "_stacked": staticmethod(conversion.as_array),
}.items():
    _attach(_name, _value)
