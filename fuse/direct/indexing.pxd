cimport cython

from fuse.direct.operands cimport Operand

cdef object _intp
cdef Py_ssize_t _NO_NUMBER

cdef item(host, key)
cdef bint assigned(host, key, value) except -1

@cython.locals(is_widened=bint)
cdef bint copied(Operand *target, int wanted, value) except -1

@cython.locals(items=tuple, axis=int, count=Py_ssize_t)
cdef bint _find(host, key, Operand *part) except -1

@cython.locals(start=Py_ssize_t, stop=Py_ssize_t, step=Py_ssize_t)
cdef int _narrow(host, int axis, index, Operand *part) except -2

@cython.locals(overflow=int)
cdef Py_ssize_t _number(value, Py_ssize_t default) noexcept

cdef void _add_axis(Operand *part, Py_ssize_t extent, Py_ssize_t stride) noexcept

@cython.locals(k=Py_ssize_t, count=Py_ssize_t, target=cython.p_char, end=cython.p_char)
cdef selected(host, mask)

cpdef bint placed(host, mask, value) except -1
