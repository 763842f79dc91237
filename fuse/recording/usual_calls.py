# cython: annotation_typing=False, auto_pickle=False
"""Short cuts for recording the usual call of the commonest functions, at the cost of an operator.

Each takes the arguments and keyword arguments, and gives the node that the function's full form
in `functions/` would record. For any other call it gives None, and the full form answers.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from fuse.base.boxes import replaced
from fuse.base.callers import user_line
from fuse.base.elements import BOOL, FLOAT32, FLOAT64, USUAL_NAMES, DType, checked
from fuse.base.layout import MAX_RANK, MAX_SIZE, Shape, index, whole
from fuse.base.primitives import CONCATENATE, COPY, REDUCE, ROLL, VIEW, WHERE, Along, Reducer
from fuse.base.settings import UNFUSED, Scope, current
from fuse.base.strictness import errors_are_watched
from fuse.engine.costs import CACHE_BYTES
from fuse.ir.graph import Node, new_node, view_of
from fuse.recording.handle import Handle
from fuse.recording.operators import has_fewer
from fuse.recording.recorder import cast

Shortcut = Callable[[tuple[Any, ...], dict[str, Any]], Node | None]

FEW_PIECES = 4  # of a stack, which its full form would fuse too
_DTYPES = {id(name): checked(name) for name in USUAL_NAMES}


def _large(value: Any, scope: Scope) -> Node | None:
    """The node of a large array in C order that has one."""
    if not isinstance(value, Handle) or scope.flags & UNFUSED:
        return None
    array: Handle = value
    cell = array._cell
    if cell is None or not array._is_whole() or has_fewer(cell.shape, max(scope.at_once, 2)):
        return None
    return None if cell.is_in_reach() else array._read()


def _axis(node: Node, axis: Any) -> int:
    """Counted from the front; -1 if it is no axis of several elements."""
    rank = len(node.shape)
    if type(axis) is not int or not -rank <= axis < rank or node.shape[axis] < 2:
        return -1
    return axis + rank if axis < 0 else axis


def roll(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Node | None:
    scope: Scope = current()
    if len(args) < 2 or len(args) + len(kwargs) != 3 or type(args[1]) is not int:
        return None
    node = _large(args[0], scope)
    if node is None or (axis := _axis(node, kwargs.get("axis") if kwargs else args[2])) < 0:
        return None
    shifts = [0] * len(node.shape)
    shifts[axis] = args[1] % node.shape[axis]
    if not shifts[axis]:
        return None
    return new_node(ROLL, (node,), node.shape, node.dtype, node.device, tuple(shifts), scope.flags)


def rolled(a: Any, shift: Any, axis: Any = None) -> Any:
    """`numpy.roll`, whose own Python takes as long as copying 10,000 elements."""
    along = 0 if axis is None and type(a) is np.ndarray and a.ndim == 1 else axis
    is_usual = type(a) is np.ndarray and type(shift) is int and type(along) is int
    if not (is_usual and a.size and -a.ndim <= along < a.ndim):
        return np.roll(a, shift, axis)
    result, extent, before = np.empty_like(a), a.shape[along], (slice(None),) * (along % a.ndim)
    cut = shift % extent
    result[(*before, slice(cut, None))] = a[(*before, slice(extent - cut))]
    result[(*before, slice(cut))] = a[(*before, slice(extent - cut, None))]
    return result


def filled(value: int) -> Shortcut:
    """For `zeros` or `ones` on the CPU."""

    def create(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Node | None:
        scope: Scope = current()
        if not (scope.on_cpu and args) or len(args) + len(kwargs) > 2:
            return None
        name = kwargs.get("dtype") if kwargs else args[1] if len(args) == 2 else float
        dtype, shape = _DTYPES.get(id(name)), args[0] if type(args[0]) is tuple else args[:1]
        for extent in shape:
            if type(extent) is not int or extent < 1:
                return None
        if dtype is None or len(shape) > MAX_RANK or not scope.at_once <= prod(shape) <= MAX_SIZE:
            return None
        return _constant(value, shape, dtype, scope) if shape else None

    return create


def filled_like(value: int) -> Shortcut:
    def create(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Node | None:
        scope: Scope = current()
        if kwargs or len(args) != 1 or not (scope.on_cpu and isinstance(args[0], Handle)):
            return None
        array: Handle = args[0]
        cell = array._cell
        if cell is None or cell.device.name != "cpu" or not array._is_whole():
            return None
        is_small = has_fewer(cell.shape, max(scope.at_once, 2))
        return None if is_small else _constant(value, cell.shape, cell.dtype, scope)

    return create


def _constant(value: int, shape: Shape, dtype: DType, scope: Scope) -> Node:
    return new_node(COPY, (dtype.type(value),), shape, dtype, scope.target(), None, scope.flags)


def copy(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Node | None:
    return _large(args[0], current()) if len(args) == 1 and not kwargs else None


def astype(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Node | None:
    dtype = _DTYPES.get(id(args[1])) if len(args) == 2 and not kwargs else None
    node = None if dtype is None or errors_are_watched() else _large(args[0], current())
    return None if node is None or dtype is None or node.dtype.kind == "c" else cast(node, dtype)


def stack(pieces: Any) -> Node | None:
    """`array(pieces)`, for a few large arrays of one shape and type on the CPU."""
    scope: Scope = current()
    if not (1 < len(pieces) <= FEW_PIECES and scope.quick and scope.on_cpu):
        return None
    for piece in pieces:
        if not isinstance(piece, Handle) or piece._is_shared() or scope.flags & UNFUSED:
            return None
        if piece.shape != pieces[0].shape or piece.dtype is not pieces[0].dtype:
            return None
        if piece._cell.device.name != "cpu" or has_fewer(piece.shape, max(scope.at_once, 2)):  # type: ignore[union-attr]
            return None
    first = pieces[0]
    view = index(whole(first.shape), (None,))
    args = tuple([view_of(piece._read(), view) for piece in pieces])
    shape = (len(pieces), *first.shape)
    node = new_node(CONCATENATE, args, shape, first.dtype, args[0].device, 0, scope.flags)
    node.line = user_line()
    return node


def where(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Node | None:
    scope: Scope = current()
    mask = _large(args[0], scope) if len(args) == 3 and not kwargs else None
    if mask is None or mask.dtype is not BOOL or errors_are_watched():
        return None
    x, y = _large(args[1], scope), _large(args[2], scope)
    like = y if x is None else x
    if like is None:
        return None
    first, second = _beside(x, args[1], like, mask), _beside(y, args[2], like, mask)
    if first is None or second is None:
        return None
    operands = mask, first, second
    return new_node(WHERE, operands, mask.shape, like.dtype, mask.device, None, scope.flags)


def _beside(node: Node | None, given: Any, like: Node, mask: Node) -> Any:
    """A choice of `where` that needs no cast or broadcast, as a node or a scalar."""
    if node is not None:
        fits = node.dtype is like.dtype and node.shape == mask.shape and node.device is mask.device
        return node if fits else None
    is_number = type(given) is float or (type(given) is int and 0 <= given < 128)
    return like.dtype.type(given) if is_number and _is_float(like) else None


def _is_float(node: Node) -> bool:
    return node.dtype is FLOAT64 or node.dtype is FLOAT32


def along(reducer: Reducer) -> Shortcut:
    """For a reduction of floats along one axis of several."""

    def reduce(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Node | None:
        return _reduced(reducer, args, kwargs)

    return reduce


def _reduced(reducer: Reducer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Node | None:
    scope: Scope = current()
    keepdims = kwargs.get("keepdims", False)
    if not args or len(args) + len(kwargs) - ("keepdims" in kwargs) != 2:
        return None
    node = _large(args[0], scope)
    if node is None or len(node.shape) < 2 or not _is_float(node) or type(keepdims) is not bool:
        return None
    axis = _axis(node, args[1] if len(args) == 2 else kwargs.get("axis"))
    if axis < 0 or errors_are_watched() or (not node.args and node.nbytes < CACHE_BYTES // 2):
        return None
    shape, data = replaced(node.shape, axis, 1), Along(reducer, (axis,))
    total = new_node(REDUCE, (node,), shape, node.dtype, node.device, data, scope.flags)
    total.line = user_line()
    if keepdims:
        return total
    shape = shape[:axis] + shape[axis + 1 :]
    return new_node(VIEW, (total,), shape, node.dtype, node.device, whole(shape), 0)
