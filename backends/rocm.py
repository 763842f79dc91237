"""AMD GPUs, through hip-python's HIP and HIPRTC bindings."""

import ctypes
import re
import sys
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, ClassVar

from fuse.base.backend import Code, Compiled, Device, Problem
from fuse.base.errors import DeviceError, MissingCompilerError
from fuse.base.raw_source import RawUnit

from .gpu.compiler import Compiler
from .gpu.compiler import standalone as standalone
from .gpu.device import GpuDevice
from .gpu.driver import Driver, Process
from .gpu.hardware import HIP_GRID_THREADS, MI300X, Hardware
from .gpu.plan import Task
from .gpu.raw import compile_unit
from .gpu.routines import choose, describe

NO_BINDINGS = (
    'hip-python is not installed. Install it from the clone of fuse, with: pip install ".[rocm]"'
)
GET_ROCM = "Install ROCm, and set ROCM_PATH to its folder if that is not /opt/rocm."
RELAXED = 2  # hipStreamCaptureModeRelaxed


def _bindings(name: str) -> Any:
    return getattr(__import__("hip", fromlist=[name]), name)


def _not_loaded(what: str, error: Exception) -> str:
    old = re.search(
        r"libstdc\+\+\S*: version `(\w[\w.]*)\\?' not found \(required by (.+?)\)", str(error)
    )
    if not old:
        return f"{what} could not be loaded ({error}). {GET_ROCM}"
    return (
        f"{what} could not be loaded: {old[2]} needs a newer libstdc++ (with {old[1]}) than the "
        "one that this process has loaded. Use a ROCm built for this system, or start Python with "
        f"that ROCm's own: LD_PRELOAD={Path(old[2]).with_name('libstdc++.so.6')}"
    )


def _loaded(library: str) -> set[str]:
    """The paths of this process's copies of a library."""
    maps = Path("/proc/self/maps").read_text(errors="replace")
    return set(re.findall(rf"(?m) (/.*/{library}(?:-\w+)?\.so[^/\n]*)$", maps))


class Hiprtc(Compiler):
    def __init__(self) -> None:
        try:
            module = _bindings("hiprtc")
            _, major, minor = module.hiprtcVersion()
        except ImportError as error:
            raise MissingCompilerError(NO_BINDINGS) from error
        except RuntimeError as error:
            raise MissingCompilerError(_not_loaded("HIPRTC", error)) from error
        # That version stays the same from one ROCm to the next. The library's file name does not.
        names = "\n".join(sorted(_loaded("libhiprtc")))
        release = " and ".join(re.findall(r"\.so\.(\d+\.\S+)", names)) or f"{major}.{minor}"
        super().__init__(module, "hiprtc", f"HIPRTC {release}")

    def options(self, target: str, fast_math: bool) -> list[str]:
        if not re.fullmatch(r"gfx[0-9a-f]{3,4}(:[a-z]+[+-])*", target):
            raise ValueError(f"{target!r} is not a ROCm target; they look like 'gfx942'.")
        fast, exact = ("", "no-") if fast_math else ("no-", "")
        return [
            f"--offload-arch={target}",
            "-std=c++17",
            "-O3",
            f"-ffp-contract={'fast' if fast_math else 'off'}",
            f"-f{fast}gpu-flush-denormals-to-zero",
            f"-f{exact}hip-fp32-correctly-rounded-divide-sqrt",
        ]

    def outputs(self, program: Any, target: str) -> tuple[bytes, str]:
        return self.read(program, "Code"), ""

    def destroy(self, program: Any) -> None:
        super().destroy(program.createRef())


