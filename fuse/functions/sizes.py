"""How many elements a call would go over, for the functions where no operand's size tells.

Each takes the arguments and keyword arguments. Bad ones may give any answer, as NumPy then raises.
"""

from collections.abc import Callable
from math import prod
from typing import Any

from fuse.base.layout import broadcast_shapes
from fuse.recording.operators import NUMBERS

_ERRORS = (TypeError, ValueError, IndexError, ZeroDivisionError, OverflowError)


def _shape(value: Any) -> tuple[int, ...]:
    shape = None if isinstance(value, type) else getattr(value, "shape", None)
    if shape is None and isinstance(value, list | tuple | range) and len(value):
        return (len(value), *_shape(value[0]))
    return shape or ()


def _argument(args: Any, kwargs: Any, position: int, name: str, default: Any = 0) -> Any:
    return args[position] if len(args) > position else kwargs.get(name, default)


def _count(shape: Any) -> int:
    try:
        return int(shape) if not hasattr(shape, "__len__") else prod(map(int, shape))
    except _ERRORS:
        return 0


def of_shape(position: int, name: str, default: int = 0) -> Callable[[Any, Any], int]:
    def size(args: Any, kwargs: Any) -> int:
        shape = args[position] if len(args) > position else kwargs.get(name, default)
        return shape if type(shape) is int else _count(shape)

    return size


def shape_of(args: Any, kwargs: Any) -> tuple[int, ...]:
    """Of a `zeros_like` and its kin."""
    given = kwargs.get("shape")
    return _shape(_argument(args, kwargs, 0, "a")) if given is None else (_count(given),)


def of_range(args: Any, kwargs: Any) -> int:
    start, stop = _argument(args, kwargs, 0, "start"), _argument(args, kwargs, 1, "stop")
    try:
        return int(
            abs((float(stop or 0) - float(start)) / float(_argument(args, kwargs, 2, "step") or 1))
        )
    except _ERRORS:
        return 1 << 62


def of_broadcast(args: Any, kwargs: Any) -> int:
    shapes = {_shape(value) for value in (*args, *kwargs.values()) if type(value) not in NUMBERS}
    try:
        return prod(shapes.pop() if len(shapes) == 1 else broadcast_shapes((), *shapes))
    except ValueError:
        return max(map(prod, shapes))


def of_outer(args: Any, kwargs: Any) -> int:
    return prod([prod(_shape(value)) for value in args])


def of_repeat(args: Any, kwargs: Any) -> int:
    counts = args[1] if len(args) > 1 else kwargs.get("reps", kwargs.get("repeats", 1))
    size = prod(_shape(args[0])) if args else 0
    return size if hasattr(counts, "shape") and counts.shape else size * _count(counts)


def of_take(args: Any, kwargs: Any) -> int:
    shape, count = (
        _shape(_argument(args, kwargs, 0, "a")),
        prod(_shape(_argument(args, kwargs, 1, "indices"))),
    )
    axis = _argument(args, kwargs, 2, "axis", None)
    try:
        return count if axis is None else count * prod(shape) // shape[axis]
    except _ERRORS:
        return 0


def of_product(args: Any, kwargs: Any) -> int:
    """The size of a matrix product's result, or more."""
    a, b = args[0].shape, args[1].shape
    return prod(a) * prod(b) // max(a[-1] ** 2, 1) if a and b else prod(a) * prod(b)
