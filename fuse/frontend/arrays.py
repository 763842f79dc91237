"""The array class. Most methods are the function of the same name."""

import inspect
from collections.abc import Iterator
from math import prod
from types import GenericAlias
from typing import TYPE_CHECKING, Any

import numpy as np

import fuse
from fuse import pickling
from fuse.base.elements import Host, checked, real_of, supported
from fuse.base.layout import as_shape, whole
from fuse.base.primitives import BITCAST, ESCAPE, IMAG, LOAD, REAL
from fuse.engine.runtime import to_host
from fuse.frontend import attributes, exchange
from fuse.frontend.fallback import fallback
from fuse.frontend.methods import arithmetic, by_function, by_numpy, equality, on_values
from fuse.ir.graph import HISTORIES, LOCK, copy_of, remember
from fuse.recording.evaluation import evaluate, result_node
from fuse.recording.handle import Handle, Lens, Link, independent
from fuse.recording.indexing import assign, getitem, known_scalar, setitem
from fuse.recording.operators import _defers_to, binary, in_place, power, unary


class Array(Handle):
    """An array that records what is done to it, and computes when its values are read.

    Make one with `asarray` or another creation function.
    """

    __slots__ = ()
    __module__ = "fuse"
    __class_getitem__: Any = classmethod(GenericAlias)

    def __init__(
        self,
        shape: Any,
        dtype: Any = float,
        buffer: Any = None,
        offset: int = 0,
        strides: Any = None,
        order: Any = None,
    ) -> None:
        """Like `np.ndarray`: unspecified values, or on the CPU a view of `buffer`."""
        if buffer is None:
            made = fuse.empty(shape, dtype, order)
        else:
            buffer = buffer._on_host() if isinstance(buffer, Array) else buffer
            host = np.ndarray(as_shape(shape), dtype, buffer, offset, strides, order)
            made = fuse.asarray(host, device="cpu", copy=False)
        self._node, self._link = made._node, made._link

    if not TYPE_CHECKING:
        shape = Handle.shape.setter(attributes.set_shape)

    @property
    def _is_value(self) -> bool:
        """Whether NumPy would have had a scalar here."""
        return self._link is None and not self.shape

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
        link = self._link
        if not isinstance(link, Link) or not (link.writeable or link.base._node):
            return None  # the base of another library's read-only memory would be writeable
        return link.base

    @property
    def strides(self) -> tuple[int, ...]:
        base, view, *_ = self._linked()
        return tuple(stride * base.dtype.itemsize for stride in view.strides)

    @property
    def flags(self) -> attributes.Flags:
        return attributes.Flags(self)

    def setflags(self, write: bool | None = None, align: Any = None, uic: Any = None) -> None:
        if write is not None:
            self.flags.writeable = write

    @property
    def flat(self) -> Any:
        return attributes.Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[:] = value

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        attributes.resize(self, as_shape(_packed(shape)))

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + self.nbytes

    def to_device(self, device: str, /, *, stream: None = None) -> "Array":
        """This array on `device`: itself if it is there already, else a copy."""
        if stream is not None:
            raise ValueError("fuse orders all work on a device itself, so `stream` must be None")
        return fuse.asarray(self, device=device)

    # Reading values. Each of these evaluates.

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Host:
        node = self._node
        if node and node.op is LOAD and node.data.view is not whole(node.shape):
            with LOCK:  # a copy that shared this node may have put it between margins
                self._node = self._node and independent(self._node)
        if dtype is None and copy is None:
            return to_host(self._node or result_node(self))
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

    item, tolist = on_values("item"), on_values("tolist")
    tobytes, tofile = on_values("tobytes"), on_values("tofile")
    is_integer = on_values("is_integer")

    @property
    def data(self) -> memoryview:
        return self.__array__().data

    def __hash__(self) -> int:
        if not self._is_value:
            raise TypeError("unhashable type: 'fuse.Array'")
        return hash(self._value())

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

    def __trunc__(self) -> int:
        return int(self)

    def __bytes__(self) -> bytes:
        return bytes(self._value())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._value()) if ndigits is None else fuse.round(self, ndigits)

    def __str__(self) -> str:
        return str(self._value())

    def __format__(self, spec: str) -> str:
        return format(self._value(), spec)

    def __repr__(self) -> str:
        place = "" if self.device == "cpu" else f", device={self.device!r}"
        return f"A{repr(self.__array__())[1:-1]}{place})"

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        from fuse.symbolic.formulas import display  # it loads SymPy

        return display(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.reduced(self)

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

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        """The same memory, read as another type. If fuse lacks that, a NumPy snapshot of it."""
        if inspect.isclass(dtype) and issubclass(dtype, np.ndarray | Array):
            dtype, type = None, dtype
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        if type not in (None, Array) or not (dtype.isnative and supported(dtype)):
            return self.__array__().view(dtype, np.ndarray if type in (None, Array) else type)
        if dtype == self.dtype:
            return self._view(self._layout())
        if dtype.itemsize == self.itemsize and not {dtype.kind, self.dtype.kind} & {"b", "c"}:
            return self._through(Lens(BITCAST, checked(dtype)))
        if HISTORIES:
            remember(copy_of(self._read()), ESCAPE, (self._read(),), f"a view as {dtype}")
        return exchange.adopted(exchange.exposed(self).view(dtype), self._device)

    def _through(self, lens: Lens) -> "Array":
        view = self._view(self._layout(), lens=lens)
        return view if self._link or self.shape else self._new(view._read())

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> "Array":
        return fuse.reshape(self, _packed(shape), order=order, copy=copy)

    def transpose(self, *axes: Any) -> "Array":
        return fuse.transpose(self, _packed(axes) if axes else None)

    def flatten(self, order: str = "C") -> "Array":
        return fuse.ravel(self, order).copy()

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> "Array":
        if casting == "same_value":
            return fuse.asarray(fallback(np.ndarray.astype, self[...], dtype, casting=casting))
        if np.dtype(dtype).kind in "OSUMm" or not np.dtype(dtype).isnative:  # these stay NumPy's
            return self.__array__().astype(dtype, casting=casting)  # type: ignore[return-value]
        if not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(
                f"Cannot cast array data from {self.dtype!r} to {np.dtype(dtype)!r} according to "
                f"the rule {casting!r}"
            )
        result = fuse.astype(self, dtype, copy=copy)
        return result if order == "K" else fuse.asarray(result, order=order)

    def copy(self, order: str = "C") -> "Array":
        return fuse.copy(self, order) if order == "F" else fuse.astype(self, self.dtype)

    def __copy__(self) -> "Array":
        return self.copy()

    def __deepcopy__(self, memo: Any) -> "Array":
        return self.copy()

    all, any = by_function("all"), by_function("any")
    argmax, argmin = by_function("argmax"), by_function("argmin")
    clip, round = by_function("clip"), by_function("round")
    conj, conjugate = by_function("conj"), by_function("conjugate")
    cumprod, cumsum = by_function("cumprod"), by_function("cumsum")
    diagonal, ravel = by_function("diagonal"), by_function("ravel")
    max, min = by_function("max"), by_function("min")
    mean, std, var = by_function("mean"), by_function("std"), by_function("var")
    prod, sum = by_function("prod"), by_function("sum")
    squeeze, swapaxes = by_function("squeeze"), by_function("swapaxes")
    dot, trace = by_function("dot"), by_function("trace")
    nonzero, repeat, take = by_function("nonzero"), by_function("repeat"), by_function("take")
    argsort, argpartition = by_function("argsort"), by_numpy("argpartition")
    sort, partition = by_numpy("sort"), by_numpy("partition")
    choose, compress, put = by_numpy("choose"), by_numpy("compress"), by_numpy("put")
    byteswap, searchsorted = by_numpy("byteswap"), by_numpy("searchsorted")

    # Operators.

    __add__, __radd__, __iadd__ = arithmetic("add")
    __sub__, __rsub__, __isub__ = arithmetic("subtract")
    __mul__, __rmul__, __imul__ = arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = arithmetic("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = arithmetic("floor_divide")
    __mod__, __rmod__, __imod__ = arithmetic("remainder")
    __pow__, __rpow__, __ipow__ = power(), binary("power", reflected=True), in_place("power")
    __and__, __rand__, __iand__ = arithmetic("bitwise_and")
    __or__, __ror__, __ior__ = arithmetic("bitwise_or")
    __xor__, __rxor__, __ixor__ = arithmetic("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = arithmetic("left_shift")
    __rshift__, __rrshift__, __irshift__ = arithmetic("right_shift")
    __eq__, __ne__ = equality("equal"), equality("not_equal")
    __lt__, __le__ = binary("less"), binary("less_equal")
    __gt__, __ge__ = binary("greater"), binary("greater_equal")
    __neg__, __pos__ = unary("negative"), unary("positive")
    __abs__, __invert__ = unary("absolute"), unary("invert")

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __matmul__(self, other: Any) -> Any:
        return NotImplemented if _defers_to(other) else fuse.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return NotImplemented if _defers_to(other) else fuse.matmul(other, self)

    def __imatmul__(self, other: Any) -> Any:
        return NotImplemented if _defers_to(other) else fuse.matmul(self, other, out=self)

    # Other libraries' protocols.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return fuse.dispatch.array_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return fuse.dispatch.array_function(func, types, args, kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version not in (None, "2021.12", "2022.12", "2023.12", "2024.12"):
            raise ValueError(f"fuse follows the Array API up to 2024.12, not {api_version!r}")
        return fuse

    def __dlpack__(
        self,
        /,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return exchange.to_dlpack(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return exchange.dlpack_device(self)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return exchange.cuda_array_interface(self)

    def _on_host(self) -> Host:
        """The memory itself, for NumPy or C to write to."""
        if self.device != "cpu":
            raise ValueError(f"the array is on {self.device}: move it with .to_device('cpu')")
        return exchange.exposed(self)

    @property
    def ctypes(self) -> Any:
        if self.device != "cpu":
            raise AttributeError(f"an array on {self.device} has no ctypes")
        return self._on_host().ctypes


def _packed(items: tuple[Any, ...]) -> Any:
    """The shape or axes of a method that takes them either spread out or as one argument."""
    return items[0] if len(items) == 1 else items
