cimport cython

from fuse.base.fields cimport prod
from fuse.ir.graph cimport Node, behind_views
from fuse.ir.storage cimport strided
from fuse.recording.cell cimport Cell, new_cell

cdef object _new_tuple


@cython.no_gc
cdef class Handle:
    cdef object __weakref__
    cdef public object _host, _link, _parent, _entry
    cdef public Cell _cell

    cpdef bint _is_whole(self) except -1
    cpdef bint _is_shared(self) except -1

    @cython.locals(cell=Cell)
    cpdef _linked(self)

    @cython.locals(cell=Cell)
    cpdef _layout(self)

    cpdef _order(self)

    @cython.locals(handle=Handle, cell=Cell)
    cpdef _view(self, view, bint writeable=*, lens=*)

    @cython.locals(cell=Cell, node=Node)
    cpdef Node _read(self)

    @cython.locals(cell=Cell, outer=Handle)
    cpdef _write(self, value)

    @cython.locals(parent=Handle)
    cpdef void _note_write(self)

    @cython.locals(cell=Cell, node=Node, source=Node)
    cpdef _memory(self)


@cython.locals(handle=Handle)
cpdef Handle make(type cls, host, Cell cell, parent)

cpdef placed(memory, link)

cdef bint _is_descending(tuple strides) except -1
