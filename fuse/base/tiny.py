"""The commonest work on tiny NumPy arrays, without NumPy's dispatch, which is most of its time.

Each function gives just what NumPy would, or else None, and then NumPy is asked. Only compiled code
gains by them, so they are in tiny.pxd, and here they always decline.
"""

from typing import Any


def arithmetic(sign: int, x: Any, y: Any) -> Any:
    """`x + y`, or -, * or /, for float64 arrays of one shape and numbers. `sign` is its `ord`."""


def updated(sign: int, x: Any, y: Any) -> Any:
    """The same for `x += y`."""


def outer(x: Any, y: Any) -> Any:
    """`numpy.outer(x, y)`, for float64 arrays."""


def element(host: Any, key: Any) -> Any:
    """`host[key]`, for a key of one Python integer for each axis."""


def vector(items: Any) -> Any:
    """`numpy.array(items)`, for a list of floats."""


def connect(capsule: Any) -> None:
    """Each module that uses the others first gives this NumPy's table of C functions."""
