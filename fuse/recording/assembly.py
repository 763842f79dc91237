"""Joining, padding and rolling by copying slices, where on the CPU that beats a gather.

A gather works out a 64-bit position for every element. That hides behind memory traffic only in
large arrays of wide elements, and saves nothing if its source must be stored anyway. Here such a
source is computed straight into its place in the result. A roll is a window on a copy with
periodic margins, so all the rolls of a stencil are plain loads from one buffer.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any, TypeAlias
from weakref import WeakValueDictionary, ref

import numpy as np

from fuse.base.elements import DType, Host
from fuse.base.layout import Shape, View, dot, index, whole
from fuse.base.primitives import COPY, GATHER, LOAD, VIEW
from fuse.base.settings import current
from fuse.engine.bounds import user_frame
from fuse.engine.reuse import is_inflated
from fuse.engine.runtime import compute, to_host
from fuse.engine.writes import COPIES, numpy_may_help, store
from fuse.ir.graph import HISTORIES, LOCK, Node, copy_of, load, reachable, view_of
from fuse.ir.storage import SMALL_BYTES, Buffer, Stored, adopt, allocate
from fuse.recording import gathers, recorder
from fuse.recording.handle import Handle

Widths: TypeAlias = tuple[tuple[int, int], ...]  # before and after, for each axis

CACHED_BYTES = 2 << 20  # up to here a copy costs less than recording and running a gather
LONG_RUN = 64  # adjacent elements, from which a gather mostly loads whole vectors
VAST = 1 << 21  # elements, from which evaluated arrays may be copied outside a loop too
MARGIN_SHARE = 16  # a margin is at most this part of its axis
MAX_REMEMBERED = 64


class Frame(Buffer):
    """An array with periodic margins. It is never written to."""

    __slots__ = ("__weakref__", "inside", "margins")

    inside: View
    margins: Shape


# The margins that rolls of each shape have needed, so that a loop's next frame has them at once.
_margins: dict[Shape, Shape] = {}
# The last roll of each array that was left to a gather.
_gathered: WeakValueDictionary[Any, Node] = WeakValueDictionary()
# For each call in a user's code, whether it has been given what came of an earlier one.
_calls: dict[tuple[int, int], bool] = {}


def may_run_now(nodes: Sequence[Node]) -> bool:
    """Whether copying may be considered. Otherwise the call stays recorded, to be fused."""
    if not may_copy(nodes):
        return False
    vast = sum([node.size for node in nodes]) >= VAST
    return (vast and all([_source(node).op is LOAD for node in nodes])) or _is_looping(nodes)


def _is_looping(nodes: Sequence[Node]) -> bool:
    """Whether the user's call is a step of a time loop."""
    frame = user_frame()
    call = id(frame.f_code), frame.f_lasti
    known = _calls.get(call)
    if known is None and len(_calls) >= 16 * MAX_REMEMBERED:
        _calls.clear()
    if not known:
        with LOCK:
            _calls[call] = known = known is not None and any(map(_is_gathered, reachable(nodes)))
    return known


def _is_gathered(node: Node) -> bool:
    return node.op is GATHER or (node.op is LOAD and node.data.buffer.gathered)


def may_copy(nodes: Sequence[Node]) -> bool:
    """Whether these may be evaluated now, and copied with NumPy's help."""
    return not HISTORIES and all([numpy_may_help(node.device) for node in nodes])


def may_store(nodes: Sequence[Node]) -> bool:
    """`may_copy`, unless one is shared memory, which is read late, or is too large to store."""
    sources = map(_source, nodes)
    late = any([s.data.buffer.shared if s.op is LOAD else is_inflated(s) for s in sources])
    return not late and may_copy(nodes)


def should_copy(nodes: Sequence[Node], size: int, run: int) -> bool:
    """Whether to copy `nodes` into a result of `size`, in stretches of `run` adjacent elements."""
    if not may_store(nodes):
        return False
    sources = [_source(node) for node in nodes]
    itemsize = max([node.dtype.itemsize for node in nodes])
    if size < current().min_kernel_size or itemsize < 4 or run < LONG_RUN:
        return True
    pending = [source for source in sources if source.op is not LOAD]
    if not pending:
        return size * itemsize <= CACHED_BYTES or any(map(_is_framed, sources))
    return not all(
        gathers.is_movable(s, size) and not any(map(_is_framed, reachable([s]))) for s in pending
    )


