cimport cython

from fuse.base.fields cimport dtype_of, extent_of, rank_of, size_of

cdef object ndarray
cdef list _entries
cdef Py_ssize_t _count, _LENGTH


@cython.final
cdef class Entry:
    cdef public object whole_shape, dtype, function, first, second, copy, plan
    cdef public Py_ssize_t rank, rows, columns, size
    cdef public bint is_spread


cpdef bint have_one_shape(Entry a, Entry b) except -1

@cython.locals(entry=Entry)
cpdef Entry unexplained(host)

cpdef Entry explained(host, function, args, kwargs)

@cython.locals(entry=Entry)
cpdef Entry applied(host, function, first, second)

@cython.locals(oldest=Entry)
cdef Entry _noted(Entry entry, function, first, second)
