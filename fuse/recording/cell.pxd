from fuse.ir.graph cimport Node


cdef class Cell:
    cdef object __weakref__
    cdef public object device, dtype, stored
    cdef public tuple shape
    cdef public list views
    cdef public Node node
    cdef public bint alone

    cpdef hold(self, Node node)
    cpdef Node read(self, view)
