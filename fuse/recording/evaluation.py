"""Asking for values."""

from collections.abc import Iterator
from math import prod
from typing import Any

from fuse.base.backend import Device
from fuse.base.primitives import LOAD
from fuse.engine.reuse import is_inflated
from fuse.engine.runtime import compute
from fuse.ir.graph import Node
from fuse.recording.handle import Handle, Link


def flatten(arrays: Any, caller: str) -> Iterator[Handle]:
    """The arrays in nested lists, tuples and dicts."""
    if isinstance(arrays, Handle):
        yield arrays
    elif isinstance(arrays, list | tuple | dict):
        for item in arrays.values() if isinstance(arrays, dict) else arrays:
            yield from flatten(item, caller)
    else:
        raise TypeError(
            f"{caller} takes fuse arrays, not {type(arrays).__name__}: convert with fuse.asarray"
        )


def wanted_node(array: Handle) -> Node:
    """What to compute for `array`: for a view its base, so that the work is kept."""
    link = array._link
    if not isinstance(link, Link):
        return array._read()
    base = link.base._read()
    # A small part of something that may not even fit in memory is computed by itself.
    if base.op is not LOAD and 4 * prod(link.view.shape) < base.size and is_inflated(base):
        return array._read()
    return base


def result_node(array: Handle) -> Node:
    """The node to read `array` from."""
    if array._node is not None:
        return array._node
    wanted = wanted_node(array)
    compute([wanted])
    source = array._source()
    return wanted if type(source) is Node and source.op is not LOAD else array._read()


def evaluate(*arrays: Any) -> None:
    """Compute these arrays together, sharing kernels and loads. On a GPU this does not wait."""
    if len(arrays) == 1 and isinstance(arrays[0], Handle):
        return compute([wanted_node(arrays[0])])
    for nodes in by_device([wanted_node(array) for array in flatten(arrays, "evaluate")]):
        compute(nodes)


def by_device(nodes: list[Node]) -> list[list[Node]]:
    groups: dict[Device, list[Node]] = {}
    for node in nodes:
        groups.setdefault(node.device, []).append(node)
    return list(groups.values())
