cimport cython

from fuse.ir.graph cimport Node
from fuse.recording.cell cimport Cell
from fuse.recording.handle cimport Handle
from fuse.recording.journal cimport Entry, unexplained


@cython.locals(cell=Cell, node=Node)
cpdef Node wanted_node(array)

@cython.locals(array=Handle, node=Node, entry=Entry, pending=list, nodes=list)
cpdef store_for_numpy(arrays)
