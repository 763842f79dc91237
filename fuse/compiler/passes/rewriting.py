"""What the passes share: applying a rule to a graph of terms, and making new terms."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from fuse.base.elements import BOOL, INT64, DType
from fuse.base.layout import Shape, View, broadcast, broadcast_shapes, covers, span, whole
from fuse.base.ops import OPS
from fuse.base.primitives import CONSTANT, COPY, IOTA, LOAD, VIEW, WHERE, AnyOp
from fuse.base.settings import UNFUSED
from fuse.base.traversal import post_order
from fuse.ir.terms import Term, in_order

# Takes a term, whose arguments are rewritten already, and the term that it was before that.
# Gives what to put in its place, or None to leave it.
Rule: TypeAlias = Callable[[Term, Term], Term | None]


def rewritten(roots: Sequence[Term], ops: Sequence[AnyOp], rule: Rule) -> list[Term]:
    """A new graph, with `rule` applied to each term of `ops`. The old one stays as it is."""
    terms = in_order(roots)
    if not any([term.op in ops for term in terms]):
        return list(roots)
    new: dict[Any, Term] = {}
    for old in terms:
        term = old.remade(old.op, tuple([new.get(arg, arg) for arg in old.args]), old.data)
        if term.op in ops and (result := rule(term, old)) is not None:
            # A term of its own, since it stands for the same nodes as the old one.
            op, args, data = result.op, result.args, result.data
            if result.positions or result.shape != term.shape:
                op, args, data = COPY, (result,), None
            term = term.remade(op, args, data)
        new[old] = term
    return _merged([new[root] for root in roots])


def _merged(roots: list[Term]) -> list[Term]:
    """Number the terms, and make one of new terms that are equal."""
    unique: dict[Any, Term] = {}
    same: dict[Any, Term] = {}
    for term in in_order(roots):
        term.take(tuple([same.get(arg, arg) for arg in term.args]))
        key = (term.op, term.args, term.shape, term.dtype, term.data, term.flags, *term.positions)
        term.order = len(unique)
        same[term] = unique.setdefault(key, term)
    return [same[root] for root in roots]


class Builder:
    """Makes the terms that replace `term`. Python integers stand for int64 constants."""

    def __init__(self, term: Term) -> None:
        self.flags, self.line = term.flags & ~UNFUSED, term.line

    def make(
        self, op: AnyOp, args: Sequence[Any], shape: Shape, dtype: DType, data: Any = None
    ) -> Term:
        flags = 0 if op in (VIEW, CONSTANT) else self.flags
        return Term(op, tuple(args), shape, dtype, data, flags, 0, self.line)

    def load(self, like: Term, view: View) -> Term:
        """Other elements of the memory that a load reads, counted from its first."""
        term = Term(LOAD, (), view.shape, like.dtype, view, like.flags, 0)
        term.positions = like.positions
        return term

    def apply(self, op: AnyOp | str, *args: Any, dtype: DType = INT64) -> Term:
        operands = [self.make(CONSTANT, (), (), INT64, a) if type(a) is int else a for a in args]
        shape = broadcast_shapes(*[arg.shape for arg in operands if isinstance(arg, Term)])
        return self.make(OPS[op] if isinstance(op, str) else op, operands, shape, dtype)

    def before(self, place: Term, end: int, inside: Any, outside: Any, dtype: DType) -> Term:
        """`inside` where `place` is less than `end`, and `outside` elsewhere."""
        test = self.apply("less", place, end, dtype=BOOL)
        return self.apply(WHERE, test, inside, outside, dtype=dtype)

    def count_along(self, shape: Shape, axis: int) -> Term:
        """0, 1, 2, ... along one axis of `shape`."""
        return self.make(IOTA, (), (shape[axis],) + (1,) * (len(shape) - axis - 1), INT64)

    def ramp(self, shape: Shape, strides: Shape) -> tuple[Term | None, int]:
        """Counts that step by `strides`, and the first of them. None if they never move."""
        low, high = span(View(shape, strides))
        if high - low == 1:
            return None, 0
        counts = self.make(IOTA, (), (high - low,), INT64)
        return self.view(counts, View(shape, strides, -low)), -low

    def view(self, term: Term, view: View) -> Term:
        if view.shape == term.shape and covers(view, term.size):
            return term
        return self.make(VIEW, (term,), view.shape, term.dtype, view)

    def spread(self, term: Term, shape: Shape) -> Term:
        return self.view(term, broadcast(whole(term.shape), shape))

    def mapped(self, root: Term, shape: Shape, leaves: dict[Term, Term]) -> Term:
        """The elementwise expression `root` over another shape, with `leaves` replaced."""
        new: dict[Any, Term] = dict(leaves)
        for term in elementwise_part(root):
            if term not in new:
                args = [new.get(arg, arg) for arg in term.args]
                args = [self.spread(a, shape) if isinstance(a, Term) else a for a in args]
                new[term] = self.make(term.op, args, shape, term.dtype, term.data)
                new[term].flags = term.flags & ~UNFUSED
        return new[root]


def is_elementwise(term: Term) -> bool:
    return term.op.reference is not None or term.op is COPY


def elementwise_part(root: Term) -> list[Term]:
    """The elementwise terms behind `root`, and the inputs at which they end, less single values."""

    def behind(term: Term) -> list[Term]:
        return [source for source in term.sources if source.shape] if is_elementwise(term) else []

    return post_order([root], behind)
