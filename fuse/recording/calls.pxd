cimport cython

from fuse.base.fields cimport base_of, dtype_of, prod, size_of
from fuse.base.settings cimport Scope
from fuse.recording.at_once cimport (
    for_numpy, is_explained, is_number, quick_limit, suits_numpy, tokens, view_in, with_entry,
)
from fuse.recording.cell cimport Cell
from fuse.recording.evaluation cimport store_for_numpy
from fuse.recording.handle cimport Handle, make
from fuse.recording.journal cimport Entry, applied, explained

cdef object ndarray, _float64, _REFUSED, _remember, _counters, _current
cdef Py_ssize_t _ANY_SIZE
cdef frozenset _HELD, _INERT


cdef class Function:
    cdef public object cls, direct, plain, prefers_numpy, public, size, stores_first, usual
    cdef public bint writes, views
    cdef public Py_ssize_t out


cpdef call(Function function, tuple args, dict kwargs)

@cython.locals(limit=Py_ssize_t, most=Py_ssize_t, writes=bint, may_prefer=bint, is_small=bint, named=dict, scope=Scope, hosts=object)
cpdef attempt(Function function, tuple args, dict kwargs, bint chosen)

cdef _given(hosts, dict named)

@cython.locals(array=Handle)
cpdef written(given)

@cython.locals(items=list)
cdef _several(Function function, results, tuple args, hosts, Py_ssize_t limit)

@cython.locals(place=Py_ssize_t, is_view=bint)
cdef Handle _viewed(tuple args, hosts, result)

cdef bint _is_new(result, hosts) except -1

cdef bint _may_reach(value, root) except -1

@cython.locals(array=Handle)
cdef _stored(Function function, tuple args, dict kwargs)

@cython.locals(array=Handle)
cdef _claimed(tuple args)

@cython.locals(cell=Cell)
cdef _size_of_cell(Handle array)

cdef Entry _call_entry(result, Function function, tuple args, dict kwargs)

@cython.locals(viewed=Handle, view=Handle, is_large=bint)
cdef _as_view(Function function, tuple args, dict kwargs, hosts, result)

cdef _named(dict kwargs)
