"""Turning a kernel's statements into instructions for the plain kernel, prelude/cpu/plain.cpp."""

from array import array
from collections.abc import Callable, Sequence
from enum import IntEnum

from fuse.base.backend import STATE_BYTES, Code, Statement

from ..common.planning import Refusal, ceil_div
from .loops import COMBINE, DRAW, SIZES, SOURCE, Loop, is_ready_made
from .plan import Blueprint

VALUE_BYTES = 24 << 10  # for the values of one chunk: most of an L1 cache
# In elements. With fewer, calling a loop would cost as much as running it.
MIN_CHUNK, MAX_CHUNK = 256, 2048
SPAN_BYTES = 24
FAST_MATH = "with fast_math the compiler decides how it rounds"


class Kind(IntEnum):
    SCALAR = 0  # out = the argument at `place`, in every lane
    FIELD = 1  # out = that argument as it is
    LOAD = 2  # out = the operand at `place`
    ORIGIN = 3  # out = what the index at `place` is counted from
    APPLY = 4  # out = loop(x, y, z), straight into the output at `place` unless that is -1
    STORE = 5  # the operand at `place` = x
    GATHER = 6  # out = the table at `place`, at offsets x
    SCATTER = 7  # the table at `place`, at offsets x = y, where z
    REPORT = 8  # the flag at `place` is set if any x is
    WIDEN = 9  # out = x, a value of each row, for each element of the row
    START = 10  # accumulator `place` = the identity of a reducer
    PASS = 11  # the next `size` instructions run on each chunk; `place` has a bit for each operand
    END = 12
    ADD = 13  # accumulator `place` takes x, which is at positions y
    SCAN = 14  # the same, and out = its running result; z is 1 in a pass's last
    RESULT = 15  # out = the result of accumulator `place`
    COMBINE = 16  # the loop joins y to the table at `place`, at offsets x, where z


class _Value:
    __slots__ = ("in_pass", "last_use", "number", "raw", "scalar", "type")

    def __init__(
        self, type: str, in_pass: bool = False, raw: bool = False, scalar: bool = False
    ) -> None:
        self.type, self.in_pass, self.scalar = type, in_pass, scalar
        self.raw = raw  # it lies where it was read from, or holds those bytes unchanged
        self.last_use: _Instruction | None = None
        self.number = 0  # shared with values that are not needed at the same time


class _Instruction:
    __slots__ = ("args", "kind", "loop", "out", "place", "size")

    def __init__(
        self,
        kind: Kind,
        out: _Value | None,
        args: Sequence[_Value],
        place: int,
        size: int,
        loop: Loop | None,
    ) -> None:
        self.kind, self.out, self.args = kind, out, args
        self.place, self.size, self.loop = place, size, loop


class _RefusedError(Exception):
    pass


def translate(code: Code) -> "Listing | Refusal":
    if code.fast_math:
        return Refusal(FAST_MATH)
    if not code.statements:
        return Refusal("it was given only as source")
    try:
        return Listing(code)
    except _RefusedError as error:
        return Refusal(str(error))


