cimport cython

from fuse.recording.calls cimport Function, call
from fuse.recording.handle cimport Handle


@cython.locals(array=Handle)
cdef _draw(route, tuple args, dict kwargs)
