cimport cython

@cython.locals(count=Py_ssize_t, width=Py_ssize_t, height=Py_ssize_t, k=Py_ssize_t,
               rows=cython.p_long)
cpdef bint added_at(table, index, values, int sign) except -1

ctypedef fused Real:
    float
    double

@cython.locals(k=Py_ssize_t, j=Py_ssize_t, row=Py_ssize_t, own=Py_ssize_t)
cdef void _add_rows(Real *table, long *rows, Real *values, Py_ssize_t count, Py_ssize_t width,
                    Py_ssize_t height, int sign) noexcept nogil
