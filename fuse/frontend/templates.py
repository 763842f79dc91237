# cython: annotation_typing=False, auto_pickle=False
"""Recording a repeated call from a template, at the cost of its nodes alone.

`a.std(axis=0)` takes a hundred Python calls to work out its seven nodes, and they follow from the
shape and type of `a`. So the second time, the function is given a blank array of that kind. What it
records is the template, which is copied from then on.
"""

from collections.abc import Callable
from typing import Any

from fuse.base.callers import user_line
from fuse.base.primitives import OPAQUE, VIEW
from fuse.base.settings import UNFUSED, Scope, current
from fuse.engine.policy import unbounded
from fuse.ir.graph import Node, new_node, reachable, view_of
from fuse.recording.handle import Handle

MAX_TEMPLATES = 256  # of one function

# Each node's op, arguments, shape, dtype, data and flags, and whether it keeps the user's line. An
# argument is a scalar, or the place of an earlier node. The input's place is 0.
Template = list[tuple[Any, ...]]


class Repeatable:
    """A function of one array and some options, which looks at no value and warns of nothing."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.templates: dict[Any, Template] = {}  # empty after one call

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        key = _key(args, kwargs)
        template = None if key is None else self.templates.get(key)
        if template is None:
            result = self.function(*args, **kwargs)
            if key is not None and isinstance(result, Handle) and result._is_whole():
                if len(self.templates) >= MAX_TEMPLATES:
                    self.templates.clear()
                self.templates[key] = []
            return result
        array: Handle = args[0]
        source = array._read()
        if not template:
            template = self.templates[key] = self._made(array._new, source, args[1:], kwargs)
        return array._new(_copied(template, source))

    def _made(self, new: Any, like: Node, options: Any, named: Any) -> Template:
        blank = Node(OPAQUE, (), like.shape, like.dtype, like.device)
        with unbounded():
            nodes = reachable([blank, self.function(new(blank), *options, **named)._read()])
        places = {node: place for place, node in enumerate(nodes)}
        template: Template = []
        for node in nodes[1:]:
            args = [places[arg] if type(arg) is Node else arg for arg in node.args]
            template.append(
                (node.op, args, node.shape, node.dtype, node.data, node.flags, node.line)
            )
        return template


def _key(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """All that the nodes depend on; None for a call that is unusual in any way."""
    scope: Scope = current()
    if not args or not isinstance(args[0], Handle) or scope.capture or scope.flags & UNFUSED:
        return None
    array: Handle = args[0]
    shape = array.shape
    if array._cell is None or not shape or 0 in shape or array._order() is not None:
        return None
    key = [shape, array.dtype, array._cell.device, scope.flags, *kwargs]
    for option in (*args[1:], *kwargs.values()):
        kind = type(option)
        if kind is not int and kind is not bool and option is not None:
            return None
        key += kind, option
    return tuple(key)


def _copied(template: Template, source: Node) -> Node:
    nodes, line = [source], ""
    for op, places, shape, dtype, data, flags, has_line in template:
        args = []
        for place in places:
            args.append(nodes[place] if type(place) is int else place)
        if op is VIEW:
            node = view_of(args[0], data)
        else:
            node = new_node(op, tuple(args), shape, dtype, source.device, data, flags)
        if has_line:
            node.line = line = line or user_line()
        nodes.append(node)
    return nodes[-1]
