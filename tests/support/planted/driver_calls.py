"""One thin face over cuda-python and hip-python, for testing the simulator without fuse."""

import ctypes

import numpy as np


class DriverError(Exception):
    """Its text starts with the number of the error code."""


class Driver:
    def call(self, name, *args):
        status, *results = getattr(self.api, name)(*args)
        if int(status):
            raise DriverError(f"{int(status)}: {self.describe(status)}")
        return results[0] if len(results) == 1 else results

    def pinned_array(self, n):
        pointer = ctypes.cast(self.allocate_pinned(4 * n), ctypes.POINTER(ctypes.c_int32))
        return np.ctypeslib.as_array(pointer, (n,))

    def put(self, values):
        host = np.ascontiguousarray(values)
        pointer = self.allocate(host.nbytes)
        self.call(f"{self.prefix}MemcpyHtoD", pointer, host.ctypes.data, host.nbytes)
        return pointer

    def get(self, pointer, n, dtype=np.int32):
        host = np.empty(n, dtype)
        self.call(f"{self.prefix}MemcpyDtoH", host.ctypes.data, pointer, host.nbytes)
        return host

    def copy_async(self, direction, to, source, nbytes, stream):
        self.call(f"{self.prefix}Memcpy{direction}Async", to, source, nbytes, stream)

    def __getattr__(self, name):
        """The calls that differ only in their prefix, such as `StreamSynchronize`."""
        return lambda *args: self.call(self.prefix + name, *args)

    def launch(self, function, grid, block, packed, stream=0):
        buffer, size = ctypes.create_string_buffer(packed), ctypes.c_size_t(len(packed))
        extra = (ctypes.c_void_p * 5)(
            1, ctypes.addressof(buffer), 2, ctypes.addressof(size), self.end_of_extra
        )
        self.launch_raw(function, grid, block, stream, 0, ctypes.addressof(extra))

    def launch_raw(self, function, grid, block, stream, parameters, extra):
        grid, block = ((*np.atleast_1d(d).tolist(), 1, 1)[:3] for d in (grid, block))
        self.call(self.launcher, function, *grid, *block, 0, stream, parameters, extra)


class Cuda(Driver):
    prefix, launcher, end_of_extra = "cu", "cuLaunchKernel", 0
    archs, warp_sizes = ("sm_90", "sm_80"), (32, 32)

    def __init__(self):
        from cuda.bindings import driver

        self.api = driver
        self.call("cuInit", 0)
        self.use(0)

    def describe(self, status):
        return self.api.cuGetErrorString(status)[1].decode()

    def use(self, device):
        self.call("cuCtxSetCurrent", self.call("cuDevicePrimaryCtxRetain", device))

    def reset(self):
        self.call("cuDevicePrimaryCtxReset", 0)

    def synchronize(self):
        self.call("cuCtxSynchronize")

    def allocate(self, nbytes):
        return int(self.call("cuMemAlloc", nbytes))

    def allocate_pinned(self, nbytes):
        return int(self.call("cuMemHostAlloc", nbytes, 0))

    def free(self, pointer):
        self.call("cuMemFree", pointer)

    def stream(self, flags=1):
        return self.call("cuStreamCreate", flags)

    def event(self):
        return self.call("cuEventCreate", 0)

    def compile(self, source, device=0):
        from cuda.bindings import nvrtc

        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"test.cu", 0, [], [])
        options = [b"-arch=" + self.archs[device].encode(), b"-DWARP=32"]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        assert int(status) == 0, log.decode()
        binary = bytes(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, binary)
        return binary


class Rocm(Driver):
    prefix, launcher, end_of_extra = "hip", "hipModuleLaunchKernel", 3
    archs, warp_sizes = ("gfx942", "gfx1100"), (64, 32)

    def __init__(self):
        from hip import hip

        self.api = hip

    def describe(self, status):
        return str(self.api.hipGetErrorString(status)[1])

    def use(self, device):
        self.call("hipSetDevice", device)

    def reset(self):
        self.use(0)
        self.call("hipDeviceReset")

    def synchronize(self):
        self.call("hipDeviceSynchronize")

    def allocate(self, nbytes):
        return int(self.call("hipMalloc", nbytes))

    def allocate_pinned(self, nbytes):
        return int(self.call("hipHostMalloc", nbytes, 0))

    def free(self, pointer):
        self.call("hipFree", pointer)

    def stream(self, flags=1):
        return self.call("hipStreamCreateWithFlags", flags)

    def event(self):
        return self.call("hipEventCreate")

    def compile(self, source, device=0):
        from hip import hiprtc

        _, program = hiprtc.hiprtcCreateProgram(source.encode(), b"test.hip", 0, [], [])
        options = [f"--offload-arch={self.archs[device]}", f"-DWARP={self.warp_sizes[device]}"]
        (status,) = hiprtc.hiprtcCompileProgram(program, 2, [o.encode() for o in options])
        if int(status):
            log = bytearray(hiprtc.hiprtcGetProgramLogSize(program)[1])
            hiprtc.hiprtcGetProgramLog(program, log)
            raise AssertionError(log.decode())
        binary = bytearray(hiprtc.hiprtcGetCodeSize(program)[1])
        hiprtc.hiprtcGetCode(program, binary)
        return bytes(binary)


DRIVERS = {"cuda": Cuda, "rocm": Rocm}
