cimport cython

from fuse.base.settings cimport Scope
from fuse.engine.paths cimport why_replayed
from fuse.engine.program cimport known_program
from fuse.ir.graph cimport Node
from fuse.ir.storage cimport Buffer, Stored
from fuse.ir.tracing cimport Trace, trace


@cython.locals(node=Node, roots=list, walk=Trace)
cdef tuple _compute_or_divide(nodes, bint in_stages, batch)

@cython.locals(scope=Scope)
cpdef bint try_kernels(program, Trace walk, Stored target=*, batch=*) except -1
