cimport cython

from fuse.ir.terms cimport Term


cdef class _Fuser:
    cdef public object fusion, space, cost, scalar_bytes
    cdef public list terms, bypassed
    cdef public dict views, work, reductions
    cdef public set in_pass, no_scan, opaque, gathered
    cdef public bint unroll, trim, free, may_split
    cdef public Py_ssize_t accumulators, operands, waiting, rank

    @cython.locals(views=dict)
    cdef see(self, Term term, view)
    cdef visit(self, Term term, list views)

    @cython.locals(source=Term)
    cdef bint apply_plainly(self, Term term, view) except -1
