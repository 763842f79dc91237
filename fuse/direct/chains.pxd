cimport cython

from fuse.direct.capi cimport InnerLoop
from fuse.direct.loops cimport Loop, Loops

cdef enum:
    MAX_STEPS = 32
    TILE = 1024  # elements
    TILE_BYTES = 8 * TILE

cdef struct Step:
    InnerLoop function
    void *state
    int count
    int places[4]  # of its operands and result: an array's number, or the complement of a tile's
    Py_ssize_t sizes[4]

cdef struct Work:
    Step *steps
    int count
    char *tiles

cdef dict _LOOPS


@cython.final
cdef class Chain:
    cdef Step steps[MAX_STEPS + 1]
    cdef int count, tiles, inputs
    cdef object dtype, shape

    @cython.locals(loop=Loop, loops=Loops)
    cdef bint _add(self, function, list places, list dtypes) except -1


@cython.locals(chain=Chain)
cpdef chain_of(list calls, int inputs, shape)

@cython.locals(first=Py_ssize_t, length=Py_ssize_t, k=int, number=int)
cdef void _chain_loop(char **starts, const Py_ssize_t *count, const Py_ssize_t *strides,
                      void *state) noexcept nogil
