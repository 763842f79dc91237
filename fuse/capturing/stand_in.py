"""The device on which a captured function runs while it is recorded.

It has no memory and runs nothing. It hands out made-up addresses, and notes each launch on a tape.
The engine treats it as it does a GPU, so nothing goes to NumPy and no value is looked at. Whatever
asks for a value that could differ next time is refused here, at the user's own line, before
anything has changed.
"""

import ctypes
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, NamedTuple, NoReturn, cast

from fuse.base.backend import Code, Device, Launcher, Problem
from fuse.base.callers import user_line
from fuse.base.counters import counters
from fuse.base.elements import DType, Host
from fuse.base.errors import CaptureError
from fuse.base.layout import whole
from fuse.base.primitives import Fault
from fuse.base.raw_source import RawUnit
from fuse.base.replays import NUMBER_BYTES, Generated, Handwritten
from fuse.base.settings import current
from fuse.base.varying import CPU_STAND_IN
from fuse.ir.flags import fault_at
from fuse.ir.storage import Buffer, Stored

# An address is FIRST, plus a number that no other allocation has, plus an offset of either sign.
FIRST, OFFSET_BITS = 1 << 62, 38
_numbers = count()


@dataclass(eq=False)
class Allocation:
    pointer: int
    nbytes: int
    contents: bytes | None = None  # what was uploaded to it
    is_written: bool = False  # by a launch
    is_input: bool = False  # each replay brings its contents


class Launch(NamedTuple):
    kernel: Generated | Handwritten
    arguments: bytes
    places: list[tuple[int, Allocation, int]]  # positions in `arguments`, with where they point
    written: list[Allocation]
    numbers: tuple[tuple[int, int, int], ...] = ()  # as in `Noted`


class Tape:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.allocations: dict[int, Allocation] = {}
        self.launches: list[Launch] = []
        self.programs: list[Any] = []
        self.steps: list[tuple[Any, int, int]] = []  # theirs, each with the range of its launches
        self.numbers: list[Allocation] = []
        self.checks: dict[Allocation, Fault] = {}  # the words that kernels set if a check fails
        self.words: dict[int, Allocation] = {}  # the same, by their addresses while it is recorded

    def allocate(self, nbytes: int) -> Allocation:
        if nbytes >> OFFSET_BITS - 1:
            raise MemoryError(f"Unable to allocate {nbytes} bytes")
        key = FIRST + (next(_numbers) << OFFSET_BITS) % FIRST >> OFFSET_BITS
        pointer = (key << OFFSET_BITS) + (1 << OFFSET_BITS - 1)
        self.allocations[key] = allocation = Allocation(pointer, nbytes)
        return allocation

    def find(self, address: int) -> Allocation:
        allocation = self.allocations.get(address >> OFFSET_BITS)
        if allocation is None:
            refuse("uses an array that an earlier recording left behind", _RETURN_IT)
        return allocation

    def number(self, dtype: DType) -> Stored:
        """Memory for the next run-time number. It is pinned, so that no array makes it its home."""
        self.numbers.append(memory := self.allocate(NUMBER_BYTES))
        memory.is_input = True
        buffer = Buffer(stand_in_for(self.device), memory, dtype.itemsize, memory.pointer, True)
        buffer.lent = True
        return Stored(buffer, whole(()), dtype)

    def note(self, kernel: Generated, addresses: Sequence[int], scalars: bytes) -> None:
        code, places, written = kernel.code, [], []
        for slot, address in enumerate(addresses):
            operand = code.operands[slot] if slot < len(code.operands) else None
            if operand and operand.role == "index":
                continue
            if operand and address in self.words:  # for a write that a failed check skips
                allocation, offset = self.words[address], 0
            elif operand and address < FIRST:  # the fill of a pad, which the engine keeps itself
                allocation, offset = self.allocate(operand.dtype.itemsize), 0
                allocation.contents = ctypes.string_at(address, allocation.nbytes)
            elif address < FIRST:
                allocation, offset = self.allocate(4), 0
                self.words[address] = allocation
                self.checks[allocation] = fault_at(stand_in_for(self.device), address)
            else:
                allocation = self.find(address)
                offset = address - allocation.pointer
            if operand.role == "out" if operand else _may_write(code, slot):
                written.append(allocation)
            places.append((8 * slot, allocation, offset))
        arguments = struct.pack(f"={len(addresses)}q", *addresses) + scalars
        self.add(Launch(kernel, arguments, places, written))

    def behind(self, memory: Allocation) -> "Tape | None":
        """The launches that give `memory` its contents; None if those depend on an input."""
        part, needed = Tape(self.device), {memory}
        for launch in reversed(self.launches):
            if not needed.isdisjoint(launch.written):
                part.launches.insert(0, launch)
                needed.update([place[1] for place in launch.places])
        is_raw = any([isinstance(launch.kernel, Handwritten) for launch in part.launches])
        return None if is_raw or any([each.is_input for each in needed]) else part

    def add(self, launch: Launch) -> None:
        self.launches.append(launch)
        for allocation in launch.written:
            allocation.is_written = True


