"""Handing a result back: as a new array, or through `out=`."""

from typing import Any

import numpy as np

from fuse.base.elements import BOOL
from fuse.engine.runtime import to_host
from fuse.frontend.arrays import Array
from fuse.ir.graph import Node
from fuse.recording import recorder
from fuse.recording.operators import operands, store


def deliver(node: Node, out: Any, name: str, casting: Any = "same_kind", where: Any = True) -> Any:
    """By a ufunc's rules. Where `where` is false, `out` keeps its values, or else they are zero."""
    if not isinstance(out, Array | np.ndarray | None):
        raise TypeError(f"{name}: `out` must be an array, not {type(out).__name__}")
    mask = None if where is True else mask_of(where, node)
    if isinstance(out, Array):
        store(out, node, name, casting, mask)
    elif out is not None:
        np.copyto(out, Array._new(node)._value(), casting, to_host(mask) if mask else True)
    else:
        node = recorder.where(mask, recorder.inner(node), node.dtype.type(0)) if mask else node
        return Array._new(node)
    return out


def deliver_exactly(node: Node, out: Any, name: str) -> Any:
    """For functions with rules of their own for an `out` that differs. NumPy answers those."""
    given = getattr(out, "shape", None), getattr(out, "dtype", None)
    if out is not None and given != (node.shape, node.dtype):
        raise TypeError(f"{name}: `out` is not {node.dtype} of shape {node.shape}")
    return deliver(node, out, name)


def mask_of(where: Any, beside: Node) -> Node:
    """A `where=` argument as a node."""
    mask: Node
    (mask,) = operands(where, beside=(Array._new(beside),))
    if mask.dtype != BOOL and hasattr(where, "dtype"):
        raise TypeError(f"`where` must be boolean, not {mask.dtype}")
    return recorder.cast(mask, BOOL)
