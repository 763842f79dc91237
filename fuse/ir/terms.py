# cython: annotation_typing=False, auto_pickle=False
"""The structure of a graph, apart from its data: all that a plan may depend on."""

from collections.abc import Iterable, Sequence
from math import prod
from operator import attrgetter
from typing import Any, NamedTuple

from fuse.base.elements import DType
from fuse.base.layout import Shape, View
from fuse.base.primitives import GATHER, LOAD, SCATTER, UPDATE, VIEW, AnyOp
from fuse.base.traversal import post_order
from fuse.ir.graph import SEEN, Node, reachable
from fuse.ir.tracing import Trace

_new = tuple.__new__  # a third of the time that Slot() takes


class Slot(NamedTuple):
    """A run-time scalar: its place in a trace's `scalars`."""

    position: int
    dtype: DType


class Term:
    """Nodes that are bound to be equal. A load's `data` is its view, from its first element."""

    __slots__ = (
        "args",
        "data",
        "dtype",
        "flags",
        "line",
        "op",
        "order",
        "positions",
        "shape",
        "size",
        "sources",
    )

    def __init__(
        self,
        op: AnyOp,
        args: "tuple[Term | Slot, ...]",
        shape: Shape,
        dtype: DType,
        data: Any,
        flags: int,
        order: int,
        line: str = "",
    ) -> None:
        self.op, self.shape, self.dtype, self.data = op, shape, dtype, data
        self.size: int = prod(shape)
        self.flags = flags
        self.order = order  # a term comes after its arguments
        self.line = line
        self.positions: list[int] = []  # in a trace's `nodes`
        self.take(args)

    def take(self, args: "tuple[Term | Slot, ...]") -> None:
        self.args = args
        self.sources: list[Term] = [arg for arg in args if isinstance(arg, Term)]

    def remade(self, op: AnyOp, args: "tuple[Term | Slot, ...]", data: Any) -> "Term":
        """Another term for the same nodes."""
        term = Term(op, args, self.shape, self.dtype, data, self.flags, self.order, self.line)
        term.positions = self.positions
        return term

    @property
    def domain(self) -> Shape:
        """What a kernel goes over to compute it."""
        return self.sources[0].shape if self.op is SCATTER else self.shape

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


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


def build_terms(walk: Trace, roots: Sequence[int]) -> tuple[list[Term], list[Term]]:
    """All terms in order, with common subexpressions merged, and those at the positions `roots`."""
    nodes, slot = walk.nodes, 0
    args: dict[Node, list[Any]] = {}
    # A load of just what an update replaces is a view of its array, and so may be overwritten.
    replaced: dict[Any, Node] = {}
    for node in nodes:
        own = args[node] = []
        for arg in node.args:
            own.append(arg if type(arg) is Node else _new(Slot, (slot, arg.dtype)))
            slot += type(arg) is not Node
        if node.op is UPDATE and node.args[0].op is LOAD:
            replaced[node.args[0].data.buffer, node.data] = node.args[0]
    unique: dict[Any, Term] = {}
    term_of: dict[Any, Term] = {}
    for node in reachable([*replaced.values(), *[nodes[position] for position in roots]]):
        operands = tuple([term_of[arg] if type(arg) is Node else arg for arg in args[node]])
        op, data, identity = node.op, node.data, node.data
        if op is LOAD:
            identity = (node.data.buffer, node.data.view)
            data = View(node.shape, node.data.view.strides)
            if identity in replaced:
                op, operands, data = VIEW, (term_of[replaced[identity]],), node.data.view
        flags = node.flags & ~SEEN
        key = op, operands, node.shape, node.dtype, identity, flags
        term = Term(op, operands, node.shape, node.dtype, data, flags, len(unique), node.line)
        term_of[node] = unique.setdefault(key, term)
    for position, node in enumerate(nodes):
        term_of[node].positions.append(position)
    return list(unique.values()), [term_of[nodes[position]] for position in roots]
