"""What the planner gives: launches, in order. Running one needs none of the planner's code."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from fuse.base.backend import Problem
from fuse.base.primitives import CHECK, LOAD
from fuse.ir.terms import Term

if TYPE_CHECKING:
    from fuse.compiler.body import Tape
    from fuse.compiler.codegen import Unit
    from fuse.compiler.fuser import Fusion
    from fuse.compiler.pieces import Place


class Piece(NamedTuple):
    """One call of a kernel: its space, and where each operand starts."""

    unit: "Unit"
    problem: Problem
    places: "Sequence[Place]"


class Step:
    """One launch of a plan. It has several pieces, largest first, if it reads joins or updates."""

    def __init__(
        self,
        pieces: Sequence[Piece],
        outputs: Sequence[Term],
        computes: Sequence[Term],
        loads: Sequence[Term],
        made_by: "Sequence[tuple[Fusion, Tape, Unit]]" = (),
    ) -> None:
        self.pieces = pieces
        self.unit, self.problem = pieces[0].unit, pieces[0].problem
        self.outputs = outputs
        self.computes = computes  # in order, the outputs included
        self.loads = loads
        self.made_by = made_by  # for `resizing`


class Schedule:
    def __init__(
        self, terms: list[Term], roots: list[Term], steps: list[Step], reasons: dict[Term, str]
    ) -> None:
        self.terms = terms  # after the passes
        self.roots, self.steps = roots, steps
        self.reasons = reasons  # why each output of a step is stored
        self.loads = [term for term in terms if term.op is LOAD]
        self.checks = [term for term in terms if term.op is CHECK]