class Listing:
    """A kernel's instructions, before the addresses of their loops are known."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._fields = {field.name: field for field in code.fields}
        self._values: dict[str, _Value] = {}
        self._accumulators: dict[str, tuple[int, Loop]] = {}
        self._scalars: list[_Instruction] = []
        self._body: list[_Instruction] = []
        self._pass: list[_Instruction] | None = None
        self._widened: dict[_Value, _Value] = {}
        self._stores: list[Statement] = []
        self.loops: set[Loop] = set()

        if code.family == "elementwise":
            self._pass = []
        for statement in code.statements:
            self._add(statement)
        if code.family == "elementwise":
            self._end_pass()
        self._store_all()

    def _emit(
        self,
        kind: Kind,
        result: str = "",
        args: Sequence[_Value] = (),
        place: int = -1,
        loop: Loop | None = None,
        sized: str = "",
    ) -> _Value:
        """Add an instruction whose value has the type `result`, if it has a value."""
        if (sized := sized or result) and sized not in SIZES:
            raise _RefusedError(f"there are no ready-made loops for {sized}")
        if loop and loop not in self.loops:
            if not is_ready_made(loop):
                raise _RefusedError(f"there is no ready-made loop for {loop.function}")
            self.loops.add(loop)
        out = _Value(result, self._pass is not None, kind in (Kind.LOAD, Kind.GATHER))
        step = _Instruction(kind, out if result else None, args, place, SIZES.get(sized, 0), loop)
        for arg in args:
            arg.last_use = step
        (self._body if self._pass is None else self._pass).append(step)
        return out

    def _scalar(self, name: str, kind: Kind) -> _Value:
        field = self._fields[name]
        if kind is Kind.SCALAR and field.type not in SIZES:
            raise _RefusedError(f"there are no ready-made loops for {field.type}")
        value = _Value(field.type, scalar=True)
        self._scalars.append(
            _Instruction(kind, value, (), field.offset, SIZES.get(field.type, 0), None)
        )
        return value

    def _named(self, name: str) -> _Value:
        if name not in self._values:
            self._values[name] = self._scalar(name, Kind.SCALAR)
        return self._values[name]

    def _lanes(self, name: str) -> _Value:
        """A value or a scalar, in the form that the current pass needs."""
        value = self._named(name)
        if self._pass is None or value.in_pass or value.scalar:
            return value
        if value not in self._widened:
            steps, self._pass = self._pass, None
            self._widened[value] = self._emit(Kind.WIDEN, value.type, [value])
            self._widened[value].raw = value.raw
            self._pass = steps
        return self._widened[value]

    def _copy(self, value: _Value) -> _Value:
        """A value in memory of its own. A true bool becomes 1, as in a compiled kernel."""
        return self._emit(Kind.APPLY, value.type, [value], loop=Loop("cast", (value.type,) * 2))

    def _add(self, statement: Statement) -> None:
        kind, args, name, result = statement[:4]
        if kind == "apply":
            self._values[name] = self._apply(statement)
        elif kind == "load":
            self._values[name] = self._load(self._fields[args[0]].offset // 8, result)
        elif kind == "alias":
            self._values[name] = self._named(args[0])
        elif kind == "report":
            self._emit(Kind.REPORT, "", [self._lanes(args[1])], self._fields[args[0]].offset)
        elif kind == "store":
            self._stores.append(statement)
        elif kind == "pass":
            self._pass = []
        elif kind == "end":
            self._end_pass()
        elif kind == "start":
            place, loop = len(self._accumulators), Loop(statement.function, (result,))
            self._accumulators[name] = place, loop
            self._emit(Kind.START, "", (), place, loop)
        else:
            place, loop = self._accumulators[args[0]]
            taken = [self._lanes(arg) for arg in args[1:]]
            if len(taken) == 1:
                taken *= 2  # no position is needed
            if kind == "add":
                self._emit(Kind.ADD, "", taken, place, sized=loop.types[0])
            elif kind == "scan":
                loop = loop._replace(scans=True)
                self._values[name] = self._emit(Kind.SCAN, result, taken, place, loop)
            else:
                self._values[name] = self._emit(Kind.RESULT, result, (), place)

    def _load(self, slot: int, result: str) -> _Value:
        value = self._emit(Kind.LOAD, result, (), slot)
        if self._code.operands[slot].role != "index":
            return value
        origin = self._emit(Kind.ORIGIN, result, (), slot)
        return self._emit(Kind.APPLY, result, [value, origin], loop=Loop("add", (result,) * 3))

    def _apply(self, statement: Statement) -> _Value:
        _, names, _, result, function, by_value = statement
        if function in ("gather", "scatter", "combine"):
            place, args = self._fields[names[0]].offset, [self._lanes(name) for name in names[1:]]
            if function == "gather":
                if (kind := args[0].type) != "i64":
                    args = [self._emit(Kind.APPLY, "i64", args, loop=Loop("cast", ("i64", kind)))]
                return self._emit(Kind.GATHER, result, args, place)
            if combine := function == "combine" and self._code.combine:
                loop = Loop(COMBINE + combine.op, (args[1].type, result))
                return self._emit(Kind.COMBINE, "", args, place, loop)
            if args[1].raw and args[1].type == "bool":
                args[1] = self._copy(args[1])
            return self._emit(Kind.SCATTER, "", args, place, sized=args[1].type)
        args = [self._lanes(name) for name in names[: len(names) - by_value]]
        if function.startswith(DRAW):
            args[1:4] = [self._emit(Kind.APPLY, "u64", args[1:4], loop=SOURCE)]
        if by_value:
            args.append(self._scalar(names[-1], Kind.FIELD))
        loop = Loop(function, (result, *[arg.type for arg in args]), by_value)
        return self._emit(Kind.APPLY, result, args, loop=loop)

    def _store_all(self) -> None:
        """An output may be an input too, so nothing is stored until all has been read."""
        stored = []
        for statement in self._stores:
            value = self._lanes(statement.args[1])
            if value.raw and (len(self._stores) > 1 or value.type == "bool"):
                value = self._copy(value)
            stored.append((self._fields[statement.args[0]].offset // 8, value))
        last = self._pass[-1] if self._pass else None
        for slot, value in stored:
            if last and last.kind is Kind.APPLY and last.out is value:
                last.place = slot
            self._emit(Kind.STORE, "", [value], slot, sized=value.type)
        self._stores.clear()

    def _end_pass(self) -> None:
        self._store_all()
        self._emit(Kind.END, "", list(self._widened.values()))  # which each chunk reads
        steps, self._pass, self._widened = self._pass or [], None, {}
        slots = {step.place for step in steps if step.kind in (Kind.LOAD, Kind.STORE)}
        uses = sum(1 << slot for slot in slots)
        self._body += [_Instruction(Kind.PASS, None, (), uses, len(steps), None), *steps]

    def _number_values(self) -> list[int]:
        """Let values share memory, and give the size of an element under each number."""
        sizes: list[int] = []
        free: dict[int, list[int]] = {size: [] for size in SIZES.values()}
        for step in self._scalars + self._body:
            if step.out and not step.out.scalar and free[step.size]:
                step.out.number = free[step.size].pop()
            elif step.out:
                step.out.number = len(sizes)
                sizes.append(step.size)
            for arg in step.args:
                if arg.last_use is step and not arg.scalar:
                    arg.last_use = None  # it may be among the arguments twice
                    free[SIZES[arg.type]].append(arg.number)
        return sizes

    def assemble(
        self, blueprint: Blueprint, vector_bytes: int, address: Callable[[Loop], int]
    ) -> tuple["array[int]", int]:
        """The `Program` of the plain kernel, and the bytes that each thread needs to run it."""
        sizes, scalars = self._number_values(), len(self._scalars)
        lanes, across, uniform = blueprint[:3]
        loop_lanes = vector_bytes // 4
        unit = max(lanes, loop_lanes) if self._code.family == "scan" and not across else loop_lanes
        chunk = VALUE_BYTES // max(sum(sizes[scalars:]), 1) // 64 * 64
        chunk = min(max(chunk, MIN_CHUNK), MAX_CHUNK)

        accumulators, state_bytes = len(self._accumulators), _aligned(STATE_BYTES * lanes)
        reducers = SPAN_BYTES * len(sizes)
        end, homes = _aligned(reducers + 8 * accumulators), []
        for number, size in enumerate(sizes):
            homes.append(end)
            # A line apart, so that two values do not compete for the same sets of the cache.
            end += _aligned(size * loop_lanes) if number < scalars else size * chunk + 64
        words = [lanes, across, uniform, unit, chunk, accumulators, state_bytes, reducers, end]
        words += [len(sizes), scalars, scalars + len(self._body), *homes]

        addresses = {loop: address(loop) for loop in self.loops}
        scans = [step for step in self._body if step.kind is Kind.SCAN]
        for step in self._scalars + self._body:
            x, y, z = [*[arg.number for arg in step.args], 0, 0, 0][:3]
            z = z or step in scans[-1:]
            words += step.kind, step.out.number if step.out else 0, x, y, z
            words += step.place % (1 << 64), step.size, addresses[step.loop] if step.loop else 0
        states = chunk // min(lanes, loop_lanes) * accumulators * state_bytes
        return array("Q", words), end + states


def _aligned(nbytes: int) -> int:
    return ceil_div(nbytes, 64) * 64
