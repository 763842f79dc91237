cimport cython

from fuse.base.settings cimport Scope
from fuse.base.strictness cimport errors_are_watched
from fuse.recording.cell cimport Cell
from fuse.recording.handle cimport Handle


cdef class _Arguments:
    cdef public list arrays, hosts
    cdef public object largest, shared
    cdef public bint foreign, has_flat, in_c_order, on_gpu

    @cython.locals(cell=Cell)
    cdef add_array(self, Handle array)
    cdef add_host(self, host)
    cdef add(self, values, int depth=*)


@cython.locals(scope=Scope, arrays=list)
cdef bint _is_at_once(route, _Arguments given, args, kwargs, bint writes) except -1

@cython.locals(scope=Scope, cell=Cell, array=Handle)
cpdef _finished(route, _Arguments given, args, kwargs, Handle result)
