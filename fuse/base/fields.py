"""Fields of a NumPy array. Compiled code reads them from its C struct instead: see fields.pxd."""

from operator import attrgetter
from typing import Any

size_of, dtype_of, base_of = attrgetter("size"), attrgetter("dtype"), attrgetter("base")
rank_of = attrgetter("ndim")


def extent_of(host: Any, axis: int) -> int:
    """1 for an axis that `host` does not have."""
    return host.shape[axis] if axis < host.ndim else 1


def address_of(host: Any) -> int:
    return host.ctypes.data  # type: ignore[no-any-return]
