"""Python's operators. The common case is written out in full, because its cost is the latency."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fuse.base.elements import NARROW, DType
from fuse.base.layout import broadcast_shapes
from fuse.base.ops import OPS
from fuse.base.settings import current
from fuse.engine.bounds import LIMIT, enforce, join
from fuse.ir.graph import LOCK, Node
from fuse.recording import recorder
from fuse.recording.handle import Handle, independent
from fuse.recording.transfer import as_host, from_host, joined

_new = object.__new__
_NUMBERS = (int, float, complex)
_PLAIN = (Handle, np.generic, np.ndarray, *_NUMBERS, list, tuple, range)


def operands(*values: Any, beside: tuple[Any, ...] = ()) -> list[recorder.Operand]:
    """Users' values as operands. Host data is copied to the device of the arrays among them."""
    result = []
    for value in values:  # the common case: arrays and numbers
        if type(value) in _NUMBERS:
            result.append(value)
        elif isinstance(value, Handle):
            result.append(value._node or value._read())
        else:
            break
    else:
        if Node in map(type, result):
            return result
    device = next((value._device for value in values + beside if isinstance(value, Handle)), None)
    result = [_operand(value, device) for value in values]
    if not any(type(operand) is Node for operand in result):
        # An operation needs a node, to know its device.
        first = result[0]
        dtype = recorder.common_type(*result) if type(first) in _NUMBERS else first.dtype
        result[0] = recorder.full(dtype.type(first), (), device or current().target())
        recorder.inner(result[0])
    return result


def _operand(value: Any, device: Any) -> recorder.Operand:
    if type(value) in _NUMBERS:
        return value
    if isinstance(value := joined(value), Handle):
        return value._read()
    host = as_host(value)
    return from_host(host, device or current().target()) if host.ndim else host[()]


def _defers_to(other: Any) -> bool:
    """Whether `other` should handle the operator: a foreign array, or no array at all."""
    if isinstance(other, _PLAIN):
        return False
    return hasattr(other, "__array_ufunc__") or not hasattr(other, "__array__")


def _repeats(count: Any, sequence: Any) -> bool:
    """Whether this is `[0] * n`, which repeats the list when `n` is a NumPy scalar."""
    return isinstance(sequence, list | tuple) and count._is_value and count.dtype.kind in "iu"


def unary(name: str) -> Callable[[Any], Any]:
    op = OPS[name]
    results: dict[DType, DType] = {}  # for the types that need no cast

    def method(self: Any) -> Any:
        x = self._node or self._read()
        dtype = results.get(x.dtype)
        if dtype is None:
            node = recorder.apply(op, (x,))
            taken = recorder.resolve(op, (x.dtype,), None, "same_kind")[0]
            if taken == x.dtype and taken not in NARROW:
                results[x.dtype] = node.dtype
        else:
            chain = x.chain or join((x,))
            chain.cost += op.cost
            node = Node(op, (x,), x.shape, dtype, x.device, None, current().flags, chain)
            if chain.cost > LIMIT:
                enforce(node, chain)
        result = _new(type(self))
        result._node = node
        result._link = None
        return result

    return method


def binary(name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    op = OPS[name]
    cost = op.cost
    # For the pairs of types that need no cast: the result's type, and a Python number's.
    loops: dict[tuple[DType, Any], tuple[DType, Any]] = {}

    def general(self: Any, other: Any) -> Any:
        if _defers_to(other) or (name == "multiply" and _repeats(self, other)):
            return NotImplemented
        x, y = operands(self, other)
        args = (y, x) if reflected else (x, y)
        node = recorder.apply(op, args)
        if name == "power":  # what is recorded depends on the exponent
            return self._new(node)
        kinds = tuple(map(recorder.kind_of, args))
        *inputs, dtype = recorder.resolve(op, kinds, None, "same_kind")
        mine, theirs = inputs[::-1] if reflected else inputs
        if mine not in NARROW and mine == x.dtype and (type(y) in _NUMBERS or theirs == y.dtype):
            loops[x.dtype, y.dtype if type(y) is Node else type(y)] = dtype, theirs.type
        return self._new(node)

    def method(self: Any, other: Any) -> Any:
        x = self._node or self._read()
        shape = x.shape
        chain = x.chain
        cls = type(self)
        if type(other) is cls:
            y = other._node or other._read()
            loop = loops.get((x.dtype, y.dtype))
            if loop is None or y.device is not x.device:
                return general(self, other)
            if y.shape != shape:
                shape = broadcast_shapes(shape, y.shape)
            if chain is None or y.chain is not chain:
                chain = join((x, y))
        else:
            loop = loops.get((x.dtype, type(other)))
            if loop is None:
                return general(self, other)
            try:
                y = loop[1](other)
            except OverflowError:
                return general(self, other)
            if chain is None:
                chain = join((x,))
        args = (y, x) if reflected else (x, y)
        node = Node(op, args, shape, loop[0], x.device, None, current().flags, chain)
        chain.cost += cost
        if chain.cost > LIMIT:
            enforce(node, chain)
        result = _new(cls)
        result._node = node
        result._link = None
        return result

    return method


def power() -> Callable[[Any, Any], Any]:
    general, square = binary("power"), unary("square")

    def method(self: Any, other: Any) -> Any:
        # NumPy's arrays do the same, which shows in that the square of a mask is int8.
        if type(other) is int and other == 2 and self.shape and self.dtype not in NARROW:
            return square(self)
        return general(self, other)

    return method


def in_place(name: str) -> Callable[[Any, Any], Any]:
    compute = binary(name)

    def method(self: Any, other: Any) -> Any:
        result = compute(self, other)
        if result is NotImplemented or (self._link is None and not self.shape):
            return result  # a value, which is rebound as a NumPy scalar is
        node = result._node
        with LOCK:
            old = self._node
            if old and old.shape == node.shape and old.dtype is node.dtype:
                self._node = independent(node)
                return self
        del old
        del result  # so that the write can tell that nothing else wants the old data
        store(self, node, name, "same_kind")
        return self

    return method


def store(out: Handle, node: Node, name: str, casting: Any, mask: Node | None = None) -> None:
    """Write an operation's result to `out`, by the rules of a ufunc."""
    shape, dtype = out.shape, out.dtype
    if node.dtype != dtype:
        if not np.can_cast(node.dtype, dtype, casting):
            raise TypeError(
                f"Cannot cast ufunc {name!r} output from {node.dtype!r} to {dtype!r} with casting "
                f"rule {casting!r}"
            )
        node = recorder.cast(recorder.inner(node), dtype)
    if mask:
        node = recorder.where(mask, recorder.inner(node), out._read())
    if node.shape != shape and broadcast_shapes(shape, node.shape) != shape:
        raise ValueError(
            f"non-broadcastable output operand with shape {shape} doesn't match the broadcast "
            f"shape {broadcast_shapes(shape, node.shape)}"
        )
    out._write(node)
