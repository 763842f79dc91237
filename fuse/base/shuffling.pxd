cimport cython

cdef bint _several_axes
cdef object _FILTER, _warnings


@cython.locals(filters=object)
cpdef void note_length(int ndim)
