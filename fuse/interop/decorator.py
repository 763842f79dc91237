"""`fused`: fusion for people who keep their own arrays."""

import ctypes
import sys
from array import array as array_type
from collections.abc import Callable, Generator
from contextlib import nullcontext
from functools import wraps
from inspect import isgenerator
from mmap import mmap
from threading import get_ident
from typing import Any, ParamSpec

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fuse.base.nesting import Leaf, found, mapped_items
from fuse.base.settings import current, options
from fuse.frontend.arrays import Array, can_hold
from fuse.frontend.exchange import described, exposed, imported, is_shareable, order_before
from fuse.interop.aliases import Reach
from fuse.ir.graph import LOCK
from fuse.recording.evaluation import evaluate

P = ParamSpec("P")


def fused(function: Callable[P, Any]) -> Callable[P, Any]:
    """Run `function` on fuse arrays that share the memory of its NumPy, CuPy or PyTorch arguments.

    The arrays that it returns are computed together, and come back as the kind of the first array
    argument. Nothing is traced: `function` runs on every call.
    """

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Any:
        # One call, since Dask pickles this closure with every global that it names.
        return run_fused(function, args, kwargs)

    return call


def run_fused(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    loan = _Loan(function, (*args, *kwargs.values()))
    if loan.first is None:
        return function(*args, **kwargs)
    try:
        args, kwargs = [*map(loan.lent, args)], {k: loan.lent(v) for k, v in kwargs.items()}
        device = loan.device.name
        with nullcontext() if current().device == device else options(device=device):
            result = function(*args, **kwargs)
        evaluate(found((result, loan.containers), Array))
    finally:
        loan.end()
    return _exporting(result, loan) if isgenerator(result) else loan.returned(result)


run_fused.__module__ = "fuse.pickling"


def _exporting(generator: Generator[Any, Any, Any], loan: "_Loan") -> Generator[Any, Any, Any]:
    """`yield from generator`, with its arrays as the caller's kind."""
    resume, sent = generator.send, None
    while True:
        try:
            item = resume(sent)
        except StopIteration as stop:
            return loan.returned(stop.value)
        try:
            resume, sent = generator.send, (yield loan.returned(item))
        except BaseException as error:
            resume, sent = generator.throw, error


class _ForeignType(type):
    def __subclasscheck__(cls, kind: type) -> bool:
        offers = hasattr(kind, "__dlpack_device__") or hasattr(kind, "__dask_graph__")
        return (offers or hasattr(kind, "__cuda_array_interface__")) and kind is not Array

    def __instancecheck__(cls, value: Any) -> bool:
        if type(value) is Array or isinstance(value, type):
            return False
        return issubclass(type(value), cls) or is_shareable(value)


class _Foreign(metaclass=_ForeignType):
    """Any other library's array."""


# By the id of each array that stands for an argument now: its thread, and that argument.
_standing_in: dict[int, tuple[int, Any]] = {}


class _Loan:
    """The arguments of one call, as fuse arrays.

    Shared memory is copied each time that it is read. For the length of the call, the memory of a
    large argument that nothing else can write to is *lent*, and so is read where it is.

    The function gets the caller's own lists and dicts, since a copy would miss what is done to them
    under another name. The arrays in them are swapped for the length of the call.
    """

    def __init__(self, function: Callable[..., Any], values: tuple[Any, ...]) -> None:
        self.containers: list[Any] = []
        self.swapped: list[Any] = []  # kept, so that their ids stay theirs
        self.given = {id(value): value for value in found(values, _Foreign)}
        self.own = {id(array): array for array in found(values, Array)}  # fuse's to begin with
        # By the id of the argument.
        self.arrays = {k: a for k, v in self.given.items() if (a := _shared(v)) is not None}
        large = [k for k, array in self.arrays.items() if array.size >= max(current().at_once, 1)]
        if large:
            self._lend(large, function, values)
        # By the id of what stands for it.
        self.originals = {id(array): self.given[key] for key, array in self.arrays.items()}
        _standing_in.update({key: (get_ident(), value) for key, value in self.originals.items()})

        # Results are of the first argument's kind, even if another thread's call has swapped that.
        firsts = [(self.given[key], array) for key, array in self.arrays.items()]
        for array in () if firsts else self.own.values():
            thread, original = _standing_in.get(id(array), (get_ident(), None))
            firsts += [] if thread == get_ident() else [(original, array)]
        self.first = firsts[0][0] if firsts else None
        self.device: Any = firsts[0][1]._device if firsts else None

    def _lend(self, keys: list[int], function: Any, values: tuple[Any, ...]) -> None:
        others = [value for value in found(values, Leaf) if id(value) not in self.arrays]
        reach = Reach([*others, function], _has_memory)
        for key in keys if reach.complete else ():
            array = self.arrays[key]
            memory = _memory(array)
            low, high = byte_bounds(memory)
            rivals = [*reach.arrays, *[a for k, a in self.arrays.items() if k != key]]
            addressed = any([low <= number < high for number in reach.numbers])
            if not (addressed or any([_overlap(memory, rival) for rival in rivals])):
                self.arrays[key] = Array._sharing(memory, array._device, lent=True)

    def lent(self, value: Any) -> Any:
        """An argument as the function gets it."""
        if id(value) in self.arrays:
            return self.arrays[id(value)]
        if not isinstance(value, list | dict | tuple) or not found(value, _Foreign):
            return value
        if isinstance(value, tuple):
            swapped = mapped_items(self.lent, value)
            self.originals[id(swapped)] = value
            self.swapped.append(swapped)
            return swapped
        self.containers.append(value)
        _swap_items(value, self.lent)
        return value

    def end(self) -> None:
        """From here on the caller may write to its arrays, and must find fuse's writes in them."""
        with LOCK:
            for array in self.arrays.values():
                if array._cell is not None:
                    array._cell.claim().buffer.lent = False
        for container in self.containers:
            _swap_items(container, self._put_back)
        for key, array in self.arrays.items():
            del _standing_in[id(array)]
            original = self.given[key]
            if isinstance(original, np.ndarray) and array._host is not original:
                if array.shape != original.shape:
                    original.shape = array.shape
                if original.flags.writeable and not array.flags.writeable:
                    original.flags.writeable = False
        kinds = {(type(self.given[key]), a._device): key for key, a in self.arrays.items()}
        for (_, device), key in kinds.items():
            if device.name != "cpu":
                order_before(_importer(self.given[key]), self.arrays[key])

    def _put_back(self, item: Any) -> Any:
        if id(item) in self.originals:
            return self.originals[id(item)]
        if isinstance(item, list | dict):
            if found(item, Array):
                _swap_items(item, self._put_back)
            return item
        if isinstance(item, tuple):
            return mapped_items(self._put_back, item)
        is_new = (
            isinstance(item, Array) and id(item) not in self.own and id(item) not in _standing_in
        )
        return self.returned(item) if is_new else item

    def returned(self, value: Any) -> Any:
        """A result as the caller's kind of array."""
        if id(value) in self.originals:
            return self.originals[id(value)]
        if isinstance(value, Array):
            return self._export(value)
        if (
            isinstance(value, np.generic)
            and can_hold(value)
            and not isinstance(self.first, np.ndarray)
        ):
            return self._export(Array._placed(np.array(value), self.device))
        if any([value is container for container in self.containers]):
            return value
        nested = isinstance(value, list | dict | tuple) and found(value, (Array, np.generic))
        return mapped_items(self.returned, value) if nested else value

    def _export(self, array: Array) -> Any:
        if array._is_traced:  # another library's array would lose the gradient
            return array
        if not isinstance(self.first, np.ndarray):
            convert = _importer(self.first)
            backwards = any(stride < 0 for stride in array.strides)  # PyTorch aborts on these
            return convert(array.copy() if backwards else array) if convert else array
        return array._value() if array._is_value or array.device != "cpu" else exposed(array)


def _swap_items(container: Any, swap: Callable[[Any], Any]) -> None:
    for place, item in list(
        container.items() if isinstance(container, dict) else enumerate(container)
    ):
        if (new := swap(item)) is not item:
            container[place] = new


def _shared(value: Any) -> Array | None:
    """An array in the memory of `value`; None for what is passed as it is."""
    if hasattr(value, "__dask_graph__"):
        raise TypeError("a fused function takes one chunk: use x.map_blocks(function)")
    if not isinstance(value, np.ndarray):
        array = imported(value)
    elif type(value) in (np.ndarray, np.memmap) and can_hold(host := np.asarray(value)):
        array = Array._wrapping(host)
    else:
        return None
    return array if isinstance(array, Array) else None


def _has_memory(value: Any) -> bool:
    kind = type(value)
    return issubclass(kind, (np.ndarray, ctypes.Array, mmap, bytearray, array_type)) or hasattr(
        kind, "__dlpack_device__"
    )


def _memory(array: Array) -> Any:
    """A NumPy array at the address of `array`, which must not be read; None if it is private."""
    cell = array._cell
    if cell is None:
        return array._host
    return described(array, cell.stored.pointer, array) if cell.stored and cell.is_fixed() else None


def _overlap(memory: Any, other: Any) -> bool:
    """Whether they may share an element."""
    try:
        if not isinstance(other, Array | np.ndarray):
            other = imported(other) if is_shareable(other) else np.asarray(memoryview(other))
        theirs = _memory(other) if isinstance(other, Array) else other
        return theirs is not None and np.shares_memory(memory, theirs, max_work=1000)  # type: ignore[arg-type]
    except (BufferError, RuntimeError, TypeError, ValueError):  # it is too hard to tell
        return True


def _importer(example: Any) -> Any:
    """The `from_dlpack` of `example`'s library, if it has one."""
    if hasattr(example, "__array_namespace__"):
        return example.__array_namespace__().from_dlpack
    packages = (sys.modules[kind.__module__.partition(".")[0]] for kind in type(example).__mro__)
    return next((p.from_dlpack for p in packages if hasattr(p, "from_dlpack")), None)
