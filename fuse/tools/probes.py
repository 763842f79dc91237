"""Timing fuse from outside, for `profile` and for `explain` of a function.

While something listens, the functions through which a program enters fuse, and those that do its
heavy work, are replaced by wrappers that time them. So at other times they cost nothing. Each
second goes to one part: a wrapper's own time leaves out that of the wrappers inside it.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from time import perf_counter
from typing import Any

import numpy as np

from fuse.base import placement
from fuse.base.authorship import is_fuses, is_users
from fuse.capturing.launches import Launches
from fuse.capturing.replay import Replay
from fuse.capturing.stand_in import StandIn
from fuse.engine import runtime
from fuse.engine.program import Program
from fuse.frontend import arrays, conversion
from fuse.frontend.arrays import Array
from fuse.frontend.fallback import Call
from fuse.frontend.routing import Route
from fuse.functions.ufuncs import Ufunc
from fuse.ir import storage
from fuse.recording import at_once, calls, evaluation, syntax

KERNELS, PLAIN, AT_ONCE, REPLAYED = "kernels", "plain path", "at once", "replayed"
FALLBACKS, TRANSFERS, COMPILING = "fallbacks", "transfers", "compiling"
START_UP, OVERHEAD, PROFILING, REST = "start-up", "overhead", "profiling", "the rest"

Line = tuple[str, int]  # a file, and a line in it

# Members of Array that do no work, or that Python needs as they are.
_UNTIMED = {"__class_getitem__", "__dir__", "__hash__", "__len__", "__new__"}


class Visit:
    """A thread's current call into fuse."""

    __slots__ = ("inner", "line", "routed", "thread")

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.line: Line | None = None  # None while the thread is outside fuse
        self.inner = 0.0  # the seconds of the wrappers inside the current one
        self.routed = False  # whether the call left the short cut


class Listener:
    def entered(
        self, visit: Visit, part: str, name: str, start: float, end: float, own: float, result: Any
    ) -> None:
        """A call into fuse has ended. `own` of its seconds were `part`."""

    def worked(
        self, visit: Visit, part: str, name: str, start: float, end: float, own: float
    ) -> None:
        """Likewise for a piece of heavy work, which may be inside another."""

    def starting(self, visit: Visit, program: Program, walk: Any, replayed: bool) -> None:
        """A recorded graph is about to run."""

    def replaying(self, visit: Visit, launches: Launches) -> None:
        """A captured function's launches are about to be made."""

    def downloading(self) -> None:
        """The host is about to wait for a GPU's work, and then for a copy."""

    def delayed(self, visit: Visit, seconds: float) -> None:
        """A wrapper has itself taken this long."""


class _Local(threading.local):
    def __init__(self) -> None:
        self.visit = Visit()


_local = _Local()
_listeners: tuple[Listener, ...] = ()
_lock = threading.Lock()
_undo: list[Callable[[], None]] = []
_unseen_seconds = 0.0  # what calling a wrapper costs, before and after it can read the clock


def current_visit() -> Visit:
    return _local.visit


def line_of(frame: Any) -> Line:
    """The user's innermost line, or else the innermost one that is not fuse's."""
    innermost = frame
    while frame is not None:
        file = frame.f_code.co_filename
        if is_users(file) or (frame.f_globals.get("__name__") == "__main__" and not is_fuses(file)):
            return file, frame.f_lineno or 0
        frame = frame.f_back
    while is_fuses(innermost.f_code.co_filename) and innermost.f_back:
        innermost = innermost.f_back
    return innermost.f_code.co_filename, innermost.f_lineno or 0


