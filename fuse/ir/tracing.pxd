cimport cython

from fuse.ir.graph cimport Node


@cython.locals(node=Node, nodes=list, key=list, scalars=list, loads=dict, positions=dict, flags=int)
cpdef trace(roots)
