cimport cython

cdef long long _clock


cdef class Node:
    cdef object __weakref__
    cdef public object op, dtype, device, data, line, marks, extremes
    cdef public tuple args, shape
    cdef public list users
    cdef public int flags
    cdef public long long time, oldest

    cdef _follow(self, Node source, me)

    @cython.locals(count=Py_ssize_t)
    cpdef add_user(self, user)
    cpdef list live_users(self)


cdef bint _uses(user, Node node) except -1

cpdef bint is_wanted(Node node, graph) except -1

@cython.locals(node=Node)
cpdef Node view_of(Node source, view)

cpdef list sources(Node node)
