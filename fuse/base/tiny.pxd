# The compiled form of tiny.py. What it uses of NumPy's C interface is fixed by NumPy 2's ABI.
from fuse.base.fields cimport FuseArrayFields

cdef extern from *:
    """
    #include <fenv.h>
    #include <float.h>

    enum { TINY_MOST = 512 };  /* elements; from here NumPy's wider vectors make up for its call */
    enum { TINY_C_ORDER = 0x1, TINY_ALIGNED = 0x100, TINY_WRITEABLE = 0x400 };
    enum { TINY_ERRORS = FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW };

    static struct {
        PyTypeObject *array, *scalar;  /* null with another ABI, so that nothing matches them */
        PyObject *float64;
        PyObject *(*new_scalar)(void *, PyObject *, PyObject *);
        PyObject *(*new_array)(PyTypeObject *, PyObject *, int, Py_ssize_t *, Py_ssize_t *,
                               void *, int, PyObject *);
    } tiny;

    static void tiny_start(void **api) {
        if (((unsigned (*)(void))api[0])() >> 24 != 2 || FLT_EVAL_METHOD != 0) return;
        tiny.float64 = ((PyObject *(*)(int))api[45])(12);
        tiny.new_scalar = api[60], tiny.new_array = api[94];
        tiny.array = api[2], tiny.scalar = api[31];
    }

    typedef struct {
        FuseArrayFields *array;  /* null for a number */
        double *data, number;
        Py_ssize_t size, step;
    } TinyOperand;

    static inline int tiny_is_float(PyObject *value) {
        return PyFloat_CheckExact(value) || Py_TYPE(value) == tiny.scalar;
    }

    static inline int tiny_open(PyObject *value, TinyOperand *it) {
        if (Py_TYPE(value) != tiny.array) {
            it->array = NULL, it->data = &it->number, it->step = 0;
            if (tiny_is_float(value)) return it->number = PyFloat_AS_DOUBLE(value), 1;
            if (!PyLong_CheckExact(value)) return 0;
            int overflow;
            long number = PyLong_AsLongAndOverflow(value, &overflow);
            it->number = number;
            return !overflow && labs(number / 2) < 1 << 30;
        }
        FuseArrayFields *array = it->array = (FuseArrayFields *)value;
        if (array->descr != tiny.float64 || !array->nd || !(array->flags & TINY_ALIGNED)) return 0;
        it->data = (double *)array->data, it->size = it->step = 1;
        for (int axis = 0; axis < array->nd; ++axis) it->size *= array->dimensions[axis];
        if (!(array->flags & TINY_C_ORDER)) {
            if (array->nd > 1 || array->strides[0] % 8) return 0;
            it->step = array->strides[0] / 8;
        }
        return 0 < it->size && it->size <= TINY_MOST;
    }

    /* The operand whose shape the result has; null if these are for NumPy. */
    static inline TinyOperand *tiny_pair(PyObject *x, PyObject *y, TinyOperand *a, TinyOperand *b) {
        if (!tiny_open(x, a) || !tiny_open(y, b)) return NULL;
        if (!a->array || !b->array) return a->array ? a : b->array ? b : NULL;
        if (a->array->nd != b->array->nd) return NULL;
        for (int axis = 0; axis < a->array->nd; ++axis) {
            if (a->array->dimensions[axis] != b->array->dimensions[axis]) return NULL;
        }
        return a;
    }

    typedef double TinyPair __attribute__((vector_size(16), aligned(8), may_alias));

    #define TINY_LOOP(OP) \\
        for (; size > 1; size -= 2, out += 2, x += 2 * i, y += 2 * j) { \\
            *(TinyPair *)out = (TinyPair){x[0], x[i]} OP (TinyPair){y[0], y[j]}; \\
        } \\
        if (size) *out = *x OP *y; \\
        break

    __attribute__((always_inline)) static inline void tiny_steps(
        int sign, double *restrict out, Py_ssize_t size,
        const double *x, Py_ssize_t i, const double *y, Py_ssize_t j
    ) {
        switch (sign) {
            case '+': TINY_LOOP(+);
            case '-': TINY_LOOP(-);
            case '*': TINY_LOOP(*);
            case '/': TINY_LOOP(/);
        }
    }

    /* Not inlined, so that its arithmetic stays between the tests of the error flags. */
    __attribute__((noinline)) static void tiny_loop(
        int sign, double *out, Py_ssize_t size, const TinyOperand *a, const TinyOperand *b
    ) {
        const Py_ssize_t i = a->step, j = b->step;
        if (i == 1 && j == 1) tiny_steps(sign, out, size, a->data, 1, b->data, 1);
        else if (i == 0 && j == 1) tiny_steps(sign, out, size, a->data, 0, b->data, 1);
        else tiny_steps(sign, out, size, a->data, i, b->data, j);
    }

    static inline void tiny_clear(void) {
        if (fetestexcept(TINY_ERRORS)) feclearexcept(TINY_ERRORS);
    }

    /* False after a floating-point error, which NumPy must report in its own way. */
    static inline int tiny_run(int sign, double *out, Py_ssize_t size, TinyOperand *a, TinyOperand *b) {
        tiny_clear();
        tiny_loop(sign, out, size, a, b);
        return !fetestexcept(TINY_ERRORS);
    }

    static inline PyObject *tiny_new(int rank, Py_ssize_t *shape) {
        return tiny.new_array(tiny.array, Py_NewRef(tiny.float64), rank, shape, NULL, NULL, 0, NULL);
    }

    static inline PyObject *tiny_arithmetic(int sign, PyObject *x, PyObject *y) {
        TinyOperand a, b, *like = sign ? tiny_pair(x, y, &a, &b) : NULL;
        if (!like) Py_RETURN_NONE;
        PyObject *made = tiny_new(like->array->nd, like->array->dimensions);
        if (!made) return NULL;
        if (tiny_run(sign, (double *)((FuseArrayFields *)made)->data, like->size, &a, &b)) return made;
        Py_DECREF(made);
        Py_RETURN_NONE;
    }

    static inline PyObject *tiny_updated(int sign, PyObject *x, PyObject *y) {
        /* NumPy's own bits say that a write must warn, as one to a broadcast does. */
        enum { usual = 0xffff };
        TinyOperand a, b;
        double values[TINY_MOST];  /* since `y` may overlap `x`, and an error must leave it as it is */
        if (!sign || tiny_pair(x, y, &a, &b) != &a || !a.step) Py_RETURN_NONE;
        if (!(a.array->flags & TINY_WRITEABLE) || a.array->flags & ~usual) Py_RETURN_NONE;
        if (!tiny_run(sign, values, a.size, &a, &b)) Py_RETURN_NONE;
        for (Py_ssize_t i = 0; i < a.size; ++i) a.data[i * a.step] = values[i];
        return Py_NewRef(x);
    }

    static inline PyObject *tiny_outer(PyObject *x, PyObject *y) {
        TinyOperand a, b;
        if (!tiny_open(x, &a) || !tiny_open(y, &b) || !a.array || !b.array) Py_RETURN_NONE;
        PyObject *made = tiny_new(2, (Py_ssize_t[]){a.size, b.size});
        if (!made) return NULL;
        double *out = (double *)((FuseArrayFields *)made)->data;
        const Py_ssize_t step = a.step;
        tiny_clear();
        for (a.step = 0; a.size--; a.data += step, out += b.size) tiny_loop('*', out, b.size, &a, &b);
        if (!fetestexcept(TINY_ERRORS)) return made;
        Py_DECREF(made);
        Py_RETURN_NONE;
    }

    static inline PyObject *tiny_element(PyObject *host, PyObject *key) {
        FuseArrayFields *array = (FuseArrayFields *)host;
        const int is_tuple = PyTuple_CheckExact(key);
        if (Py_TYPE(host) != tiny.array) Py_RETURN_NONE;
        if (array->nd != (is_tuple ? PyTuple_GET_SIZE(key) : 1)) Py_RETURN_NONE;
        char *data = array->data;
        for (int axis = 0; axis < array->nd; ++axis) {
            PyObject *item = is_tuple ? PyTuple_GET_ITEM(key, axis) : key;
            if (!PyLong_CheckExact(item)) Py_RETURN_NONE;
            int overflow;
            long long at = PyLong_AsLongLongAndOverflow(item, &overflow);
            if (at < 0) at += array->dimensions[axis];
            if (overflow || at < 0 || at >= array->dimensions[axis]) Py_RETURN_NONE;
            data += at * array->strides[axis];
        }
        return tiny.new_scalar(data, array->descr, host);
    }

    static inline PyObject *tiny_vector(PyObject *items) {
        Py_ssize_t size = tiny.array && PyList_CheckExact(items) ? PyList_GET_SIZE(items) : 0;
        double values[TINY_MOST];  /* allocating may run a finaliser, which could change the list */
        if (!size || size > TINY_MOST) Py_RETURN_NONE;
        for (Py_ssize_t i = 0; i < size; ++i) {
            if (!tiny_is_float(PyList_GET_ITEM(items, i))) Py_RETURN_NONE;
            values[i] = PyFloat_AS_DOUBLE(PyList_GET_ITEM(items, i));
        }
        PyObject *made = tiny_new(1, &size);
        if (made) memcpy(((FuseArrayFields *)made)->data, values, size * sizeof(double));
        return made;
    }

    static inline PyObject *tiny_connect(PyObject *capsule) {
        void **api = PyCapsule_GetPointer(capsule, NULL);
        if (!api) return NULL;
        tiny_start(api);
        Py_RETURN_NONE;
    }
    """
    object connect "tiny_connect" (object capsule)
    object arithmetic "tiny_arithmetic" (int sign, object x, object y)
    object updated "tiny_updated" (int sign, object x, object y)
    object outer "tiny_outer" (object x, object y)
    object element "tiny_element" (object host, object key)
    object vector "tiny_vector" (object items)
