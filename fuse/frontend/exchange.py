"""Sharing memory with other libraries: DLPack and the CUDA array interface.

NumPy makes and consumes the capsules, so that their deleters are C. To that end a GPU's memory is
described by a NumPy array that holds its address. Such an array must never be read.
"""

import ctypes
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from fuse.base.elements import NARROW, Host, checked
from fuse.base.errors import DeviceError
from fuse.base.placement import get_device
from fuse.base.settings import current
from fuse.frontend.arrays import Array
from fuse.ir.graph import LOCK
from fuse.ir.storage import Stored, allocate
from fuse.recording.handle import through_lenses
from fuse.recording.transfer import share_host

_CPU = (1, 0)
_DEVICE_TYPES = {"cpu": 1, "cuda": 2, "rocm": 10}
# Pinned host memory is the CPU's, and managed memory its GPU's.
_KINDS = {1: "cpu", 2: "cuda", 3: "cpu", 10: "rocm", 11: "cpu", 13: "cuda"}
_DEFAULT_STREAMS = {"cuda": 1, "rocm": 0}
_INVALID_STREAMS = {"cuda": (0,), "rocm": (1, 2)}
_NO_STREAM = -1
_VERSIONED = b"dltensor_versioned"
# Where each kind of capsule has its device: after the data pointer, and any versioned header.
_DEVICE_OFFSETS = {b"dltensor": 8, _VERSIONED: 40}
_FLAGS_OFFSET = 24

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class NegativeStrideError(BufferError, ValueError):
    """DLPack asks for the first kind, and PyTorch raises the second for NumPy's arrays."""


def _described(interface: dict[str, Any], owner: Any) -> Host:
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"version": 3}, owner=owner))


def described(array: Array, address: int, owner: Any = None) -> Host:
    """The NumPy array that `array` would be, if its cell were at `address`."""
    link = array._linked()
    view, dtype = link.view, link.cell.dtype
    if 0 in view.shape:
        return np.empty(view.shape, array.dtype)
    interface = {
        "shape": view.shape,
        "strides": tuple(stride * dtype.itemsize for stride in view.strides),
        "typestr": f"|V{dtype.itemsize}" if dtype in NARROW else dtype.str,
        "data": (address + view.offset * dtype.itemsize, False),
    }
    return through_lenses(_described(interface, owner).view(dtype), link)


def exposed(array: Array, pin: bool = False) -> Host:
    """`array`'s own memory on its device, for another library. A value is copied.

    `pin` is for a consumer that keeps only the address, so that fuse cannot tell when it is done.
    """
    if array.device == "cpu":
        return array._pinned() if pin else array._on_host()
    if capture := current().capture:
        what = "takes an array's memory, for another library or as a type of another size"
        capture.refuse(what, "Do that outside the function")
    array._check_untraced()
    array = array[...].copy() if array._is_value else array
    with LOCK:
        home = array._linked().cell.claim()
        home.buffer.raise_faults()  # the other library would not
        home.buffer.pinned |= pin
        home.buffer.lent &= not pin
        return described(array, home.pointer, home.buffer.expose())


def adopted(host: Host, device: Any) -> Any:
    """An array in the memory that `host` describes."""
    if not host.size:
        return Array._placed(np.empty(host.shape, host.dtype), device)
    return Array._sharing(host, device)


def _on_release(host: Host, action: Callable[..., None], *args: Any) -> None:
    def release() -> None:
        with suppress(DeviceError):  # a fault shows again in the next call
            action(*args)

    weakref.finalize(host, release).atexit = False


def _borrowed(host: Host, device: Any) -> Any:
    if device.name != "cpu":
        # The owner may reuse the memory as soon as it is released.
        device.before_borrowing()
        _on_release(host, device.hand_back, host.base, host.nbytes)
    return adopted(host, device)


