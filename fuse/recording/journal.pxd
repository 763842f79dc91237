cimport cython

from fuse.base.fields cimport dtype_of, size_of

cdef object ndarray
cdef list _entries
cdef Py_ssize_t _count, _LENGTH


cdef class Entry:
    cdef public object shape, dtype, function, first, second, copy
    cdef public Py_ssize_t size
    cdef public bint is_operator


@cython.locals(entry=Entry)
cpdef Entry unexplained(host)

cpdef Entry explained(host, function, args, kwargs)

@cython.locals(entry=Entry)
cpdef Entry applied(Entry like, host, function, first, second)

@cython.locals(oldest=Entry)
cdef Entry _noted(Entry entry, function, first, second)
