"""Time loops that are read at irregular intervals.

Each read evaluates another number of steps, which would be another kernel. Once that has happened
a few times, such a graph runs in stages of 1, 4, 16, ... steps, so that a handful of kernels serve
for every length. Steps are found as a period in the graph's levels, counted down from its roots.
"""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from fuse.base.primitives import COPY, LOAD, VIEW
from fuse.engine.program import Program
from fuse.ir.terms import Term, Trace

PATIENCE = 3  # lengths of one loop that get a kernel of their own
BASE = 4
MAX_LOOPS = 256

# For each kind of step, the programs whose results it has gone on from.
_starts: OrderedDict[Any, set[int]] = OrderedDict()
_stages: WeakKeyDictionary[Program, list[list[int]]] = WeakKeyDictionary()


def stages(program: Program, walk: Trace) -> list[list[int]]:
    """Groups of positions in `walk` to evaluate, in order, before its roots."""
    if program.launches or not walk.continues:
        return []
    if program not in _stages:
        _stages[program] = _plan(program, walk)
    return _stages[program]


def _plan(program: Program, walk: Trace) -> list[list[int]]:
    origins = [walk.nodes[term.positions[0]].data.origin for term in program.loads]
    depth = dict.fromkeys(program.terms, 0)
    for term in reversed(program.terms):
        for source in term.sources:
            depth[source] = max(depth[source], depth[term] + _works(term))
    levels: dict[int, list[Any]] = {}
    for term in filter(_works, program.terms):
        levels.setdefault(depth[term], []).append((term.op.name, term.dtype.str, term.shape))
    pattern = [tuple(sorted(levels[level])) for level in sorted(levels)]
    found = _period(pattern)
    if found is None:
        return []
    first, period, last = found
    starts = _starts.setdefault(frozenset(pattern[first : first + period]), set())
    if len(_starts) > MAX_LOOPS:
        _starts.popitem(last=False)
    if len(starts) < PATIENCE:
        # A sweep over chain lengths starts from the same inputs each time; a loop does not.
        starts.add(hash(frozenset(map(id, origins))))
        return []

    def crossing(level: int) -> list[Term]:
        users = (term for term in program.terms if depth[term] < level and _works(term))
        sources = {_behind_views(source) for term in users for source in term.sources}
        deep = [term for term in sources if depth[term] >= level and _works(term)]
        return sorted(deep, key=lambda term: term.order)

    # Cut where a step hands on the least.
    top = min(range(first, first + period), key=lambda at: sum(t.nbytes for t in crossing(at + 1)))
    cuts, steps = [top + 1], (last - top - 1) // period
    while steps > 0:
        stride = max(BASE**k for k in range(8) if BASE**k <= steps)
        cuts.append(cuts[-1] + stride * period)
        steps -= stride
    return [[p for term in crossing(cut) for p in term.positions] for cut in reversed(cuts)]


def _works(term: Term) -> bool:
    return term.op not in (LOAD, VIEW, COPY) and bool(term.args)


def _behind_views(term: Term) -> Term:
    while term.op in (VIEW, COPY) and term.sources:
        term = term.sources[0]
    return term


def _period(pattern: Sequence[Any]) -> tuple[int, int, int] | None:
    """The start, period and end of a stretch that repeats over most of `pattern`."""
    middle = len(pattern) // 2
    for period in range(1, len(pattern) // 3 + 1):
        first = last = middle - period // 2
        while first and pattern[first - 1] == pattern[first - 1 + period]:
            first -= 1
        while last + period < len(pattern) and pattern[last] == pattern[last + period]:
            last += 1
        if last - first >= max(2 * period, len(pattern) // 2):
            return first, period, last + period
    return None
