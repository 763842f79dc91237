"""The ways in which one Python object holds another."""

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import CellType, MemberDescriptorType
from typing import Any, NamedTuple


class Access(NamedTuple):
    source: str  # Python for the entry of `{holder}` that has `{key}`, or a known `{name}`
    label: str  # likewise, for people
    entries: Callable[[Any], Mapping[Any, Any]]
    put: Callable[[Any, Any, Any], None] | None = None
    remove: Callable[[Any, Any], None] | None = None


def slots_of(kind: type) -> tuple[str, ...]:
    if kind is CellType:
        return ("cell_contents",)
    members = [item for base in kind.__mro__ for item in vars(base).items()]
    return tuple([name for name, member in members if type(member) is MemberDescriptorType])


def _slots(holder: Any) -> dict[str, Any]:
    found = {}
    for name in slots_of(type(holder)):
        with suppress(AttributeError, ValueError):  # it is empty
            found[name] = getattr(holder, name)
    return found


def _unlisted(holder: Any) -> dict[Any, Any]:
    return {}


KEY = Access("{holder}[{key}]", "{holder}[{key!r}]", dict, operator.setitem, operator.delitem)
INDEX = KEY._replace(entries=lambda holder: dict(enumerate(holder)))
GLOBAL = KEY._replace(label="{key}")
FIELD = Access(
    "{holder}.__dict__[{key}]",
    "{holder}.{key}",
    vars,
    lambda holder, key, value: vars(holder).__setitem__(key, value),
    lambda holder, key: vars(holder).__delitem__(key),
)
MEMBER = FIELD._replace(put=setattr, remove=delattr)  # of a class
SLOT = Access(
    "getattr({holder}, {key})", "{holder}.{key}", _slots, object.__setattr__, object.__delattr__
)
CELL = SLOT._replace(label="{holder}")
# These cannot be written to.
ATTRIBUTE = Access("{holder}.{name}", "{holder}", _unlisted)
RESULT = Access("{key}({holder})", "{holder}", _unlisted)  # of calling the key on the holder
