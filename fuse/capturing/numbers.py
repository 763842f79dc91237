"""Run-time numbers. Python's arithmetic on them is noted, and done again before each replay."""

import math
import operator
from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

import numpy as np

from fuse.base.elements import DType, Host, checked
from fuse.base.nesting import found, mapped
from fuse.base.replays import NUMBER_BYTES
from fuse.base.settings import current
from fuse.base.varying import Varying
from fuse.capturing.fingerprints import NUMBERS, is_plain, same
from fuse.capturing.stand_in import Tape, refuse
from fuse.frontend.arrays import Array
from fuse.functions import queries
from fuse.functions.ufuncs import BY_UFUNC
from fuse.interop.dispatch import counterpart
from fuse.ir.graph import Node, load

_KINDS = NUMBERS | {bool, np.bool_}
_QUERIES = frozenset([getattr(np, name) for name in queries.__all__])
_BIND_IT = (
    "Use array operations such as fuse.where on it. If it seldom changes, bind it with "
    "functools.partial or read it from outside, and the function is recorded again when it does"
)


class Arithmetic:
    """The steps from the numbers of a call to those of its kernels. Each value has a slot."""

    def __init__(self) -> None:
        self.blank: list[Any] = []  # with the constants filled in
        self.inputs: list[tuple[int, int]] = []  # slots, each with the number of its thing
        self.steps: list[tuple[int, Callable[..., Any], list[int], type]] = []
        self.assumed: list[tuple[int, Any]] = []  # what the function's control flow depended on
        self.packed: list[int] = []  # the slots that kernels take...
        self.dtypes: list[DType] = []  # ...and in which types

    @cached_property
    def _record(self) -> Host:
        """NumPy converts and packs all the numbers at once, as the fields of a record."""
        offsets = range(0, NUMBER_BYTES * len(self.packed) + 1, NUMBER_BYTES)
        fields = {"names": list(map(str, offsets[:-1])), "offsets": list(offsets[:-1])}
        return np.zeros(1, cast(Any, fields | {"formats": self.dtypes, "itemsize": offsets[-1]}))

    def slot(self, value: Any = None) -> int:
        self.blank.append(value)
        return len(self.blank) - 1

    def run(self, things: list[Any]) -> tuple[list[Any], bytes] | None:
        """The slots' values and the kernels' numbers; None if the function would go otherwise."""
        if not self.blank:
            return self.blank, b""
        values = self.blank.copy()
        value_in = values.__getitem__
        for slot, number in self.inputs:
            values[slot] = things[number]
        try:
            for slot, function, operands, kind in self.steps:
                values[slot] = value = function(*map(value_in, operands))
                if type(value) is not kind:
                    return None
            record = self._record
            record[0] = tuple(map(value_in, self.packed))
        except (ArithmeticError, ValueError):  # which the function raises, or catches, by itself
            return None
        for slot, value in self.assumed:
            if not same(values[slot], value):
                return None
        return values, record.tobytes()


class Numbers:
    """Makes the numbers of one recording."""

    def __init__(self, tape: Tape) -> None:
        self.tape, self.arithmetic = tape, Arithmetic()
        self.is_open = True
        self.calling: list[Any] = []  # the functions of NumPy's that fuse is answering
        self._nodes: dict[tuple[int, DType], Any] = {}

    def input(self, value: Any, thing: int, argument: str) -> "Number":
        slot = self.arithmetic.slot()
        self.arithmetic.inputs.append((slot, thing))
        return Number(self, slot, value, argument)

    def apply(self, function: Callable[..., Any], *args: Any) -> Any:
        """`function(*args)`, which must be a number or a tuple of them."""
        value = function(*mapped(_example, args, Number))
        if not self.is_open or value is NotImplemented:
            return value
        given = found(args, Number)
        argument = next((number._argument for number in given if number._argument), "")
        operands = [self._slot_of(arg) for arg in args]
        slot = self.arithmetic.slot()
        self.arithmetic.steps.append((slot, function, operands, type(value)))
        number = Number(self, slot, value, argument)
        if type(value) is tuple:
            return tuple([self.apply(operator.itemgetter(i), number) for i in range(len(value))])
        if type(value) not in _KINDS:
            for each in given:
                each._read("reads")
            return value
        return number

    def _slot_of(self, value: Any) -> int:
        if type(value) is Number and value._numbers is self:
            return value._slot
        if isinstance(value, list | tuple):
            slot, items = self.arithmetic.slot(), [self._slot_of(item) for item in value]
            self.arithmetic.steps.append((slot, _as_tuple, items, tuple))
            return slot
        return self.arithmetic.slot(_example(value))

    def node(self, number: "Number", dtype: DType) -> Node:
        key = number._slot, dtype
        if key not in self._nodes:
            np.empty(1, dtype)[0] = number.example  # which refuses one that does not fit
            self._nodes[key] = self.tape.number(dtype)
            self.arithmetic.packed.append(number._slot)
            self.arithmetic.dtypes.append(dtype)
        return load(self._nodes[key])


