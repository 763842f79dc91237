cdef class Scope:
    cdef object __weakref__
    cdef public object capture, device, overrides, threads
    cdef public Scope recording
    cdef public Py_ssize_t at_once, min_kernel_size, quick
    cdef public int flags
    cdef public bint lazy, on_cpu, wait_for_compiler
