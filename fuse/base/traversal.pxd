cimport cython

cdef object _FINISHED


@cython.locals(order=list, met=set, path=list, stack=list, following=list)
cpdef list post_order(roots, behind)