def timed(
    part: str | Callable[[Any], str], name: str, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Call `function`, and put its time down to `part`, or to what that gives for the result."""
    visit = _local.visit
    outer_line, outer_inner = visit.line, visit.inner
    visit.line, visit.inner = outer_line or line_of(sys._getframe(1)), 0.0
    result = None
    start = perf_counter()
    try:
        result = function(*args, **kwargs)
        return result
    finally:
        end = perf_counter()
        part = part if isinstance(part, str) else part(result)
        for listener in _listeners:
            listener.worked(visit, part, name, start, end, end - start - visit.inner)
        visit.line, visit.inner = outer_line, outer_inner + end - start


def _entry(function: Any, judge: Callable[[Visit, Any, Any], tuple[str, str]]) -> Any:
    """A wrapper for a way into fuse. `judge` gives a call's part and name, once it has ended."""

    def probe(*args: Any, **kwargs: Any) -> Any:
        visit = _local.visit
        if visit.line is not None:
            return function(*args, **kwargs)
        before = perf_counter()
        visit.line, visit.inner, visit.routed = line_of(sys._getframe(1)), 0.0, False
        result = None
        start = perf_counter()
        try:
            result = function(*args, **kwargs)
            return result
        finally:
            end = perf_counter()
            try:
                part, name = judge(visit, args, result)
                own = end - start - visit.inner
                for listener in _listeners:
                    listener.entered(visit, part, name, start, end, own, result)
                delay = perf_counter() - end + start - before + _unseen_seconds
                for listener in _listeners:
                    listener.delayed(visit, delay)
            finally:
                visit.line = None

    return probe


def _by_operands(name: str, visit: Visit, args: Any, result: Any) -> tuple[str, str]:
    cell = result._cell if type(result) is Array and result._host is None else None
    if name.endswith("matmul") and not (visit.routed or (cell and cell.is_pending())):
        return AT_ONCE, name  # even if its factors were computed first, or its result is large
    recorded = visit.routed or visit.inner or cell
    return OVERHEAD if recorded else AT_ONCE, name


def _by_ufunc(visit: Visit, args: Any, result: Any) -> tuple[str, str]:
    return _by_operands(args[0].__name__, visit, args, result)


def _name_of(route: Route) -> str:
    name: str = getattr(route.theirs or route.ours, "__name__", "a function")
    owner = getattr(route.theirs, "__self__", None)
    return f"{owner.__name__}.{name}" if type(owner) is np.ufunc else name


def _by_function(visit: Visit, args: Any, result: Any) -> tuple[str, str]:
    route = args[0]
    return OVERHEAD if visit.routed else AT_ONCE if route.ours else FALLBACKS, _name_of(route)


def _by_conversion(visit: Visit, args: Any, result: Any) -> tuple[str, str]:
    part, name = _by_operands("asarray", visit, args, result)
    return TRANSFERS if part == OVERHEAD and type(args[0]) is not Array else part, name


def _slow_route(function: Any, name: str) -> Any:
    def marked(*args: Any, **kwargs: Any) -> Any:
        _local.visit.routed = True
        return function(*args, **kwargs)

    return _entry(marked, lambda *call: (OVERHEAD, name))


def _work(part: str, name: str, function: Any) -> Any:
    def probe(*args: Any, **kwargs: Any) -> Any:
        return timed(part, name, function, *args, **kwargs)

    return probe


def _numpy_call(run: Any) -> Any:
    def probe(call: Call, function: Any, *args: Any, **kwargs: Any) -> Any:
        name = call.name or getattr(function, "__name__", "a function")
        inner = _work(FALLBACKS if call.name else AT_ONCE, name, function)
        return timed(OVERHEAD, name, run, call, inner, *args, **kwargs)

    return probe


def _attempting(attempt: Any) -> Any:
    def part(route: Route, result: Any) -> str:
        return OVERHEAD if result is at_once.REFUSED else AT_ONCE if route.ours else FALLBACKS

    def probe(route: Route, args: Any, kwargs: Any, chosen: bool) -> Any:
        is_late = route.ours is None and _local.visit.routed  # the recorded form has declined
        if not (chosen or is_late):  # on the short cut, which is timed as a whole
            return attempt(route, args, kwargs, chosen)
        return timed(partial(part, route), _name_of(route), attempt, route, args, kwargs, chosen)

    return probe


def _program_run(run: Any, replayed: bool) -> Any:
    def announced(program: Program, walk: Any, *args: Any, **kwargs: Any) -> Any:
        for listener in () if isinstance(walk.nodes[0].device, StandIn) else _listeners:
            listener.starting(_local.visit, program, walk, replayed)
        return run(program, walk, *args, **kwargs)

    return _work(OVERHEAD, "run", announced)


def _replaying(run: Any) -> Any:
    def announced(launches: Launches, *args: Any) -> Any:
        for listener in _listeners:
            listener.replaying(_local.visit, launches)
        return run(launches, *args)

    return announced


def _downloading(download: Any) -> Any:
    def announced(*args: Any, **kwargs: Any) -> Any:
        for listener in _listeners:
            listener.downloading()
        return download(*args, **kwargs)

    return _work(TRANSFERS, "download", announced)


def _synchronizing(synchronize: Any) -> Any:
    def probe() -> None:
        # Only compiles are left to wait for on the CPU.
        on_gpu = any(device.name != "cpu" for device in placement._opened.values())
        timed(KERNELS if on_gpu else COMPILING, "synchronize", synchronize)

    return probe


def _replace_member(cls: type, name: str, wrap: Callable[[Any], Any]) -> None:
    old = getattr(cls, name)
    is_own = name in vars(cls)
    _undo.append(partial(setattr, cls, name, old) if is_own else partial(delattr, cls, name))
    setattr(cls, name, update_wrapper(wrap(old), old))


def _rebind(pairs: list[tuple[Any, Any]]) -> None:
    """Replace functions in every module of fuse's that has imported them."""
    new_for = {id(old): new for old, new in pairs}
    for module in [m for name, m in list(sys.modules.items()) if name.partition(".")[0] == "fuse"]:
        names = vars(module)
        names.update({k: new_for[id(v)] for k, v in list(names.items()) if id(v) in new_for})


class _Delays(Listener):
    seconds = 0.0

    def entered(
        self, visit: Visit, part: str, name: str, start: float, end: float, own: float, result: Any
    ) -> None:
        self.seconds += own

    def delayed(self, visit: Visit, seconds: float) -> None:
        self.seconds += seconds


def _calibrate() -> None:
    """Without this, a loop of tiny calls would show the wrappers' time as the program's own."""
    global _listeners, _unseen_seconds
    probe, trials = _entry(id, lambda *call: (OVERHEAD, "")), []
    for _ in range(5):
        _listeners = (seen := _Delays(),)
        start = perf_counter()
        for count in range(1, 51):
            probe(count)
        trials.append((perf_counter() - start - seen.seconds) / count)
    _listeners, _unseen_seconds = (), min(trials)


def _install() -> None:
    if not _unseen_seconds:
        _calibrate()
    # Array's other methods go through `calls.call` or a route.
    own = {k: v for k, v in vars(Array).items() if getattr(v, "__module__", "") == arrays.__name__}
    for name, member in (vars(syntax.Operators) | own).items():
        is_public = name.endswith("__") or not name.startswith("_")
        if is_public and callable(member) and name not in _UNTIMED:
            judge = partial(_by_operands, name.strip("_"))
            _replace_member(Array, name, partial(_entry, judge=judge))
    _replace_member(Ufunc, "__call__", partial(_entry, judge=_by_ufunc))
    for cls, name in ((Route, "route"), (Array, "_get"), (Array, "_set")):
        _replace_member(cls, name, partial(_slow_route, name="recording"))
    _replace_member(Call, "run", _numpy_call)
    _replace_member(Replay, "run", partial(_slow_route, name="replay"))
    _replace_member(Launches, "run", _replaying)
    _replace_member(Launches, "prepare", partial(_work, COMPILING, "a captured function"))
    _replace_member(Program, "launch", partial(_program_run, replayed=False))
    _replace_member(Program, "interpret", partial(_program_run, replayed=True))

    wrappers: list[tuple[Any, Callable[[Any], Any]]] = [
        (calls.call, partial(_entry, judge=_by_function)),
        (calls.attempt, _attempting),
        (conversion.converted, partial(_entry, judge=_by_conversion)),
        (evaluation.evaluate, partial(_slow_route, name="evaluate")),
        (runtime.compute, partial(_work, OVERHEAD, "evaluate")),
        (runtime.snapshot, partial(_work, TRANSFERS, "copy")),
        (storage.upload, partial(_work, TRANSFERS, "upload")),
        (storage.download, _downloading),
        (placement._first_usable, partial(_work, START_UP, "looking for a GPU")),
        (placement._open, partial(_work, START_UP, "opening a device")),
        (placement.synchronize, _synchronizing),
        (placement.release_memory, partial(_work, OVERHEAD, "release_memory")),
    ]
    pairs = [(old, update_wrapper(wrap(old), old)) for old, wrap in wrappers]
    _undo.append(partial(_rebind, [(new, old) for old, new in pairs]))
    _rebind(pairs)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    global _listeners
    with _lock:
        if not _listeners:
            _install()
        _listeners += (listener,)
    try:
        yield
    finally:
        with _lock:
            _listeners = tuple(other for other in _listeners if other is not listener)
            while _undo and not _listeners:
                _undo.pop()()
