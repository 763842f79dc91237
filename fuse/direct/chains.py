# cython: annotation_typing=False, auto_pickle=False, infer_types=True
"""Several elementwise calls in one pass, a tile at a time, with no plan and no compiler.

In `a - 2 * (column * row)`, only a tile of each product ever exists, in the nearest cache.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.fuse.direct import capi
from cython.cimports.fuse.direct.chains import MAX_STEPS, TILE, TILE_BYTES, Work
from cython.cimports.fuse.direct.loops import Loops
from cython.cimports.fuse.direct.moves import copy_loop, where_loop
from cython.cimports.fuse.direct.operands import ABSENT, MAX_RANK, Operand, describe, dtype_for
from cython.cimports.fuse.direct.walking import MAX_OPERANDS, walk

capi.PyArray_ImportNumPyAPI()

_LOOPS: dict[Any, Any] = {}


class Chain:
    steps: Any
    count: int
    tiles: int
    inputs: int
    dtype: Any
    shape: Any

    def _add(self, function: Any, places: list[int], dtypes: list[Any]) -> bool:
        step = self.steps + self.count
        step.count = len(places)
        for k in range(step.count):
            if dtypes[k] != dtype_for(dtypes[k].num) or dtypes[k].kind == "c":
                return False
            step.places[k], step.sizes[k] = places[k], dtypes[k].itemsize
        self.count += 1
        if function is None or function is np.where:
            step.function = copy_loop if function is None else where_loop
            step.state = step.sizes + step.count - 1
            return bool(dtypes[-1] == dtypes[-2] == dtypes[step.count // 4])
        if function not in _LOOPS:
            _LOOPS[function] = Loops(function)
        loops = _LOOPS[function]
        loop = loops.find(dtypes[0].num, dtypes[1].num if step.count == 3 else ABSENT)
        if loop is None or not loop.in_rows or function is np.power:  # which may raise
            return False
        step.function, step.state = loop.function, loop.state
        return [loop.first, loop.second, loop.result] == [dtypes[k].num for k in (0, -2, -1)]

    def __call__(self, *inputs: Any, out: Any = None) -> Any:
        """`out` may be one of the inputs, but must not overlap any in another way."""
        arrays = [np.asarray(each) for each in inputs]
        arrays.append(np.empty(self.shape, self.dtype) if out is None else out)
        operands, work = cython.declare(Operand[MAX_OPERANDS]), cython.declare(Work)
        for k in range(self.inputs + 1):
            describe(arrays[k], operands + k)
        scratch = np.empty((self.tiles + 1) * TILE_BYTES, np.uint8)
        start = capi.fields(scratch).data
        work.steps, work.count = self.steps, self.count
        work.tiles = start + (-cython.cast(cython.size_t, start) & 63)
        walk(_chain_loop, cython.address(work), operands, self.inputs + 1, True)
        return arrays[-1]


def chain_of(calls: Any, inputs: int, shape: Any) -> Any:
    """One function for `calls` in turn, which gives the last one's result; or None.

    Each call is a ufunc, `numpy.where` or None for a copy; its arguments' numbers; and their dtypes
    and its own. The inputs are numbered first, and then the calls.
    """
    if len(calls) > MAX_STEPS or inputs >= MAX_OPERANDS or len(shape) > MAX_RANK or 0 in shape:
        return None
    chain = Chain()
    chain.inputs, chain.shape, chain.dtype = inputs, shape, calls[-1][2][-1]
    if calls[-1][0] is not None and len(calls[-1][1]) == 1:
        # Some of NumPy's loops of one operand have had faults with a strided result.
        calls = [*calls, (None, [inputs + len(calls) - 1], [chain.dtype] * 2)]
    last_use = {arg: number for number, call in enumerate(calls) for arg in call[1]}
    places, free = list(range(inputs)), list[int]()
    for number, (function, args, dtypes) in enumerate(calls):
        if not free:
            free.append(~chain.tiles)
            chain.tiles += 1
        places.append(inputs if number == len(calls) - 1 else free.pop())
        if not chain._add(function, [*[places[arg] for arg in args], places[-1]], dtypes):
            return None
        free += [places[arg] for arg in set(args) if arg >= inputs and last_use[arg] == number]
    return chain


def _chain_loop(starts: Any, count: Any, strides: Any, state: Any) -> None:
    work, first = cython.cast(cython.pointer[Work], state), 0
    here, steps = cython.declare(cython.p_char[4]), cython.declare(cython.Py_ssize_t[4])
    while first < count[0]:
        length = min(count[0] - first, TILE)
        for number in range(work.count):
            step = work.steps + number
            for k in range(step.count):
                place = step.places[k]
                if place >= 0:
                    here[k], steps[k] = starts[place] + first * strides[place], strides[place]
                else:
                    here[k], steps[k] = work.tiles + ~place * TILE_BYTES, step.sizes[k]
            step.function(here, cython.address(length), steps, step.state)
        first += length
