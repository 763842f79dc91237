"""Rewrites between recording and planning, which decide how to run what the user wrote.

A pass is a function from roots to roots. It is one `Rule`, applied to each term by `rewritten`.
`lowered` lists the passes in order.
"""

from collections.abc import Callable, Sequence

from fuse.base.primitives import GATHER, JOINS, PLACE, SELECT
from fuse.compiler.passes import gathers, indices, joins, look_ups, masks, products, writes
from fuse.ir.terms import Term, in_order

_REWRITTEN = {GATHER, PLACE, SELECT, *JOINS}  # the operations that some pass looks at


def lowered(roots: Sequence[Term], may_split: Callable[[Term], bool], on_gpu: bool) -> list[Term]:
    """Terms for `roots` that the fuser understands. `may_split` is explained in `joins`."""
    if on_gpu:
        roots = writes.by_position(products.with_half_factors(roots))
    if not _REWRITTEN.isdisjoint([term.op for term in in_order(roots)]):
        roots = masks.without_selecting(roots)
        roots = masks.by_ranks(roots)
        roots = joins.lower(roots, may_split)
        roots = gathers.sink(roots)
        roots = roots if on_gpu else look_ups.by_bytes(roots)
    return indices.narrowed(roots) if on_gpu else list(roots)
