"""What `fuse.capture` asks of a backend: to make a list of launches again and again, at once."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

from fuse.base.backend import Code, Device, Problem
from fuse.base.raw_source import RawUnit

NUMBER_BYTES = 16  # set aside for each run-time number


class Generated(NamedTuple):
    code: Code
    problem: Problem


class Handwritten(NamedTuple):
    unit: RawUnit
    sizes: tuple[int, ...]  # the grid's, the block's and the shared bytes


class Noted(NamedTuple):
    """One launch. A generated kernel's `arguments` are its `Args`."""

    kernel: Generated | Handwritten | None  # None for one that a backend adds itself
    arguments: bytes
    # Positions in `arguments` of offsets, each with which of a replay's addresses to add to it.
    addresses: tuple[tuple[int, int], ...] = ()
    # Positions in `arguments` to fill from a replay's numbers, each with a start and a size there.
    numbers: tuple[tuple[int, int, int], ...] = ()
    is_further_piece: bool = False  # of the last launch's kernel, and so independent of that
    # Which of a replay's addresses have words that it sets if a check fails. The CPU then stops.
    checks: tuple[int, ...] = ()

    def filled(self, addresses: Sequence[int], numbers: bytes = b"") -> bytes:
        """The arguments for one replay."""
        arguments = bytearray(self.arguments)
        for at, which in self.addresses:
            offset = int.from_bytes(arguments[at : at + 8], "little", signed=True)
            arguments[at : at + 8] = (addresses[which] + offset).to_bytes(8, "little")
        for at, start, size in self.numbers:
            arguments[at : at + size] = numbers[start : start + size]
        return bytes(arguments)


class Script(NamedTuple):
    """Launches in order. Before them, each replay puts its numbers in the device's memory."""

    launches: Sequence[Noted]
    numbers_at: int
    numbers_bytes: int


# Takes the addresses that vary, the packed numbers, and the most CPU threads to use. What goes to
# the device in one call counts as one launch. It gives a true value if a check has stopped it.
Replayer = Callable[[Sequence[int], bytes, int], object]


class Replays(Protocol):
    """A backend's module for replays."""

    def is_batched(self, device: Any, kernel: Generated) -> bool:
        """False for a launch that a library makes, by itself."""

    def prepare(self, device: Any, script: Script) -> Replayer: ...


def replays_for(device: Device) -> Replays:
    name = "cpu.replay" if device.name == "cpu" else "gpu.graphs"
    return cast(Replays, import_module(f"fuse_backends.{name}"))
