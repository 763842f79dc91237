"""The one route through NumPy, for functions that have no kernel.

NumPy sees read-only snapshots, which cost nothing on the CPU, and writable copies of the arrays
that it writes to. Those are written back afterwards.
"""

import re
import warnings
from collections.abc import Callable
from math import prod
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import numpy as np

import fuse
from fuse.base.backend import Device
from fuse.base.counters import counters
from fuse.base.elements import NARROW, Host, checked, supported
from fuse.base.layout import View, compose, permute
from fuse.base.nesting import found, mapped
from fuse.base.primitives import COPY, OPAQUE
from fuse.base.settings import current
from fuse.engine.bounds import user_line
from fuse.ir.graph import HISTORIES, LOCK, Node, load, remember
from fuse.ir.storage import adopt, upload
from fuse.recording.evaluation import evaluate
from fuse.recording.handle import Handle

# Each is called with the name and the seconds of every call, without the kernels of its inputs.
watchers: list[Callable[[str, float], None]] = []

# These write to their first argument. Other writers, `out=` aside, are found by their complaint.
_WRITERS = {"at", "shuffle", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"}
# These write to no argument, yet copy any that is read-only.
_COPIERS: set[Any] = {np.bincount, np.convolve, np.correlate, np.interp}
_COPIERS |= {function._implementation for function in _COPIERS}
_COMPLAINT = re.compile("read-only|writ.?able|output array is not acceptable")
_warned = False

# `compositions` records the usual calls of these, from this many elements or `min_kernel_size`.
COMPOSED = {
    *("convolve", "correlate", "cross", "digitize", "gradient", "histogram", "interp", "isin"),
    *("kron", "polyval", "rot90", "searchsorted", "select", "trapezoid"),
}
COMPOSED_SIZE = 1 << 14


def fallback(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of NumPy arrays on fuse arrays, which may be nested in lists and so on.

    Arrays and scalars come back as fuse arrays, on the arguments' device. What fuse cannot hold,
    such as text or masked arrays, stays NumPy's.
    """
    name = getattr(function, "__name__", type(function).__name__)
    if name in COMPOSED and (composed := _composed(function, name, args, kwargs)) is not None:
        return composed
    owner = getattr(function, "__self__", None)
    title = f"{owner.__name__}.{name}" if isinstance(owner, np.ufunc) else name
    call = _Call(title, args, kwargs)
    counters.fallbacks += 1
    start = perf_counter()
    try:
        result = call.run(function, name in _WRITERS)
    except (ValueError, TypeError) as error:
        if not (call.arrays and _COMPLAINT.search(str(error))):
            raise
        result = call.run_writable(function)
    result = call.finish(result)
    if call.arrays and call.uploaded:
        _warn_of_round_trips(title)
    for watcher in watchers:
        watcher(title, perf_counter() - start)
    return result


def _composed(function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    theirs = getattr(np, name)
    if HISTORIES or function not in (theirs, theirs._implementation):
        return None
    arrays = found((*args, *kwargs.values()), (Handle, np.ndarray))
    largest = max((prod(array.shape) for array in arrays if isinstance(array, Handle)), default=0)
    plain = all(isinstance(array, Handle) or can_hold(array) for array in arrays)
    if not plain or largest < max(COMPOSED_SIZE, current().min_kernel_size):
        return None
    from fuse.functions import compositions

    try:
        return getattr(compositions, name)(*args, **kwargs)
    except (TypeError, ValueError, OverflowError):  # NumPy has the answer, or its own error
        return None


def _warn_of_round_trips(name: str) -> None:
    global _warned
    if not _warned:
        _warned = True
        file, _, line = user_line().rpartition(":")
        message = (
            f"{name} has no kernel, so its arrays went from the GPU to NumPy and back. This is "
            "reported once; fuse.stats().fallbacks counts every such call"
        )
        warnings.warn_explicit(message, RuntimeWarning, file, int(line))


def unprotected(snapshot: Host) -> Host:
    """A snapshot's memory as a writable array, for a function that is known only to read it."""
    if snapshot.dtype in NARROW:  # the interface cannot describe it
        return snapshot
    interface = snapshot.__array_interface__
    interface["data"] = interface["data"][0], False
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=snapshot))


def can_hold(value: Any) -> bool:
    """Whether `value` is a plain NumPy array or scalar of a type that kernels support."""
    if type(value) is not np.ndarray and not isinstance(value, np.generic):
        return False
    return supported(value.dtype) is not None


