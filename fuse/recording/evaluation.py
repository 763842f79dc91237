# cython: annotation_typing=False, auto_pickle=False
"""Asking for values."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fuse.base.backend import Device
from fuse.base.elements import Host, supported
from fuse.base.primitives import LOAD
from fuse.engine.policy import is_inflated
from fuse.engine.runtime import bound_memory, compute, to_host
from fuse.ir.graph import LOCK, Node
from fuse.recording.handle import Handle, placed
from fuse.recording.journal import SCALARS, unexplained


def flatten(arrays: Any, caller: str) -> Iterator[Any]:
    """The arrays and scalars in nested lists, tuples and dicts."""
    foreign = isinstance(arrays, np.ndarray) and not supported(arrays.dtype)
    if isinstance(arrays, Handle | np.generic) or foreign:
        yield arrays
    elif isinstance(arrays, list | tuple | dict):
        for item in arrays.values() if isinstance(arrays, dict) else arrays:
            yield from flatten(item, caller)
    else:
        raise TypeError(
            f"{caller} takes fuse arrays, not {type(arrays).__name__}: convert with fuse.asarray"
        )


def wanted_node(array: Any) -> Node | None:
    """What to compute for `array`, if anything: for a view its cell, so that the work is kept."""
    cell = array._cell if isinstance(array, Handle) else None
    node = None if cell is None else cell.node
    if node is None or node.op is LOAD:
        return None
    # A small part of something that may not even fit in memory is computed by itself.
    is_part = not array._is_whole() and 4 * array.size < node.size
    return array._read() if is_part and is_inflated(node) else node


def compute_ahead(array: Handle) -> None:
    """Compute a cell before the lock is taken for more, so that other threads can run meanwhile."""
    node = wanted_node(array)
    if node is not None and node is array._cell.node:  # type: ignore[union-attr]
        compute([node])
        bound_memory()


def values_of(array: Handle) -> Host:
    """The elements on the host. On the CPU they are not copied: read them, and do not keep them."""
    cell, host = array._cell, array._host
    if host is not None or cell is None:
        result: Host = host
        return result
    compute_ahead(array)
    with LOCK:
        node = wanted_node(array)
        if node is not None and node is not cell.node:
            return to_host(node)
        if node is not None:
            compute([node])
            bound_memory()
        if cell.node is None and cell.stored is not None and cell.device.name == "cpu":
            return placed(cell.stored.buffer.host_memory(), array._linked())
        node = array._read()
    return to_host(node)


def as_scalar(array: Handle) -> Any:
    """A 0-d array's value, which remembers the plan that made it."""
    scalar = values_of(array)[()]
    node = array._cell and array._cell.node
    if node and node.op is LOAD and node.data.origin and array._is_value:
        SCALARS.append((scalar, node.data.origin))
    return scalar


def evaluate(*arrays: Any) -> None:
    """Compute these arrays together, sharing kernels and loads. On a GPU this does not wait."""
    if len(arrays) != 1 or not isinstance(arrays[0], Handle):
        arrays = tuple(flatten(arrays, "evaluate"))
    nodes = [node for node in map(wanted_node, arrays) if node is not None]
    for group in by_device(nodes):
        compute(group)
        bound_memory()


def store_for_numpy(arrays: Sequence[Handle]) -> None:
    """Compute the pending ones. The journal keeps their plans, so that `explain` shows all."""
    pending, nodes = [], []
    for array in arrays:
        if (node := wanted_node(array)) is not None and not array._is_traced:
            pending.append(array)
            nodes.append(node)
    if nodes:
        compute(nodes)
        bound_memory()
    for array, node in zip(pending, nodes):
        array._entry = entry = unexplained(array)
        entry.plan = node.data.origin


def by_device(nodes: list[Node]) -> list[list[Node]]:
    if len(nodes) == 1:
        return [nodes]
    groups: dict[Device, list[Node]] = {}
    for node in nodes:
        groups.setdefault(node.device, []).append(node)
    return list(groups.values())
