cimport cython

from fuse.ir.graph cimport Node, is_orphan
from fuse.ir.storage cimport Stored

cdef int _SEEN


cdef class Trace:
    cdef public tuple key
    cdef public list nodes, scalars
    cdef public Py_ssize_t roots
    cdef public bint continues
    cdef public bytes state


@cython.locals(node=Node, source=Node, stored=Stored, walk=Trace, nodes=list, key=list,
               scalars=list, loads=dict, flags=int, continues=bint, place=Py_ssize_t)
cpdef Trace trace(roots)

cpdef bint is_in(Node node, list nodes) except -1

@cython.locals(node=Node, stored=Stored, state=bytearray, place=Py_ssize_t, is_wanted=bint)
cdef bytes _state(list nodes, Py_ssize_t roots)

cpdef bint is_used_outside(Node node, list nodes) except -1
