# cython: annotation_typing=False, auto_pickle=False
"""All that is worked out once for graphs of one structure, and running it on one of them."""

import gc
from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from fuse.base.backend import Device
from fuse.base.contraction import BLAS_TYPES
from fuse.base.counters import counters
from fuse.base.layout import View, whole
from fuse.base.ops import Op
from fuse.base.primitives import (
    CAST,
    CLIP,
    COPY,
    GATHER,
    GUARD,
    JOINS,
    LOAD,
    PLACE,
    PRODUCT,
    REDUCE,
    SCAN,
    SCATTER,
    SELECT,
    UPDATE,
    VIEW,
    WHERE,
)
from fuse.base.settings import current
from fuse.engine import policy
from fuse.engine.batches import Batch
from fuse.engine.costs import PLAN_WORK, SPARE_BYTES
from fuse.engine.donation import is_offered, obstacles
from fuse.engine.flights import is_main_thread, unlocked
from fuse.engine.interpreter import Interpreter, with_kernel_bits
from fuse.engine.launches import Launch, Watcher
from fuse.ir.flags import Flag, joined, new_flag, notices_in, tidy
from fuse.ir.graph import SEEN, Node
from fuse.ir.storage import Stored, adopt, allocate, upload
from fuse.ir.terms import Term, build_terms, in_order
from fuse.ir.tracing import Trace, is_used_outside

if TYPE_CHECKING:
    from fuse.compiler.plans import Schedule

# The cache is bounded by the nodes that it describes, since that is what its memory follows.
MAX_CACHED_NODES = 50_000
_NODES_PER_ENTRY = 40
_MAX_STATES = 64
# Where an expression has many sizes, those that are used only once go early. Piling up, they would
# set off the garbage collector.
MANY_SIBLINGS, MAX_PASSING = 32, 128
_MAKES_ANEW = (CAST, CLIP, GATHER, PLACE, PRODUCT, SCAN, SELECT, UPDATE, WHERE, *JOINS)  # in NumPy
_recent: deque[int] = deque(maxlen=128)  # the operations of the latest programs, hashed
_MOVES = (COPY, VIEW, UPDATE, *JOINS)


class Profiler(Watcher, Protocol):
    def interpret(self, interpreter: Interpreter, walk: Trace) -> list[Any]: ...


class Totals:
    """Of this process."""

    work = 0  # that was replayed, less what a first plan of each graph would have cost
    has_planned = False


totals = Totals()
profiler: Profiler | None = None  # set while a `fuse.profile()` is open


