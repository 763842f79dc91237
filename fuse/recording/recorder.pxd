from fuse.ir.graph cimport Node
