"""One recording of a function, and doing all that it did again, for another call."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fuse.base.elements import DType
from fuse.base.layout import Shape
from fuse.base.settings import current
from fuse.capturing.access import Access
from fuse.capturing.guard import Guard
from fuse.capturing.launches import Launches
from fuse.capturing.numbers import Arithmetic
from fuse.capturing.outcome import Builder, Parts
from fuse.capturing.regions import address_of, as_input, host_address
from fuse.capturing.swaps import apply
from fuse.engine.runtime import compute
from fuse.frontend.arrays import Array
from fuse.ir.flags import Flag, as_notices
from fuse.ir.graph import LOCK, load
from fuse.ir.storage import Buffer, allocate
from fuse.recording.cell import Cell

UNFIT: Any = object()  # the recording is not one of this call, and nothing was done


class Input(NamedTuple):
    """A region of memory that the launches use."""

    members: list[tuple[int, int]]  # things, each with where its first element is in the region
    nbytes: int
    is_written: bool


class Output(NamedTuple):
    shape: Shape
    dtype: DType
    size: float  # infinite for one that NumPy cannot hold, however small
    origin: Any  # the program that computes it


class Effect(NamedTuple):
    """An entry that the function sets, or a list that it changes or only adds to."""

    holder: int
    how: Access
    key: Any
    appends: bool


@dataclass(eq=False)
class Replay:
    launches: Launches
    arithmetic: Arithmetic
    inputs: list[Input]
    outputs: list[Output]
    hosts: list[int]  # the things that are NumPy arrays, and are inputs
    constants: list[int]  # those that are NumPy arrays, and were read when it was recorded
    build: Builder  # gives the result, and then each effect's value
    effects: list[Effect]
    logged: list[tuple[list[Any], list[Any]]]  # lists, with what only the first call adds to them
    guard: Guard = field(init=False)
    options: Any = None  # those in force when it was recorded, as far as they bear on it
    apart: list[int] | None = None  # the last addresses that were seen not to overlap

    def __post_init__(self) -> None:
        # The inputs again, as flat lists, which are quicker to go through.
        regions = [each.members for each in self.inputs]
        self.leaders = [members[0] for members in regions]
        self.followers = [(i, *each) for i, members in enumerate(regions) for each in members[1:]]
        self.used = [number for members in regions for number, _ in members]
        self.written = [n for each in self.inputs for n, _ in each.members if each.is_written]

    def run(self, things: list[Any]) -> Any:
        """Do what the function would, given what the guard found; or give UNFIT."""
        numbers = self.arithmetic.run(things)
        if numbers is None:
            return UNFIT
        device, hosts, arrays = self.launches.device, {}, things
        if self.hosts:
            hosts = {number: as_input(things[number], device) for number in self.hosts}
            arrays = [hosts.get(number, thing) for number, thing in enumerate(things)]
        limit = current().at_once
        with LOCK:
            addresses = self._addresses(arrays)
            if addresses is None:
                return UNFIT
            results: list[Any] = []
            for shape, dtype, size, origin in self.outputs:
                if size < limit:
                    results.append(host := np.empty(shape, dtype))
                    addresses.append(host_address(host))
                else:
                    stored = allocate(device, shape, dtype)
                    stored.origin = origin
                    results.append(Cell(load(stored)))
                    addresses.append(stored.pointer)
            flags = self.launches.run(addresses, numbers[1])
            if device.name != "cpu":
                self._pass_on(flags, arrays, results)
        values = self.build(Parts(things, hosts, numbers[0], results))
        if self.effects or self.logged:
            self._apply(things, values[1:])
        return values[0]

    def _apply(self, things: list[Any], values: tuple[Any, ...]) -> None:
        for (holder, how, key, appends), value in zip(self.effects, values):
            if appends:
                things[holder].extend(value)
            else:
                apply(how, things[holder], key, value)
        while self.logged:
            log, items = self.logged.pop()
            log.extend(items)

    def _addresses(self, arrays: list[Any]) -> list[int] | None:
        """Of the regions. None if the arrays overlap otherwise than they did."""
        for number in self.written:
            arrays[number]._note_write()
        for number in self.used:
            if arrays[number]._cell is not None:
                self._settle(arrays)
                break
        addresses = [address_of(arrays[number]) - first for number, first in self.leaders]
        for region, number, first in self.followers:
            if address_of(arrays[number]) - first != addresses[region]:
                return None
        if addresses != self.apart or self.constants:
            if self._overlap(addresses, arrays):
                return None
            self.apart = addresses.copy()
        return addresses

    def _settle(self, arrays: list[Any]) -> None:
        """Evaluate the inputs, and copy whatever else reads those that will be written."""
        cells = [arrays[number]._cell for number in self.used]
        if pending := [cell.node for cell in cells if cell is not None and cell.is_pending()]:
            compute(pending)  # together, so that they share kernels
        for number in self.written:
            if (cell := arrays[number]._cell) is not None:
                cell.claim()

    def _overlap(self, addresses: list[int], arrays: list[Any]) -> bool:
        """Whether a region that is written overlaps other memory that the function uses."""
        spans = [(at, at + size, writes) for at, (_, size, writes) in zip(addresses, self.inputs)]
        if self.launches.device.name == "cpu" and any([writes for _, _, writes in spans]):
            hosts = [arrays[number] for number in self.constants]
            spans += [(*byte_bounds(host), False) for host in hosts if type(host) is np.ndarray]
        used = written = 0  # the ends of all so far, and of those that are written
        for low, high, writes in sorted(spans):
            if low < (used if writes else written):
                return True
            used, written = max(used, high), max(written, high * writes)
        return False

    def _pass_on(self, flags: list[Flag], arrays: list[Array], results: list[Cell]) -> None:
        """On a GPU, all that the launches wrote depends on their checks, and on their inputs'."""
        written: list[Buffer] = []
        # Writes that depend on the function's own checks are skipped, unless a raw kernel's.
        own = () if self.launches.has_raw_kernel else tuple(flags)
        for members, _, is_written in self.inputs:
            buffer = arrays[members[0][0]]._linked().cell.home().buffer
            flags += buffer.flags
            written += [buffer] * is_written
        if flags:
            for buffer in written:
                buffer.add_flags((*as_notices(buffer.device, own), *flags[len(own) :]))
            for cell in results:
                cell.home().buffer.add_flags(tuple(flags))
                cell.hold(load(cell.home()))  # a load that knows of the flags
            for buffer in written:
                if buffer.fixed:  # another library would read it unawares
                    buffer.raise_faults()
