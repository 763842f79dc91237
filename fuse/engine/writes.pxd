from fuse.ir.graph cimport Node, is_wanted, sources
from fuse.ir.storage cimport Buffer, Stored
