"""The parts of ndarray that are about layout: `flags`, `flat`, and changing a shape in place."""

import gc
from collections.abc import Iterator
from typing import Any

import numpy as np

import fuse
from fuse.base.layout import Shape, is_contiguous, permute, whole
from fuse.base.nesting import mapped
from fuse.frontend.fallback import fallback
from fuse.ir.graph import LOCK, Node
from fuse.recording import recorder
from fuse.recording.handle import Handle, Link, independent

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
        return bool(array.itemsize == array._linked().base.itemsize or array.size == 1)

    @property
    def forc(self) -> bool:
        return self.c_contiguous or self.f_contiguous

    @property
    def fnc(self) -> bool:
        return self.f_contiguous and not self.c_contiguous

    @property
    def owndata(self) -> bool:
        return not isinstance(self._array._link, Link)

    @property
    def writeable(self) -> bool:
        return bool(self._array._linked().writeable)

    @writeable.setter
    def writeable(self, value: bool) -> None:
        array = self._array
        if bool(value) == self.writeable:
            return
        if value and type(array._source()) is not Node:
            raise ValueError("cannot make shared, read-only memory writeable: copy the array")
        with LOCK:
            if not isinstance(array._link, Link):
                _hand_over(array)
            array._link = array._link._replace(writeable=bool(value))

    def __getitem__(self, key: str) -> bool:
        return bool(getattr(self, _LETTERS.get(key, "aligned" if key == "A" else key.lower())))

    def __setitem__(self, key: str, value: bool) -> None:
        setattr(self, _LETTERS.get(key, key.lower()), value)

    def __repr__(self) -> str:
        names = (*_LETTERS.values(), "aligned", "writebackifcopy")
        return "".join(f"  {name.upper()} : {self[name]}\n" for name in names)


def _views_of(base: Handle) -> list[Any]:
    """A search of the heap, so that making a view need not keep a list for these rare uses."""
    links = [link for link in gc.get_referrers(base) if type(link) is Link]
    return [view for view in gc.get_referrers(*links) if isinstance(view, Handle)] if links else []


def _hand_over(array: Handle) -> None:
    """Make an array, and its views, views of a new base."""
    base = array._new(array._node, array._link)
    for view in _views_of(array):
        view._link = view._link._replace(base=base)
    array._link, array._node = Link(base, whole(base.shape)), None


def set_shape(array: Any, shape: Any) -> None:
    shape = fuse.views.filled_in(shape, array.size)
    with LOCK:
        if not shape and not isinstance(array._link, Link):
            _hand_over(array)
        link = array._link
        if isinstance(link, Link):
            view = array._reshaped(shape)
            if view is None:
                raise AttributeError(
                    "Incompatible shape for in-place modification. Use `.reshape()` to make a "
                    "copy with the desired shape."
                )
            array._link = link._replace(view=view)
        elif link is None:  # views count in C order, so they are not affected
            array._node = independent(recorder.reshape(array._node, shape))
        else:
            array._link = link.part(whole(shape))


def resize(array: Any, shape: Shape) -> None:
    resized = fuse.zeros(shape, array.dtype, device=array.device)
    if resized.size == array.size:
        set_shape(array, shape)
        return
    if array._link is not None or _views_of(array):
        raise ValueError("cannot resize an array that is a view or has one: use fuse.resize")
    kept = min(resized.size, array.size)
    resized.reshape(-1)[:kept] = array.reshape(-1)[:kept]
    array._node, array._link = resized._node, resized._link


def nditer(op: Any, flags: Any = None, op_flags: Any = None, *args: Any, **kwargs: Any) -> Any:
    """NumPy's iterator. If it may write, it works in the arrays' own memory, on the CPU."""
    if "write" in str(op_flags):
        op = mapped(lambda array: array._on_host(), op, Handle)
    return np.nditer(op, flags, op_flags, *args, **kwargs)


class Flat:
    """The elements in C order, to iterate over, index or assign."""

    def __init__(self, array: Any) -> None:
        self.base, self.index = array, 0

    def __len__(self) -> int:
        return int(self.base.size)

    @property
    def coords(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(self.index, self.base.shape)))

    def __iter__(self) -> Iterator[Any]:
        fuse.evaluate(self.base)
        return self

    def __next__(self) -> Any:
        if self.index >= len(self):
            raise StopIteration
        element = self.base[self.coords]
        self.index += 1
        return element

    def copy(self) -> Any:
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.base.ravel(), dtype, copy=copy)

    def __getitem__(self, key: Any) -> Any:
        picked = self.base.reshape(-1)[key]
        return picked.copy() if picked.shape else picked

    def __setitem__(self, key: Any, value: Any) -> None:
        line = self.base.reshape(-1)
        if np.ndim(value):  # values repeat, instead of broadcasting
            value, shape = fuse.asarray(value, line.dtype, device=line.device), line[key].shape
            if not value.size:
                return
            value = value if value.shape == shape else fallback(np.resize, value, shape)
        line[key] = value
        if line._linked().base is not self.base._linked().base:
            self.base[...] = line.reshape(self.base.shape)