def _example(value: Any) -> Any:
    return value.example if type(value) is Number else value


def _as_tuple(*items: Any) -> tuple[Any, ...]:
    return items


class Number(Varying):
    """Stands for a Python or NumPy number. Once its recording is over, it acts as that number."""

    __slots__ = ("_argument", "_numbers", "_slot", "example")

    def __init__(self, numbers: Numbers, slot: int, example: Any, argument: str) -> None:
        self._numbers, self._slot, self.example = numbers, slot, example
        self._argument = argument  # the name of one that it is computed from, if any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.example)

    def node(self, dtype: Any = None) -> Node:
        dtype = checked(np.result_type(self.example) if dtype is None else dtype)
        if self._numbers.is_open:
            return self._numbers.node(self, dtype)
        return Array._placed(np.array(self.example, dtype), current().target())._read()  # type: ignore[no-any-return]

    def _read(self, verb: str) -> Any:
        """The value itself. The recording then holds only for that value, or is refused."""
        if self._numbers.is_open:
            if self._argument:
                refuse(f"{verb} the scalar argument {self._argument}", _BIND_IT)
            self._numbers.arithmetic.assumed.append((self._slot, self.example))
        return self.example

    def __bool__(self) -> bool:
        truth = self._numbers.apply(bool, self)
        return bool(truth._read("branches on") if type(truth) is Number else truth)

    def __index__(self) -> int:
        operator.index(self.example)  # a float has none
        return operator.index(self._read("takes a shape, an index or a count from"))

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.example, name)
        if name in ("dtype", "shape", "ndim", "size", "itemsize", "nbytes"):
            return member
        if name.startswith("__"):  # such as NumPy's ways to the value's memory
            raise AttributeError(name)
        if not callable(member):
            return self._numbers.apply(getattr, self, name)
        return lambda *args, **named: self._numbers.apply(
            lambda value, *rest: getattr(value, name)(*rest, **named), self, *args
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._read("hands NumPy"), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs and all(map(_is_number, inputs)):
            return self._numbers.apply(ufunc, *inputs)
        ours = BY_UFUNC.get(ufunc) or counterpart(ufunc)
        return (ours if method == "__call__" else getattr(ours, method))(*inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _QUERIES:
            return function(*mapped(_example, args, Number), **kwargs)
        calling = self._numbers.calling
        if function in calling:  # fuse's own form has come back to NumPy's
            args, kwargs = mapped(lambda each: each._read("hands NumPy"), (args, kwargs), Number)
            return function(*args, **kwargs)
        calling.append(function)
        try:
            return counterpart(function)(*args, **kwargs)
        finally:
            calling.pop()

    def __copy__(self) -> "Number":
        return self

    def __deepcopy__(self, memo: Any) -> "Number":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.example), (self._read("pickles"),)


def _is_number(value: Any) -> bool:
    # NumPy hands over a scalar on the left of an operator as a 0-d array.
    is_scalar = type(value) is np.ndarray and not value.shape
    return type(value) is Number or type(value) in _KINDS or is_scalar


def _computed(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Number, *others: Any) -> Any:
        args = (*others, self) if reflected else (self, *others)
        if all([type(other) is Number or is_plain(other) for other in others]):
            return self._numbers.apply(function, *args)
        if isinstance(others[0], Array | np.ndarray):
            return NotImplemented
        return function(*[arg._read("reads") if arg is self else arg for arg in args])

    return method


def _concrete(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: function(self._read("reads the value of"), *args)


_BINARY = "add sub mul truediv floordiv mod pow lshift rshift and or xor divmod"
for _name in _BINARY.split():
    _function = divmod if _name == "divmod" else getattr(operator, f"__{_name}__")
    setattr(Number, f"__{_name}__", _computed(_function))
    setattr(Number, f"__r{_name}__", _computed(_function, reflected=True))
for _name in ["lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"]:
    setattr(Number, f"__{_name}__", _computed(getattr(operator, _name)))
for _function in (round, math.floor, math.ceil, math.trunc):
    setattr(Number, f"__{_function.__name__}__", _computed(_function))
for _function in (int, float, complex, hash, repr, str, format):
    setattr(Number, f"__{_function.__name__}__", _concrete(_function))
