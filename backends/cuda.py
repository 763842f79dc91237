"""NVIDIA GPUs, through cuda-python's driver and NVRTC bindings."""

import re
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from typing import Any, ClassVar

from fuse.base.backend import Code, Compiled, Device, Problem
from fuse.base.errors import CompileError, DeviceError, MissingCompilerError
from fuse.base.raw_source import RawUnit

from .gpu.compiler import Compiler
from .gpu.compiler import standalone as standalone
from .gpu.device import GpuDevice
from .gpu.driver import FORKED, Driver, Process
from .gpu.hardware import CUDA_GRID_THREADS, H100, Hardware
from .gpu.plan import Task
from .gpu.raw import compile_unit
from .gpu.routines import choose, describe

INSTALL = 'Install it from the clone of fuse, with: pip install ".[cuda]"'
# The bindings take the newest NVRTC that is installed, whatever their own version.
INSTALL_12 = (
    "change to CUDA 12's packages, from the clone of fuse: "
    'pip uninstall nvidia-cuda-nvrtc && pip install ".[cuda12]"'
)


class Nvrtc(Compiler):
    def __init__(self) -> None:
        try:
            module = import_module("cuda.bindings.nvrtc")
            _, self.major, self.minor = module.nvrtcVersion()
        except ImportError as error:
            raise MissingCompilerError(f"cuda-python is not installed. {INSTALL}") from error
        except RuntimeError as error:
            raise MissingCompilerError(f"The NVRTC library was not found. {INSTALL}") from error
        super().__init__(module, "nvrtc", f"NVRTC {self.major}.{self.minor}")
        self.architectures: list[int] = self.call("GetSupportedArchs")

    def architecture(self, target: str) -> str:
        """`target` if NVRTC knows it; else the latest PTX before it, for the driver to finish."""
        if not (match := re.fullmatch(r"sm_(\d+)[af]?", target)):
            raise ValueError(f"{target!r} is not a CUDA target; they look like 'sm_90'.")
        known = [number for number in self.architectures if number <= int(match[1])]
        if not known:
            cure = INSTALL_12 if self.major > 12 and int(match[1]) >= 50 else "use a newer GPU"
            raise CompileError(
                f"{self.version} compiles for sm_{min(self.architectures)} and later, not for "
                f'{target}. Use device="cpu", or {cure}'
            )
        return target if int(match[1]) in known else f"compute_{max(known)}"

    def options(self, target: str, fast_math: bool) -> list[str]:
        fast, exact = ("true", "false") if fast_math else ("false", "true")
        return [
            f"--gpu-architecture={self.architecture(target)}",
            "--std=c++17",
            # Without this, NVRTC 12 and 13.0 take a generic lambda for a host function.
            "--device-as-default-execution-space",
            f"--fmad={fast}",
            f"--ftz={fast}",
            f"--prec-div={exact}",
            f"--prec-sqrt={exact}",
            "--ptxas-options=-v",
            # Else NVRTC starts the driver to use its cache, and a hit there has an empty log.
            *(["--no-cache"] if (self.major, self.minor) >= (12, 9) else []),
        ]

    def outputs(self, program: Any, target: str) -> tuple[bytes, str]:
        ptx = self.text(program, "PTX")
        is_known = self.architecture(target) == target
        return self.read(program, "CUBIN") if is_known else ptx.encode() + b"\0", ptx


