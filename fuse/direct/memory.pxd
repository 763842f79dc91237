cimport cython

@cython.locals(shape=tuple, strides=tuple)
cpdef strided_in(memory, view, dtype)
