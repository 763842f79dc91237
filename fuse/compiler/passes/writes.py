"""Writes to slices on a GPU, where a launch for each box would cost more than a test does.

    a[1:-1] += f(x[2:])     ->  where(inside, a + f(x[where(inside, i, 1) + 1]), a)
                                with inside = 1 <= i < n - 1

The value is computed at every element, from inputs that are moved to the places that they are
written to. An input that lies there already, as `a` does, is read as it is. It loses where the
value is costly and the part is thin. The CPU runs box by box instead: see `compiler.sweeps`.
"""

from collections.abc import Sequence
from functools import partial, reduce

from fuse.base.boxes import Box, as_box
from fuse.base.elements import BOOL
from fuse.base.layout import Shape, View, broadcast, dot, whole
from fuse.base.primitives import COPY, LOAD, UPDATE, VIEW, WHERE
from fuse.compiler.body import Sight
from fuse.compiler.passes.joins import gathered_at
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
    if isinstance(value, Term) and value.shape:
        leaves = [each for each in elementwise_part(value) if not is_elementwise(each)]
        value = build.mapped(value, term.shape, {each: _moved(each, term) for each in leaves})
    inside = _inside(build, written_part(term)[0], term.shape)
    if inside is None:
        return build.make(COPY, [value], term.shape, term.dtype)
    return build.apply(WHERE, inside, value, old, dtype=term.dtype)


def _inside(build: Builder, box: Box, shape: Shape) -> Term | None:
    """Whether each element is in a box, or None if all are. An axis of extent 1 is not tested."""
    tests = []
    for axis, (first, extent, length) in enumerate(zip(box.start, box.extents, shape)):
        place = build.count_along(shape, axis)
        if first and length > 1:
            tests.append(build.apply("less", first - 1, place, dtype=BOOL))
        if first + extent < length:
            tests.append(build.apply("less", place, first + extent, dtype=BOOL))
    return reduce(partial(build.apply, "bitwise_and", dtype=BOOL), tests) if tests else None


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
    wide = tuple([n if step else 1 for n, step in zip(shape, strides)])
    if (inside := _inside(build, found[0], wide)) is None:
        return source

    def locate(strides: Shape) -> tuple[Term | None, int]:
        moving = tuple([stride if n > 1 else 0 for stride, n in zip(strides, view.shape)])
        at, first = build.ramp(wide, moving)
        corner = first + dot(start, moving)
        return at and build.apply(WHERE, inside, at, corner), -corner

    return gathered_at(build, source, wide, locate)
