"""Running a function once on stand-ins, which gives a replay of all that it does."""

import random
from collections.abc import Callable, Container
from contextlib import suppress
from inspect import signature
from math import inf, prod
from typing import Any, NoReturn

import numpy as np

from fuse.base.backend import Device
from fuse.base.callers import user_line
from fuse.base.counters import counters
from fuse.base.elements import Host
from fuse.base.errors import CaptureError
from fuse.base.layout import whole
from fuse.base.replays import replays_for
from fuse.base.settings import Scope, current, enter, leave
from fuse.capturing import wrappers
from fuse.capturing.access import INDEX
from fuse.capturing.fingerprints import NUMBERS, fingerprint
from fuse.capturing.guard import guard_for
from fuse.capturing.indices import Picks, with_arrays
from fuse.capturing.launches import Launches
from fuse.capturing.numbers import Numbers
from fuse.capturing.outcome import Outcome
from fuse.capturing.regions import Region, as_input, regions_of, standing_in
from fuse.capturing.replay import Effect, Input, Output, Replay
from fuse.capturing.scripts import script_for
from fuse.capturing.stand_in import Allocation, Tape, refuse, stand_in_for
from fuse.capturing.survey import Survey, Thing
from fuse.capturing.swaps import Swaps, can_swap
from fuse.engine.runtime import compute, stored_copy
from fuse.engine.writes import store
from fuse.frontend.arrays import Array
from fuse.functions.philox import PhiloxGenerator
from fuse.ir.graph import LOCK, Node, load
from fuse.ir.storage import Buffer, Stored
from fuse.recording.at_once import HELD

BYTE = np.dtype(np.uint8)


