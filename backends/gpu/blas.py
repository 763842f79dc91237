"""Large plain products through cuBLAS or hipBLAS, which take the same calls, where present."""

import ctypes
import os
from collections.abc import Sequence
from ctypes import c_int, c_longlong, c_void_p
from importlib import import_module
from typing import NamedTuple

import numpy as np

from fuse.base.errors import DeviceError

from ..common.planning import Refusal
from ..common.product_layout import Axis, as_matrices, layout_of, pitch
from .plan import Task

MIN_WORK = 1 << 27  # multiplies; a smaller product is over before the library has started
LETTERS = {"f": "S", "d": "D", "F": "C", "D": "Z"}
NO_MEMORY = {"cuda": 3, "rocm": 2}
CUBLAS_DEFAULT_MATH, CUBLAS_TF32_MATH = 0, 3


class Matrix(NamedTuple):
    slot: int
    transposed: bool
    pitch: int
    batch_stride: int


class Gemm(NamedTuple):
    """One call. BLAS is column-major, so it computes the transpose, from the factors in reverse."""

    dtype: np.dtype[np.generic]
    sizes: tuple[int, int, int]
    matrices: tuple[Matrix, Matrix, Matrix]
    batch: int
    fast_math: bool


def library(task: Task) -> Gemm | Refusal:
    """The call for a product. Like any routine it is pure, so the library may yet be missing."""
    code, problem = task.code, task.problem
    if not code.plain:
        return Refusal("the product has an epilogue")
    dtype = code.operands[0].dtype
    if dtype.char not in LETTERS:
        return Refusal(f"the library is not used for {dtype}")
    layout = as_matrices(problem, layout_of(problem))
    if layout is None or len(layout.batch) > 1:
        return Refusal("the factors are not evenly spaced matrices")
    if layout.work < MIN_WORK or max(group.size for group in layout.groups) >= 2**31:
        return Refusal("the product is too small, or too large for 32-bit sizes")
    (rows,), (columns,), (summed,) = layout.rows, layout.columns, layout.summed

    def matrix(down: Axis, across: Axis, slot: int) -> Matrix:
        direct = pitch(down, across, slot)
        step = direct or pitch(across, down, slot) or 0
        return Matrix(slot, not direct, step, layout.batch.step(slot))

    first, result = layout.row_factor, matrix(rows, columns, 2)
    matrices = matrix(summed, columns, 1 - first), matrix(rows, summed, first), result
    if result.transposed or any(not m.pitch or m.batch_stride < 0 for m in matrices):
        return Refusal("a matrix has no contiguous axis, or the batch runs backwards")
    if layout.batch and result.batch_stride < (rows.extent - 1) * result.pitch + columns.extent:
        return Refusal("the results are interleaved")
    sizes = columns.extent, rows.extent, summed.extent
    return Gemm(dtype, sizes, matrices, layout.batch.size, code.fast_math)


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
        is_cuda = kind == "cuda"
        self.prefix, version = ("cublas", "_v2") if is_cuda else ("hipblas", "")
        self.operations = (0, 1) if is_cuda else (111, 112)  # as it is, and transposed
        self.call(f"Create{version}", ctypes.byref(self.handle))
        self.call(f"SetStream{version}", self.handle, c_void_p(stream))

    def call(self, name: str, *args: object) -> None:
        if status := getattr(self.module, self.prefix + name)(*args):
            message = f"{self.prefix}{name} failed with status {status}."
            raise MemoryError(message) if status == NO_MEMORY[self.kind] else DeviceError(message)

    def multiply(self, gemm: Gemm, addresses: Sequence[int]) -> None:
        if self.kind == "cuda":
            mode = CUBLAS_TF32_MATH if gemm.fast_math else CUBLAS_DEFAULT_MATH
            self.call("SetMathMode", self.handle, mode)
        a, b, c = (
            (c_void_p(addresses[m.slot]), c_int(m.pitch), c_longlong(m.batch_stride))
            for m in gemm.matrices
        )
        alpha, beta = (np.array(value, gemm.dtype).tobytes() for value in (1, 0))
        operations = [self.operations[m.transposed] for m in gemm.matrices[:2]]
        name = f"{LETTERS[gemm.dtype.char]}gemmStridedBatched"
        self.call(name, self.handle, *operations, *gemm.sizes, alpha, *a, *b, beta, *c, gemm.batch)
