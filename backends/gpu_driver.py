"""Calling a GPU's driver. CUDA's and HIP's calls differ in little but their names."""

import os
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from fuse.errors import DeviceError

from .gpu_compiler import Compiler
from .gpu_hardware import Hardware

OUT_OF_MEMORY = 2  # in both


class Process:
    """Whether this process was forked from one that had started a driver."""

    started = False
    forked = False

    @classmethod
    def after_fork(cls) -> None:
        cls.forked = cls.started

    @classmethod
    def check(cls) -> None:
        if cls.forked:
            raise DeviceError(
                "A GPU cannot be used in a process that was forked after its driver started. Use "
                'multiprocessing\'s "spawn" or "forkserver" start method, or device="cpu".'
            )


os.register_at_fork(after_in_child=Process.after_fork)


class Driver:
    """One device, as its vendor's bindings show it. `names` maps our names for calls to theirs."""

    kind: str
    names: ClassVar[Mapping[str, str]]
    end_of_extra: int  # ends the list that hands a launch its packed arguments

    index: int
    hardware: Hardware
    target: str
    memory_bytes: int
    compiler: Compiler

    def __init__(self, module: Any) -> None:
        self.module = module

    def enter(self) -> Any:
        """Make this device current on the thread. Unless None, the result goes to `leave`."""
        raise NotImplementedError

    def leave(self, previous: Any) -> None:
        raise NotImplementedError

    def explain(self, status: Any) -> str:
        """The vendor's words for a status."""
        raise NotImplementedError

    def function(self, name: str) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(self.module, self.names.get(name, name))
        return function

    def call(self, name: str, *args: Any) -> Any:
        status, *results = self.function(name)(*args)
        if status:
            raise self.error(name, status)
        return results[0] if results else None

    def error(self, name: str, status: Any) -> Exception:
        message = f"{self.names.get(name, name)} failed with {status.name}: {self.explain(status)}."
        return MemoryError(message) if status == OUT_OF_MEMORY else DeviceError(message)
