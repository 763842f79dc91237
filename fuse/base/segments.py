"""Where each element of a roll, a pad or a concatenation comes from.

Along any one axis, such a result is a few segments, each a strided run of an argument:

    roll(x, 2)               [3 4] [0 1 2]
    pad(x, 2, "reflect")     [2 1] [0 1 2 3 4] [3 2]
    pad(x, 2, "edge")        [0 0] [0 1 2 3 4] [4 4]
"""

from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from fuse.base.layout import Shape
from fuse.base.primitives import PAD, ROLL, AnyOp

Widths: TypeAlias = tuple[tuple[int, int], ...]  # before and after, for each axis


class Padding(NamedTuple):
    widths: Widths
    mode: str


class Segment(NamedTuple):
    """Places `start` to `end` along an axis hold elements `first`, `first + step`, ... of `arg`."""

    start: int
    end: int
    first: int = 0
    step: int = 1
    arg: int = 0


def segments(op: AnyOp, data: Any, shapes: list[Shape]) -> list[list[Segment]]:
    """The segments of each axis, for a node whose arguments have `shapes`.

    Where the axes name different arguments, as in the corner of a constant pad, the last that
    names any but the first argument wins.
    """
    shape = shapes[0]
    if op is ROLL:
        found = [[Segment(0, k, n - k), Segment(k, n)] for k, n in zip(data, shape)]
    elif op is PAD:
        found = [_padded(n, data.widths[k], data.mode, k) for k, n in enumerate(shape)]
    else:
        found = [[Segment(0, n)] for n in shape]
        ends = list(accumulate(each[data] for each in shapes))
        found[data] = [Segment(a, b, arg=i) for i, (a, b) in enumerate(zip([0, *ends], ends))]
    return [[each for each in axis if each.end > each.start] for axis in found]


def _padded(extent: int, widths: tuple[int, int], mode: str, axis: int) -> list[Segment]:
    before, after = widths
    end, last = before + extent, extent - 1
    inside = Segment(before, end)
    if mode == "constant":
        fill = 1 + 2 * axis
        return [Segment(0, before, 0, 0, fill), inside, Segment(end, end + after, 0, 0, fill + 1)]
    if mode == "edge" or extent == 1:
        return [Segment(0, before, 0, 0), inside, Segment(end, end + after, last, 0)]

    # The other modes repeat the array, forwards or mirrored, for as long as the border lasts.
    skip = mode == "reflect"
    length = extent - skip
    left, right = [], []
    for turn, done in enumerate(range(0, max(before, after), length)):
        mirrored = mode != "wrap" and turn % 2 == 0
        if (count := min(length, before - done)) > 0:
            first = count - 1 + skip if mirrored else length - count
            left.append(Segment(before - done - count, before - done, first, -1 if mirrored else 1))
        if (count := min(length, after - done)) > 0:
            first = last - skip if mirrored else int(skip)
            right.append(Segment(end + done, end + done + count, first, -1 if mirrored else 1))
    return [*reversed(left), inside, *right]
