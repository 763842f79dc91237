cimport cython

from fuse.engine.donation cimport is_offered, obstacles
from fuse.engine.launches cimport Launch
from fuse.ir.graph cimport Node
from fuse.ir.storage cimport Buffer, Stored, allocate
from fuse.ir.terms cimport Term
from fuse.ir.tracing cimport Trace


cdef class _Family:
    cdef public dict by_roots, by_state
    cdef public bint is_reused


@cython.locals(node=Node, term=Term, launch=Launch, chosen=Launch, launches=list, data=dict, own=dict,
               words=dict, flags=dict, outputs=list, taken=dict)
cdef _launch(program, Trace walk, threads, Stored target, batch)

@cython.locals(node=Node, taken=dict, results=list)
cdef dict _donations(Launch launch, dict data, list nodes, batch)

@cython.locals(number=Py_ssize_t)
cdef _settle_all(program, Launch launch, list outputs, Stored target, list nodes, dict flags)

@cython.locals(node=Node)
cdef _settle(program, Term term, Stored stored, list nodes, dict flags)

@cython.locals(node=Node)
cdef _mark_seen(list nodes)

@cython.locals(family=_Family)
cpdef known_program(Trace walk, target=*)

cdef _member(_Family family, Trace walk, target)

cdef _size(Term term)
