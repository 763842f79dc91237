"""Splitting a graph into kernels, and putting them in order."""

from collections import Counter
from collections.abc import Container, Hashable, Sequence
from heapq import heappop, heappush
from operator import attrgetter

from fuse.base.backend import Problem, Window
from fuse.base.layout import View, compose, whole
from fuse.base.ops import COSTLY, SLOW
from fuse.base.primitives import COPY, JOINS, LOAD, SCATTER, UPDATE, VIEW
from fuse.base.settings import FAST_MATH, UNFUSED
from fuse.compiler.body import Access, Tape
from fuse.compiler.codegen import Result, Unit, generate
from fuse.compiler.fuser import Fusion
from fuse.compiler.passes import lowered
from fuse.compiler.pieces import CannotSplit, Place, boxes, tables_of
from fuse.compiler.plans import Piece, Schedule, Step
from fuse.compiler.resizing import refitted, structure
from fuse.compiler.space import Space, arrange, squeeze
from fuse.compiler.sweeps import Sweep, fuse_one, fuse_together
from fuse.ir.terms import Term, in_order

ASKED = "it was asked for"
NO_FUSION = "fusion is off"
REPEATED = "several kernels would each compute it"
SHARED = "it is a product that several kernels use"
JOINED = "it is rolled, padded or joined, and so read from memory"

MOST_RESULTS = 32  # of one kernel; each that joins it has all the others fused again
MAX_REMEMBERED_TERMS = 4000
_schedules: dict[Hashable, Schedule] = {}  # by structure, oldest first


def schedule(roots: Sequence[Term], target: View | None, in_pieces: bool) -> Schedule:
    """Plan the kernels that store `roots`. With a `target`, the first root is written there.

    `in_pieces` says whether the device runs a kernel on many small boxes at little cost.
    """
    unsplit: set[int] = set()  # the positions of the joins that turned out not to split

    def may_split(join: Term) -> bool:
        return in_pieces and unsplit.isdisjoint(join.positions)

    while True:
        try:
            return _reused_or_new(lowered(roots, may_split, on_gpu=not in_pieces), target)
        except CannotSplit as error:
            unsplit.update(position for join in error.joins for position in join.positions)


def _reused_or_new(roots: list[Term], target: View | None) -> Schedule:
    terms = sorted(in_order(roots), key=attrgetter("order"))
    key = structure(terms, roots), target is None
    known = _schedules.get(key)
    if known and (resized := _resized(known, terms, roots, target)):
        return resized
    plan = _schedules[key] = _new_schedule(terms, roots, target)
    while sum([len(each.terms) for each in _schedules.values()]) > MAX_REMEMBERED_TERMS:
        del _schedules[next(iter(_schedules))]
    return plan


def _resized(
    plan: Schedule, terms: list[Term], roots: list[Term], target: View | None
) -> Schedule | None:
    new, steps = dict(zip(plan.terms, terms)), []
    for step in plan.steps:
        written = target if step is plan.steps[-1] else None
        pieces = []
        for fusion, tape, unit in step.made_by:
            if (found := refitted(fusion, tape, unit, new, written)) is None:
                return None
            strided = [new[term] for term in tape.in_memory]
            pieces += _pieces(*found, strided, written is not None)
        outputs, computes, loads = (
            [new[term] for term in each] for each in (step.outputs, step.computes, step.loads)
        )
        steps.append(Step(pieces, outputs, computes, loads))
    return Schedule(terms, roots, steps, {new[term]: why for term, why in plan.reasons.items()})


