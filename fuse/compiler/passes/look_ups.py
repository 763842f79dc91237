"""Looking bytes up in a table on the CPU, without widening them to positions first.

    table[image]        gather(table, cast<int64>(image))
                    ->  gather(table, image)

The kernel then has eight times as many lanes in a register, and can look bytes up with shuffles,
which read the first 256 elements whatever the image holds. So a shorter table is left alone.
"""

from collections.abc import Sequence

import numpy as np

from fuse.base.primitives import CAST, GATHER
from fuse.compiler.passes.rewriting import Builder, rewritten
from fuse.ir.terms import Term


def by_bytes(roots: Sequence[Term]) -> list[Term]:
    def rule(term: Term, old: Term) -> Term | None:
        table, at = term.sources
        if at.op is not CAST or table.size < 256 or [s.dtype for s in at.sources] != [np.uint8]:
            return None
        return Builder(term).make(GATHER, [table, *at.sources], term.shape, term.dtype)

    return rewritten(roots, [GATHER], rule)
