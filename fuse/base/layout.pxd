cimport cython

cdef object _new


@cython.locals(strides=tuple, shape=tuple, axis=Py_ssize_t)
cpdef bint is_contiguous(view) except -1

cpdef bint covers(view, size) except -1

cpdef compose(outer, inner)

@cython.locals(extents=tuple, steps=tuple, shape=list, strides=list, axis=Py_ssize_t,
               ellipses=Py_ssize_t, indexed=Py_ssize_t, end=Py_ssize_t, start=Py_ssize_t,
               stop=Py_ssize_t, length=Py_ssize_t, bounds=tuple)
cpdef index(view, tuple key)

cpdef bint is_basic(item) except -1
