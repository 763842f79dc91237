"""One launch's kernels: one for each box in which every write to a slice shows a single side.

    a = zeros_like(x); a[1:-1] = f(x[1:-1]); a[0] = c; y = a * 2

    +-------+---------------------+-------+
    | c * 2 |      f(x) * 2       | 0 * 2 |
    +-------+---------------------+-------+

No kernel tests where it is, and `a` is not stored. The boxes are found by trying: the fuser says
where one that it was given straddles a border. This loses where boxes are many, since each is
planned and called by itself, so past MAX_BOXES an update is stored.
"""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from math import prod

from fuse.base.boxes import Box
from fuse.base.primitives import PRODUCT, REDUCE, SCAN
from fuse.compiler.fuser import Fusion, Region, Straddles, fuse_freely, fuse_in
from fuse.compiler.space import Space, squeeze
from fuse.ir.terms import Term

MAX_BOXES = 27  # an interior, with its faces, edges and corners

MANY_BOXES = "it is written in too many parts for one launch"
EACH_BOX = "several parts of an array would each compute it"


class Sweep:
    """The kernels that together compute `roots`, largest first. Most often there is one."""

    def __init__(self, fusions: list[Fusion]) -> None:
        self.fusions = fusions
        self.roots, self.space = fusions[0].roots, fusions[0].space
        self.cuts: dict[Term, str] = {}
        self.loads: set[Term] = set()
        self.computes: set[Term] = set()
        self.joins: list[Term] = []
        self.product: Term | None = None
        for fusion in fusions:
            self.cuts |= fusion.cuts
            self.loads |= fusion.loads
            self.computes |= fusion.sights.keys() - fusion.loads
            self.joins += fusion.joins
            self.product = self.product or fusion.product


class _TooMany(Exception):
    def __init__(self, update: Term) -> None:
        self.update = update


def fuse_one(root: Term, stored: Container[Term]) -> Sweep:
    """The launch for `root` by itself, with a cut at all that does not fit."""
    cuts: dict[Term, str] = {}
    while True:
        region = Region([root], stored, cuts)
        try:
            fusions = _in_boxes(region, fuse_freely)
        except _TooMany as error:
            cuts[error.update] = MANY_BOXES
            continue
        assert fusions is not None
        if len(fusions) > 1 or fusions[0].box:
            # What one box cuts, all load.
            found = {term: why for each in fusions for term, why in each.cuts.items()}
            found = dict.fromkeys(_shared_by_boxes(fusions), EACH_BOX) | found
            if new := {t: why for t, why in found.items() if t not in region.opaque}:
                cuts |= new
                continue
        sweep = Sweep(fusions)
        sweep.cuts |= {term: why for term, why in cuts.items() if term in sweep.loads}
        return sweep


def fuse_together(first: Sweep, second: Sweep, stored: Container[Term]) -> Sweep | None:
    """One launch for the roots of both, if that takes no further cut."""
    roots = [*first.roots, *second.roots]
    if first.fusions[0].box or second.fusions[0].box:
        return _together_in_boxes(roots, first, second, stored)
    region = None
    for space in dict.fromkeys((first.space, second.space)):
        if all([space.place(root.shape) for root in roots]):
            region = region or Region(roots, stored)
            try:
                if fusion := fuse_in(region, space, None):
                    return Sweep([fusion])
            except Straddles:
                continue
    return None


def _together_in_boxes(
    roots: list[Term], first: Sweep, second: Sweep, stored: Container[Term]
) -> Sweep | None:
    shares = (first.loads | first.computes) & (second.loads | second.computes)
    if not shares or len({squeeze(root.shape) for root in roots}) > 1 or first.product:
        return None

    def fuse(region: Region, box: Box | None) -> Fusion | None:
        return fuse_in(region, Space(squeeze(box.extents if box else roots[0].shape)), box)

    try:
        fusions = _in_boxes(Region(roots, stored), fuse)
    except _TooMany:
        return None
    return Sweep(fusions) if fusions and not any([each.product for each in fusions]) else None


def _in_boxes(
    region: Region, fuse: Callable[[Region, Box | None], Fusion | None]
) -> list[Fusion] | None:
    """A kernel for each box. It stops at the first that makes a cut, which the rest should know."""
    shape = squeeze(region.roots[0].shape)
    fusions: list[Fusion] = []
    waiting: list[Box | None] = [None]
    while waiting:
        box = waiting.pop()
        try:
            fusion = fuse(region, box)
        except Straddles as error:
            box = box or Box((0,) * len(shape), shape)
            axes = [axis for axis, extent in enumerate(box.extents) if extent > 1]
            waiting += sorted(box.cut(axes[error.border.axis], error.border.places), key=_size)
            if len(fusions) + len(waiting) > MAX_BOXES and error.update not in region.roots:
                raise _TooMany(error.update) from None
            continue
        if fusion is None:
            return None
        fusions.append(fusion)
        if not region.opaque.issuperset(fusion.cuts):
            break
    return sorted(fusions, key=lambda fusion: -_size(fusion.box))


def _size(box: Box | None) -> int:
    return prod(box.extents) if box else 0


def _shared_by_boxes(fusions: Sequence[Fusion]) -> list[Term]:
    """The terms that go over a whole row for each element, if several boxes compute them."""
    count = Counter(
        [
            term
            for fusion in fusions
            for term, sights in fusion.sights.items()
            if term.op in (REDUCE, SCAN, PRODUCT)
            and any([sight.kind in ("reduce", "scan", "product") for sight in sights.values()])
        ]
    )
    return [term for term, boxes in count.items() if boxes > 1 and term not in fusions[0].roots]
