cimport cython

from fuse.direct.capi cimport PyArrayObject_fields

cdef enum:
    MAX_RANK = 6
    # A *kind* is NumPy's number for a dtype, or one of these.
    UNKNOWN = -1
    PYTHON_INT = 16
    PYTHON_FLOAT = 17
    PYTHON_COMPLEX = 18
    ABSENT = 19
    KINDS = 20

cdef struct Operand:
    char *data
    int rank
    Py_ssize_t itemsize
    Py_ssize_t shape[MAX_RANK]
    Py_ssize_t strides[MAX_RANK]
    double number[2]  # where `data` points, for a scalar

cdef list _DTYPES
cdef dict _KINDS
cdef object _float64, _int64

cdef dtype_for(int kind)
cdef int kind_of(value) except -2

@cython.locals(is_usual=bint, is_fit=bint)
cdef int kind_of_array(host) noexcept

cdef bint are_arrays(tuple args, dict named, Py_ssize_t count) except -1
cdef Py_ssize_t size_of(Operand *operand) noexcept
cdef void describe(host, Operand *operand) noexcept
cdef converted(value, int kind, int wanted, Operand *operand)

@cython.locals(overflow=int, whole=long, real=double, is_extreme=bint)
cdef bint _convert_number(value, int kind, int wanted, char *target) except -1

cdef _cast(host, int wanted)
cdef new_array(int kind, int rank, Py_ssize_t *shape)
cdef array_at(Operand *part, int kind, int flags, base)
cdef new_scalar(int kind, char *data)
cdef bint is_contiguous(host) noexcept
cdef bint is_writeable(host) noexcept
