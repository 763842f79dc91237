"""`fused`: fusion for people who keep their own arrays."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from operator import is_
from typing import Any, ParamSpec

import numpy as np

from fuse.base.nesting import found, mapped
from fuse.base.settings import current, options
from fuse.engine.writes import detach
from fuse.frontend.arrays import Array
from fuse.frontend.exchange import exposed, is_shareable, shared
from fuse.frontend.fallback import can_hold
from fuse.functions.creation import asarray
from fuse.ir.graph import LOCK, Node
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
        return _run(function, args, kwargs)

    return call


def _run(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    loan = _Loan()
    args, kwargs = mapped(loan.lend, (args, kwargs), _Foreign, loan.containers)
    if not loan.arrays:
        return function(*args, **kwargs)
    device = loan.arrays[0].device
    try:
        with nullcontext() if current().device == device else options(device=device):
            result = function(*args, **kwargs)
        return loan.settle(result)
    finally:
        loan.end()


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
    """The arguments of one call, as fuse arrays."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.lent: dict[int, Array] = {}  # by the id of the argument
        self.originals: dict[int, Any] = {}  # by the id of what stands for it
        self.containers: list[tuple[Any, Any]] = []
        self.copied: list[tuple[Any, Array, Node | None]] = []

    def lend(self, value: Any) -> Any:
        if id(value) in self.lent:
            return self.lent[id(value)]
        if hasattr(value, "__dask_graph__"):
            raise TypeError("a fused function takes one chunk: use x.map_blocks(function)")
        if not isinstance(value, np.ndarray):
            array = shared(value)
            array = asarray(array, device=array.device)
        elif type(value) not in (np.ndarray, np.memmap) or not can_hold(np.asarray(value)):
            return value
        else:
            try:
                array = asarray(value, device="cpu", copy=False)
            except ValueError:  # unaligned or byte-swapped
                array = asarray(value, device="cpu")
                self.copied.append((value, array, array._linked().base._node))
        self.arrays.append(array)
        self.lent[id(value)], self.originals[id(array)] = array, value
        return array

    def settle(self, result: Any) -> Any:
        """The result as the caller's kind of array, and likewise what was put in a container."""
        made = found((result, [copy for _, copy in self.containers]), Array)
        evaluate([array for array in made if id(array) not in self.originals])
        for original, copy in self.containers:
            self.originals[id(copy)] = original
            if isinstance(copy, list):
                items = [self._returned(item) for item in copy]
                if not _same(items, original):
                    original[:] = items
            else:
                items = [self._returned(item) for item in copy.values()]
                if not _same([*copy, *items], [*original, *original.values()]):
                    original.clear()
                    original.update(zip(copy, items))
        return self._returned(result)

    def _returned(self, value: Any) -> Any:
        if id(value) in self.originals:
            return self.originals[id(value)]
        return mapped(self._export, value, Array)

    def _export(self, array: Array) -> Any:
        if id(array) in self.originals:
            return self.originals[id(array)]
        first = self.originals[id(self.arrays[0])]
        if not isinstance(first, np.ndarray):
            convert = _importer(first)
            backwards = any(stride < 0 for stride in array.strides)  # PyTorch aborts on these
            return convert(array.copy() if backwards else array) if convert else array
        if array._is_value or array.device != "cpu":
            return array._value()
        return exposed(array)

    def end(self) -> None:
        """From here on the caller may write to its arrays, and must find fuse's writes in them."""
        for original, array, node in self.copied:
            if array._linked().base._node is not node:
                original[...] = array
        with LOCK:
            homes = [array._source() for array in self.arrays]
            buffers = {home.buffer for home in homes if type(home) is not Node}
            if buffers:
                readers = next(iter(buffers)).live_readers()
                detach([node for node in readers if node.data.buffer in buffers])
        for device in {array._device for array in self.arrays}:
            device.synchronize()


def _same(items: list[Any], others: Any) -> bool:
    return len(items) == len(others) and all(map(is_, items, others))


def _importer(example: Any) -> Any:
    """The `from_dlpack` of `example`'s library, if it has one."""
    if hasattr(example, "__array_namespace__"):
        return example.__array_namespace__().from_dlpack
    packages = (sys.modules[kind.__module__.partition(".")[0]] for kind in type(example).__mro__)
    return next((p.from_dlpack for p in packages if hasattr(p, "from_dlpack")), None)
