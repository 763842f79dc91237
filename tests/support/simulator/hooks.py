"""Wraps the vendors' compilers to note what they compile, and connects the stand-in drivers."""

import _thread
import ctypes
import os
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import binaries, host_build, notes
from .launch import build_blas

_drivers: list[ctypes.CDLL] = []
_kept: list[object] = []  # what the drivers hold pointers to


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else bytes(value).rstrip(b"\0").decode()


def _after(module: ModuleType, name: str, hook: Callable[..., None]) -> None:
    """Have each call that succeeds pass its results, then its arguments, to `hook`."""
    real = getattr(module, name)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        status, *results = returned = real(*args, **kwargs)
        if int(status) == 0:
            hook(*results, *args, **kwargs)
        return returned

    setattr(module, name, wrapper)


def _watch_programs(module: ModuleType, prefix: str) -> dict[int, notes.Program]:
    programs: dict[int, notes.Program] = {}

    def created(prog: Any, src: Any, name: Any, count: int, headers: Any, names: Any) -> None:
        included = {_text(names[i]): _text(headers[i]) for i in range(count)}
        programs[int(prog)] = notes.Program(_text(src), included, [])

    def compiled(prog: Any, count: int, options: Any) -> None:
        programs[int(prog)].options[:] = [_text(options[i]) for i in range(count)]

    _after(module, f"{prefix}CreateProgram", created)
    _after(module, f"{prefix}CompileProgram", compiled)
    return programs


def hook_nvrtc(nvrtc: ModuleType) -> None:
    if not os.environ.get("FUSE_SIM_CUDA_DRIVER"):
        return
    programs = _watch_programs(nvrtc, "nvrtc")
    get_ptx = nvrtc.nvrtcGetPTX

    def returned(prog: Any, image: bytes) -> None:
        if len(image):
            ptx = bytes(nvrtc.nvrtcGetPTXSize(prog)[1])
            get_ptx(prog, ptx)
            notes.save(programs[int(prog)], image, binaries.describe_cuda(image, _text(ptx)))

    _after(nvrtc, "nvrtcGetCUBIN", returned)
    _after(nvrtc, "nvrtcGetPTX", returned)


def hook_hip(package: ModuleType) -> None:
    if not _connect("FUSE_SIM_ROCM_DRIVER"):
        return
    programs = _watch_programs(package.hiprtc, "hiprtc")

    def returned(prog: Any, image: bytearray) -> None:
        notes.save(programs[int(prog)], bytes(image), binaries.describe_amd(bytes(image)))

    _after(package.hiprtc, "hiprtcGetCode", returned)


def hook_cuda_driver(_: ModuleType) -> None:
    _connect("FUSE_SIM_CUDA_DRIVER")


def _connect(variable: str) -> bool:
    path = os.environ.get(variable)
    if not path:
        return False

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    def find_host_build(image: int) -> int:
        try:
            answer = str(host_build.build(notes.load(binaries.image_at(image)), path))
        except KeyboardInterrupt:
            answer = "simulator: interrupted"
            threading.Timer(0.1, _thread.interrupt_main).start()  # once the driver has returned
        except Exception as error:  # none can pass through the driver
            answer = f"simulator: {error}"
        buffer = ctypes.create_string_buffer(answer.encode())
        _kept.append(buffer)
        return ctypes.addressof(buffer)

    driver = ctypes.CDLL(path)
    driver.sim_set_builder(find_host_build)
    driver.sim_lend.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    _kept.append(find_host_build)
    _drivers.append(driver)
    return True


def hook_blas(blas: ModuleType) -> None:
    if os.environ.get("FUSE_SIM_BLAS", "0") != "0":
        blas.load = lambda kind: ctypes.CDLL(str(build_blas() / "lib/libhipblas.so"))


def hook_pool(memory: ModuleType) -> None:
    """A pool rounds sizes up and recycles blocks, which would hide faults from the driver."""
    start = memory.DevicePool.__init__

    def start_and_watch(pool: Any, device: Any) -> None:
        start(pool, device)
        take = pool.take

        def take_and_tell(nbytes: int) -> Any:
            block = take(nbytes)
            for driver in _drivers:
                driver.sim_lend(block.pointer, nbytes)
            return block

        pool.take = take_and_tell

    memory.DevicePool.__init__ = start_and_watch
