# cython: annotation_typing=False, auto_pickle=False
"""Recording operations as nodes, with NumPy's promotion, broadcasting and errors."""

import operator
from collections.abc import Sequence
from functools import cache, lru_cache
from math import prod
from typing import Any, TypeAlias

import numpy as np

from fuse.base.backend import Device
from fuse.base.callers import user_line
from fuse.base.elements import BOOL, FLOAT32, INT64, NARROW, DType, checked
from fuse.base.layout import Shape, broadcast, broadcast_shapes, whole
from fuse.base.ops import OPS, Op
from fuse.base.primitives import (
    BITCAST,
    CAST,
    CHECK,
    CONSTANT,
    COPY,
    GATHER,
    IOTA,
    MAX,
    REDUCE,
    SCAN,
    SCATTER,
    SUM,
    WHERE,
    Along,
    AnyOp,
    Fault,
    Reducer,
)
from fuse.base.settings import UNFUSED, current
from fuse.base.varying import CPU_STAND_IN, Varying
from fuse.engine.runtime import compute, to_host
from fuse.ir.graph import MAY_FAIL, Node, view_of

# A node, a NumPy scalar, or a Python number, whose type gives way to the others' (NEP 50).
Operand: TypeAlias = Any

NEGATIVE_POWER = Fault(ValueError, "Integers to negative integer powers are not allowed.")
_COMPARISONS = {
    OPS[name]: getattr(operator, short)
    for name, short in [
        ("equal", "eq"),
        ("not_equal", "ne"),
        ("less", "lt"),
        ("less_equal", "le"),
        ("greater", "gt"),
        ("greater_equal", "ge"),
    ]
}


def make(
    op: AnyOp, args: tuple[Any, ...], shape: Shape, dtype: DType, device: Device, data: Any = None
) -> Node:
    return Node(op, args, shape, dtype, device, data, current().flags)


def inner(node: Node) -> Node:
    """Mark a new node as part of the next operation, so that it has no kernel of its own."""
    node.flags &= ~UNFUSED
    return node


def elementwise(op: AnyOp, args: Sequence[Operand], dtype: DType, data: Any = None) -> Node:
    """Apply `op` to operands of the right types, of which at least one is a node."""
    first = None
    for arg in args:
        if type(arg) is not Node:
            continue
        if first is None:
            first, shape = arg, arg.shape
        elif arg.shape != shape or arg.device is not first.device:
            nodes = [arg for arg in args if type(arg) is Node]
            shape = broadcast_shapes(*[node.shape for node in nodes])
            device_of(nodes)
            break
    assert first is not None
    return make(op, tuple(args), shape, dtype, first.device, data)


def device_of(nodes: Sequence[Node]) -> Device:
    for node in nodes:
        check_devices(nodes[0].device, node.device)
    return nodes[0].device


def check_devices(device: Device, other: Device) -> None:
    if other is not device:
        if (capture := current().capture) and capture.stand_in(other) is capture.stand_in(device):
            cure = "Pass it as an argument"
            capture.refuse("uses an array from where capture cannot watch it", cure)
        raise ValueError(
            f"the arrays are on different devices, {device.name} and {other.name}: "
            f"move one with .to_device({device.name!r})"
        )


def full(value: Any, shape: Shape, device: Device) -> Node:
    return make(COPY, (value,), shape, value.dtype, device)


def iota(shape: Shape, device: Device) -> Node:
    return inner(make(IOTA, (), shape, INT64, device))


def constant(value: float, dtype: DType, device: Device) -> Node:
    return Node(CONSTANT, (), (), dtype, device, value)


def cast(node: Node, dtype: DType) -> Node:
    return node if node.dtype == dtype else make(CAST, (node,), node.shape, dtype, node.device)


def convert(operand: Operand, dtype: DType) -> Operand:
    """An operand in the type that an operation takes it in."""
    if type(operand) is Node:
        return operand if operand.dtype == dtype else inner(cast(operand, dtype))
    if isinstance(operand, Varying):
        return operand.node(dtype)
    return operand.astype(dtype) if isinstance(operand, np.generic) else dtype.type(operand)


def kind_of(operand: Operand) -> Any:
    return getattr(operand, "dtype", operand.__class__)


def common_type(*operands: Operand) -> DType:
    if len(operands) == 1:  # only then does the size of a Python integer count
        return checked(np.result_type(getattr(operands[0], "dtype", operands[0])))
    return _common_type(*map(kind_of, operands))


