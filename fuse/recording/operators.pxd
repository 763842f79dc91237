cimport cython

from fuse.ir.graph cimport Node
from fuse.recording.cell cimport Cell
from fuse.recording.handle cimport Handle, make


cdef class Operator:
    cdef public object op, call, update, general, update_generally
    cdef public dict loops


@cython.locals(array=Handle, cell=Cell)
cdef _plain(value, Py_ssize_t limit)

@cython.locals(limit=Py_ssize_t, first=Node, second=Node)
cpdef Node recorded(Operator operator, a, b, bint unary)

cpdef result_of(cls, Node node, a, b)

@cython.locals(array=Handle)
cdef bint _has_order(value) except -1
