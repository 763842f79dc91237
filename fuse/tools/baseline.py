"""Running code that was written for `fuse.numpy` on NumPy itself, to compare the two."""

import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from fuse import random
from fuse.base import redirection
from fuse.frontend.arrays import Array
from fuse.frontend.mirror import Namesake, Routed, original
from fuse.functions.ufuncs import Ufunc


def _numpys(value: Any) -> Any:
    """NumPy's own for one of the names of `fuse.numpy`. What only fuse has stays as it is."""
    if isinstance(value, ModuleType):
        return original(value) if value.__name__.startswith("fuse.numpy") else value
    return original(value) if type(value) in (Namesake, Routed, Ufunc) else value


@contextmanager
def real_numpy(*more: dict[str, Any]) -> Iterator[None]:
    """For the length of the block, the user's modules and `more` have NumPy for `fuse.numpy`."""
    modules = [vars(m) for m in list(sys.modules.values()) if type(m) is ModuleType]
    changes = [
        (names, name, value, theirs)
        for names in (*filter(redirection.is_users_module, modules), *more)
        for name, value in list(names.items())
        if "fuse.numpy" in sys.modules and (theirs := _numpys(value)) is not value
    ]
    for names, name, _, theirs in changes:
        names[name] = theirs
    try:
        with redirection.paused():
            yield
    finally:
        for names, name, value, theirs in changes:
            if names.get(name) is theirs:
                names[name] = value


class _Copier(pickle.Pickler):
    """Copies data, with NumPy's arrays and generators for fuse's. Code is shared, not copied."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.kept: list[Any] = []
        self.places: dict[int, tuple[int, Any]] = {}  # by id, with what keeps that id in use

    def persistent_id(self, value: Any) -> int | None:
        is_code = isinstance(value, type | ModuleType | FunctionType | Namesake | Routed | Ufunc)
        if not (is_code or type(value) in (Array, np.memmap)):
            return None
        if id(value) not in self.places:
            self.places[id(value)] = len(self.kept), value
            if is_code:
                self.kept.append(_numpys(value))
            elif type(value) is Array:
                self.kept.append(value._peek() if value._is_value else np.array(value._peek()))
            else:  # a mapped file that can only be read need not be read in
                self.kept.append(np.array(value) if value.flags.writeable else value)
        return self.places[id(value)][0]

    def reducer_override(self, value: Any) -> Any:
        is_ours = type(value) in (random.Generator, random.RandomState)
        return value._plain.__reduce__() if is_ours else NotImplemented


def numpy_copies(variables: dict[str, Any]) -> dict[str, Any]:
    """Deep copies that share with each other as the originals do, except that views part.

    What cannot be copied, such as an open file, is left out.
    """
    try:
        copier = _Copier(file := io.BytesIO())
        copier.dump(variables)
        file.seek(0)
        return _Reader(file, copier.kept).load()  # type: ignore[no-any-return]
    except Exception:  # any object's own pickling may raise anything
        if len(variables) == 1:
            return {}
    copied = {name: value for name, value in variables.items() if numpy_copies({name: value})}
    return numpy_copies(copied) if 0 < len(copied) < len(variables) else {}


class _Reader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, kept: list[Any]) -> None:
        super().__init__(file)
        self.kept = kept

    def persistent_load(self, place: int) -> Any:
        return self.kept[place]
