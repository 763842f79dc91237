"""Holding back the launches of a loop's steps, so that the CPU can run them slab by slab.

That is for arrays too large for the cache; `backends/cpu/waves.py` has the scheme. A step's nodes
become loads as soon as its launch is held back. So the lock is held throughout, and whatever else
would read memory runs the batch first.
"""

from collections.abc import Iterable
from math import prod
from typing import Any

from fuse.base.backend import Device
from fuse.base.counters import counters
from fuse.base.elements import DType
from fuse.base.layout import Shape, whole
from fuse.base.parts import Deferred
from fuse.base.settings import current
from fuse.engine.costs import UNINTERRUPTED_WORK
from fuse.ir.storage import Buffer, Stored, allocate


class Batch:
    def __init__(self, device: Device) -> None:
        self.device: Any = device
        self.launches: list[Deferred] = []
        self.read: set[Buffer] = set()  # kept, so that their memory stays theirs
        self.written: set[Buffer] = set()
        self.elements = 0

    def allocate(self, shape: Shape, dtype: DType, in_use: Iterable[Stored]) -> Stored:
        """Where it can, the memory of an earlier step that nothing refers to any more."""
        nbytes = prod(shape) * dtype.itemsize
        for buffer in self.read.difference([stored.buffer for stored in in_use]):
            is_free = not (buffer.live_readers() or buffer.kept_by() or buffer.fixed)
            if buffer.nbytes == nbytes and is_free:
                self.read.remove(buffer)  # so that it is not taken twice
                self.written.add(buffer)
                return Stored(buffer, whole(shape), dtype)
        return allocate(self.device, shape, dtype)

    def add(self, launch: Deferred, inputs: list[Stored], outputs: list[Stored]) -> None:
        if self.elements > UNINTERRUPTED_WORK:
            self.run()
        self.read.update([stored.buffer for stored in inputs])
        self.written.update([stored.buffer for stored in outputs])
        self.elements += prod(outputs[0].view.shape)
        self.launches += [launch]
        counters.launches += 1

    def run(self) -> None:
        """Make the launches, even if Ctrl-C comes meanwhile. That is raised afterwards."""
        waves, interruption = None, None
        while self.launches:
            try:
                written = {buffer.pointer: buffer.nbytes for buffer in self.written}
                waves = waves or self.device.prepare_waves(self.launches, written)
                waves.run(current().threads)
                self.launches = []
            except BaseException as error:  # a signal's handler may raise anything
                if interruption is not None and isinstance(error, Exception):
                    raise
                interruption = error
        self.read, self.written, self.elements = set(), set(), 0
        if interruption is not None:
            raise interruption
