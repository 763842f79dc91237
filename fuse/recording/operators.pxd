cimport cython

from fuse.base.settings cimport Scope
from fuse.base.strictness cimport errors_are_watched
from fuse.direct.loops cimport Loops
from fuse.ir.graph cimport Node, new_node
from fuse.recording.cell cimport Cell, new_cell
from fuse.recording.handle cimport Handle, make


cdef class Operator:
    cdef public object op, call, update, general, update_generally
    cdef public dict loops
    cdef Loops direct


@cython.locals(array=Handle, cell=Cell)
cpdef operand_of(value, Py_ssize_t limit)

@cython.locals(limit=Py_ssize_t, first=Node, second=Node, scope=Scope, shape=tuple, loop=tuple)
cpdef Node recorded(Operator operator, a, b, bint unary)

@cython.locals(size=Py_ssize_t, extent=Py_ssize_t)
cpdef bint has_fewer(tuple shape, Py_ssize_t limit) except -1

@cython.locals(array=Handle)
cdef bint _is_at_hand(value) except -1

cpdef result_of(cls, Node node, a, b)

@cython.locals(array=Handle)
cpdef bint has_order(value) except -1

@cython.locals(cell=Cell)
cpdef store(Handle out, Node node, name, casting, mask=*)
