cdef object _exporter

cdef int _get_buffer(instance, Py_buffer *view, int flags) except -1
