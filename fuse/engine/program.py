# cython: annotation_typing=False, auto_pickle=False
"""All that is worked out once for graphs of one structure, and running it on one of them."""

from collections import OrderedDict
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import count
from math import prod
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from fuse.base.backend import Device, Launcher
from fuse.base.contraction import BLAS_TYPES
from fuse.base.counters import counters
from fuse.base.divisor import pack_divisor
from fuse.base.layout import View
from fuse.base.ops import Op
from fuse.base.primitives import (
    CHECK,
    COPY,
    JOINS,
    LOAD,
    PLACE,
    PRODUCT,
    REDUCE,
    SCATTER,
    SELECT,
    VIEW,
)
from fuse.engine.interpreter import Interpreter
from fuse.ir.flags import Flag, joined, new_flag, tidy
from fuse.ir.graph import SEEN, Node
from fuse.ir.storage import Stored, adopt, allocate
from fuse.ir.terms import Slot, Term, build_terms, in_order
from fuse.ir.tracing import Trace

if TYPE_CHECKING:
    from fuse.compiler.body import Scalar
    from fuse.compiler.planner import Schedule, Step

# The cache is bounded by the nodes that it describes, since that is what its memory follows.
MAX_CACHED_NODES = 50_000
_NODES_PER_ENTRY = 40
_MOVES = (COPY, VIEW, *JOINS)


class Profiler(Protocol):
    """Stands in for the three things that take time, and does them."""

    def prepare(self, step: "Step", device: Device) -> list[Launcher]: ...

    def launcher(self, step: "Step", device: Device, plain: Launcher) -> Launcher: ...

    def interpret(self, interpreter: Interpreter, walk: Trace) -> list[Any]: ...


profiler: Profiler | None = None  # set while a `fuse.profile()` is open


