# cython: annotation_typing=False, auto_pickle=False
"""One step of a plan on one device, with its arguments as far as structure decides them."""

from collections.abc import Sequence
from functools import partial
from itertools import count
from math import prod
from typing import TYPE_CHECKING, Any, Protocol

from fuse.base.backend import Device, Launcher
from fuse.base.divisor import pack_divisor
from fuse.base.layout import View, is_contiguous
from fuse.base.parts import SCALARS, Deferred, Part, in_turn
from fuse.base.primitives import CHECK, LOAD
from fuse.engine.batches import Batch
from fuse.engine.costs import STORE, UNINTERRUPTED_WORK
from fuse.ir.storage import Stored
from fuse.ir.terms import Slot, Term

if TYPE_CHECKING:
    from fuse.compiler.plans import Piece, Step


class Watcher(Protocol):
    """Stands in for the two things here that take time, and does them."""

    def prepare(self, step: "Step", device: Device, make: Any) -> Launcher: ...

    def launcher(self, step: "Step", device: Device, plain: Launcher) -> Launcher: ...


class Launch:
    def __init__(
        self, step: "Step", device: Device, pieces: "Sequence[Piece]", watcher: Watcher | None
    ) -> None:
        self.step, self.device = step, device
        self.loads, self.outputs = list(step.loads), list(step.outputs)
        self.checks = [table.term for table in step.unit.tables if table.term.op is CHECK]
        self.finished: list[Term] = []  # what no later launch needs
        self.donors: list[tuple[Term, Term]] = []  # outputs, each with a load it might overwrite
        self.variants: dict[Any, Launch] = {}
        # What is packed, in order: a slot of the trace's scalars, a divisor's in a tuple, or bytes.
        self.scalars: list[Any] = []
        parts = self._parts(pieces)
        self.places = list(parts[0].places) if parts else []
        self.is_split = len(parts) > 1 or any([base == SCALARS for base, _ in self.places])
        self.launcher: Any = None
        self.parts = parts
        self.deferrable: Any = None  # the launcher for a batch, once asked for; False if none
        if parts:
            make = partial(self._prepared, parts)
            self.launcher = watcher.prepare(step, device, make) if watcher else make()
            if noting := getattr(device, "noting", None):  # a stand-in, for a captured function
                self.launcher = noting(step, self.launcher)

    def _prepared(self, parts: list[Part]) -> Launcher:
        device: Any = self.device
        if not self.is_split:
            return self.device.prepare(parts[0].code, parts[0].problem)
        return device.prepare_parts(parts) if device.name == "cpu" else in_turn(device, parts)

    def _parts(self, pieces: "Sequence[Piece]") -> list[Part]:
        # Each address is an offset from one of: zero, the loads, the outputs, the flags.
        bases = count(1)
        read, written, flags = [
            dict(zip(group, bases)) for group in (self.loads, self.outputs, self.checks)
        ]
        tables, starts, size = read | written | flags, {}, 0

        def start_of(items: tuple[Any, ...], nbytes: int) -> int:
            nonlocal size
            if items not in starts:
                starts[items] = size
                self.scalars += items
                size += nbytes
            return starts[items]

        parts = []
        for unit, problem, where in pieces:
            padding = bytes(unit.code.scalar_bytes - sum([each.size for each in unit.scalars]))
            at = start_of((*map(_to_pack, unit.scalars), padding), unit.code.scalar_bytes)
            places = []
            for access, (source, view) in zip(unit.accesses, where):
                itemsize = access.dtype.itemsize
                if isinstance(source, Slot):
                    places.append((SCALARS, start_of((source.position, bytes(16 - itemsize)), 16)))
                elif source is None:
                    places.append((0, view.offset))
                else:
                    base = (written if access.role == "out" else read)[source]
                    places.append((base, view.offset * itemsize))
            for term in [table.term for table in unit.tables]:
                offset = term.data.offset * term.dtype.itemsize if term.op is LOAD else 0
                places.append((tables[term], offset))
            parts.append(Part(unit.code, problem, places, at))
        return parts

    def run(
        self,
        data: dict[Term, Stored],
        outputs: list[Stored],
        words: dict[Term, int],
        values: list[Any],
        threads: int,
        watcher: Watcher | None,
        batch: Batch | None,
    ) -> None:
        # Plain loops: before Python 3.12, a comprehension costs as much as a call.
        bases = [0]
        for term in self.loads:
            stored: Stored = data[term]
            bases.append(stored.address())
        for stored in outputs:
            bases.append(stored.address())
        for term in self.checks:
            bases.append(words[term])
        packed = []
        for item in self.scalars:
            if type(item) is int:
                packed.append(values[item])
            else:
                packed.append(item if type(item) is bytes else pack_divisor(values[item[0]]))
        launcher, addresses = self.launcher, bases
        if launcher is None:  # it would only copy an array onto itself
            return
        if batch is not None:
            if self._may_wait():
                inputs = [data[load] for load in self.loads]
                batch.add(Deferred(self.deferrable, bases, b"".join(packed)), inputs, outputs)
                return
            batch.run()
        if watcher or not self.is_split:
            addresses = []
            for place in self.places:
                addresses.append(bases[place[0]] + place[1])
        if watcher:
            whole = partial(_with_addresses, launcher, bases) if self.is_split else launcher
            launcher = watcher.launcher(self.step, self.device, whole)
        launcher(addresses, b"".join(packed), threads)

    def _may_wait(self) -> bool:
        """Whether a batch may hold it back. A kernel on the plain path must be timed instead."""
        if self.deferrable is None:
            device: Any = self.device
            plain = all([p.code.family == "elementwise" and not p.code.tables for p in self.parts])
            fills = any([base == SCALARS for part in self.parts for base, _ in part.places])
            is_fit = plain and not fills and _may_overwrite(self.step)
            self.deferrable = is_fit and device.prepare_parts(self.parts)
        return bool(self.deferrable and self.deferrable.is_compiled())

    def known_addresses(self, data: dict[Term, Stored]) -> list[int]:
        """Enough to tell alignments: memory that is yet to be allocated counts as address 0."""
        bases = [0, *[data[term].address() if term in data else 0 for term in self.loads]]
        return [bases[base] + at if 0 <= base < len(bases) else at for base, at in self.places]

    def find_donors(self, spent: Sequence[Term]) -> None:
        """Of the loads that no later launch needs, note those that an output could overwrite."""
        pieces, candidates = self.step.pieces, [term for term in self.loads if term in spent]
        if not _may_overwrite(self.step):
            return
        for output in self.outputs:
            alike = [t for t in candidates if (t.size, t.dtype) == (output.size, output.dtype)]
            alike = [
                t for t in alike if t.positions and (t.op is not LOAD or is_contiguous(t.data))
            ]
            fitting = [t for t in alike if all([_in_step(each, t, output) for each in pieces])]
            # First what an update keeps, which then needs no copying.
            fitting.sort(key=lambda t: not any([_copies(each, {output: t}) for each in pieces]))
            self.donors += [(output, term) for term in fitting]

    def in_place(self, donations: dict[Term, Term], watcher: Watcher | None) -> "Launch":
        """The launch for when these outputs are in the memory of these loads."""
        key = tuple(donations.items())
        if key not in self.variants:
            pieces = [
                piece._replace(problem=piece.problem._replace(in_place=True))
                for piece in self.step.pieces
                if not (len(donations) == len(self.outputs) and _copies(piece, donations))
            ]
            self.variants[key] = Launch(self.step, self.device, pieces, watcher)
        return self.variants[key]


