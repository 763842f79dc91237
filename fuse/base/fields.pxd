# Looking an attribute up takes a tenth as long as a small NumPy call, and each call needs several.
# This is the start of PyArrayObject, which NumPy's ABI fixes, so the build needs no NumPy headers.
from cpython.object cimport PyObject

cdef extern from *:
    """
    typedef struct {
        PyObject_HEAD
        char *data;
        int nd;
        Py_ssize_t *dimensions, *strides;
        PyObject *base, *descr;
    } FuseArrayFields;
    """
    ctypedef struct FuseArrayFields:
        int nd
        Py_ssize_t *dimensions
        PyObject *base
        PyObject *descr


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
