cimport cython

from fuse.ir.graph cimport Node
from fuse.recording.cell cimport Cell


cdef class Handle:
    cdef object __weakref__
    cdef public object _host, _link, _parent, _entry
    cdef public Cell _cell

    cpdef bint _is_whole(self) except -1
    cpdef bint _is_shared(self) except -1

    @cython.locals(cell=Cell)
    cpdef _linked(self)

    @cython.locals(cell=Cell)
    cpdef Node _read(self)

    @cython.locals(parent=Handle)
    cpdef _note_write(self)


@cython.locals(handle=Handle)
cpdef make(type cls, host, Cell cell, parent)
