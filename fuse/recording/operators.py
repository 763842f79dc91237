# cython: annotation_typing=False, auto_pickle=False
"""Recording a ufunc or an operator, with a short route for the common case."""

from collections.abc import Callable
from operator import pow
from typing import Any

import numpy as np

from fuse.base.elements import C_NAMES, NARROW, DType
from fuse.base.layout import Shape, broadcast_shapes
from fuse.base.nesting import found
from fuse.base.ops import OPS
from fuse.base.orders import elementwise_order
from fuse.base.settings import Scope, current
from fuse.base.strictness import errors_are_watched
from fuse.base.varying import Varying
from fuse.ir.graph import LOCK, Node, new_node
from fuse.recording import recorder
from fuse.recording.cell import new_cell
from fuse.recording.handle import Handle, make
from fuse.recording.transfer import as_host, from_host

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython

if not cython.compiled:
    from fuse.direct.available import Loops

PYTHON_NUMBERS = (int, float, complex)
# The scalars that are operands as they are.
NUMBERS = frozenset(
    [*PYTHON_NUMBERS, bool, np.longlong, np.ulonglong]
    + [d.type for d in C_NAMES if d not in NARROW]
)


class Operator:
    """A ufunc of one result, as a function or as one of Python's operators."""

    __slots__ = ("call", "direct", "general", "loops", "op", "update", "update_generally")

    def __init__(self, name: str, call: Callable[..., Any], update: Any = None) -> None:
        self.op = OPS[name]
        self.call = call  # on NumPy's arrays
        self.update = update  # the same, in place
        # For some exponents, NumPy's `**` is another ufunc.
        self.direct = None if call is pow else Loops(self.op.ufunc)
        # For the types of operands that need no cast: the result's type, and each number's.
        self.loops: dict[Any, tuple[DType, Any, Any]] = {}
        # What takes any operands. A higher layer provides these.
        self.general: Any = None
        self.update_generally: Any = None


def operand_of(value: Any, limit: int) -> Any:
    """A node or number for `value`; None if it is unusual, or reading it would copy much."""
    if not isinstance(value, Handle):
        kind = type(value)
        return (np.bool_(value) if kind is bool else value) if kind in NUMBERS else None
    array: Handle = value
    cell = array._cell
    may_copy = (cell is None or cell.node is None) and array._is_shared()
    return None if may_copy and array.size >= limit > 0 else array._read()


def recorded(operator: Operator, a: Any, b: Any, unary: bool) -> Node | None:
    """The node for large or pending arrays and plain numbers; None for all other operands."""
    scope: Scope = current()
    limit = scope.at_once
    x = operand_of(a, limit)
    y = x if unary else operand_of(b, limit)
    if x is None or y is None or (not scope.lazy and errors_are_watched()):
        return None
    first: Node = x if type(x) is Node else y
    second: Node = y if type(y) is Node else x
    shape = first.shape
    if second.shape != shape:
        shape = broadcast_shapes(shape, second.shape)
    if not shape and first.device.name.startswith("cpu"):  # a GPU's scalars stay lazy
        return None
    if has_fewer(shape, limit) and _is_at_hand(a) and _is_at_hand(b):
        return None

    op = operator.op
    # A dtype equals its scalar type, so the last item tells a node from a number.
    left, right = first.dtype if x is first else type(x), second.dtype if y is second else type(y)
    kinds = left, right, (x is first) + 2 * (y is second)
    loop = operator.loops.get(kinds)
    if loop is None or second.device is not first.device:
        return _recorded_slowly(operator, kinds, (x,) if unary else (x, y))
    try:
        args = (
            (x,) if unary else (x if x is first else loop[1](x), y if y is second else loop[2](y))
        )
    except OverflowError:
        return recorder.apply(op, (x, y))
    return new_node(op, args, shape, loop[0], first.device, None, scope.flags)


def has_fewer(shape: Shape, limit: int) -> bool:
    size = 1
    for extent in shape:
        size *= extent  # no array has more than 2**62 elements, even apart from an extent of 0
    return size < limit


def _is_at_hand(value: Any) -> bool:
    if not isinstance(value, Handle):
        return True
    array: Handle = value
    return array._memory() is not None