def _may_write(code: Code, table: int) -> bool:
    name = code.fields[table].name
    uses = {statement.function for statement in code.statements if name in statement.args}
    return uses != {"gather"}


_RETURN_IT = "Return the array, or keep it in an attribute"


def refuse(what: str, cure: str) -> NoReturn:
    """Raise an error for the user's current line. It ends the recording, even if it is caught."""
    error = CaptureError(f"{user_line()} {what}, so it cannot be captured. {cure}")
    if (capture := cast(Any, current().capture)) and capture.refusal is None:
        capture.refusal = error
    raise error


class StandIn:
    """One lasts as long as its device, since plans keep their launchers by device."""

    def __init__(self, real: Device) -> None:
        self.real = real
        self.name = CPU_STAND_IN if real.name == "cpu" else real.name
        self.description = f"a stand-in for {real.name}"
        self._mapped: list[Any] = []

    @property
    def tape(self) -> Tape:
        tape: Tape | None = getattr(current().capture, "tape", None)
        if tape is None:
            raise CaptureError(
                f"{user_line()} uses an array of a captured function's, after it was recorded or "
                f"from another thread meanwhile. {_RETURN_IT}"
            )
        if tape.device is not self.real:
            cure = "Move the arrays before the call"
            refuse(f"works on both {tape.device.name} and {self.real.name}", cure)
        return tape

    def allocate(self, nbytes: int) -> Allocation:
        return self.tape.allocate(nbytes)

    def upload(self, pointer: int, host: Host) -> None:
        self.tape.find(pointer).contents = host.tobytes()

    def download(self, host: Host, pointer: int) -> None:
        memory = self.tape.find(pointer)
        if not cast(Any, current().capture).read_constant(host, memory, pointer - memory.pointer):
            refuse(
                "reads an array's value, or needs a shape that depends on values",
                "Return the array and read it after the call, or choose with fuse.where",
            )

    def compile_ahead(self, kernels: Sequence[tuple[Code, Problem]]) -> object:
        """Kernels are compiled once the recording is complete."""

    def prepare(self, code: Code, problem: Problem) -> Launcher:
        return partial(self._launch, Generated(code, problem))

    def _launch(self, kernel: Generated, addresses: Sequence[int], scalars: bytes, _: int) -> None:
        self.tape.note(kernel, addresses, scalars)
        counters.launches += 1

    def noting(self, step: Any, launcher: Launcher) -> Launcher:
        """`launcher`, which makes all the launches of one step of a plan."""

        def launch(*args: Any) -> None:
            tape = self.tape
            first = len(tape.launches)
            launcher(*args)
            tape.steps.append((step, first, len(tape.launches)))

        return launch

    def prepare_raw(self, unit: RawUnit) -> "_RawFunction":
        if self.real.name == "cpu":
            refuse("launches a raw kernel on the CPU", "Put the arrays on a GPU")
        return _RawFunction(self, unit)

    def synchronize(self) -> None:
        """Nothing is running."""

    def release_memory(self) -> int:
        return 0

    def allocate_mapped(self, nbytes: int) -> int:
        self._mapped.append(ctypes.create_string_buffer(nbytes))
        return ctypes.addressof(self._mapped[-1])

    def mark(self) -> "_Mark":
        return _Mark()


class _Mark:
    """No check fails while it is recorded. Each replay has flags of its own."""

    def is_passed(self) -> bool:
        return False  # or later writes would take the check as passed, in every replay

    def wait(self) -> None:
        pass


class _RawFunction:
    def __init__(self, device: StandIn, unit: RawUnit) -> None:
        self.device, self.unit = device, unit
        self.check = cast(Any, device.real).prepare_raw(unit).check

    def note(
        self,
        sizes: tuple[int, ...],
        arguments: bytes,
        pointers: dict[int, bool],
        numbers: dict[int, Stored],
    ) -> None:
        """By their positions in `arguments`: whether each pointer is written, and the numbers."""
        tape, places = self.device.tape, []
        for at in pointers:
            address = int.from_bytes(arguments[at : at + 8], "little")
            allocation = tape.find(address)
            places.append((at, allocation, address - allocation.pointer))
        fills = [
            (at, NUMBER_BYTES * tape.numbers.index(tape.find(stored.pointer)), stored.nbytes)
            for at, stored in numbers.items()
        ]
        written = [allocation for at, allocation, _ in places if pointers[at]]
        tape.add(Launch(Handwritten(self.unit, sizes), arguments, places, written, tuple(fills)))


_stand_ins: dict[Device, StandIn] = {}


def stand_in_for(device: Device) -> Device:
    if isinstance(device, StandIn):
        return device
    return _stand_ins.get(device) or _stand_ins.setdefault(device, StandIn(device))
