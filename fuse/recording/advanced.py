"""Indexing by integer arrays and masks, by NumPy's rules."""

from math import prod
from typing import Any

import numpy as np

from fuse.base.elements import BOOL, INT64
from fuse.base.layout import Shape, View, broadcast, broadcast_shapes, index, is_basic, whole
from fuse.engine.runtime import to_host
from fuse.ir.graph import Node
from fuse.recording import gathers, recorder
from fuse.recording.handle import Handle
from fuse.recording.ranges import extremes, is_distinct, range_of
from fuse.recording.transfer import from_host

_WHOLE = slice(None)
SHORT_LIST = 16


def _index_array(item: Any) -> Any:
    """One item of an index as a node, or as a NumPy array if it comes from the host."""
    if is_basic(item):
        return item
    if isinstance(item, Handle):
        result: Any = item._read()
    elif hasattr(item, "__index__") and not hasattr(item, "dtype") and type(item) is not bool:
        return item.__index__()
    else:
        result = np.asarray(item)
        if not result.size and not isinstance(item, np.ndarray):
            result = result.astype(INT64)
    if result.dtype.kind not in "biu":
        raise IndexError(
            "only integers, slices (`:`), ellipsis (`...`), None and integer or boolean arrays "
            f"are valid indices, not {result.dtype}"
        )
    return result


def _is_mask(item: Any) -> bool:
    return not is_basic(item) and item.dtype == BOOL


def _axes_taken(item: Any) -> int:
    return len(item.shape) if _is_mask(item) else int(item is not None and item is not ...)


def _check_mask(mask: Any, shape: Shape, first: int) -> None:
    for axis, (extent, own) in enumerate(zip(shape[first:], mask.shape), first):
        if own != extent and own:
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis}; size of axis is "
                f"{extent} but size of corresponding boolean axis is {own}"
            )


def in_range(item: Any, extent: int, axis: int, beside: Handle) -> Node:
    """An integer index as a node in [0, extent). It is checked now, or on a GPU as it is used."""
    if type(item) is not Node:
        host = np.asarray(item).astype(INT64, copy=False)
        node = from_host(host, beside._device)
        low, high = (int(host.min()), int(host.max())) if host.size else (0, -1)
    else:
        recorder.check_devices(beside._device, item.device)
        if item.size and not extent:
            raise IndexError(f"an index is out of bounds for axis {axis} with size 0")
        node = recorder.inner(recorder.cast(item, INT64)) if item.dtype != INT64 else item
        if not item.size or (item.dtype.kind == "u" and extent >> 8 * item.dtype.itemsize):
            return node  # a full lookup table has a place for every index
        low, high = range_of(node)
        if low < -extent or high >= extent:
            if item.device.name != "cpu":
                return gathers.checked_index(item, extent, axis)
            host = to_host(item)  # which makes it a load
            low, high = (
                extremes(host.view(INT64)) if item.dtype == gathers.UINT64 else range_of(item)
            )
    if node.size and (low < -extent or high >= extent):
        bad = high if high >= extent else low
        raise IndexError(f"index {bad} is out of bounds for axis {axis} with size {extent}")
    if low < 0:
        wrapped = recorder.step("add", node, extent)
        node = recorder.inner(recorder.where(recorder.step("less", node, 0), wrapped, node))
    return node


def _locate(array: Handle, items: list[Any]) -> tuple[View, list[tuple[Node, int]]]:
    """Where the chosen elements are in the cell; see `gathers.positions`."""
    shape = array.shape
    spare = len(shape) - sum(map(_axes_taken, items))
    basic: list[Any] = []
    found: list[tuple[int, Any, int]] = []  # each index's axis in the view, and in the array
    places: list[int] = []
    axis = position = 0
    for place, item in enumerate(items):
        if item is None or item is ... or type(item) is slice:
            basic.append(item)
            position += spare if item is ... else 1
            axis += spare if item is ... else item is not None
            continue
        places.append(place)
        parts = [item]
        if _is_mask(item):
            _check_mask(item, shape, axis)
            if type(item) is Node:
                parts = gathers.nonzero(recorder.reshape(item, item.shape or (1,)))
            else:
                parts = list(np.atleast_1d(item).nonzero())
        for part in parts:
            # A 0-d mask adds an axis, and picks it once or not at all.
            basic.append(_WHOLE if _axes_taken(item) else None)
            found.append((position, part, axis))
            position, axis = position + 1, axis + bool(_axes_taken(item))

    extents, strides, offset = index(array._layout(), tuple(basic))
    shapes = [tuple(getattr(part, "shape", ())) for _, part, _ in found]
    try:
        chosen = broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(
            "shape mismatch: indexing arrays could not be broadcast together with shapes "
            + " ".join(map(str, shapes))
        ) from None
    # Their axes stand where they did if they were adjacent, and otherwise first.
    first = found[0][0] if places[-1] - places[0] < len(places) else 0
    rest = [axis for axis in range(len(extents)) if all(axis != f[0] for f in found)]
    before, after = rest[:first], rest[first:]
    view = View(
        (*(extents[a] for a in before), *chosen, *(extents[a] for a in after)),
        (*(strides[a] for a in before), *(0,) * len(chosen), *(strides[a] for a in after)),
        offset,
    )
    if 0 in chosen:
        return view, []
    nodes = [in_range(part, extents[position], axis, array) for position, part, axis in found]
    padded = [recorder.reshape(node, node.shape + (1,) * len(after)) for node in nodes]
    return view, [(node, strides[position]) for node, (position, _, _) in zip(padded, found)]


