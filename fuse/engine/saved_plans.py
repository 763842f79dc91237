"""Keeping a script's plans in the disk cache, so that its next run need not make them again.

A script's plans are one entry, named after the first graph that it plans, and written at exit. Each
plan in it is for one exact graph. Like the rest of the cache, this only ever saves time.
"""

import atexit
import hashlib
import io
import os
import pickle
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from fuse.base import primitives
from fuse.base.elements import C_NAMES
from fuse.base.layout import View
from fuse.base.ops import OPS, Op
from fuse.base.primitives import AnyOp, Primitive
from fuse.base.settings import current
from fuse.base.version import VERSION
from fuse.compiler.plans import Schedule, Step
from fuse.ir.terms import Term

MAX_PLANS, MAX_TERMS = 256, 20_000  # of one process

_PLANNER_FOLDERS = ("base", "ir", "compiler", "compiler/passes")
_OPS: dict[str, AnyOp] = {op.name: op for op in vars(primitives).values() if type(op) is Primitive}
_OPS |= OPS


class _Script:
    """The plans that this process has asked for, and those that its last run left."""

    def __init__(self, first: bytes) -> None:
        self.key = ["plans", _planner_stamp(), first.hex()]
        saved = _disk().lookup(self.key, count=False)
        self.earlier: dict[bytes, bytes] = pickle.loads(saved) if saved else {}
        self.asked: dict[bytes, tuple[Schedule, list[Term]]] = {}
        self.terms = 0

    def save(self) -> None:
        if self.asked.keys() <= self.earlier.keys():
            return
        plans = {
            key: self.earlier.get(key) or dumped(*pair) for key, pair in self.asked.copy().items()
        }
        with suppress(OSError):
            _disk().store(self.key, pickle.dumps(plans))


_script: _Script | None = None


def plan_for(terms: list[Term], roots: list[Term], target: View | None, on_cpu: bool) -> Schedule:
    global _script
    if not _is_worth_saving(terms):
        return _planned(roots, target, on_cpu)
    key = _key(terms, roots, target, on_cpu)
    if _script is None:
        _script = _Script(key)
        atexit.register(_script.save)
    saved = _script.earlier.get(key)
    plan = loaded(saved, terms) if saved else _planned(roots, target, on_cpu)
    _script.asked[key] = plan, terms
    _script.terms += len(plan.terms)
    return plan


def _planned(roots: list[Term], target: View | None, on_cpu: bool) -> Schedule:
    from fuse.compiler.planner import schedule  # a fifth of the time of importing fuse

    return schedule(roots, target, in_pieces=on_cpu)


def _is_worth_saving(terms: list[Term]) -> bool:
    """Not a user's own op, which a name does not tell; nor every small graph, as in a test."""
    if _script and (len(_script.asked) >= MAX_PLANS or _script.terms >= MAX_TERMS):
        return False
    return current().min_kernel_size > 0 and all([_OPS.get(t.op.name) is t.op for t in terms])


def _key(terms: list[Term], roots: list[Term], target: View | None, on_cpu: bool) -> bytes:
    facts: list[Any] = [[root.order for root in roots], target, on_cpu]
    for term in terms:
        args = [a.order if isinstance(a, Term) else (a[0], C_NAMES[a[1]]) for a in term.args]
        facts += term.op.name, args, term.shape, C_NAMES[term.dtype], term.flags, term.positions
        facts.append(term.data)
    return hashlib.sha256(repr(facts).encode()).digest()


def _disk() -> Any:
    return import_module("fuse_backends.common.cache")


def _planner_stamp() -> str:
    """Changes with any file that has a part in planning."""
    root, stamps = os.path.dirname(os.path.dirname(__file__)), []
    for folder in _PLANNER_FOLDERS:
        with os.scandir(f"{root}/{folder}") as entries:
            files = [(entry.name, entry.stat()) for entry in entries if entry.is_file()]
        stamps += sorted([(name, each.st_size, each.st_mtime_ns) for name, each in files])
    return repr([VERSION, np.__version__, os.stat(__file__).st_mtime_ns, stamps])


# A plan is pickled with references to its graph's own terms, and to ops and dtypes by their names,
# since all of those are compared by identity.


def dumped(plan: Schedule, terms: list[Term]) -> bytes:
    own = set(terms)
    by_data = {id(term.data): term for term in terms if term.data is not None}
    by_line = {term.line: term for term in terms if term.line}

    def of_term(term: Term) -> Any:
        if term in own:
            return _given, (term.order,)
        data = by_data.get(id(term.data), term.data)
        fields = term.op, term.args, term.shape, term.dtype, data, term.flags, term.order
        return _made, (fields, term.positions, by_line.get(term.line))

    file = io.BytesIO()
    pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {
        Term: of_term,
        Step: lambda step: (Step, (step.pieces, step.outputs, step.computes, step.loads)),
        **dict.fromkeys([Op, Primitive], lambda op: (_op, (op.name,))),
        **dict.fromkeys(map(type, C_NAMES), lambda dtype: (_dtype, (C_NAMES[dtype],))),
    }
    pickler.dump((plan.terms, plan))  # the terms in order, or a long chain would recurse
    return file.getvalue()


class _Unpickler(pickle.Unpickler):
    def __init__(self, saved: bytes, terms: list[Term]) -> None:
        super().__init__(io.BytesIO(saved))
        self.terms = terms

    def find_class(self, module: str, name: str) -> Any:
        is_given = module == __name__ and name == _given.__name__
        return self.terms.__getitem__ if is_given else super().find_class(module, name)


def loaded(saved: bytes, terms: list[Term]) -> Schedule:
    plan: Schedule = _Unpickler(saved, terms).load()[1]
    return plan


def _given(order: int) -> Term:
    raise NotImplementedError  # `_Unpickler` puts the graph's terms in its place


def _made(fields: tuple[Any, ...], positions: list[int], beside: Term | None) -> Term:
    """A term of the passes' making. It may have the data of one of the graph's, and the line."""
    term = Term(*fields)
    term.positions, term.line = positions, beside.line if beside else ""
    if isinstance(term.data, Term):
        term.data = term.data.data
    return term


def _op(name: str) -> AnyOp:
    return _OPS[name]


def _dtype(name: str) -> Any:
    return next(dtype for dtype, each in C_NAMES.items() if each == name)
