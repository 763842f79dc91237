# cython: annotation_typing=False, auto_pickle=False
"""The door that every public function is called through. It decides who answers:

- NumPy, as a fallback, if an argument is one that kernels cannot hold, such as a Series or text,
  or if the program has asked to hear of floating-point errors;
- NumPy at once, if `engine.paths` says so and the operands are in host memory;
- else fuse's own form of the function, which records it.

What was recorded then gets NumPy's memory order, and on the CPU its scalars are computed.
"""

import inspect
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from math import prod
from typing import Any

import numpy as np

from fuse.base.elements import supported
from fuse.base.errors import GradientError
from fuse.base.layout import MAX_RANK
from fuse.base.nesting import Leaf, found, mapped
from fuse.base.ops import CHEAP
from fuse.base.orders import Order, is_like_c, miniature, order_of
from fuse.base.settings import Scope, current, enter, leave
from fuse.base.strictness import errors_are_watched
from fuse.base.varying import Varying
from fuse.direct.available import BY_FUNCTION
from fuse.engine.paths import runs_at_once
from fuse.frontend.arrays import Array
from fuse.frontend.attributes import Flat
from fuse.frontend.fallback import Call, fallback
from fuse.frontend.templates import Repeatable
from fuse.recording.at_once import INERT, REFUSED
from fuse.recording.calls import Function, attempt, call, journalled, written
from fuse.recording.evaluation import as_scalar, evaluate, store_for_numpy

_NO_OUT = 1 << 20


