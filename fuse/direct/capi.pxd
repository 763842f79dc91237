# What this package uses of NumPy's C API. Cython's own declarations of it would check the type of
# each array again. Each module that uses this must call `PyArray_ImportNumPyAPI` for
# itself, and `PyUFunc_ImportUFuncAPI` if it uses that part.
from cpython.object cimport PyObject, PyTypeObject

cdef extern from "Python.h":
    ctypedef struct PySliceObject:
        PyObject *start
        PyObject *stop
        PyObject *step
    ctypedef struct PyNumberMethods:
        void *nb_add
        void *nb_subtract
        void *nb_multiply
        void *nb_true_divide
        void *nb_matrix_multiply
        void *nb_and
        void *nb_or
    ctypedef struct PyBufferProcs:
        void *bf_getbuffer
    ctypedef struct Class "PyTypeObject":
        PyBufferProcs *tp_as_buffer
        Class *tp_base
        PyNumberMethods *tp_as_number
        unsigned long tp_flags
        void *tp_free

    object PyType_GenericAlloc(PyTypeObject *, Py_ssize_t)

cdef extern from "numpy/ndarrayobject.h":
    enum:
        NPY_BOOL, NPY_UBYTE, NPY_LONG, NPY_ULONG, NPY_FLOAT, NPY_DOUBLE, NPY_CFLOAT, NPY_CDOUBLE
        NPY_ARRAY_ALIGNED, NPY_ARRAY_C_CONTIGUOUS, NPY_ARRAY_WRITEABLE

    ctypedef struct PyArrayObject
    ctypedef struct PyArray_Descr:
        int type_num
    ctypedef struct PyArrayObject_fields:
        char *data
        int nd, flags
        Py_ssize_t *dimensions
        Py_ssize_t *strides
        PyArray_Descr *descr
    ctypedef struct PyArray_ArrFuncs:
        void (*dotfunc)(void *, Py_ssize_t, void *, Py_ssize_t, void *, Py_ssize_t, void *) noexcept

    PyTypeObject PyArray_Type
    int PyArray_ImportNumPyAPI() except -1
    Py_ssize_t PyDataType_ELSIZE(PyArray_Descr *)
    PyArray_ArrFuncs *PyDataType_GetArrFuncs(PyArray_Descr *)
    object PyArray_NewFromDescr(
        PyTypeObject *, PyArray_Descr *, int, Py_ssize_t *, Py_ssize_t *, void *, int, PyObject *
    )
    int PyArray_SetBaseObject(PyArrayObject *, PyObject *) except -1
    object PyArray_Scalar(void *, PyArray_Descr *, PyObject *)
    int PyArray_Pack(PyArray_Descr *, void *, object) except -1
    int PyArray_CopyInto(PyArrayObject *, PyArrayObject *) except -1
    Py_ssize_t PyArray_CountNonzero(PyArrayObject *) except -1

cdef extern from "numpy/arrayscalars.h":
    ctypedef struct PyDoubleScalarObject:
        double obval

cdef extern from "numpy/ufuncobject.h":
    ctypedef void (*InnerLoop "PyUFuncGenericFunction")(
        char **, const Py_ssize_t *, const Py_ssize_t *, void *
    ) noexcept nogil
    ctypedef struct PyUFuncObject:
        const char *name
        InnerLoop *functions
        void **data

    int PyUFunc_ImportUFuncAPI() except -1
    void PyUFunc_clearfperr()
    int PyUFunc_getfperr()
    int PyUFunc_GiveFloatingpointErrors(const char *, int) except -1


cdef inline PyArrayObject_fields *fields(host) noexcept:
    return <PyArrayObject_fields *><PyObject *>host


cdef inline PyArrayObject *as_array(host) noexcept:
    return <PyArrayObject *><PyObject *>host


cdef inline PyArray_Descr *as_descr(dtype) noexcept:
    return <PyArray_Descr *><PyObject *>dtype


cdef inline PyUFuncObject *as_ufunc(ufunc) noexcept:
    return <PyUFuncObject *><PyObject *>ufunc


cdef inline PySliceObject *as_slice(index) noexcept:
    return <PySliceObject *><PyObject *>index


cdef inline bint is_array(value) noexcept:
    return (<PyObject *>value).ob_type == &PyArray_Type


cdef inline char *value_in(scalar) noexcept:
    """The bytes of any of NumPy's scalars that is no long double."""
    return <char *>&(<PyDoubleScalarObject *><PyObject *>scalar).obval
