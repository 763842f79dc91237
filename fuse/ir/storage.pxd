cimport cython

from fuse.base.fields cimport address_of, prod


cdef class Buffer:
    cdef object __weakref__
    cdef public object device, owner, nbytes, keeper, _pointer, _bytes, _exposed, _viewed
    cdef public list readers
    cdef public tuple flags
    cdef public bint pinned, lent

    cpdef kept_by(self)
    cdef _new_bytes(self)
    cpdef wrap(self)

    @cython.locals(count=Py_ssize_t)
    cpdef add_reader(self, node)


cdef class Stored:
    cdef public Buffer buffer
    cdef public object view, dtype, origin, cut_at, _host

    @cython.locals(buffer=Buffer)
    cpdef address(self)
    cpdef bint is_whole(self) except -1


cpdef strided(memory, view, dtype)

cpdef Stored allocate(device, shape, dtype)
