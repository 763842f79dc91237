cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from fuse.direct.streams cimport Stream

cdef extern from "numpy/random/bitgen.h":
    ctypedef struct bitgen_t:
        void *state
        uint64_t (*next_uint64)(void *) noexcept nogil
        double (*next_double)(void *) noexcept nogil

ctypedef double (*Distribution)(bitgen_t *) noexcept nogil

ctypedef fused Unit:
    uint8_t
    uint32_t

cdef Distribution _numpys_normal

@cython.locals(k=Py_ssize_t, used=int, word=uint64_t, layer=int, place=int64_t, z=double)
cdef void _normals(Stream *stream, double *out, Py_ssize_t count, double centre,
                   double scale) noexcept nogil

cdef double _numpys(Stream *stream) noexcept nogil

@cython.locals(layer=int, bit=int, core=int64_t)
cdef void _measure_layers() except *

cdef double _tried(Stream *stream, int layer, int64_t place) noexcept

@cython.locals(k=Py_ssize_t, unit=int, units=int, bits=int, scaled=uint64_t, refused=uint64_t)
cdef int _bounded(Stream *stream, Unit *like, int spare, char *out, Py_ssize_t count,
                  int64_t low, uint64_t span) noexcept nogil

@cython.locals(centre=double, spread=double, count=Py_ssize_t)
cpdef _normal(bits, loc, scale, size)

cdef _count(size)

@cython.locals(count=Py_ssize_t, start=int64_t, span=uint64_t, halves=int, is_wide=bint,
               spare=int, out=cython.p_char)
cpdef _integers(bits, low, high, size, dtype)
