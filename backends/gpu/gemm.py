"""Fitting a product to the one call that the vendors' libraries have: a batch of matrices.

They take a matrix that has one contiguous axis, and one evenly spaced batch axis. So:

    further batch axes              a call for each of their indices
    any other factor                is first copied into C order
    any other result, an epilogue   the sums go to scratch memory, and a kernel follows

Often there is a choice, as between many calls and one copy. The form that moves fewest bytes wins.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from fuse.base.backend import Code, Problem
from fuse.base.elements import C_NAMES, DType
from fuse.base.layout import View, dot, span

from ..common.product_layout import Axis, Group, Layout, layout_of, pitch

LAUNCH_BYTES = 8 << 20  # what a GPU moves in the time that it takes to start a call or a kernel
RESULT = 2  # the slot of the result, after those of the two factors


class Matrix(NamedTuple):
    slot: int
    transposed: bool
    pitch: int
    batch_stride: int


class Gemm(NamedTuple):
    """BLAS is column-major, so it computes the transpose, from the factors in reverse."""

    dtypes: tuple[DType, DType, DType]  # by slot
    sizes: tuple[int, int, int]
    matrices: tuple[Matrix, Matrix, Matrix]
    batch: int
    outer: Group  # the batch axes that take a call for each index
    fast_math: bool
    scratch_bytes: tuple[int, ...]  # by slot; 0 where the operand's own memory is used
    copies: dict[int, Problem]  # of a factor into its scratch memory, by slot
    epilogue: Problem | None  # the sums take the place of its first operand

    @property
    def swept_bytes(self) -> int:
        """What the copies and the epilogue move, beyond what a fused kernel would."""
        sweeps = self.copies | ({RESULT: self.epilogue} if self.epilogue else {})
        return sum(2 * prod(p.shape) * self.dtypes[slot].itemsize for slot, p in sweeps.items())

    @property
    def cost(self) -> int:
        """In bytes. A batch reads a factor that it repeats once for each of its products."""
        columns, rows, length = self.sizes
        each = (rows + columns) * length * self.dtypes[0].itemsize
        launches = self.outer.size + len(self.copies) + bool(self.epilogue)
        return self.outer.size * self.batch * each + self.swept_bytes + launches * LAUNCH_BYTES

    def calls(self, addresses: Sequence[int]) -> Iterator[list[int]]:
        """The three addresses for each call."""
        for index in product(*(range(axis.extent) for axis in self.outer)):
            yield [
                address + dtype.itemsize * dot(index, [axis.strides[slot] for axis in self.outer])
                for slot, (address, dtype) in enumerate(zip(addresses, self.dtypes))
            ]


def total_type(code: Code) -> DType:
    """The type in which the epilogue gets the sums. It may be wider than the factors'."""
    return next(dtype for dtype, name in C_NAMES.items() if name == code.statements[0].type)


def forms(code: Code, problem: Problem) -> Iterator[Gemm]:
    """Each way to make a product that has no windows."""
    layout = layout_of(problem)
    for in_scratch in product((False, True), repeat=3):
        if gemm := _form(code, problem, layout, in_scratch):
            yield gemm


def _only_rounds(code: Code) -> bool:
    """Whether the epilogue is just a cast back to the factors' type, which a library can do."""
    steps = [statement.function or statement.kind for statement in code.statements]
    return steps == ["load", "cast", "store"] and code.operands[-1].dtype == code.operands[0].dtype


def _form(code: Code, problem: Problem, layout: Layout, in_scratch: Sequence[bool]) -> Gemm | None:
    """The form in which the slots that are `in_scratch` lie in C order, if there is one."""
    factor, output = code.operands[0].dtype, code.operands[-1].dtype
    finished = not in_scratch[RESULT] and (code.plain or _only_rounds(code))
    total = output if finished else total_type(code)
    # An epilogue can work in place on its output, unless that holds data which it has to read.
    if not (finished or in_scratch[RESULT]) and (total != output or problem.in_place):
        return None

    spans = [_axes_of(layout, slot) for slot in range(3)]
    placed = _placed(layout, spans, in_scratch)
    copies = {}
    for slot in (0, 1):
        if in_scratch[slot]:
            axes = [
                Axis(old.extent, (old.strides[slot], new.strides[slot]))
                for old, new in _paired(layout, placed, spans[slot])
            ]
            if _repeats_elements(axes):
                return None
            copies[slot] = _sweep(axes, in_place=False)
    epilogue = None
    if not finished:
        axes = [
            Axis(old.extent, (new.strides[RESULT], 0, *old.strides[2:]))
            for old, new in _paired(layout, placed, spans[RESULT])
        ]
        in_place = problem.in_place or not in_scratch[RESULT]
        epilogue = _sweep(axes or [Axis(1, (0,) * len(code.operands))], in_place)

    if (found := _matrices(placed, layout.row_factor)) is None:
        return None
    dtypes = factor, factor, total
    scratch_bytes = tuple(
        used * dtype.itemsize * prod(layout.groups[group].size for group in groups)
        for used, dtype, groups in zip(in_scratch, dtypes, spans)
    )
    return Gemm(dtypes, *found, code.fast_math, scratch_bytes, copies, epilogue)


