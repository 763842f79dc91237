"""The structure of a graph, apart from its data: all that a plan may depend on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import prod
from operator import attrgetter
from typing import Any, NamedTuple

from fuse.base.elements import DType
from fuse.base.layout import Shape, View
from fuse.base.primitives import GATHER, LOAD, SCATTER, AnyOp
from fuse.base.traversal import post_order
from fuse.ir.graph import SEEN, Node, reachable
from fuse.ir.tracing import Trace


class Slot(NamedTuple):
    """A run-time scalar: its place in a trace's `scalars`."""

    position: int
    dtype: DType


@dataclass(eq=False, slots=True)
class Term:
    """Nodes that are bound to be equal. A load's `data` is its view, from its first element."""

    op: AnyOp
    args: "tuple[Term | Slot, ...]"
    shape: Shape
    dtype: DType
    data: Any
    flags: int
    order: int  # a term comes after its arguments
    line: str = ""
    positions: list[int] = field(default_factory=list)  # in a trace's `nodes`

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def domain(self) -> Shape:
        """What a kernel goes over to compute it."""
        return self.sources[0].shape if self.op is SCATTER else self.shape

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def sources(self) -> "list[Term]":
        return [arg for arg in self.args if isinstance(arg, Term)]


def after_gathers(terms: Iterable[Term]) -> set[Term]:
    """Of `terms`, which are in order, the gathers and what is computed from them."""
    found: set[Term] = set()
    for term in terms:
        if term.op is GATHER or (found and not found.isdisjoint(term.args)):
            found.add(term)
    return found


def in_order(roots: Iterable[Term]) -> list[Term]:
    """The roots and every term behind them, each after its arguments."""
    return post_order(roots, attrgetter("sources"))


def build_terms(walk: Trace) -> tuple[list[Term], list[Term]]:
    """All terms in order, with common subexpressions merged, and the term of each root."""
    nodes = walk.nodes
    slots = iter(range(len(walk.scalars)))
    args = {
        node: [arg if type(arg) is Node else Slot(next(slots), arg.dtype) for arg in node.args]
        for node in nodes
    }
    unique: dict[Any, Term] = {}
    term_of: dict[Node, Term] = {}
    roots = nodes[: walk.key[0]]
    for node in reachable(roots):
        operands = tuple(term_of[arg] if isinstance(arg, Node) else arg for arg in args[node])
        data = identity = node.data
        if node.op is LOAD:
            identity = (node.data.buffer, node.data.view)
            data = View(node.shape, node.data.view.strides)
        fields = (node.op, operands, node.shape, node.dtype)
        flags = node.flags & ~SEEN
        fresh = Term(*fields, data, flags, len(unique), node.line)
        term_of[node] = unique.setdefault((*fields, identity, flags), fresh)
    for position, node in enumerate(nodes):
        term_of[node].positions.append(position)
    return list(unique.values()), [term_of[root] for root in roots]
