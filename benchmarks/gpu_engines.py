"""Each library's way to run a workload on a GPU, and the clocks that time it.

CuPy and PyTorch are put on fuse's stream, so the same events time all three. JAX keeps its stream
to itself, so its kernels are timed by the device's own trace, which omits the gaps between them.
"""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import numpy as np

import fuse

Workload = Callable[..., Any]


class Runner(NamedTuple):
    launch: Callable[[], Any]  # records afresh and queues the work; gives one array or a tuple
    wait: Callable[[Any], object]
    to_host: Callable[[Any], Any]


def with_fuse(device: Any, workload: Workload, inputs: Sequence[Any], fusion: bool) -> Runner:
    fuse.set_options(device=device.name, fusion=fusion)
    arrays = [fuse.asarray(array) for array in inputs]

    def launch() -> Any:
        results = workload(fuse, *arrays)
        fuse.evaluate(results)
        return results

    return Runner(launch, lambda _: fuse.synchronize(), np.asarray)


def with_cupy(device: Any, workload: Workload, inputs: Sequence[Any], fused: bool) -> Runner:
    import cupy

    stream = cupy.cuda.ExternalStream(device.stream)
    stream.use()

    def function(*arrays: Any) -> Any:
        return workload(cupy, *arrays)

    launch = partial(cupy.fuse(function) if fused else function, *map(cupy.asarray, inputs))
    return Runner(launch, lambda _: stream.synchronize(), cupy.asnumpy)


def with_torch(device: Any, workload: Workload, inputs: Sequence[Any]) -> Runner:
    import torch

    stream = torch.cuda.ExternalStream(device.stream)
    torch.cuda.set_stream(stream)
    torch._dynamo.config.cache_size_limit = 64  # every workload passes through one wrapper
    traced = torch.compiler.wrap_numpy(lambda *arrays: workload(np, *arrays))
    compiled = torch.compile(traced, fullgraph=True, dynamic=False)
    launch = partial(compiled, *(torch.from_numpy(array).cuda() for array in inputs))
    return Runner(launch, lambda _: stream.synchronize(), lambda tensor: tensor.cpu().numpy())


def with_jax(device: Any, workload: Workload, inputs: Sequence[Any]) -> Runner:
    import jax

    jax.config.update("jax_enable_x64", True)
    arrays = [jax.device_put(array, jax.devices("gpu")[0]) for array in inputs]
    launch = partial(jax.jit(partial(workload, jax.numpy)), *arrays)
    return Runner(launch, jax.block_until_ready, np.asarray)


ENGINES: dict[str, Callable[[Any, Workload, Sequence[Any]], Runner]] = {
    "fuse": partial(with_fuse, fusion=True),
    "unfused": partial(with_fuse, fusion=False),
    "cupy": partial(with_cupy, fused=False),
    "cupy.fuse": partial(with_cupy, fused=True),
    "torch.compile": with_torch,
    "jax.jit": with_jax,
}
PEERS = ("cupy", "cupy.fuse", "torch.compile", "jax.jit")


def call_seconds(runner: Runner, repeats: int) -> float:
    """From the call to the result being ready on the device, by the host's clock."""
    times = []
    for _ in range(3 + repeats):
        start = time.perf_counter()
        runner.wait(runner.launch())
        times.append(time.perf_counter() - start)
    return median(times[3:])


class Clock:
    """Times work on fuse's stream by device events."""

    def __init__(self, device: Any, nbytes: int) -> None:
        if device.name.startswith("cuda"):
            from cuda.bindings.driver import cuMemcpyDtoDAsync as copy
        else:
            from hip import hip

            copy = hip.hipMemcpyDtoDAsync
        self.device = device
        self._blocks = source, target = device.allocate(nbytes), device.allocate(nbytes)
        device.upload(source.pointer, np.frombuffer(np.random.default_rng(0).bytes(nbytes), "u1"))
        self._copy = partial(copy, target.pointer, source.pointer, nbytes, device.stream)
        self._copy_seconds = median(device.elapsed(partial(self._copies, 4)) / 4 for _ in range(7))
        self.copy_speed = 2 * nbytes / self._copy_seconds  # read plus written

    def _copies(self, count: int) -> None:
        for _ in range(count):
            (status,) = self._copy()
            if status:
                raise RuntimeError(f"a device-to-device copy failed with {status.name}")

    def kernel_seconds(self, runner: Runner, whole_call: float) -> float:
        """Copies keep the device busy until all calls are queued, so it never waits for Python."""
        calls = 10 if whole_call < 1e-3 else 2
        copies = min(math.ceil(2 * calls * whole_call / self._copy_seconds), 200)
        times = []

        def launches() -> None:
            for _ in range(calls):
                runner.launch()

        def after_copies() -> None:
            self._copies(copies)
            times.append(self.device.elapsed(launches) / calls)

        for _ in range(5):
            self.device.elapsed(after_copies)  # which makes the device current for the copies
        return median(times)


def traced_seconds(runner: Runner, calls: int = 10) -> float:
    """The sum of a call's kernel times. PyTorch's profiler sees every library's kernels."""
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        for _ in range(calls):
            runner.wait(runner.launch())
    kernels = [event for event in trace.events() if event.device_type.name == "CUDA"]
    if len(kernels) < calls:
        raise RuntimeError("the profiler missed kernels")
    return float(sum(event.time_range.elapsed_us() for event in kernels)) / calls / 1e6
