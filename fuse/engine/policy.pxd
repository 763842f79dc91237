cimport cython

from fuse.ir.graph cimport Node, is_wanted, sources
from fuse.ir.storage cimport Buffer, Stored


@cython.locals(each=Node)
cpdef list overdue(Node node)

@cython.locals(node=Node)
cdef long long _work(list nodes) except -1

cdef list _pending_users(Node node)

@cython.locals(source=Node)
cpdef list _neighbours(Node node)

@cython.locals(node=Node, early=set)
cdef list _handed_on(list graph, long long end, long long start=*)
