cimport cython

from fuse.direct.loops cimport Loops

cdef Loops _ADD, _MULTIPLY, _SUBTRACT
cdef object _COLUMN, _HEAD, _TAIL, _NEXT, _LAST, _clip, _accumulate

cdef bint _are_arrays(tuple args, dict named, Py_ssize_t count) except -1

@cython.locals(rank=int, kind=int)
cdef _new(tuple args, dict named, fill)

cdef _new_like(tuple args, dict named, fill)
cdef _filled(result, int kind, fill)

@cython.locals(items=list, count=Py_ssize_t, k=Py_ssize_t)
cpdef from_list(items)
