cimport cython

from fuse.base.fields cimport prod
from fuse.ir.graph cimport Node
from fuse.ir.storage cimport Buffer, Stored


@cython.locals(node=Node, waiting=list, met=set, users=list)
cpdef bint is_donatable(nodes, results) except -1

@cython.locals(node=Node)
cpdef bint is_offered(term, list nodes) except -1

@cython.locals(stored=Stored, buffer=Buffer, others=list)
cpdef obstacles(donor, dict data, list results)
