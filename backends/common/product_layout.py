"""A product's axes, sorted into those of a batch of matrix products. All backends start here."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

from fuse.base.backend import Code, Problem


class Axis(NamedTuple):
    extent: int
    strides: tuple[int, ...]  # of each operand, and then of each window


class Group(tuple[Axis, ...]):
    """Axes that are counted through as one, the fastest last."""

    @property
    def size(self) -> int:
        return prod(axis.extent for axis in self)

    def step(self, operand: int) -> int:
        """An operand's stride along the fastest axis."""
        return self[-1].strides[operand] if self else 0


class Layout(NamedTuple):
    """The factor `row_factor` moves along the rows, and the other one along the columns."""

    batch: Group
    rows: Group
    columns: Group
    summed: Group
    row_factor: int

    @property
    def groups(self) -> tuple[Group, Group, Group, Group]:
        return self.batch, self.rows, self.columns, self.summed

    @property
    def work(self) -> int:
        """The number of multiplies."""
        return prod(group.size for group in self.groups)

    def transposed(self) -> "Layout":
        return Layout(self.batch, self.columns, self.rows, self.summed, 1 - self.row_factor)


def layout_of(problem: Problem) -> Layout:
    """The layout in which the result lies along the columns, rather than along the rows."""
    owners = [0, 1, *[None] * (len(problem.strides) - 2), *(w.factor for w in problem.windows)]
    strides = zip(*problem.strides, *(window.strides for window in problem.windows))
    axes = list(map(Axis, problem.shape, strides))
    kept = len(axes) - problem.reduced
    groups: list[list[Axis]] = [[], [], []]
    fastest = 2
    for axis in axes[:kept]:
        left, right = (any(s for s, o in zip(axis.strides, owners) if o == f) for f in (0, 1))
        group = 1 if not right else 0 if left else 2
        if axis.extent > 1:
            groups[group].append(axis)
            fastest = group or fastest
    batch, rows, columns = map(Group, groups)
    layout = Layout(batch, rows, columns, Group(axes[kept:]), 0)
    return layout.transposed() if fastest == 1 else layout


def total_bytes(code: Code) -> int:
    """The size of the type that products are summed in: `Total` in prelude/values/total.h."""
    return max(code.operands[0].dtype.itemsize, 4)


def as_epilogue(code: Code) -> Code:
    """A product's text as an elementwise kernel, which reads the sums as its first operand."""
    source = code.source.replace('#include "product.h"', '#include "epilogue.h"', 1)
    return replace(code, source=source, key=f"{code.key} after BLAS", family="elementwise")


def defines(problem: Problem, layout: Layout) -> dict[str, int]:
    """What every product's blueprint has."""
    factors = [window.factor for window in problem.windows]
    return {
        "row_factor": layout.row_factor,
        "left_windows": factors.count(0),
        "right_windows": factors.count(1),
    }


def pitch(first: Axis, second: Axis, operand: int) -> int | None:
    """The leading dimension with which BLAS can take a matrix whose `second` axis is contiguous."""
    if second.extent > 1 and second.strides[operand] != 1:
        return None
    step = first.strides[operand] if first.extent > 1 else second.extent
    return step if second.extent <= step < 2**31 else None


def as_matrices(problem: Problem, layout: Layout) -> Layout | None:
    """The layout with one axis each for rows, columns and sum; the others join the batch."""
    if problem.windows or len(layout.summed) != 1:
        return None
    unit = Axis(1, (0,) * len(problem.strides))
    *more_rows, rows = layout.rows or [unit]
    *more_columns, columns = layout.columns or [unit]
    batch = Group([*layout.batch, *more_rows, *more_columns])
    return Layout(batch, Group([rows]), Group([columns]), layout.summed, layout.row_factor)