@lru_cache(maxsize=1024, typed=True)  # typed, since a dtype equals its Python type
def _common_type(*kinds: Any) -> DType:
    return checked(np.result_type(*(kind() if type(kind) is type else kind for kind in kinds)))


@cache
def resolve(op: Op, kinds: tuple[Any, ...], dtype: DType | None, casting: Any) -> tuple[DType, ...]:
    """The types of the arguments and result of the loop that NumPy would choose."""
    ufunc = op.ufunc
    outputs = (None,) * ufunc.nout
    forced: Any = (
        {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype,) * ufunc.nout}
    )
    loop = ufunc.resolve_dtypes(kinds + outputs, casting=casting, **forced)
    return tuple(map(checked, (*loop[: ufunc.nin], loop[ufunc.nin + op.output])))


def apply(
    op: Op, operands: Sequence[Operand], dtype: DType | None = None, casting: str = "same_kind"
) -> Node:
    *inputs, result = resolve(op, tuple(map(kind_of, operands)), dtype, casting)
    try:
        args = list(map(convert, operands, inputs))
    except OverflowError:
        if op not in _COMPARISONS or any(k.kind not in "iu" for k in inputs):
            raise
        # Every element is on the same side of an integer that its type cannot hold.
        (node,) = (operand for operand in operands if type(operand) is Node)
        answer = _COMPARISONS[op](*(0 if operand is node else operand for operand in operands))
        return full(np.bool_(answer), node.shape, node.device)
    if inputs[0] in NARROW:
        return _through_float32(op, args, result)
    if op.name == "power":
        return _power(*args)
    if op.name == "reciprocal" and result.kind == "c" and np.isinf(at_zero := _over_zero(result)):
        return where(step("equal", args[0], 0), at_zero, inner(elementwise(op, args, result)))
    return elementwise(op, args, result)


@cache
@np.errstate(all="ignore")
def _over_zero(dtype: DType) -> Any:
    """The reciprocal of a complex zero: NaN as in a kernel, but from NumPy 2.6 an infinity."""
    return np.reciprocal(dtype.type(0))


def call(name: str, *operands: Operand) -> Node:
    return apply(OPS[name], operands)


def step(name: str, *operands: Operand) -> Node:
    """One step of a larger operation."""
    return inner(call(name, *operands))


def _through_float32(op: Op, args: Sequence[Operand], result: DType) -> Node:
    """An operation on narrow floats. As in ml_dtypes, it is done in float32 and rounded."""
    if op.name in ("nextafter", "spacing"):
        return _neighbour(op, *args)
    wide = [convert(arg, FLOAT32) if arg.dtype in NARROW else arg for arg in args]
    node = apply(op, wide)
    if op.name == "sign":  # unlike NumPy, ml_dtypes keeps the sign of a zero
        node = call("copysign", inner(node), *wide)
    return node if node.dtype == result else cast(inner(node), result)


def _neighbour(op: Op, x: Operand, towards: Operand = None) -> Node:
    if x.dtype.name != "bfloat16":
        raise TypeError(f"fuse has no {op.name} for {x.dtype}: step through x.view('uint8')")
    if towards is None:
        return call("subtract", step("nextafter", x, step("copysign", x.dtype.type(np.inf), x)), x)
    # A float32 step down has already borrowed from the high half. A step up must carry into it.
    moved = step("nextafter", convert(x, FLOAT32), convert(towards, FLOAT32))
    bits = inner(elementwise(BITCAST, (moved,), np.dtype(np.uint32)))
    carry = step("equal", step("bitwise_and", bits, 0xFFFF), 1)
    high = convert(step("add", step("right_shift", bits, 16), carry), np.dtype(np.uint16))
    return elementwise(BITCAST, (high,), x.dtype)


def _power(base: Operand, exponent: Operand) -> Node:
    signed = exponent.dtype.kind == "i"
    if type(exponent) is not Node:
        if exponent == 2:
            return call("square", base)
        if exponent == 3:
            return call("multiply", step("square", base), base)
        if exponent == 0.5:
            return call("sqrt", base)
        if signed and exponent < 0 and base.size:
            raise NEGATIVE_POWER.kind(NEGATIVE_POWER.message)
    elif signed:
        negative = step("less", exponent, 0)
        exponent = check(step("maximum", exponent, 0), negative, NEGATIVE_POWER)
    return elementwise(OPS["power"], (base, exponent), base.dtype)