def _source(node: Node) -> Node:
    while node.op in (VIEW, COPY) and type(node.args[0]) is Node:
        node = node.args[0]
    return node


def _is_framed(node: Node) -> bool:
    return node.op is LOAD and type(node.data.buffer) is Frame


def _blank(like: Node, shape: Shape, dtype: DType) -> Stored:
    if prod(shape) * dtype.itemsize <= SMALL_BYTES:
        return adopt(like.device, np.empty(shape, dtype))
    return allocate(like.device, shape, dtype)


def _place(array: Handle, node: Node, target: Stored) -> None:
    """Store `array`, which was read as `node`. If that is pending, it stays there."""
    base = _source(node)
    viewed = node.op is VIEW and base.op is not LOAD and base.size <= 2 * node.size
    if viewed and not (base.size == node.size and gathers.is_movable(base, base.size)):
        compute([base])  # or a loop's state would stay pending behind its view
    node = _plain(node)
    stays = array._node is node and 2 * node.nbytes > target.buffer.nbytes
    store(target, node, stays)
    if stays and node.op is not LOAD:
        node.become(target)
        array._node = copy_of(node)  # an array's own memory is in C order


def _plain(node: Node) -> Node:
    """`node` as a load, if it only copies or views one."""
    if node.op not in (VIEW, COPY) or type(node.args[0]) is not Node:
        return node
    source = node.args[0]
    while source.op is COPY and getattr(source.args[0], "shape", None) == source.shape != ():
        source = source.args[0]
    if source.op is LOAD and node.op is VIEW:
        return view_of(source, node.data)
    return source if source.op is LOAD and source.shape == node.shape else node


def _joined_small(nodes: Sequence[Node], axis: int, shape: Shape, dtype: DType, few: bool) -> Host:
    """A `few` nodes are evaluated together, to share kernels. Many would make one vast kernel."""
    if few:
        compute([node for node in map(_plain, nodes) if not _is_number(node)])
    hosts = [
        np.full(n.shape, _source(n).args[0]) if _is_number(n) else to_host(_plain(n)) for n in nodes
    ]
    return np.concatenate(hosts, axis, out=np.empty(shape, dtype), casting="unsafe")


def _is_number(node: Node) -> bool:
    return _source(node).op is COPY


def joined(
    arrays: Sequence[Handle],
    nodes: Sequence[Node],
    axis: int,
    shape: Shape,
    dtype: DType,
    few: bool,
) -> Node:
    """The arrays, which were read as `nodes`, side by side."""
    with LOCK:
        if prod(shape) < current().min_kernel_size:
            return load(adopt(nodes[0].device, _joined_small(nodes, axis, shape, dtype, few)))
        result = _blank(nodes[0], shape, dtype)
        strides = result.view.strides
        starts = [0]
        for node in nodes:
            starts.append(starts[-1] + node.shape[axis] * strides[axis])
        # The largest first, since the others may be slices of it.
        order = (
            sorted(range(len(nodes)), key=lambda i: -nodes[i].size) if few else range(len(nodes))
        )
        for i in order:
            target = result.part(View(nodes[i].shape, strides, starts[i]))
            _place(arrays[i], recorder.convert(nodes[i], dtype), target)
        return load(result)


def padded(array: Handle, widths: Widths, mode: str, fills: Any) -> Node:
    """Except in the constant and edge modes, each width must be less than its axis."""
    with LOCK:
        node = array._read()
        shape, inside, borders = _borders(node.shape, widths, mode)
        result = _blank(node, shape, node.dtype)
        _place(array, node, result.part(inside))
        host = result.host
        for axis, side, border, source in borders:
            host[border] = host[source] if source else fills[axis][side]
        return load(result)


@lru_cache(maxsize=256)
def _borders(shape: Shape, widths: Widths, mode: str) -> tuple[Shape, View, list[tuple[Any, ...]]]:
    """The padded shape, its inside, and each border with the slice that it copies, in order."""
    outer = tuple(extent + sum(pair) for extent, pair in zip(shape, widths))
    strides = whole(outer).strides
    borders = []
    for axis, (extent, (before, after)) in enumerate(zip(shape, widths)):
        end, lead = before + extent, (slice(None),) * axis
        skip = mode == "reflect"
        mirrored = np.s_[2 * before - 1 + skip : before - 1 + skip : -1]
        stop = end - 1 - skip - after
        sources: Any = {
            "constant": (None, None),
            "edge": np.s_[before : before + 1, end - 1 : end],
            "wrap": np.s_[end - before : end, before : before + after],
        }.get(mode, (mirrored, np.s_[end - 1 - skip : stop if stop >= 0 else None : -1]))
        for side, (width, border) in enumerate(zip((before, after), np.s_[:before, end:])):
            if width:
                borders.append(
                    (axis, side, (*lead, border), sources[side] and (*lead, sources[side]))
                )
    return outer, View(shape, strides, dot([before for before, _ in widths], strides)), borders


