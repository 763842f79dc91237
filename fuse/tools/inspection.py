"""Looking at the kernels behind arrays, without running them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from fuse.base.backend import Code, Compiled, CpuBackend, Device, GpuBackend, Problem, load_backend
from fuse.base.errors import MissingCompilerError
from fuse.base.placement import backend_for, get_device
from fuse.base.settings import current
from fuse.capturing.stand_in import stand_in_for
from fuse.compiler.planner import ASKED
from fuse.compiler.plans import Step
from fuse.engine.paths import why_replayed
from fuse.engine.program import Program, program_for
from fuse.frontend.arrays import Array
from fuse.frontend.replay import Replay
from fuse.ir.graph import LOCK, Node, load
from fuse.ir.names import op_name, type_name
from fuse.ir.storage import Stored
from fuse.ir.tracing import Trace, trace
from fuse.recording.evaluation import by_device, flatten, wanted_node
from fuse.tools.kernel_facts import bytes_moved, bytes_unfused, kernel_name, operations

if TYPE_CHECKING:
    from fuse.tools.picture import Picture

GREW = "the pending graph had grown too large, so it was evaluated while recording"
AT_ONCE, REPLAYED = "at once", "replayed through NumPy"


class Way(NamedTuple):
    path: str
    why: str


class NumpyCall(NamedTuple):
    """Calls in a row that NumPy answered, and that no kernel stands for."""

    name: str
    path: str  # "at once" or "fallback"
    why: str
    line: str
    calls: int = 1


class Resources(NamedTuple):
    """What one GPU thread of a kernel takes, and the shared memory of a block."""

    registers: int
    spill_bytes: int
    shared_bytes: int


def _ptxas_resources(log: str) -> Resources:
    def most(pattern: str) -> int:
        return max(map(int, re.findall(pattern, log)), default=0)

    patterns = r"Used (\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes smem"
    return Resources(*map(most, patterns))


def _amd_resources(binary: bytes) -> Resources:
    def field(name: str) -> int:
        """An unsigned integer in the code object's metadata, which is MessagePack."""
        at = binary.rindex(name.encode()) + len(name)
        width = {0xCC: 1, 0xCD: 2, 0xCE: 4}.get(binary[at])
        return int.from_bytes(binary[at + 1 : at + 1 + width]) if width else binary[at]

    spilled = 4 * field(".vgpr_spill_count")
    return Resources(field(".vgpr_count"), spilled, field(".group_segment_fixed_size"))


