"""What a kernel sees of a write to a slice: what was written, what was kept, or their border."""

from functools import lru_cache
from typing import NamedTuple

from fuse.base.boxes import Box, as_box, course_of
from fuse.base.layout import Shape, View, broadcast, dot, whole
from fuse.compiler.body import Sight
from fuse.ir.terms import Term


class Border(NamedTuple):
    """The places along one axis of a view at which it enters or leaves what was written."""

    axis: int
    places: list[int]


def written_part(update: Term) -> tuple[Box, Shape]:
    """The box that an update writes, and its value's stride along each axis of the array."""
    value = update.args[1]
    return _written_part(update.data, update.shape, value.shape if isinstance(value, Term) else ())


@lru_cache(maxsize=256)
def _written_part(view: View, shape: Shape, value_shape: Shape) -> tuple[Box, Shape]:
    found = as_box(view, shape)
    assert found is not None  # other writes do not wait
    strides = broadcast(whole(value_shape), view.shape).strides
    return found[0], tuple([strides[axis] if axis >= 0 else 0 for axis in found[1]])


def side_of(update: Term, view: View) -> Sight | Border | None:
    """None if `view` crosses a border, and no cut along one of its axes would follow that."""
    (start, extents), strides = written_part(update)
    course = course_of(view, update.shape)
    if course is None:
        return None
    old, value = update.args
    assert isinstance(old, Term)
    crossed = []
    for axis, (first, extent) in enumerate(zip(start, extents)):
        low, high = course.lows[axis] - first, course.highs[axis] - first
        if high < 0 or low >= extent:
            return Sight("kept", ((old, view), None))
        if low < 0 or high >= extent:
            crossed.append(axis)
    if not crossed:
        offset = dot(course.corner, strides) - dot(start, strides)
        inside = View(view.shape, tuple([dot(step, strides) for step in course.steps]), offset)
        return Sight("written", (None, (value, inside) if isinstance(value, Term) else None))

    axis = crossed[0]  # the slowest, so that the slabs outside keep their long rows
    moving = [own for own, step in enumerate(course.steps) if step[axis]]
    if len(moving) > 1:
        return None
    step, at = course.steps[moving[0]][axis], course.corner[axis]
    ends = (start[axis], start[axis] + extents[axis])
    places = {-((at - end) // step) if step > 0 else (at - end) // -step + 1 for end in ends}
    return Border(moving[0], sorted([k for k in places if 0 < k < view.shape[moving[0]]]))