def _device_field(capsule: Any) -> Any:
    name = _capsule_name(capsule)
    if name not in _DEVICE_OFFSETS:
        raise BufferError("this DLPack capsule has been consumed already")
    address = _capsule_pointer(capsule, name) + _DEVICE_OFFSETS[name]
    return (ctypes.c_int32 * 2).from_address(address)


def dlpack_device(array: Any) -> tuple[int, int]:
    kind, _, index = array.device.partition(":")
    return _DEVICE_TYPES[kind], int(index or 0)


def _named(dl_device: Any) -> str:
    code, index = dl_device
    if code not in _KINDS:
        raise BufferError(f"fuse has no backend for DLPack's device type {int(code)}")
    return "cpu" if _KINDS[code] == "cpu" else f"{_KINDS[code]}:{index}"


def to_dlpack(
    array: Any,
    /,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    **options: Any,
) -> Any:
    """`Array.__dlpack__`. The one other option is `copy`."""
    # PyTorch aborts the process on a negative stride. Unlike NumPy, it does not pass `copy`.
    if not options and "torch" in sys.modules and min(array.strides, default=0) < 0:
        raise NegativeStrideError("PyTorch takes no negative strides: pass a copy of the array")
    copy = options.pop("copy", None)
    if options:
        raise TypeError(f"__dlpack__() got an unexpected keyword argument {min(options)!r}")
    if dl_device is not None and _named(dl_device) != array.device:
        if copy is False:
            raise BufferError(f"moving from {array.device} to {_named(dl_device)} takes a copy")
        array, copy = array.to_device(_named(dl_device)), None
    device, kind = array._device, array.device.partition(":")[0]
    if stream is not None and (kind == "cpu" or stream < -1 or stream in _INVALID_STREAMS[kind]):
        raise ValueError(f"{stream!r} is not a stream that DLPack allows on {array.device}")
    # Only a versioned capsule can say that its memory is read-only.
    versioned = max_version is not None and max_version[0] >= 1
    if copy or (copy is None and not versioned and not array.flags.writeable):
        array = array[...].copy()
    host = exposed(array)
    capsule = host.__dlpack__(max_version=max_version)
    _device_field(capsule)[:] = dlpack_device(array)
    if kind != "cpu" and stream != _NO_STREAM:
        stream = _DEFAULT_STREAMS[kind] if stream is None else stream
        device.signal(stream)
        # The pool may reuse the memory on release, when the consumer's stream may be busy, or gone.
        if stream not in (_DEFAULT_STREAMS[kind], device.stream):
            _on_release(host, device.take_back, host.base)
    return capsule


class _StreamNamed(Exception):
    """Ends an import that was begun only to hear the importer's stream."""


def order_before(from_dlpack: Callable[[Any], Any] | None, array: Any) -> None:
    """Put the work on `array`'s GPU before a library's next, given that library's `from_dlpack`."""

    def name_stream(stream: int | None = None, **options: Any) -> None:
        raise _StreamNamed(stream)

    device, default = array._device, _DEFAULT_STREAMS[array.device.partition(":")[0]]
    if from_dlpack:
        where = partial(dlpack_device, array)
        try:
            from_dlpack(SimpleNamespace(__dlpack__=name_stream, __dlpack_device__=where))
        except _StreamNamed as named:
            if (stream := named.args[0]) != _NO_STREAM:
                device.signal(default if stream is None else stream)
                return
        except (BufferError, RuntimeError, TypeError, ValueError):
            pass
    device.synchronize()


def _is_read_only(capsule: Any, source: Any, device: Any) -> bool:
    if _capsule_name(capsule) == _VERSIONED:
        flags = ctypes.c_uint64.from_address(_capsule_pointer(capsule, _VERSIONED) + _FLAGS_OFFSET)
        return bool(flags.value & 1)
    # An older capsule cannot say, but the other protocols can.
    if device.name == "cpu":
        return hasattr(source, "__array__") and not source.__array__().flags.writeable
    interface = getattr(source, "__cuda_array_interface__", None)
    return bool(interface and interface["data"][1])


