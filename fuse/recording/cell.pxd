cimport cython
from cpython.pythread cimport PyThread_get_thread_ident as get_ident

from fuse.base.fields cimport prod
from fuse.engine.paths cimport write_may_wait
from fuse.ir.graph cimport Node, load, may_fail, new_node, view_of
from fuse.ir.storage cimport Stored


cdef bint _may_raise(value) except -1


cdef class Cell:
    cdef object __weakref__
    cdef object _layout
    cdef public object device, dtype
    cdef public Stored stored
    cdef public tuple shape
    cdef public list views
    cdef public Node node
    cdef public bint alone
    cdef public unsigned long thread

    cdef _start(self, Node node)
    cpdef layout(self)
    cpdef hold(self, Node node)

    @cython.locals(node=Node)
    cpdef Node value(self)

    @cython.locals(node=Node, stored=Stored)
    cpdef Node read(self, view)

    cpdef bint is_fixed(self) except -1
    cpdef bint is_pending(self) except -1
    cpdef bint is_read(self) except -1
    cpdef bint is_in_reach(self) except -1
    cpdef bint replace(self, Node value) except -1
    cpdef write(self, view, value)
    cdef bint _recorded(self, view, value) except -1
    cdef _guarded(self, view, value)
    cpdef bint may_wait(self, view) except -1

    @cython.locals(old=Node)
    cdef _take(self, Node value)

    @cython.locals(node=Node, stored=Stored)
    cdef Stored _evaluated(self)

    @cython.locals(stored=Stored)
    cpdef Stored home(self)

    cdef _move_to(self, Stored stored)
    cpdef note_view(self, array)
    cdef _forget_views(self)


@cython.locals(cell=Cell)
cpdef Cell new_cell(Node node)
