"""The parts of ndarray that are about layout: `flags`, `flat`, and changing a shape in place."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fuse.base.layout import filled_in, is_contiguous, permute
from fuse.ir.graph import LOCK
from fuse.recording.evaluation import evaluate
from fuse.recording.handle import Handle
from fuse.recording.operators import check_writeable

_LETTERS = {"C": "c_contiguous", "F": "f_contiguous", "O": "owndata", "W": "writeable"}


class Flags:
    """NumPy's flags. Only `writeable` can be set."""

    __slots__ = ("_array",)
    aligned, writebackifcopy = True, False

    def __init__(self, array: Any) -> None:
        self._array = array

    @property
    def c_contiguous(self) -> bool:
        return not self._array.size or (is_contiguous(self._array._layout()) and self._dense())

    @property
    def f_contiguous(self) -> bool:
        backwards = permute(self._array._layout(), range(self._array.ndim)[::-1])
        return not self._array.size or (is_contiguous(backwards) and self._dense())

    contiguous, fortran = c_contiguous, f_contiguous

    def _dense(self) -> bool:
        array = self._array
        return bool(array.itemsize == array._cell.dtype.itemsize or array.size == 1)

    @property
    def forc(self) -> bool:
        return self.c_contiguous or self.f_contiguous

    @property
    def fnc(self) -> bool:
        return self.f_contiguous and not self.c_contiguous

    @property
    def owndata(self) -> bool:
        return self._array._parent is None

    @property
    def writeable(self) -> bool:
        return bool(self._array._linked().writeable)

    @writeable.setter
    def writeable(self, value: bool) -> None:
        array = self._array
        if bool(value) == self.writeable:
            return
        base, stored = array._parent, array._cell.stored
        foreign = stored is not None and isinstance(owner := stored.buffer.owner, np.ndarray)
        if value and (
            (foreign and not owner.flags.writeable)
            or (base is not None and not base.flags.writeable)
        ):
            raise ValueError("cannot set WRITEABLE flag to True of this array")
        with LOCK:
            array._link, array._host = array._linked()._replace(writeable=bool(value)), None

    def __getitem__(self, key: str) -> bool:
        return bool(getattr(self, _LETTERS.get(key, "aligned" if key == "A" else key.lower())))

    def __setitem__(self, key: str, value: bool) -> None:
        setattr(self, _LETTERS.get(key, key.lower()), value)

    def __repr__(self) -> str:
        names = (*_LETTERS.values(), "aligned", "writebackifcopy")
        return "".join(f"  {name.upper()} : {self[name]}\n" for name in names)


def set_shape(array: Any, shape: Any) -> None:
    if array._cell is None:
        array._host.shape, array._entry = shape, None
        return
    with LOCK:
        view = array._reshaped(filled_in(shape, array.size))
        if view is None:
            raise AttributeError(
                "Incompatible shape for in-place modification. Use `.reshape()` to make a "
                "copy with the desired shape."
            )
        array._link, array._host = array._linked()._replace(view=view), None


def _compared(compare: Callable[[Any, Any], Any]) -> Any:
    return lambda self, other: compare(self.ravel(), other)


class Flat:
    """The elements in C order, to iterate over, index or assign."""

    __class__ = np.flatiter  # type: ignore[assignment]  # for `isinstance`, as in `Array`

    def __init__(self, array: Any) -> None:
        self.base, self.index = array, 0

    def __len__(self) -> int:
        return int(self.base.size)

    @property
    def coords(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(self.index, self.base.shape)))

    def __iter__(self) -> Iterator[Any]:
        evaluate(self.base)
        return self

    def __next__(self) -> Any:
        if self.index >= len(self):
            raise StopIteration
        element = self.base[self.coords]
        self.index += 1
        return element

    def copy(self) -> Any:
        return self.base.flatten()

    def ravel(self) -> Any:
        return self.base.ravel()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.ravel(), dtype, copy=copy)

    __eq__, __ne__ = _compared(operator.eq), _compared(operator.ne)
    __lt__, __le__ = _compared(operator.lt), _compared(operator.le)
    __gt__, __ge__ = _compared(operator.gt), _compared(operator.ge)

    def __getitem__(self, key: Any) -> Any:
        picked = self.base.reshape(-1)[key]
        return picked.copy() if picked.shape else picked

    def __setitem__(self, key: Any, value: Any) -> None:
        check_writeable(self.base)
        with LOCK:  # it may read and write back all of the array
            line = self.base.reshape(-1)
            if np.ndim(value):  # values repeat, instead of broadcasting
                shape = line[key].shape
                if not np.size(value):
                    return
                value = value if np.shape(value) == shape else np.resize(value, shape)
            line[key] = value
            if not np.may_share_memory(line, self.base):
                self.base[...] = line.reshape(self.base.shape)


class FlatInMemory(Flat):
    """The same through NumPy's own iterator, which is far quicker for single elements."""

    def __init__(self, array: Any) -> None:
        self.base, self.inner = array, array._exposed().flat

    @property
    def index(self) -> int:  # type: ignore[override]
        return int(self.inner.index)

    def __iter__(self) -> Iterator[Any]:
        return self.inner  # type: ignore[no-any-return]

    def __next__(self) -> Any:
        return next(self.inner)

    def __getitem__(self, key: Any) -> Any:
        picked = self.inner[_on_host(key)]
        return self.base._adopted(picked) if isinstance(picked, np.ndarray) else picked

    def __setitem__(self, key: Any, value: Any) -> None:
        self.base._note_write()
        self.inner[_on_host(key)] = value


def _on_host(key: Any) -> Any:
    return np.asarray(key) if isinstance(key, Handle) else key
