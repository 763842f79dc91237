# cython: annotation_typing=False, auto_pickle=False
"""When a result may take the memory of one of its inputs.

`x += dt * v` records a new value for `x`, and `x` gives up its old one. When the sum is computed,
it goes where the old `x` was, unless something else still needs that. `a[1:] += 1` is the same, and
then copies nothing around the part that it writes.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from fuse.base.layout import distinct
from fuse.engine.flights import is_being_read
from fuse.ir.graph import Node
from fuse.ir.storage import Buffer, Stored
from fuse.ir.terms import Term

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython

if not cython.compiled:
    from fuse.base.fields import prod


def is_donatable(nodes: Sequence[Node], results: Iterable[Node]) -> bool:
    """Whether `nodes`, and all that is computed from them, are needed only for `results`."""
    waiting, met = list(nodes), set(results)
    for node in waiting:
        users = node.live_users()
        if node.is_shared or not users:  # with no user, whoever is recording it has it
            return False
        for user in users:
            if type(user) is not Node:
                return False
            if user not in met:
                met.add(user)
                waiting.append(user)
    return True


def bytes_to_copy(readers: list[Node]) -> int:
    return sum([distinct(node.data.view) * node.dtype.itemsize for node in readers])


def is_offered(term: Term, nodes: list[Any]) -> bool:
    """Whether an array has given up the value of `term`."""
    for position in term.positions:
        node: Node = nodes[position]
        if node.is_given_up:
            return True
    return False


def obstacles(donor: Term, data: dict[Term, Stored], results: list[Node]) -> list[Node] | None:
    """The few loads to copy before `results` may overwrite `donor`; None if they may not at all."""
    stored: Stored = data[donor]
    buffer: Buffer = stored.buffer
    if buffer.nbytes != prod(donor.shape) * donor.dtype.itemsize or is_being_read(buffer):
        return None
    if buffer.kept_by() is not None or buffer.fixed:
        return None
    for term, stored in data.items():
        if stored.buffer is buffer and term is not donor:
            return None
    others = []
    for node in buffer.live_readers():
        if not is_donatable([node], results):
            others.append(node)
    if others and (buffer.device.name != "cpu" or 2 * bytes_to_copy(others) > buffer.nbytes):
        return None
    return others
