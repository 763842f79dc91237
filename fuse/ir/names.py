"""What to call a node or a term, in words that people read."""

from fuse.base.primitives import REDUCE, SCAN
from fuse.ir.graph import Node
from fuse.ir.terms import Term


def op_name(term: Term | Node) -> str:
    if term.op not in (REDUCE, SCAN):
        return term.op.name
    name: str = term.data.reducer.name.lower()
    return name if term.op is REDUCE else f"cum{name}"


def type_name(term: Term | Node) -> str:
    return f"{term.dtype}[{', '.join(map(str, term.shape))}]"
