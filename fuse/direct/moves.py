# cython: annotation_typing=False, infer_types=True
"""Inner loops that only move elements. NumPy publishes none.

Their state is the address of the elements' size. Each common size gets a copy of the loop, in
which the C compiler turns `memcpy` into one instruction.
"""

from typing import Any

import cython
from cython.cimports.libc.string import memcpy


def copy_loop(starts: Any, count: Any, steps: Any, itemsize: Any) -> None:
    size = cython.cast(cython.p_Py_ssize_t, itemsize)[0]
    if steps[0] == size and steps[1] == size:
        memcpy(starts[1], starts[0], count[0] * size)
    elif size == 8:
        _copy(starts[0], steps[0], starts[1], steps[1], count[0], 8)
    elif size == 4:
        _copy(starts[0], steps[0], starts[1], steps[1], count[0], 4)
    elif size == 1:
        _copy(starts[0], steps[0], starts[1], steps[1], count[0], 1)
    else:
        _copy(starts[0], steps[0], starts[1], steps[1], count[0], size)


def _copy(source: Any, step: int, target: Any, stride: int, count: int, size: int) -> None:
    if not step and stride == size:  # a fill, which can then use vectors
        element = cython.declare(cython.double[2])
        memcpy(element, source, size)
        for k in range(count):
            memcpy(target + k * size, element, size)
    else:
        for k in range(count):
            memcpy(target + k * stride, source + k * step, size)


def where_loop(starts: Any, count: Any, steps: Any, itemsize: Any) -> None:
    size = cython.cast(cython.p_Py_ssize_t, itemsize)[0]
    if size == 8:
        _choose(starts, steps, count[0], 8)
    elif size == 4:
        _choose(starts, steps, count[0], 4)
    elif size == 1:
        _choose(starts, steps, count[0], 1)
    else:
        _choose(starts, steps, count[0], size)


def _choose(starts: Any, steps: Any, count: int, size: int) -> None:
    mask, x, y, target = starts[0], starts[1], starts[2], starts[3]
    by_mask, by_x, by_y, by_target = steps[0], steps[1], steps[2], steps[3]
    for k in range(count):
        # By arithmetic, since a branch on a random mask is mispredicted half of the time.
        yes = cython.cast(cython.Py_ssize_t, x + k * by_x)
        no = cython.cast(cython.Py_ssize_t, y + k * by_y)
        source = no + ((yes - no) & -cython.cast(cython.Py_ssize_t, mask[k * by_mask] != 0))
        memcpy(target + k * by_target, cython.cast(cython.p_char, source), size)


def place_loop(starts: Any, count: Any, steps: Any, itemsize: Any) -> None:
    size = cython.cast(cython.p_Py_ssize_t, itemsize)[0]
    if size == 8:
        _place(starts[0], steps[0], starts[1], starts[2], steps[2], count[0], 8)
    elif size == 4:
        _place(starts[0], steps[0], starts[1], starts[2], steps[2], count[0], 4)
    else:
        _place(starts[0], steps[0], starts[1], starts[2], steps[2], count[0], size)


def _place(
    mask: Any, step: int, value: Any, target: Any, stride: int, count: int, size: int
) -> None:
    """An element that is not chosen is not written, as another thread may be writing to it."""
    room = cython.declare(cython.char[16])
    spare = cython.cast(cython.Py_ssize_t, cython.address(room[0]))
    for first in range(0, count, 8):
        if step == 1 and first + 8 <= count and is_blank(mask + first):
            continue
        for k in range(first, min(first + 8, count)):
            chosen = -cython.cast(cython.Py_ssize_t, mask[k * step] != 0)
            place = spare + ((cython.cast(cython.Py_ssize_t, target + k * stride) - spare) & chosen)
            memcpy(cython.cast(cython.p_char, place), value, size)


def is_blank(mask: Any) -> Any:
    """Whether the next eight are all false."""
    word = cython.declare(cython.ulonglong, 0)
    memcpy(cython.address(word), mask, 8)
    return word == 0