def rolled(array: Handle, shifts: Sequence[int]) -> Node | None:
    """`array`, which is not empty, shifted along each axis; None if it is only to be recorded."""
    with LOCK:
        node = array._read()
        base, layout, _, lenses = array._linked()
        if base._node is None or not may_run_now([node]):
            return None
        shape = node.shape
        # The shorter way round.
        shifts = [(shift + n // 2) % n - n // 2 for shift, n in zip(shifts, shape)]
        if not any(shifts):
            return node
        start = _plain(node)
        if _is_framed(start):
            frame, view = start.data.buffer, start.data.view
            is_window = view[:2] == frame.inside[:2]
            if is_window and (window := _window(frame, view.offset, shifts, node.dtype)):
                return window
        key = ref(base._node), layout, lenses
        frame = COPIES[key]() if COPIES.get(key) else None
        if frame and (window := _window(frame, frame.inside.offset, shifts, node.dtype)):
            return window

        if not may_store([node]):
            return None
        # Margins pay from an array's second roll, or if it must be stored anyway.
        near = all([abs(shift) * MARGIN_SHARE <= n for shift, n in zip(shifts, shape)])
        again = key in COPIES or ((earlier := _gathered.get(key)) and earlier.op is not LOAD)
        if len(COPIES) >= MAX_REMEMBERED:
            COPIES.clear()
        if not (near and again):
            moves = Counter({axis: shift for axis, shift in enumerate(shifts) if shift})
            if not should_copy([node], node.size, prod(shape[max(moves) :])):
                result = _gathered[key] = gathers.roll(array, moves)
                return result
            COPIES.setdefault(key, None)
            if not near or (start.op is LOAD and shape not in _margins):
                return _swapped(node, shifts)
        frame = _framed(array, node, shifts)
        COPIES[key] = ref(frame)
        return _window(frame, frame.inside.offset, shifts, node.dtype)


def _window(frame: Frame, offset: int, shifts: Sequence[int], dtype: DType) -> Node | None:
    """The roll of the window at `offset`, if the margins reach that far."""
    shape, strides, _ = frame.inside
    rest = offset
    for stride, margin, shift in zip(strides, frame.margins, shifts):
        place, rest = divmod(rest, stride)
        if not 0 <= place - shift <= 2 * margin:
            return None
    return load(Stored(frame, View(shape, strides, offset - dot(shifts, strides)), dtype))


def _framed(array: Handle, node: Node, shifts: Sequence[int]) -> Frame:
    shape = node.shape
    # Powers of two, so that a sweep over shifts needs few frames.
    needed = [shift and 1 << (abs(shift) - 1).bit_length() for shift in shifts]
    margins = tuple(map(max, needed, _margins.get(shape, needed)))
    if len(_margins) == MAX_REMEMBERED:
        _margins.clear()
    _margins[shape] = margins
    outer, inside, borders = _borders(shape, tuple(zip(margins, margins)), "wrap")
    plain = _blank(node, outer, node.dtype).buffer
    frame = Frame(plain.device, plain.owner, plain.nbytes, plain._pointer)
    frame.inside, frame.margins = inside, margins
    _place(array, node, Stored(frame, inside, node.dtype))
    host = Stored(frame, whole(outer), node.dtype).host
    for _, _, border, source in borders:
        host[border] = host[source]
    return frame


def _swapped(node: Node, shifts: Sequence[int]) -> Node:
    """A roll as a copy of each of its blocks."""
    if (node := _plain(node)).op is not LOAD:
        compute([node])
    result = _blank(node, node.shape, node.dtype)
    moves = [
        [np.s_[shift:, :-shift], np.s_[:shift, -shift:]] if shift else [np.s_[:, :]]
        for shift in shifts
    ]
    for move in product(*moves):
        to, source = zip(*move)
        store(result.part(index(result.view, to)), view_of(node, index(result.view, source)))
    return load(result)
