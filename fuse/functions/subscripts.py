"""Sums of products in Einstein's notation, and choosing how to record one."""

import re
from collections.abc import Hashable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fuse.base.contraction import BLAS_TYPES, Contraction
from fuse.base.elements import DType, widened
from fuse.base.layout import Shape, View, whole
from fuse.base.primitives import LOAD, MAX, PRODUCT, SUM
from fuse.frontend.arrays import Array
from fuse.ir.graph import SEEN, Node, behind_views, view_of
from fuse.recording import recorder

Labels: TypeAlias = tuple[Hashable, ...]

# Results of up to this many elements for each matrix are too small for tiles, or for a BLAS call.
TINY_ON_CPU, TINY_ON_GPU = 16, 64
MANY = 256
WORTH_KEEPING = 1 << 22  # multiplies


class Subscripts(NamedTuple):
    """A label for each axis of the factors and the result."""

    left: Labels
    right: Labels
    result: Labels

    @property
    def name(self) -> str:
        return "matmul"

    def pull_back(self, cotangent: Any, left: Any, right: Any) -> tuple[Any, Any]:
        g, a, b = cotangent._read(), left._read(), right._read()
        to_left = contract(g, b, Subscripts(self.result, self.right, self.left), a.dtype)
        to_right = contract(a, g, Subscripts(self.left, self.result, self.right), b.dtype)
        return Array._new(to_left), Array._new(to_right)


def parse(text: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    """The labels of `einsum`'s operands and result. Those under `...` count back from -1."""
    inputs, arrow, output = text.replace(" ", "").partition("->")
    terms = inputs.split(",")
    for term in (*terms, output):
        if not re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term):
            raise ValueError(f"einsum: {term!r} in {text!r} is not letters with at most one '...'")
    if len(terms) != len(ranks):
        raise ValueError(f"einsum: {text!r} is for {len(terms)} operands, not {len(ranks)}")

    def labels(term: str, hidden: int) -> Labels:
        before, _, after = term.partition("...")
        return (*before, *range(-hidden, 0), *after)

    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks)]
    for term, rank, count in zip(terms, ranks, hidden):
        if count < 0 or (count and "..." not in term):
            raise ValueError(f"einsum: {term!r} does not fit an operand with {rank} axes")
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    elif max(hidden) and "..." not in output:
        raise ValueError(f"einsum: the result in {text!r} needs a '...' for the broadcast axes")
    for letter in output.replace("...", ""):
        if output.count(letter) > 1 or letter not in inputs:
            raise ValueError(f"einsum: the result's {letter!r} is repeated, or is in no operand")
    return list(map(labels, terms, hidden)), labels(output, max(hidden))


def extents_of(shapes: Sequence[Shape], labels: Sequence[Labels]) -> dict[Hashable, int]:
    """The extent of each label. An extent of 1 broadcasts, but not within one operand."""
    extents: dict[Hashable, int] = {}
    for shape, own in zip(shapes, labels):
        for label, extent in zip(own, shape):
            known = extents.get(label, 1)
            if extent != shape[own.index(label)] or (1 not in (known, extent) and known != extent):
                axis = repr(label) if isinstance(label, str) else "the leading axes"
                listed = " and ".join(map(str, shapes))
                raise ValueError(f"operands could not be broadcast together: {listed} along {axis}")
            extents[label] = known if extent == 1 else extent
    return extents


def spread(node: Node, own: Labels, labels: Labels) -> Node:
    """`node` with an axis for each of `labels`, taking the diagonal where it has several."""
    if own == labels:
        return node
    axes = list(zip(own, node.shape, whole(node.shape).strides))
    shape = tuple(node.shape[own.index(label)] if label in own else 1 for label in labels)
    strides = (sum(s for name, n, s in axes if name == label and n > 1) for label in labels)
    return view_of(node, View(shape, tuple(strides)))


