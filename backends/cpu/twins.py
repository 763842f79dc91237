"""Joining the pieces of one kernel that differ only in their addresses, for a replay.

A stencil that wraps round a square runs on nine pieces, and on a small square the eight thin ones
take longer than the middle. Any two of one shape are a single piece with one more axis, whose
strides are the distances between their operands. That leaves four.
"""

from collections.abc import Sequence
from typing import cast

from fuse.base.replays import Generated, Noted


def joined(launches: Sequence[Noted]) -> list[Noted]:
    done: list[Noted] = []
    first = 0  # of the current kernel's pieces
    for launch in launches:
        first = first if launch.is_further_piece else len(done)
        position = len(done)
        while (position := position - 1) >= first:
            if both := _paired(done[position], launch):
                del done[position]
                launch, position = both, len(done)
        done.append(launch)
    return done


def _paired(a: Noted, b: Noted) -> Noted | None:
    code, problem = cast(Generated, a.kernel)
    size = 8 * len(code.operands)
    if (a.kernel, a.addresses, a.arguments[size:]) != (b.kernel, b.addresses, b.arguments[size:]):
        return None
    starts, ends = (memoryview(each.arguments[:size]).cast("q") for each in (a, b))
    strides = []
    for operand, start, end, own in zip(code.operands, starts, ends, problem.strides):
        step, rest = divmod(end - start, 1 if operand.role == "index" else operand.dtype.itemsize)
        if rest:
            return None
        strides.append((step,) if problem.shape == (1,) else (step, *own))
    shape = (2,) if problem.shape == (1,) else (2, *problem.shape)
    return a._replace(kernel=Generated(code, problem._replace(shape=shape, strides=tuple(strides))))
