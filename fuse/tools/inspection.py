"""Looking at the kernels behind arrays, without running them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from fuse.base.backend import Code, Compiled, Device, GpuBackend, Problem, load_backend
from fuse.base.placement import backend_for, get_device
from fuse.compiler.planner import ASKED, Step
from fuse.engine.program import Program, program_for
from fuse.engine.runtime import trace_with_reuse
from fuse.frontend.arrays import Array
from fuse.frontend.replay import Replay
from fuse.ir.graph import LOCK, Node, load
from fuse.ir.names import op_name, type_name
from fuse.ir.storage import Stored
from fuse.ir.tracing import Trace
from fuse.recording.evaluation import by_device, flatten, wanted_node
from fuse.tools.kernel_facts import bytes_moved, bytes_unfused, kernel_name, operations

if TYPE_CHECKING:
    from fuse.tools.picture import Picture

GREW = "the pending graph had grown too large, so it was evaluated while recording"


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

    def __init__(self, step: Step, device: Device, program: Program, walk: Trace | None) -> None:
        """Only a pending graph has a `walk`, which tells its scalars and which inputs overlap."""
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

    @property
    def source(self) -> str:
        """The translation unit, which includes the prelude."""
        return self.code.source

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
    """The kernels that compute some arrays, in order."""

    kernels: list[Kernel]
    cuts: list[Cut]
    target: str | None = None  # to describe the kernels for, if not the arrays' device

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
        walk = trace_with_reuse(group)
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


def _plan(arrays: tuple[Any, ...], caller: str) -> Plan:
    kernels: list[Kernel] = []
    with LOCK:
        nodes = list(dict.fromkeys(map(_subject, map(Replay(), flatten(arrays, caller)))))
        cuts = _early_cuts(nodes)
        for program, device, walk in _programs(nodes):
            cuts += _early_cuts([node.data for node in walk.nodes]) if walk else []
            reasons = program.schedule(device).reasons
            for step in program.schedule(device).steps:
                cuts += [
                    Cut(f"{op_name(t)} {type_name(t)}", reasons[t], t.line, len(kernels))
                    for t in step.outputs
                    if reasons.get(t, ASKED) != ASKED
                ]
                kernels.append(Kernel(step, device, program, walk))
    return Plan(kernels, cuts)


def explain(*arrays: Any, target: str | None = None) -> Plan:
    """The plan that computes these arrays together, or the one that did. Nothing is run.

    With a GPU `target` such as "sm_90", showing the plan compiles it, for registers and spills.
    """
    if target is not None:
        backend_for(target)
    return replace(_plan(arrays, "explain"), target=target)


def source(*arrays: Any) -> str:
    """The generated source of the kernels that compute these arrays."""
    kernels = _plan(arrays, "source").kernels
    return "\n".join(k.source for k in kernels) or "// No kernel: there is nothing to compute.\n"
