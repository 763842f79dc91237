"""Reverse-mode differentiation of the recorded graph.

Every node that depends on an input is marked with the call's history. Evaluation turns a node into
a load and forgets its arguments, so for marked nodes the history keeps what would be lost. The
backward pass is ordinary array code, which is why it fuses and can be differentiated again.
"""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import numpy as np

from fuse.autodiff.pullbacks import Cotangents
from fuse.base.elements import category
from fuse.base.nesting import Leaf, found, mapped
from fuse.base.settings import recording
from fuse.base.traversal import post_order
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array
from fuse.ir.graph import LOCK, MAY_FAIL, Derivation, History, Node, copy_of, histories

__all__ = ["grad", "stop_gradient", "value_and_grad", "vjp"]


def _pairs(tree: Any, other: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(tree, dict | list | tuple):
        if not isinstance(other, dict | list | tuple) or len(other) != len(tree):
            raise ValueError("the cotangent must be nested like the function's result")
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield from _pairs(tree[key], other[key])
    else:
        yield tree, other


def _marked(value: Any, history: History) -> Node:
    """A node of its own for an input, so that other uses of the same array are constants."""
    array = as_array(value)
    if category(array.dtype) != "f":
        raise TypeError(
            f"gradients need real floating-point inputs, not {array.dtype}: convert with astype"
        )
    node = copy_of(array._read())
    node.inherit(frozenset([history]))
    return node


def _between(inputs: set[Node], outputs: list[Node], history: History) -> dict[Node, Derivation]:
    """The nodes that carry a gradient from `inputs` to `outputs`, each after its arguments."""
    steps: dict[Node, Derivation] = {}

    def behind(node: Node) -> list[Node]:
        if node in inputs or history not in histories(node):
            return []
        steps[node] = history.steps.get(node) or Derivation(node, node.op, node.args, node.data)
        return [arg for arg in steps[node].args if type(arg) is Node]

    return {node: steps[node] for node in post_order(outputs, behind) if node in steps}


def vjp(function: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Call `function`, and return its result and its pullback.

    The pullback takes a cotangent of the result, and gives a tuple with one for each argument.
    """
    history = History()
    try:
        with recording():
            marks = mapped(lambda value: _marked(value, history), primals, Leaf)
            result = mapped(_result, function(*mapped(Array._new, marks, Node)), Leaf)
            outputs = mapped(Array._read, result, Array)
        inputs = set(found(marks, Node))
        with LOCK:
            steps = _between(inputs, found(outputs, Node), history)
    finally:
        history.open, history.steps = False, {}

    @recording()
    def pullback(cotangent: Any) -> Any:
        totals = Cotangents(inputs | steps.keys())
        for output, given in _pairs(outputs, cotangent):
            given = as_array(given, device=output.device.name)
            if given.shape != output.shape:
                raise ValueError(
                    f"the cotangent has shape {given.shape}, but the result {output.shape}"
                )
            totals.add(output, given)
        for node in reversed(steps):
            totals.pull_back(node, steps[node])
        return mapped(totals.result, marks, Node)

    return result, pullback


def stop_gradient(x: Any) -> Any:
    """`x` as a constant under `grad`. It may be a tuple, list or dict of arrays."""

    def constant(array: Array) -> Array:
        if not array._is_traced:
            return array
        node = copy_of(array._read())
        node.marks = node.marks and (node.marks & {MAY_FAIL} or None)
        return Array._new(node) if array._is_value else Array._array(node, array._order())

    return mapped(constant, x, Array)


def _result(value: Any) -> Array:
    """A number or a NumPy array is a constant, since no value can have left the graph."""
    if not isinstance(value, Array | np.ndarray | np.generic | int | float):
        raise TypeError(f"the function must return arrays, not {type(value).__name__}")
    return value if isinstance(value, Array) else as_array(value)[()]


def value_and_grad(
    function: Callable[..., Any], argnums: int | tuple[int, ...] = 0
) -> Callable[..., Any]:
    """A function that returns `function`'s scalar result, and its gradient in `argnums`."""
    single = not isinstance(argnums, tuple | list)
    numbers = [argnums] if isinstance(argnums, int) else list(np.atleast_1d(argnums))

    @wraps(function)
    def both(*args: Any, **kwargs: Any) -> Any:
        if not all(-len(args) <= number < len(args) for number in numbers):
            raise TypeError(
                f"argnums is {argnums}, but {len(args)} positional arguments were given"
            )
        places = list(dict.fromkeys(number % len(args) for number in numbers))

        def partly(*chosen: Any) -> Any:
            replaced = dict(zip(places, chosen))
            return function(*(replaced.get(i, arg) for i, arg in enumerate(args)), **kwargs)

        value, pullback = vjp(partly, *(args[place] for place in places))
        if not isinstance(value, Array) or value.shape or category(value.dtype) != "f":
            got = f"{value.dtype}{list(value.shape)}" if isinstance(value, Array) else "several"
            raise TypeError(
                f"grad needs a function with one real scalar result, not {got}: sum it, or use vjp"
            )
        gradients = dict(zip(places, pullback(np.ones((), value.dtype))))
        wanted = tuple(gradients[number % len(args)] for number in numbers)
        return value, wanted[0] if single else wanted

    return both


def grad(function: Callable[..., Any], argnums: int | tuple[int, ...] = 0) -> Callable[..., Any]:
    """A function that returns the gradient of `function`'s scalar result, as lazy arrays."""
    both = value_and_grad(function, argnums)

    @wraps(function)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        return both(*args, **kwargs)[1]

    return gradient
