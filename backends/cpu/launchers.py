"""Launchers for the CPU's kernels, on the plain path or compiled."""

import struct
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache

from fuse.base.backend import ENTRY_POINT, Code, Compiled, Device, Launcher, Problem
from fuse.base.counters import counters
from fuse.base.errors import MissingCompilerError
from fuse.base.parts import Part, in_turn
from fuse.base.settings import current

from ..common.planning import Refusal
from . import blas, loops, modules, paths, products, runtime, scatters
from .compiler import find_compiler
from .cores import usable_cores
from .parts import PartsLauncher, Prepared
from .plan import Routine, pack, pack_head, shuffled_sizes
from .product_launchers import Product, ready_made_products
from .routines import choose


def compile_ahead(kernels: Sequence[tuple[Code, Problem]]) -> object:
    needs = [_Needs(code, problem) for code, problem in kernels if code.family != "product"]
    waits = [each for each in needs if current().wait_for_compiler or each.obstacle()[0]]
    return modules.load([module for each in waits for module in each.all()])


def prepare(device: Device, code: Code, problem: Problem) -> Launcher:
    if code.family == "product":
        return _prepare_product(device, code, problem)
    needs = _Needs(code, problem)
    launcher = _plain_or_compiled(needs)
    return scatters.launcher(code, problem, needs.routine, launcher) if code.combine else launcher


def _plain_or_compiled(needs: "_Needs") -> Launcher:
    (kernel,) = _ready([needs])
    return needs.compiled_launcher() if kernel.compiled() else needs.interim_launcher()


def prepare_parts(device: Device, parts: Sequence[Part]) -> Launcher:
    if any([part.code.family == "product" for part in parts]):
        return in_turn(device, parts)
    needs = [_Needs(part.code, part.problem) for part in parts]
    prepared = [
        Prepared(part, kernel, each.routine, each.plan())
        for part, each, kernel in zip(parts, needs, _ready(needs))
    ]
    (shared,) = modules.load(needs[0].shared[:1])
    return PartsLauncher(prepared, runtime.entry(shared, "fuse_launch_parts"))


def _ready(needs: Sequence["_Needs"]) -> list[paths.Kernel]:
    """The kernels, each either compiled or able to take the plain path."""
    waits = current().wait_for_compiler
    obstacles = [("it is asked for", []) if waits else each.obstacle() for each in needs]
    waiting = [each for each, (obstacle, _) in zip(needs, obstacles) if obstacle]
    loaded = modules.load([module for each in waiting for module in each.all()])
    kernels = []
    for each, (obstacle, lacking) in zip(needs, obstacles):
        if obstacle:  # one of its own, so that the library goes with the launcher
            kernels.append(paths.Kernel(each.compiler, each.code, each.routine.blueprint))
            kernels[-1].compiled()
            if lacking:
                paths.build_later(lacking)
        else:
            kernels.append(each.kernel)
            kernels[-1].compile_if_overdue()
    del loaded
    return kernels


def _prepare_product(device: Device, code: Code, problem: Problem) -> Launcher:
    if not isinstance(matrices := blas.blas(code, problem), Refusal):
        return blas.launcher(device, code, *matrices)
    product = Product(code, problem)
    if current().wait_for_compiler or product.kernel.compiled():
        return product.compiled_launcher(device)
    obstacle, lacking = _product_obstacle(product)
    if obstacle:
        launcher = product.compiled_launcher(device)
        paths.build_later(lacking)
        return launcher
    return product.interim_launcher(device)


def _product_obstacle(product: Product) -> tuple[str, list[modules.Module]]:
    obstacle, lacking = product.obstacle()
    reason, more = _Needs(*product.epilogue).obstacle() if product.epilogue else ("", [])
    return reason or obstacle, lacking + more


@lru_cache(maxsize=64)  # a plan asks twice, and its boxes are often alike
def _chosen(code: Code, problem: Problem, vector_bytes: int) -> tuple[Routine, list[int]]:
    routine = choose(code, problem, vector_bytes)
    return routine, shuffled_sizes(code, problem, routine)


class _Needs:
    """The routine for a launch that is no product, and the libraries that it takes."""

    def __init__(self, code: Code, problem: Problem) -> None:
        self.code, self.problem = code, problem
        self.compiler = compiler = find_compiler()
        self.routine, self.sizes = _chosen(code, problem, compiler.vector_bytes)
        self.shared = [modules.runtime(compiler)]
        self.shared += [modules.shuffler(compiler, size) for size in self.sizes]

    def all(self) -> list[modules.Module]:
        return [modules.kernel(self.compiler, self.code, self.routine.blueprint), *self.shared]

    @cached_property  # a second lookup may find that the one made ready has been dropped
    def kernel(self) -> paths.Kernel:
        return paths.kernel_for(self.compiler, self.code, self.routine.blueprint)

    def obstacle(self) -> tuple[str, list[modules.Module]]:
        """Why a launch must wait for the compiler, if it must, and what the plain path lacks."""
        kernel = self.kernel
        return ("", []) if kernel.compiled() else kernel.obstacle(self.shared)

    def plan(self) -> bytes:
        """The plan less its head."""
        libraries = zip(self.sizes, modules.load(self.shared)[1:])
        shufflers = {size: each.address("fuse_shuffler") for size, each in libraries}
        return pack(self.code, self.problem, self.routine, shufflers.__getitem__)

    def _caller(self) -> tuple[runtime.Entry, Callable[..., bytes]]:
        """The function that runs a plan, and one that packs addresses."""
        run = runtime.entry(modules.load(self.shared[:1])[0], "fuse_launch")
        return run, _address_packer(len(self.code.operands) + self.code.tables)

    def interim_launcher(self) -> Launcher:
        return paths.Interim(self.kernel, self.routine, self.plan(), *self._caller())

    def compiled_launcher(self) -> Launcher:
        library = modules.load(self.all())[0]
        plan = pack_head(self.code, self.routine.nanoseconds, library.address(ENTRY_POINT))
        plan += self.plan()
        run, pack_addresses = self._caller()

        def launch(
            addresses: Sequence[int], scalars: bytes, threads: int, loaded: object = library
        ) -> None:
            arguments = pack_addresses(*addresses) + scalars
            counters.launches += 1
            if run(plan, arguments, threads):
                raise MemoryError(runtime.NO_BUFFERS)

        return launch


