# cython: annotation_typing=False, auto_pickle=False
"""Several kernels in one call to the runtime, each on the plain path until it is compiled."""

import struct
from array import array
from collections.abc import Sequence
from time import perf_counter
from typing import NamedTuple

from fuse.base.counters import counters
from fuse.base.parts import SCALARS, Part
from fuse.base.settings import current

from . import modules
from .paths import Kernel
from .plan import Routine, threads_for
from .runtime import NO_BUFFERS, Entry

REVIEW_SECONDS = 0.001  # of running, between two looks at which kernels are hot or ready
# In nanoseconds of one thread's work: a slab, the least piece of a box, and the most for a launch
# in slabs, which does not hear Ctrl-C.
SLAB_TIME, PIECE_TIME, MOST_TIME = 32_000, 2_000, 20_000_000
MAX_SLABS = 1024


class Prepared(NamedTuple):
    part: Part
    kernel: Kernel
    routine: Routine
    plan: bytes  # less its head


def slabs_for(parts: Sequence[Prepared]) -> int:
    """How many slabs of prelude/cpu/parts.h the parts run in; zero if they run in turn."""
    total = sum([each.routine.nanoseconds for each in parts])
    if len(parts) < 2 or total > MOST_TIME:
        return 0
    for (code, *_), _, routine, _ in parts:
        only_stores = code.family == "elementwise" and not code.combine and not code.tables
        # Few lines, as channels are, would leave most of the threads with nothing.
        if not only_stores or (routine.name == "tiled" and 4 * routine.nanoseconds > total):
            return 0
        if 1 < routine.lines.extent < 16 and routine.nanoseconds > 2 * SLAB_TIME:
            return 0
    return min(int(total // SLAB_TIME) + 1, MAX_SLABS)


def _pieces(routine: Routine, slabs: int) -> tuple[int, int]:
    """Into how many pieces a box is cut, and at multiples of what."""
    pieces, lines = max(1, min(slabs, int(routine.nanoseconds // PIECE_TIME))), routine.lines
    if lines.extent == 1:
        return pieces, routine.blueprint.lanes
    return pieces, lines.run if lines.extent >= 16 * lines.run else 1


class PartsLauncher:
    def __init__(self, parts: Sequence[Prepared], run: Entry) -> None:
        self.parts, self._run = parts, run
        self._count = 1 + max([base for each in parts for base, _ in each.part.places])
        self._pack = struct.Struct(f"={self._count}q").pack
        # Of each kernel that is not compiled, its share of a launch's time.
        self._waiting: dict[Kernel, float] = {}
        total = sum([each.routine.nanoseconds for each in parts])
        for _, kernel, routine, _ in parts:
            if not kernel.compiled():
                self._waiting[kernel] = self._waiting.get(kernel, 0) + routine.nanoseconds / total
        self._script = self._written()
        self._seconds = self._reviewed = 0.0
        self._launches = 0

    def is_compiled(self) -> bool:
        """Whether its largest part is."""
        return self.parts[0].kernel.compiled() is not None

    def _written(self) -> bytes:
        """The script of `fuse_launch_parts`, as prelude/cpu/parts.h reads it."""
        slabs, start = slabs_for(self.parts), 8 * self._count
        total = sum([each.kernel.slowdown * each.routine.nanoseconds for each in self.parts])
        total = min(total, 1e18)
        script = array("q", [len(self.parts), slabs, int(total), threads_for(total)]).tobytes()
        for (code, _, places, at), kernel, routine, rest in self.parts:
            plan = kernel.head(routine.nanoseconds) + rest
            words = [
                len(places),
                start + at,
                code.scalar_bytes,
                len(plan),
                *_pieces(routine, slabs),
            ]
            for base, offset in places:
                # An index may pass 64 bits, and wraps as its values do.
                words += base, offset + start * (base == SCALARS)
            script += array("Q", [word % (1 << 64) for word in words]).tobytes() + plan
        return script

    def __call__(self, addresses: Sequence[int], scalars: bytes, threads: int) -> None:
        arguments = self._pack(*addresses[: self._count]) + scalars
        is_due = self._seconds > REVIEW_SECONDS or self._seconds > self._reviewed
        if self._waiting and (is_due or current().wait_for_compiler):
            self._review()
        start = perf_counter()
        counters.launches += 1
        failed = self._run(self._script, arguments, threads)
        self._seconds += perf_counter() - start
        self._launches += 1
        if failed:
            raise MemoryError(NO_BUFFERS)

    def _review(self) -> None:
        before = self._waiting
        if current().wait_for_compiler:
            for kernel, library in zip(before, modules.load([each.module for each in before])):
                kernel.library = library
        self._waiting = {kernel: share for kernel, share in before.items() if not kernel.compiled()}
        for kernel, share in self._waiting.items():
            kernel.launches += self._launches
            kernel.record.seconds += share * self._seconds
            kernel.compile_if_hot()
        self._reviewed += self._seconds
        self._seconds, self._launches = 0.0, 0
        if len(self._waiting) < len(before):
            self._script = self._written()
