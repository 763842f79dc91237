cimport cython

from fuse.ir.graph cimport Node, sources


@cython.locals(node=Node, nodes=list, kinds=list, first=Py_ssize_t, period=Py_ssize_t,
               last=Py_ssize_t, start=Py_ssize_t, turn=Py_ssize_t, end=Py_ssize_t)
cpdef find_loop(list graph)

@cython.locals(count=Py_ssize_t, period=Py_ssize_t, first=Py_ssize_t, last=Py_ssize_t)
cdef _period(list pattern)
