"""The one route through NumPy, for a call that fuse does not record.

On the CPU NumPy gets the arrays' own memory, so whatever it writes, keeps or returns a view of
behaves as it would without fuse. On a GPU, CuPy answers if it can (`vendor`). Otherwise NumPy gets
copies, and those that change are written back.
"""

import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from fuse.base.callers import user_line
from fuse.base.counters import counters
from fuse.base.elements import Host
from fuse.base.errors import GradientError
from fuse.base.layout import compose
from fuse.base.nesting import Leaf, found, mapped
from fuse.base.primitives import OPAQUE
from fuse.base.settings import current
from fuse.frontend.arrays import Array, can_hold
from fuse.ir.graph import load, remember
from fuse.ir.storage import upload
from fuse.recording.at_once import INERT
from fuse.recording.evaluation import evaluate
from fuse.recording.transfer import from_host, layout_of

_warned = False


def fallback(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of NumPy arrays on fuse arrays, which may be nested in lists and so on.

    Arrays come back as fuse arrays, on the arguments' device. What fuse cannot hold, such as text
    or masked arrays, stays NumPy's.
    """
    name = getattr(function, "__name__", type(function).__name__)
    owner = getattr(function, "__self__", None)
    name = f"{owner.__name__}.{name}" if isinstance(owner, np.ufunc) else name
    if capture := current().capture:
        draws = type(owner).__module__.startswith("numpy.random")
        cure = "Use fuse.random.philox" if draws else "Call it outside the function"
        capture.refuse(f"calls {name}, which has no kernel for these arguments", cure)
    counters.fallbacks += 1
    try:
        return Call(args, kwargs, name).run(function, writes=True)
    except ValueError as error:
        if (opened := unwrapped((args, kwargs), error)) is None:
            raise
    return Call(opened[0], opened[1], name).run(function, writes=True)


def unwrapped(value: Any, error: ValueError) -> Any:
    """If NumPy refused an object whose `__array__` gives a fuse array, `value` with that array."""

    def opened(leaf: Any) -> Any:
        is_wrapper = hasattr(type(leaf), "__array__") and not isinstance(leaf, np.ndarray)
        return array if is_wrapper and type(array := leaf.__array__()) is Array else leaf

    if "__array__ method not producing an array" not in str(error):
        return None
    result = mapped(opened, value, Leaf)
    return None if result is value else result


class Call:
    """The arrays of one call, and what NumPy sees of each."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], name: str | None) -> None:
        self.args, self.kwargs, self.name = args, kwargs, name
        self.arrays: list[Array] = []
        self.hosts: list[Host] = []
        self.is_closed = True  # no other object is given, which might own or keep a result
        self._survey(args)
        self._survey(kwargs.values())
        self.seen: list[tuple[Array, Host]] = []
        self.copies: list[tuple[Array, Host, bytes]] = []
        self.traced = [array._read() for array in self.arrays if array._is_traced]
        self.shared_roots: set[int] = set()

    def _survey(self, values: Any) -> None:
        for value in values:
            if type(value) in INERT:
                continue
            if isinstance(value, Array):
                self.arrays.append(value)
            elif isinstance(value, list | tuple | dict):
                items = value.values() if isinstance(value, dict) else value
                if not INERT.issuperset(map(type, items)):
                    self._survey(items)
            elif isinstance(value, np.ndarray):
                self.hosts.append(value)
                self.is_closed &= type(value) is np.ndarray
            elif not isinstance(value, range | np.dtype):
                self.is_closed = False

    def run(self, function: Callable[..., Any], writes: bool) -> Any:
        """Unless it `writes`, `function` only reads its arguments, and keeps none."""
        if self.traced and not self.is_closed:
            raise self._loss()
        evaluate(self.arrays)  # together, so that they share kernels
        gpu = next((array._device for array in self.arrays if array.device != "cpu"), None)
        cure = "Under grad, pass it fuse.stop_gradient(x), so that CuPy may run it"
        if gpu and not self.traced:
            from fuse.frontend import vendor  # which imports much of NumPy

            try:
                return vendor.run(function, self.args, self.kwargs, gpu)
            except vendor.Declined as declined:
                cure = str(declined)
        args, kwargs = mapped(lambda a: self._lend(a, writes), (self.args, self.kwargs), Array)
        if self.traced and self.hosts:  # copies, to see whether a value would leave the graph there
            spares = {id(host): host.copy("K") for host in self.hosts}
            args, kwargs = mapped(lambda h: spares.get(id(h), h), (args, kwargs), np.ndarray)
        try:
            result = function(*args, **kwargs)
        finally:
            for array, host, before in self.copies:
                if host.tobytes() != before:
                    array._write(self._node(host, array._device))
        if self.traced and any([spares[id(h)].tobytes() != h.tobytes() for h in self.hosts]):
            raise self._loss()
        if self.name and gpu:
            _warn_of_round_trips(self.name, cure)
        return self.finish(result)

    def _lend(self, array: Array, writes: bool) -> Any:
        if array._is_value:
            return array._peek()
        for other, host in self.seen[:16]:
            if other is array:
                return host
        if array.device == "cpu" and not self.traced:
            host = array._exposed() if writes else array._peek()
        else:
            host = np.array(array._peek(), order="F" if array.flags.fnc else "C")
            host.flags.writeable = array.flags.writeable
            if writes:
                self.copies.append((array, host, host.tobytes()))
        self.seen.append((array, host))
        return host

    def finish(self, result: Any) -> Any:
        """Make fuse's arrays of those in `result`."""
        if self.traced and not all(map(_cannot_hide_a_gradient, found(result, Leaf))):
            raise self._loss()
        if isinstance(result, tuple | list | dict):
            roots = Counter([id(_root(host)) for host in found(result, np.ndarray)])
            self.shared_roots = {root for root, count in roots.items() if count > 1}
        return mapped(self._result, result, (np.ndarray, np.generic))

    def _loss(self) -> GradientError:
        return GradientError(
            f"{user_line()}: cannot differentiate through {self.name}, which takes a value out of "
            "fuse. Use fuse.stop_gradient(x) if a constant is meant"
        )

    def _result(self, host: Any) -> Any:
        for array, given in self.seen:
            if host is given:
                return array
        if not can_hold(host) or any([host is given for given in self.hosts]):
            return host
        device = self.arrays[0]._device if self.arrays else current().target()
        if isinstance(host, np.generic):
            lazy = device.name != "cpu" or self.traced
            return Array._new(self._node(np.asarray(host), device)) if lazy else host
        if host.base is not None:
            for array, given in self.seen:
                if (
                    np.may_share_memory(host, given)
                    and (view := _as_view(host, array, given)) is not None
                ):
                    return view
        if self.traced:
            return Array._array(self._node(host, device))
        if self._is_fresh(host):
            return Array._placed(host, device)
        if device.name == "cpu":
            return Array._wrapping(host)
        # A view of the caller's own memory must stay in it.
        is_view = any([np.may_share_memory(host, given) for given in self.hosts])
        return (
            host if is_view or not (self.arrays or self.is_closed) else Array._placed(host, device)
        )

    def _is_fresh(self, host: Host) -> bool:
        """Whether nothing else refers to the memory of `host`."""
        root = _root(host)
        if not (self.is_closed and root.flags.owndata and host.flags.writeable):
            return False
        others = [*self.hosts, *[given for _, given in self.seen]]
        alone = id(root) not in self.shared_roots and host.nbytes <= root.nbytes
        return alone and not any([root is _root(other) for other in others])

    def _node(self, host: Host, device: Any) -> Any:
        if not self.traced:
            return from_host(host, device)
        node = load(upload(device, host, host.dtype))
        remember(node, OPAQUE, tuple(self.traced), self.name)  # a gradient is refused, not lost
        return node


def _cannot_hide_a_gradient(value: Any) -> bool:
    return can_hold(value) or value is None or isinstance(value, int | str | np.dtype)


def _root(host: Host) -> Host:
    return host.base if isinstance(host.base, np.ndarray) else host


def _as_view(host: Host, array: Array, given: Host) -> Any:
    """A view of what NumPy was given as that view of its array, so that writes go through."""
    if array._cell is None:
        return array._part(host)
    size, link = host.itemsize, array._linked()
    distance = host.ctypes.data - given.ctypes.data
    if host.dtype != given.dtype or any([step % size for step in (distance, *host.strides)]):
        return None
    view, layout = layout_of(host, distance // size), link.view
    if given.strides == array.strides and size == link.cell.dtype.itemsize:
        return array._view(view._replace(offset=layout.offset + view.offset), host.flags.writeable)
    composed = compose(view, layout) if given.flags.c_contiguous else None
    return composed and array._view(composed, host.flags.writeable)


def _warn_of_round_trips(name: str, cure: str) -> None:
    global _warned
    if not _warned:
        _warned = True
        file, _, line = user_line().rpartition(":")
        message = (
            f"{name} has no kernel, so its arrays went from the GPU to NumPy and back. {cure}. "
            "This is reported once; fuse.stats().fallbacks counts every such call"
        )
        warnings.warn_explicit(message, RuntimeWarning, file, int(line))
