"""Fields of a NumPy array, and a shape's size. Compiled code has them from fields.pxd instead."""

from math import prod as prod  # of a shape, which cannot overflow
from operator import attrgetter
from typing import Any

size_of, dtype_of, base_of = attrgetter("size"), attrgetter("dtype"), attrgetter("base")
rank_of = attrgetter("ndim")


def extent_of(host: Any, axis: int) -> int:
    """1 for an axis that `host` does not have."""
    return host.shape[axis] if axis < host.ndim else 1


def address_of(host: Any) -> int:
    return host.ctypes.data  # type: ignore[no-any-return]