def _recorded_slowly(operator: Operator, kinds: Any, args: tuple[Any, ...]) -> Node:
    node = recorder.apply(operator.op, args)
    # What is recorded for a power depends on the exponent.
    uncast = all(
        [given is taken or type(given) is not Node for given, taken in zip(args, node.args)]
    )
    if uncast and node.op is operator.op and node.op.name != "power":
        operator.loops[kinds] = node.dtype, node.args[0].dtype.type, node.args[-1].dtype.type
    return node


def result_of(cls: Any, node: Node, a: Any, b: Any) -> Any:
    """The array for an elementwise `node`, in the memory order of the operands `a` and `b`."""
    if len(node.shape) > 1 and (has_order(a) or has_order(b)):
        arrays = [each for each in (a, b) if isinstance(each, Handle)]
        return cls._array(node, elementwise_order(*[(x.shape, x._strides()) for x in arrays]))
    return make(cls, None, new_cell(node), None)


def has_order(value: Any) -> bool:
    if not isinstance(value, Handle):
        return False
    array: Handle = value
    return array._order() is not None


def stacked(value: Any) -> Any:
    """A list or tuple with arrays in it as one array, so that they keep their gradients."""
    inside = found(value, Handle) if isinstance(value, list | tuple) else None
    return inside[0]._stacked(value) if inside else value


def operands(*values: Any, beside: tuple[Any, ...] = ()) -> list[recorder.Operand]:
    """Users' values as operands. Host data is copied to the device of the arrays among them."""
    values = tuple(map(stacked, values))
    device = next((value._device for value in values + beside if isinstance(value, Handle)), None)
    result = [_operand(value, device) for value in values]
    if not any([type(operand) is Node for operand in result]):
        # An operation needs a node, to know its device.
        first = result[0]
        if isinstance(first, Varying):
            return [first.node(recorder.common_type(first.example, *result[1:])), *result[1:]]
        dtype = recorder.common_type(*result) if type(first) in PYTHON_NUMBERS else first.dtype
        result[0] = recorder.full(dtype.type(first), (), device or current().target())
        recorder.inner(result[0])
    return result


def _operand(value: Any, device: Any) -> recorder.Operand:
    if type(value) in PYTHON_NUMBERS:
        return value
    if isinstance(value, Handle):
        return value._read()
    if isinstance(value, Varying):
        return value if type(value.example) in PYTHON_NUMBERS else value.node()
    host = as_host(value)
    return from_host(host, device or current().target()) if host.ndim else host[()]


def store(out: Handle, node: Node, name: str, casting: Any, mask: Node | None = None) -> None:
    """Write an operation's result to `out`, by the rules of a ufunc."""
    shape, dtype, cell = out.shape, out.dtype, out._cell
    if mask is None and node.dtype is dtype and node.shape == shape:
        out._note_write()
        is_usual = cell is not None and cell.device is node.device and out._is_whole()
        return None if is_usual and cell.replace(node) else out._write(node)  # type: ignore[union-attr]
    if node.dtype != dtype:
        if not np.can_cast(node.dtype, dtype, casting):
            check_writeable(out)
            _refuse_cast(name, node.dtype, dtype, casting)
        node = recorder.cast(recorder.inner(node), dtype)
    with LOCK:  # with a mask, the other elements are read and written back
        if mask:
            node = recorder.where(mask, recorder.inner(node), out._read())
        if node.shape != shape and broadcast_shapes(shape, node.shape) != shape:
            raise ValueError(
                f"non-broadcastable output operand with shape {shape} doesn't match the broadcast "
                f"shape {broadcast_shapes(shape, node.shape)}"
            )
        out._write(node)
    return None


def check_writeable(array: Handle) -> None:
    """NumPy refuses a read-only array before it looks at the index or the value."""
    if not (array._host.flags.writeable if array._cell is None else array._linked()[2]):
        raise ValueError("assignment destination is read-only")


def _refuse_cast(name: str, source: DType, target: DType, casting: Any) -> None:
    if name in OPS and (ufunc := OPS[name].ufunc).__name__ == name:  # its error's type is private
        ufunc(*[np.empty(0, source)] * ufunc.nin, out=np.empty(0, target), casting=casting)
    raise TypeError(
        f"Cannot cast ufunc {name!r} output from {source!r} to {target!r} with casting "
        f"rule {casting!r}"
    )
