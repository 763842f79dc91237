# cython: annotation_typing=False, auto_pickle=False
"""Using a plan again for a graph that differs from its own only in sizes, strides and offsets.

What a plan decided stays: its cuts, its kernels and their source. Only the numbers that the kernels
are given change. To find them, the views of each kernel are pushed from its results to its loads
once more, along the route that the fuser took. That is also the check: if a view that was one now
splits in two, or no strides express it, the plan does not fit and a new one is made.
"""

from collections.abc import Hashable, Sequence
from typing import Any

from fuse.base.boxes import with_edges
from fuse.base.layout import View, compose, distinct, is_contiguous, whole
from fuse.base.ops import Op
from fuse.base.primitives import CHECK, CONSTANT, IOTA, LOAD, PAD, REDUCE, ROLL, SCAN, UPDATE, VIEW
from fuse.compiler.body import Access, Scalar, Sight, Table, Tape
from fuse.compiler.codegen import Unit
from fuse.compiler.fuser import LARGE, UNROLL, Fusion, rows_stay_in_cache, sight_of
from fuse.compiler.space import squeeze
from fuse.compiler.updates import written_part
from fuse.ir.terms import Term


def structure(terms: Sequence[Term], roots: Sequence[Term]) -> Hashable:
    """Equal for graphs that the planner treats alike. Long extents count only as equal or not."""
    names: dict[int, int] = {}
    key: list[Any] = [[root.order for root in roots]]
    for term in terms:
        shape = [n if n <= UNROLL else -names.setdefault(n, len(names) + 1) for n in term.shape]
        args = [arg.order if type(arg) is Term else arg for arg in term.args]
        key += (term.op, term.dtype, term.flags, term.size >= LARGE, _detail(term), shape, args)
    return tuple([tuple(item) if type(item) is list else item for item in key])


def _detail(term: Term) -> Hashable:
    op, data = term.op, term.data
    if op is LOAD:
        return is_contiguous(data), _still(data)
    if op is VIEW:  # how much of its source it shows decides whether that is worth storing
        return _still(data), (4 * distinct(data) // max(term.sources[0].size, 1)).bit_length()
    if op is CONSTANT:
        return data if abs(data) <= UNROLL else None
    if op is UPDATE:
        return written_part(term)[0].edges(term.shape)
    if op is REDUCE:
        return data, rows_stay_in_cache(term)
    return None if op in (ROLL, PAD, CHECK) else data


def _still(view: View) -> tuple[bool, ...]:
    return tuple([not stride for stride in view.strides])


def refitted(
    fusion: Fusion, tape: Tape, unit: Unit, new: dict[Term, Term], target: View | None
) -> tuple[Fusion, Unit] | None:
    """One kernel for the `new` terms; None if it does not fit them."""
    extents = {a: b for term in fusion.sights for a, b in zip(term.shape, new[term].shape)}
    extents |= {a: b for root in fusion.roots for a, b in zip(root.domain, new[root].domain)}
    roots, box = [new[root] for root in fusion.roots], fusion.box
    if fusion.box:
        box = with_edges(fusion.box.edges(squeeze(fusion.roots[0].shape)), squeeze(roots[0].shape))
        if any([min(a, 2) != min(b, 2) for a, b in zip(fusion.box.extents, box.extents)]):
            return None
        extents |= dict(zip(fusion.box.extents, box.extents))
    if fusion.product or not extents.keys() >= set(fusion.space.shape):
        return None
    space = fusion.space._replace(shape=tuple([extents[n] for n in fusion.space.shape]))
    result = Fusion(roots, space, box)
    views: dict[tuple[Term, View], View] = {}
    fields: dict[Any, Any] = {}
    outputs: dict[Term, list[View | None]] = {}

    def see(term: Term, old: View, view: View) -> bool:
        return (old[1] == view[1] or _still(old) == _still(view)) and views.setdefault(
            (term, old), view
        ) == view

    for root in fusion.roots:
        before, after = fusion.views_of(root), result.views_of(new[root])
        if len(before) != len(after) or not all([see(root, *pair) for pair in zip(before, after)]):
            return None
        outputs[root] = [compose(view, target or whole(new[root].shape)) for view in after]

    for term, sights in fusion.sights.items():
        is_check = term.op is CHECK and term not in fusion.loads
        if is_check and sum([distinct(views[term, old]) for old in sights]) != new[term].size:
            return None
        for old, sight in sights.items():
            view, value = views[term, old], tape.values[term, old]
            if sight.kind == "load" or term.op is IOTA:
                memory = new[term].data if term in tape.in_memory else whole(new[term].shape)
                fields[value.args[0]] = view if term.op is IOTA else compose(view, memory)  # type: ignore[union-attr]
                continue
            if term.op is CONSTANT:
                fields[value] = new[term].data
            if type(term.op) is Op and all([not arg or arg[1] is old for arg in sight.args]):
                if not all([see(arg[0], old, view) for arg in sight.args if arg]):
                    return None
                continue
            fresh: Sight | None = sight_of(new[term], view, space, sight.kind == "unroll")
            if fresh is None or fresh.kind != sight.kind:
                return None
            if term.op is SCAN and [view] != space.place(new[term].shape):
                return None
            if not all([not a or (b and see(*a, b[1])) for a, b in zip(sight.args, fresh.args)]):
                return None
            if sight.position is not None:
                fields[tape.indices[sight.position].args[0]] = fresh.position
    for (term, place), scalar in tape.scalars.items():
        if scalar.slot is None and place >= 0:
            fields[scalar] = new[term].args[place].data  # type: ignore[union-attr]

    accesses = []
    for access in unit.accesses:
        written = access.term if access.role == "out" else None
        seen = outputs[written].pop(0) if written else fields[access]
        if seen is None or _still(seen) != _still(access.view):
            return None
        accesses.append(Access(access.role, access.term and new[access.term], seen, access.dtype))
    scalars: list[Scalar] = [
        Scalar(s.dtype, s.slot, fields[s], s.divisor) if s in fields else s for s in unit.scalars
    ]
    tables = [Table(new[table.term]) for table in unit.tables]
    if any([t.term.op is LOAD and not is_contiguous(t.term.data) for t in tables]):
        return None
    result.joins = [new[join] for join in fusion.joins]
    return result, Unit(unit.code, accesses, tables, scalars, unit.copied)
