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
from .plan import Routine
from .runtime import NO_BUFFERS, Entry

REVIEW_SECONDS = 0.001  # of running, between two looks at which kernels are hot or ready


class Prepared(NamedTuple):
    part: Part
    kernel: Kernel
    routine: Routine
    plan: bytes  # less its head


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
        """The script of `fuse_launch_parts`, in prelude/cpu/runtime.cpp."""
        script, start = array("q", [len(self.parts)]).tobytes(), 8 * self._count
        for (code, _, places, at), kernel, routine, rest in self.parts:
            plan = kernel.head(routine.nanoseconds) + rest
            words = [len(places), start + at, code.scalar_bytes, len(plan)]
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
