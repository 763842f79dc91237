"""Selections by a mask, and writes to them.

Most selections are made only to be written back, and then need not be made at all:

    z[m] = z[m] ** 2 + c[m]      place(z, m, add(square(select(z, m)), select(c, m)))
                             ->  where(m, add(square(z), c), z)

That computes the elements that the mask leaves out too. It loses where the mask is nearly empty
and the expression costly, and it is not done for a user's own C, which may trap on them.

The others go by each true element's rank, the number of true ones before it:

    select(x, m)             ->  scatter(rank, x, m)
    place(x, m, values)      ->  where(m, gather(values, rank), x)
"""

from collections.abc import Sequence

from fuse.base.definitions import DefinedOp
from fuse.base.elements import INT32, INT64
from fuse.base.layout import whole
from fuse.base.primitives import CAST, GATHER, PLACE, SCAN, SCATTER, SELECT, SUM, WHERE, Along
from fuse.compiler.passes.indices import LIMIT
from fuse.compiler.passes.rewriting import Builder, elementwise_part, is_elementwise, rewritten
from fuse.ir.terms import Term


def without_selecting(roots: Sequence[Term]) -> list[Term]:
    return rewritten(roots, [PLACE], _dense)


def by_ranks(roots: Sequence[Term]) -> list[Term]:
    return rewritten(roots, [PLACE, SELECT], _ranked)


def _dense(term: Term, _: Term) -> Term | None:
    old, mask, values = term.sources
    part = elementwise_part(values)
    inputs = [each for each in part if not is_elementwise(each)]
    if any([isinstance(each.op, DefinedOp) for each in part]):
        return None
    if not all([each.op is SELECT and each.args[1] is mask for each in inputs]):
        return None
    build = Builder(term)
    dense = build.mapped(values, mask.shape, {each: each.sources[0] for each in inputs})
    return build.apply(WHERE, mask, dense, old, dtype=term.dtype)


def _ranked(term: Term, _: Term) -> Term:
    build, mask = Builder(term), term.sources[1]
    counts = INT32 if mask.size < LIMIT else INT64  # they are stored
    rank = build.apply(CAST, build.view(mask, whole((mask.size,))), dtype=counts)
    if mask.size > 1:
        rank = build.make(SCAN, [rank], rank.shape, counts, Along(SUM, (0,)))
    rank = build.apply(CAST, rank) if counts == INT32 else rank
    rank = build.view(build.apply("subtract", rank, 1), whole(mask.shape))
    if term.op is SELECT:
        return build.make(SCATTER, [rank, term.args[0], mask], term.shape, term.dtype)
    old, _, values = term.sources
    at = build.apply("maximum", rank, 0)
    placed = build.make(GATHER, [values, at], at.shape, term.dtype)
    return build.apply(WHERE, mask, placed, old, dtype=term.dtype)