def positions_of(array: Handle, key: tuple[Any, ...]) -> Node:
    """Where each element of `array[key]` is in the cell."""
    items = list(map(_index_array, key))
    if all(map(is_basic, items)):
        return gathers.positions(index(array._layout(), tuple(items)), [], array._device)
    return gathers.positions(*_locate(array, items), array._device)


def _leading_mask(array: Handle, items: list[Any]) -> Node | None:
    """The mask of `a[mask]` or `a[mask, :]`, as a node."""
    mask, *rest = items
    plain = all(item is ... or (type(item) is slice and item == _WHOLE) for item in rest)
    if not (_is_mask(mask) and plain and sum(map(_axes_taken, items)) <= len(array.shape)):
        return None
    _check_mask(mask, array.shape, 0)
    if not mask.shape or 0 in mask.shape:
        return None
    return mask if type(mask) is Node else from_host(mask, array._device)


def read(array: Handle, key: tuple[Any, ...]) -> Node:
    items = list(map(_index_array, key))
    mask = _leading_mask(array, items)
    if mask and mask.shape == array.shape:
        return gathers.select(array._read(), mask)
    if (basic := _as_slices(array, items)) is not None:
        return array._view(index(array._layout(), basic))._read()
    return gathers.pick(array, *_locate(array, items))


def _as_slices(array: Handle, items: list[Any]) -> tuple[Any, ...] | None:
    """A key such as `[..., [2, 1, 0]]`, whose only index is a short evenly spaced list."""
    places = [i for i, item in enumerate(items) if item is not ... and type(item) is not slice]
    if len(places) != 1 or type(host := items[places[0]]) is not np.ndarray:
        return None
    if host.ndim != 1 or not 1 < len(host) <= SHORT_LIST or host.dtype == BOOL:
        return None
    values, place = host.tolist(), places[0]
    step = values[1] - values[0]
    stop = values[-1] + step
    if not step or min(values) < 0 or values != list(range(values[0], stop, step)):
        return None
    key = (*items[:place], slice(values[0], stop if stop >= 0 else None, step), *items[place + 1 :])
    axis = place - len(items) if any(item is ... for item in items[:place]) else place
    fits = -len(array.shape) <= axis < len(array.shape) and max(values) < array.shape[axis]
    return key if fits else None


def write(array: Handle, key: tuple[Any, ...], value: Any) -> None:
    """Assign a node or NumPy scalar of the array's type."""
    cell, _, writeable, lenses = array._linked()
    if not writeable:
        raise ValueError("assignment destination is read-only")
    items = list(map(_index_array, key))
    is_node = type(value) is Node
    # This rewrites the other elements too, which would undo what is written to them meanwhile.
    if not array._is_fixed() and (mask := _leading_mask(array, items)):
        trailing = len(array.shape) - len(mask.shape)
        if not trailing and is_node and len(value.shape) <= 1 and value.size != 1:
            return array._write(gathers.place(array._read(), mask, value))
        if len(value.shape) <= trailing or value.shape == (1,):
            broadcast(whole(value.shape), (1, *array.shape[len(mask.shape) :]))
            mask = recorder.reshape(mask, mask.shape + (1,) * trailing)
            return array._write(recorder.where(mask, value, array._read()))
    if lenses:
        plain = array._array(array._read())
        write(plain, key, value)
        return array._write(plain._read())
    view, indices = _locate(array, items)
    if is_node:
        recorder.check_devices(array._device, value.device)
        value = recorder.fitted(value, view.shape)
    if 0 not in view.shape:
        array._note_write()
        at = gathers.positions(view, indices, array._device)
        gathers.put(cell, at, value, may_repeat=not array._is_whole() or _may_repeat(indices))
    return None


def _may_repeat(indices: list[tuple[Node, int]]) -> bool:
    """Whether these may name an element twice. Those of `a[arange(n), labels]` cannot."""
    count = prod(broadcast_shapes(*[node.shape for node, _ in indices]))
    return not any([node.size == count and is_distinct(node) for node, _ in indices])
