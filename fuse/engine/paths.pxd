cimport cython

from fuse.base.fields cimport prod
from fuse.base.settings cimport Scope
from fuse.ir.graph cimport Node, behind_views


cpdef bint numpy_updates(tuple shape, Py_ssize_t itemsize, cost) except -1

@cython.locals(scope=Scope)
cpdef why_replayed(program, device)

@cython.locals(scope=Scope, base=Node)
cpdef bint write_may_wait(Node old, view, tuple shape, device) except -1
