cimport cython

from fuse.base.settings cimport Scope
from fuse.ir.graph cimport Node, new_node, view_of
from fuse.recording.handle cimport Handle


@cython.locals(scope=Scope, array=Handle, key=list)
cdef _key(tuple args, dict kwargs)

@cython.locals(node=Node, nodes=list, args=list, places=list)
cdef Node _copied(list template, Node source)
