"""Each library's way to run a row of the benchmark on a GPU, and the clocks that time it.

CuPy and PyTorch are put on fuse's stream, so the same events time all three. JAX keeps its stream
to itself, so its kernels are timed by the device's own trace, which omits the gaps between them.
"""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from gpu_case import Case, leaves

import fuse


class Runner(NamedTuple):
    launch: Callable[[], Any]  # records afresh and queues the work
    wait: Callable[[Any], object]
    to_host: Callable[[Any], Any]

    def results(self) -> list[Any]:
        return [np.asarray(self.to_host(result)) for result in leaves(self.launch())]


def placed(put: Callable[[Any], Any], inputs: Sequence[Any]) -> list[Any]:
    return [put(each) if isinstance(each, np.ndarray) else each for each in inputs]


def with_fuse(engine: str, device: Any, case: Case, inputs: Sequence[Any]) -> Runner:
    fuse.set_options(device=device.name, fusion=engine != "unfused")
    function, arrays = case.form(engine, "fuse"), placed(fuse.asarray, inputs)

    def launch() -> Any:
        results = function(fuse, *arrays)
        is_one = type(results) is fuse.Array
        fuse.evaluate(results if is_one else [r for r in leaves(results) if type(r) is fuse.Array])
        return results

    return Runner(launch, lambda _: fuse.synchronize(), np.asarray)


def with_cupy(engine: str, device: Any, case: Case, inputs: Sequence[Any]) -> Runner:
    import cupy

    stream = cupy.cuda.ExternalStream(device.stream)
    stream.use()
    form = case.form(engine, "cupy")

    def function(*arrays: Any) -> Any:
        return form(cupy, *arrays)

    run = cupy.fuse(function) if engine == "cupy.fuse" else function
    launch = partial(run, *placed(cupy.asarray, inputs))
    return Runner(launch, lambda _: stream.synchronize(), cupy.asnumpy)


def to_torch(torch: Any, array: Any) -> Any:
    """By the name of its type and its bits, since PyTorch takes no narrow floats from NumPy."""
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def from_torch(torch: Any, tensor: Any) -> Any:
    narrow = getattr(ml_dtypes, str(tensor.dtype).removeprefix("torch."), None)
    if narrow is None:
        return tensor.detach().cpu().numpy()
    bits = tensor.detach().view(getattr(torch, f"int{8 * tensor.element_size()}"))
    return bits.cpu().numpy().view(narrow)


def with_torch(engine: str, device: Any, case: Case, inputs: Sequence[Any]) -> Runner:
    """Eager PyTorch stands in for `xp`. The compiler traces NumPy code, unless there is a form."""
    import torch

    stream = torch.cuda.ExternalStream(device.stream)
    torch.cuda.set_stream(stream)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    form = case.form(engine, "torch")
    is_traced = engine == "torch.compile" and not {engine, "torch"} & case.forms.keys()

    def function(*arrays: Any) -> Any:
        return form(np if is_traced else torch, *arrays)

    run = torch.compiler.wrap_numpy(function) if is_traced else function
    if engine == "torch.compile":
        torch._dynamo.config.cache_size_limit = 64  # every row passes through one wrapper
        run = torch.compile(run, fullgraph=True, dynamic=False)
    launch = partial(run, *placed(lambda array: to_torch(torch, array).cuda(), inputs))
    return Runner(launch, lambda _: stream.synchronize(), partial(from_torch, torch))


def with_jax(engine: str, device: Any, case: Case, inputs: Sequence[Any]) -> Runner:
    import jax

    jax.config.update("jax_enable_x64", True)
    arrays = placed(lambda array: jax.device_put(array, jax.devices("gpu")[0]), inputs)
    launch = partial(jax.jit(partial(case.form(engine), jax.numpy)), *arrays)
    return Runner(launch, jax.block_until_ready, np.asarray)


_LIBRARIES = {
    with_fuse: ("fuse", "unfused"),
    with_cupy: ("cupy", "cupy.fuse"),
    with_torch: ("torch", "torch.compile", "torch.graphs"),
    with_jax: ("jax.jit",),
}
ENGINES: dict[str, Callable[[Any, Case, Sequence[Any]], Runner]] = {
    engine: partial(make, engine) for make, engines in _LIBRARIES.items() for engine in engines
}


def call_seconds(runner: Runner, repeats: int, warm_ups: int) -> float:
    """From the call to the result being ready on the device, by the host's clock."""
    times = []
    for _ in range(warm_ups + repeats):
        start = time.perf_counter()
        runner.wait(runner.launch())
        times.append(time.perf_counter() - start)
    return median(times[warm_ups:])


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
