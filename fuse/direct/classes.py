# cython: annotation_typing=False, infer_types=True
"""Making a Python class as quick as its compiled base."""

from typing import Any

import cython
from cython.cimports.cpython.object import Py_TPFLAGS_HAVE_GC
from cython.cimports.fuse.direct.capi import Class


def streamline(cls: Any) -> None:
    """For a class with no instances yet, empty `__slots__`, and its base's arithmetic.

    This leaves it as C's `PyType_FromSpec` would make it. A class statement has the garbage
    collector track each instance, and looks each operator up by name. Either takes about as long
    as NumPy takes to make a view.
    """
    own = cython.cast(cython.pointer[Class], cls)
    if not own.tp_base.tp_flags & Py_TPFLAGS_HAVE_GC:
        own.tp_flags &= ~Py_TPFLAGS_HAVE_GC
        own.tp_free = own.tp_base.tp_free
    ours, theirs = own.tp_as_number, own.tp_base.tp_as_number
    ours.nb_add, ours.nb_subtract = theirs.nb_add, theirs.nb_subtract
    ours.nb_multiply, ours.nb_true_divide = theirs.nb_multiply, theirs.nb_true_divide
    ours.nb_and, ours.nb_or = theirs.nb_and, theirs.nb_or
    ours.nb_matrix_multiply = theirs.nb_matrix_multiply
