"""How a roll, a pad or a concatenation runs. There are three ways.

**Side by side.** A stack of pieces is a choice between them, which the fuser writes out:

    stack([a, b])       ->  where(i < 1, a, b)

**In pieces.** The join is left as it is, and the kernel that reads it runs over one box after
another, in each of which the join is a plain strided load; see `compiler.pieces`. This copies
nothing and computes no positions, but the sources must be stored, and each box costs a call. So it
is for elementwise kernels on the CPU, which `may_split` tells.

**By position**, for the rest. It fuses with a short expression before it and with anything after:

    roll(x, 2)          ->  gather(x, i + where(i < 2, n - 2, -2))
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from fuse.base.elements import INT64
from fuse.base.layout import Shape, View, span, whole
from fuse.base.primitives import CAST, CONCATENATE, GATHER, JOINS, LOAD, PAD, ROLL, VIEW
from fuse.base.segments import Segment, segments
from fuse.compiler.passes.gathers import is_movable
from fuse.compiler.passes.rewriting import Builder, rewritten
from fuse.ir.terms import Term, in_order

LARGE_PIECE = 1 << 14  # elements, from which equal pieces are worth a kernel that unrolls them


def lower(roots: Sequence[Term], may_split: Callable[[Term], bool]) -> list[Term]:
    roots = rewritten(roots, [ROLL], _one_roll)
    joins = [term for term in in_order(roots) if term.op in JOINS]
    readers = Counter(table for term in joins for table in {*map(_table_of, term.sources)})

    def rule(term: Term, old: Term) -> Term | None:
        tables = [_table_of(source) for source in old.sources if source.shape]
        movable = [_is_cast_load(table) or is_movable(table, table.size, roots) for table in tables]
        if term.op is CONCATENATE and _is_stack(term, movable):
            return _side_by_side(term)
        # Several joins of one expression, as in a stencil, would each compute it again.
        fuses = any([moves and readers[table] == 1 for moves, table in zip(movable, tables)])
        return None if may_split(old) and not fuses else _by_position(term)

    return rewritten(roots, JOINS, rule)


def segments_of(term: Term) -> list[list[Segment]]:
    shapes = [arg.shape if isinstance(arg, Term) else () for arg in term.args]
    return segments(term.op, term.data, shapes)


def _one_roll(term: Term, _: Term) -> Term | None:
    (source,) = term.sources
    if source.op is not ROLL:
        return None
    shifts = tuple((a + b) % n for a, b, n in zip(term.data, source.data, term.shape))
    return Builder(term).make(ROLL, source.args, term.shape, term.dtype, shifts)


def _table_of(term: Term) -> Term:
    return term.sources[0] if term.op is VIEW else term


def _is_cast_load(term: Term) -> bool:
    return term.op is CAST and term.sources[0].op is LOAD


def _is_stack(term: Term, movable: list[bool]) -> bool:
    first, *others = pieces = term.sources
    if any([piece.shape != first.shape for piece in others]):
        return False
    if first.shape[term.data] == 1:
        return True
    # A reduction cannot see through this form, so it is for pieces that would be stored otherwise.
    costly = [piece.op is not LOAD and not moves for piece, moves in zip(pieces, movable)]
    return first.size >= LARGE_PIECE and any(costly)


def _side_by_side(term: Term) -> Term:
    build, axis, pieces = Builder(term), term.data, term.sources
    own = pieces[0].shape
    rest = own[axis + 1 :] if own[axis] == 1 else own[axis:]
    shape = (*own[:axis], len(pieces), *rest)
    place = build.count_along(shape, axis)
    one = whole((*own[:axis], 1, *rest))
    *others, result = (build.spread(build.view(piece, one), shape) for piece in pieces)
    for number in reversed(range(len(others))):
        result = build.before(place, number + 1, others[number], result, term.dtype)
    return build.view(result, whole(term.shape))


def _by_position(term: Term) -> Term:
    build, shape, axes = Builder(term), term.shape, segments_of(term)
    if term.op is CONCATENATE:
        axis, result = term.data, None
        for segment in reversed(axes[axis]):
            piece = term.sources[segment.arg]
            if piece.shape[axis] > 1:
                own = clamped(segment._replace(arg=0), shape[axis])
                piece = gathered(build, piece, {axis: own}, shape)
            piece, place = build.spread(piece, shape), build.count_along(shape, axis)
            result = (
                build.before(place, segment.end, piece, result, term.dtype) if result else piece
            )
        assert result is not None
        return result

    moved = {axis: own for axis, own in enumerate(axes) if len(own) > 1}
    if term.op is not PAD or term.data.mode != "constant":
        return gathered(build, term.sources[0], moved, shape)
    inside = {axis: next(each for each in own if not each.arg) for axis, own in moved.items()}
    valid = {axis: clamped(segment, shape[axis]) for axis, segment in inside.items()}
    result = gathered(build, term.sources[0], valid, shape)
    for axis, segment in inside.items():
        place, (low, high) = build.count_along(shape, axis), term.args[1 + 2 * axis : 3 + 2 * axis]
        result = build.before(place, segment.start, low, result, term.dtype)
        result = build.before(place, segment.end, result, high, term.dtype)
    return result


def clamped(segment: Segment, extent: int) -> list[Segment]:
    """A segment, with its first element repeated elsewhere so that every position is valid."""
    around = [Segment(0, segment.start, 0, 0), segment, Segment(segment.end, extent, 0, 0)]
    return [each for each in around if each.end > each.start]


def gathered(build: Builder, source: Term, moved: dict[int, list[Segment]], shape: Shape) -> Term:
    """`source` in `shape`, with its `moved` axes read through their segments."""

    def locate(strides: Shape) -> tuple[Any, int]:
        # An axis whose segments only shift, as a roll's do, goes on counting with those that stay.
        jumping = {axis for axis, own in moved.items() if any([each.step != 1 for each in own])}
        counting = tuple([0 if axis in jumping else stride for axis, stride in enumerate(strides)])
        at, first = build.ramp(shape, counting)
        for axis, own in moved.items():
            place, stride, along = build.count_along(shape, axis), strides[axis], None
            for start, end, begin, step, _ in reversed(own):
                here: Any = (begin - step * start) * stride
                if step and axis in jumping:
                    here = build.apply("add", build.apply("multiply", place, step * stride), here)
                along = here if along is None else build.before(place, end, here, along, INT64)
            at = along if at is None else build.apply("add", at, along)
        return at, -first

    return gathered_at(build, source, shape, locate)


def gathered_at(
    build: Builder, source: Term, shape: Shape, locate: Callable[[Shape], tuple[Any, int]]
) -> Term:
    """Elements of `source`. Given its strides, `locate` has their offsets, in two parts to add.

    The second is a number, so that the neighbours in a stencil can share the first.
    """
    if _is_cast_load(source):
        loaded = gathered_at(build, source.sources[0], shape, locate)
        return build.apply(CAST, loaded, dtype=source.dtype)
    table, view = _table_of(source), source.data if source.op is VIEW else whole(source.shape)
    if source.op is LOAD:  # the memory that it spans, so that a slice needs no copy
        low, high = span(source.data)
        table = build.load(source, View((high - low,), (1,), low))
        view = source.data._replace(offset=-low)
    at, rest = locate(view.strides)
    at = build.apply("add", 0 if at is None else at, rest + view.offset)
    return build.make(GATHER, [table, build.spread(at, shape)], shape, source.dtype)
