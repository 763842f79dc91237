"""`capture`, and the choice between a function's recordings."""

import os
import threading
import warnings
from collections.abc import Callable
from functools import partial, wraps
from inspect import unwrap
from typing import Any, ParamSpec, TypeVar

from fuse.base.errors import CaptureError
from fuse.base.settings import current
from fuse.base.strictness import errors_are_watched
from fuse.capturing.fingerprints import NUMBERS, same
from fuse.capturing.recording import Recorder
from fuse.capturing.replay import UNFIT, Replay
from fuse.capturing.survey import Survey

P = ParamSpec("P")
R = TypeVar("R")

MAX_RECORDINGS = 16  # of one function; the one that was longest unused goes first
PATIENCE = 32  # calls in a row that record, before a warning

# While one function is recorded, its arrays are stand-ins, which no replay may take for real.
_lock = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def capture(function: Callable[P, R]) -> Callable[P, R]:
    """Record the launches of `function` on its first call, and replay them on later ones.

    Python's own side effects, such as `print`, happen only when it is recorded. All else is as if
    it ran each time: arrays and numbers are current, whether they are arguments or are read from
    outside, and what it writes or rebinds advances. What cannot be replayed, such as reading an
    array's value, raises CaptureError.
    """
    if not callable(function):
        raise TypeError(f"capture takes a function, not {type(function).__name__}")
    recordings = Recordings(function)

    @wraps(function, updated=())
    def captured(*args: P.args, **kwargs: P.kwargs) -> R:
        result: R = recordings.call(args, kwargs)
        return result

    return captured


class Recordings:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.kept: list[Replay] = []  # the latest used first
        self.numbers: dict[str, Any] = {}  # those outside the arguments, at the last recording
        self.changing: set[str] = set()  # of those, the ones that have since had other values
        self.misses = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Recordings, (self.function,)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        scope, function = current(), self.function
        # A gradient, an outer recording and NumPy's error handling each need the operations.
        if scope.lazy or scope.capture is not None or errors_are_watched():
            return function(*args, **kwargs)
        arguments: dict[Any, Any] = dict(enumerate(args))
        if kwargs:
            arguments |= kwargs
        options = scope.flags, scope.device
        with _lock:
            for replay in self.kept:
                things = replay.guard(arguments, function) if replay.options == options else None
                if things is not None and (result := replay.run(things)) is not UNFIT:
                    if replay is not self.kept[0]:
                        self.kept.remove(replay)
                        self.kept.insert(0, replay)
                    self.misses = 0
                    return result
            return self._record(arguments, options)

    def _record(self, arguments: dict[Any, Any], options: Any) -> Any:
        survey, place = Survey(self.function, arguments), _place_of(self.function)
        numbers = {t.name: t.value for t in survey.things if type(t.value) in NUMBERS}
        old, self.numbers = self.numbers, numbers
        self.changing |= {
            name for name in numbers if not same(old.get(name, numbers[name]), numbers[name])
        }
        recorder = Recorder(survey, self.changing, place)
        try:
            replay = recorder.record()
        except Exception:
            if not self.changing:
                raise
            # Some code tells a run-time number from a real one, and refuses it.
            replay = (recorder := Recorder(survey, (), place)).record()
        self.misses += 1
        if recorder.doubt or self.misses == PATIENCE:
            why = recorder.doubt or "its arguments' shapes, or what it reads outside, keep changing"
            warnings.warn(
                f"The function at {place} is recorded again at each call, which is slower than not "
                f"capturing it: {why}",
                RuntimeWarning,
                stacklevel=4,
            )
        result = replay.run([thing.value for thing in survey.things])
        if result is UNFIT:
            raise CaptureError(
                f"the function at {place} writes to memory that it also reaches as another type, "
                "or as a NumPy array outside its arguments, so it cannot be captured. Use one name"
            )
        if not recorder.doubt:
            replay.options = options
            self.kept = [replay, *self.kept[: MAX_RECORDINGS - 1]]
        return result


def _place_of(function: Any) -> str:
    while isinstance(function := unwrap(function), partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(function.__call__, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(function)
