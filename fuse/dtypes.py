"""The element types that kernels compute in."""

from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
Host: TypeAlias = np.ndarray[Any, Any]

BOOL, INT32, INT64 = np.dtype(np.bool_), np.dtype(np.int32), np.dtype(np.int64)
FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)

# Each type's name in the prelude.
C_NAMES: dict[DType, str] = {BOOL: "bool"} | {
    np.dtype(f"{kind}{size}"): f"{kind}{8 * size}"
    for kind, sizes in {"i": (1, 2, 4, 8), "u": (1, 2, 4, 8), "f": (2, 4, 8), "c": (8, 16)}.items()
    for size in sizes
}

_CANONICAL = {dtype: dtype for dtype in C_NAMES}
_CURES = {
    "O": "convert the objects to numbers first",
    "U": "convert the text to numbers first",
    "S": "convert the text to numbers first",
    "M": "pass its ticks, as a.view('int64')",
    "m": "pass its ticks, as a.view('int64')",
    "V": "pass one field at a time",
}


def checked(dtype: Any) -> DType:
    """The native-order dtype that `dtype` names, if kernels support it."""
    dtype = np.dtype(dtype)
    known = _CANONICAL.get(dtype if dtype.isnative else dtype.newbyteorder())
    if known is None:
        cure = _CURES.get(dtype.kind, "convert it with astype first")
        raise TypeError(
            f"fuse arrays hold bools, integers, floats to float64 and complex numbers to "
            f"complex128, not {dtype.name}: {cure}"
        )
    return known


def real_of(dtype: DType) -> DType:
    """The type of a complex type's parts; any other type itself."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype
