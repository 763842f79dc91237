"""What the lower layers know of `fuse.capture`: the recording under way, and its numbers."""

from collections.abc import Callable
from typing import Any, NoReturn, Protocol

from fuse.base.backend import Device

# NumPy may work in the memory of a device named "cpu". Its stand-in has this other name for it.
CPU_STAND_IN = "cpu:0"


class Varying:
    """A number that a captured function computes with, and that may differ at each replay.

    Its `__class__` is that of the number, so ask for Varying first.
    """

    __slots__ = ()

    example: Any  # its value in the call that is being recorded, for finding types and layouts

    def node(self, dtype: Any = None) -> Any:
        """A 0-d node of its value, by default in the type that NumPy would give it."""
        raise NotImplementedError


class Capture(Protocol):
    """A recording, as `current().capture` gives it while the captured function runs."""

    def stand_in(self, device: Device) -> Device:
        """What takes the place of `device`, and notes its launches."""

    def running(self, program: Any) -> None:
        """The next launches are those of a program."""

    def may_take(self, result: Any, buffer: Any) -> bool:
        """Whether a node may be computed in a buffer that is no longer needed."""

    def at_each_call(self, function: Callable[..., Any], *args: Any) -> Any:
        """The number `function(*args)`, which each replay computes again."""

    def picked(self, array: Any, key: Any) -> Any:
        """`array[key]` if the key has an integer that is known only at run time; else None."""

    def run_time_key(self, key: Any) -> Any:
        """`key`, with index arrays in place of such integers."""

    def refuse(self, what: str, cure: str) -> NoReturn:
        """Raise an error that says that the user's current line does `what`."""