class Program:
    """Holds no buffer and no scalar, so an array can remember it for inspection."""

    def __init__(self, walk: Trace, roots: Sequence[int], target: View | None) -> None:
        self.terms, self.roots = build_terms(walk, roots)
        self.target = target
        self.scalars = len(walk.scalars)
        self.weight = len(walk.nodes) + _NODES_PER_ENTRY
        self.placed: list[Term] = []
        # The most elements that a step goes over, or computes; the most bytes that one only moves.
        self.size = self.computed = self.moved = 0
        self.work = self.replayed_work = 0  # of one run through NumPy, and of those so far
        ops = []
        for term in self.terms:
            if term.op is LOAD:
                continue
            ops.append(term.op)
            size = _size(term)
            self.size = max(self.size, size)
            if term.op in _MOVES:
                self.moved = max(self.moved, term.nbytes)
            else:
                self.computed = max(self.computed, size)
            self.work += size * term.op.cost
            if term.line:
                self.placed.append(term)
        self.siblings = _count_siblings(tuple(ops))  # recent programs of the same operations
        self.selections = _selections(self.terms, self.roots) if SELECT in ops else []
        self.is_selection = len(ops) == 1 and bool(self.selections)
        if self.is_selection:
            self.selections = []
        self.launches: dict[Device, list[Launch]] = {}
        self._schedules: dict[bool, Schedule] = {}
        self._interpreters: dict[bool, Interpreter | None] = {}

    def schedule(self, device: Device) -> "Schedule":
        from fuse.engine.saved_plans import plan_for  # a program of small arrays needs none

        on_cpu = device.name.startswith("cpu")  # or its stand-in, while a function is captured
        if on_cpu not in self._schedules:
            self._schedules[on_cpu] = plan_for(self.terms, self.roots, self.target, on_cpu)
        return self._schedules[on_cpu]

    def interpreter(self, exact: bool) -> Interpreter | None:
        """One that is `exact` gives the bits of kernels. Not every program has one."""
        if exact not in self._interpreters:
            own = with_kernel_bits(self.terms) if exact else {}
            made = None if own is None else Interpreter(self.terms, self.roots, self.scalars, own)
            self._interpreters[exact] = made
        return self._interpreters[exact]

    def interpret(self, walk: Trace, exact: bool = False, target: Stored | None = None) -> None:
        """Evaluate the roots through NumPy. With a `target`, the first is written there."""
        interpreter, watching = self.interpreter(exact), profiler
        assert interpreter is not None
        totals.work += self.work if self.replayed_work else max(self.work - PLAN_WORK, 0)
        self.replayed_work += self.work

        def claimed() -> Any:
            assert target is not None
            memory, target.origin = target.host, self  # from here the write is sure to happen
            return memory

        if watching:
            values = watching.interpret(interpreter, walk)
        else:
            values = interpreter.run(walk, claimed if target else None)
        nodes = walk.nodes
        for root in dict.fromkeys(self.roots[1:] if target else self.roots):
            host = values[root.order]
            fresh = isinstance(root.op, Op) or root.op in _MAKES_ANEW or not root.sources
            if not (fresh and root.shape and host.flags.c_contiguous):
                host = np.array(host, order="C")
            _settle(self, root, adopt(nodes[0].device, host), nodes, {})
        _mark_seen(nodes)
        if target and (result := values[self.roots[0].order]) is not target.host:
            claimed()[...] = result

    def launch(
        self, walk: Trace, threads: int, target: Stored | None = None, batch: Batch | None = None
    ) -> None:
        """Evaluate the roots with kernels. If one fails, the finished ones keep their results."""
        _launch(self, walk, threads, target, batch)

    def prepare(self, device: Device) -> list[Launch]:
        steps, totals.has_planned = self.schedule(device).steps, True
        kernels = [(piece.unit.code, piece.problem) for step in steps for piece in step.pieces]
        # A profile times each compile by itself.
        loaded = device.compile_ahead(kernels) if len(steps) > 1 and not profiler else None
        launches = [Launch(step, device, step.pieces, profiler) for step in steps]
        del loaded
        last = {term: each for each in launches for term in (*each.step.computes, *each.loads)}
        for term, launch in last.items():
            launch.finished.append(term)
        for launch in launches:
            if not (self.target and launch is launches[-1]):
                launch.find_donors(launch.finished)
        launches[-1].finished.clear()
        return launches


