# cython: annotation_typing=False, infer_types=True
"""Rolls and stacks. The public functions take the arguments and keyword arguments of NumPy's."""

from typing import Any

import cython
import numpy as np
from cython.cimports.fuse.direct import capi
from cython.cimports.fuse.direct.indexing import copied
from cython.cimports.fuse.direct.operands import (
    UNKNOWN,
    Operand,
    is_contiguous,
    kind_of_array,
    new_array,
)
from cython.cimports.libc.string import memcpy

capi.PyArray_ImportNumPyAPI()

_concatenate = np.concatenate


def roll(args: Any, named: Any) -> Any:
    if len(args) < 2 or len(args) + len(named) > 3 or not capi.is_array(args[0]):
        return None
    host, shift, rank = args[0], args[1], capi.fields(args[0]).nd
    axis = named.get("axis") if named else args[2] if len(args) == 3 else 0 if rank == 1 else None
    if type(shift) is not int or type(axis) is not int or not -rank <= axis < rank:
        return None
    if kind_of_array(host) == UNKNOWN or not is_contiguous(host) or not host.size:
        return None
    place = cython.declare(cython.int, axis % rank)
    return _rolled(host, shift % capi.fields(host).dimensions[place], place)


def _rolled(host: Any, shift: int, axis: int) -> Any:
    source = capi.fields(host)
    result = new_array(kind_of_array(host), source.nd, source.dimensions)
    outer, inner, target = 1, capi.PyDataType_ELSIZE(source.descr), capi.fields(result).data
    for each in range(source.nd):
        outer *= source.dimensions[each] if each < axis else 1
        inner *= source.dimensions[each] if each > axis else 1
    length, cut = source.dimensions[axis] * inner, shift * inner
    # One long copy puts all in place but the short piece of each block that wraps round.
    if 2 * cut <= length:
        memcpy(target + cut, source.data, outer * length - cut)
        for block in range(outer):
            memcpy(target + block * length, source.data + (block + 1) * length - cut, cut)
    else:
        cut = length - cut
        memcpy(target, source.data + cut, outer * length - cut)
        for block in range(outer):
            memcpy(target + (block + 1) * length - cut, source.data + block * length, cut)
    return result


def _vectors(args: Any, named: Any) -> Any:
    """If the one argument is a list of vectors of one kind, how many; else 0."""
    if len(args) != 1 or named or type(args[0]) not in (list, tuple):
        return 0
    for piece in args[0]:
        if not capi.is_array(piece) or capi.fields(piece).nd != 1:
            return 0
        if kind_of_array(piece) == UNKNOWN or kind_of_array(piece) != kind_of_array(args[0][0]):
            return 0
    return len(args[0])


def _stacked(pieces: Any, as_columns: bool) -> Any:
    first, kind, part = capi.fields(pieces[0]), kind_of_array(pieces[0]), cython.declare(Operand)
    along = cython.declare(cython.int, not as_columns)
    part.shape[along], part.shape[1 - along] = first.dimensions[0], len(pieces)
    result = new_array(kind, 2, part.shape)
    out = capi.fields(result)
    part.data, part.rank, part.itemsize = out.data, 1, capi.PyDataType_ELSIZE(out.descr)
    part.shape[0], part.strides[0] = first.dimensions[0], out.strides[along]
    for piece in pieces:
        if capi.fields(piece).dimensions[0] != part.shape[0]:
            return None
        if not copied(cython.address(part), kind, piece):
            return None
        part.data += out.strides[1 - along]
    return result


def stack(args: Any, named: Any) -> Any:
    axis = named.get("axis") if named else 0
    if len(named) > 1 or type(axis) is not int or axis not in (0, 1, -1) or not _vectors(args, {}):
        return None
    return _stacked(args[0], axis != 0)


def vstack(args: Any, named: Any) -> Any:
    return _stacked(args[0], False) if _vectors(args, named) else None


def column_stack(args: Any, named: Any) -> Any:
    return _stacked(args[0], True) if _vectors(args, named) else None


def hstack(args: Any, named: Any) -> Any:
    return _concatenate(args[0]) if _vectors(args, named) else None