def _to_pack(scalar: Any) -> Any:
    if scalar.slot is not None:
        return (scalar.slot,) if scalar.divisor else scalar.slot
    value = scalar.dtype.type(scalar.constant)
    return pack_divisor(value) if scalar.divisor else value.tobytes()


def _with_addresses(launcher: Launcher, addresses: list[int], _: Any, *rest: Any) -> None:
    launcher(addresses, *rest)


def _may_overwrite(step: "Step") -> bool:
    """Whether all of a step is one call that reads each element before it writes it, and is short.

    Ctrl-C cannot stop it then.
    """
    pieces = [piece for piece in step.pieces if not piece.unit.copied]
    families = [piece.unit.code.family for piece in pieces]
    if families != ["product"] and not set(families) <= {"elementwise"}:
        return False
    work = sum([piece.unit.code.cost * prod(piece.problem.shape) for piece in pieces])
    return work <= max(UNINTERRUPTED_WORK, 2 * STORE * step.outputs[0].size)


def _moving(view: View) -> Any:
    return view.offset, [stride for stride, n in zip(view.strides, view.shape) if n > 1]


def _in_step(piece: "Piece", load: Term, output: Term) -> bool:
    """Whether a piece reads each element of `load` only to compute the same one of `output`."""
    unit, pairs = piece.unit, list(zip(piece.unit.accesses, piece.places))
    factors = unit.accesses[:2] if unit.code.family == "product" else []
    if load in [each.term for each in unit.tables] + [each.term for each in factors]:
        return False
    own = [_moving(view) for access, (t, view) in pairs if access.role == "out" and t is output]
    read = [_moving(view) for access, (t, view) in pairs if access.role == "in" and t is load]
    return bool(own) and all([view in own for view in read])


def _copies(piece: "Piece", sources: dict[Term, Term]) -> bool:
    """Whether a piece only copies, and gives each of these outputs its source."""
    places, copied = piece.places, piece.unit.copied
    outputs = places[len(places) - len(copied) :]
    for (output, view), position in zip(outputs, copied):
        source, seen = places[position]
        if output in sources and (sources[output] is not source or _moving(view) != _moving(seen)):
            return False
    return bool(copied)
