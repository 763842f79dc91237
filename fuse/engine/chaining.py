# cython: annotation_typing=False, auto_pickle=False
"""Which elementwise terms of a replayed graph run together, as a chain of `fuse.direct`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fuse.base.primitives import COPY, WHERE
from fuse.direct.available import chain_of
from fuse.ir.terms import Term

LEAST_SIZE = 1 << 14  # elements, below which a temporary stays in the cache anyway
MOST_TERMS, MOST_INPUTS = 24, 12


def chains(functions: dict[Term, Any], roots: Sequence[Term]) -> dict[Term, tuple[Any, list[Any]]]:
    """For each term that is still computed by a call of its own, that function and its arguments.

    `functions` has a function for each term, in order.
    """
    uses = Counter([*roots, *[source for term in functions for source in term.sources]])
    calls, inside = [], set()
    for term in reversed(functions):
        if term in inside:
            continue
        members, inputs = _gathered(term, functions, uses)
        # NumPy copies what a call broadcasts, which takes longer than the call.
        broadcasts = any([1 < each.size < term.size for each in term.sources])
        is_worthwhile = members and (len(members) > 1 or broadcasts)
        if is_worthwhile and (chain := _chain(members, inputs, functions)) is not None:
            inside.update(members)
            calls.append((term, (chain, inputs)))
        else:
            calls.append((term, (functions[term], list(term.args))))
    return dict(reversed(calls))


def _is_link(term: Term, functions: dict[Term, Any]) -> bool:
    is_elementwise = term.op in (COPY, WHERE) or type(functions.get(term)) is np.ufunc
    return is_elementwise and term.size >= LEAST_SIZE


def _gathered(last: Term, functions: dict[Term, Any], uses: Any) -> tuple[list[Term], list[Any]]:
    """`last` and the terms of its shape that nothing else needs, in order; and what they read."""
    if not _is_link(last, functions):
        return [], []
    members, reads = [last], Counter(last.args)
    for term in members:
        for source in term.sources:
            is_private = source.shape == last.shape and reads[source] == uses[source]
            has_room = len(members) < MOST_TERMS and len(reads) < MOST_INPUTS
            if is_private and has_room and _is_link(source, functions):
                members.append(source)
                del reads[source]
                reads.update(source.args)
    return sorted(members, key=lambda term: term.order), list(reads)


def _chain(members: list[Term], inputs: list[Any], functions: dict[Term, Any]) -> Any:
    numbers = {value: number for number, value in enumerate([*inputs, *members])}
    calls = [
        (
            None if term.op is COPY else functions[term],
            [numbers[arg] for arg in term.args],
            [each.dtype for each in (*term.args, term)],
        )
        for term in members
    ]
    return chain_of(calls, len(inputs), members[-1].shape)