class Route(Function):
    """One of NumPy's functions and fuse's own form of it. Either may be None."""

    def __init__(
        self,
        ours: Any,
        theirs: Any,
        *,
        size: Callable[..., int] | None = None,
        prefers_numpy: Callable[..., bool] | None = None,
        stores_first: Callable[..., bool] | None = None,
        rehearsal: Callable[..., Any] | None = None,
        usual: Callable[..., Any] | None = None,
        plain: Callable[..., Any] | None = None,
        cost: int = CHEAP,
        views: bool = False,
        writes: bool = False,
        reads: bool = True,
        ordered: bool = False,
        settles: bool = False,
        repeats: bool = False,
    ) -> None:
        """The first five options take the call's arguments and keyword arguments.

        size: the elements that NumPy would go over, if that is not the largest operand's
        prefers_numpy: whether NumPy is the quicker at any size, on operands that are in memory
        stores_first: whether it is even if pending operands must be computed for it
        rehearsal: a result in NumPy's memory order, if that is not always C's for operands in C's
        usual: a short cut to what `ours` would record, from `recording.usual_calls`
        plain: a quicker form of `theirs`, with the same results
        views: the result may be a view of the first argument
        reads: the values of the arguments matter, not only their shapes
        ordered: `ours` sees to the memory order itself
        settles: a small result is computed when it is recorded, as small work will follow
        repeats: `ours` may be recorded from a template; see `templates`
        """
        self.ours, self.theirs, self.cls = ours, theirs, Array
        self.record = Repeatable(ours) if repeats else ours
        self.plain = plain or getattr(theirs, "_implementation", theirs)
        self.direct = BY_FUNCTION.get(theirs)
        self.public = None if ours is None else self.__call__
        self.size, self.prefers_numpy, self.rehearsal, self.cost = (
            size,
            prefers_numpy,
            rehearsal,
            cost,
        )
        self.stores_first, self.usual = stores_first, usual
        self.views, self.writes, self.reads = views, writes or ours is None, reads
        self.ordered, self.settles = ordered or views, settles
        self.out = getattr(theirs, "nin", None) or min(map(_position_of_out, (ours, theirs)))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call(self, args, kwargs) if self.theirs else self.route(args, kwargs)

    def route(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.ours is None:
            return fallback(self.theirs, *args, **kwargs)
        scope: Scope = current()
        given: _Arguments = _Arguments(args, kwargs)
        if given.has_flat:
            return self.route(*mapped(Flat.ravel, (args, kwargs), Flat))
        if self.theirs is not None:
            watched = self.reads and not (self.views or scope.lazy) and errors_are_watched()
            if given.foreign or watched:
                return fallback(self.theirs, *args, **kwargs)
            writes = self.writes or len(args) > self.out or kwargs.get("out") is not None
            if _is_at_once(self, given, args, kwargs, writes):
                named = {name: value for name, value in kwargs.items() if name != "device"}
                if (result := attempt(self, args, named, True)) is not REFUSED:
                    return result
                try:
                    result = Call(args, named, None).run(self.plain, writes and not self.views)
                except TypeError:
                    pass  # fuse's function may take more than NumPy's
                else:
                    return written(result) if writes else journalled(result, self, args, named)

        token = enter(scope.recording or scope)
        try:
            result = self.record(*args, **kwargs)
        except TypeError as error:
            if self.theirs is None or isinstance(error, GradientError) or _names_a_gpu(kwargs):
                raise
            result = NotImplemented
        finally:
            leave(token)
        if result is NotImplemented:  # NumPy has the answer, or its own error
            result = attempt(self.left_to_numpy, args, kwargs, False)
            return fallback(self.theirs, *args, **kwargs) if result is REFUSED else result
        if type(result) is Array:
            return _finished(self, given, args, kwargs, result)
        return mapped(partial(_finished, self, given, args, kwargs), result, Array)

    @cached_property
    def left_to_numpy(self) -> "Route":
        return Route(None, self.theirs)

    def order(self, args: Any, kwargs: Any, ndim: int) -> Order:
        if current().capture:
            args, kwargs = mapped(lambda number: number.example, (args, kwargs), Varying)
        try:
            with np.errstate(all="ignore"):
                if self.rehearsal:
                    result = self.rehearsal(args, kwargs)
                else:
                    if self.size is not None:  # then a list of numbers is an operand too
                        args = [np.asarray(a) if _is_numbers(a) else a for a in args]
                    small, named = mapped(miniature_of, (args, kwargs), (Array, np.ndarray))
                    result = self.plain(*small, **named)
        except (ValueError, TypeError, IndexError, ZeroDivisionError):
            return None  # the other arguments fit only the real sizes
        result = result[0] if isinstance(result, tuple | list) else result
        return order_of(result.shape, result.strides) if np.ndim(result) == ndim else None

    def finish(self, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        made = Call(args, kwargs, None)
        made.seen = [(array, array._memory()) for array in made.arrays]
        result = made.finish(result)
        for array, host in made.seen if self.writes else ():
            if array._cell is not None and _may_keep(result, host):
                array._cell.expose_views()
        if self.public is None or self.writes or "out" in kwargs or len(args) > self.out:
            return written(result)
        return journalled(result, self, args, kwargs)


class _Arguments:
    """The arrays among a call's arguments, and whether anything there is foreign to kernels."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.arrays: list[Array] = []
        self.hosts: list[Any] = []
        self.foreign = self.has_flat = self.on_gpu = False
        self.in_c_order = True
        self.largest = self.shared = 0  # elements: of one operand, and in reach of other libraries
        self.add(args)
        if kwargs:
            self.add(tuple(kwargs.values()))

    def add_array(self, array: Array) -> None:
        self.arrays.append(array)
        cell, size = array._cell, array.size
        self.largest = max(self.largest, size)
        if array._is_shared():
            self.shared += size
        if self.in_c_order and not array._is_whole():
            self.in_c_order = is_like_c(array.shape, array._strides())
        self.on_gpu = self.on_gpu or (cell is not None and cell.device.name != "cpu")

    def add_host(self, host: Any) -> None:
        self.hosts.append(host)
        self.largest = max(self.largest, host.size)
        self.shared += host.size
        self.in_c_order = self.in_c_order and is_like_c(host.shape, host.strides)
        self.foreign = self.foreign or not supported(host.dtype)

    def add(self, values: Any, depth: int = 0) -> None:
        if depth > MAX_RANK + 1:  # as when a list contains itself
            self.foreign = True
            return
        if len(values) > 16 and INERT.issuperset(map(type, values)):
            return
        for value in values:
            kind = type(value)
            if kind is Array:
                self.add_array(value)
            elif kind in INERT or kind is range:
                continue
            elif isinstance(value, (list, tuple)):
                self.add(value, depth + 1)
            elif kind is np.ndarray or kind is np.memmap:
                self.add_host(value)
            elif isinstance(value, Flat):
                self.has_flat = True
            elif isinstance(value, np.generic):
                self.foreign |= not supported(value.dtype)
            elif not isinstance(value, np.dtype | Varying):
                self.foreign |= not _is_plain_tensor(kind)


def _is_at_once(route: Route, given: _Arguments, args: Any, kwargs: Any, writes: bool) -> bool:
    scope: Scope = current()
    arrays, limit = given.arrays, scope.at_once
    if route.views:
        # Only NumPy can make a view of memory that fuse does not own.
        return bool(arrays or given.hosts) and all([a._cell is None for a in arrays])
    if given.on_gpu or (kwargs and _names_a_gpu(kwargs)):
        return False
    if not arrays and current().target(kwargs.get("device")).name != "cpu":
        return False
    if writes and "where" in kwargs and not current().lazy:
        # Recorded, this would rewrite the other elements too, under another library's feet.
        targets = (args[0] if route.writes else None, *args[route.out :], kwargs.get("out"))
        if any([isinstance(t, Array) and t._is_fixed() for t in targets]):
            return True
    if not limit:
        return False
    size = route.size(args, kwargs) if route.size else given.largest
    if runs_at_once(size, route.cost, given.shared if route.reads else 0) or (
        route.prefers_numpy and route.prefers_numpy(args, kwargs)
    ):
        if route.stores_first and writes == route.writes and route.stores_first(args, kwargs):
            store_for_numpy(arrays)
        return all([array._memory() is not None for array in arrays])
    return False


def _finished(route: Route, given: _Arguments, args: Any, kwargs: Any, result: Array) -> Any:
    scope: Scope = current()
    cell = result._cell
    for array in given.arrays:
        if cell is array._cell:
            return result
    if cell is None:
        return result
    on_cpu = cell.device.name == "cpu" and not scope.lazy and not result._is_traced
    if result._is_value:
        return as_scalar(result) if on_cpu else result
    usual = given.in_c_order and route.rehearsal is None and "order" not in kwargs
    if not (route.ordered or (usual and result._is_whole())) and result.ndim > 1:
        order = None if usual or not route.theirs else route.order(args, kwargs, result.ndim)
        if order != result._order():
            result = Array._array(result._read(), order)
    if route.settles and on_cpu and result.size < scope.at_once:
        evaluate(result)
    return result


def _may_keep(result: Any, host: Any) -> bool:
    """Whether, as an iterator or a masked array does, `result` may reach `host` unknown to fuse."""
    for leaf in found(result, Leaf):
        if type(leaf) is not Array and type(leaf) not in INERT:
            return True
        if type(leaf) is Array and leaf._cell is None and np.may_share_memory(leaf._host, host):
            return True
    return False


def _is_plain_tensor(kind: type) -> bool:
    """Whether this is another library's array that adds no meaning of its own to NumPy's calls."""
    on_gpu = hasattr(kind, "__cuda_array_interface__")
    return on_gpu or (hasattr(kind, "__dlpack__") and not hasattr(kind, "__array_ufunc__"))


def _names_a_gpu(kwargs: dict[str, Any]) -> bool:
    return kwargs.get("device") is not None and current().target(kwargs["device"]).name != "cpu"


def _is_numbers(value: Any) -> bool:
    return isinstance(value, list | range) and len(value) > 3 and not found(value, Array)


def miniature_of(array: Any) -> Any:
    shape, strides = array.shape, array.strides
    reach = sum([(extent - 1) * abs(stride) for extent, stride in zip(shape, strides)])
    return miniature(shape, strides, array.dtype, reach < prod(shape) * array.itemsize)


def _position_of_out(function: Any) -> int:
    code = getattr(inspect.unwrap(function), "__code__", None) if function else None
    names = code.co_varnames[: code.co_argcount] if code else ()
    return names.index("out") if "out" in names else _NO_OUT


def public(route: Route, name: str | None = None) -> Any:
    """The function that users call. It has the signature and the docstring of fuse's own."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return call(route, args, kwargs)

    def recorded(*args: Any, **kwargs: Any) -> Any:
        return route.route(args, kwargs)

    result = update_wrapper(function if route.theirs else recorded, route.ours or route.theirs)
    result.__name__ = result.__qualname__ = name or result.__name__
    result.__module__ = "fuse"
    return result


def own(function: Callable[..., Any]) -> Any:
    """The public form of a function that NumPy lacks."""
    result = public(Route(function, None))
    result.__module__ = function.__module__ if function.__module__.count(".") == 1 else "fuse"
    return result