def _received(source: Any) -> tuple[Host, Any]:
    """The description of `source`'s memory, which keeps it alive, and its device."""
    device: Any = get_device(_named(source.__dlpack_device__()))
    order = {} if device.name == "cpu" else {"stream": device.stream}
    try:
        capsule = source.__dlpack__(**order, max_version=(1, 0))
    except TypeError:  # a producer from before DLPack 1.0
        capsule = source.__dlpack__(**order)
    field, read_only = _device_field(capsule), _is_read_only(capsule, source, device)
    real, field[:] = field[:], _CPU
    try:
        host = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    except RuntimeError as error:
        raise BufferError(f"{error} Convert the array to a type that NumPy has") from None
    finally:
        field[:] = real
    data = host.ctypes.data, read_only  # not every NumPy 2 passes this on
    return _described(host.__array_interface__ | {"data": data}, host), device


def _from_dlpack(source: Any) -> Any:
    host, device = _received(source)
    if device.name == "cpu" and not host.flags.aligned:
        return host
    return _borrowed(host, device)


def lent(stored: Stored) -> Any:
    """A GPU's data, for a library that only reads it, on our stream, before fuse next runs."""
    view, size, device = stored.view, stored.dtype.itemsize, stored.buffer.device
    interface = {
        "shape": view.shape,
        "strides": tuple(stride * size for stride in view.strides),
        "typestr": stored.dtype.str,
        "data": (stored.pointer, False),
    }
    where = dlpack_device(SimpleNamespace(device=device.name))

    def export(*, max_version: Any = None, **options: Any) -> Any:
        capsule = _described(interface, stored.buffer.owner).__dlpack__(max_version=max_version)
        _device_field(capsule)[:] = where
        return capsule

    return SimpleNamespace(__dlpack__=export, __dlpack_device__=lambda: where)


def taken_over(source: Any) -> Stored:
    """A GPU's array that nothing else refers to, from a pool that reuses it only on our stream."""
    host, device = _received(source)
    if not host.size:
        return allocate(device, host.shape, checked(host.dtype))
    stored, view = share_host(host, device)
    stored.buffer.pinned = False
    return stored.part(view)


def cuda_array_interface(array: Any) -> dict[str, Any]:
    if not array.device.startswith("cuda"):
        raise AttributeError(f"an array on {array.device} has no __cuda_array_interface__")
    interface = dict(exposed(array, pin=True).__array_interface__, stream=array._device.stream)
    return interface if array.size else interface | {"data": (0, False)}


def _from_cuda_array_interface(source: Any) -> Any:
    interface = source.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError("fuse has no masked arrays, and would ignore the mask: fill it in first")
    device: Any = get_device("cuda")
    dtype = checked(interface["typestr"])
    if 0 in interface["shape"]:
        return Array._placed(np.empty(interface["shape"], dtype), device)
    # The interface does not say which GPU the memory is on.
    device = get_device(f"cuda:{device.driver.device_of(interface['data'][0])}")
    if interface.get("stream") is not None:
        device.wait_for(interface["stream"])
    fields = {key: interface.get(key) for key in ("shape", "strides", "typestr", "data")}
    return _borrowed(_described(fields, source), device)


def is_shareable(value: Any) -> bool:
    """Whether `value` is another library's array that offers its memory."""
    return hasattr(value, "__dlpack_device__") or hasattr(value, "__cuda_array_interface__")


def is_on_gpu(value: Any) -> bool:
    if hasattr(value, "__dlpack_device__"):
        return _KINDS.get(value.__dlpack_device__()[0]) != "cpu"
    return hasattr(value, "__cuda_array_interface__")


def imported(source: Any) -> Any:
    """An array in `source`'s memory; a NumPy array, if that is host memory unfit for kernels."""
    if hasattr(source, "__dlpack_device__"):
        return _from_dlpack(source)
    return _from_cuda_array_interface(source)
