cimport cython

from fuse.ir.graph cimport Node, sources


@cython.locals(node=Node, nodes=list, kinds=list, numbers=dict)
cpdef find_loop(list graph)

@cython.locals(count=Py_ssize_t, period=Py_ssize_t, first=Py_ssize_t, last=Py_ssize_t)
cdef _period(list pattern)