class Recorder:
    """One recording. While the function runs, this is the scope's `Capture`."""

    def __init__(self, survey: Survey, changing: Container[str], place: str) -> None:
        """`changing` names the numbers outside the arguments that are to be run-time values too."""
        self.survey, self.place = survey, place
        arrays = [thing for thing in survey.things if thing.kind == "array"]
        ours = [thing.value._device for thing in arrays if type(thing.value) is Array]
        self.tape = Tape(_device_for(ours, arrays))
        self.arrays = {thing.number: as_input(thing.value, self.tape.device) for thing in arrays}
        self.regions = regions_of(self.arrays, self.tape)
        self.numbers = Numbers(self.tape)
        self.varying = {thing for thing in survey.things if _varies(thing, survey, changing)}
        self.picks = Picks()
        self.picked, self.run_time_key = self.picks.picked, with_arrays
        self.refusal: CaptureError | None = None
        self.doubt = survey.doubt  # why the replay is good for this call only, if it is

    def stand_in(self, device: Device) -> Device:
        return stand_in_for(device)

    def running(self, program: Any) -> None:
        self.tape.programs.append(program)

    def may_take(self, result: Node, buffer: Buffer) -> bool:
        """An input's memory is for its own new value, which has to end up there."""
        return all([r.cell.node is result for r in self.regions if r.stored.buffer is buffer])

    def at_each_call(self, function: Callable[..., Any], *args: Any) -> Any:
        return self.numbers.apply(function, *args)

    def refuse(self, what: str, cure: str) -> NoReturn:
        refuse(what, cure)

    def read_constant(self, host: Host, memory: Allocation, offset: int) -> bool:
        """Fill `host` if `memory` is the same at every call, as the product of a shape is."""
        tape, device = self.tape.behind(memory), self.tape.device
        if tape is None:
            return False
        real = device.allocate(memory.nbytes)
        if memory.contents is not None:
            device.upload(real.pointer, np.frombuffer(memory.contents, BYTE))
        if tape.launches:
            script, kept = script_for(tape, [memory])
            replays_for(device).prepare(device, script)([real.pointer], b"", 0)
            del kept
        device.download(host, real.pointer + offset)
        return True

    def doubt_line(self, what: str) -> None:
        self.doubt = f"{user_line()} {what}"

    def record(self) -> Replay:
        regions, swaps = self.regions, Swaps(self.survey)
        launches, streams = counters.launches, _random_streams()
        token = enter(Scope(current().overrides | {"capture": self}))
        try:
            with standing_in(regions) as reshaped:
                self._swap(swaps)
                result = self._call(swaps)
                with LOCK:
                    replay = self._finish(result, swaps, regions)
        finally:
            leave(token)
            self.numbers.is_open = False
            swaps.undo()
            counters.launches = launches
        if reshaped:
            raise CaptureError(
                f"the function at {self.place} changes the shape or the flags of "
                f"`{self.survey.things[reshaped[0]].name}`, so it cannot be captured. Use a view"
            )
        for thing in self.survey.things:
            if thing.kind == "opaque" and fingerprint(thing.value) != thing.fingerprint:
                self.doubt = f"it changes `{thing.name}`, a {type(thing.value).__name__}"
        if streams != _random_streams():
            self.doubt = "it draws from NumPy's or Python's global random stream"
        replay.guard = guard_for(self.survey, self.varying, swaps.unread())
        return replay

    def _swap(self, swaps: Swaps) -> None:
        for thing in self.survey.things:
            if thing in self.varying:
                name = _argument_name(thing, self.survey)
                swaps.swap(thing, self.numbers.input(thing.value, thing.number, name))
            elif thing.kind == "array" and type(thing.value) is not Array:
                swaps.swap(thing, self.arrays[thing.number])
            elif thing.kind == "fixed" and wrappers.is_wrapped(thing.value):
                if can_swap(thing):
                    swaps.swap(thing, wrappers.wrapped(thing.value))
                elif wrappers.is_unrepeatable(thing.value):
                    self.doubt = f"it may call {thing.value.__name__}"
        swaps.watch_logs()
        swaps.start()

    def _call(self, swaps: Swaps) -> Any:
        given = self.survey.arguments.value
        args = [value for key, value in given.items() if type(key) is int]
        kwargs = {key: value for key, value in given.items() if type(key) is str}
        try:
            result = self.survey.function.value(*args, **kwargs)
        except Exception as error:
            if self.refusal is None or self.refusal is error:
                raise
        if self.refusal is not None:
            raise self.refusal
        return result

    def _finish(self, result: Any, swaps: Swaps, regions: list[Region]) -> Replay:
        seen = {id(swaps.now.get(t, t.value)): t for t in self.survey.things if t.kind != "plain"}
        watched = self.survey.reached_without(swaps.unread())
        if all([region.can_do_with(watched) for region in regions]):
            for region in regions:
                region.keep_only(watched)
        else:
            swaps.take_as_read()
            watched = self.survey.reached_without(())
        outcome, unread = Outcome(seen, regions, self.numbers, self.place), swaps.unread()
        effects, values, once = [], [result], []
        for holder, how, key, value in swaps.changes():
            outcome.varies = False
            outcome.builder(value)
            if holder in unread and not outcome.varies:  # like printing, this only keeps a log
                once.append((holder.value, value))
                continue
            effects.append(Effect(holder.number, how, key, holder in unread))
            values.append(tuple(value) if how is INDEX else value)
        build = outcome.builder(tuple(values))
        self.picks.check(outcome.cells)
        stored = self._evaluate(outcome, regions)
        outcome.origins += [each.origin for each in stored]
        self._restore_constants()

        tape = self.tape
        used = {place[1] for launch in tape.launches for place in launch.places}
        regions = [r for r in regions if r.memory in used or len(r.members) > 1]
        inputs = [self._input(region) for region in regions]
        memory = [region.memory for region in regions] + [tape.find(s.pointer) for s in stored]
        things = [self.survey.things[number] for number in sorted(watched)]
        return Replay(
            Launches(tape, memory),
            self.numbers.arithmetic,
            inputs,
            [self._output(s, cell in outcome.viewed) for s, cell in zip(stored, outcome.cells)],
            [t.number for t in things if t.kind == "array" and type(t.value) is not Array],
            [t.number for t in things if _is_watched_memory(t)],
            build,
            effects,
            once,
        )

    def _evaluate(self, outcome: Outcome, regions: list[Region]) -> list[Stored]:
        """Bring the regions up to date, and give each new cell memory of its own."""
        nodes = [cell.read(whole(cell.shape)) for cell in outcome.cells]
        writes = [(r, value) for r in regions if (value := r.new_value()) is not None]
        compute(nodes + [value for _, value in writes])  # together, so that they share kernels
        for region, value in writes:
            region.write(value)
        taken = {region.memory for region in regions}
        results = []
        for node in nodes:
            stored = node.data
            memory = self.tape.find(stored.pointer)
            is_own = memory.is_written and memory.contents is None and memory not in taken
            if not (is_own and stored.is_whole() and stored.pointer == memory.pointer):
                origin, stored = stored.origin, stored_copy(node)
                stored.origin = origin or stored.origin
            taken.add(self.tape.find(stored.pointer))
            results.append(stored)
        return results

    def _restore_constants(self) -> None:
        """What was uploaded and then written to starts each replay as a copy of what it was."""
        tape = self.tape
        launches, steps, programs = tape.launches, tape.steps, tape.programs
        tape.launches, tape.steps, tape.programs = [], [], []
        for memory in list(tape.allocations.values()):
            if memory.contents is not None and memory.is_written:
                original = tape.allocate(memory.nbytes)
                original.contents, memory.contents = memory.contents, None
                store(self._bytes(memory), load(self._bytes(original)))
        shift = len(tape.launches)
        tape.steps += [(step, first + shift, end + shift) for step, first, end in steps]
        tape.programs += programs
        tape.launches += launches

    def _bytes(self, memory: Allocation) -> Stored:
        buffer = Buffer(stand_in_for(self.tape.device), memory, memory.nbytes, memory.pointer)
        return Stored(buffer, whole((memory.nbytes,)), BYTE)

    def _output(self, stored: Stored, is_viewed: bool) -> Output:
        shape, dtype = stored.view.shape, stored.dtype
        on_host = self.tape.device.name == "cpu" and dtype in HELD and not is_viewed
        return Output(shape, dtype, prod(shape) if on_host else inf, stored.origin)

    def _input(self, region: Region) -> Input:
        things = [self.survey.things[member.thing] for member in region.members]
        is_written = region.memory.is_written
        if is_written and self.tape.device.name != "cpu" and type(things[0].value) is not Array:
            raise CaptureError(
                f"the function at {self.place} writes to the NumPy array `{things[0].name}` on "
                f"{self.tape.device.name}, so it cannot be captured. Pass a fuse array"
            )
        members = [(member.thing, member.first - region.low) for member in region.members]
        return Input(members, region.nbytes, is_written)


