cimport cython
from libc.stdint cimport uint64_t

cdef extern from *:
    ctypedef unsigned long long Wide "unsigned __int128"

cdef enum:
    BLOCK = 256  # words
    LANES = 4

cdef struct Stream:
    Wide start, end  # the generator's states before and after this block
    Wide increment
    int used
    uint64_t words[BLOCK]

cdef Wide _MULTIPLIER

cdef void open_stream(Stream *stream, state) except *

@cython.locals(end=Wide, _=int)
cdef void close_stream(Stream *stream, state) except *

cdef Wide _wide(number) except? 0

@cython.locals(factor=Wide, step=Wide, a=Wide, b=Wide, c=Wide, d=Wide, k=int, _=int)
cdef void refill(Stream *stream) noexcept nogil

@cython.locals(high=uint64_t, mixed=uint64_t, turn=cython.uint)
cdef uint64_t _output(Wide state) noexcept nogil

cdef uint64_t next_word(void *stream) noexcept nogil
cdef double next_fraction(void *stream) noexcept nogil