def _axes_of(layout: Layout, slot: int) -> tuple[int, int, int]:
    """Which of `layout.groups` a slot's matrices span."""
    batch, rows, columns, summed = range(4)
    if slot == RESULT:
        return batch, rows, columns
    return (batch, rows, summed) if slot == layout.row_factor else (batch, summed, columns)


def _placed(
    layout: Layout, spans: Sequence[Sequence[int]], in_scratch: Sequence[bool]
) -> list[list[Axis]]:
    """The groups of axes, with the strides that the library sees in each of its three slots."""
    strides = [[[*axis.strides[:2], axis.strides[-1]] for axis in group] for group in layout.groups]
    for slot in range(3):
        step = 1
        for group in reversed(spans[slot]) if in_scratch[slot] else ():
            for axis, each in zip(layout.groups[group][::-1], strides[group][::-1]):
                each[slot], step = step, step * axis.extent
    return [
        [Axis(axis.extent, tuple(each)) for axis, each in zip(*pair)]
        for pair in zip(layout.groups, strides)
    ]


def _paired(
    layout: Layout, placed: list[list[Axis]], groups: Sequence[int]
) -> list[tuple[Axis, Axis]]:
    return [pair for group in groups for pair in zip(layout.groups[group], placed[group])]


def _repeats_elements(axes: Sequence[Axis]) -> bool:
    """Whether a copy would be larger than its source, as one of overlapping windows would."""
    source = View(tuple(axis.extent for axis in axes), tuple(axis.strides[0] for axis in axes))
    low, high = span(source)
    return prod(source.shape) > high - low


def _sweep(axes: Sequence[Axis], in_place: bool) -> Problem:
    """An elementwise problem, in the order of its last operand."""
    extents, strides = zip(*_merged(sorted(axes, key=lambda axis: -abs(axis.strides[-1]))))
    return Problem(extents, 0, tuple(zip(*strides)), in_place)


def _merged(axes: Sequence[Axis]) -> list[Axis]:
    merged: list[Axis] = []
    for extent, strides in axes:
        if merged and merged[-1].strides == tuple(stride * extent for stride in strides):
            extent *= merged.pop().extent
        merged.append(Axis(extent, strides))
    return merged


def _matrices(
    groups: Sequence[Sequence[Axis]], row_factor: int
) -> tuple[tuple[int, int, int], tuple[Matrix, Matrix, Matrix], int, Group] | None:
    """The sizes, matrices, batch and outer axes of a `Gemm`, if the library can take them."""
    unit = Axis(1, (0, 0, 0))
    batch, (*more_rows, rows), (*more_columns, columns), (*more_summed, summed) = (
        _merged(group) or [unit] for group in groups
    )
    result_span = (rows.extent - 1) * rows.strides[RESULT] + columns.extent

    def can_be_batch(axis: Axis) -> bool:
        return min(axis.strides) >= 0 and axis.strides[RESULT] >= result_span

    outer = [*batch, *more_rows, *more_columns]
    inner = max(filter(can_be_batch, outer), key=lambda axis: axis.extent, default=unit)

    def matrix(down: Axis, across: Axis, slot: int) -> Matrix:
        direct = pitch(down, across, slot)
        step = direct or pitch(across, down, slot) or 0
        return Matrix(slot, not direct, step, inner.strides[slot])

    result = matrix(rows, columns, RESULT)
    matrices = matrix(summed, columns, 1 - row_factor), matrix(rows, summed, row_factor), result
    sizes = columns.extent, rows.extent, summed.extent
    if more_summed or result.transposed or not all(each.pitch for each in matrices):
        return None
    if max(*sizes, inner.extent) >= 2**31:
        return None
    return sizes, matrices, inner.extent, Group(a for a in outer if a not in (inner, unit))
