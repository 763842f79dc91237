"""Running the same launches on the CPU's plain path and on its compiled one."""

from contextlib import contextmanager
from functools import cache, partial

import numpy as np
from fuse_backends.common.planning import Refusal
from fuse_backends.cpu import blas, modules, paths
from fuse_backends.cpu.device import Cpu
from fuse_backends.cpu.launchers import _Needs
from fuse_backends.cpu.product_launchers import Product

import fuse
from fuse.base.elements import NARROW
from fuse.base.parts import in_turn


class _NeverCompiled(paths.Kernel):
    def compiled(self):
        return None

    def compile_if_hot(self):
        pass


class Switch:
    """Decides at each launch which path it takes, whatever has been compiled or planned."""

    def __init__(self, monkeypatch):
        self.plain, self.plain_launches, self.refusals, self.routines = False, 0, set(), set()
        self.products = set()  # each method, and whether its sums were in pieces
        usual = Cpu.prepare

        def prepare(device, code, problem):
            is_product = code.family == "product"
            if is_product and not isinstance(blas.blas(code, problem), Refusal):
                return usual(device, code, problem)
            make = partial(self._plain_product, device) if is_product else self._plain_launcher
            compiled = cache(lambda: usual(device, code, problem))
            plain = cache(lambda: make(code, problem))
            return lambda *args: ((self.plain and plain()) or compiled())(*args)

        monkeypatch.setattr(Cpu, "prepare", prepare)
        monkeypatch.setattr(Cpu, "prepare_parts", in_turn)
        monkeypatch.setattr(Cpu, "compile_ahead", lambda device, kernels: None)

    def _plain_product(self, device, code, problem):
        product = Product(code, problem)
        launcher = product.plain_launcher(device)

        def launch(*args):
            self.plain_launches += 1
            self.products.add((product.blocking.tile.method.name, product.blocking.pieces > 1))
            launcher(*args)

        return launch

    def _plain_launcher(self, code, problem):
        needs = _Needs(code, problem)
        kernel = _NeverCompiled(needs.compiler, code, needs.routine.blueprint)
        modules.load(kernel.obstacle(needs.shared)[1])
        if obstacle := kernel.obstacle(needs.shared)[0]:
            self.refusals.add(obstacle)
            return None
        needs.kernel = kernel
        launcher, routine = needs.interim_launcher(), needs.routine
        along = routine.lines if routine.blueprint.across else routine.lanes

        def launch(*args):
            self.plain_launches += 1
            self.routines.add((routine.name, routine.stepped, along.block < along.extent))
            with fuse.options(min_kernel_size=1, wait_for_compiler=False):
                launcher(*args)

        return launch

    @contextmanager
    def on_plain(self):
        self.plain = True
        try:
            yield
        finally:
            self.plain = False

    def compare(self, compute, note=None):
        """`compute()` gives arrays, which must have the same bits on either path."""
        with self.on_plain():
            plain = _read(compute())
        for index, (got, want) in enumerate(zip(plain, _read(compute()), strict=True)):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            np.testing.assert_array_equal(_bits(got), _bits(want), f"result {index} of {note}")


def _read(results):
    fuse.evaluate([result for result in results if not isinstance(result, np.ndarray)])
    return [np.array(result, order="C") for result in results]


def _bits(values):
    """Which NaN an operation gives is up to the compiler, so all count as one."""
    values = values.ravel()
    if values.dtype in NARROW:
        values = values.astype(np.float32)
    if values.dtype.kind in "fc":
        values = values.view(values.real.dtype)
        values = np.where(np.isnan(values), np.nan, values)
    return values.view(f"u{values.itemsize}")