def _launch(
    program: Program, walk: Trace, threads: int, target: Stored | None, batch: Batch | None
) -> None:
    nodes = walk.nodes
    node: Node = nodes[0]
    device = node.device
    launches = program.launches.get(device)
    is_new = launches is None
    if launches is None:
        with _collector_paused():
            launches = program.launches[device] = program.prepare(device)
    plan = program._schedules[device.name.startswith("cpu")]
    data: dict[Term, Stored] = {}
    for term in plan.loads:
        node = nodes[term.positions[0]]
        data[term] = node.data
    if is_new and len(launches) > 1 and not profiler and hasattr(device, "load_together"):
        device.load_together([(each.launcher, each.known_addresses(data)) for each in launches])
    own, words = {}, {}
    for check in plan.checks:
        own[check], words[check] = new_flag(device, check.data)
    flags = _spread_flags(plan, nodes, data, own)
    if flags and target:
        found = flags[plan.roots[0]]
        is_guarded = plan.roots[0].op is SCATTER  # by its mask
        target.buffer.add_flags(notices_in(found) if is_guarded else found)
    watcher = profiler
    _mark_seen(nodes)
    if not (is_main_thread() or target or watcher or batch) and _may_unlock(
        program, launches, nodes
    ):
        return _launch_unlocked(program, launches, walk, data, threads)

    launch: Launch
    for launch in launches:
        taken = _donations(launch, data, nodes, batch) if launch.donors else None
        outputs = []
        for term in launch.outputs:
            if taken and term in taken:
                outputs.append(Stored(data[taken[term]].buffer, whole(term.shape), term.dtype))
            elif target and term is plan.roots[0]:
                outputs.append(target)
            elif batch is not None:
                outputs.append(batch.allocate(term.shape, term.dtype, data.values()))
            else:
                outputs.append(allocate(device, term.shape, term.dtype))
        chosen: Launch = launch.in_place(taken, watcher) if taken else launch
        if target and launch is launches[-1] and device.name == "cpu":
            target.origin = program  # from here the write is sure to happen
        before = counters.launches
        try:
            chosen.run(data, outputs, words, walk.scalars, threads, watcher, batch)
            _settle_all(program, launch, outputs, target, nodes, flags)
        except BaseException:
            if taken and counters.launches != before:  # Ctrl-C, once the inputs were overwritten
                _settle_all(program, launch, outputs, target, nodes, flags)
            raise
        if launch is not launches[-1]:
            data.update(zip(launch.outputs, outputs))
        for term in launch.finished:  # so that long plans do not hold every intermediate
            data.pop(term, None)
            for position in term.positions:
                nodes[position] = None
    if flags:
        tidy(device)
    return None


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Planning makes many objects and no garbage, and a full collection takes longer than it."""
    was_on = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_on:
            gc.enable()


def _donations(
    launch: Launch, data: dict[Term, Stored], nodes: list[Any], batch: Batch | None
) -> dict[Term, Term]:
    """For each output that may take an input's memory, that input."""
    taken: dict[Term, Term] = {}
    results: list[Node] = []
    capture = current().capture
    for output, donor in launch.donors:
        if output in taken or not is_offered(donor, nodes) or donor in taken.values():
            continue
        if capture and not capture.may_take(nodes[output.positions[0]], data[donor].buffer):
            continue
        if not results:
            for term in launch.outputs:
                for position in term.positions:
                    node: Node = nodes[position]
                    if node.marks:  # a gradient will want its inputs
                        return taken
                    results.append(node)
        if (others := obstacles(donor, data, results)) is not None:
            if others and batch is not None:
                batch.run()
            for node in others:
                node.become(upload(node.device, node.data.host, node.dtype))
            taken[output] = donor
    return taken


def _may_unlock(program: Program, launches: list[Launch], nodes: list[Any]) -> bool:
    """Not if passing the lock on takes longer, or if that forgoes a donation of much memory."""
    if program.work < PLAN_WORK // 16:
        return False
    donors = [term for launch in launches for _, term in launch.donors if term.nbytes > SPARE_BYTES]
    return nodes[0].device.name == "cpu" and not any([is_offered(t, nodes) for t in donors])


def _launch_unlocked(
    program: Program, launches: list[Launch], walk: Trace, data: dict[Term, Stored], threads: int
) -> None:
    nodes, device = walk.nodes, walk.nodes[0].device
    kept = dict.fromkeys(program.schedule(device).roots)
    for term in [term for launch in launches for term in launch.outputs if term.op is not LOAD]:
        if any([is_used_outside(nodes[position], nodes) for position in term.positions]):
            kept[term] = None
    with unlocked({stored.buffer for stored in data.values()}):
        for launch in launches:
            outputs = [allocate(device, term.shape, term.dtype) for term in launch.outputs]
            launch.run(data, outputs, {}, walk.scalars, threads, None, None)
            data.update(zip(launch.outputs, outputs))
            for term in launch.finished:
                if term not in kept:
                    data.pop(term, None)
    for term in kept:
        if term.op is not LOAD:
            _settle(program, term, data[term], nodes, {})


def _settle_all(
    program: Program,
    launch: Launch,
    outputs: list[Stored],
    target: Stored | None,
    nodes: list[Any],
    flags: dict[Term, tuple[Flag, ...]],
) -> None:
    for number, term in enumerate(launch.outputs):
        if outputs[number] is not target and term.op is not LOAD:
            _settle(program, term, outputs[number], nodes, flags)


