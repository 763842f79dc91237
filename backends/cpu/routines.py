"""How a problem runs on the CPU: which way the lanes lie, and the sizes of tiles and blocks.

Everything here is pure. The thread count is no input, so it cannot change the order of a sum.
"""

from fuse.base.backend import Code, Problem

from .elementwise import Elementwise
from .plan import Routine
from .rows import Rows
from .scatters import in_order


def choose(code: Code, problem: Problem, vector_bytes: int) -> Routine:
    if code.family == "elementwise":
        each = Elementwise(code, problem, vector_bytes)
        if code.combine:
            return in_order(each)
        if len(problem.shape) == 1:
            return each.flat()
        return each.tiled() or each.short_lines() or each.lines() or each.flat()
    rows = Rows(code, problem, vector_bytes)
    costs = {
        rows.along: rows.along_cost(),
        rows.narrow: rows.narrow_cost(),
        rows.across: rows.across_cost(),
        rows.pairs: rows.pairs_cost(),
    }
    return min(costs, key=costs.__getitem__)()
