"""A launch of several kernels, each on its own box of the same arrays."""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

from fuse.base.backend import Code, Device, Launcher, Problem
from fuse.base.counters import counters

SCALARS = -1  # in place of one of the launch's addresses: that of its packed scalars


class Part(NamedTuple):
    code: Code
    problem: Problem
    # For each operand and table: which of the launch's addresses it lies at, and how many bytes on.
    places: Sequence[tuple[int, int]]
    scalars_at: int  # where its own start among the launch's


class Deferred(NamedTuple):
    """A launch of elementwise parts that is yet to be made."""

    launcher: Launcher  # from the CPU's `prepare_parts`
    addresses: Sequence[int]
    scalars: bytes


def in_turn(device: Device, parts: Sequence[Part]) -> Launcher:
    """For parts that must each have a launcher of their own. They count as one launch."""
    launchers = [device.prepare(part.code, part.problem) for part in parts]

    def launch(addresses: Sequence[int], scalars: bytes, threads: int) -> None:
        memory = ctypes.create_string_buffer(scalars)
        bases = [*addresses, ctypes.addressof(memory)]
        for launcher, (code, _, places, at) in zip(launchers, parts):
            own = [bases[base] + offset for base, offset in places]
            launcher(own, scalars[at : at + code.scalar_bytes], threads)
        counters.launches -= len(parts) - 1

    return launch
