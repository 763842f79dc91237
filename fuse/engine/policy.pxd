cimport cython

from fuse.ir.graph cimport Node, is_named, is_orphan, is_wanted, sources
from fuse.ir.storage cimport Buffer, Stored

cdef Py_ssize_t _searches


@cython.locals(each=Node, end=cython.longlong, oldest=cython.longlong, rest=list)
cpdef list overdue(Node node)

@cython.locals(node=Node, work=cython.longlong, cost=cython.longlong)
cdef long long _work(list nodes) except -1

@cython.locals(later=Node, found=list)
cpdef list _pending_users(Node node)

@cython.locals(node=Node, found=list)
cdef list _connected(Node start)

cdef void _take_if_pending(Node node, list found)

@cython.locals(node=Node, first=Py_ssize_t, place=Py_ssize_t, end=cython.longlong, found=dict, done=set)
cdef list _handed_on(list graph, list ends)

cpdef bint is_inflated(Node node) except -1

cpdef bint audit_is_due() except -1
