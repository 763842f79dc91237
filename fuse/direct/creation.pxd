cimport cython

cdef dict _KIND_FOR

@cython.locals(kind=int)
cdef int _wanted(tuple args, dict named, Py_ssize_t place, int default) except -2

@cython.locals(rank=Py_ssize_t, size=Py_ssize_t, extents=tuple)
cdef _new(shape, int kind, fill)

cdef _new_like(tuple args, dict named, fill)
cdef _filled(result, int kind, fill)

@cython.locals(rows=list, row=list, has_float=bint, k=Py_ssize_t)
cpdef from_list(list items)
