# cython: annotation_typing=False, auto_pickle=False
"""Deciding what one kernel computes, and what must be stored before it.

The fuser pushes the kernel's index space down from its results towards the loads. Each term ends
up with the views through which the kernel sees it, and is computed once for each. Where that is
impossible or wasteful the term is cut: an earlier kernel stores it, and this one loads it.
"""

from collections.abc import Container, Sequence
from math import prod
from operator import attrgetter

from fuse.base.backend import (
    GRID_BYTES,
    GRID_BYTES_PER_AXIS,
    MAX_ARGUMENT_BYTES,
    MAX_OPERANDS,
    MAX_WINDOWS,
)
from fuse.base.boxes import Box
from fuse.base.contraction import seen_through
from fuse.base.elements import BOOL, INT32, INT64
from fuse.base.layout import Shape, View, broadcast, compose, covers, distinct, is_contiguous, whole
from fuse.base.ops import COSTLY, Op
from fuse.base.primitives import (
    CAST,
    CHECK,
    CONSTANT,
    COPY,
    IOTA,
    JOINS,
    LOAD,
    LOOK_UPS,
    PRODUCT,
    REDUCE,
    SCAN,
    SCATTER,
    UPDATE,
    VIEW,
)
from fuse.base.traversal import post_order
from fuse.compiler.body import Sight, scalar_bytes
from fuse.compiler.pieces import tables_of
from fuse.compiler.space import Space, offsets, splits, squeeze
from fuse.compiler.updates import Border, side_of
from fuse.ir.terms import Term, after_gathers

MAX_COST = 1600
UNROLL = 16  # extents up to this are written out...
LARGE = 4096  # ...in arrays that are worth a kernel for each extent
MAX_ACCUMULATORS = 16
INDEX_DEPTH = 10  # this much arithmetic on positions alone stays in the kernel that needs it

TOO_BIG = "the kernel would be too large"
LAYOUT = "no strides express this reshape"
REPEATED = "it is costly, and would be recomputed under a broadcast"
SHIFTED = "it is costly, and would be recomputed under several views"
NESTED = "its rows are not the rows of the kernel that uses it"
LONG_ROWS = (
    "its rows must be finished before they are used, and are too few or long to stay in cache"
)
SCATTERED = "it is written by position"
WRITTEN = "it is written in parts, and the kernel that uses it cannot run part by part"
CHECKED = "all of it must be checked for errors, though only part is used"
GATHERED = "it is read by position"
FACTOR = "it is a factor of a product, which reads each element many times"
NOT_EPILOGUE = "a product fuses only with elementwise work on each of its elements"
SECOND_PRODUCT = "a kernel computes one product at most"


class Fusion:
    """One kernel: the terms that it computes or loads, consumers first.

    With a `box`, it computes only that part of each root, counted without axes of extent 1.
    """

    def __init__(self, roots: Sequence[Term], space: Space, box: Box | None) -> None:
        self.roots, self.space, self.box = roots, space, box
        self.sights: dict[Term, dict[View, Sight]] = {}
        self.cuts: dict[Term, str] = {}  # newly in need of storing, and why
        self.loads: set[Term] = set()
        self.product: Term | None = None
        self.joins: list[Term] = []  # read in pieces, from their tables

    def views_of(self, root: Term) -> list[View]:
        """How the space covers a root; empty if it does not."""
        if self.box is None:
            return self.space.place(root.domain)
        part = self.box.view(squeeze(root.shape))
        views = [compose(view, part) for view in self.space.place(part.shape)]
        return [view for view in views if view] if all(views) else []


