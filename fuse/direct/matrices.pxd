cimport cython

from fuse.direct.loops cimport Loop, Loops

cdef Loops _MATMUL, _SOLVE, _INVERT

@cython.locals(loop=Loop)
cdef product(x, y)

cdef int _call(Loop loop, char **starts, Py_ssize_t *extents, Py_ssize_t *steps,
               Py_ssize_t work) except -1

cdef bint _is_square(host) noexcept