class Kernel:
    """One launch of a plan."""

    def __init__(
        self, step: Step, device: Device, program: Program, walk: Trace | None, way: Way | None
    ) -> None:
        """Only a pending graph has a `walk`, which tells its scalars and which inputs overlap.

        `way` is how NumPy does the work, if it does so in the kernel's place.
        """
        self._way = way
        self.line = ""  # the user's file and line that ran it, in the plan of a function
        self.step = step
        self.code: Code = step.unit.code
        self.problem: Problem = step.problem
        self.device = device
        self.name = kernel_name(step)
        self.scalars = walk.scalars if walk else None
        loads = program.schedule(device).loads if walk else []
        known = {t: walk.nodes[t.positions[0]].data.pointer for t in loads if walk}
        addresses = [
            known.get(a.term, (a.term.order + 1) << 70) + a.view.offset * a.dtype.itemsize
            if a.term
            else 0
            for a in step.unit.accesses
        ]
        self.bytes_moved = bytes_moved(step, addresses)

    @cached_property
    def way(self) -> Way:
        if self._way:
            return self._way
        if self.device.name != "cpu":
            products = import_module("fuse_backends.gpu.library_products")
            return Way(*products.path_of(self.device, self.code, self.problem))
        try:
            return Way(*cast(CpuBackend, load_backend("cpu")).path_of(self.code, self.problem))
        except MissingCompilerError:
            return Way(REPLAYED, "there is no C++ compiler")

    @property
    def path(self) -> str:
        """ "at once", "replayed through NumPy", "plain", "compiled" or "BLAS"."""
        return self.way.path

    @property
    def why(self) -> str:
        """The reason for that path."""
        return self.way.why

    @property
    def source(self) -> str:
        """The translation unit, which includes the prelude."""
        return self.code.source

    @property
    def sources(self) -> list[str]:
        """That, and then those of the boundaries that the launch also computes."""
        return list(dict.fromkeys([piece.unit.code.source for piece in self.step.pieces]))

    @property
    def standalone(self) -> str:
        """The source with the prelude and a GPU blueprint inlined, for NVRTC or HIPRTC."""
        return cast(GpuBackend, load_backend("cuda")).standalone(self.code, self.problem)

    @property
    def key(self) -> str:
        """The hash of the expression. Scalars, sizes and strides are no part of it."""
        return self.code.key

    @property
    def target(self) -> str:
        """What the arrays' own device is compiled for."""
        return "cpu" if self.device.name == "cpu" else str(cast(Any, self.device).driver.target)

    def compile(self, target: str) -> Compiled:
        """Compile for "cpu" or a GPU such as "sm_90" or "gfx942". No device is needed."""
        return load_backend(backend_for(target)).compile_for(self.code, self.problem, target)

    def launch_settings(self, target: str | None = None) -> dict[str, object]:
        """The routine, blueprint and grid for `target`, by default that of the arrays' device."""
        target = self.target if target is None else target
        return load_backend(backend_for(target)).launch_settings(self.code, self.problem, target)

    def resources(self, target: str) -> Resources:
        """Registers, spills and shared memory, as the compiler for a GPU `target` reports them."""
        kind = backend_for(target)
        if kind == "cpu":
            raise ValueError("only GPU compilers report registers: use 'sm_90', 'gfx942' or such")
        compiled = self.compile(target)
        return _ptxas_resources(compiled.log) if kind == "cuda" else _amd_resources(compiled.binary)

    def __repr__(self) -> str:
        return f"<Kernel {self.name}: {self.code.family} over {self.problem.shape}>"

    def _repr_html_(self) -> str:
        from fuse.tools.report import source_html

        return source_html(self.source)


class Cut(NamedTuple):
    """A value that is stored for a later kernel, and why."""

    value: str
    reason: str
    line: str  # the user's file and line, if known
    kernel: int | None  # which of the plan's kernels stores it; None if that has happened


@dataclass(frozen=True, repr=False)
class Plan:
    """The kernels that compute some arrays, or all that a function runs, in order."""

    steps: list[Kernel | NumpyCall] = field(default_factory=list)
    cuts: list[Cut] = field(default_factory=list)
    target: str | None = None  # to describe the kernels for, if not the arrays' device

    @property
    def kernels(self) -> list[Kernel]:
        return [step for step in self.steps if isinstance(step, Kernel)]

    @property
    def operations(self) -> int:
        return len({term for kernel in self.kernels for term in operations(kernel.step)})

    @property
    def bytes_moved(self) -> int:
        """What the kernels read and write."""
        return sum(kernel.bytes_moved for kernel in self.kernels)

    @property
    def bytes_unfused(self) -> int:
        """An estimate of what one kernel for each operation would read and write."""
        return bytes_unfused([kernel.step for kernel in self.kernels])

    @property
    def graph(self) -> "Picture":
        """The expression as a picture, with each kernel's nodes grouped. `.svg` is its text."""
        from fuse.tools.picture import draw

        return draw(self.kernels)

    def __repr__(self) -> str:
        from fuse.tools.report import plan_text

        return plan_text(self)

    def _repr_html_(self) -> str:
        from fuse.tools.report import plan_html

        return plan_html(self)


