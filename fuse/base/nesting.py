"""Finding the arrays in nested lists, tuples and dicts."""

from abc import ABCMeta
from collections.abc import Callable
from operator import is_
from typing import Any

_CONTAINERS = (list, tuple, dict)
_LONG = 16


class Leaf(metaclass=ABCMeta):  # noqa: B024
    """As `kinds`, this stands for everything but the containers."""

    @classmethod
    def __subclasshook__(cls, kind: type) -> bool:
        return not issubclass(kind, _CONTAINERS)


def mapped(function: Callable[[Any], Any], value: Any, kinds: Any, copies: Any = None) -> Any:
    """`value`, with `function` applied to each instance of `kinds` in it.

    A container in which nothing changes is returned itself, so that it can still be written to.
    Each of the others is added to the list `copies` with its copy, innermost first.
    """
    if isinstance(value, kinds):
        return function(value)
    if not isinstance(value, _CONTAINERS):
        return value
    old = value.values() if isinstance(value, dict) else value
    if _is_barren(old, kinds):
        return value
    new = [mapped(function, item, kinds, copies) for item in old]
    if all(map(is_, new, old)):
        return value
    if isinstance(value, tuple):
        return value._make(new) if hasattr(value, "_make") else tuple(new)
    result: Any = new
    if isinstance(value, dict):
        result = value.copy()
        result.update(zip(value, new))
    if copies is not None:
        copies.append((value, result))
    return result


def found(value: Any, kinds: Any) -> list[Any]:
    """The instances of `kinds` in `value`."""
    if isinstance(value, kinds):
        return [value]
    if not isinstance(value, _CONTAINERS):
        return []
    items = value.values() if isinstance(value, dict) else value
    if _is_barren(items, kinds):
        return []
    return [each for item in items for each in found(item, kinds)]


def _is_barren(items: Any, kinds: Any) -> bool:
    """A quick way past long lists of numbers."""
    if len(items) <= _LONG:
        return not items
    return not any(issubclass(kind, (kinds, _CONTAINERS)) for kind in set(map(type, items)))
