cimport cython

@cython.locals(shape=tuple, strides=tuple)
cpdef view_in(memory, view, dtype)
