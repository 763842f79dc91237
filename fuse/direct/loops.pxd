cimport cython

from fuse.direct.capi cimport InnerLoop
from fuse.direct.operands cimport Operand


@cython.final
cdef class Loop:
    cdef InnerLoop function
    cdef void *state
    cdef const char *name
    cdef int first, second, result
    cdef bint in_rows, may_warn


@cython.final
cdef class Loops:
    cdef object ufunc
    cdef list found
    cdef bint is_exact

    cdef Loop find(self, int first, int second)

    @cython.locals(loop=Loop, row=Py_ssize_t)
    cdef _resolved(self, int first, int second)


@cython.locals(loop=Loop, count=int)
cdef computed(Loops loops, x, y)

@cython.locals(loop=Loop, count=int, is_apart=bint)
cdef bint written_by(Loops loops, x, y, out) except -1

cdef bint _run(Loop loop, Operand *operands, int count) except -1

cdef int report_errors(const char *name) except -1
