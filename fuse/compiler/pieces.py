"""Splitting a kernel's space into boxes, in each of which every join is a plain strided load.

`u + roll(u, 1, 0) + roll(u, 1, 1)` is one kernel with three inputs. It runs on four boxes, with
other addresses in each:

    +-+---------+
    |a|    b    |     in b, the first roll reads the last row of u
    +-+---------+
    |c|    d    |     in d, both read u itself, one row up or one column left
    +-+---------+
"""

from collections.abc import Container, Sequence
from math import prod
from typing import NamedTuple, TypeAlias

from fuse.base.boxes import Box, course_of
from fuse.base.layout import Shape, View, broadcast, compose, dot, whole
from fuse.base.primitives import COPY, JOINS, LOAD, VIEW
from fuse.base.segments import Segment
from fuse.compiler.passes.joins import segments_of
from fuse.ir.terms import Slot, Term

MAX_BOXES = 128

# Where an operand is: a view of a stored term or of a scalar, or with neither, of an index.
Place: TypeAlias = tuple[Term | Slot | None, View]


class CannotSplit(Exception):
    """These joins must be read by position after all."""

    def __init__(self, joins: Sequence[Term]) -> None:
        self.joins = joins


class _Cut(NamedTuple):
    axis: int
    length: int


def behind_views(term: Term, join: Term) -> tuple[Term, View]:
    """The term that holds the elements of `term`, a source of `join`, and their view of it."""
    view = whole(term.shape)
    while term.op in (VIEW, COPY) and term.sources:
        (source,) = term.sources
        inner = term.data if term.op is VIEW else broadcast(whole(source.shape), term.shape)
        deeper = compose(view, inner)
        if deeper is None or (source.op is LOAD and not compose(deeper, source.data)):
            break
        if source.size > 2 * join.size and source.op is not LOAD:
            break  # only a small part of it is wanted
        term, view = source, deeper
    return term, view


def tables_of(join: Term) -> list[Term]:
    """What must be in memory for a kernel to read `join`."""
    return [behind_views(source, join)[0] for source in join.sources]


def boxes(
    shape: Shape, places: Sequence[Place], joins: Sequence[int], strided: Container[Term]
) -> list[list[Place]]:
    """The places of the operands in each box, largest first.

    `joins` says which places are joins, and `strided` which loads are read in their own layout.
    """
    segments = {join: segments_of(join) for join in {places[n][0] for n in joins}}  # type: ignore[arg-type]
    found: list[list[Place]] = []
    waiting = [Box((0,) * len(shape), shape)]
    while waiting and len(found) + len(waiting) <= MAX_BOXES:
        start, extents = part = waiting.pop()
        box = [(t, View(extents, v.strides, v.offset + dot(start, v.strides))) for t, v in places]
        for number in joins:
            join, view = box[number]
            assert isinstance(join, Term)
            result = _resolved(join, segments[join], view, strided)
            if result is None:
                raise CannotSplit([join])
            if isinstance(result, _Cut):
                waiting += part.cut(result.axis, [result.length])[::-1]
                break
            box[number] = result
        else:
            found.append(box)
    if waiting:
        raise CannotSplit([t for t, _ in places if isinstance(t, Term) and t.op in JOINS])
    return sorted(found, key=lambda box: -prod(box[0][1].shape))


def _resolved(
    join: Term, segments: list[list[Segment]], view: View, strided: Container[Term]
) -> Place | _Cut | None:
    """`view` of a join as a place; or where to cut the box first; or None if it cannot be one."""
    if (course := course_of(view, join.shape)) is None:
        return None
    corner, steps = course.corner, course.steps
    chosen = []
    for axis, own in enumerate(segments):
        at, low, high = corner[axis], course.lows[axis], course.highs[axis]
        segment = next(each for each in own if at < each.end)
        if low < segment.start or high >= segment.end:
            along = max(range(len(steps)), key=lambda k: abs(steps[k][axis]))
            step = steps[along][axis]
            room = segment.end - 1 - at if step > 0 else at - segment.start
            return _Cut(along, max(min(room // abs(step) + 1, view.shape[along] - 1), 1))
        chosen.append(segment)

    arg = join.args[max([segment.arg for segment in chosen], default=0)]
    if isinstance(arg, Slot):
        return arg, View(view.shape, (0,) * len(view.shape))
    table, inside = behind_views(arg, join)
    memory = compose(inside, table.data) if table in strided else inside
    assert memory is not None
    strides = [segment.step * stride for segment, stride in zip(chosen, memory.strides)]
    first = [each.first + (at - each.start) * each.step for each, at in zip(chosen, corner)]
    offset = memory.offset + dot(first, memory.strides)
    return table, View(view.shape, tuple([dot(step, strides) for step in steps]), offset)
