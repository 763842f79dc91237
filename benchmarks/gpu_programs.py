"""Whole programs at sizes that suit a GPU, for fuse against CuPy.

NumPy would take hours over these sizes. So each program is checked against it at a small size, and
at the full size the two engines are checked against each other.

Left out are the programs of benchmarks/programs that loop over elements, or that spend their time
in SciPy and pandas: they give a GPU nothing to do.
"""

import sys
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import whole_programs
from gpu_case import Case, within

sys.path.append(str(Path(__file__).parent / "programs"))

CHECKED_SCALE = 0.002


class Draws:
    """NumPy's random stream on a device. Only a program's first run draws, so none is timed."""

    def __init__(self, xp: Any, kept: dict[Any, Any], seed: int) -> None:
        self._xp, self._kept, self._seed = xp, kept, seed
        self._calls: list[Any] = []
        self._rng, self._drawn = np.random.default_rng(seed), 0

    def __getattr__(self, name: str) -> Any:
        return partial(self._draw, name)

    def _draw(self, name: str, *args: Any, **kwargs: Any) -> Any:
        self._calls.append((name, args, tuple(kwargs.items())))
        key = (self._seed, *self._calls)
        if key not in self._kept:
            for call, positional, named in self._calls[self._drawn :]:
                host = getattr(self._rng, call)(*positional, **dict(named))
            self._drawn, self._kept[key] = len(self._calls), self._xp.asarray(host)
        return self._kept[key].copy()


class Namespace:
    """`xp`, with NumPy's random numbers."""

    def __init__(self, xp: Any) -> None:
        self._xp, self.random = xp, self
        self.default_rng = partial(Draws, xp, {})

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, value := getattr(self._xp, name))
        return value


class CupyNamespace(Namespace):
    """And with what CuPy needs to take NumPy's spelling, all of it on the device."""

    def __init__(self, xp: Any) -> None:
        super().__init__(xp)
        self.uint8 = Cast(np.uint8)

    def dot(self, a: Any, b: Any) -> Any:
        return self._xp.dot(a, self._xp.asarray(b))

    def histogram(self, a: Any, bins: int, limits: Any) -> Any:
        return self._xp.histogram(a, bins, tuple(limits))


class Cast:
    """A scalar type that converts a device's array. NumPy's own would need it on the host."""

    def __init__(self, kind: type) -> None:
        self.dtype = np.dtype(kind)

    def __call__(self, array: Any) -> Any:
        return array.astype(self.dtype)


@cache
def namespace(xp: Any) -> Namespace:
    return CupyNamespace(xp) if xp.__name__ == "cupy" else Namespace(xp)


def gray_scott(xp: Any, scale: float) -> Any:
    return import_module("gray_scott").run(xp, side(2896, scale), steps(200, scale))


def shallow_water(xp: Any, scale: float) -> Any:
    n = side(1448, scale)
    return import_module("shallow_water").run(xp, n, steps(200, scale) * 0.2 / n)


def md(xp: Any, scale: float) -> Any:
    return import_module("md").run(xp, max(4, round(16 * scale ** (1 / 3))), steps(50, scale))


def mlp(xp: Any, scale: float) -> Any:
    batch = max(8, round(4096 * scale))
    return import_module("mlp").run(xp, epochs=steps(20, scale), batch=batch, n=8 * batch)


def cg(xp: Any, scale: float) -> Any:
    """The matrix-free half of the program; the other is SciPy's."""
    module = import_module("cg")
    b = xp.random.default_rng(0).normal(size=(side(2896, scale),) * 2)
    return module.solve(xp, module.laplace, b, maxiter=steps(200, scale))


def image(xp: Any, scale: float) -> Any:
    height, width = (side(n, scale) // 4 * 4 for n in (3056, 5432))
    y, x = xp.ogrid[:height, :width]
    rgb = xp.random.default_rng(0).integers(0, 40, (height, width, 3), dtype=np.uint8)
    rgb[..., 0] += (x * 200 // width).astype(np.uint8)
    rgb[..., 1] += ((x - width // 2) ** 2 + y**2 < height**2 // 4).astype(np.uint8) * 150
    return import_module("image").process(xp, rgb)


def sliced_physics(xp: Any, scale: float) -> Any:
    n = side(362, scale)
    return import_module("sliced_physics").run(xp, (n, n, 60), steps(40, scale))


def column_sweeps(xp: Any, scale: float) -> Any:
    return import_module("column_sweeps").run(xp, side(1448, scale), steps=1)


def side(at_one: int, scale: float) -> int:
    return max(16, round(at_one * scale**0.5))


def steps(most: int, scale: float) -> int:
    return most if scale >= 1 else 3


def program(function: Any, tolerance: float = 1e-4) -> Case:
    return Case(
        make=lambda rng, scale: [scale],
        function=lambda xp, scale: function(namespace(xp), scale),
        peers=("cupy",),
        agrees=within(tolerance),
        checked_scale=CHECKED_SCALE,
        times_kernels=False,
    )


_OWN = (gray_scott, shallow_water, md, cg, sliced_physics, column_sweeps)
PROGRAMS = {
    **{function.__name__: program(function) for function in _OWN},
    "mlp": program(mlp, 1e-2),  # a rounding may change which class wins
    "image": program(image, 1e-2),  # or tip a grey level over
    **{f"{name}_program": program(f) for name, f in whole_programs.PROGRAMS.items()},
}
