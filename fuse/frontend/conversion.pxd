cimport cython

from fuse.base.settings cimport Scope
from fuse.recording.at_once cimport hosts_of
from fuse.recording.handle cimport Handle, make


@cython.locals(scope=Scope)
cdef _from_small_lists(nested, dtype, order)

@cython.locals(scope=Scope)
cdef _from_small_array(Handle a, dtype, order, copy)