def _device_for(ours: list[Device], arrays: list[Thing]) -> Device:
    """That of the first fuse array. A function of NumPy's arrays alone stays on the CPU."""
    given = [thing for thing in arrays if thing.is_given and type(thing.value) is Array]
    if given:
        return ours[0]
    on_gpu = [device for device in ours if device.name != "cpu"]
    return on_gpu[0] if on_gpu else current().target("cpu" if arrays else None)


def _varies(thing: Thing, survey: Survey, changing: Container[str]) -> bool:
    if thing.kind != "plain" or type(thing.value) not in NUMBERS:
        return False
    holder = thing.holders[0][0]
    always = holder is survey.arguments or type(holder.value) is PhiloxGenerator
    return always or (thing.name in changing and can_swap(thing))


def _argument_name(thing: Thing, survey: Survey) -> str:
    """Empty for what is not itself an argument."""
    holder, _, key = thing.holders[0]
    if holder is not survey.arguments:
        return ""
    if type(key) is int:
        with suppress(TypeError, ValueError, IndexError):  # not every function has a signature
            parameter = list(signature(survey.function.value).parameters.values())[key]
            key = parameter.name if parameter.kind < parameter.VAR_POSITIONAL else key
    return f"`{key}`" if type(key) is str else f"number {key + 1}"


def _is_watched_memory(thing: Thing) -> bool:
    return thing.kind == "opaque" and type(thing.value) is np.ndarray and thing.value.size > 0


def _random_streams() -> list[Any]:
    return [random.getstate(), fingerprint(np.random.get_state(legacy=False))]
