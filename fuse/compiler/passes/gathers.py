"""Moving a gather behind a short expression, so that the two are one kernel.

    (x * 2 + y)[i]      gather(add(multiply(x, 2), y), i)
                    ->  add(multiply(gather(x, i), 2), gather(y, i))

A gather reads memory, so without this the expression would be stored first. It loses where there
are many inputs, each of which needs a gather, or where a costly element is picked many times.
"""

from collections.abc import Container, Sequence

from fuse.base.layout import is_contiguous
from fuse.base.ops import COSTLY
from fuse.base.primitives import GATHER, IOTA, LOAD
from fuse.base.settings import UNFUSED
from fuse.compiler.passes.rewriting import Builder, elementwise_part, is_elementwise, rewritten
from fuse.ir.terms import Term

SHORT = 16  # terms
MAX_INPUTS = 2


def sink(roots: Sequence[Term]) -> list[Term]:
    def rule(term: Term, old: Term) -> Term | None:
        table, at = term.sources
        if not is_movable(old.sources[0], at.size, roots):
            return None
        build = Builder(term)
        inputs = {
            each: at if each.op is IOTA else build.make(GATHER, [each, at], at.shape, each.dtype)
            for each in elementwise_part(table)
            if not is_elementwise(each)
        }
        return build.mapped(table, at.shape, inputs)

    return rewritten(roots, [GATHER], rule)


def is_movable(table: Term, size: int, stored: Container[Term]) -> bool:
    """Whether gathering `size` elements from the inputs of `table` beats storing it."""
    if table.op is LOAD or table in stored:
        return False
    part = elementwise_part(table)
    inputs = [term for term in part if not is_elementwise(term)]
    for term in inputs:
        loadable = term.op is IOTA or (term.op is LOAD and is_contiguous(term.data))
        if not loadable or term.shape != table.shape:
            return False
    if len(part) > SHORT or any([term.flags & UNFUSED for term in part]):
        return False
    cheap = sum([term.op.cost for term in part]) < COSTLY or size <= 1.5 * table.size
    return cheap and sum([term.op is LOAD for term in inputs]) <= MAX_INPUTS
