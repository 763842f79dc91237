"""Turning a tape into a backend's script, with real memory in place of made-up addresses."""

import ctypes

import numpy as np

from fuse.base.backend import Memory
from fuse.base.replays import NUMBER_BYTES, Noted, Script
from fuse.capturing.stand_in import Allocation, Tape


def script_for(tape: Tape, varying: list[Allocation]) -> tuple[Script, list[Memory]]:
    """Each replay gives the addresses of `varying`. The rest go in memory that the caller keeps."""
    device, size = tape.device, NUMBER_BYTES * len(tape.numbers)
    kept = [device.allocate(size)] if size else []
    numbers_at = kept[0].pointer if size else 0
    fixed = {number: numbers_at + NUMBER_BYTES * i for i, number in enumerate(tape.numbers)}
    which = {allocation: position for position, allocation in enumerate(varying)}
    last = {place[1]: launch for launch in tape.launches for place in launch.places}
    spare: dict[int, list[int]] = {}  # by size, where values that are done with were

    def settle(allocation: Allocation) -> int:
        if allocation.contents is None and spare.get(allocation.nbytes):
            return spare[allocation.nbytes].pop()
        kept.append(memory := device.allocate(allocation.nbytes))
        if allocation.contents is not None:
            device.upload(memory.pointer, np.frombuffer(allocation.contents, np.uint8))
        return memory.pointer

    further = {position for _, first, end in tape.steps for position in range(first + 1, end)}
    launches = []
    for position, launch in enumerate(tape.launches):
        arguments, addresses = bytearray(launch.arguments), []
        for at, allocation, offset in launch.places:
            if allocation in which:
                addresses.append((at, which[allocation]))
            elif allocation not in fixed:
                fixed[allocation] = settle(allocation)
            ctypes.c_int64.from_buffer(arguments, at).value = fixed.get(allocation, 0) + offset
        packed = bytes(arguments), tuple(addresses), launch.numbers
        checks = [which[memory] for _, memory, _ in launch.places if memory in tape.checks]
        launches.append(Noted(launch.kernel, *packed, position in further, tuple(checks)))
        for allocation in dict.fromkeys([place[1] for place in launch.places]):
            is_temporary = allocation.is_written and allocation not in which
            if is_temporary and last[allocation] is launch:
                spare.setdefault(allocation.nbytes, []).append(fixed[allocation])
    return Script(launches, numbers_at, size), kept
