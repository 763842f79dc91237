cimport cython

from fuse.ir.graph cimport Node, is_named, is_orphan, sources
from fuse.ir.storage cimport Buffer, Stored
from fuse.ir.tracing cimport is_in


@cython.locals(each=Node, end=cython.longlong, oldest=cython.longlong, rest=list)
cpdef list overdue(Node node)

@cython.locals(node=Node, work=cython.longlong, cost=cython.longlong)
cdef long long _work(list nodes) except -1

@cython.locals(node=Node, found=list)
cdef list _connected(Node start)

@cython.locals(node=Node)
cdef _add_pending(item, list found)

@cython.locals(node=Node, place=Py_ssize_t, end=cython.longlong, found=dict)
cdef list _handed_on(list graph, list ends)

@cython.locals(later=Node)
cdef bint _is_used_after(Node node, long long end, list graph) except -1

cpdef bint is_inflated(Node node) except -1

cpdef bint audit_is_due() except -1
