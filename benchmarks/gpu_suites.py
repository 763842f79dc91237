"""The rows of the GPU benchmark. To add one, put a `Case` in a suite's table.

At the default scale, each row's arrays are larger than a 60 MB L2 cache, except where they are
small by nature: in `kmeans_assign`, `nbody`, `small_chain` and the captured steps.
"""

from collections.abc import Sequence
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import families
import ml_dtypes
import numpy as np
from gpu_case import Case, alike, within
from gpu_programs import PROGRAMS
from gpu_steps import STEPS
from latency import chain
from products import CONVOLUTIONS
from workloads import WORKLOADS

import fuse

SCALE = 2.0
SMALL = "small_chain"  # five operations on 1,000 elements

# Kernels


def kernel(make: Any, function: Any) -> Case:
    peers = ("cupy", "torch.compile", "jax.jit")
    return Case(make, function, peers, optional=("cupy.fuse",), ours=("fuse", "unfused"))


KERNELS = {name: kernel(*pair) for name, pair in WORKLOADS.items()}
KERNELS[SMALL] = kernel(lambda rng, _: tuple(rng.random((2, 1000))), lambda _, x, y: chain(x, y))

# Products


def normal(shapes: Sequence[Sequence[int]], dtype: Any, rng: Any, scale: float) -> list[Any]:
    """Operands whose extents over 64 grow with the square root of the scale."""
    side = (scale / SCALE) ** 0.5
    scaled = ([n if n <= 64 else max(16, round(n * side)) for n in shape] for shape in shapes)
    return [rng.standard_normal(shape, np.float32).astype(dtype, copy=False) for shape in scaled]


def product(function: Any, *shapes: Sequence[int], **forms: Any) -> Case:
    make = partial(normal, shapes, np.float32)
    return Case(make, function, ("cupy", "torch"), forms=forms, agrees=within(1e-3))


def half_product(dtype: Any, function: Any, in_torch: Any, *shapes: Sequence[int]) -> Case:
    """The result is rounded to `dtype`, as PyTorch's is. NumPy's is made in float32, by BLAS."""

    def rounded(xp: Any, *arrays: Any) -> Any:
        return function(xp, *arrays).astype(dtype, copy=False)

    def in_numpy(xp: Any, *arrays: Any) -> Any:
        return rounded(xp, *[array.astype(np.float32) for array in arrays])

    make, forms = partial(normal, shapes, dtype), {"numpy": in_numpy, "torch": in_torch}
    return Case(make, rounded, ("torch",), forms=forms, agrees=within(1e-2))


def matmul(_: Any, a: Any, b: Any) -> Any:
    return a @ b


def taps(x: Any, w: Any, settings: Sequence[int]) -> tuple[Any, list[Any]]:
    """The padded images by group, and for each place in a filter, the key of what it meets."""
    stride, padding, dilation, groups = settings
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    padded = padded.reshape(len(x), groups, -1, *padded.shape[2:])

    def met(place: int, axis: int) -> slice:
        return slice(
            place * dilation, padded.shape[axis] - (w.shape[axis] - 1 - place) * dilation, stride
        )

    return padded, [(i, j, (..., met(i, -2), met(j, -1))) for i, j in np.ndindex(w.shape[2:])]


def numpy_layer(settings: Sequence[int], _: Any, x: Any, w: Any, bias: Any, g: Any) -> Any:
    padded, keys = taps(x, w, settings)
    w = w.reshape(settings[-1], -1, *w.shape[1:])
    total = sum(w[..., i, j] @ padded[key].reshape(*padded.shape[:3], -1) for i, j, key in keys)
    return np.maximum(total.reshape(g.shape) + bias[:, None, None], 0)


def numpy_gradients(settings: Sequence[int], _: Any, x: Any, w: Any, bias: Any, g: Any) -> Any:
    padded, keys = taps(x, w, settings)
    grouped = w.reshape(settings[-1], -1, *w.shape[1:])
    g = g.reshape(len(g), *grouped.shape[:2], -1)
    dx, dw = np.zeros_like(padded), np.zeros_like(grouped)
    for i, j, key in keys:
        dx[key] += (grouped[..., i, j].mT @ g).reshape(dx[key].shape)
        dw[..., i, j] = (g @ padded[key].reshape(*padded.shape[:3], -1).mT).sum(0)
    inner = slice(settings[1], -settings[1] or None)
    return dx[..., inner, inner].reshape(x.shape), dw.reshape(w.shape)


