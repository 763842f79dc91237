cimport cython

from fuse.recording.cell cimport Cell
from fuse.recording.handle cimport Handle, make
from fuse.recording.journal cimport Entry, explained, unexplained
from fuse.recording.operators cimport Operator, recorded, result_of

cdef object ndarray, _REFUSED, _acquire, _release, _remember, _current
cdef frozenset _BASIC, _HELD, _INERT, _NUMBERS


cdef _entry_of(Handle array)

@cython.locals(array=Handle)
cdef _made(cls, host, function, args, kwargs)

@cython.locals(array=Handle, count=Py_ssize_t)
cdef _partner(x, Py_ssize_t size, other, Py_ssize_t limit)

cdef _token(value)

@cython.locals(limit=Py_ssize_t, size=Py_ssize_t)
cpdef binary(Operator operator, Handle array, other, bint reflected)

cpdef unary(Operator operator, Handle array)

@cython.locals(cell=Cell)
cpdef update(Operator operator, Handle array, other)

@cython.locals(limit=Py_ssize_t, size=Py_ssize_t)
cdef bint _updated(Operator operator, Handle array, other) except -1

@cython.locals(items=tuple)
cdef bint _is_basic(key) except -1

@cython.locals(array=Handle, items=list)
cdef _small(value, Py_ssize_t limit, bint writes)

cpdef tokens(value)

@cython.locals(cell=Cell)
cpdef view_in(Handle array, host)

@cython.locals(view=Handle, entry=Entry)
cpdef getitem(Handle array, key)

cdef _picked(Handle array, host, key, Py_ssize_t limit)

@cython.locals(limit=Py_ssize_t, cell=Cell)
cpdef setitem(Handle array, key, value)


cdef class Function:
    cdef public object cls, plain, public, size
    cdef public bint writes, views
    cdef public Py_ssize_t out


@cython.locals(limit=Py_ssize_t, writes=bint, named=dict, first=Handle)
cpdef call(Function function, tuple args, dict kwargs)

cdef _named(dict kwargs)


cdef class Ufunc:
    cdef public Py_ssize_t nin
    cdef public Operator _operator
    cdef public Function _function


cdef class Operators(Handle):
    pass
