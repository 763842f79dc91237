"""Matrix products, as NumPy names them. `subscripts` records them all."""

import operator
from functools import lru_cache
from itertools import combinations
from math import prod
from string import ascii_letters
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fuse.base.elements import NARROW, DType, checked
from fuse.base.layout import Shape, View, as_shape
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import together
from fuse.frontend.fallback import fallback
from fuse.frontend.outputs import deliver, deliver_exactly
from fuse.functions.subscripts import Labels, Subscripts, contract, extents_of, parse, summed_to
from fuse.ir.graph import Node
from fuse.recording import recorder

__all__ = ["dot", "einsum", "inner", "matmul", "matvec", "tensordot", "vdot", "vecmat"]


def _nodes(*values: Any) -> list[Node]:
    arrays = values if set(map(type, values)) == {Array} else together(values)
    return [array._read() for array in arrays]


def _type(name: str, nodes: list[Node], dtype: Any = None, casting: Any = "safe") -> DType:
    if dtype is None:
        first = nodes[0].dtype
        return first if len({node.dtype for node in nodes}) == 1 else recorder.common_type(*nodes)
    for node in nodes:
        if not np.can_cast(node.dtype, dtype, casting):
            raise TypeError(
                f"{name}: cannot cast {node.dtype} to {np.dtype(dtype)} by the rule {casting!r}"
            )
    return checked(dtype)


def _result(node: Node, out: Any, name: str, casting: Any) -> Any:
    if isinstance(out, Array | np.ndarray):
        extra = out.ndim - len(node.shape) if name in ("matmul", "matvec", "vecmat") else 0
        if out.shape[max(extra, 0) :] != node.shape:
            raise ValueError(f"{name}: `out` has shape {out.shape}, but the result {node.shape}")
    return deliver(node, out, name, casting)


@lru_cache(maxsize=1024)
def _stack_subscripts(name: str, a: Shape, b: Shape, left: str, right: str) -> Subscripts:
    stacks = len(a) - len(left), len(b) - len(right)
    if min(stacks) < 0:
        raise ValueError(f"{name}: operands of shapes {a} and {b} have too few axes")
    if a[-1] != b[stacks[1]]:
        raise ValueError(
            f"{name}: shapes {a} and {b} have a mismatch in their core dimension: "
            f"size {b[stacks[1]]} is different from {a[-1]}"
        )
    return Subscripts(
        (*range(-stacks[0], 0), *left),
        (*range(-stacks[1], 0), *right),
        (*range(-max(stacks), 0), *left[:-1], *right[1:]),
    )


def _stacked(
    name: str, a: Node, b: Node, left: str, right: str, out: Any, dtype: Any, casting: Any
) -> Any:
    """A product over the last axes, which `left` and `right` label, with `k` summed."""
    subscripts = _stack_subscripts(name, a.shape, b.shape, left, right)
    if dtype is None and (a.dtype in NARROW or b.dtype in NARROW):
        dtype = np.matmul.resolve_dtypes((a.dtype, b.dtype, None))[-1]  # it has no loop for them
    node = contract(a, b, subscripts, _type(name, [a, b], dtype, casting))
    return _result(node, out, name, casting)


def matmul(
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
    order: str = "K",
    subok: bool = True,
    **options: Any,
) -> Any:
    """The matrix product, `x1 @ x2`. Axes before the last two broadcast."""
    if options:  # `axes` and `signature`
        options |= {"out": out, "casting": casting} | ({} if dtype is None else {"dtype": dtype})
        return fallback(np.matmul, x1, x2, **options)
    a, b = _nodes(x1, x2)
    left, right = "ik" if len(a.shape) > 1 else "k", "kj" if len(b.shape) > 1 else "k"
    return _stacked("matmul", a, b, left, right, out, dtype, casting)


