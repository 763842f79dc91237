cimport cython

from fuse.direct.capi cimport InnerLoop
from fuse.direct.operands cimport Operand

cdef enum:
    MAX_OPERANDS = 16
    SHORT_ROW = 8  # elements, below which a loop's call costs more than its work
    LONG_RUN = 2048  # elements, from which other threads may run meanwhile

cdef bint broadcast(Operand *operands, int count, Operand *result) noexcept
cdef bint fits(Operand *operand, Operand *target) noexcept

@cython.locals(previous=Py_ssize_t, stride=Py_ssize_t)
cdef bint is_like_c(Operand *operand) noexcept

@cython.locals(reach=Py_ssize_t, stride=Py_ssize_t)
cdef bint is_one_to_one(Operand *operand) noexcept

cdef bint is_same(Operand *a, Operand *b) noexcept
cdef bint may_overlap(Operand *a, Operand *b) noexcept

@cython.locals(low=Py_ssize_t, high=Py_ssize_t)
cdef (Py_ssize_t, Py_ssize_t) _span(Operand *operand) noexcept

@cython.locals(rank=int, axis=int, k=int, merges=bint, moves=bint, size=Py_ssize_t)
cdef bint walk(InnerLoop loop, void *state, Operand *operands, int count, bint in_rows) noexcept

@cython.locals(k=int, row=Py_ssize_t)
cdef void _rows(InnerLoop loop, void *state, int count, char **starts, Py_ssize_t *extents,
                Py_ssize_t *steps, int axis) noexcept nogil
