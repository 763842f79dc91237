"""Looking at the kernels behind arrays, without running them."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from .backend import Code, Compiled, GpuBackend, Problem, load_backend
from .evaluation import by_device, flatten, wanted_node
from .graph import LOCK
from .planner import ASKED, Step
from .primitives import LOAD
from .program import Program, program_for
from .runtime import trace_with_reuse
from .terms import Term

_TARGETS = {"cpu": "cpu", r"sm_\d+[a-z]?": "cuda", r"gfx[0-9a-f]+(:.+)?": "rocm"}


def _backend_for(target: str) -> str:
    for pattern, kind in _TARGETS.items():
        if re.fullmatch(pattern, target):
            return kind
    raise ValueError(f"unknown target {target!r}: use 'cpu', or a GPU such as 'sm_90' or 'gfx942'")


class Kernel:
    """One launch of a plan."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.code: Code = step.unit.code
        self.problem: Problem = step.problem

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

    def compile(self, target: str) -> Compiled:
        """Compile for "cpu" or a GPU such as "sm_90" or "gfx942". No device is needed."""
        return load_backend(_backend_for(target)).compile_for(self.code, self.problem, target)

    def __repr__(self) -> str:
        return f"<Kernel {self.key[:8]}: {self.code.family} over {self.problem.shape}>"


class Cut(NamedTuple):
    """A value that is stored for a later kernel, and why."""

    value: str
    reason: str
    line: str  # the user's file and line, if known


@dataclass(frozen=True)
class Plan:
    """The kernels that compute some arrays, in order."""

    kernels: list[Kernel]
    cuts: list[Cut]

    def __str__(self) -> str:
        lines = [f"{len(self.kernels)} kernel{'s' * (len(self.kernels) != 1)}"]
        for number, kernel in enumerate(self.kernels, 1):
            outputs = ", ".join(map(_describe, kernel.step.outputs))
            lines.append(f"  {number}. {kernel.code.family} over {kernel.problem.shape}: {outputs}")
        for cut in self.cuts:
            place = f" ({cut.line})" if cut.line else ""
            lines.append(f"  {cut.value} is stored because {cut.reason}{place}")
        return "\n".join(lines)

    __repr__ = __str__


def _describe(term: Term) -> str:
    name = term.data.reducer.name.lower() if hasattr(term.data, "reducer") else term.op.name
    return f"{name} {term.dtype}{list(term.shape)}"


def _programs(arrays: tuple[Any, ...], caller: str) -> list[Program]:
    with LOCK:
        nodes = list(dict.fromkeys(map(wanted_node, flatten(arrays, caller))))
        done = [node.data.origin for node in nodes if node.op is LOAD and node.data.origin]
        pending = by_device([node for node in nodes if node.op is not LOAD and node.size])
        return [*dict.fromkeys(done), *(program_for(trace_with_reuse(group)) for group in pending)]


def _plan(arrays: tuple[Any, ...], caller: str) -> Plan:
    schedules = [program.schedule for program in _programs(arrays, caller)]
    kernels = [Kernel(step) for schedule in schedules for step in schedule.steps]
    reasons = [item for schedule in schedules for item in schedule.reasons.items()]
    return Plan(kernels, [Cut(_describe(t), why, t.line) for t, why in reasons if why != ASKED])


def explain(*arrays: Any) -> Plan:
    """The plan that computes these arrays together, or the one that did."""
    return _plan(arrays, "explain")


def source(*arrays: Any) -> str:
    """The generated source of the kernels that compute these arrays."""
    kernels = _plan(arrays, "source").kernels
    return "\n".join(k.source for k in kernels) or "// No kernel: there is nothing to compute.\n"
