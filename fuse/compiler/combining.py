"""The text that is particular to a scatter-reduce. docs/kernels.md shows the form."""

from fuse.base.backend import Combine
from fuse.base.elements import C_NAMES
from fuse.ir.terms import Term


def describe(term: Term) -> Combine:
    return Combine(term.data.op.name, term.dtype, term.data.ordered)


def definition(term: Term) -> str:
    op, loop, _ = term.data
    element = "x" if loop == term.dtype else f"cast<{C_NAMES[loop]}>(x)"
    return f"FUSE_COMBINER(Combine, {op.name}({', '.join([element, 'y'][: op.arity])}));"


def form(table: str) -> dict[str, str]:
    """The parts of the kernel's template. `table` names its field."""
    return {
        "include": '#include "scatter.h"\n',
        "grid": "ScatterGrid",
        "primitive": "scatter_reduce<Combine>",
        "first": f"args.{table}, ",
        "cursor": "at, auto& into",
    }
