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


def mapped(function: Callable[[Any], Any], value: Any, kinds: Any) -> Any:
    """`value`, with `function` applied to each instance of `kinds` in it."""
    if isinstance(value, kinds):
        return function(value)
    if not isinstance(value, _CONTAINERS):
        return value
    if _is_barren(value.values() if isinstance(value, dict) else value, kinds):
        return value
    return mapped_items(lambda item: mapped(function, item, kinds), value)


def mapped_items(function: Callable[[Any], Any], container: Any) -> Any:
    """One in which nothing changes is returned itself, so that it can still be written to."""
    old = container.values() if isinstance(container, dict) else container
    new = list(map(function, old))
    if all(map(is_, new, old)):
        return container
    if isinstance(container, tuple):
        return container._make(new) if hasattr(container, "_make") else tuple(new)
    if isinstance(container, list):
        return new
    result = container.copy()
    result.update(zip(container, new))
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
