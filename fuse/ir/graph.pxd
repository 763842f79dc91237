cimport cython

from fuse.base.fields cimport prod
from fuse.base.layout cimport compose, covers
from fuse.ir.storage cimport Buffer, Stored

cdef long long _clock
cdef object _Derivation


cdef class Node:
    cdef object __weakref__
    cdef public object op, dtype, device, data, line, marks, extremes
    cdef public tuple args, shape
    cdef public list users
    cdef public int flags
    cdef public bint is_given_up, is_shared
    cdef public Py_ssize_t mark, place
    cdef public long long time, oldest

    @cython.locals(cost=cython.longlong)
    cdef _start(self, op, tuple args, tuple shape, dtype, device, data, int flags)

    cdef _follow(self, Node source, me)

    @cython.locals(count=Py_ssize_t)
    cpdef add_user(self, user)
    cpdef user(self, each)
    cpdef list live_users(self)
    cpdef become(self, Stored stored)


@cython.locals(node=Node)
cpdef Node new_node(op, tuple args, tuple shape, dtype, device, data, int flags)

@cython.locals(other=Node)
cdef bint _uses(user, Node node) except -1

cpdef bint is_wanted(Node node, graph) except -1

cpdef bint is_named(Node node) except -1

@cython.locals(node=Node)
cpdef bint is_orphan(Buffer buffer) except -1

@cython.locals(node=Node, buffer=Buffer)
cpdef Node load(Stored stored)

@cython.locals(node=Node, stored=Stored, part=Stored)
cpdef Node view_of(Node source, view)

cpdef list histories(value)

cpdef bint may_fail(value) except -1

cpdef list sources(Node node)

cpdef Node behind_views(Node node)
