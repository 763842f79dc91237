cimport cython
from cpython.pythread cimport PyThread_get_thread_ident as get_ident

from fuse.ir.graph cimport Node, load, view_of


cdef class Cell:
    cdef object __weakref__
    cdef public object device, dtype, stored
    cdef public tuple shape
    cdef public list views
    cdef public Node node
    cdef public bint alone
    cdef public unsigned long thread

    cpdef hold(self, Node node)

    @cython.locals(node=Node)
    cpdef Node value(self)

    @cython.locals(node=Node)
    cpdef Node read(self, view)

    cpdef bint is_pending(self) except -1
