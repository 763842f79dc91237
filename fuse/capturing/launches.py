"""A recording's launches, ready for the device, with the checks that their kernels make."""

import ctypes
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from fuse.base.backend import Code, Problem
from fuse.base.replays import Generated, Handwritten, Noted, Replayer, replays_for
from fuse.base.settings import current
from fuse.capturing.scripts import script_for
from fuse.capturing.stand_in import Allocation, Tape, stand_in_for
from fuse.engine import program as programs
from fuse.ir.flags import Flag, new_flag, tidy


class Launches:
    def __init__(self, tape: Tape, varying: list[Allocation]) -> None:
        """Each replay gives the addresses of `varying`."""
        self.device, self.faults = tape.device, list(tape.checks.values())
        self.script, self.memory = script_for(tape, [*varying, *tape.checks])
        # Any others ran on a real device meanwhile, to free some memory.
        self.programs = [
            each for each in tape.programs if stand_in_for(self.device) in each.launches
        ]
        self.steps = tape.steps
        self.has_raw_kernel = any([isinstance(each.kernel, Handwritten) for each in tape.launches])
        self._backend = replays_for(self.device)
        self.words = (ctypes.c_int32 * len(self.faults))()  # for the CPU's checks

    def is_batched(self, code: Code, problem: Problem) -> bool:
        """Whether a kernel is part of the native call or the graph, and not a library's."""
        return self._backend.is_batched(self.device, Generated(code, problem))

    def prepare(self, launches: Sequence[Noted]) -> Replayer:
        return self._backend.prepare(self.device, self.script._replace(launches=launches))

    @cached_property
    def _replayers(self) -> list[Replayer]:
        return [self.prepare(self.script.launches)] if self.script.launches else []

    def run(self, addresses: list[int], numbers: bytes) -> list[Flag]:
        """Gives the flags of a GPU's checks."""
        threads, flags = current().threads, []
        replayers = self._replayers if programs.profiler is None else self._timed()
        if self.faults and self.device.name == "cpu":
            start = ctypes.addressof(self.words)
            ctypes.memset(start, 0, ctypes.sizeof(self.words))
            addresses = [*addresses, *range(start, start + 4 * len(self.words), 4)]
            for replayer in replayers:
                replayer(addresses, numbers, threads)
                for fault, word in zip(self.faults, self.words):
                    if word:
                        raise fault.kind(fault.message)
            return []
        for fault in self.faults:
            flag, word = new_flag(self.device, fault)
            flags.append(flag)
            addresses = [*addresses, word]
        for replayer in replayers:
            replayer(addresses, numbers, threads)
        if flags:
            tidy(self.device)
        return flags

    @cached_property
    def _by_step(self) -> list[tuple[Any, Sequence[Noted], Replayer]]:
        """A raw kernel's launches come with no step."""
        launches, done, parts = self.script.launches, 0, []
        for step, first, end in [*self.steps, (None, len(launches), len(launches))]:
            parts += [(None, launches[done:first]), (step, launches[first:end])]
            done = end
        return [(step, part, self.prepare(part)) for step, part in parts if part]

    def _timed(self) -> list[Replayer]:
        """A profile times each kernel, so under one they are launched one by one."""
        return [
            partial(self._run_timed, step, part, replayer) if step else replayer
            for step, part, replayer in self._by_step
        ]

    def _run_timed(self, step: Any, part: Sequence[Noted], replayer: Replayer, *args: Any) -> None:
        assert programs.profiler
        first = part[0]
        assert isinstance(first.kernel, Generated)
        own = memoryview(first.filled(args[0])).cast("q")[: len(first.kernel.code.operands)]

        def launch(*_: Any) -> None:
            replayer(*args)

        programs.profiler.launcher(step, self.device, launch)(own.tolist(), b"", args[-1])
