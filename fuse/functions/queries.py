"""Questions about arrays and types that need no values, so nothing is evaluated."""

from typing import Any

import numpy as np

from fuse.base.elements import float_info
from fuse.base.layout import MAX_RANK
from fuse.base.nesting import mapped
from fuse.base.placement import devices
from fuse.base.settings import current
from fuse.frontend.arrays import Array
from fuse.frontend.exchange import described

__all__ = [
    "can_cast",
    "finfo",
    "iinfo",
    "iscomplexobj",
    "isrealobj",
    "isscalar",
    "may_share_memory",
    "ndim",
    "result_type",
    "shape",
    "shares_memory",
    "size",
]

_ANYWHERE = 1 << 12


def _blank(value: Any) -> Any:
    """`value`, with each array as a NumPy array of its shape and type, whatever its values."""
    if type(value) is Array and value._host is not None:
        return value._host
    return mapped(lambda a: np.broadcast_to(a.dtype.type(0), a.shape), value, Array)


def _type_of(value: Any) -> Any:
    return value.dtype if isinstance(value, Array | np.ndarray) else value


def shape(a: Any) -> tuple[int, ...]:
    """The extent of each axis."""
    return a.shape if isinstance(a, Array) else np.shape(_blank(a))


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Any, axis: Any = None) -> int:
    """The number of elements, in all or along `axis`."""
    return np.size(_blank(a), axis)


def result_type(*arrays_and_dtypes: Any) -> Any:
    """The type that NumPy's promotion gives."""
    return np.result_type(*map(_type_of, arrays_and_dtypes))


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Whether the rule `casting` allows a cast."""
    return np.can_cast(_type_of(from_), to, casting)


def finfo(dtype: Any, /) -> Any:
    """The limits of a floating-point type, or of an array's."""
    return float_info(_type_of(dtype))


def iinfo(dtype: Any, /) -> Any:
    """The limits of an integer type, or of an array's."""
    return np.iinfo(_type_of(dtype))


def iscomplexobj(x: Any) -> bool:
    """Whether the type is complex."""
    return np.iscomplexobj(_blank(x))


def isrealobj(x: Any) -> bool:
    """Whether the type is not complex."""
    return not iscomplexobj(x)


def isscalar(element: Any) -> bool:
    """Whether this is a number, or a result that NumPy would have given as one."""
    return element._is_value if isinstance(element, Array) else np.isscalar(element)


def _addresses(a: Any, b: Any) -> Any:
    """NumPy arrays that overlap as `a` and `b` do, and must not be read; None if they cannot."""
    cells: list[Any] = [x._cell if isinstance(x, Array) else None for x in (a, b)]
    if cells[0] is cells[1] is not None:
        return described(a, _ANYWHERE), described(b, _ANYWHERE)
    if any(cell is not None and not cell.is_fixed() for cell in cells):
        return None
    return [
        described(x, cell.stored.pointer) if cell else x._host if isinstance(x, Array) else x
        for x, cell in zip((a, b), cells)
    ]


def shares_memory(a: Any, b: Any, /, max_work: Any = -1) -> bool:
    """Whether a write to one array can change the other."""
    pair = _addresses(a, b)
    return pair is not None and np.shares_memory(pair[0], pair[1], max_work)


def may_share_memory(a: Any, b: Any, /, max_work: Any = 0) -> bool:
    """Whether the two arrays span overlapping parts of one base."""
    pair = _addresses(a, b)
    return pair is not None and np.may_share_memory(pair[0], pair[1], max_work)


def nditer(op: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy's iterator. On the CPU it works in the arrays' own memory."""
    writes = "write" in str((args, kwargs.get("op_flags")))
    op = mapped(Array._on_host if writes else Array.__array__, op, Array)
    return np.nditer(op, *args, **kwargs)


class NamespaceInfo:
    """The inspection API of the Array API standard."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> str:
        return current().target().name

    def devices(self) -> list[str]:
        return devices()

    def default_dtypes(self, *, device: str | None = None) -> dict[str, Any]:
        current().target(device)
        return dict(np.__array_namespace_info__().default_dtypes())

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, Any]:
        current().target(device)
        return dict(np.__array_namespace_info__().dtypes(kind=kind))
