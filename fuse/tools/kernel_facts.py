"""What to call the parts of a plan, and how much memory traffic they make."""

from collections.abc import Sequence
from math import prod

from fuse.base.layout import distinct, span
from fuse.base.primitives import CAST, IOTA, LOAD, VIEW
from fuse.compiler.plans import Step
from fuse.ir.names import op_name
from fuse.ir.terms import Term


def operations(step: Step) -> list[Term]:
    """What a kernel computes, less what only moves or names values."""
    return [term for term in step.computes if term.op.cost]


def kernel_name(step: Step) -> str:
    """Up to three of the costliest operations, in order, and the start of the key."""
    costs = {op_name(term): term.op.cost for term in operations(step)}
    chosen = sorted(costs, key=lambda name: -costs[name])[:3]
    names = [name for name in costs if name in chosen] or ["copy"]
    return "_".join([*names, step.unit.code.key[:4]])


def bytes_moved(step: Step, addresses: Sequence[int]) -> int:
    """The bytes that a kernel reads and writes, given the address of each operand.

    Broadcast or overlapping operands count once, since the repeats come from the cache.
    """
    total = 0
    for role in ("in", "out"):
        pieces = []
        for access, address in zip(step.unit.accesses, addresses):
            if access.role == role:
                size, view = access.dtype.itemsize, access.view._replace(offset=0)
                low, high = (address + end * size for end in span(view))
                pieces.append((low, high, distinct(view) * size))
        start = end = touched = 0
        for low, high, nbytes in sorted(pieces):
            if low >= end:
                total += min(touched, end - start)
                start, touched = low, 0
            end, touched = max(end, high), touched + nbytes
        total += min(touched, end - start)
    for unit, _, places in step.pieces:  # the boundaries, which have kernels of their own
        if unit is not step.unit:
            moved = [(a, view) for a, (_, view) in zip(unit.accesses, places) if a.role != "index"]
            total += sum([distinct(view) * access.dtype.itemsize for access, view in moved])
    visits = prod(step.problem.shape)
    return total + sum(min(t.term.size, visits) * t.term.dtype.itemsize for t in step.unit.tables)


def bytes_unfused(steps: Sequence[Step]) -> int:
    """The bytes that one kernel for each operation would read and write."""

    def read(term: Term) -> int:
        if term.op is IOTA:
            return 0
        if term.op is CAST:
            return read(term.sources[0])
        return (distinct(term.data) if term.op in (LOAD, VIEW) else term.size) * term.dtype.itemsize

    # An index or a cast that is not itself a result is taken as part of the operation after it.
    results = {term for step in steps for term in step.outputs}
    terms = {t for step in steps for t in operations(step) if t.op not in (IOTA, CAST)}
    terms |= {t for t in results if not (t.op is VIEW and t.sources[0] in terms)}
    return sum(term.nbytes + sum(map(read, set(term.sources))) for term in terms)
