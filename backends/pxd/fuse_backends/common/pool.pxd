cpdef size_class(nbytes)


cdef class Pool


cdef class Block:
    cdef object __weakref__
    cdef Pool _pool
    cdef public object pointer, size


cdef class Pool:
    cdef public object _allocate, _free, _idle
    cdef public long long limit, max_blocks, spare, idle_bytes, idle_blocks, clock

    cpdef give(self, pointer, size)
