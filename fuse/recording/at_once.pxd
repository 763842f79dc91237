cimport cython

from fuse.base.fields cimport base_of, dtype_of, extent_of, rank_of, size_of, prod
from fuse.base.layout cimport index
from fuse.base.settings cimport Scope
from fuse.base.shuffling cimport note_length
from fuse.direct.indexing cimport assigned, item, placed, selected
from fuse.direct.loops cimport computed, updated
from fuse.direct.matrices cimport product
from fuse.recording.cell cimport Cell
from fuse.recording.evaluation cimport store_for_numpy
from fuse.recording.handle cimport Handle, make
from fuse.recording.journal cimport Entry, applied, explained, have_one_shape, unexplained
from fuse.recording.operators cimport Operator, recorded, result_of, store

cdef object ndarray, _float64, _REFUSED, _remember, _counters, _current
cdef Py_ssize_t _ANY_SIZE
cdef list _PRODUCT
cdef dict _BY_UFUNC, _NO_KEYWORDS
cdef Operator ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE, REMAINDER, POWER, SQUARE, RECIPROCAL
cdef Operator AND, OR, XOR, LEFT, RIGHT, NEGATIVE, POSITIVE, ABSOLUTE, INVERT
cdef Operator EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL
cdef frozenset _BASIC, _HELD, _INERT, _NUMBERS


@cython.locals(scope=Scope)
cdef Py_ssize_t _quick() except -1

@cython.locals(scope=Scope)
cdef bint _is_quick_on_cpu() except -1

@cython.locals(entry=Entry)
cdef Entry _entry_of(Handle array)

@cython.locals(array=Handle)
cdef _made(cls, host, Entry entry)

cdef _token(value)

cdef bint _is_number(value) except -1

@cython.locals(array=Handle)
cdef _partner(other)

@cython.locals(limit=Py_ssize_t, ours=Entry)
cpdef binary(Operator operator, Handle array, other, bint reflected)

cdef _operated(Operator operator, x, y)

cdef bint _is_small(Entry a, Entry b, Py_ssize_t limit) except -1

@cython.locals(ours=Entry)
cpdef unary(Operator operator, Handle array)

@cython.locals(cell=Cell, ours=Entry)
cpdef update(Operator operator, Handle array, other)

@cython.locals(cell=Cell, source=Cell)
cdef bint _is_lone_pass(Operator operator, Handle array, other) except -1

@cython.locals(items=tuple)
cdef bint _is_basic(key) except -1

@cython.locals(array=Handle, cell=Cell, items=list, pair=tuple)
cdef _small(value, Py_ssize_t limit, bint writes, int depth=*)

cpdef hosts_of(nested)

cpdef tokens(value)

cpdef view_in(Handle array, part)

@cython.locals(entry=Entry)
cdef bint _is_explained(Handle array) except -1

@cython.locals(view=Handle, limit=Py_ssize_t)
cpdef getitem(Handle array, key)

cdef _sliced(Handle array, key, Py_ssize_t limit)

cdef _picked(Handle array, host, key, Py_ssize_t limit)

@cython.locals(limit=Py_ssize_t, cell=Cell)
cpdef setitem(Handle array, key, value)

@cython.locals(cell=Cell, source=Cell, scope=Scope, target=Handle)
cdef bint _wrote(Handle array, tuple key, Handle value) except -1


cdef class Function:
    cdef public object cls, direct, plain, prefers_numpy, public, size, stores_first, usual
    cdef public bint writes, views
    cdef public Py_ssize_t out


cpdef call(Function function, tuple args, dict kwargs)

@cython.locals(limit=Py_ssize_t, most=Py_ssize_t, writes=bint, is_small=bint, named=dict, scope=Scope, hosts=object)
cpdef attempt(Function function, tuple args, dict kwargs, bint chosen)

@cython.locals(first=Handle, view=Handle)
cdef _as_view(Function function, tuple args, dict kwargs, hosts, result)

cdef _given(hosts, dict named)

@cython.locals(array=Handle)
cpdef written(given)

@cython.locals(items=list)
cdef _several(Function function, results, hosts, Py_ssize_t limit)

cdef bint _is_new(result, hosts) except -1

@cython.locals(array=Handle)
cdef _stored(Function function, tuple args, dict kwargs)

@cython.locals(cell=Cell)
cdef bint _is_plain(Handle array) except -1

cdef Entry _call_entry(result, Function function, tuple args, dict kwargs)

@cython.locals(left=double, right=double)
cdef double _product_size(x, y) except -1

@cython.locals(function=Function)
cdef _product(a, b)

cdef _named(dict kwargs)


cdef class Ufunc:
    cdef public Py_ssize_t nin
    cdef public Operator _operator
    cdef public Function _function


@cython.no_gc
cdef class Operators(Handle):
    pass