def _new_schedule(terms: list[Term], roots: list[Term], target: View | None) -> Schedule:
    reasons = {t: NO_FUSION for t in terms if t.flags & UNFUSED and t.op is not LOAD}
    reasons |= {root: ASKED for root in roots if root.op is not LOAD}
    tables = [table for term in terms if term.op in JOINS for table in tables_of(term)]
    reasons = {table: JOINED for table in tables if table.op is not LOAD} | reasons
    written = roots[0] if target is not None else None
    needed = (*roots, *tables)
    if written and written.op is COPY and written.sources and written.sources[0] not in needed:
        reasons.pop(written.sources[0], None)  # unfused too, an operation writes its own `out`

    known: dict[Term, Sweep] = {}
    while True:
        singles = _cut([root for root in roots if root.op is not LOAD], reasons, known)
        groups = _group([f for term, f in singles.items() if term is not written], reasons)
        repeated = _repeated(terms, groups + ([singles[written]] if written else []), reasons)
        if not repeated:
            break
        reasons |= dict.fromkeys(repeated, REPEATED)
    kernels = groups + ([singles[written]] if written else [])
    fusions = [fusion for kernel in kernels for fusion in kernel.fusions]
    unsplit = [f for f in fusions if f.space.reduced or f.product or _combines(f)]
    if stuck := [join for fusion in unsplit for join in fusion.joins]:
        raise CannotSplit(stuck)
    repacked = [term for term in singles if term.op is LOAD]
    steps = [_step(sweep, repacked, None) for sweep in groups]
    if written:
        steps.append(_step(singles[written], repacked, target))
    return Schedule(terms, roots, steps, {term: reasons[term] for term in singles})


def _combines(fusion: Fusion) -> bool:
    return fusion.roots[0].op is SCATTER and fusion.roots[0].data is not None


def _cut(
    roots: Sequence[Term], reasons: dict[Term, str], known: dict[Term, Sweep]
) -> dict[Term, Sweep]:
    """Find every term that must be stored, and a launch for each by itself, in order."""

    def is_stale(sweep: Sweep) -> bool:
        """A new cut may be something that a kernel fused before it should load, not compute."""
        return not (sweep.computes & reasons.keys()).issubset(sweep.roots)

    while True:
        singles: dict[Term, Sweep] = {}
        queue = sorted((-root.order, root) for root in set(roots))
        queued = set(roots)
        while queue:
            _, term = heappop(queue)
            if term not in known or is_stale(known[term]):
                known[term] = fuse_one(term, reasons)
            fusion = singles[term] = known[term]
            for cut, reason in fusion.cuts.items():
                reasons.setdefault(cut, reason)
            for source in (fusion.loads & reasons.keys()) - queued:
                queued.add(source)
                heappush(queue, (-source.order, source))
        products = Counter(fusion.product for fusion in singles.values())
        reasons |= {t: SHARED for t, n in products.items() if t and n > 1 and t not in reasons}
        if not any(map(is_stale, singles.values())):
            return dict(reversed(singles.items()))


def _repeated(
    terms: Sequence[Term], kernels: Sequence[Sweep], stored: Container[Term]
) -> list[Term]:
    """The terms at which kernels part ways, if storing them is cheaper than the work they share.

    Without this, each step of a loop with reductions would compute all the steps before it again.
    """
    count = Counter([term for kernel in kernels for term in kernel.computes])
    users: dict[Term, int] = {}
    for term in reversed(terms):
        for source in term.sources:
            # A view is not stored, so kernels that share most of an update part ways at that.
            is_interior = term.op is VIEW and source.op is UPDATE and 2 * term.size > source.size
            sharing = users.get(term, 0) if is_interior and term not in stored else count[term]
            users[source] = max(users.get(source, 0), sharing)
    work: dict[Term, int] = {}
    largest: dict[Term, int] = {}  # of the arrays that it is computed from
    found = []
    for term in terms:
        if term.op is not LOAD and term not in stored:
            work[term] = term.op.cost + sum(work[source] for source in set(term.sources))
            largest[term] = max((largest[source] for source in term.sources), default=0)
            enough = {2: 3 * COSTLY, 3: SLOW}.get(count[term], 2)
            parting = count[term] > max(users.get(term, 0), 1) and term.op not in (
                VIEW,
                COPY,
                *JOINS,
            )
            if not (parting and work[term] >= enough and term.size <= 4 * largest[term]):
                continue
            found.append(term)
        work[term], largest[term] = 0, term.size
    return found


def _group(singles: Sequence[Sweep], reasons: dict[Term, str]) -> list[Sweep]:
    """Let each kernel join an earlier one, so that they share their loads and their work."""
    groups: list[Sweep] = []
    home: dict[Term, int] = {}
    for single in singles:
        (term,) = single.roots
        first = max((home[source] for source in single.loads if source in home), default=0)
        home[term] = len(groups)
        for index in range(max(first, len(groups) - 8), len(groups)):
            if joined := _join(groups[index], single, reasons):
                sources = joined.loads & home.keys()
                if all(home[source] < index for source in sources):
                    groups[index], home[term] = joined, index
                    break
        else:
            groups.append(single)
    return groups


