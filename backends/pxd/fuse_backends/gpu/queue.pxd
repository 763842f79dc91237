cdef class Kernel:
    cdef public object module, function, binary


cdef class Variant


cdef class Queue:
    cdef public object device, lock, stream, launch, buffer, extra, extra_address
    cdef bint tries_first

    cpdef run(self, Variant variant, bytes arguments)


cdef class Variant:
    cdef public Queue queue
    cdef public Kernel kernel
    cdef public list launches
    cdef public bytes size
    cdef public object code, blueprint, block, scratch_bytes, misaligned

    cpdef bint suits(self, bytes addresses) except -1
    cpdef run(self, bytes args)


cdef class VariantLauncher:
    cdef public Variant aligned, unaligned
    cdef public object make_unaligned, pack

    cpdef Variant variant_for(self, bytes addresses)