def _settle(
    program: Program,
    term: Term,
    stored: Stored,
    nodes: list[Any],
    flags: dict[Term, tuple[Flag, ...]],
) -> None:
    stored.origin = program
    if flags:
        stored.buffer.flags = flags[term]
    for position in term.positions:
        node: Node = nodes[position]
        if node.op is not LOAD:  # as it is if another thread was quicker
            node.become(stored)


def _count_siblings(ops: tuple[Any, ...]) -> int:
    _recent.append(kind := hash(ops))
    return _recent.count(kind) - 1


def _selections(terms: list[Term], roots: list[Term]) -> list[int]:
    """The positions of the selections that really have to be made."""
    if any([term.op is PLACE for term in terms]):
        from fuse.compiler.passes.masks import without_selecting

        terms = in_order(without_selecting(roots))
    return [position for term in terms if term.op is SELECT for position in term.positions]


def _spread_flags(
    plan: "Schedule", nodes: list[Any], data: dict[Term, Stored], own: dict[Term, Flag]
) -> dict[Term, tuple[Flag, ...]]:
    """The checks that each term depends on; empty if there are none at all."""
    if not own:
        for stored in data.values():
            if stored.buffer.flags:
                break
        else:
            return {}
    device = nodes[0].device
    flags: dict[Term, tuple[Flag, ...]] = {}
    for term in plan.terms:
        if term.op is LOAD:
            flags[term] = joined(device, found) if (found := data[term].buffer.flags) else ()
        elif term.data is GUARD:
            failed, old, new = [flags[source] for source in term.sources]
            flags[term] = joined(device, old + notices_in(failed + new))
        else:
            found = (own[term],) if term in own else ()
            for source in term.sources:
                if (more := flags[source]) and more is not found:
                    found = joined(device, found + more) if found else more
            flags[term] = found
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


class _Family:
    """The programs for graphs of one key. They differ in what they store beside the roots."""

    __slots__ = ("by_roots", "by_state", "is_reused")

    def __init__(self) -> None:
        self.by_roots: dict[tuple[int, ...], Program] = {}
        self.by_state: dict[bytes, Program] = {}
        self.is_reused = False


# Oldest out first: refreshing an entry on a hit would hash its long key a second time.
_families: OrderedDict[Any, _Family] = OrderedDict()
_weight = 0
_passing: deque[Any] = deque()  # the latest keys that were one size of many


def known_program(walk: Trace, target: View | None = None) -> Program | None:
    """The program for a graph, if one of its key has been met before."""
    family: _Family | None = _families.get(walk.key if target is None else (walk.key, target))
    if family is None:
        return None
    family.is_reused = True
    return _member(family, walk, target)


def program_for(walk: Trace, target: View | None = None) -> Program:
    if (known := known_program(walk, target)) is not None:
        return known
    key = walk.key if target is None else (walk.key, target)
    family = _families[key] = _Family()
    program = _member(family, walk, target)
    if program.siblings >= MANY_SIBLINGS:
        _passing.append(key)
        if len(_passing) > MAX_PASSING:
            _forget_unless_reused(_passing.popleft())
    return program


def _forget_unless_reused(key: Any) -> None:
    family: _Family | None = _families.get(key)
    if family is not None and not family.is_reused:
        _forget(key)


def _forget(key: Any) -> None:
    global _weight
    _weight -= sum([each.weight for each in _families.pop(key).by_roots.values()])


def _member(family: _Family, walk: Trace, target: View | None) -> Program:
    program = family.by_state.get(walk.state)
    if program is None:
        roots = (*range(walk.roots), *policy.worth_storing(walk))
        if roots not in family.by_roots:
            family.by_roots[roots] = Program(walk, roots, target)
            _make_room(family.by_roots[roots].weight, family)
        if len(family.by_state) == _MAX_STATES:
            family.by_state.clear()
        program = family.by_state[walk.state] = family.by_roots[roots]
    for term in program.placed:  # the same structure may come from another line this time
        term.line = walk.nodes[term.positions[0]].line
    return program


def _make_room(weight: int, family: _Family) -> None:
    global _weight
    _weight += weight
    while _weight > MAX_CACHED_NODES and next(iter(_families.values())) is not family:
        _forget(next(iter(_families)))