class Hip(Driver):
    kind = "rocm"
    end_of_extra = 3
    mapped_flags = 0x40000002  # hipHostMallocCoherent | hipHostMallocMapped
    names: ClassVar = {
        "allocate": "hipMalloc",
        "allocate_pinned": "hipHostMalloc",
        "free": "hipFree",
        "free_pinned": "hipHostFree",
        "memory_info": "hipMemGetInfo",
        "to_device": "hipMemcpyHtoDAsync",
        "to_host": "hipMemcpyDtoHAsync",
        "create_stream": "hipStreamCreateWithFlags",
        "wait_stream": "hipStreamSynchronize",
        "wait_device": "hipDeviceSynchronize",
        "stream_after_event": "hipStreamWaitEvent",
        "create_event": "hipEventCreateWithFlags",
        "destroy_event": "hipEventDestroy",
        "record": "hipEventRecord",
        "ask_event": "hipEventQuery",
        "wait_event": "hipEventSynchronize",
        "milliseconds": "hipEventElapsedTime",
        "load": "hipModuleLoadData",
        "unload": "hipModuleUnload",
        "get_function": "hipModuleGetFunction",
        "launch": "hipModuleLaunchKernel",
        "create_graph": "hipGraphCreate",
        "destroy_graph": "hipGraphDestroy",
        "instantiate": "hipGraphInstantiateWithFlags",
        "destroy_executable": "hipGraphExecDestroy",
        "update_node": "hipGraphExecKernelNodeSetParams",
        "launch_graph": "hipGraphLaunch",
    }

    def open(self, index: int) -> None:
        found = self.call("hipGetDeviceProperties", index)
        self.index, self.compiler = index, _compiler()
        self.is_alone = self.call("hipGetDeviceCount") == 1
        self.target, self.memory_bytes = _text(found.gcnArchName), found.totalGlobalMem
        self.max_grid, self.max_block = tuple(found.maxGridSize), tuple(found.maxThreadsDim)
        self.hardware = Hardware(
            name=_text(found.name) or self.target,
            warp_size=found.warpSize,
            processors=found.multiProcessorCount,
            processor_threads=found.maxThreadsPerMultiProcessor,
            max_block=found.maxThreadsPerBlock,
            max_grid=self.max_grid[0],
            max_grid_threads=HIP_GRID_THREADS,
            shared_bytes=found.sharedMemPerBlock,
        )

    def enter(self) -> Any:
        if self.is_alone or (current := self.call("hipGetDevice")) == self.index:
            return None
        self.call("hipSetDevice", self.index)
        return current

    def leave(self, previous: Any) -> None:
        self.call("hipSetDevice", previous)

    def may_launch_without_entering(self) -> bool:
        return bool(self.is_alone)

    def ignore_captures(self) -> None:
        # hip-python's form of this call cannot pass a mode in.
        for path in _loaded("libamdhip64"):
            ctypes.CDLL(path).hipThreadExchangeStreamCaptureMode(
                ctypes.byref(ctypes.c_int(RELAXED))
            )

    def is_done(self, event: Any) -> bool:
        if not (done := super().is_done(event)):
            self.module.hipGetLastError()  # or another library may find "not ready" there
        return done

    def node_parameters(self, function: Any, sizes: tuple[int, ...], extra: int) -> Any:
        # The runtime takes a module's function in place of a host one (hip_graph_internal.hpp).
        node = self.module.hipKernelNodeParams()
        grid, block = node.gridDim, node.blockDim
        grid.x, grid.y, grid.z, block.x, block.y, block.z, node.sharedMemBytes = sizes
        node.func, node.extra = int(function), extra
        return node

    def add_node(self, graph: Any, after: Any, parameters: Any) -> Any:
        earlier = ctypes.c_void_p(None if after is None else int(after))
        address, count = (None, 0) if after is None else (ctypes.addressof(earlier), 1)
        return self.call("hipGraphAddKernelNode", graph, address, count, parameters)

    def function_limits(self, function: Any) -> tuple[int, int]:
        kinds, ask = self.module.hipFunction_attribute, "hipFuncGetAttribute"
        return (
            self.call(ask, kinds.HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function),
            self.call(ask, kinds.HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function),
        )

    def check_streams_are_shared(self) -> None:
        _check_one_runtime(len(sys.modules))

    def explain(self, status: Any) -> str:
        self.module.hipGetLastError()  # clears it, or the next library to ask would get ours
        return _text(self.module.hipGetErrorString(status)[1])


@lru_cache(1)
def _check_one_runtime(modules: int) -> None:
    """Looks again only when the count of imported `modules` has changed."""
    if len(paths := _loaded("libamdhip64")) > 1:
        raise BufferError(
            f"This process has several HIP runtimes ({', '.join(sorted(paths))}), and one cannot "
            "use another's streams or memory. Set ROCM_PATH to the folder above the other "
            "library's copy, or move the data through NumPy."
        )


def _text(value: Any) -> str:
    return (value.decode() if isinstance(value, bytes) else str(value)).partition("\0")[0]


@cache
def _compiler() -> Hiprtc:
    return Hiprtc()


def device_count() -> int:
    Process.check()
    try:
        status, count = _bindings("hip").hipGetDeviceCount()
    except ImportError as error:
        raise DeviceError(NO_BINDINGS) from error
    except RuntimeError as error:
        raise DeviceError(_not_loaded("HIP's runtime", error)) from error
    if status or not count:
        raise DeviceError(
            f"HIP has no usable GPU (hipGetDeviceCount gave {status.name}). Check that `rocminfo` "
            "lists one, that you may open /dev/kfd, and that HIP_VISIBLE_DEVICES does not hide it."
        )
    Process.started = True
    try:
        _compiler()
    except MissingCompilerError as error:
        raise DeviceError(str(error)) from error
    return int(count)


def open_device(index: int) -> Device:
    device_count()
    driver = Hip(_bindings("hip"))
    driver.open(index)
    return GpuDevice(driver)


def compiler_version() -> str:
    return _compiler().version


def compile_for(code: Code, problem: Problem, target: str) -> Compiled:
    return _compiler().compile(code, choose(Task(code, problem, MI300X))[1].blueprint, target)


def compile_raw(unit: RawUnit, target: str) -> Compiled:
    return compile_unit(_compiler(), unit, target)


def launch_settings(code: Code, problem: Problem, target: str) -> dict[str, object]:
    return describe(Task(code, problem, MI300X))