def matvec(
    x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    """Matrices in the last two axes of `x1`, times vectors in the last axis of `x2`."""
    a, b = _nodes(x1, x2)
    return _stacked("matvec", a, b, "ik", "k", out, dtype, casting)


def vecmat(
    x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    """Conjugated vectors in the last axis of `x1`, times matrices in the last two of `x2`."""
    a, b = _nodes(x1, x2)
    return _stacked("vecmat", _conjugated(a), b, "k", "kj", out, dtype, casting)


def _conjugated(node: Node) -> Node:
    return recorder.step("conjugate", node) if node.dtype.kind == "c" else node


def _over(name: str, a: Node, b: Node, left: tuple[int, ...], right: tuple[int, ...]) -> Node:
    """The sum of products over pairs of axes. The result has a's other axes, and then b's."""
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ValueError(
            f"{name}: shapes {a.shape} and {b.shape} not aligned: shape-mismatch for sum over "
            f"axes {left} and {right}"
        )
    first, paired = tuple(range(len(a.shape))), dict(zip(right, left))
    second = tuple(paired.get(axis, len(first) + axis) for axis in range(len(b.shape)))
    result = tuple(label for label in first + second if label not in left)
    as_shape([(a.shape + b.shape)[label] for label in result])
    return contract(a, b, Subscripts(first, second, result), _type(name, [a, b]))


def dot(a: Any, b: Any, out: Any = None) -> Any:
    """The sum of products over the last axis of `a` and the second last of `b`."""
    x, y = _nodes(a, b)
    axes = [(len(x.shape) - 1,), (max(len(y.shape) - 2, 0),)] if x.shape and y.shape else [(), ()]
    node = _over("dot", x, y, *axes)
    if out is not None and (out.dtype != node.dtype or not out.flags.c_contiguous):
        raise ValueError(f"dot: `out` must be in C order, and have the result's type, {node.dtype}")
    return _result(node, out, "dot", "no")


def vdot(a: Any, b: Any, /) -> Any:
    """The dot product of the flattened arrays, conjugating `a`."""
    x, y = _nodes(a, b)
    if x.size != y.size:
        raise ValueError(f"vdot: the arrays have sizes {x.size} and {y.size}")
    axes = tuple(range(len(x.shape)))
    node = _over("vdot", _conjugated(x), recorder.reshape(y, x.shape), axes, axes)
    return deliver(node, None, "vdot")


def inner(a: Any, b: Any, /) -> Any:
    """The sum of products over the last axes."""
    x, y = _nodes(a, b)
    axes = [(len(x.shape) - 1,), (len(y.shape) - 1,)] if x.shape and y.shape else [(), ()]
    return deliver(_over("inner", x, y, *axes), None, "inner")


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """The sum of products over `axes`: the last of `a` and first of `b`, or two lists."""
    x, y = _nodes(a, b)
    if not np.iterable(axes):
        axes = range(-operator.index(axes), 0), range(axes)
    left, right = axes
    left, right = (
        normalize_axis_tuple(left, len(x.shape)),
        normalize_axis_tuple(right, len(y.shape)),
    )
    node = _over("tensordot", x, y, left, right)
    return Array._array(node)


def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: str = "K",
    casting: str = "safe",
    optimize: Any = False,
) -> Any:
    """Sums of products, in Einstein's notation. More than two operands are taken in pairs."""
    text, values = _as_text(operands)
    arrays = together(values)
    labels, result = parse(text, [array.ndim for array in arrays])
    extents = extents_of([array.shape for array in arrays], labels)
    nodes = [array._read() for array in arrays]
    kind = _type("einsum", nodes, dtype, casting)
    if len(nodes) == 1 and out is None and set(labels[0]) == set(result):
        if not isinstance(values[0], Array):
            return NotImplemented  # a view of the caller's own memory
        layout = arrays[0]._layout()
        strides = (sum(s for x, s in zip(labels[0], layout.strides) if x == y) for y in result)
        shape = tuple(extents[label] for label in result)
        return arrays[0]._view(View(shape, tuple(strides), layout.offset))
    terms = [(recorder.convert(node, kind), own) for node, own in zip(nodes, labels)]
    while len(terms) > 2:
        terms = _contract_a_pair(terms, result, extents)
    (a, left), (b, right) = terms[0], terms[-1]
    if len(terms) == 1:
        return deliver_exactly(summed_to(a, left, result), out, "einsum")
    return deliver_exactly(contract(a, b, Subscripts(left, right, result), kind), out, "einsum")


def _as_text(operands: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """The subscripts and the arrays, also from the form that has a list after each array."""
    if len(operands) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    if isinstance(operands[0], str | bytes):
        text = operands[0]
        return text if isinstance(text, str) else text.decode(), operands[1:]

    def letter(label: Any) -> str:
        if label is not ... and operator.index(label) not in range(len(ascii_letters)):
            raise ValueError(f"einsum: the subscript {label} is not from 0 to 51")
        return "..." if label is ... else ascii_letters.swapcase()[label]

    pairs = len(operands) // 2 * 2
    text = ",".join("".join(map(letter, labels)) for labels in operands[1::2])
    text += "".join("->" + "".join(map(letter, labels)) for labels in operands[pairs:])
    return text, operands[:pairs:2]


def _contract_a_pair(
    terms: list[tuple[Node, Labels]], result: Labels, extents: dict[Any, int]
) -> list[tuple[Node, Labels]]:
    """Join the two terms whose product is smallest beside them."""

    def kept(pair: tuple[int, ...]) -> Labels:
        needed = set(result).union(*(own for i, (_, own) in enumerate(terms) if i not in pair))
        return tuple(dict.fromkeys(x for i in pair for x in terms[i][1] if x in needed))

    def growth(pair: tuple[int, ...]) -> int:
        return prod(extents[x] for x in kept(pair)) - sum(terms[i][0].size for i in pair)

    pair = min(combinations(range(len(terms)), 2), key=growth)
    (a, left), (b, right) = (terms[i] for i in pair)
    joined = contract(a, b, Subscripts(left, right, kept(pair)), a.dtype), kept(pair)
    return [term for i, term in enumerate(terms) if i not in pair] + [joined]