def summed_to(node: Node, own: Labels, kept: Labels) -> Node:
    """The sum over every label that is not `kept`, in the type of `node`."""
    labels = kept + tuple(label for label in dict.fromkeys(own) if label not in kept)
    node = spread(node, own, labels)
    shape, axes = node.shape[: len(kept)], range(len(kept), len(labels))
    if not node.size:
        return recorder.full(np.zeros((), node.dtype)[()], shape, node.device)
    if axes:
        reducer = MAX if node.dtype.kind == "b" else SUM
        total = recorder.reduce(reducer, recorder.convert(node, widened(node.dtype)), axes)
        node = recorder.cast(total, node.dtype)
    return recorder.finish_as(node, shape)


class _Outline(NamedTuple):
    """What follows from shapes and labels. `core` leaves out extents of 1 and one-sided sums."""

    shape: Shape
    core: Subscripts
    contraction: Contraction | None  # None if nothing is summed
    core_shape: Shape
    rows: int
    columns: int


@lru_cache(maxsize=1024)
def _outline(shapes: tuple[Shape, Shape], given: Subscripts) -> _Outline:
    extents = extents_of(shapes, given[:2])
    left, right = (
        dict.fromkeys(label for label, extent in zip(own, shape) if extent != 1)
        for own, shape in zip(given, shapes)
    )
    result = tuple(label for label in given.result if extents[label] != 1)
    summed = tuple(label for label in left if label in right and label not in result)
    labels = result + summed
    left_core, right_core = (tuple(x for x in own if x in labels) for own in (left, right))
    core = Subscripts(left_core, right_core, result)
    space = tuple(extents[label] for label in labels)
    coordinates = tuple(
        tuple(View(space, tuple(int(other == label) for other in labels)) for label in own)
        for own in core[:2]
    )
    return _Outline(
        tuple(extents[label] for label in given.result),
        core,
        Contraction(space[len(result) :], coordinates, core) if summed else None,
        space[: len(result)],
        prod(extents[label] for label in result if label not in right),
        prod(extents[label] for label in result if label not in left),
    )


def contract(a: Node, b: Node, subscripts: Subscripts, dtype: DType) -> Node:
    """The sum of products, with both factors first converted to `dtype`."""
    device = recorder.device_of([a, b])
    outline = _outline((a.shape, b.shape), subscripts)
    if 0 in a.shape or 0 in b.shape:
        return recorder.full(np.zeros((), dtype)[()], outline.shape, device)
    core = outline.core
    a, b = recorder.convert(a, dtype), recorder.convert(b, dtype)
    if core[:2] != subscripts[:2]:
        a, b = map(summed_to, (a, b), subscripts, core)
    if outline.contraction is None or _is_reduction(a, b, outline):
        labels = tuple(dict.fromkeys(core.result + core.left + core.right))
        work = widened(dtype)
        x, y = (spread(recorder.convert(n, work), own, labels) for n, own in zip((a, b), core))
        terms = recorder.call("multiply", x, y)
        node = recorder.cast(summed_to(terms, labels, core.result), dtype)
    else:
        node = multiplied(a, b, outline.core_shape, outline.contraction)
    return node if node.shape == outline.shape else recorder.finish_as(node, outline.shape)


def multiplied(a: Node, b: Node, shape: Shape, contraction: Contraction) -> Node:
    node = recorder.with_line(PRODUCT, (a, b), shape, a.dtype, contraction)
    if node.size * prod(contraction.summed) >= WORTH_KEEPING:
        node.flags |= SEEN  # as if computed before, so that the policy stores it the first time
    return node


def _is_reduction(a: Node, b: Node, outline: _Outline) -> bool:
    """Whether a row kernel does better than a product, which fuses nothing into its factors."""
    on_cpu = a.device.name == "cpu"
    each = outline.rows * outline.columns
    tiny = each <= (TINY_ON_CPU if on_cpu else TINY_ON_GPU)
    if tiny and prod(outline.core_shape) >= MANY * each:
        return True
    if outline.rows > 1 and outline.columns > 1:
        return False
    # BLAS is the quicker on a matrix that is in memory.
    size = max(a.size, b.size)
    pending = any(node.size == size and not _is_stored(node) for node in (a, b))
    return pending or not on_cpu or a.dtype.char not in BLAS_TYPES


def _is_stored(node: Node) -> bool:
    return behind_views(node).op in (LOAD, PRODUCT)
