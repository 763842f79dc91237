cimport cython

from fuse.ir.graph cimport Node


cdef class Term:
    cdef public object op, dtype, data, line, size
    cdef public tuple args, shape
    cdef public list positions, sources
    cdef public int flags
    cdef public Py_ssize_t order

    cpdef take(self, tuple args)


@cython.locals(node=Node, term=Term, unique=dict, term_of=dict, args=dict, replaced=dict,
               nodes=list, own=list, key=tuple, slot=Py_ssize_t)
cpdef build_terms(walk, roots)
