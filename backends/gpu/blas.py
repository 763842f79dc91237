"""Large products through cuBLAS or hipBLAS, which take nearly the same calls, where present."""

import ctypes
import os
from collections.abc import Sequence
from ctypes import c_int, c_longlong, c_void_p
from importlib import import_module
from typing import NamedTuple

import numpy as np

from fuse.base.contraction import BLAS_TYPES, HALF_TYPES
from fuse.base.errors import DeviceError

from ..common.planning import Refusal
from .gemm import RESULT, Gemm, forms
from .plan import Task

MIN_WORK = 1 << 27  # multiplies; a smaller product is over before the library has started
MIN_CALL_WORK = 1 << 24  # the same, for each of several calls
WORK_PER_BYTE = 4  # the multiplies that fuse's own kernel makes, at the least, while a byte moves
LETTERS = dict(zip(BLAS_TYPES, "SDCZ"))
DATA_TYPES = {"float32": 0, "float16": 2, "bfloat16": 14}  # cudaDataType, and hipDataType
# Without the last, cuBLAS may add the pieces of a long sum in the result's own type.
CUBLAS_DEFAULT_MATH, CUBLAS_TF32_MATH, CUBLAS_NO_NARROW_SUMS = 0, 3, 16


class Vendor(NamedTuple):
    """A library's names, and the values of its enumerations."""

    name: str
    cure: str  # for its absence
    operations: tuple[int, int]  # as it is, and transposed
    float32_sums: int
    default_algorithm: int
    no_memory: int
    unsupported: tuple[int, ...]


VENDORS = {
    "cuda": Vendor(
        name="cuBLAS",
        cure="pip install nvidia-cublas, or nvidia-cublas-cu12 with CUDA 12",
        operations=(0, 1),
        float32_sums=68,
        default_algorithm=-1,
        no_memory=3,
        unsupported=(8, 15),
    ),
    "rocm": Vendor(
        name="hipBLAS",
        cure="install it in ROCm's lib folder",
        operations=(111, 112),
        float32_sums=2,
        default_algorithm=160,
        no_memory=2,
        unsupported=(7, 8, 10),
    ),
}


class Unsupported(DeviceError):
    """The library has no such product for this GPU. It has written nothing."""


def library(task: Task) -> Gemm | Refusal:
    """The calls for a product. Like any routine it is pure, so the library may yet be missing."""
    code, problem = task.code, task.problem
    if code.family != "product":
        return Refusal("it is not a product")
    dtype, work = code.operands[0].dtype, task.count * task.length
    if dtype.char not in BLAS_TYPES and dtype.name not in HALF_TYPES:
        return Refusal(f"the library is not used for {dtype}")
    if work < MIN_WORK:
        return Refusal(f"it has fewer than {MIN_WORK:,} multiplies")
    found = [] if problem.windows else list(forms(code, problem))
    if not found:
        return Refusal("its factors are not matrices, or are too large for 32-bit sizes")
    found = [
        gemm
        for gemm in found
        if gemm.swept_bytes * WORK_PER_BYTE <= work
        and (gemm.outer.size == 1 or gemm.outer.size * MIN_CALL_WORK <= work)
    ]
    if not found:
        return Refusal("it is so thin that a copy or a separate epilogue would cost more than it")
    return min(found, key=lambda gemm: gemm.cost)


def load(kind: str) -> ctypes.CDLL | None:
    """The vendor's library, if it is installed."""
    try:
        if kind == "cuda":
            found = import_module("cuda.pathfinder").load_nvidia_dynamic_lib("cublas")
            return ctypes.CDLL(found.abs_path)
        rocm = os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME") or "/opt/rocm"
        return ctypes.CDLL(os.path.join(rocm, "lib", "libhipblas.so"))
    except (ImportError, OSError, RuntimeError):
        return None


class Blas:
    """A handle that works in one stream. Its device must be current for every call."""

    def __init__(self, kind: str, module: ctypes.CDLL, stream: int) -> None:
        self.kind, self.module, self.handle = kind, module, c_void_p()
        self.vendor = VENDORS[kind]
        self.prefix, version = ("cublas", "_v2") if kind == "cuda" else ("hipblas", "")
        # In ROCm 6 the call that takes a hipDataType has a suffix. ROCm 7 drops the older call.
        self.mixed = "GemmStridedBatchedEx"
        self.mixed += "_v2" * hasattr(module, f"{self.prefix}{self.mixed}_v2")
        self.call(f"Create{version}", ctypes.byref(self.handle))
        self.call(f"SetStream{version}", self.handle, c_void_p(stream))

    def call(self, name: str, *args: object) -> None:
        if status := getattr(self.module, self.prefix + name)(*args):
            message = f"{self.prefix}{name} failed with status {status}."
            if status == self.vendor.no_memory:
                raise MemoryError(message)
            raise (Unsupported if status in self.vendor.unsupported else DeviceError)(message)

    def multiply(self, gemm: Gemm, addresses: Sequence[int]) -> None:
        """`addresses` are those of the two factors and the result, as the library sees them."""
        is_half = gemm.dtypes[0].name in HALF_TYPES
        if self.kind == "cuda":
            mode = CUBLAS_TF32_MATH if gemm.fast_math else CUBLAS_DEFAULT_MATH
            self.call("SetMathMode", self.handle, CUBLAS_NO_NARROW_SUMS if is_half else mode)
        scalar = np.float32 if is_half else gemm.dtypes[RESULT]
        alpha, beta = (np.array(value, scalar).tobytes() for value in (1, 0))
        head = [self.vendor.operations[m.transposed] for m in gemm.matrices[:2]] + [*gemm.sizes]
        tail = [gemm.batch]
        if is_half:
            name, types = self.mixed, [[DATA_TYPES[dtype.name]] for dtype in gemm.dtypes]
            tail += self.vendor.float32_sums, self.vendor.default_algorithm
        else:
            name, types = f"{LETTERS[gemm.dtypes[0].char]}gemmStridedBatched", [[], [], []]
        for at in gemm.calls(addresses):
            a, b, c = (
                (c_void_p(at[m.slot]), *types[m.slot], c_int(m.pitch), c_longlong(m.batch_stride))
                for m in gemm.matrices
            )
            self.call(name, self.handle, *head, alpha, *a, *b, beta, *c, *tail)
