"""A script runs in batches. A launch that no batch can take runs by itself, between two."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from fuse.base.backend import Device
from fuse.base.replays import Generated, Noted, Replayer, Script


def in_batches(
    device: Device,
    script: Script,
    is_batched: Callable[[Any, Generated], bool],
    batch: Callable[[Script], Replayer],
) -> Replayer:
    """The first batch also sets the numbers, and may have no launches."""

    def fits(launch: Noted) -> bool:
        return not isinstance(launch.kernel, Generated) or is_batched(device, launch.kernel)

    runs = [(fit, list(run)) for fit, run in groupby(script.launches, fits)]
    if script.numbers_bytes and not runs[0][0]:
        runs.insert(0, (True, []))
    parts: list[Replayer] = []
    for fit, launches in runs:
        size = 0 if parts else script.numbers_bytes
        if fit:
            parts.append(batch(Script(launches, script.numbers_at, size)))
        else:
            parts += [_alone(device, launch) for launch in launches]

    def in_turn(addresses: Sequence[int], numbers: bytes, threads: int) -> bool:
        return any(part(addresses, numbers, threads) for part in parts)

    return parts[0] if len(parts) == 1 else in_turn


def _alone(device: Device, launch: Noted) -> Replayer:
    assert isinstance(launch.kernel, Generated)
    code, launcher = launch.kernel.code, device.prepare(*launch.kernel)
    size = 8 * (len(code.operands) + code.tables)
    offsets, scalars = (
        memoryview(launch.arguments[:size]).cast("q").tolist(),
        launch.arguments[size:],
    )

    def run(addresses: Sequence[int], numbers: bytes, threads: int) -> None:
        pointers = offsets.copy()
        for at, which in launch.addresses:
            pointers[at // 8] += addresses[which]
        launcher(pointers, scalars, threads)

    return run
