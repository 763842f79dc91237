cimport cython

cdef object _concatenate

@cython.locals(outer=Py_ssize_t, inner=Py_ssize_t, cut=Py_ssize_t, block=Py_ssize_t)
cdef _rolled(host, Py_ssize_t shift, int axis)

cdef Py_ssize_t _vectors(tuple args, dict named) except -1
cdef _stacked(pieces, bint as_columns)
