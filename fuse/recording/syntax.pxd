cimport cython

from fuse.base.fields cimport extent_of, rank_of, size_of
from fuse.base.shuffling cimport note_length
from fuse.direct.loops cimport written_by
from fuse.direct.matrices cimport product
from fuse.recording.at_once cimport (
    binary, getitem, is_explained, is_number, is_quick_on_cpu, operated, partner, quick_limit,
    setitem, token, unary, update, view_in, with_entry,
)
from fuse.recording.calls cimport Function, attempt, call
from fuse.recording.cell cimport Cell
from fuse.recording.handle cimport Handle
from fuse.recording.journal cimport applied
from fuse.recording.operators cimport Operator

cdef object ndarray, _REFUSED, _matmul, _remember
cdef frozenset _HELD
cdef list _PRODUCT
cdef dict _BY_UFUNC, _NO_KEYWORDS
cdef Operator ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE, REMAINDER, POWER, GENERAL_POWER
cdef Operator SQUARE, RECIPROCAL
cdef Operator AND, OR, XOR, LEFT, RIGHT, NEGATIVE, POSITIVE, ABSOLUTE, INVERT
cdef Operator EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL


cdef class Ufunc:
    cdef public Py_ssize_t nin
    cdef public Operator _operator
    cdef public Function _function


@cython.locals(cell=Cell)
cdef bint _wrote_out(Operator operator, tuple args, Handle out) except -1

@cython.locals(left=double, right=double)
cdef double _product_size(x, y) except -1

@cython.locals(function=Function)
cdef _product(a, b)

cdef bint _is_usual(operand) except -1


@cython.no_gc
cdef class Operators(Handle):
    pass
