"""Writes to slices on a GPU, where a launch for each box would cost more than a test does.

    a[1:-1] += f(x[2:])     ->  where(1 <= i < n - 1, a + f(x[clip(i + 1, 2, n - 1)]), a)

The value is computed at every element, from inputs that are moved to the places that they are
written to. An input that lies there already, as `a` does, is read as it is. It loses where the
value is costly and the part is thin. The CPU runs box by box instead: see `compiler.sweeps`.
"""

from collections.abc import Sequence

from fuse.base.boxes import as_box
from fuse.base.layout import View, broadcast, whole
from fuse.base.primitives import COPY, LOAD, UPDATE, VIEW
from fuse.base.segments import Segment
from fuse.compiler.body import Sight
from fuse.compiler.passes.joins import clamped, gathered
from fuse.compiler.passes.rewriting import Builder, elementwise_part, is_elementwise, rewritten
from fuse.compiler.updates import side_of, written_part
from fuse.ir.terms import Term, in_order


def by_position(roots: Sequence[Term]) -> list[Term]:
    if not any([term.op is UPDATE for term in in_order(roots)]):
        return list(roots)
    return rewritten(rewritten(roots, [VIEW], _past_updates), [UPDATE], _as_choice)


def _past_updates(term: Term, _: Term) -> Term | None:
    """A view that shows one side of an update is a view of that side."""
    build, (source,), view = Builder(term), term.sources, term.data
    while source.op is UPDATE and isinstance(side := side_of(source, view), Sight):
        if not any(side.args):
            return build.make(COPY, source.args[1:], term.shape, term.dtype)
        source, view = next(filter(None, side.args))
    if source is term.sources[0]:
        return None
    return build.make(VIEW, [source], term.shape, term.dtype, view)


def _as_choice(term: Term, _: Term) -> Term:
    build, (old, value) = Builder(term), term.args
    (start, extents), _strides = written_part(term)
    if isinstance(value, Term) and value.shape:
        leaves = [each for each in elementwise_part(value) if not is_elementwise(each)]
        value = build.mapped(value, term.shape, {each: _moved(each, term) for each in leaves})
    for axis, (first, extent) in enumerate(zip(start, extents)):
        place = build.count_along(term.shape, axis)
        if first:
            value = build.before(place, first, old, value, term.dtype)
        if first + extent < term.shape[axis]:
            value = build.before(place, first + extent, value, old, term.dtype)
    return value  # type: ignore[return-value]


def _moved(leaf: Term, update: Term) -> Term:
    """An input of an update's value, over the whole array. Outside the part it is unspecified."""
    build, shape = Builder(update), update.shape
    if leaf.op is VIEW and leaf.data == update.data and leaf.sources[0].shape == shape:
        return leaf.sources[0]
    found = as_box(update.data, shape)
    assert found is not None
    (start, extents), axes = found
    own = leaf.data if leaf.op in (LOAD, VIEW) else whole(leaf.shape)
    steps = broadcast(own, update.data.shape).strides
    strides = tuple([steps[axis] if axis >= 0 else 0 for axis in axes])
    # In the array's own axes, with an extent of 1 where it does not move.
    view = View(tuple([n if step else 1 for n, step in zip(extents, strides)]), strides, own.offset)
    if leaf.op is LOAD:
        source = build.load(leaf, view)
    else:
        source = build.view(leaf.sources[0] if leaf.op is VIEW else leaf, view)
    moved = {
        axis: clamped(Segment(first, first + extent), shape[axis])
        for axis, (first, extent) in enumerate(zip(start, extents))
        if strides[axis] and extent < shape[axis]
    }
    wide = tuple([n if step else 1 for n, step in zip(shape, strides)])
    return gathered(build, source, moved, wide) if moved else source
