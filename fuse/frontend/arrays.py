"""The array class: its attributes, and reading its values.

Its operators are in `recording.syntax`. Its methods are functions of the layer above, which
`functions.methods` attaches.
"""

import inspect
import sys
from collections.abc import Iterator
from importlib import import_module
from types import GenericAlias
from typing import TYPE_CHECKING, Any

import numpy as np

from fuse.base import redirection
from fuse.base.elements import NARROW, Host, real_of, supported
from fuse.base.layout import as_shape
from fuse.base.orders import order_of
from fuse.base.placement import get_device
from fuse.base.primitives import BITCAST, IMAG, REAL
from fuse.base.settings import STRICT_ARRAY_API, current
from fuse.direct.available import streamline
from fuse.engine.runtime import bound_memory
from fuse.frontend import attributes
from fuse.frontend.buffers import give_buffer_protocol
from fuse.ir.graph import load, view_of
from fuse.ir.storage import LARGE_BYTES, adopt
from fuse.recording.at_once import HELD, view_in
from fuse.recording.evaluation import evaluate, values_of
from fuse.recording.handle import Lens, make
from fuse.recording.syntax import Operators
from fuse.recording.transfer import from_host, layout_of, why_unshareable


class Array(Operators):
    """An array that records what is done to it, and computes when its values are read.

    Make one with `asarray` or another creation function.
    """

    __slots__ = ()
    __module__ = "fuse"
    __class_getitem__: Any = classmethod(GenericAlias)
    # By this mark pandas knows a wrapper of a NumPy array, which it opens with `to_numpy`.
    _typ = "npy_extension"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    else:
        shape = property(Operators.shape.__get__, attributes.set_shape)
        # Libraries tell an array from a list by `isinstance(a, numpy.ndarray)`, which this makes
        # true. Their C code checks the real type. To tell the two kinds apart, ask for Array first.
        __class__ = np.ndarray

    def __dir__(self) -> list[str]:
        return dir(type(self))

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
        buffer = buffer._on_host() if isinstance(buffer, Array) else buffer
        host = np.ndarray(as_shape(shape), dtype, buffer, offset, strides, order)
        if buffer is None and strides is None:
            made = self._placed(host, current().target())
        else:
            made = self._sharing(host, get_device("cpu"))
        self._host, self._cell, self._link = made._host, made._cell, made._link
        self._parent = self._entry = None

    @classmethod
    def _adopted(cls, host: Host) -> Any:
        """An array on the CPU that takes over `host`, which nothing else refers to."""
        if host.size < current().at_once and host.dtype in HELD:
            return make(cls, host, None, None)
        flags, cpu = host.flags, get_device("cpu")
        order = None if flags.c_contiguous else order_of(host.shape, host.strides)
        memory = host.transpose(order) if order else host
        if not (memory.flags.c_contiguous and memory.size and memory.ndim and flags.aligned):
            return cls._array(from_host(host, cpu), order)
        if host.nbytes >= LARGE_BYTES:
            bound_memory()
        node = load(adopt(cpu, memory))
        return cls._array(view_of(node, layout_of(host)), order) if order else cls._new(node)

    @classmethod
    def _placed(cls, host: Host, device: Any) -> Any:
        """Likewise, on any device."""
        if device.name == "cpu":
            return cls._adopted(host)
        return cls._array(from_host(host, device), order_of(host.shape, host.strides))

    @classmethod
    def _wrapping(cls, host: Host) -> Any:
        """An array in the memory of `host`; or that itself, if kernels could not work there."""
        if not can_hold(host) or why_unshareable(host):
            return host
        if host.dtype in HELD:
            return make(cls, host, None, None)
        return cls._sharing(host, get_device("cpu"))

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def device(self) -> str:
        """The name of the device, such as "cpu" or "cuda:0"."""
        return self._device.name

    @property
    def base(self) -> Any:
        if self._parent is not None or self._cell is not None:
            return self._parent
        base = self._host.base
        return self._wrapping(base) if type(base) is np.ndarray else base

    @property
    def strides(self) -> tuple[int, ...]:
        if self._cell is None:
            return self._strides()
        return tuple(stride * self._cell.dtype.itemsize for stride in self._layout().strides)

    def _flags(self) -> Any:
        return attributes.Flags(self)

    def setflags(self, write: bool | None = None, align: Any = None, uic: Any = None) -> None:
        if uic:
            raise ValueError("cannot set WRITEBACKIFCOPY flag to True")
        if write is not None:
            self.flags.writeable = write

    @property
    def flat(self) -> Any:
        if current().at_once and self.device == "cpu" and not self._is_value:
            return attributes.FlatInMemory(self)
        return attributes.Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[:] = value

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + self.nbytes

    # Reading values. Each of these evaluates.

    def _peek(self) -> Any:
        """The values, to look at now: a NumPy scalar where NumPy would have had one."""
        host = values_of(self)
        return host[()] if self._is_value else host

    def _value(self) -> Any:
        """Likewise, for values that the program will go on to compute with."""
        self._check_untraced()
        return self._peek()

    def _on_host(self) -> Host:
        """The memory itself, for NumPy or C to write to."""
        if self.device != "cpu":
            raise ValueError(f"the array is on {self.device}: move it with .to_device('cpu')")
        return np.array(self._value()) if self._is_value else self._exposed()

    def _pinned(self) -> Host:
        """Likewise, for code that takes a bare address, and so may use it at any later time."""
        host = self._on_host()
        if self._cell is not None and self._cell.stored is not None:
            self._cell.stored.buffer.pinned, self._cell.stored.buffer.lent = True, False
        return host

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Host:
        on_cpu = self.device == "cpu"
        if copy is False and not on_cpu:
            raise ValueError(f"unable to avoid a copy: the array is on {self.device}")
        if on_cpu and not copy:
            return np.asarray(self._on_host(), dtype, copy=copy)
        return np.asarray(self._value(), dtype, copy=on_cpu or None)

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Host:
        """`numpy.asarray` of this array, by the name that pandas and matplotlib look for."""
        return self.__array__(dtype, copy or None)

    def _needs_host(self, name: str) -> None:
        if self._cell is not None and (self.device != "cpu" or self._is_value):
            raise AttributeError(f"only an array on the CPU has {name}")
        if self.dtype in NARROW:
            raise AttributeError(f"an array of {self.dtype} has no {name}")

    @property
    def __array_struct__(self) -> Any:
        # NumPy asks for this first, and keeps it, so fuse knows when NumPy has let go.
        if self._cell is None:
            return self._host.__array_struct__
        self._needs_host("__array_struct__")
        return self._exposed().__array_struct__

    @property
    def __array_interface__(self) -> dict[str, Any]:
        self._needs_host("__array_interface__")
        return self._pinned().__array_interface__

    @property
    def ctypes(self) -> Any:
        if self.device != "cpu":
            raise AttributeError(f"an array on {self.device} has no ctypes")
        return self._pinned().ctypes

    @property
    def data(self) -> memoryview:
        return self.__array__().data

    def item(self, *args: Any) -> Any:
        """One element as a Python number."""
        return self._value().item(*args)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self._value().tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        """The elements' bytes."""
        return self._laid_out().tobytes(order)

    def tofile(self, *args: Any, **kwargs: Any) -> None:
        """Write the elements to a file, as NumPy's `tofile` does."""
        self._value().tofile(*args, **kwargs)

    def _laid_out(self) -> Host:
        """The values in their own order, which a download from a GPU does not keep."""
        host = np.asarray(self._value())
        return np.asfortranarray(host) if self.flags.fnc else host

    def is_integer(self) -> bool:
        """Whether a scalar is a whole number."""
        return bool(self._peek().is_integer())

    def __hash__(self) -> int:
        if not self._is_value:
            raise TypeError("unhashable type: 'fuse.Array'")
        return hash(self._peek())

    def __bool__(self) -> bool:
        return bool(self._peek())

    def __int__(self) -> int:
        return int(self._peek())

    def __float__(self) -> float:
        return float(self._value())

    def __complex__(self) -> complex:
        return complex(self._value())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return int(self._peek())

    def __trunc__(self) -> int:
        return int(self)

    def __bytes__(self) -> bytes:
        return bytes(self._value())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._peek()) if ndigits is None else self.round(ndigits)

    def __str__(self) -> str:
        return str(self._peek())

    def __format__(self, spec: str) -> str:
        return format(self._peek(), spec)

    def __repr__(self) -> str:
        if redirection.is_active():  # an unchanged program prints what it did
            return repr(self._peek())
        place = "" if self.device == "cpu" else f", device={self.device!r}"
        return f"A{repr(values_of(self))[1:-1]}{place})"

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        if redirection.is_active():
            return None
        return import_module("fuse.symbolic.formulas").display(self)  # it loads SymPy

    def __reduce__(self) -> Any:
        return import_module("fuse.pickling").reduced(self)

    def _items(self) -> Iterator[Any]:
        shape = self.shape
        if not shape:
            raise TypeError("iteration over a 0-d array")
        if self._cell is None and len(shape) == 1 and current().at_once:
            return iter(self._host)  # type: ignore[no-any-return]
        evaluate(self)
        return map(self.__getitem__, range(shape[0]))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    # Views of each element.

    @property
    def real(self) -> Any:
        if self.dtype.kind != "c":
            return self
        if self._cell is None:
            return view_in(self, self._host.real)
        return self._through(Lens(REAL, real_of(self.dtype)))

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Any:
        if self._cell is None:
            part = self._host.imag  # which for a real array is new
            return self._wrapping(part) if part.base is None else view_in(self, part)
        if self.dtype.kind == "c":
            return self._through(Lens(IMAG, real_of(self.dtype)))
        zeros = self.copy("K")
        zeros[...] = 0
        zeros.flags.writeable = False
        return zeros

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self.imag[...] = value

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        """The same memory, read as another type. If fuse lacks that, it is a NumPy array."""
        if inspect.isclass(dtype) and issubclass(dtype, np.ndarray | Array):
            dtype, type = None, dtype
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        if type not in (None, Array) or not supported(dtype):
            return self.__array__().view(dtype, np.ndarray if type in (None, Array) else type)
        if self._cell is None:
            return self._part(self._host.view(dtype))
        if dtype == self.dtype:
            return self._view(self._layout())
        if dtype.itemsize == self.itemsize and not {dtype.kind, self.dtype.kind} & {"b", "c"}:
            self._check_untraced()
            return self._through(Lens(BITCAST, dtype))
        if self.device == "cpu":
            return self._part(self._on_host().view(dtype))
        return self._sharing(self._on_device().view(dtype), self._device)

    def _part(self, host: Host) -> Any:
        part = self._wrapping(host)
        if isinstance(part, Array) and part._cell is None:
            part._parent = self if self._parent is None else self._parent
        return part

    def _through(self, lens: Lens) -> Any:
        view = self._view(self._layout(), lens=lens)
        return self._new(view._read()) if self._is_value else view

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version not in (None, "2021.12", "2022.12", "2023.12", "2024.12"):
            raise ValueError(f"fuse follows the Array API up to 2024.12, not {api_version!r}")
        if STRICT_ARRAY_API:
            return import_module("fuse.interop.array_api").NAMESPACE
        return sys.modules["fuse"]


streamline(Array)
give_buffer_protocol(Array)


def can_hold(value: Any) -> bool:
    """Whether `value` is a plain NumPy array or scalar of a type that kernels support."""
    if type(value) is not np.ndarray and not isinstance(value, np.generic):
        return False
    return value.dtype in HELD or supported(value.dtype) is not None
