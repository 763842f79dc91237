cimport cython

from fuse.base.fields cimport extent_of, rank_of

cdef object ndarray

cdef _argument(args, kwargs, Py_ssize_t position, name, default=*)
cdef _count(shape)

@cython.locals(rows=Py_ssize_t, columns=Py_ssize_t, rank=int)
cdef _of_alike(args)
