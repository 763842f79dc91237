cimport cython

cdef list _entries
cdef Py_ssize_t _count, _LENGTH


cdef class Entry:
    cdef public object shape, dtype, function, args, kwargs, copy


@cython.locals(entry=Entry)
cpdef Entry unexplained(host)

@cython.locals(entry=Entry, oldest=Entry)
cpdef Entry explained(host, function, args, kwargs)
