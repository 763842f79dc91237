"""A fallback on a GPU, run by CuPy: on fuse's stream, and in fuse's memory.

`cupy_forms` says what CuPy is asked for. NumPy still decides types and errors: it first runs the
call on small stand-ins, and runs it in full if CuPy raises.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from fuse.base.counters import counters
from fuse.base.elements import NARROW, Host
from fuse.base.nesting import found, mapped, mapped_items
from fuse.base.orders import miniature, order_of
from fuse.engine.runtime import bound_memory, compute, stored_copy
from fuse.frontend.arrays import Array
from fuse.frontend.cupy_forms import FORMS, Form
from fuse.frontend.exchange import lent, taken_over
from fuse.ir.graph import LOCK, Node, load
from fuse.recording import recorder

_ON_HOST = "To keep them there, write this step with functions that have kernels"
_INSTALL = {
    "cuda": 'pip install ".[cupy]", or ".[cupy12]" with CUDA 12',
    "rocm": 'pip install ".[cupy-rocm]"',
}
_SHORT = 4  # the longest transform that a stand-in gets


class Declined(Exception):
    """NumPy must answer. The message says why, and what would keep the call on the GPU."""


def run(function: Callable[..., Any], args: Any, kwargs: Any, device: Any) -> Any:
    """`function(*args, **kwargs)`, where the arrays are on `device`."""
    form = next((form for known, form in FORMS.items() if known is function), None)
    if form is None:
        raise Declined(_ON_HOST)
    try:
        cupy = import_module("cupy")
    except ImportError:
        cure = _INSTALL[device.name.partition(":")[0]]
        raise Declined(f"CuPy would keep them there. From the clone of fuse, run: {cure}") from None
    try:
        return _in_cupy(cupy, form, function, args, kwargs, device)
    except Exception as error:  # NumPy has the answer, or its own error
        raise Declined(f"CuPy could not take this call ({error}). {_ON_HOST}") from None


def _in_cupy(cupy: Any, form: Form, function: Any, args: Any, kwargs: Any, device: Any) -> Any:
    bound = inspect.signature(form.function).bind(cupy, *args, **kwargs)
    if any(bound.arguments.get(name) is not None for name in ("out", "order")):
        raise NotImplementedError("it takes no `out` or `order`")
    given = bound.args[1 : 1 + form.arrays]
    data = [each if found(each, Array) else Array._placed(np.array(each), device) for each in given]
    arrays = found(data, Array)
    if any(array.dtype in NARROW or not array.size for array in arrays):
        raise NotImplementedError("DLPack does not carry such an array")
    rest, named = mapped(np.asarray, (bound.args[1 + form.arrays :], bound.kwargs), Array)
    example = _rehearsed(form, function, data, rest, named)

    with LOCK:  # so that no other thread writes to the arrays meanwhile
        nodes = {id(array): array._read() for array in arrays}
        recorder.device_of(list(nodes.values()))
        compute(list(nodes.values()))
        with _on_stream(cupy, device):
            theirs = mapped(lambda a: cupy.from_dlpack(lent(nodes[id(a)].data)), data, Array)
            try:
                result = form.function(cupy, *theirs, *rest, **named)
            except MemoryError:
                device.release_memory()
                result = form.function(cupy, *theirs, *rest, **named)
            counters.waits += form.waits
            parts = result if isinstance(example, tuple) else [result]
            results = iter([_adopted(part, list(nodes.values())) for part in parts])
    bound_memory()
    if example is None:  # a method that works in place
        return arrays[0]._write(next(results))
    if isinstance(example, tuple):
        return mapped_items(lambda each: _like(each, next(results)), example)
    return _like(example, next(results))


def _rehearsed(form: Form, function: Any, data: list[Any], rest: Any, named: Any) -> Any:
    """NumPy's result on stand-ins, for its types and memory order."""
    bound = inspect.signature(form.function).bind(
        None, *mapped(_stand_in, data, Array), *rest, **named
    )
    sizes = bound.arguments
    for name in sizes.keys() & {"n", "s"}:
        sizes[name] = (
            sizes[name] if sizes[name] is None else np.minimum(sizes[name], _SHORT).tolist()
        )
    if "kth" in sizes:
        sizes["kth"] = np.zeros_like(sizes["kth"])
    with np.errstate(all="ignore"):
        return function(*bound.args[1:], **bound.kwargs)


def _stand_in(array: Array) -> Host:
    """Identity matrices, which every factorisation takes."""
    small: Host = np.ones_like(miniature(array.shape, array.strides, array.dtype))
    if small.ndim > 1:
        small[...] = np.eye(*small.shape[-2:])
    return small


@contextmanager
def _on_stream(cupy: Any, device: Any) -> Iterator[None]:
    index, handle = device.driver.index, device.stream
    with cupy.cuda.Device(index):
        if hasattr(cupy.cuda.Stream, "from_external"):
            stream = cupy.cuda.Stream.from_external(
                SimpleNamespace(__cuda_stream__=lambda: (0, handle))
            )
        else:  # before CuPy 14
            stream = cupy.cuda.ExternalStream(handle, index)
        with stream:
            yield


def _adopted(result: Any, inputs: list[Node]) -> Node:
    """One of CuPy's results, in its own memory unless that is an input's."""
    stored = taken_over(result)
    for node in inputs:
        buffer = node.data.buffer
        if 0 <= stored.pointer - buffer.pointer < buffer.nbytes:
            stored = stored_copy(load(stored))
    for node in inputs:
        stored.buffer.add_flags(node.data.buffer.flags)
    return load(stored)


def _like(example: Any, node: Node) -> Array:
    host = np.asarray(example)
    node = recorder.cast(node, host.dtype)
    if not node.shape and not isinstance(example, np.ndarray):
        return Array._new(node)
    return Array._array(node, order_of(host.shape, host.strides))
