"""Checking, before each replay, that all a call can reach is as it was when it was recorded.

That must take far less time than the launches, so the survey is written out as Python:

    def guard(arguments, function):
        v0 = arguments
        if type(v0) is not c0 or [*v0] != c1: return None
        v1 = v0[c2]
        if type(v1) is not c3 or layout(v1) != c4: return None
        ...
        return [v0, v1, ...]
"""

from collections.abc import Callable, Container
from types import FunctionType
from typing import Any

from fuse.capturing.access import FIELD, GLOBAL, INDEX, KEY, MEMBER, Access, slots_of
from fuse.capturing.fingerprints import fingerprint, same
from fuse.capturing.regions import layout
from fuse.capturing.survey import Survey, Thing

# Takes the arguments and the function. Gives what stands for each thing now, or None.
Guard = Callable[[dict[Any, Any], Any], list[Any] | None]


def guard_for(survey: Survey, varying: Container[Thing], unread: Container[Thing]) -> Guard:
    """Of the `varying` numbers and the `unread` lists, only the type counts."""
    return _Writer(varying, unread).compiled(survey)


class _Writer:
    def __init__(self, varying: Container[Thing], unread: Container[Thing]) -> None:
        self.varying, self.unread = varying, unread
        self.lines: list[str] = []
        self.space: dict[str, Any] = {"same": same, "layout": layout, "fingerprint": fingerprint}
        self.seen: dict[Thing, str] = {}

    def compiled(self, survey: Survey) -> Guard:
        waiting = [(survey.function, "function"), (survey.arguments, "arguments")]
        while waiting:
            waiting += reversed(self.visit(*waiting.pop()))
        # Two names for one object mean something else than two objects do.
        changeable = [name for thing, name in self.seen.items() if _can_change(thing)]
        self.require(f"len({{{', '.join(map('id({})'.format, changeable))}}}) == {len(changeable)}")
        found = ", ".join([self.seen.get(thing, "None") for thing in survey.things])
        source = ["def guard(arguments, function):", "  try:"]
        source += [f"    {line}" for line in [*self.lines, f"return [{found}]"]]
        source += ["  except (LookupError, AttributeError, ValueError):", "    return None"]
        exec("\n".join(source), self.space)
        guard: Guard = self.space.pop("guard")
        return guard

    def constant(self, value: Any) -> str:
        name = f"c{len(self.space)}"
        self.space[name] = value
        return name

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return None")

    def visit(self, thing: Thing, source: str) -> list[tuple[Thing, str]]:
        """Check one thing, and give its parts."""
        if thing in self.seen:
            self.require(f"{source} is {self.seen[thing]}")
            return []
        name = self.seen[thing] = f"v{thing.number}"
        self.lines.append(f"{name} = {source}")
        value = thing.value
        if thing.kind == "fixed":
            self.require(f"{name} is {self.constant(value)}")
        elif value is None or type(value) is bool:
            self.require(f"{name} is {value}")
        elif thing.kind == "plain" and thing not in self.varying:
            known = self.constant(value)
            self.require(f"{name} is {known} or same({name}, {known})")
        else:
            self.require(f"type({name}) is {self.constant(type(value))}")
        if thing in self.unread:
            return []
        if thing.kind == "array":
            self.require(f"layout({name}) == {self.constant(layout(value))}")
        elif thing.kind == "opaque":
            self.require(f"fingerprint({name}) == {self.constant(thing.fingerprint)}")
        for how in dict.fromkeys([*thing.parts, *thing.wanted]):
            self.check_keys(thing, name, how)
        return [
            (part, how.source.format(holder=name, key=self.constant(key), name=key))
            for how, parts in thing.parts.items()
            for key, part in parts.items()
        ]

    def check_keys(self, thing: Thing, name: str, how: Access) -> None:
        """Check that no entry that counts has appeared."""
        keys = list(thing.parts.get(how, ()))
        entries = f"{self.constant(how.entries)}({name})"
        entries = {KEY: name, FIELD: f"{name}.__dict__", MEMBER: f"{name}.__dict__"}.get(
            how, entries
        )
        if how is INDEX:
            self.require(f"len({name}) == {len(keys)}")
        elif how in thing.wanted:
            absent = thing.wanted[how].difference(keys)
            if how not in (FIELD, MEMBER):
                absent &= set() if how is GLOBAL else set(slots_of(type(thing.value)))
            if absent:
                self.require(f"not {entries} or {self.constant(absent)}.isdisjoint({entries})")
        elif how.put and (how in (KEY, FIELD) or len(keys) < len(slots_of(type(thing.value)))):
            self.require(f"[*{entries}] == {self.constant(keys)}")


def _can_change(thing: Thing) -> bool:
    if thing.kind == "holder":
        if isinstance(thing.value, FunctionType):  # its cells and globals count by themselves
            return bool(thing.parts.get(FIELD))
        has_entries = any([how.put for how in [*thing.parts, *thing.wanted]])
        return has_entries and not isinstance(thing.value, tuple)
    return thing.kind in ("array", "opaque")