class Region:
    """The terms behind some roots, as far back as what is stored."""

    def __init__(self, roots: Sequence[Term], *stored: Container[Term]) -> None:
        self.roots = roots
        self.opaque: set[Term] = set()

        def behind(term: Term) -> list[Term]:
            if term.op is LOAD or (any([term in each for each in stored]) and term not in roots):
                self.opaque.add(term)
                return []
            return [] if term.op in JOINS else term.sources

        self.terms = sorted(post_order(roots, behind), key=attrgetter("order"))
        self.gathered = after_gathers([term for term in self.terms if term not in self.opaque])

        # What it takes to compute each term from memory, and the nearest reductions behind it.
        self.work: dict[Term, int] = {}
        self.reductions: dict[Term, frozenset[Term]] = {}
        indices: dict[Term, int] = {}
        for term in self.terms:
            work, nearest, op = 0, _NO_TERMS, term.op
            if term not in self.opaque and op not in JOINS:
                work, depth = op.cost, 0
                for source in dict.fromkeys(term.sources):
                    work += self.work[source]
                    depth = max(depth, indices.get(source, INDEX_DEPTH))
                    if op is not PRODUCT and self.reductions[source]:
                        nearest = nearest | self.reductions[source]
                is_index = term.dtype in (INT64, INT32, BOOL) and op not in (REDUCE, SCAN, PRODUCT)
                if depth < INDEX_DEPTH and is_index:
                    indices[term], work = depth + (op is not CAST), 0
            self.work[term] = min(work, MAX_COST)
            is_reduced = op is REDUCE and term not in self.opaque
            self.reductions[term] = frozenset([term]) if is_reduced else nearest


_NO_TERMS: frozenset[Term] = frozenset()


class Straddles(Exception):
    """The kernel's box lies on both sides of the border of what `update` writes."""

    def __init__(self, update: Term, border: Border) -> None:
        self.update, self.border = update, border


class _Retry(Exception):
    """A different space would save a cut."""

    def __init__(self, space: Space) -> None:
        self.space = space


class _TooBig(Exception):
    pass


def fuse_freely(region: Region, box: Box | None) -> Fusion:
    """Choose a space for a region's one root, and cut what does not fit."""
    for unroll in (True, False):
        try:
            return _settle(region, box, unroll, trim=False)
        except _TooBig:
            continue
    return _settle(region, box, unroll=False, trim=True)


def _settle(region: Region, box: Box | None, unroll: bool, trim: bool) -> Fusion:
    (root,) = region.roots
    plain = space = Space(squeeze(root.domain if box is None else box.extents))
    while True:
        try:
            free = root.op is not SCATTER and not space.split
            fuser = _Fuser(region, space, box, unroll, trim, free)
            fuser.may_split = root.op is not SCATTER
            fusion = fuser.run()
        except _Retry as retry:
            space = retry.space
            continue
        if space.reduced and not fuser.accumulators:  # the reduction was cut for another reason
            return _Fuser(region, plain, box, unroll, trim, free=False).run()
        return fusion


def fuse_in(region: Region, space: Space, box: Box | None) -> Fusion | None:
    """One kernel for all of a region's roots, if `space` allows it with no further cut."""
    fuser = _Fuser(region, space, box, unroll=True, trim=False, free=False)
    if not all([fuser.fusion.views_of(root) for root in region.roots]):
        return None
    try:
        fusion = fuser.run()
    except _TooBig:
        return None
    if space.reduced and (fusion.joins or not fuser.accumulators):
        return None
    return None if fusion.cuts else fusion


def row_of(term: Term) -> Shape:
    return tuple(term.sources[0].shape[axis] for axis in term.data.axes)


def rows_stay_in_cache(term: Term) -> bool:
    """Whether a kernel can go over each row of this reduction again, with work for every core."""
    length = prod(row_of(term))
    if prod(term.sources[0].shape[term.data.axes[-1] + 1 :]) > 1:
        return length <= 512
    return length <= 2**15 or term.size >= (32 if length <= 2**17 else 128)