class Program:
    """Holds no buffer and no scalar, so an array can remember it for inspection."""

    def __init__(self, walk: Trace, target: View | None) -> None:
        self.terms, self.roots = build_terms(walk)
        self.target = target
        self.scalars = len(walk.scalars)
        self.weight = len(walk.nodes) + _NODES_PER_ENTRY
        pending = [term for term in self.terms if term.op is not LOAD]
        self.placed = [term for term in pending if term.line]
        self.size = max(map(_size, pending))
        # The most elements that a step computes, and the most bytes that one only moves.
        self.computed = max([_size(term) for term in pending if term.op not in _MOVES], default=0)
        self.moved = max([term.nbytes for term in pending if term.op in _MOVES], default=0)
        self.selections = _selections(self.terms, self.roots)
        self.is_selection = len(pending) == 1 and bool(self.selections)
        if self.is_selection:
            self.selections = []
        self.launches: dict[Device, list[_Launch]] = {}
        self._schedules: dict[bool, Schedule] = {}

    def schedule(self, device: Device) -> "Schedule":
        from fuse.compiler.planner import schedule  # a fifth of the time of importing fuse

        on_cpu = device.name.startswith("cpu")  # or its stand-in, while a function is captured
        if on_cpu not in self._schedules:
            self._schedules[on_cpu] = schedule(self.roots, self.target, in_pieces=on_cpu)
        return self._schedules[on_cpu]

    @cached_property
    def interpreter(self) -> Interpreter:
        return Interpreter(self.terms, self.roots, self.scalars)

    def interpret(self, walk: Trace) -> None:
        """Evaluate the roots through NumPy."""
        interpreter, watching = self.interpreter, profiler
        values = watching.interpret(interpreter, walk) if watching else interpreter.run(walk)
        nodes = walk.nodes
        for root in dict.fromkeys(self.roots):
            host = values[root.order]
            fresh = isinstance(root.op, Op) or root.op in (PRODUCT, SELECT, *JOINS)
            if not (fresh and root.shape and host.flags.c_contiguous):
                host = np.array(host, order="C")
            self.settle(root, adopt(nodes[0].device, host), nodes, {})
        _mark_seen(nodes)

    def launch(self, walk: Trace, threads: int, target: Stored | None = None) -> None:
        """Evaluate the roots with kernels. If one fails, the finished ones keep their results."""
        nodes: list[Any] = walk.nodes
        device = nodes[0].device
        launches = self.launches.get(device)
        if launches is None:
            launches = self.launches[device] = self.prepare(device)
        plan = self._schedules[device.name.startswith("cpu")]
        data = {}
        for term in plan.loads:
            data[term] = nodes[term.positions[0]].data
        own, words = {}, {}
        for check in plan.checks:
            own[check], words[check] = new_flag(device, check.data)
        flags = _spread_flags(plan, nodes, own)
        written = plan.roots[0]
        if flags and target:
            target.buffer.add_flags(flags[written])
        watching = profiler
        _mark_seen(nodes)
        # Plain loops: before Python 3.12, a comprehension costs as much as a call.
        for launch in launches:
            bases: list[Any] = [0]
            outputs, pointers, fills = [], [], []
            for term in launch.loads:
                bases.append(data[term].pointer)
            for term in launch.outputs:
                stored = target if term is written else None
                stored = stored or allocate(device, term.shape, term.dtype)
                outputs.append((term, stored))
                bases.append(stored.pointer)
            for check in launch.checks:
                bases.append(words[check])
            for slot in launch.fills:
                fills.append(np.array(walk.scalars[slot.position]))
                bases.append(fills[-1].ctypes.data)
            for base, offset in launch.addresses:
                pointers.append(bases[base] + offset)
            run = launch.launcher
            if watching:
                run = watching.launcher(launch.step, device, run)
            if target and launch is launches[-1] and device.name == "cpu":
                target.origin = self  # from here the write is sure to happen
            run(pointers, launch.pack(walk.scalars), threads)
            for term, stored in outputs:
                data[term] = stored
                if stored is not target and term.op is not LOAD:
                    self.settle(term, stored, nodes, flags)
            for term in launch.finished:  # so that long plans do not hold every intermediate
                data.pop(term, None)
                for position in term.positions:
                    nodes[position] = None
        if flags:
            tidy(device)

    def prepare(self, device: Device) -> "list[_Launch]":
        steps = self.schedule(device).steps
        kernels = [(step.unit.code, step.problem) for step in steps]
        # A profile times each compile by itself.
        loaded = device.compile_ahead(kernels) if len(steps) > 1 and not profiler else None
        launches = [_Launch(step, device) for step in steps]
        del loaded
        last = {
            term: launch
            for step, launch in zip(steps, launches)
            for term in (*step.computes, *step.loads)
        }
        for term, launch in last.items():
            if launch is not launches[-1]:
                launch.finished.append(term)
        return launches

    def settle(
        self, term: Term, stored: Stored, nodes: Sequence[Node], flags: dict[Term, tuple[Flag, ...]]
    ) -> None:
        stored.origin = self
        if flags:
            stored.buffer.flags = flags[term]
        for position in term.positions:
            node: Node = nodes[position]
            node.become(stored)


def _selections(terms: list[Term], roots: list[Term]) -> list[int]:
    """The positions of the selections that really have to be made."""
    if any([term.op is PLACE for term in terms]):
        from fuse.compiler.passes.masks import without_selecting

        terms = in_order(without_selecting(roots))
    return [position for term in terms if term.op is SELECT for position in term.positions]


def _spread_flags(
    plan: "Schedule", nodes: Sequence[Node], own: dict[Term, Flag]
) -> dict[Term, tuple[Flag, ...]]:
    """The checks that each term depends on; empty if there are none at all."""
    if not own:
        for term in plan.loads:
            if nodes[term.positions[0]].data.buffer.flags:
                break
        else:
            return {}
    device = nodes[0].device
    flags: dict[Term, tuple[Flag, ...]] = {}
    for term in plan.terms:
        if term.op is LOAD:
            flags[term] = nodes[term.positions[0]].data.buffer.flags
        else:
            found = [flag for source in term.sources for flag in flags[source]]
            flags[term] = joined(device, [*found, own[term]] if term in own else found)
    return flags


