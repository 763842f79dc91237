cimport cython

from fuse.ir.storage cimport Stored


cdef class Launch:
    cdef public object step, device, launcher, deferrable
    cdef public list loads, outputs, checks, finished, donors, scalars, places, parts
    cdef public dict variants
    cdef public bint is_split

    @cython.locals(stored=Stored, bases=list, packed=list, addresses=list, place=tuple)
    cpdef run(self, dict data, list outputs, dict words, list values, threads, watcher, batch)
