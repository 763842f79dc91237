from fuse.direct.loops cimport Loops

cdef Loops _ADD, _MULTIPLY, _SUBTRACT
cdef object _COLUMN, _HEAD, _TAIL, _NEXT, _LAST, _clip, _accumulate

cdef _turned(vectors, order)