def modules_of(code: Code, problem: Problem) -> list[modules.Module]:
    """The libraries of a compiled launch that is not through BLAS."""
    if code.family == "product":
        return [Product(code, problem).kernel.module, modules.runtime(find_compiler())]
    return _Needs(code, problem).all()


def compiled_plan(code: Code, problem: Problem) -> bytes:
    """What `fuse_launch` takes. It holds for as long as the caller keeps the libraries loaded."""
    needs = _Needs(code, problem)
    library = modules.load(needs.all())[0]
    head = pack_head(code, needs.routine.nanoseconds, library.address(ENTRY_POINT))
    return head + needs.plan()


@cache
def _address_packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"={count}q").pack


def compiler_version() -> str:
    return find_compiler().version


def compile_for(code: Code, problem: Problem, target: str) -> Compiled:
    if code.family != "product":
        kernel = _Needs(code, problem).all()[0]
    elif isinstance(matrices := blas.blas(code, problem), Refusal):
        kernel = Product(code, problem).kernel.module
    else:
        return compile_for(*blas.epilogue(code, matrices[1]), target)
    return Compiled(kernel.build(), "", "")


def build_loops() -> None:
    compiler = find_compiler()
    wanted = [modules.runtime(compiler), modules.plain(compiler)]
    wanted += [modules.shuffler(compiler, size) for size in (1, 2, 4, 8)]
    wanted += ready_made_products(compiler)
    modules.load(
        wanted + [modules.ready_made(compiler, g) for g in loops.GROUPS if loops.members(g)]
    )


def has_loops(types: Sequence[str]) -> bool:
    try:
        compiler = find_compiler()
    except MissingCompilerError:
        return False
    if current().wait_for_compiler:
        return True
    wanted = [modules.runtime(compiler), modules.plain(compiler)]
    wanted += [modules.shuffler(compiler, min(loops.SIZES[name], 8)) for name in types]
    wanted += [modules.ready_made(compiler, loops.Group("basic", name)) for name in types]
    lacking = [module for module in dict.fromkeys(wanted) if not modules.find(module)]
    paths.build_later(lacking, may_wait=False)
    return not lacking


def path_of(code: Code, problem: Problem) -> tuple[str, str]:
    if code.family == "product":
        if isinstance(matrices := blas.blas(code, problem), Refusal):
            product = Product(code, problem)
            return _path_of(product.kernel, lambda: _product_obstacle(product)[0])
        if code.plain:
            return "BLAS", "it needs no kernel"
        code, problem = blas.epilogue(code, matrices[1])
    needs = _Needs(code, problem)
    kernel = needs.kernel
    return _path_of(kernel, lambda: kernel.obstacle(needs.shared)[0])


def _path_of(kernel: paths.Kernel, obstacle: Callable[[], str]) -> tuple[str, str]:
    if current().wait_for_compiler:
        return "compiled", "wait_for_compiler is set"
    if not kernel.is_interim and modules.is_cached(kernel.module):
        return "compiled", "its kernel is ready"
    if kernel.is_interim and kernel.compiled():
        return "compiled", f"its kernel is ready; launches on the plain path: {kernel.launches:,}"
    reason = obstacle()
    return ("compiled", reason) if reason else ("plain", kernel.status())


def launch_settings(code: Code, problem: Problem, target: str) -> dict[str, object]:
    path, why = path_of(code, problem)
    return _routine_settings(code, problem) | {"path": f"{path} ({why})"}


def _routine_settings(code: Code, problem: Problem) -> dict[str, object]:
    if code.family == "product":
        if not isinstance(blas.blas(code, problem), Refusal):
            return {"routine": "BLAS" if code.plain else "BLAS, then the epilogue"}
        return products.packed(code, problem, find_compiler().vector_bytes).settings()
    routine = choose(code, problem, find_compiler().vector_bytes)
    lanes, lines = routine.lanes, routine.lines
    return {
        "routine": routine.name + (", pass by pass" if routine.stepped else ""),
        "lanes": routine.blueprint.lanes,
        "tile": (min(lines.tile, lines.extent), min(lanes.tile, lanes.block, lanes.extent)),
        "blocks": (-(-lines.extent // lines.block), -(-lanes.extent // lanes.block)),
        "threads": min(routine.threads, usable_cores()),
        "streaming stores": routine.stream,
    }
