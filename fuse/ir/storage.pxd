cdef class Buffer:
    cdef object __weakref__
    cdef public object device, owner, nbytes, keeper, _pointer, _bytes, _exposed, _viewed
    cdef public list readers
    cdef public tuple flags
    cdef public bint pinned, lent


cdef class Stored:
    cdef public Buffer buffer
    cdef public object view, dtype, origin, cut_at, _host