def _programs(items: list[Any]) -> Iterator[tuple[Program, Device, Trace | None]]:
    """Of nodes, of memory that a plan made, and of such plans themselves."""
    done = {item: get_device("cpu") for item in items if isinstance(item, Program)}
    done |= {item.origin: item.buffer.device for item in items if isinstance(item, Stored)}
    yield from ((program, device, None) for program, device in done.items() if program)
    for group in by_device([item for item in items if isinstance(item, Node) and item.size]):
        walk = trace(group)
        yield program_for(walk), group[0].device, walk


def _subject(value: Any) -> Any:
    """What to explain for an array or a scalar: a pending node, its memory, or its plan."""
    if not isinstance(value, Array) or value._cell is None:
        return value if isinstance(value, Program) else None
    cell = value._cell
    return wanted_node(value) or (cell.node.data if cell.node else cell.stored)


def _early_cuts(items: list[Any]) -> list[Cut]:
    cut = [item for item in items if isinstance(item, Stored) and item.cut_at]
    return [Cut(type_name(load(stored)), GREW, stored.cut_at, None) for stored in cut]


def at_once_way() -> Way:
    limit = current().min_kernel_size
    why = f"its operands are below min_kernel_size ({limit:,}), or NumPy is the quicker on them"
    return Way(AT_ONCE, why)


def replayed_way(program: Program, device: Device) -> Way:
    return Way(REPLAYED, why_replayed(program, device) or "no kernel was used for it")


def add_program(
    plan: Plan, program: Program, device: Device, walk: Trace | None, way: Way | None
) -> None:
    schedule, count = program.schedule(device), len(plan.kernels)
    plan.cuts.extend(_early_cuts([node.data for node in walk.nodes]) if walk else [])
    for index, step in enumerate(schedule.steps, count):
        plan.cuts.extend(
            Cut(f"{op_name(t)} {type_name(t)}", schedule.reasons[t], t.line, index)
            for t in step.outputs
            if schedule.reasons.get(t, ASKED) != ASKED
        )
        plan.steps.append(Kernel(step, device, program, walk, way))


def add_values(plan: Plan, values: list[Any], way: Way | None = None) -> None:
    """Add what computes some arrays together, or did. With a `way`, that was how it ran."""
    items = list(dict.fromkeys(map(_subject, values)))
    plan.cuts.extend(_early_cuts(items))
    for program, device, walk in _programs(items):
        launched = device in program.launches or stand_in_for(device) in program.launches
        replayed = why_replayed(program, device) if walk else not launched
        found = way or (replayed_way(program, device) if replayed else None)
        add_program(plan, program, device, walk, found)


def _plan(arrays: tuple[Any, ...], caller: str) -> Plan:
    if arrays and callable(arrays[0]):
        from fuse.tools.walkthrough import walk_through

        return walk_through(arrays[0], arrays[1:])
    plan, replay = Plan(), Replay()
    with LOCK:
        pairs = [(value, replay(value)) for value in flatten(arrays, caller)]
        ran = [new for old, new in pairs if new is not old and isinstance(new, Array)]
        add_values(plan, [entry.plan for entry in replay.arrays if entry.plan])
        add_values(plan, ran, at_once_way())
        add_values(plan, [new for old, new in pairs if new is old or not isinstance(new, Array)])
    return plan


def explain(*arrays: Any, target: str | None = None) -> Plan:
    """The plan that computes these arrays together, or the one that did. Nothing is run.

    `explain(fn, *args)` calls `fn` on copies of `args`, and gives all that it runs, in order.
    With a GPU `target` such as "sm_90", showing the plan compiles it, for registers and spills.
    """
    if target is not None:
        backend_for(target)
    return replace(_plan(arrays, "explain"), target=target)


def source(*arrays: Any) -> str:
    """The generated source of the kernels that compute these arrays, or that `fn(*args)` runs."""
    texts = [
        "\n".join(step.sources)
        if isinstance(step, Kernel)
        else f"// NumPy runs {step.name!r}: {step.why}.\n"
        for step in _plan(arrays, "source").steps
    ]
    return "\n".join(texts) or "// No kernel: there is nothing to compute.\n"
