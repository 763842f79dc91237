"""When a kernel runs on the plain path, and when it is compiled. docs/cpu.md gives the rules."""

from array import array
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import NamedTuple

from fuse.base.backend import ENTRY_POINT, Code
from fuse.base.counters import counters
from fuse.base.settings import current

from ..common.planning import Refusal
from . import history, modules
from .background import Job, queue
from .compiler import Compiler
from .library import Library
from .plain import translate
from .plan import Blueprint, Routine, pack_head
from .runtime import NO_BUFFERS, Entry

# A compile in the background mostly takes an idle core, so it pays well before it has been earned
# back: once the plain path has taken this share of its time.
HOT_SHARE = 1 / 8
# If a process has exited during a compile, the next one waits for it, until it has waited for
# this many seconds in all.
PATIENCE = 1.0
LONGEST_WAIT = 5.0  # seconds, for one compile
SLOWDOWN = 2  # a guess at the plain path's time over a kernel's, for the number of threads
PRODUCT_EFFORT = 4
MAX_KERNELS = 512
NOT_BUILT = "the ready-made loops for it are not built yet"

_kernels: dict[object, "Kernel"] = {}
_waited = 0.0


class StandIn(NamedTuple):
    """The plain kernel's address, and what it needs to run in another's place."""

    address: int
    program: "array[int]"
    workspace_bytes: int


class Kernel:
    """A kernel that may not be compiled yet, and the plain program that stands in for it."""

    def __init__(self, compiler: Compiler, code: Code, blueprint: Blueprint, *more: str) -> None:
        self.compiler, self.code, self.blueprint = compiler, code, blueprint
        self.module = modules.kernel(compiler, code, blueprint, *more)
        self.library: Library | None = None
        self.job: Job | None = None
        self.launches = 0  # on the plain path
        # A compile's time, in units of the smallest kernel's.
        self.effort = 1 + code.accumulators + code.cost / 100
        self.effort += PRODUCT_EFFORT * (code.family == "product")
        self.record = history.Record()
        self.stand_in: StandIn | None = None
        self.is_interim = False  # it has been given to the plain path

    def obstacle(self, shared: Sequence[modules.Module]) -> tuple[str, list[modules.Module]]:
        """Why the plain path cannot be taken, if so, and the libraries that it lacks for that."""
        lacking = [module for module in shared if not modules.find(module)]
        if not self.stand_in:
            listing = translate(self.code)
            if isinstance(listing, Refusal):
                return listing.reason, []
            groups = {loop.group for loop in listing.loops}
            needed = [modules.plain(self.compiler)]
            needed += [modules.ready_made(self.compiler, group) for group in sorted(groups)]
            lacking += [module for module in needed if not modules.find(module)]
            if not lacking:
                address = partial(modules.loop_address, self.compiler)
                program = listing.assemble(self.blueprint, self.compiler.vector_bytes, address)
                self.start_interim()
                self.stand_in = StandIn(modules.load(needed)[0].address(ENTRY_POINT), *program)
        return NOT_BUILT if lacking else "", lacking

    def start_interim(self) -> None:
        if not self.is_interim:
            self.record, self.is_interim = history.record(self.module.recipe().name), True

    def compiled(self) -> Library | None:
        """Its library, if that is there. The disk is searched only until it has a stand-in."""
        if self.library is None and self.job:
            self.library = self.job.library
        if self.library is None:
            self.library = (modules.loaded if self.is_interim else modules.find)(self.module)
        return self.library

    def head(self, nanoseconds: float) -> bytes:
        """The start of a plan that runs it now. `nanoseconds` is a guess for the compiled form."""
        if self.library:
            return pack_head(self.code, nanoseconds, self.library.address(ENTRY_POINT))
        assert self.stand_in
        address, program, workspace = self.stand_in
        plain = address, program.buffer_info()[0], workspace
        return pack_head(self.code, SLOWDOWN * nanoseconds, *plain)

    @property
    def slowdown(self) -> int:
        return 1 if self.library else SLOWDOWN

    @property
    def threshold(self) -> float:
        return HOT_SHARE * history.compile_seconds(self.effort)

    def compile_if_hot(self) -> None:
        if self.job and self.job.failed:
            queue.report()
        elif self.job or self.record.seconds >= self.threshold:
            self.job = queue.submit(self.module, self.record, self.effort)

    def compile_if_overdue(self) -> None:
        if not self.job and not self.library and _is_overdue(self.record):
            self.job = queue.submit(self.module, self.record, self.effort)
            _wait_for(self.job)

    def status(self) -> str:
        """Why it is on the plain path."""
        if self.job:
            return "its compile failed" if self.job.failed else "it is being compiled"
        spent, needed = (
            f"{seconds:.3g} s" if seconds >= 0.999 else f"{1e3 * seconds:.3g} ms"
            for seconds in (self.record.seconds, self.threshold)
        )
        return f"it has run for {spent}, and is compiled after {needed}"


def kernel_for(compiler: Compiler, code: Code, blueprint: Blueprint, *more: str) -> Kernel:
    key = compiler, code.key, blueprint, more
    if (kernel := _kernels.get(key)) is None:
        kernel = _kernels[key] = Kernel(compiler, code, blueprint, *more)
        if len(_kernels) > MAX_KERNELS:
            _kernels.pop(next(iter(_kernels.copy())), None)
    return kernel


def build_later(lacking: Sequence[modules.Module], may_wait: bool = True) -> None:
    for module in lacking:
        record = history.record(module.recipe().name)
        job = queue.submit(module, record)
        if may_wait and _is_overdue(record):
            _wait_for(job)
    queue.report()


def _is_overdue(record: history.Record) -> bool:
    """A script that is shorter than a compile would never get what it needs without waiting."""
    return record.abandoned > 0 and _waited < PATIENCE


def _wait_for(job: Job) -> None:
    global _waited
    start = perf_counter()
    if not job.done.wait(LONGEST_WAIT):
        job.record.abandoned = -100  # a compiler that hangs must not hold up every run
    _waited += perf_counter() - start


class Interim:
    """A launcher that takes the plain path until its kernel is ready."""

    def __init__(
        self,
        kernel: Kernel,
        routine: Routine,
        plan: bytes,
        run: Entry,
        pack: Callable[..., bytes],
    ) -> None:
        self._kernel, self._routine, self._plan = kernel, routine, plan
        self._run, self._pack = run, pack
        self._plain = kernel.head(routine.nanoseconds) + plan
        self._compiled = b""

    def __call__(self, addresses: Sequence[int], scalars: bytes, threads: int) -> None:
        arguments = self._pack(*addresses) + scalars
        if self._compiled or self._switch():
            counters.launches += 1
            failed = self._run(self._compiled, arguments, threads)
        else:
            kernel = self._kernel
            kernel.compile_if_hot()  # beforehand, so that what runs only once is never compiled
            counters.launches += 1
            kernel.launches += 1
            start = perf_counter()
            failed = self._run(self._plain, arguments, threads)
            kernel.record.seconds += perf_counter() - start
        if failed:
            raise MemoryError(NO_BUFFERS)

    def _switch(self) -> bytes:
        kernel = self._kernel
        if current().wait_for_compiler:
            (kernel.library,) = modules.load([kernel.module])
        if kernel.compiled():
            self._compiled = kernel.head(self._routine.nanoseconds) + self._plan
        return self._compiled
