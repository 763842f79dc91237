"""Putting stand-ins where a function will find them, and finding what it has changed there.

All is put back afterwards. So a refused function has changed nothing, and a first call is one
more replay.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fuse.capturing.access import INDEX, Access
from fuse.capturing.survey import Survey, Thing

MISSING: Any = object()


class Change(NamedTuple):
    """An entry that was set, or removed; or with no key, the new items of a list."""

    holder: Thing
    how: Access
    key: Any
    value: Any


class Log(list[Any]):
    """Stands for a list, to tell whether the function does more than add to its end."""

    is_read = False


def _reading(name: str) -> Callable[..., Any]:
    def method(self: Log, *args: Any, **kwargs: Any) -> Any:
        self.is_read = True
        return getattr(list, name, lambda *_: NotImplemented)(self, *args, **kwargs)

    return method


_READS = """
    __add__ __contains__ __delitem__ __eq__ __ge__ __getitem__ __gt__ __imul__ __iter__ __le__
    __len__ __lt__ __mul__ __ne__ __radd__ __repr__ __reversed__ __rmul__ __setitem__ clear copy
    count index insert pop remove reverse sort
"""
for _name in _READS.split():
    setattr(Log, _name, _reading(_name))


def can_swap(thing: Thing) -> bool:
    """Whether everything that holds `thing` can be given something else in its place."""
    return bool(thing.holders) and all(
        [
            can_swap(holder) if _is_tuple(holder, how) else _is_writable(holder, how)
            for holder, how, _ in thing.holders
        ]
    )


def _is_tuple(holder: Thing, how: Access) -> bool:
    return how is INDEX and (type(holder.value) is tuple or hasattr(holder.value, "_make"))


def _is_writable(holder: Thing, how: Access) -> bool:
    by_item = how.put is INDEX.put
    return how.put is not None and (not by_item or hasattr(holder.value, "__setitem__"))


class Swaps:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.now: dict[Thing, Any] = {}  # what stands for each thing that was swapped
        self._original = dict(self._entries())
        self._given: dict[tuple[Thing, Access], dict[Any, Any]] = {}

    def swap(self, thing: Thing, value: Any) -> None:
        self.now[thing] = value
        for holder, how, key in thing.holders:
            old = self.now.get(holder, holder.value)
            if _is_tuple(holder, how):
                items = [*old[:key], value, *old[key + 1 :]]
                self.swap(holder, getattr(old, "_make", tuple)(items))
            elif how.put:
                how.put(old, key, value)

    def watch_logs(self) -> None:
        """Swap the lists that the function may append to. This comes after the other swaps."""
        if self.survey.names & {"append", "extend"}:
            for thing in self.survey.things:
                in_list = any([how is INDEX for _, how, _ in thing.holders])
                if type(thing.value) is list and can_swap(thing) and not in_list:
                    self.swap(thing, Log(thing.value))

    def start(self) -> None:
        self._given = dict(self._entries(swapped=True))

    def unread(self) -> set[Thing]:
        return {thing for thing, now in self.now.items() if type(now) is Log and not now.is_read}

    def take_as_read(self) -> None:
        for thing in self.unread():
            self.now[thing].is_read = True

    def _entries(self, swapped: bool = False) -> Iterator[tuple[Any, dict[Any, Any]]]:
        """The entries that count, of all that can be written to."""
        for thing in self.survey.things:
            value = self.now.get(thing, thing.value) if swapped else thing.value
            if isinstance(value, list | deque):
                items = list.copy(value) if isinstance(value, list) else value
                yield (thing, INDEX), dict(enumerate(items))
            for how in dict.fromkeys([*thing.parts, *thing.wanted]):
                if how is not INDEX and _is_writable(thing, how):
                    entries, names = how.entries(value), thing.wanted.get(how)
                    keys = list(entries) if names is None else sorted(names & entries.keys())
                    yield (thing, how), {key: entries[key] for key in keys}

    def changes(self) -> list[Change]:
        """What the function has done since `start`. Of an unread list, only the additions."""
        changes = _differences(self._given, dict(self._entries(swapped=True)))
        unread = self.unread()
        return [
            change._replace(value=change.value[len(self._given[change.holder, INDEX]) :])
            if change.holder in unread
            else change
            for change in changes
        ]

    def undo(self) -> None:
        for change in _differences(dict(self._entries()), self._original):
            apply(change.how, change.holder.value, change.key, change.value)


def _differences(old: dict[Any, dict[Any, Any]], new: dict[Any, dict[Any, Any]]) -> list[Change]:
    changes = []
    for (thing, how), after in new.items():
        before = old[thing, how]
        keys = [k for k in before | after if before.get(k, MISSING) is not after.get(k, MISSING)]
        if how is INDEX:
            changes += [Change(thing, how, None, list(after.values()))] if keys else []
        else:
            changes += [Change(thing, how, key, after.get(key, MISSING)) for key in keys]
    return changes


def apply(how: Access, holder: Any, key: Any, value: Any) -> None:
    assert how.put and how.remove
    if how is INDEX:
        holder.clear()
        holder.extend(value)
    elif value is not MISSING:
        how.put(holder, key, value)
    elif key in how.entries(holder):  # a module's globals may be reached in two ways
        how.remove(holder, key)