def _join(group: Sweep, single: Sweep, reasons: dict[Term, str]) -> Sweep | None:
    roots = [*group.roots, *single.roots]
    flags = {root.flags for root in roots if root.op not in (COPY, VIEW)}
    if len(roots) > MOST_RESULTS:
        return None
    if len(flags) > 1 or any(root.flags & UNFUSED or root.op in (LOAD, SCATTER) for root in roots):
        return None
    # A product takes on only the work that uses it. Other work is faster in a kernel of its own.
    if single.product or (group.product and (single.joins or single.loads.isdisjoint(group.roots))):
        return None
    return fuse_together(group, single, reasons)


def _step(sweep: Sweep, repacked: Sequence[Term], target: View | None) -> Step:
    """`repacked` are the loads that their own step copies into C order for the later ones."""
    computes, loads = (
        sorted(each, key=attrgetter("order")) for each in (sweep.computes, sweep.loads)
    )
    strided = [t for t in loads if t.op is LOAD and (t not in repacked or t in sweep.roots)]
    layouts = {term: term.data for term in strided}
    # Strict arithmetic is always allowed, so one strict operation makes its kernel strict.
    modes = {term.flags & FAST_MATH for term in computes if term.op.cost and term.args}
    pieces, made_by = [], []
    for fusion in sweep.fusions:
        tape = Tape(fusion.space, fusion.sights, layouts)
        results: list[Result] = []
        for root in fusion.roots:
            for view in fusion.views_of(root):
                placed = root.op is not SCATTER and compose(view, target or whole(root.shape))
                access = Access("out", root, placed, root.dtype) if placed else None
                results.append((access, tape.values[root, view]))
        unit = generate(fusion.space, results, modes == {FAST_MATH}, tape.product)
        pieces += _pieces(fusion, unit, strided, target is not None)
        made_by.append((fusion, tape, unit))
    return Step(pieces, sweep.roots, computes, loads, made_by)


def _pieces(fusion: Fusion, unit: Unit, strided: list[Term], in_place: bool) -> list[Piece]:
    space, accesses = fusion.space, unit.accesses
    places: list[Place] = [(access.term, access.view) for access in accesses]
    if fusion.product:
        return [Piece(unit, _product_problem(space, accesses, in_place), places)]
    if _combines(fusion):  # in C order, in which NumPy takes the updates
        problem = arrange(space, [view for _, view in places], [], in_place)
        return [Piece(unit, problem._replace(table=fusion.roots[0].size), places)]

    def arranged(space: Space, views: list[View]) -> Problem:
        # Walk in the order of the largest operand, preferring an output.
        def rank(number: int) -> tuple[bool, int, bool]:
            role = accesses[number].role
            return role == "index", views[number].strides.count(0), role != "out"

        guides = [views[number] for number in sorted(range(len(views)), key=rank)]
        return arrange(space, views, guides, in_place)

    joins = [n for n, a in enumerate(accesses) if a.role == "in" and a.term in fusion.joins]
    if not joins:
        return [Piece(unit, arranged(space, [view for _, view in places]), places)]
    pieces = []
    for box in boxes(space.extents(space.kept), places, joins, strided):
        extents = box[0][1].shape
        moving = [tuple([s for s, n in zip(view.strides, extents) if n > 1]) for _, view in box]
        shape = squeeze(extents)
        pieces.append(Piece(unit, arranged(Space(shape), [View(shape, s) for s in moving]), box))
    return pieces


def _product_problem(space: Space, accesses: Sequence[Access], in_place: bool) -> Problem:
    """Kept axes go in the order of an output, and summed axes in that of the factors."""
    shape = accesses[0].view.shape
    still = (0,) * len(shape)
    views = [View(shape, (access.view.strides + still)[: len(shape)]) for access in accesses]
    windows = [(side, *window) for side in (0, 1) for window in accesses[side].windows]
    problem = arrange(
        Space(shape, tuple(range(len(space.shape), len(shape)))),
        views + [view for _, view, *_ in windows],
        [views[-1], *views[:2]],
        in_place,
    )
    return problem._replace(
        strides=problem.strides[: len(views)],
        windows=tuple(
            Window(side, extent, step, view.offset, strides)
            for (side, view, extent, step), strides in zip(windows, problem.strides[len(views) :])
        ),
    )
