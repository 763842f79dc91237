# cython: annotation_typing=False, infer_types=True
"""Making a Python class as quick as its compiled base."""

from typing import Any

import cython
from cython.cimports.cpython.buffer import PyObject_GetBuffer
from cython.cimports.cpython.object import Py_TPFLAGS_HAVE_GC
from cython.cimports.fuse.direct.capi import Class

_exporter: Any = None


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


def serve_buffers(cls: Any, exporter: Any) -> None:
    """Answer a request for an instance's buffer with that of `exporter(instance, flags)`."""
    global _exporter
    _exporter = exporter
    own = cython.cast(cython.pointer[Class], cls)
    own.tp_as_buffer.bf_getbuffer = cython.cast(cython.p_void, _get_buffer)


def _get_buffer(instance: Any, view: Any, flags: int) -> Any:
    return PyObject_GetBuffer(_exporter(instance, flags), view, flags)
