"""Telling whether a value is still what it was, where capture does not look at its parts."""

import io
import pickle
from contextlib import suppress
from enum import Enum
from typing import Any

import numpy as np

NUMBERS = frozenset([int, float, complex, *[np.dtype(letter).type for letter in "bhilqBHILQefdFD"]])
_PLAIN = NUMBERS | {bool, np.bool_, str, bytes, range, type(None), type(...)}


def is_plain(value: Any) -> bool:
    """Whether `value` cannot change, and holds nothing that can."""
    kind = type(value)
    if kind in _PLAIN:
        return True
    if kind is slice:
        return all(map(is_plain, (value.start, value.stop, value.step)))
    return issubclass(kind, np.dtype | Enum | np.generic) and kind is not np.void


def same(a: Any, b: Any) -> bool:
    """For plain values. Unlike `==`, this tells 1 from 1.0 and 0.0 from -0.0, and matches NaNs."""
    if type(a) is not type(b):
        return False
    if isinstance(a, float | complex | np.generic):
        return np.array(a).tobytes() == np.array(b).tobytes()
    return bool(a == b)


def fingerprint(value: Any) -> Any:
    """Something that is equal for equal contents; None if the object does not show them."""
    try:
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return value.shape, value.strides, value.dtype, value.tobytes()
        if isinstance(value, memoryview):
            return value.format, value.shape, value.tobytes()
        return pickle.dumps(value)
    except Exception:  # a library's `__reduce__` may raise anything
        return None


def holds(value: Any, kind: type) -> bool:
    """Whether pickling `value` would come upon an object of some type."""
    found = []

    class Search(pickle.Pickler):
        def persistent_id(self, each: Any) -> int | None:
            if type(each) is kind:
                found.append(each)
            return 0 if found or type(each) is np.ndarray else None

    with suppress(Exception):
        Search(io.BytesIO()).dump(value)
    return bool(found)
