cimport cython

cdef void copy_loop(char **starts, const Py_ssize_t *count, const Py_ssize_t *steps,
                    void *itemsize) noexcept nogil
cdef void where_loop(char **starts, const Py_ssize_t *count, const Py_ssize_t *steps,
                     void *itemsize) noexcept nogil
cdef void place_loop(char **starts, const Py_ssize_t *count, const Py_ssize_t *steps,
                     void *itemsize) noexcept nogil

cdef bint is_blank(char *mask) noexcept nogil

@cython.locals(k=Py_ssize_t, first=Py_ssize_t)
cdef void _place(char *mask, Py_ssize_t step, char *value, char *target, Py_ssize_t stride,
                 Py_ssize_t count, Py_ssize_t size) noexcept nogil

@cython.locals(k=Py_ssize_t)
cdef void _copy(char *source, Py_ssize_t step, char *target, Py_ssize_t stride,
                Py_ssize_t count, Py_ssize_t size) noexcept nogil

@cython.locals(k=Py_ssize_t)
cdef void _choose(char **starts, const Py_ssize_t *steps, Py_ssize_t count,
                  Py_ssize_t size) noexcept nogil
