# Looking an attribute up takes a tenth as long as a small NumPy call, and each call needs several.
from cpython.object cimport PyObject

cdef extern from "numpy/ndarraytypes.h":
    ctypedef struct FuseArrayFields "PyArrayObject_fields":
        char *data
        int nd
        Py_ssize_t *dimensions
        PyObject *base
        void *descr


cdef inline Py_ssize_t size_of(host) noexcept:
    cdef FuseArrayFields *fields = <FuseArrayFields *><PyObject *>host
    cdef Py_ssize_t size = 1
    cdef int axis
    for axis in range(fields.nd):
        size *= fields.dimensions[axis]
    return size


cdef inline dtype_of(host):
    return <object>(<FuseArrayFields *><PyObject *>host).descr


cdef inline base_of(host):
    cdef PyObject *base = (<FuseArrayFields *><PyObject *>host).base
    return None if base == NULL else <object>base


cdef inline int rank_of(host) noexcept:
    return (<FuseArrayFields *><PyObject *>host).nd


cdef inline Py_ssize_t extent_of(host, int axis) noexcept:
    cdef FuseArrayFields *fields = <FuseArrayFields *><PyObject *>host
    return fields.dimensions[axis] if axis < fields.nd else 1


cdef inline address_of(host):
    return <size_t>(<FuseArrayFields *><PyObject *>host).data


cdef inline Py_ssize_t prod(shape) except -1:
    cdef Py_ssize_t size = 1, extent
    for extent in <tuple?>shape:
        size *= extent
    return size
