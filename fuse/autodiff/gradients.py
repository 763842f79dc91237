"""Reverse-mode differentiation of the recorded graph.

Evaluation turns a node into a load and forgets its arguments, so while a function runs a history
keeps what would be lost. The backward pass is ordinary array code, which is why it fuses and can
be differentiated again.
"""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import numpy as np

import fuse
from fuse.autodiff.pullbacks import Cotangents
from fuse.base.elements import category
from fuse.base.nesting import Leaf, found, mapped
from fuse.base.primitives import ESCAPE
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import asarray
from fuse.ir.graph import HISTORIES, LOCK, Derivation, Node, copy_of

__all__ = ["grad", "value_and_grad", "vjp"]


def _pairs(tree: Any, other: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(tree, dict | list | tuple):
        if not isinstance(other, dict | list | tuple) or len(other) != len(tree):
            raise ValueError("the cotangent must be nested like the function's result")
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield from _pairs(tree[key], other[key])
    else:
        yield tree, other


def _marked(value: Any) -> Node:
    """A node of its own for an input, so that other uses of the same array are constants."""
    array = asarray(value)
    if category(array.dtype) != "f":
        raise TypeError(
            f"gradients need real floating-point inputs, not {array.dtype}: convert with astype"
        )
    return copy_of(array._read())


def _between(
    inputs: set[Node], outputs: list[Node], history: dict[Node, Derivation]
) -> dict[Node, Derivation]:
    """The nodes that carry a gradient from `inputs` to `outputs`, each after its arguments."""
    carrying: dict[Node, Derivation] = {}
    visited = set(inputs)
    stack = list(outputs)
    while stack:
        node = stack[-1]
        step = history.get(node) or Derivation(node.op, node.args, node.data)
        args = [arg for arg in step.args if type(arg) is Node and category(arg.dtype) in "fc"]
        if node not in visited and (waiting := [arg for arg in args if arg not in visited]):
            stack += waiting
            continue
        stack.pop()
        if node not in visited and any(arg in carrying or arg in inputs for arg in args):
            carrying[node] = step
        visited.add(node)
    return carrying


def vjp(function: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Call `function`, and return its result and its pullback.

    The pullback takes a cotangent of the result, and gives a tuple with one for each argument.
    """
    marks = mapped(_marked, primals, Leaf)
    inputs = set(found(marks, Node))
    history: dict[Node, Derivation] = {}
    with LOCK:
        HISTORIES.append(history)
    try:
        result = mapped(_result, function(*mapped(Array._new, marks, Node)), Leaf)
        outputs = mapped(Array._read, result, Array)
        escaped = [node for node, step in list(history.items()) if step.op is ESCAPE]
        with LOCK:
            steps = _between(inputs, found(outputs, Node) + escaped, history)
    finally:
        with LOCK:
            HISTORIES[:] = [other for other in HISTORIES if other is not history]
    for node in escaped:
        if node in steps:
            raise TypeError(f"cannot differentiate through {steps[node].data}: write to a copy")

    def pullback(cotangent: Any) -> Any:
        totals = Cotangents(inputs | steps.keys())
        for output, given in _pairs(outputs, cotangent):
            given = asarray(given, device=output.device.name)
            if given.shape != output.shape:
                raise ValueError(
                    f"the cotangent has shape {given.shape}, but the result {output.shape}"
                )
            totals.add(output, given)
        for node in reversed(steps):
            totals.pull_back(node, steps[node])
        return mapped(totals.result, marks, Node)

    return result, pullback


def _result(value: Any) -> Array:
    if not isinstance(value, Array):
        raise TypeError(
            f"the function must return fuse arrays, not {type(value).__name__}: a value that "
            "leaves fuse, through float() or np.asarray(), has no gradient"
        )
    return value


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
        gradients = dict(zip(places, pullback(fuse.ones_like(value))))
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