def convolutions(name: str) -> dict[str, Case]:
    """A layer with its bias and ReLU, and the gradients of its convolution. CuPy has neither."""
    (_, channels, *sides), filters, settings = CONVOLUTIONS[name]
    stride, padding, dilation, groups = settings

    def make(rng: Any, scale: float) -> list[Any]:
        elements = 16e6 * scale
        shrink = min(1.0, (elements / (channels * prod(sides))) ** 0.5)
        image = [max(8, round(n * shrink)) for n in sides]
        count = max(1, round(elements / (channels * prod(image))))
        reach = 2 * padding - dilation * (filters[-1] - 1) - 1
        result = (count, filters[0], *[(n + reach) // stride + 1 for n in image])
        shapes = [(count, channels, *image), filters, filters[:1], result]
        return [rng.standard_normal(shape, np.float32) for shape in shapes]

    def torch_gradients(torch: Any, x: Any, w: Any, bias: Any, g: Any) -> Any:
        steps = [[n, n] for n in (stride, padding, dilation)]
        wanted = [True, True, False]
        backward = torch.ops.aten.convolution_backward
        return backward(g, x, w, None, *steps, False, [0, 0], groups, wanted)[:2]

    def layer(xp: Any, x: Any, w: Any, bias: Any, g: Any) -> Any:
        return xp.maximum(xp.conv2d(x, w, bias, *settings), 0)

    def gradients(xp: Any, x: Any, w: Any, bias: Any, g: Any) -> Any:
        return xp.vjp(lambda x, w: xp.conv2d(x, w, None, *settings), x, w)[1](g)

    forward = {
        "numpy": partial(numpy_layer, settings),
        "torch": lambda torch, x, w, bias, g: torch.conv2d(x, w, bias, *settings).relu_(),
    }
    backward = {"numpy": partial(numpy_gradients, settings), "torch": torch_gradients}
    case = partial(Case, make, peers=("torch",), agrees=within(1e-3))
    return {name: case(layer, forms=forward), f"{name}_gradients": case(gradients, forms=backward)}


PRODUCTS = {
    "matmul": product(matmul, (4096, 4096), (4096, 4096)),
    "bfloat16_matmul": half_product(ml_dtypes.bfloat16, matmul, matmul, *[(4096, 4096)] * 2),
    "float16_matmul": half_product(np.float16, matmul, matmul, *[(4096, 4096)] * 2),
    "bfloat16_layer": half_product(
        ml_dtypes.bfloat16,
        lambda xp, a, b, c: xp.maximum(a @ b + c, 0),
        lambda torch, a, b, c: torch.addmm(c, a, b).relu_(),
        *[(32768, 1024), (1024, 1024), (1024,)],
    ),
    "transposed": product(lambda xp, a, b: a.T @ b, (32768, 512), (32768, 512)),
    "batched": product(lambda xp, a, b: a @ b.swapaxes(1, 2), (1024, 256, 64), (1024, 256, 64)),
    "tiny_batched": product(matmul, (2_000_000, 3, 3), (2_000_000, 3, 3)),
    "relu_layer": product(
        lambda xp, a, b, c: xp.maximum(a @ b + c, 0),
        *[(32768, 1024), (1024, 1024), (1024,)],
        torch=lambda torch, a, b, c: torch.addmm(c, a, b).relu_(),
    ),
    "matvec": product(lambda xp, a, v: a @ v, (8192, 8192), (8192,)),
    "fused_matvec": product(lambda xp, a, v: xp.exp(-a * a) @ v, (8192, 8192), (8192,)),
}
for _name in CONVOLUTIONS:
    PRODUCTS |= convolutions(_name)

# Random numbers and low precision


def count(scale: float) -> int:
    return max(2**16, round(2**20 * scale) * 32)


class TorchGenerator:
    """The draws of a NumPy generator, by PyTorch."""

    def __init__(self, torch: Any) -> None:
        self.torch, self.device = torch, "cuda" if torch.cuda.is_available() else "cpu"

    def random(self, size: int) -> Any:
        return self.torch.rand(size, dtype=self.torch.float64, device=self.device)

    def standard_normal(self, size: int, dtype: Any = np.float64) -> Any:
        kind = getattr(self.torch, np.dtype(dtype).name)
        return self.torch.randn(size, dtype=kind, device=self.device)

    def integers(self, high: int, size: int) -> Any:
        return self.torch.randint(high, (size,), device=self.device)


@cache
def generator(xp: Any) -> Any:
    if xp.__name__ == "torch":
        return TorchGenerator(xp)
    return fuse.random.philox(0) if xp is fuse else xp.random.default_rng(0)


def draws(function: Any) -> Case:
    def drawn(xp: Any, size: int) -> Any:
        return function(xp, generator(xp), size)

    return Case(lambda rng, scale: [count(scale)], drawn, ("cupy", "torch"), agrees=alike)


def values(dtype: Any, rng: Any, scale: float) -> list[Any]:
    return [rng.standard_normal(count(scale), np.float32).astype(dtype, copy=False)]


def half_precision(dtype: Any, *peers: str, optional: tuple[str, ...] = ()) -> Case:
    def function(xp: Any, x: Any) -> Any:
        return x * x + x

    make, forms = partial(values, dtype), {"torch": function}
    return Case(make, function, peers, optional, forms=forms, agrees=within(1e-2))


FLOAT8 = ml_dtypes.float8_e4m3fn
FLOAT8_EXPONENT = int(ml_dtypes.finfo(FLOAT8).maxexp)


def torch_quantise(torch: Any, x: Any) -> Any:
    info, blocks = torch.finfo(torch.float8_e4m3fn), x.reshape(-1, 32)
    exponent = torch.frexp(blocks.abs().amax(1, keepdim=True))[1] - FLOAT8_EXPONENT
    scales = torch.exp2(exponent.clamp(min=-127).float())
    codes = (blocks / scales).clamp(-info.max, info.max).to(torch.float8_e4m3fn)
    return codes, scales.to(torch.float8_e8m0fnu)


TORCHES = ("torch", "torch.compile")
FAMILIES = {
    "monte_carlo_pi": draws(lambda xp, rng, size: families.hits(rng, size)),
    "option_price": draws(families.option_price),
    "uniform_float64": draws(lambda xp, rng, size: rng.random(size)),
    "normal_float32": draws(lambda xp, rng, size: rng.standard_normal(size, np.float32)),
    "integers_below_6": draws(lambda xp, rng, size: rng.integers(6, size=size)),
    "float16_chain": half_precision(np.float16, "cupy", *TORCHES),
    "bfloat16_chain": half_precision(ml_dtypes.bfloat16, *TORCHES, optional=("cupy",)),
    "quantise_float8": Case(
        partial(values, np.float32),
        partial(families.quantise, dtype=FLOAT8),
        TORCHES,
        forms={"torch": torch_quantise},
    ),
    "dequantise_float8": Case(
        lambda rng, scale: families.quantise(np, *values(np.float32, rng, scale), FLOAT8),
        lambda xp, codes, scales: families.dequantise(codes, scales),
        TORCHES,
        forms={"torch": lambda torch, codes, scales: codes.float() * scales.float()},
    ),
    # Neither peer converts to float4.
    "round_trip_float4": Case(
        partial(values, np.float32),
        partial(families.round_trip, dtype=ml_dtypes.float4_e2m1fn),
        peers=(),
    ),
}


class Suite(NamedTuple):
    cases: dict[str, Case]
    share: float  # of the benchmark's time


SUITES = {
    "kernels": Suite(KERNELS, 0.38),
    "programs": Suite(PROGRAMS, 0.23),
    "products": Suite(PRODUCTS, 0.16),
    "families": Suite(FAMILIES, 0.12),
    "steps": Suite(STEPS, 0.11),
}
CASES = {name: case for suite in SUITES.values() for name, case in suite.cases.items()}
assert len(CASES) == sum(len(suite.cases) for suite in SUITES.values()), "a name is used twice"