class _Fuser:
    def __init__(
        self, region: Region, space: Space, box: Box | None, unroll: bool, trim: bool, free: bool
    ) -> None:
        """`trim` cuts where the kernel is full instead of failing; `free` may change the space."""
        self.fusion = Fusion(region.roots, space, box)
        self.space, self.unroll, self.trim, self.free = space, unroll, trim, free
        self.may_split = False  # even a space that is split already
        self.views: dict[Term, dict[View, None]] = {}
        self.in_pass: set[Term] = set()  # needed while the kernel goes along a row
        self.no_scan: set[Term] = set()  # needed by something that cannot run on a partial scan
        self.cost = self.scalar_bytes = self.accumulators = self.operands = self.waiting = 0
        self.rank = max(len(space.shape), 1)
        self.bypassed: list[Term] = []  # views that a product reads through
        self.terms, self.opaque, self.gathered = region.terms, set(region.opaque), region.gathered
        self.work, self.reductions = region.work, region.reductions

    def run(self) -> Fusion:
        for root in self.fusion.roots:
            for view in self.fusion.views_of(root):
                self.operands += 1
                self.see(root, view)
                if self.space.along_row(view):
                    self.in_pass.add(root)
        for term in reversed(self.terms):
            if term in self.views:
                views = list(self.views[term])
                self.waiting -= len(views)
                self.visit(term, views)
                if not self.trim and self.overflows(self.operands, self.cost, self.scalar_bytes):
                    raise _TooBig
        if self.bypassed:
            sights = self.fusion.sights
            met = (term for term in reversed(self.terms) if term in sights or term in self.bypassed)
            self.fusion.sights = {term: sights.get(term, {}) for term in met}
        return self.fusion

    def see(self, term: Term, view: View) -> None:
        views = self.views.setdefault(term, {})
        self.waiting += view not in views
        views[view] = None

    def overflows(self, operands: int, cost: int, scalars: int, axes: int = 0) -> bool:
        rank = self.rank + axes
        size = GRID_BYTES + GRID_BYTES_PER_AXIS * rank + operands * 8 * (1 + rank) + scalars
        return operands > MAX_OPERANDS or cost > MAX_COST or size > MAX_ARGUMENT_BYTES

    def visit(self, term: Term, views: list[View]) -> None:
        reason = None
        if term not in self.opaque:
            if len(views) == 1 and type(term.op) is Op and self.apply_plainly(term, views[0]):
                return
            if term.op in JOINS:
                return self.load_in_pieces(term, views)
            if term.op is PRODUCT:
                reason = self.multiply(term, views)
            elif term.op is UPDATE:
                reason = self.reason_to_cut_update(term, views) or self.compute(term, views)
            else:
                reason = self.reason_to_cut(term, views) or self.compute(term, views)
            if reason is None:
                return
        elif term.op is LOAD and not all([compose(view, term.data) for view in views]):
            reason = LAYOUT
        if reason:
            self.fusion.cuts[term] = reason
        self.fusion.loads.add(term)
        self.fusion.sights[term] = {view: Sight("load") for view in views}
        self.operands += len(views)

    def apply_plainly(self, term: Term, view: View) -> bool:
        """A short cut past `reason_to_cut` and `compute`, for most of the terms of any graph."""
        if self.trim or (self.work[term] >= COSTLY and self.space.visits(view) > term.size):
            return False
        for source in term.sources:
            if source.shape != term.shape:
                return False
        args = [(arg, view) if isinstance(arg, Term) else None for arg in term.args]
        self.fusion.sights[term] = {view: Sight("apply", tuple(args))}
        self.cost += term.op.cost
        self.scalar_bytes += scalar_bytes(term)
        for source in term.sources:
            self.see(source, view)
        if term in self.in_pass:
            self.in_pass.update(term.sources)
        if term in self.no_scan:
            self.no_scan.update(term.sources)
        return True

    def is_short(self, term: Term) -> bool:
        short = prod(row_of(term)) <= UNROLL and term.sources[0].size >= LARGE
        return self.unroll and short and term.data.reducer.op is not None

    def reason_to_cut(self, term: Term, views: list[View]) -> str | None:
        if term.op is SCATTER:
            return None if term in self.fusion.roots else SCATTERED
        space = self.space
        if term.op is CHECK and sum(map(distinct, views)) != term.size:
            return CHECKED
        if term.op is VIEW:
            return None
        repeats = space.repeats(views[0])
        times = sum(map(space.visits, views)) / term.size
        if times > 3.5 and len(views) > 3 and term in self.gathered:
            return SHIFTED  # a stencil on a padded array
        if times > 1.5 and self.work[term] >= COSTLY:
            if repeats:
                self.try_sharing(term, repeats)
            if len(views) > 1 and not repeats:
                return SHIFTED
            if times > 4 or len(views) > 1 or self.reductions[term]:
                return REPEATED
        if term.op is IOTA:
            self.try_unrolling_join(term, views[0])
        if term.op is SCAN:
            return self.reason_to_cut_scan(term, views)
        if term.op is not REDUCE or self.is_short(term):
            return None
        if self.free and not space.reduced and not repeats:
            raise _Retry(self.with_rows_of(term))
        if space.scan or row_of(term) != space.row or any(map(space.along_row, views)):
            return NESTED
        if term in self.in_pass and not rows_stay_in_cache(term):
            return LONG_ROWS
        return TOO_BIG if self.accumulators + len(views) > MAX_ACCUMULATORS else None

    def reason_to_cut_update(self, term: Term, views: list[View]) -> str | None:
        """Where all views keep to one side of its border, an update is as free as a view."""
        sides = [side_of(term, view) for view in views]
        borders = [side for side in sides if isinstance(side, Border)]
        if not borders:
            return None
        fusion = self.fusion
        root = fusion.roots[0]
        plain = Space(squeeze(root.domain if fusion.box is None else fusion.box.extents))
        if self.space != plain or root.op is SCATTER:
            return WRITTEN
        costly = self.work[term] >= COSTLY
        if term not in fusion.roots and costly and self.space.repeats(views[0]):
            return REPEATED
        if len(borders) > 2 or (costly and len(borders) > 1):
            return SHIFTED
        raise Straddles(term, borders[0])

    def try_sharing(self, term: Term, repeats: tuple[int, ...]) -> None:
        """Look for a space in which one computation of `term` serves all of its broadcast."""
        space, reductions = self.space, self.reductions[term]
        if not self.free or space.scan:  # a scan fits only its own space
            return
        extents = space.extents(repeats)
        # A join picks each piece by an index along its axis; unrolled, it computes each once.
        joined = any(t.op is IOTA and t.size == prod(extents) for t in self.terms)
        worthwhile = joined or (prod(space.shape) >= LARGE and (reductions or space.reduced))
        if worthwhile and self.unroll and prod(extents) <= UNROLL and not space.unrolled:
            raise _Retry(space._replace(unrolled=repeats))
        fitting = (row_of(r) == extents and rows_stay_in_cache(r) for r in reductions)
        if not space.reduced and not space.unrolled and any(fitting):
            raise _Retry(space._replace(reduced=repeats))

    def try_unrolling_join(self, place: Term, view: View) -> None:
        """Write out a stack along a short axis, so that no piece is repeated along it."""
        space = self.space
        if not (self.may_split and self.unroll) or space.reduced or space.unrolled:
            return
        axes = tuple(axis for axis, stride in enumerate(view.strides) if stride)
        if len(axes) != 1 or space.shape[axes[0]] > UNROLL // 2 or prod(space.shape) < LARGE:
            return
        places = [place, *[term for term in self.terms if term.op is CAST and place in term.args]]
        users = (term for term in self.terms if any([each in term.args for each in places]))
        picks_pieces = any(arg.op is CONSTANT for user in users for arg in user.sources)
        if picks_pieces or axes[0] == len(space.shape) - 1:
            raise _Retry(space._replace(unrolled=axes))

    def try_splitting(self, term: Term, view: View) -> None:
        """Undo a reshape that merged axes of `term`, by splitting the kernel's axes there."""
        space, root = self.space, self.fusion.roots[0]
        if not self.may_split or space.reduced or space.unrolled or self.reductions[root]:
            return
        shape: list[int] = []
        for extent, stride in zip(view.shape, view.strides):
            for step in whole(term.shape).strides:
                reach = stride * extent
                if 0 < stride < step < reach and not (step % stride or reach % step):
                    shape.append(reach // step)
                    extent = step // stride
            shape.append(extent)
        if len(shape) > len(space.shape):
            raise _Retry(Space(tuple(shape), split=True))

    def with_rows_of(self, term: Term) -> Space:
        space, source = self.space, term.sources[0]
        if squeeze(term.shape) == space.shape and not space.unrolled:
            # The source's own order of axes, so that results of its shape can join the kernel.
            return Space(squeeze(source.shape), _squeezed_axes(term))
        shape = space.shape + row_of(term)
        return space._replace(shape=shape, reduced=tuple(range(len(space.shape), len(shape))))

    def reason_to_cut_scan(self, term: Term, views: list[View]) -> str | None:
        own = Space(squeeze(term.shape), _squeezed_axes(term), scan=True)
        if term in self.no_scan or views != self.space.place(term.shape):
            return NESTED
        if self.free and self.space == Space(own.shape):
            raise _Retry(own)
        if self.space != own:
            return NESTED
        return TOO_BIG if self.accumulators == MAX_ACCUMULATORS else None

    def compute(self, term: Term, views: list[View]) -> str | None:
        """Take `term` into the kernel, or say why not."""
        sights, short = {}, term.op is REDUCE and self.is_short(term)
        for view in views:
            if (sight := sight_of(term, view, self.space, short)) is None:
                self.try_splitting(term, view)
                return LAYOUT
            sights[view] = sight
        sight = sights[views[0]]
        by_position = term.op in (*LOOK_UPS, SCATTER)
        operands = len(views) * (term.op is IOTA or sight.position is not None)
        operands += by_position or term.op is CHECK
        steps = len(sight.args) if sight.kind == "unroll" else term.op.cost
        cost = self.cost + steps * len(views)
        scalars = self.scalar_bytes + scalar_bytes(term) + 16 * (sight.kind == "unroll")
        needed = [pair for sight in sights.values() for pair in sight.args if pair]
        if self.trim and term not in self.fusion.roots and term.op is not VIEW and term.sources:
            # Leave room to load everything that is still waiting.
            most = self.operands + operands + self.waiting + len(needed)
            if self.overflows(most, cost, scalars + 16 * most):
                return TOO_BIG
        self.cost, self.scalar_bytes = cost, scalars
        self.operands += operands
        self.fusion.sights[term] = sights
        for source, view in needed:
            self.see(source, view)

        accumulates = sight.kind in ("reduce", "scan")
        self.accumulators += accumulates * len(views)
        if accumulates or term in self.in_pass:
            self.in_pass.update(term.sources)
        if accumulates or term in self.no_scan or by_position or term.op is CHECK:
            self.no_scan.update(term.sources)
        if term.op in LOOK_UPS:
            self.load_by_position(term.sources[0])
        return None

    def multiply(self, term: Term, views: list[View]) -> str | None:
        """Make the rest of the kernel the epilogue of this product, or say why not."""
        space, fusion, view = self.space, self.fusion, views[0]
        once = len(views) == 1 and not space.repeats(view) and space.visits(view) <= term.size
        if not once or space.reduced or space.unrolled or fusion.roots[0].op is SCATTER:
            return NOT_EPILOGUE
        if fusion.product:
            return SECOND_PRODUCT
        coordinates = seen_through(term.data, view)
        if coordinates is None:
            own = squeeze(term.shape)
            if self.free and covers(view, term.size) and splits(own, space.shape):
                raise _Retry(Space(own, split=True))
            return LAYOUT
        operands, axes = 2 + MAX_WINDOWS, len(term.data.summed) + 2  # two for its larger Grid
        most = self.operands + self.waiting + operands
        if self.overflows(most, self.cost, self.scalar_bytes + 16 * most, axes) and (
            term not in fusion.roots or len(fusion.roots) > 1
        ):
            return TOO_BIG
        self.operands += operands
        self.rank += axes
        factors = tuple(map(self.load_factor, term.sources))
        fusion.sights[term] = {view: Sight("product", factors, None, coordinates)}
        fusion.product = term
        return None

    def load_factor(self, factor: Term) -> tuple[Term, View]:
        """The term to read a factor from, behind any views, and the factor's view of it."""
        term, view = factor, whole(factor.shape)
        while term.op in (VIEW, COPY) and term.sources and term not in self.opaque:
            (source,) = term.sources
            inner = term.data if term.op is VIEW else broadcast(whole(source.shape), term.shape)
            deeper = compose(view, inner)
            if deeper is None or (source.op is LOAD and not compose(deeper, source.data)):
                break
            if source.size > 2 * factor.size and self.work[source]:
                break  # only a small part of it is wanted
            self.bypassed.append(term)
            term, view = source, deeper
        self.fusion.loads.add(term)
        if term not in self.opaque:
            self.fusion.cuts[term] = FACTOR
            self.opaque.add(term)
        return term, view

    def load_in_pieces(self, join: Term, views: list[View]) -> None:
        self.fusion.joins.append(join)
        self.fusion.loads.update(tables_of(join))
        self.fusion.sights[join] = {view: Sight("load") for view in views}
        self.operands += len(views)

    def load_by_position(self, table: Term) -> None:
        self.fusion.loads.add(table)
        scattered = table.op is LOAD and not is_contiguous(table.data)
        if table not in self.opaque or scattered:
            self.fusion.cuts[table] = GATHERED
            self.opaque.add(table)


def sight_of(term: Term, view: View, space: Space, short: bool) -> Sight | None:
    """Push `view` to the arguments of `term`. A `short` reduction is written out."""
    if term.op is REDUCE:
        return _sight_of_reduction(term, view, space, short)
    if term.op is UPDATE:
        side = side_of(term, view)
        return side if isinstance(side, Sight) else None
    args: list[tuple[Term, View] | None] = []
    for place, arg in enumerate(term.args):
        if not isinstance(arg, Term) or (place == 0 and term.op in LOOK_UPS):
            args.append(None)
        elif term.op is not VIEW and arg.shape == term.domain:
            args.append((arg, view))
        else:
            inner = term.data if term.op is VIEW else broadcast(whole(arg.shape), term.domain)
            if (composed := compose(view, inner)) is None:
                return None
            args.append((arg, composed))
    return Sight("scan" if term.op is SCAN else "apply", tuple(args))


def _sight_of_reduction(term: Term, view: View, space: Space, short: bool) -> Sight | None:
    source, row = term.sources[0], row_of(term)
    strides = whole(source.shape).strides
    start = compose(view, View(term.shape, strides))
    if start is None:
        return None
    steps = tuple(strides[axis] for axis in term.data.axes)
    if short:
        views = (start._replace(offset=start.offset + step) for step in offsets(row, steps))
        return Sight("unroll", tuple((source, view) for view in views))
    kept = len(space.kept)
    along = start._replace(strides=start.strides[:kept] + steps)
    position = None
    if term.data.reducer.op is None:
        position = View(view.shape, (0,) * kept + whole(row).strides)
    return Sight("reduce", ((source, along),), position)


def _squeezed_axes(term: Term) -> tuple[int, ...]:
    shape = term.sources[0].shape
    return tuple(len(squeeze(shape[:axis])) for axis in term.data.axes)