def _size(term: Term) -> int:
    """The work of computing a term through NumPy, in elements."""
    if term.op is PRODUCT:
        by_blas = term.dtype.char in BLAS_TYPES and len(term.data.summed) == 1
        return term.size * (1 if by_blas else 1 + prod(term.data.summed) // 16)
    return term.sources[0].size if term.op in (REDUCE, SCATTER, SELECT) else term.size


def _mark_seen(nodes: list[Node]) -> None:
    for node in nodes:
        if node.args:
            node.flags |= SEEN


class _Launch:
    """A step on one device, with its arguments as far as structure decides them."""

    def __init__(self, step: "Step", device: Device) -> None:
        unit, watching = step.unit, profiler
        self.step = step
        launchers = watching.prepare(step, device) if watching else prepare_pieces(step, device)
        self.launcher = launchers[0] if len(launchers) == 1 else partial(_in_turn, launchers)
        self.loads = step.loads
        self.outputs = step.outputs
        self.checks = [table.term for table in unit.tables if table.term.op is CHECK]
        places = [source for piece in step.pieces for source, _ in piece.places]
        self.fills = list(dict.fromkeys([each for each in places if isinstance(each, Slot)]))
        self.finished: list[Term] = []

        # Each address is an offset from one of: zero, the loads, the outputs, the flags, the fills.
        bases = count(1)
        groups: tuple[Sequence[Any], ...] = (self.loads, self.outputs, self.checks, self.fills)
        read, other, flag, fill = (dict(zip(group, bases)) for group in groups)
        read |= fill
        tables = [
            ((read | other | flag)[t], t.data.offset * t.dtype.itemsize if t.op is LOAD else 0)
            for t in (table.term for table in unit.tables)
        ]
        self.addresses: list[tuple[int, int]] = []
        for piece in step.pieces:
            for access, (source, view) in zip(unit.accesses, piece.places):
                base = 0 if source is None else (other if access.role == "out" else read)[source]
                self.addresses.append((base, view.offset * (access.dtype.itemsize if base else 1)))
            self.addresses += tables

        self.scalars = unit.scalars
        self.padding = bytes(unit.code.scalar_bytes - sum(s.size for s in unit.scalars))
        plain = all(s.slot is not None and not s.divisor for s in unit.scalars)
        self.slots = [s.slot for s in unit.scalars if s.slot is not None] if plain else None

    def pack(self, values: list[Any]) -> bytes:
        if self.slots is not None:
            return b"".join(map(values.__getitem__, self.slots)) + self.padding
        return b"".join([_packed(scalar, values) for scalar in self.scalars]) + self.padding


def prepare_pieces(step: "Step", device: Device) -> list[Launcher]:
    return [device.prepare(step.unit.code, piece.problem) for piece in step.pieces]


def _in_turn(
    launchers: list[Launcher], addresses: Sequence[int], scalars: bytes, threads: int
) -> None:
    """Run a kernel on each of its pieces, which together count as one launch."""
    each = len(addresses) // len(launchers)
    for number, launcher in enumerate(launchers):
        launcher(addresses[number * each : (number + 1) * each], scalars, threads)
    counters.launches -= len(launchers) - 1


def _packed(scalar: "Scalar", values: list[Any]) -> Any:
    value = scalar.dtype.type(scalar.constant) if scalar.slot is None else values[scalar.slot]
    return pack_divisor(value) if scalar.divisor else value


class _Cache:
    def __init__(self) -> None:
        self.programs: OrderedDict[Any, Program] = OrderedDict()
        self.weight = 0

    def get(self, walk: Trace, target: View | None = None) -> Program:
        key = (walk.key, target)
        program = self.programs.get(key)
        if program is None:
            program = self.programs[key] = Program(walk, target)
            self.weight += program.weight
            while self.weight > MAX_CACHED_NODES and len(self.programs) > 1:
                self.weight -= self.programs.popitem(last=False)[1].weight
        for term in program.placed:  # the same structure may come from another line this time
            term.line = walk.nodes[term.positions[0]].line
        return program


# Oldest out first: refreshing an entry on a hit would hash its long key a second time.
program_for = _Cache().get
