"""The buffer protocol: `memoryview(a)`, `file.write(a)`, hashes, and Cython's typed memory views.

A consumer gets the buffer of the NumPy view that `numpy.asarray` would give, so the same rule keeps
earlier results safe from its writes.
"""

import ctypes
import sys
from _thread import interrupt_main
from typing import Any

from fuse.base.elements import Host
from fuse.direct.available import serve_buffers

_WRITABLE_BYTES, _BYTES, _FORMAT = 1, 0, 4  # PyBUF_WRITABLE, PyBUF_SIMPLE and PyBUF_FORMAT
_refused = 0  # the id of the array whose last request may have been PyTorch's


def exporter(array: Any, flags: int) -> Host:
    """The NumPy array that answers a request for the buffer of `array`."""
    global _refused
    # `torch.asarray` takes any buffer for raw bytes of its default type, which would give wrong
    # numbers in silence. It asks for writable bytes, and then for any.
    if flags == _WRITABLE_BYTES and "torch" in sys.modules:
        _refused = id(array)
        raise BufferError("beside PyTorch, pass the array's .data where bytes are to be written")
    if _refused:
        is_retry, _refused = flags == _BYTES and _refused == id(array), 0
        if is_retry:
            raise BufferError("use torch.as_tensor or torch.from_dlpack on a fuse array")
    host: Host = array._host
    if array._cell is None:
        return host
    if array.device != "cpu" or array._is_value:
        raise BufferError("only an array on the CPU has a buffer: use numpy.asarray(a)")
    # Some that ask for bytes to write, such as `numpy.frombuffer`, use them after releasing them.
    is_raw = flags & (_WRITABLE_BYTES | _FORMAT) == _WRITABLE_BYTES
    return array._pinned() if is_raw else array._exposed()  # type: ignore[no-any-return]


def give_buffer_protocol(cls: Any) -> None:
    if sys.version_info >= (3, 12):
        cls.__buffer__ = lambda self, flags: memoryview(exporter(self, flags))
    else:
        _fill_slot(cls)
    serve_buffers(cls, exporter)  # the same, and quicker


_GetBuffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)
_get_buffer = _GetBuffer(("PyObject_GetBuffer", ctypes.pythonapi))


def _answer(array: Any, view: int, flags: int) -> int:
    """A callback from C cannot raise, so a refusal gives no reason. NumPy then asks another way."""
    try:
        return int(_get_buffer(exporter(array, flags), view, flags))
    except KeyboardInterrupt:
        interrupt_main()
    except Exception:
        pass
    return -1


_slot = _GetBuffer(_answer)


def _fill_slot(cls: type) -> None:
    """Python 3.11 has no `__buffer__`, but a class has an empty C slot for the protocol."""
    word = ctypes.sizeof(ctypes.c_void_p)
    # `tp_as_buffer` is the word before `tp_flags`, which shows that the layout is the expected one.
    table, flags = (ctypes.c_size_t * 2).from_address(id(cls) + object.__basicsize__ + 18 * word)
    if flags == cls.__flags__ and id(cls) < table < id(cls) + type.__basicsize__:
        ctypes.c_void_p.from_address(table).value = ctypes.cast(_slot, ctypes.c_void_p).value
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_slot))  # it must outlive this module
