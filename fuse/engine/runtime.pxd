from fuse.ir.graph cimport Node
from fuse.ir.storage cimport Buffer, Stored
