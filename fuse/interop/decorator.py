"""`fused`: fusion for people who keep their own arrays."""

import ctypes
import sys
from array import array as array_type
from collections.abc import Callable, Generator
from contextlib import nullcontext
from copy import copy as shallow_copy
from functools import wraps
from inspect import isgenerator
from mmap import mmap
from typing import Any, ParamSpec

import numpy as np

from fuse.base.nesting import Leaf, found, mapped_items
from fuse.base.settings import current, options
from fuse.frontend.arrays import Array, can_hold
from fuse.frontend.exchange import described, exposed, imported, is_shareable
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
    if not loan.arrays:
        return function(*args, **kwargs)
    args, kwargs = [*map(loan.lent, args)], {k: loan.lent(v) for k, v in kwargs.items()}
    device = loan.first_array.device
    try:
        with nullcontext() if current().device == device else options(device=device):
            result = function(*args, **kwargs)
        evaluate(found((result, [copy for _, _, copy in loan.containers]), Array))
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


class _Loan:
    """The arguments of one call, as fuse arrays.

    Shared memory is copied each time that it is read. For the length of the call, the memory of a
    large argument that nothing else can write to is *lent*, and so is read where it is.
    """

    def __init__(self, function: Callable[..., Any], values: tuple[Any, ...]) -> None:
        self.originals: dict[int, Any] = {}  # by the id of what stands for it
        self.containers: list[tuple[Any, Any, Any]] = []  # original, first contents, copy
        self.copies: dict[int, Any] = {}
        given = {id(value): value for value in found(values, _Foreign)}
        # By the id of the argument.
        self.arrays = {k: a for k, v in given.items() if (a := _shared(v)) is not None}
        if not self.arrays:
            return
        first, self.first_array = next(iter(self.arrays.items()))
        self.first = given[first]
        large = [k for k, array in self.arrays.items() if array.size >= max(current().at_once, 1)]
        nested = any([isinstance(value, list | dict | tuple) for value in values])
        self.reach: Reach | None = None
        if large or nested:
            others = [value for value in found(values, Leaf) if id(value) not in self.arrays]
            self.reach = Reach([*others, function], _has_memory)
            for key in large if self.reach.complete else ():
                rivals = [*self.reach.arrays, *[a for k, a in self.arrays.items() if k != key]]
                self._lend(key, rivals)
        self.originals = {id(array): given[key] for key, array in self.arrays.items()}

    def _lend(self, key: int, rivals: list[Any]) -> None:
        array = self.arrays[key]
        memory = _memory(array)
        if not any([_overlap(memory, rival) for rival in rivals]):
            self.arrays[key] = Array._sharing(memory, array._device, lent=True)

    def lent(self, value: Any) -> Any:
        """An argument as the function gets it."""
        if id(value) in self.arrays:
            return self.arrays[id(value)]
        if not isinstance(value, list | dict | tuple) or not found(value, _Foreign):
            return value
        assert self.reach is not None
        if id(value) in self.copies:
            return self.copies[id(value)]
        # A copy would not see what is done to the container under its other name.
        if not isinstance(value, tuple) and (
            id(value) in self.reach.ids or not self.reach.complete
        ):
            self._take_back(value)
            return value
        if isinstance(value, tuple):
            return mapped_items(self.lent, value)
        copy = self.copies[id(value)] = shallow_copy(value)
        self.originals[id(copy)] = value
        for place in value if isinstance(value, dict) else range(len(value)):
            copy[place] = self.lent(value[place])
        self.containers.append((value, shallow_copy(copy), copy))
        return copy

    def _take_back(self, container: Any) -> None:
        """The function gets these arrays as they are, so it may write to them unseen."""
        for value in found(container, _Foreign):
            if (array := self.arrays.get(id(value))) is not None and array._cell is not None:
                array._cell.home().buffer.lent = False

    def end(self) -> None:
        """From here on the caller may write to its arrays, and must find fuse's writes in them."""
        with LOCK:
            for array in self.arrays.values():
                if array._cell is not None:
                    array._cell.claim().buffer.lent = False
        for original, before, after in self.containers:
            self._write_back(original, before, after)
        for device in {array._device for array in self.arrays.values()}:
            device.synchronize()

    def _write_back(self, original: Any, before: Any, after: Any) -> None:
        """Only what the function changed, as other threads may have changed the rest."""
        if isinstance(original, dict):
            for key in before.keys() - after.keys():
                original.pop(key, None)
            changed = [key for key in after if key not in before or after[key] is not before[key]]
            original.update({key: self.returned(after[key]) for key in changed})
        elif len(after) < len(before):
            original[:] = map(self.returned, after)
        else:
            for place, (old, new) in enumerate(zip(before, after)):
                if new is not old:
                    original[place] = self.returned(new)
            original.extend([self.returned(item) for item in after[len(before) :]])

    def returned(self, value: Any) -> Any:
        """A result as the caller's kind of array."""
        if id(value) in self.originals:
            return self.originals[id(value)]
        if isinstance(value, np.generic) and not isinstance(self.first, np.ndarray):
            value = (
                Array._placed(np.array(value), self.first_array._device)
                if can_hold(value)
                else value
            )
        if isinstance(value, Array):
            return self._export(value)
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
        return theirs is not None and np.shares_memory(memory, theirs, max_work=1000)
    except (BufferError, RuntimeError, TypeError, ValueError):  # it is too hard to tell
        return True


def _importer(example: Any) -> Any:
    """The `from_dlpack` of `example`'s library, if it has one."""
    if hasattr(example, "__array_namespace__"):
        return example.__array_namespace__().from_dlpack
    packages = (sys.modules[kind.__module__.partition(".")[0]] for kind in type(example).__mro__)
    return next((p.from_dlpack for p in packages if hasattr(p, "from_dlpack")), None)
