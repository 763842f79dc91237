"""`explain(fn, *args)`: all that a function runs, in order, by the paths that it really takes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fuse.base.nesting import found, mapped
from fuse.capturing.launches import Launches
from fuse.engine.program import Program
from fuse.frontend import conversion
from fuse.frontend.arrays import Array
from fuse.frontend.replay import Replay
from fuse.ir.graph import LOCK
from fuse.recording.evaluation import evaluate, wanted_node
from fuse.recording.journal import Entry, origin_of
from fuse.tools import inspection, probes
from fuse.tools.inspection import AT_ONCE, Kernel, NumpyCall, Plan, Way
from fuse.tools.probes import Visit

# After this many calls that ran at once, the rest are counted, and get no kernels.
MAX_AT_ONCE = 256
# These read an array or make a view of it, and compute nothing.
_READS = {"getitem", "iter", "bool", "int", "float", "index", "item", "array", "asarray"}


class _Walk(probes.Listener):
    """Collects the steps of one thread.

    Calls that ran at once are shown as the kernel that they would make on larger arrays. Like
    recorded work, they are gathered until a scalar is read, or until something else runs.
    """

    def __init__(self) -> None:
        self.plan, self.replay = Plan(), Replay()
        self.visit: Visit | None = probes.current_visit()
        self.gathered: list[tuple[Any, Any]] = []  # results, each with its origin in the journal
        self.gathered_at = ""
        self.count = 0
        self.numpy_call: str | None = None  # what NumPy ran at once inside the current call

    @contextmanager
    def unheard(self) -> Iterator[None]:
        """Planning is work too, but not the function's."""
        visit, self.visit = self.visit, None
        try:
            with LOCK:
                yield
        finally:
            self.visit = visit

    def entered(
        self, visit: Visit, part: str, name: str, start: float, end: float, own: float, result: Any
    ) -> None:
        if visit is not self.visit:
            return
        inner, self.numpy_call = self.numpy_call, None
        if part == probes.FALLBACKS:
            self.worked(visit, part, name, start, end, own)
        elif part == probes.AT_ONCE or inner:
            self.at_once(name if name != "recording" else inner or name, result, _line(visit))

    def worked(
        self, visit: Visit, part: str, name: str, start: float, end: float, own: float
    ) -> None:
        if visit is self.visit and part == probes.FALLBACKS:
            why = "fuse has no kernel for this function, or for these arguments"
            self.add_call(NumpyCall(name, "fallback", why, _line(visit)))
        elif visit is self.visit and part == probes.AT_ONCE:
            self.numpy_call = name

    def at_once(self, name: str, result: Any, line: str) -> None:
        is_array = type(result) is Array
        origin = result._entry if is_array else origin_of(result)
        is_known = origin.function is not None if isinstance(origin, Entry) else bool(origin)
        if name in _READS and not is_known:
            return
        self.count += 1
        if self.count > MAX_AT_ONCE:
            why = f"only the first {MAX_AT_ONCE} such calls are shown in full"
            self.add_call(NumpyCall("further operations", AT_ONCE, why, ""))
        elif is_known and not isinstance(origin, Program):
            self.gathered.append((result, origin))
            self.gathered_at = line
            if not is_array:
                self.flush()
        else:
            self.add_call(NumpyCall(name, *inspection.at_once_way(), line))

    def add_call(self, call: NumpyCall) -> None:
        self.flush()
        last = self.plan.steps[-1] if self.plan.steps else None
        if isinstance(last, NumpyCall) and last._replace(calls=1) == call:
            self.plan.steps[-1] = last._replace(calls=last.calls + 1)
        else:
            self.plan.steps.append(call)

    def flush(self, wanted: Sequence[Any] = ()) -> None:
        """Add the kernels of the gathered results that are `wanted`, or that no other one used."""
        gathered, self.gathered = self.gathered, []
        if not gathered:
            return
        uses = [o.arguments() if isinstance(o, Entry) else o[1:] for _, o in gathered]
        used = set(found(uses, Entry)) - {array._entry for array in wanted}
        last = [o for _, o in gathered if not (isinstance(o, Entry) and o in used)]
        with self.unheard(), self.steps_at(self.gathered_at):
            stand_ins = [self.replay.of_origin(origin) for origin in last]
            inspection.add_values(self.plan, stand_ins, inspection.at_once_way())
            self.replay.take_as_inputs([o for o in last if isinstance(o, Entry)])

    def starting(self, visit: Visit, program: Program, walk: Any, replayed: bool) -> None:
        if visit is self.visit:
            self.flush()
            device = walk.nodes[0].device
            way: Way | None = inspection.replayed_way(program, device) if replayed else None
            with self.unheard(), self.steps_at(_line(visit)):
                inspection.add_program(self.plan, program, device, walk, way)

    def replaying(self, visit: Visit, launches: Launches) -> None:
        if visit is self.visit:
            self.flush()
            start = len(self.plan.steps)
            with self.unheard(), self.steps_at(_line(visit)):
                for program in launches.programs:
                    inspection.add_program(self.plan, program, launches.device, None, None)
            for step in self.plan.steps[start:]:
                if isinstance(step, Kernel) and launches.is_batched(step.code, step.problem):
                    step.way = Way("compiled", "it is part of a captured function's replay")

    @contextmanager
    def steps_at(self, line: str) -> Iterator[None]:
        count = len(self.plan.steps)
        yield
        for step in self.plan.steps[count:]:
            if isinstance(step, Kernel):
                step.line = line
                step.way = step.way  # as it is now, before a compile changes it


def _line(visit: Visit) -> str:
    return "{}:{}".format(*visit.line) if visit.line else ""


def _copy(array: Any) -> Any:
    is_plain = type(array) in (Array, np.ndarray, np.memmap)
    copy = array.copy("K") if type(array) is Array or not is_plain else conversion.array(array)
    if type(copy) is Array:
        copy._note_write()  # so that it counts as an input, and not as a copy
    return copy


def walk_through(function: Callable[..., Any], args: Sequence[Any]) -> Plan:
    """What the function needs along the way is run. Its results are only planned."""
    args = mapped(_copy, tuple(args), (Array, np.ndarray))
    given = found(args, Array)
    evaluate(given)  # their own pending work is not the function's
    with LOCK:
        for array in given:
            if array._cell is not None:
                array._cell.claim()  # nor is the copy that a write would otherwise make
    walk = _Walk()
    with probes.listening(walk):
        result = function(*args)
    arrays = [*found(result, Array), *given]
    walk.flush(arrays)
    with LOCK:
        inspection.add_values(walk.plan, [array for array in arrays if wanted_node(array)])
    return walk.plan
