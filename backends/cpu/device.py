"""The CPU as a device. What launches kernels is imported when the first one is needed."""

import ctypes
import os
import platform
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from fuse.base.backend import Code, Launcher, Problem
from fuse.base.errors import DeviceError
from fuse.base.parts import Deferred, Part

from .cores import usable_cores
from .memory import HostPool, warm_the_heap


class Cpu:
    name = "cpu"

    def __init__(self) -> None:
        self.pool = HostPool()
        self.allocate = self.pool.take
        os.register_at_fork(before=self.pool.stop_watching)
        warm_the_heap()

    @property
    def description(self) -> str:
        from .compiler import processor_facts

        model = processor_facts().get("model name") or platform.machine()
        return f"{model}, {usable_cores()} usable cores"

    def release_memory(self) -> int:
        return self.pool.release()

    def upload(self, pointer: int, host: np.ndarray[Any, Any]) -> None:
        ctypes.memmove(pointer, host.ctypes.data, host.nbytes)

    def download(self, host: np.ndarray[Any, Any], pointer: int) -> None:
        ctypes.memmove(host.ctypes.data, pointer, host.nbytes)

    def compile_ahead(self, kernels: Sequence[tuple[Code, Problem]]) -> object:
        from .launchers import compile_ahead

        return compile_ahead(kernels)

    def prepare(self, code: Code, problem: Problem) -> Launcher:
        from .launchers import prepare

        return prepare(self, code, problem)

    def prepare_parts(self, parts: Sequence[Part]) -> Launcher:
        from .launchers import prepare_parts

        return prepare_parts(self, parts)

    def prepare_waves(self, launches: Sequence[Deferred], written: dict[int, int]) -> Any:
        from .waves import Waves

        return Waves(launches, written)

    def synchronize(self) -> None:
        """A launch has finished when it returns, so only compiles are left to wait for."""
        from .background import queue

        queue.wait()


def device_count() -> int:
    return 1


@cache
def open_device(index: int) -> Cpu:
    if index != 0:
        raise DeviceError(f'There is no device "cpu:{index}". All cores together are "cpu".')
    return Cpu()