def check(value: Node, failed: Node, fault: Fault) -> Node:
    """`value`, unless `failed` is true anywhere.

    The CPU raises now, as NumPy does. A GPU must not be waited for, so there reading anything
    computed from the result raises.
    """
    if value.device.name == CPU_STAND_IN:  # by itself, so that a replay raises before any write
        if failed.size:
            anywhere = inner(reduce(MAX, failed, range(len(failed.shape))))
            compute([elementwise(CHECK, (anywhere, anywhere), BOOL, fault)])
        return value
    if value.device.name != "cpu":
        node = inner(elementwise(CHECK, (value, failed), value.dtype, fault))
        node.inherit(frozenset([MAY_FAIL]))
        return node
    if failed.size and to_host(reduce(MAX, failed, range(len(failed.shape)))).any():
        raise fault.kind(fault.message)
    return value


def where(condition: Operand, x: Operand, y: Operand) -> Node:
    dtype = common_type(x, y)
    args = (convert(condition, BOOL), _wrapped(x, dtype), _wrapped(y, dtype))
    return elementwise(WHERE, args, dtype)


def _wrapped(operand: Operand, dtype: DType) -> Operand:
    """Unlike a ufunc, NumPy's `where` wraps a Python integer that is out of range."""
    if type(operand) is int and not 0 <= operand < 128:
        return np.array(operand).astype(dtype)[()]
    return convert(operand, dtype)


def reshape(node: Node, shape: Shape) -> Node:
    return view_of(node, whole(shape))


def fitted(value: Node, shape: Shape) -> Node:
    """Check that `value` can be assigned to `shape`, dropping any extra leading axes of 1."""
    if value.shape != shape:
        extra = max(len(value.shape) - len(shape), 0)
        if prod(value.shape[:extra]) == 1:
            value = reshape(value, value.shape[extra:])
        broadcast(whole(value.shape), shape)
    return value


def finish_as(node: Node, shape: Shape) -> Node:
    """Reshape a new node, as part of the same operation."""
    result = reshape(node, shape)
    if result is not node and node.flags & UNFUSED:
        result.flags |= UNFUSED
        inner(node)
    return result


def with_line(
    op: AnyOp, args: Sequence[Operand], shape: Shape, dtype: DType, data: Any = None
) -> Node:
    """A node that keeps the user's line, as a kernel is likely to be cut at it."""
    device = device_of([arg for arg in args if type(arg) is Node])
    node = make(op, tuple(args), shape, dtype, device, data)
    node.line = user_line()
    return node


def gather(source: Node, positions: Node) -> Node:
    """Elements by their int64 position in C order. The positions must be in range."""
    return with_line(GATHER, (source, positions), positions.shape, source.dtype)


def scatter(positions: Node, values: Operand, mask: Operand, size: int) -> Node:
    """A flat array with `values` at `positions` where `mask` is true, and nothing elsewhere."""
    return with_line(SCATTER, (positions, values, mask), (size,), values.dtype)


def reduce(reducer: Reducer, source: Node, axes: Sequence[int]) -> Node:
    """Reduce axes that are not empty, keeping them with extent 1."""
    if source.dtype in NARROW:
        total = reduce(reducer, convert(source, FLOAT32), axes)
        return total if reducer.op is None else cast(inner(total), source.dtype)
    axes = tuple(axis for axis in sorted(axes) if source.shape[axis] != 1)
    shape = tuple(1 if axis in axes else extent for axis, extent in enumerate(source.shape))
    if not axes:
        if reducer.op is None:
            return full(np.int64(0), shape, source.device)
        # A sum is never a negative zero.
        return call("add", source, 0) if reducer is SUM and source.dtype.kind in "fc" else source
    dtype = INT64 if reducer.op is None else source.dtype
    return with_line(REDUCE, (source,), shape, dtype, Along(reducer, axes))


def scan(reducer: Reducer, source: Node, axis: int) -> Node:
    if source.shape[axis] <= 1:
        return source
    if source.dtype in NARROW:
        return cast(inner(scan(reducer, convert(source, FLOAT32), axis)), source.dtype)
    return with_line(SCAN, (source,), source.shape, source.dtype, Along(reducer, (axis,)))
