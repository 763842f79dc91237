cimport cython

from fuse.base.settings cimport Scope


@cython.locals(scope=Scope)
cpdef why_replayed(program, device)
