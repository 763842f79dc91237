"""The array class. Most methods are the function of the same name."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np

import fuse

from .dtypes import Host, checked, real_of
from .evaluation import evaluate, result_node
from .handle import Handle, Lens, Link
from .indexing import assign, getitem, known_scalar, setitem
from .operators import binary, in_place, unary
from .primitives import BITCAST, IMAG, REAL
from .runtime import to_host


def _method(name: str) -> Callable[..., Any]:
    def method(self: "Array", *args: Any, **kwargs: Any) -> Any:
        return getattr(fuse, name)(self, *args, **kwargs)

    method.__name__ = name
    method.__doc__ = f"See `fuse.{name}`."
    return method


def _arithmetic(name: str) -> tuple[Callable[[Any, Any], Any], ...]:
    return binary(name), binary(name, reflected=True), in_place(name)


class Array(Handle):
    """An array that records what is done to it, and computes when its values are read.

    Make one with `asarray` or another creation function.
    """

    __slots__ = ()
    __module__ = "fuse"
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("make an array with fuse.asarray, fuse.zeros or their like")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def device(self) -> str:
        """The name of the device, such as "cpu" or "cuda:0"."""
        name: str = self._device.name
        return name

    @property
    def base(self) -> "Handle | None":
        return self._link.base if isinstance(self._link, Link) else None

    def to_device(self, device: str, /, *, stream: None = None) -> "Array":
        """This array on `device`: itself if it is there already, else a copy."""
        if stream is not None:
            raise ValueError("fuse orders all work on a device itself, so `stream` must be None")
        return fuse.asarray(self, device=device)

    # Reading values. Each of these evaluates.

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Host:
        on_cpu = self.device == "cpu"
        if copy is False and not on_cpu:
            raise ValueError(f"unable to avoid a copy: the array is on {self.device}")
        host = to_host(result_node(self))
        return np.asarray(host, dtype, copy=copy if on_cpu else None)

    def _value(self) -> Any:
        """A NumPy scalar where NumPy would have had one, else an array."""
        if self._node is None or self._node.shape:
            return self.__array__()
        scalar = known_scalar(self._node)
        return self.__array__()[()] if scalar is None else scalar

    def item(self, *index: Any) -> Any:
        return self._value().item(*index)

    def tolist(self) -> Any:
        return self._value().tolist()

    def __bool__(self) -> bool:
        return bool(self._value())

    def __int__(self) -> int:
        return int(self._value())

    def __float__(self) -> float:
        return float(self._value())

    def __complex__(self) -> complex:
        return complex(self._value())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return int(self._value())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._value()) if ndigits is None else fuse.round(self, ndigits)

    def __str__(self) -> str:
        return str(self._value())

    def __format__(self, spec: str) -> str:
        return format(self._value(), spec)

    def __repr__(self) -> str:
        place = "" if self.device == "cpu" else f", device={self.device!r}"
        return f"A{repr(self.__array__())[1:-1]}{place})"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> "Iterator[Array]":
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        evaluate(self)
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(fuse.any(self == value))

    # Views and writes.

    __getitem__ = getitem
    __setitem__ = setitem

    def fill(self, value: Any) -> None:
        if np.ndim(value):
            raise ValueError("fill takes a single value; assign an array with a[...] = values")
        assign(self, value)

    @property
    def T(self) -> "Array":
        return fuse.transpose(self)

    @property
    def mT(self) -> "Array":
        return fuse.matrix_transpose(self)

    @property
    def real(self) -> "Array":
        return self._through(Lens(REAL, real_of(self.dtype))) if self.dtype.kind == "c" else self

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> "Array":
        if self.dtype.kind == "c":
            return self._through(Lens(IMAG, real_of(self.dtype)))
        zeros = fuse.zeros_like(self)
        return zeros._view(zeros._layout(), writeable=False)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self.imag[...] = value

    def view(self, dtype: Any = None) -> "Array":
        """The same elements, with their bits read as another type of the same size."""
        dtype = self.dtype if dtype is None else checked(dtype)
        if dtype == self.dtype:
            return self._view(self._layout())
        if dtype.itemsize != self.itemsize or {dtype.kind, self.dtype.kind} & {"b", "c"}:
            raise ValueError(
                f"fuse views only integers and floats of one size as each other, not {self.dtype} "
                f"as {dtype}: use np.asarray(a).view(...)"
            )
        return self._through(Lens(BITCAST, dtype))

    def _through(self, lens: Lens) -> "Array":
        view = self._view(self._layout(), lens=lens)
        return view if self._link or self.shape else self._new(view._read())

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> "Array":
        return fuse.reshape(self, _packed(shape), order=order, copy=copy)

    def transpose(self, *axes: Any) -> "Array":
        return fuse.transpose(self, _packed(axes) if axes else None)

    def flatten(self, order: str = "C") -> "Array":
        return fuse.reshape(self, -1, order=order, copy=True)

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> "Array":
        if not np.can_cast(self.dtype, checked(dtype), casting):
            raise TypeError(
                f"Cannot cast array data from {self.dtype!r} to {np.dtype(dtype)!r} according to "
                f"the rule {casting!r}"
            )
        return fuse.astype(self, dtype, copy=copy)

    def copy(self, order: str = "C") -> "Array":
        return fuse.astype(self, self.dtype)

    def __copy__(self) -> "Array":
        return self.copy()

    def __deepcopy__(self, memo: Any) -> "Array":
        return self.copy()

    all, any = _method("all"), _method("any")
    argmax, argmin = _method("argmax"), _method("argmin")
    clip, round = _method("clip"), _method("round")
    conj, conjugate = _method("conj"), _method("conjugate")
    cumprod, cumsum = _method("cumprod"), _method("cumsum")
    diagonal, ravel = _method("diagonal"), _method("ravel")
    max, min = _method("max"), _method("min")
    mean, std, var = _method("mean"), _method("std"), _method("var")
    prod, sum = _method("prod"), _method("sum")
    squeeze, swapaxes = _method("squeeze"), _method("swapaxes")

    # Operators.

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floor_divide")
    __mod__, __rmod__, __imod__ = _arithmetic("remainder")
    __pow__, __rpow__, __ipow__ = _arithmetic("power")
    __and__, __rand__, __iand__ = _arithmetic("bitwise_and")
    __or__, __ror__, __ior__ = _arithmetic("bitwise_or")
    __xor__, __rxor__, __ixor__ = _arithmetic("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("left_shift")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("right_shift")
    __eq__, __ne__ = binary("equal"), binary("not_equal")
    __lt__, __le__ = binary("less"), binary("less_equal")
    __gt__, __ge__ = binary("greater"), binary("greater_equal")
    __neg__, __pos__ = unary("negative"), unary("positive")
    __abs__, __invert__ = unary("absolute"), unary("invert")

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return fuse.ufuncs.dispatch(ufunc, method, inputs, kwargs)


def _packed(items: tuple[Any, ...]) -> Any:
    """The shape or axes of a method that takes them either spread out or as one argument."""
    return items[0] if len(items) == 1 else items
