"""The public names and signatures, against their record. Run this file to rewrite the record."""

import inspect
import re
from pathlib import Path
from types import ModuleType

import fuse

RECORD = Path(__file__).with_name("public_api.txt")


def is_function(value):
    """Whether written in Python, and compiled or not."""
    return hasattr(type(value), "__code__")


def describe(name, value):
    """One line for `value`, and more for the members of a module or class."""
    function = inspect.unwrap(value) if is_function(value) else None
    ours = is_function(function) and function.__module__.partition(".")[0] == "fuse"
    if isinstance(value, ModuleType):
        for member in set(value.__all__) - set(vars(value).get("_MIRRORED", ())):
            yield from describe(f"{name}.{member}", getattr(value, member))
    elif value is fuse.Array and name == "fuse.Array":
        for member in dir(value):
            if not member.startswith("_"):
                yield from describe(f"{name}.{member}", getattr(value, member))
    elif ours:
        plain = [
            p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()
        ]
        yield name + re.sub("<[^>]*>", "...", str(inspect.Signature(plain)))
    else:
        yield name


def surface():
    return sorted(set(describe("fuse", fuse)))


def test_nothing_public_changes_unnoticed():
    assert surface() == RECORD.read_text().splitlines()


if __name__ == "__main__":
    RECORD.write_text("\n".join(surface()) + "\n")