class _Call:
    def __init__(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.name, self.args, self.kwargs = name, args, kwargs
        given = found((*args, *kwargs.values()), (Handle, np.ndarray))
        self.arrays: list[Any] = [item for item in given if isinstance(item, Handle)]
        # Memory that a result must not take over.
        self.hosts: list[Host] = [item for item in given if not isinstance(item, Handle)]
        self.snapshots: list[tuple[Any, Host]] = []
        self.copies: list[tuple[Any, Host]] = []
        self.written: list[tuple[Any, Host]] = []
        self.lent: list[tuple[Any, Host]] = []
        self.uploaded = False
        self.inputs = tuple(array._read() for array in self.arrays) if HISTORIES else ()
        pending = [array for array in self.arrays if _is_pending(array) and array.shape]
        if len(pending) > 1:  # together, so that they share kernels
            evaluate(pending)

    def _snapshot(self, array: Any) -> Any:
        host = array._value()
        if type(host) is np.ndarray:
            host.flags.writeable = False
            self.snapshots.append((array, host))
        return host

    def _unprotected(self, array: Any) -> Any:
        host = self._snapshot(array)
        return unprotected(host) if type(host) is np.ndarray else host

    def _writable(self, array: Any) -> Any:
        """The memory of an array that is sure to be written, if NumPy can have it; else a copy."""
        link = array._linked()
        plain = link.writeable and not link.lenses and array.ndim and array.size
        if not plain or array.device != "cpu" or HISTORIES:
            return self._copy(array)
        with LOCK:
            stored = array._claim()
        stored.buffer.raise_faults()
        self.lent.append((array, stored.host))
        return stored.host

    def _copy(self, array: Any) -> Any:
        host = array._value()
        if type(host) is np.ndarray:
            host = np.array(host, order="C")
            self.copies.append((array, host))
        return host

    def run(self, function: Callable[..., Any], writes_first: bool) -> Any:
        args, kwargs = self.args, self.kwargs
        if not self.arrays:
            return function(*args, **kwargs)
        if any(function is copier for copier in _COPIERS):
            args, kwargs = mapped(self._unprotected, (args, kwargs), Handle)
        elif writes_first and args:
            args = (mapped(self._writable, args[0], Handle), *args[1:])
        if "out" in kwargs:
            kwargs = kwargs | {"out": mapped(self._writable, kwargs["out"], Handle)}
        args, kwargs = mapped(self._snapshot, args, Handle), mapped(self._snapshot, kwargs, Handle)
        self.written = self.copies
        return function(*args, **kwargs)

    def run_writable(self, function: Callable[..., Any]) -> Any:
        """Run on copies of everything, and see what changes."""
        self.snapshots, self.copies = [], []
        args, kwargs = mapped(self._copy, (self.args, self.kwargs), Handle)
        result = function(*args, **kwargs)
        self.written = [(a, new) for a, new in self.copies if a._value().tobytes() != new.tobytes()]
        return result

    def finish(self, result: Any) -> Any:
        self.hosts += [host for _, host in self.copies + self.lent]
        result = mapped(self._result, result, (np.ndarray, np.generic))
        self.snapshots.clear()  # a write to an array with a snapshot would copy all of it
        for array, host in self.written:
            array._write(self._node(host, array._device))
        return result

    def _result(self, host: Any) -> Any:
        for array, given in self.snapshots + self.copies + self.lent:
            if host is given:
                return array
        if any(host is given for given in self.hosts):
            return host
        views = self.snapshots if host.base is not None else ()
        source = next((pair for pair in views if np.may_share_memory(host, pair[1])), None)
        if not can_hold(host):
            return host.copy() if source else host
        if source and (view := _as_view(host, *source)) is not None:
            return view
        device = self.arrays[0]._device if self.arrays else current().target()
        if isinstance(host, np.generic):
            return fuse.Array._new(self._node(host, device))
        if not (host.ndim and _is_fresh(host, self.hosts)):
            return fuse.Array._array(self._node(host, device, fresh=False))
        self.hosts.append(host)
        if host.flags.c_contiguous:
            return fuse.Array._array(self._node(host, device))
        # The axes in the order of memory, so that a transposed result needs no copy either.
        order = np.argsort(host.strides)[::-1].tolist()
        array = fuse.Array._array(self._node(host.transpose(order), device))
        return array._view(permute(array._layout(), np.argsort(order).tolist()))

    def _node(self, host: Any, device: Device, fresh: bool = True) -> Node:
        """Memory that is `fresh`, so that nothing else uses it, is taken over if kernels can."""
        self.uploaded |= device.name != "cpu"
        dtype = checked(host.dtype)
        if not (host.ndim or self.inputs):
            return Node(COPY, (host[()],), (), dtype, device)
        fit = host.flags.c_contiguous and host.flags.aligned and host.dtype.isnative
        if fresh and fit and device.name == "cpu" and host.size and host.ndim:
            node = load(adopt(device, host.view(dtype)))
        else:
            node = load(upload(device, np.asarray(host), dtype))
        if self.inputs:  # so that a gradient is refused, not lost
            remember(node, OPAQUE, self.inputs, self.name)
        return node


def _is_pending(array: Handle) -> bool:
    source = array._source()
    return type(source) is Node and bool(source.args)


def _is_fresh(host: Host, others: list[Host]) -> bool:
    root = host if host.base is None else host.base
    if type(root) is not np.ndarray or any(root is other or root is other.base for other in others):
        return False
    return root.flags.owndata and host.nbytes <= root.nbytes and host.flags.writeable


def _as_view(host: Host, array: Any, snapshot: Host) -> Any:
    """A view of a snapshot as that view of its array, so that writes go through; or None."""
    size = host.itemsize
    distance = host.__array_interface__["data"][0] - snapshot.__array_interface__["data"][0]
    if host.dtype != snapshot.dtype or any(step % size for step in (distance, *host.strides)):
        return None
    view = View(host.shape, tuple(step // size for step in host.strides), distance // size)
    layout = array._layout()
    if snapshot.strides == tuple(step * size for step in layout.strides):
        return array._view(view._replace(offset=layout.offset + view.offset))
    composed = compose(view, layout) if snapshot.flags.c_contiguous else None
    return composed and array._view(composed)
