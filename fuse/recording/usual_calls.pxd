cimport cython

from fuse.base.settings cimport Scope
from fuse.base.strictness cimport errors_are_watched
from fuse.ir.graph cimport Node, new_node
from fuse.recording.cell cimport Cell
from fuse.recording.handle cimport Handle
from fuse.recording.operators cimport has_fewer


@cython.locals(array=Handle, cell=Cell)
cdef Node _large(value, Scope scope)

cdef Py_ssize_t _axis(Node node, axis) except -2

@cython.locals(scope=Scope, node=Node, axis=Py_ssize_t, shifts=list)
cpdef Node roll(tuple args, dict kwargs)

@cython.locals(scope=Scope, mask=Node, x=Node, y=Node, like=Node)
cpdef Node where(tuple args, dict kwargs)

cdef _beside(Node node, given, Node like, Node mask)

cdef bint _is_float(Node node) except -1

@cython.locals(scope=Scope, node=Node, total=Node, axis=Py_ssize_t, shape=tuple)
cdef Node _reduced(reducer, tuple args, dict kwargs)
