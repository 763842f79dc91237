"""A stand-in for CuPy, for a GPU that is simulated or has no CuPy.

It speaks DLPack, and computes with NumPy on copies that fuse's counters do not see. Where CuPy's
source differs from NumPy, in a signature, a result or an error, so does this.
"""

from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from types import ModuleType, SimpleNamespace

import numpy as np

from fuse.base.counters import counters
from fuse.base.nesting import mapped
from fuse.base.placement import get_device
from fuse.frontend import exchange

PLAIN = """
    broadcast_to ceil concatenate floor isfinite isnan minimum moveaxis rint take_along_axis where
"""


@contextmanager
def uncounted():
    before = asdict(counters)
    yield
    for name, count in before.items():
        setattr(counters, name, count)


def stand_ins(device_name):
    """The modules `cupy` and `cupyx`. `cupy.log` has what was handed over, and on which stream."""
    device = get_device(device_name)
    cupy, cupyx = ModuleType("cupy"), ModuleType("cupyx")
    log = cupy.log = SimpleNamespace(taken=[], given=[], streams=set())
    state = SimpleNamespace(stream=None, linalg="ignore")
    where = {"cuda": 2, "rocm": 10}[device.name.partition(":")[0]], device.driver.index

    class ndarray(np.ndarray):
        def __dlpack_device__(self):
            return where

        def __dlpack__(self, *, stream=None, max_version=None):
            assert stream == state.stream
            host = np.array(self, order="F" if self.flags.fnc else "C")
            with uncounted():
                memory = device.allocate(host.nbytes or 1)
                device.upload(memory.pointer, host.ravel("K"))
            log.given.append(memory.pointer)
            interface = host.__array_interface__ | {"data": (memory.pointer, False)}
            described = np.asarray(SimpleNamespace(__array_interface__=interface, owner=memory))
            capsule = described.__dlpack__(max_version=max_version)
            exchange._device_field(capsule)[:] = where
            return capsule

    def from_dlpack(source):
        assert source.__dlpack_device__() == where
        capsule = source.__dlpack__(stream=state.stream, max_version=(1, 0), copy=None)
        assert tuple(exchange._device_field(capsule)) == where
        exchange._device_field(capsule)[:] = 1, 0
        remote = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
        low, high = np.lib.array_utils.byte_bounds(remote)
        copy = np.empty(high - low, np.uint8)
        with uncounted():
            device.download(copy, low)
        log.taken.append(remote.ctypes.data)
        start = remote.ctypes.data - low
        result = np.ndarray(remote.shape, remote.dtype, copy, start, remote.strides).view(ndarray)
        result.flags.writeable = False
        return result

    def on_device(function):
        def call(*args, **kwargs):
            assert not any(type(arg) is np.ndarray for arg in args), "a host array"
            log.streams.add(state.stream)
            with np.errstate(all="ignore"):
                result = function(*mapped(np.asarray, args, ndarray), **kwargs)
            result = tuple(result) if isinstance(result, tuple) else result  # with no names
            return mapped(lambda x: np.asarray(x).view(ndarray), result, (np.ndarray, np.generic))

        return call

    @contextmanager
    def setting(name, value):
        before = getattr(state, name)
        setattr(state, name, value)
        try:
            yield
        finally:
            setattr(state, name, before)

    def argsort(a, axis=-1):
        """A vector is sorted by its bits."""
        if a.dtype.kind == "f" and (a.ndim == 1 or axis is None):
            a = np.where(np.isnan(a) & np.signbit(a), -np.inf, a)
        return np.argsort(a, axis, stable=True)

    def unique(ar, index=False, inverse=False, counts=False, axis=None, *, equal_nan=True):
        return np.unique(ar, index, inverse, counts, axis, equal_nan=equal_nan)

    def irfft(a, n=None, axis=-1, norm=None):
        assert not a.take(0, axis).imag.any(), "cuFFT's result is undefined"
        return np.fft.irfft(a, n, axis, norm)

    def solve(a, b):
        if b.ndim > 1 and a.shape[:-1] != b.shape[:-1]:
            raise ValueError("the stacks differ")
        return np.linalg.solve(a, b)

    def quiet(function):
        """A factorisation that fails raises only on request."""

        def call(*args, **kwargs):
            try:
                return function(*args, **kwargs)
            except np.linalg.LinAlgError:
                if state.linalg == "raise":
                    raise np.linalg.LinAlgError("Error reported in cuSOLVER") from None
                return np.full_like(args[-1], np.nan)

        return call

    def namespace(source, names, **own):
        functions = {name: getattr(source, name) for name in names.split()} | own
        return {name: on_device(function) for name, function in functions.items()}

    def sort(a, axis=-1):
        return np.take_along_axis(a, argsort(a, axis), axis)

    vars(cupy).update(namespace(np, PLAIN, sort=sort, argsort=argsort, unique=unique))
    cupy.from_dlpack, cupy.asarray = from_dlpack, lambda host: np.array(host).view(ndarray)
    transforms = "fft ifft rfft hfft ihfft fftn ifftn rfftn fftshift ifftshift"
    cupy.fft = SimpleNamespace(**namespace(np.fft, transforms, irfft=irfft))
    solvers = {
        "solve": solve,
        "cholesky": lambda a: np.linalg.cholesky(a),
        "svd": lambda a, full_matrices=True, compute_uv=True: np.linalg.svd(
            a, full_matrices, compute_uv
        ),
        "inv": np.linalg.inv,
    }
    others = "cond det eigh eigvalsh lstsq norm pinv qr slogdet"
    quietly = {name: quiet(function) for name, function in solvers.items()}
    cupy.linalg = SimpleNamespace(**namespace(np.linalg, others, **quietly))
    cupy.cuda = SimpleNamespace(
        Device=nullcontext,
        Stream=SimpleNamespace(
            from_external=lambda other: setting("stream", other.__cuda_stream__()[1])
        ),
    )
    cupyx.errstate = lambda *, linalg: setting("linalg", linalg)
    return {"cupy": cupy, "cupyx": cupyx}
