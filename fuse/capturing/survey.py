"""All that a call can reach: its arguments, and what its function names outside them.

The search follows closures, defaults, containers, and the globals and attributes that the user's
code names. So a list that only the caller's loop appends to is no concern of the recording. A
library's globals are its own business, and its objects are compared as a whole.
"""

import argparse
import builtins
import io
import os
import sys
import threading
from collections import deque
from collections.abc import Container
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial, partialmethod
from logging import Logger
from operator import call, methodcaller
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MappingProxyType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, Literal
from weakref import ref

import numpy as np

from fuse.base.authorship import is_fuses
from fuse.base.errors import CaptureError
from fuse.capturing import access, wrappers
from fuse.capturing.access import ATTRIBUTE, CELL, FIELD, GLOBAL, INDEX, KEY, MEMBER, RESULT, SLOT
from fuse.capturing.fingerprints import fingerprint, holds, is_plain
from fuse.frontend.arrays import Array
from fuse.functions.philox import PhiloxGenerator
from fuse.interop.aliases import is_installed, names_in

MAX_THINGS = 100_000
LONG = 64  # more plain items than this are compared as a whole

# Code that names one of these may get at any attribute, or any global.
_ANY_ATTRIBUTE = """
    getattr setattr hasattr vars __dict__ attrgetter methodcaller eval exec deepcopy asdict astuple
"""
_ANY_GLOBAL = frozenset(["globals", "eval", "exec"])
_READS_FILES = frozenset(["read", "readline", "readlines", "readinto", "next"])
# These run when an object is made or shown, which using one does not do.
_NOT_IMPLIED = """
    __init__ __new__ __post_init__ __repr__ __str__ __del__ __doc__ __dict__ __weakref__ __module__
    __annotations__ __annotate_func__ __annotations_cache__ __orig_bases__ __dataclass_fields__
    __dataclass_params__ __slotnames__
"""
_WRAPPERS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    partial: ("func", "args", "keywords"),
    partialmethod: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    cached_property: ("func",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_RECORDS = (SimpleNamespace, argparse.Namespace, PhiloxGenerator, threading.local)
_STATELESS = (np.ufunc, Logger, type(threading.Lock()), type(threading.RLock()), np.errstate)

# plain      it cannot change, and is compared by value
# fixed      it is compared by identity, as a module or a class is
# array      a fuse array, or a NumPy array among the arguments: an input of the launches
# opaque     it is compared by its fingerprint
# holder     it is compared by its type and its parts
Kind = Literal["plain", "fixed", "array", "opaque", "holder"]


@dataclass(eq=False)
class Thing:
    value: Any
    name: str  # the first way in which it was reached
    number: int
    kind: Kind = "holder"
    parts: dict[access.Access, dict[Any, "Thing"]] = field(default_factory=dict)
    holders: "list[tuple[Thing, access.Access, Any]]" = field(default_factory=list)
    # For each access by which only some entries count, the names that do.
    wanted: dict[access.Access, set[str]] = field(default_factory=dict)
    fingerprint: Any = None
    is_given: bool = False  # an argument, or an item of one


class Survey:
    def __init__(self, function: Any, arguments: dict[Any, Any]) -> None:
        """`arguments` has the call's, by position or by name."""
        self.things: list[Thing] = []
        self.by_id: dict[int, Thing] = {}
        self.names = {"__call__"}
        self.doubt = ""  # why the call cannot be compared with a later one, if it cannot
        self._links = 0
        self._queue: deque[Thing] = deque()
        self._named: list[tuple[Thing, access.Access]] = []  # where the code's names are looked up
        self._package = _module_of(function).partition(".")[0]
        self.arguments = self._thing(arguments, "arguments", True)
        self._explore()
        self.function = self._thing(function, getattr(function, "__name__", "the function"), False)
        self._explore()
        if self.names & _READS_FILES:
            for thing in self.things:
                if isinstance(thing.value, io.IOBase):
                    self.doubt = f"it may read the file `{thing.name}`"

    def reached_without(self, closed: Container[Thing]) -> set[int]:
        """The numbers of the things that can be reached without looking into some."""

        def parts(thing: Thing) -> list[Thing]:
            groups = () if thing in closed else thing.parts.values()
            return [part for group in groups for part in group.values()]

        found, waiting = set(), [self.arguments, self.function]
        while waiting:
            if (thing := waiting.pop()).number not in found:
                found.add(thing.number)
                waiting += parts(thing)
        return found

    def _thing(self, value: Any, name: str, is_given: bool) -> Thing:
        thing = self.by_id.get(id(value))
        if thing is None:
            thing = Thing(value, name, len(self.things), is_given=is_given)
            self.things.append(thing)
            if len(self.things) > MAX_THINGS:
                raise CaptureError(
                    f"the captured function can reach over {MAX_THINGS:,} objects, such as "
                    f"`{name}`, which is too many to check at each call. Give it only what it needs"
                )
            if is_plain(value):
                thing.kind = "plain"
            else:
                self.by_id[id(value)] = thing
                self._queue.append(thing)
        return thing

    def _link(
        self, holder: Thing, how: access.Access, key: Any, value: Any, name: str = ""
    ) -> Thing:
        parts = holder.parts.setdefault(how, {})
        if key not in parts:
            name = name or how.label.format(holder=holder.name, key=key)
            parts[key] = self._thing(value, name, holder.is_given and how in (KEY, INDEX))
            parts[key].holders.append((holder, how, key))
            self._links += 1
        return parts[key]

    def _explore(self) -> None:
        """Each function that is found may name more attributes of the objects found before."""
        known = None
        while known != self._links:
            known = self._links
            while self._queue:
                self._open(self._queue.popleft())
            for thing, how in self._named:
                self._look_up(thing, how)

    def _look_up(self, thing: Thing, how: access.Access) -> None:
        value, entries = thing.value, how.entries(thing.value)
        is_library = isinstance(value, ModuleType) and not self._is_users(value.__name__)
        names = set(self.names)
        if self.names.intersection(_ANY_ATTRIBUTE.split()) and not is_library:
            if not isinstance(value, type | ModuleType | FunctionType):  # new attributes count too
                thing.wanted.pop(how, None)
                return self._link_all(thing, how)
            names |= {name for name in entries if not name.startswith("__")}
        if how is MEMBER:
            names |= {name for name in entries if name.startswith("__")}
            is_made = any([way is not RESULT or key is not type for _, way, key in thing.holders])
            is_made |= bool(self.names & {"type", "__class__", "replace"})
            names -= set(_NOT_IMPLIED.split()) - (
                {"__init__", "__new__", "__post_init__"} if is_made else set()
            )
        elif is_library:
            names = {name for name in names & entries.keys() if _matters(value, entries[name])}
        thing.wanted[how] = names
        for name in sorted(names & entries.keys()):
            self._link(thing, how, name, entries[name])
        return None

    def _is_users(self, module: str | None) -> bool:
        """A library counts as the user's own if the captured function is that library's."""
        package = (module or "").partition(".")[0]
        is_captured = package == self._package and package not in ("fuse", "numpy", "functools")
        return is_captured or not is_installed(module)

    def _is_users_class(self, kind: type) -> bool:
        """One that `exec` or a factory has made may name a module that is not its own."""
        methods = [each for each in vars(kind).values() if type(each) is FunctionType]
        own = [each.__globals__.get("__name__") for each in methods]
        is_misplaced = kind.__module__ in ("builtins", "types", "abc")
        return self._is_users(kind.__module__) or (is_misplaced and any(map(self._is_users, own)))

    def _open(self, thing: Thing) -> None:
        value, kind = thing.value, type(thing.value)
        if kind is Array or (thing.is_given and _is_input(value)):
            thing.kind = "array"
        elif kind is FunctionType:
            self._open_function(thing)
        elif kind is CellType:
            self._link_all(thing, CELL)
        elif issubclass(kind, ModuleType):
            thing.kind = "fixed"
            self._named.append((thing, FIELD))
        elif issubclass(kind, type):
            self._open_class(thing)
        elif kind in _WRAPPERS:
            for name in _WRAPPERS[kind]:
                label = "self" if name == "__self__" else ""
                self._link(thing, ATTRIBUTE, name, getattr(value, name), label)
            if kind is cached_property:  # which fills in an attribute of its name
                self.names.add(value.attrname)
        elif kind in (BuiltinMethodType, MethodWrapperType):
            thing.kind = "fixed"
            if not isinstance(value.__self__, ModuleType | None):
                self._link(thing, ATTRIBUTE, "__self__", value.__self__)
        elif kind is ref or kind is ContextVar:
            getter = call if kind is ref else _VALUE_OR_NONE
            self._link(thing, RESULT, getter, getter(value))
        else:
            self._open_object(thing)

    def _open_function(self, thing: Thing) -> None:
        function, code = thing.value, thing.value.__code__
        module = function.__globals__.get("__name__")
        if is_fuses(code.co_filename) or str(module).startswith("numpy."):
            thing.kind = "fixed"
            if _wraps_anothers(function):  # as what `grad` or `fused` gives does
                self._link(thing, ATTRIBUTE, "__wrapped__", function.__wrapped__)
            return
        self._link(thing, ATTRIBUTE, "__code__", code).kind = "fixed"
        for name in ("__defaults__", "__kwdefaults__"):
            self._link(thing, ATTRIBUTE, name, getattr(function, name))
        for position, name in enumerate(code.co_freevars):
            self._link(thing, RESULT, _Cell(position), function.__closure__[position], name)
        if not self._is_users(module):
            return
        used, space = names_in(code), function.__globals__
        self.names |= used
        self._named.append((thing, FIELD))
        holder = self._link(thing, ATTRIBUTE, "__globals__", space, "globals()")
        holder.kind = "fixed"
        names = used | (
            {n for n in space if not n.startswith("__")} if used & _ANY_GLOBAL else set()
        )
        holder.wanted.setdefault(GLOBAL, set()).update(names)
        for name in sorted(names & space.keys()):
            self._link(holder, GLOBAL, name, space[name])
        # A module that the function imports itself, and the built-in functions.
        own = [builtins.__name__] * bool(used & {"input", "open"})
        for name in [*sorted(used & sys.modules.keys() - space.keys()), *own]:
            if self._is_users(name) or name in wrappers.MODULES:
                self._link(holder, RESULT, _Module(name), sys.modules[name], name)

    def _open_class(self, thing: Thing) -> None:
        thing.kind = "fixed"
        if self._is_users_class(thing.value):
            self._named.append((thing, MEMBER))
            for position, base in enumerate(thing.value.__bases__):
                if self._is_users_class(base):
                    self._link(thing, RESULT, _Base(position), base, base.__name__)
        elif thing.value.__module__ == "datetime" and self.names & {"now", "today", "utcnow"}:
            self.doubt = f"it may read the clock through `{thing.name}`"

    def _open_object(self, thing: Thing) -> None:
        value, kind = thing.value, type(thing.value)
        if thing.kind == "fixed":
            return
        is_users = self._is_users_class(kind)
        is_mapping = issubclass(kind, dict | MappingProxyType)
        if is_mapping or issubclass(kind, list | tuple | deque):
            items = value.values() if is_mapping else value
            if len(value) > LONG and all(map(is_plain, items)) and thing is not self.things[0]:
                self._take_fingerprint(thing)
            else:
                self._link_all(thing, KEY if is_mapping else INDEX)
        elif value is os.environ:
            self._link(thing, RESULT, dict, dict(os.environ))
        elif not (is_users or isinstance(value, _RECORDS)):
            return self._open_foreign(thing)
        if is_users:
            self._link(thing, RESULT, type, kind, kind.__name__)
        if is_users or isinstance(value, _RECORDS):
            # A library's methods, or a dataclass's, may read attributes that the user never names.
            bases = [base.__module__ for base in kind.__mro__]
            is_open = hasattr(kind, "__dataclass_fields__") or kind is PhiloxGenerator
            is_open |= is_users and not all([b in _MILD or self._is_users(b) for b in bases])
            for how in [FIELD] * hasattr(value, "__dict__") + [SLOT] * is_users:
                self._link_all(thing, how) if is_open else self._named.append((thing, how))
        return None

    def _open_foreign(self, thing: Thing) -> None:
        value, kind = thing.value, type(thing.value)
        is_ours = kind.__module__.partition(".")[0] == "fuse"
        is_function = hasattr(kind, "__get__") or kind.__name__ == "_ArrayFunctionDispatcher"
        if is_ours or is_function or kind is object or isinstance(value, (*_STATELESS, io.IOBase)):
            thing.kind = "fixed"
            if not is_ours and _wraps_anothers(value):  # as what `functools.cache` gives does
                self._link(thing, ATTRIBUTE, "__wrapped__", value.__wrapped__)
        elif hasattr(value, "__dict__") and holds(value, Array):  # as a library built on fuse has
            self._link_all(thing, FIELD)
        else:
            self._take_fingerprint(thing)

    def _take_fingerprint(self, thing: Thing) -> None:
        thing.kind, thing.fingerprint = "opaque", fingerprint(thing.value)
        if thing.fingerprint is None:
            kind = type(thing.value).__name__
            self.doubt = f"it can reach `{thing.name}`, a {kind} whose state cannot be seen"

    def _link_all(self, thing: Thing, how: access.Access) -> None:
        thing.parts.setdefault(how, {})
        for key, value in how.entries(thing.value).items():
            self._link(thing, how, key, value)


_VALUE_OR_NONE = methodcaller("get", None)
_MILD = ("builtins", "abc", "typing")  # base classes from these read no attributes


@dataclass(frozen=True)
class _Cell:
    position: int

    def __call__(self, function: FunctionType) -> Any:
        return function.__closure__[self.position]  # type: ignore[index]


@dataclass(frozen=True)
class _Base:
    position: int

    def __call__(self, kind: type) -> type:
        return kind.__bases__[self.position]


@dataclass(frozen=True)
class _Module:
    name: str

    def __call__(self, space: Any) -> ModuleType:
        return sys.modules[self.name]


def _is_input(value: Any) -> bool:
    """Whether `value` is a NumPy array in which kernels can work."""
    return type(value) is np.ndarray and type(Array._wrapping(value)) is Array


def _matters(library: ModuleType, value: Any) -> bool:
    """Whether to watch an attribute of a library's module."""
    if isinstance(value, ModuleType):
        return value.__name__ in wrappers.MODULES
    if callable(value):
        return wrappers.is_wrapped(value)
    return library.__name__.partition(".")[0] not in ("numpy", "fuse", "math", "builtins", "sys")


def _module_of(function: Any) -> str:
    while isinstance(function, partial) or hasattr(function, "__wrapped__"):
        function = function.func if isinstance(function, partial) else function.__wrapped__
    return str(getattr(function, "__module__", ""))


def _wraps_anothers(function: Any) -> bool:
    """Whether a wrapper leads to a function that is neither fuse's nor NumPy's."""
    package = _module_of(function).partition(".")[0]
    return hasattr(function, "__wrapped__") and package not in ("fuse", "numpy")