class Cuda(Driver):
    kind = "cuda"
    end_of_extra = 0
    mapped_flags = 2  # CU_MEMHOSTALLOC_DEVICEMAP
    names: ClassVar = {
        "allocate": "cuMemAlloc",
        "allocate_pinned": "cuMemHostAlloc",
        "free": "cuMemFree",
        "free_pinned": "cuMemFreeHost",
        "memory_info": "cuMemGetInfo",
        "to_device": "cuMemcpyHtoDAsync",
        "to_host": "cuMemcpyDtoHAsync",
        "create_stream": "cuStreamCreate",
        "wait_stream": "cuStreamSynchronize",
        "wait_device": "cuCtxSynchronize",
        "stream_after_event": "cuStreamWaitEvent",
        "create_event": "cuEventCreate",
        "destroy_event": "cuEventDestroy",
        "record": "cuEventRecord",
        "ask_event": "cuEventQuery",
        "wait_event": "cuEventSynchronize",
        "milliseconds": "cuEventElapsedTime",
        "load": "cuModuleLoadData",
        "unload": "cuModuleUnload",
        "get_function": "cuModuleGetFunction",
        "launch": "cuLaunchKernel",
        "create_graph": "cuGraphCreate",
        "destroy_graph": "cuGraphDestroy",
        "instantiate": "cuGraphInstantiate",
        "destroy_executable": "cuGraphExecDestroy",
        "update_node": "cuGraphExecKernelNodeSetParams",
        "launch_graph": "cuGraphLaunch",
    }

    def attribute(self, index: int, name: str) -> int:
        which = getattr(self.module.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self.call("cuDeviceGetAttribute", which, self.call("cuDeviceGet", index)))

    def target_of(self, index: int) -> str:
        """A device's architecture, if NVRTC can compile for it."""
        major, minor = (
            self.attribute(index, f"COMPUTE_CAPABILITY_{n}") for n in ("MAJOR", "MINOR")
        )
        try:
            _compiler().architecture(target := f"sm_{major}{minor}")
        except CompileError as error:
            raise DeviceError(str(error)) from None
        return target

    def open(self, index: int) -> None:
        device, attribute = self.call("cuDeviceGet", index), partial(self.attribute, index)
        self.index, self.compiler, self.target = index, _compiler(), self.target_of(index)
        self.max_grid = tuple(attribute(f"MAX_GRID_DIM_{axis}") for axis in "XYZ")
        self.max_block = tuple(attribute(f"MAX_BLOCK_DIM_{axis}") for axis in "XYZ")
        self.memory_bytes = self.call("cuDeviceTotalMem", device)
        self.hardware = Hardware(
            name=self.call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode(),
            warp_size=attribute("WARP_SIZE"),
            processors=attribute("MULTIPROCESSOR_COUNT"),
            processor_threads=attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
            max_block=attribute("MAX_THREADS_PER_BLOCK"),
            max_grid=self.max_grid[0],
            max_grid_threads=CUDA_GRID_THREADS,
            shared_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK"),
        )
        self.context = self.call("cuDevicePrimaryCtxRetain", device)
        self.context_handle = int(self.context)

    def enter(self) -> Any:
        status, current = self.module.cuCtxGetCurrent()
        if status:
            raise self.error("cuCtxGetCurrent", status)
        if int(current) == self.context_handle:
            return None
        self.call("cuCtxSetCurrent", self.context)
        # To other libraries a thread with no context is on device 0, so that one can stay.
        return current if int(current) or self.index else None

    def leave(self, previous: Any) -> None:
        self.call("cuCtxSetCurrent", previous)

    def may_launch_without_entering(self) -> bool:
        return not self.index  # whose context stays current

    def record_all_streams(self, event: Any) -> bool:
        if can := self.call("cuDriverGetVersion") >= 12050:
            self.call("cuCtxRecordEvent", self.context, event)
        return bool(can)

    def ignore_captures(self) -> None:
        relaxed = self.module.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        self.call("cuThreadExchangeStreamCaptureMode", relaxed)

    def node_parameters(self, function: Any, sizes: tuple[int, ...], extra: int) -> Any:
        node = self.module.CUDA_KERNEL_NODE_PARAMS()
        node.gridDimX, node.gridDimY, node.gridDimZ = sizes[:3]
        node.blockDimX, node.blockDimY, node.blockDimZ, node.sharedMemBytes = sizes[3:]
        node.func, node.extra = function, extra
        return node

    def add_node(self, graph: Any, after: Any, parameters: Any) -> Any:
        earlier = [] if after is None else [after]
        return self.call("cuGraphAddKernelNode", graph, earlier, len(earlier), parameters)

    def function_limits(self, function: Any) -> tuple[int, int]:
        kinds = self.module.CUfunction_attribute
        return (
            self.call(
                "cuFuncGetAttribute", kinds.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function
            ),
            self.call("cuFuncGetAttribute", kinds.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function),
        )

    def device_of(self, pointer: int) -> int:
        """The index of the GPU that has this memory."""
        which = self.module.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return int(self.call("cuPointerGetAttribute", which, pointer))

    def explain(self, status: Any) -> str:
        failed, text = self.module.cuGetErrorString(status)
        return "unknown error" if failed else str(text.decode())


@cache
def _compiler() -> Nvrtc:
    return Nvrtc()


def _start() -> Cuda:
    Process.check()
    try:
        driver = Cuda(import_module("cuda.bindings.driver"))
        (status,) = driver.module.cuInit(0)
    except ImportError as error:
        raise DeviceError(f"cuda-python is not installed. {INSTALL}") from error
    except RuntimeError as error:
        raise DeviceError(
            "NVIDIA's driver (libcuda.so.1) was not found. Install the driver for your GPU; a "
            "container also needs the GPU passed in, as by `docker run --gpus all`."
        ) from error
    if status.name == "CUDA_ERROR_NOT_INITIALIZED":  # another library started it in a parent
        raise DeviceError(f"cuInit gave {status.name}. {FORKED}")
    if status:
        raise DeviceError(
            f"NVIDIA's driver has no usable GPU (cuInit gave {status.name}). Check that "
            "`nvidia-smi` lists one, and that CUDA_VISIBLE_DEVICES does not hide it."
        )
    Process.started = True
    return driver


def device_count() -> int:
    driver = _start()
    try:
        compiler = _compiler()
    except MissingCompilerError as error:
        raise DeviceError(str(error)) from error
    if (major := driver.call("cuDriverGetVersion") // 1000) < compiler.major:
        raise DeviceError(
            f"NVIDIA's driver supports CUDA {major}, which cannot load what {compiler.version} "
            f"compiles. Update the driver{f', or {INSTALL_12}' if major == 12 else '.'}"
        )
    if not (count := int(driver.call("cuDeviceGetCount"))):
        raise DeviceError("NVIDIA's driver shows no GPU. Check CUDA_VISIBLE_DEVICES.")
    # With only GPUs that are too old, the default device is the CPU.
    for index in range(1, count):
        with suppress(DeviceError):
            driver.target_of(index)
            return count
    driver.target_of(0)
    return count


def open_device(index: int) -> Device:
    driver = _start()
    driver.open(index)
    return GpuDevice(driver)


def compiler_version() -> str:
    return _compiler().version


def compile_for(code: Code, problem: Problem, target: str) -> Compiled:
    return _compiler().compile(code, choose(Task(code, problem, H100))[1].blueprint, target)


def compile_raw(unit: RawUnit, target: str) -> Compiled:
    return compile_unit(_compiler(), unit, target)


def launch_settings(code: Code, problem: Problem, target: str) -> dict[str, object]:
    return describe(Task(code, problem, H100))
