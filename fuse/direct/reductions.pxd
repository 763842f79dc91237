cimport cython

from fuse.direct.loops cimport Loop, Loops

cdef enum:
    EVERY_AXIS = -1
    REFUSED_AXIS = -2

cdef Loops _ADD, _MULTIPLY, _MAXIMUM, _MINIMUM, _AND, _OR, _SUBTRACT, _DIVIDE, _SQRT

@cython.locals(axis=Py_ssize_t, keepdims=bint)
cdef (int, bint) _options(tuple args, dict named, Py_ssize_t place) except *

@cython.locals(loop=Loop, outer=Py_ssize_t, count=Py_ssize_t, inner=Py_ssize_t, rank=int,
               is_line=bint, is_reduced=bint)
cdef _reduced(Loops loops, identity, host, int axis, bint keepdims)

@cython.locals(k=Py_ssize_t, block=Py_ssize_t)
cdef void _fold(Loop loop, char *source, Py_ssize_t stride, char *target, Py_ssize_t itemsize,
                Py_ssize_t outer, Py_ssize_t count, Py_ssize_t inner, bint skips) noexcept

cdef void _combine(Loop loop, char *target, Py_ssize_t step, char *source, Py_ssize_t stride,
                   Py_ssize_t count) noexcept

cdef _by(Loops loops, identity, tuple args, dict named, int least, int most)
cdef _mean(host, int axis, bint keepdims)
cdef _root(value)
cdef dot(x, y)
