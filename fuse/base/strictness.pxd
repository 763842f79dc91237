cdef object _state, _warnings
cdef tuple _known

cpdef bint errors_are_watched() except -1
