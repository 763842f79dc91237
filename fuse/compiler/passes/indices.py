"""Arithmetic on positions in 32 bits, which a GPU does two to four times as fast as in 64.

    gather(x, i + where(i < 2, n - 2, -2))
    ->  gather(x, int64(j + where(j < 2, n - 2, -2))), with j = int32(i)

It is for what the other passes compute from counts and constants alone, since the range of that is
known. Where a value might not fit, as in an array of 2**31 elements, it stays as it is.
"""

from collections.abc import Sequence
from typing import Any

from fuse.base.elements import BOOL, INT32, INT64
from fuse.base.primitives import CAST, CONSTANT, IOTA, VIEW, WHERE
from fuse.compiler.passes.rewriting import Builder, rewritten
from fuse.ir.terms import Term, in_order

LIMIT = 2**31


def narrowed(roots: Sequence[Term]) -> list[Term]:
    reaches = _reaches(in_order(roots))
    narrow: dict[Term, Term] = {}

    def rule(term: Term, old: Term) -> Term | None:
        if old not in reaches:
            return None
        build = Builder(term)

        def argument(arg: Any, was: Any) -> Any:
            if type(was) is not Term:
                return arg
            if was.op is CONSTANT:
                return build.make(CONSTANT, (), (), INT32, was.data)
            if was.op is IOTA:
                return build.apply(CAST, arg, dtype=INT32)
            return narrow.get(was, arg)

        args = list(map(argument, term.args, old.args))
        if term.dtype == BOOL:
            return build.make(term.op, args, term.shape, BOOL)
        narrow[old] = build.make(term.op, args, term.shape, INT32, term.data)
        return build.apply(CAST, narrow[old])

    ops: list[Any] = [term.op for term in reaches if term.sources]
    return rewritten(roots, list(set(ops)), rule)


def _reaches(terms: Sequence[Term]) -> dict[Term, int]:
    """The terms that fit in 32 bits, each with the furthest that it gets from zero."""
    reaches: dict[Term, int] = {}
    for term in terms:
        args = term.args[term.op is WHERE :]
        each = [reaches[arg] for arg in args if arg in reaches and arg.dtype == INT64]
        if term.op is IOTA:
            reach = term.size
        elif term.op is CONSTANT:
            reach = abs(term.data)
        elif len(each) < len(args) or term.positions:  # the user's own keeps its type
            continue
        elif term.op in (VIEW, WHERE) or term.op.name == "less":
            reach = max(each)
        elif term.op.name == "add":
            reach = each[0] + each[1]
        elif term.op.name == "multiply":
            reach = each[0] * each[1]
        else:
            continue
        if reach < LIMIT:
            reaches[term] = reach
    return reaches
