"""The element types that kernels compute in."""

import sys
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

# The floats of ml_dtypes, which have the same names in the prelude. Each joins NARROW and C_NAMES
# when it is first seen, so that fuse need not import that package.
NARROW_NAMES = (
    *("bfloat16", "float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn", "float8_e3m4", "float8_e4m3"),
    *("float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
    "float8_e8m0fnu",
)
NARROW: set[DType] = set()

# The usual ways to name a type. Short cuts know them by identity, since a dtype with metadata
# equals a plain one.
USUAL_CODES = "?bBhHiIlLfdFD"
USUAL_NAMES: list[Any] = [bool, int, float, complex, *map(np.dtype, USUAL_CODES)]
USUAL_NAMES += [np.dtype(code).type for code in USUAL_CODES]

_CANONICAL = {dtype: dtype for dtype in C_NAMES}
_CURES = {
    "O": "convert the objects to numbers first",
    "U": "convert the text to numbers first",
    "S": "convert the text to numbers first",
    "M": "pass its ticks, as a.view('int64')",
    "m": "pass its ticks, as a.view('int64')",
    "V": "pass one field at a time",
}


def supported(dtype: DType) -> DType | None:
    """The canonical form of `dtype`, if kernels support it. They need this machine's byte order."""
    known = _CANONICAL.get(dtype)
    is_narrow = (
        known is None and dtype.type.__module__ == "ml_dtypes" and dtype.name in NARROW_NAMES
    )
    if is_narrow and dtype.isnative:
        NARROW.add(dtype)
        C_NAMES[dtype] = dtype.name
        known = _CANONICAL[dtype] = dtype
    return known


def checked(dtype: Any) -> DType:
    """The dtype that `dtype` names, which kernels must support."""
    dtype = np.dtype(dtype)
    known = supported(dtype)
    if known is None:
        kind = dtype.kind if dtype.isbuiltin != 2 else ""  # 2 marks another package's type
        cure = _CURES.get(kind, "convert it with astype first")
        raise TypeError(
            f"fuse arrays hold bools, integers, floats to float64 and complex numbers to "
            f"complex128, in this machine's byte order, not {dtype}: {cure}"
        )
    return known


def category(dtype: DType) -> str:
    """`dtype.kind`, but "f" for the narrow floats too, most of which NumPy calls void."""
    return "f" if dtype in NARROW else dtype.kind


def widened(dtype: DType) -> DType:
    """float32 for a float of fewer bits; any other type itself."""
    return FLOAT32 if dtype == FLOAT16 or dtype in NARROW else dtype


def float_info(dtype: Any) -> Any:
    """`np.finfo`, for the narrow floats too."""
    is_narrow = supported(np.dtype(dtype)) in NARROW
    return (sys.modules["ml_dtypes"] if is_narrow else np).finfo(dtype)


def real_of(dtype: DType) -> DType:
    """The type of a complex type's parts; any other type itself."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype
