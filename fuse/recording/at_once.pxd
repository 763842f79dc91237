cimport cython

from fuse.base.fields cimport base_of, dtype_of, prod, rank_of, size_of
from fuse.base.layout cimport index
from fuse.base.settings cimport Scope
from fuse.direct.indexing cimport assigned, item, placed, selected
from fuse.direct.loops cimport computed, written_by
from fuse.engine.paths cimport numpy_updates
from fuse.recording.cell cimport Cell
from fuse.recording.handle cimport Handle, make
from fuse.recording.journal cimport Entry, applied, explained, have_one_shape, unexplained
from fuse.recording.operators cimport Operator, recorded, result_of, store

cdef object ndarray, _float64, _REFUSED, _current
cdef frozenset _BASIC, _HELD, _INERT, _NUMBERS


@cython.locals(scope=Scope)
cpdef Py_ssize_t quick_limit() except -1

@cython.locals(scope=Scope)
cpdef bint is_quick_on_cpu() except -1

@cython.locals(entry=Entry)
cdef Entry entry_of(Handle array)

@cython.locals(array=Handle)
cpdef with_entry(cls, host, Entry entry)

cpdef token(value)

cpdef bint is_number(value) except -1

@cython.locals(array=Handle)
cpdef partner(other)

cdef _listed(other)

@cython.locals(limit=Py_ssize_t, ours=Entry)
cpdef binary(Operator operator, Handle array, other, bint reflected)

cpdef operated(Operator operator, x, y)

cdef bint _is_small(Entry a, Entry b, Py_ssize_t limit) except -1

@cython.locals(ours=Entry)
cpdef unary(Operator operator, Handle array)

@cython.locals(cell=Cell, ours=Entry)
cpdef update(Operator operator, Handle array, other)

@cython.locals(array=Handle)
cdef _settled(value)

@cython.locals(cell=Cell, source=Cell)
cdef bint _is_lone_pass(Operator operator, Handle array, other) except -1

@cython.locals(items=tuple)
cdef bint _is_basic(key) except -1

@cython.locals(array=Handle, cell=Cell, items=list, pair=tuple)
cpdef for_numpy(value, Py_ssize_t limit, bint writes, int depth=*)

cpdef hosts_of(nested)

cpdef tokens(value)

cpdef view_in(Handle array, part)

@cython.locals(entry=Entry)
cpdef bint is_explained(Handle array) except -1

@cython.locals(view=Handle, limit=Py_ssize_t)
cpdef getitem(Handle array, key)

cdef _sliced(Handle array, key, Py_ssize_t limit)

cdef _picked(Handle array, host, key, Py_ssize_t limit)

cpdef rows_of(host, key)

@cython.locals(limit=Py_ssize_t, cell=Cell)
cpdef setitem(Handle array, key, value)

@cython.locals(cell=Cell, source=Cell, scope=Scope, target=Handle)
cdef bint _wrote(Handle array, tuple key, Handle value) except -1

@cython.locals(cell=Cell)
cpdef bint suits_numpy(Handle array) except -1
