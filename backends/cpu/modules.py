"""The libraries that a launch on the CPU needs: its kernel, and those that kernels share."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple
from weakref import WeakValueDictionary

from fuse.base.backend import Code

from ..common.cache import cached, lookup
from . import loops
from .compiler import Compiler, Recipe
from .cores import usable_cores
from .library import Library
from .plan import Blueprint, defines

MANY_SCALAR_BYTES = 160  # past this, prelude/cpu/elementwise.h loads scalars at each use
MAX_COMPILERS = 8


class Module(NamedTuple):
    key: tuple[object, ...]
    recipe: Callable[[], Recipe]
    shared: bool  # it serves all kernels, and is never unloaded

    def build(self) -> bytes:
        """The binary, from the disk if it is there. Only kernels are counted."""
        return cached(*self.recipe(), count=not self.shared)


_loaded: WeakValueDictionary[tuple[object, ...], Library] = WeakValueDictionary()
_shared: list[Library] = []


def kernel(compiler: Compiler, code: Code, blueprint: Blueprint, *more: str) -> Module:
    @cache  # a look on disk, the history and the compile each ask
    def recipe() -> Recipe:
        # Reordering frees a selection's masks sooner, but loads a long list of scalars too early.
        # In the passes of a row kernel it makes addresses spill.
        reorder = code.scalar_bytes <= MANY_SCALAR_BYTES or "where(" in code.source
        reorder &= not code.accumulators
        options = [*defines(code, blueprint), *more]
        return compiler.kernel(code.source, options, code.fast_math, reorder)

    return Module((compiler, code.key, blueprint, more), recipe, shared=False)


@cache
def runtime(compiler: Compiler) -> Module:
    return _shared_module(compiler, "cpu/runtime.cpp", "-pthread")


@cache
def replay(compiler: Compiler) -> Module:
    """What makes a captured function's launches."""
    return _shared_module(compiler, "cpu/replay.cpp")


@cache
def shuffler(compiler: Compiler, size: int) -> Module:
    """The quick strided copies for elements of `size` bytes."""
    return _shared_module(compiler, "cpu/shuffles.cpp", f"-DFUSE_ELEMENT_BYTES={size}")


@cache
def plain(compiler: Compiler) -> Module:
    """The kernel that stands in for any other."""
    return _shared_module(compiler, "cpu/plain.cpp")


@cache
def ready_made(compiler: Compiler, group: loops.Group) -> Module:
    def recipe() -> Recipe:
        return compiler.kernel(loops.source(group), [], fast_math=False, reorder=False)

    return Module((compiler, group), recipe, shared=True)


@cache
def loop_address(compiler: Compiler, loop: loops.Loop) -> int:
    return load([ready_made(compiler, loop.group)])[0].address(loop.symbol)


def _shared_module(compiler: Compiler, name: str, *options: str) -> Module:
    recipe = partial(compiler.library, f'#include "{name}"', options)
    return Module((compiler.vector_bytes, name, options), recipe, shared=True)


def loaded(module: Module) -> Library | None:
    return _loaded.get(module.key)


def is_cached(module: Module) -> bool:
    """Whether `find` would succeed. This loads and counts nothing."""
    return bool(loaded(module) or lookup(module.recipe().key, count=False))


def find(module: Module) -> Library | None:
    """A module's library, unless that would have to be compiled."""
    if library := _loaded.get(module.key):
        return library
    binary = lookup(module.recipe().key, count=not module.shared)
    return None if binary is None else _keep(module, binary)


def load(modules: Sequence[Module]) -> list[Library]:
    """Each module's library. Those that must be compiled are compiled side by side."""
    found = [_loaded.get(module.key) for module in modules]
    missing = {module.key: module for module, library in zip(modules, found) if not library}
    built = _build_together(missing.values(), usable_cores()) if len(missing) > 1 else {}
    return [
        library or loaded(module) or _keep(module, built.get(module.key) or module.build())
        for module, library in zip(modules, found)
    ]


def _keep(module: Module, binary: bytes) -> Library:
    # Another thread may have been quicker, and there must be only one runtime.
    library = _loaded.setdefault(module.key, Library(binary))
    if module.shared:
        library.unload.detach()
        _shared.append(library)
    return library


def _build_together(modules: Iterable[Module], cores: int) -> dict[tuple[object, ...], bytes]:
    """What fails on another thread is left out, to fail again where the caller sees it."""
    waiting = deque(modules)
    built = {}

    def work(ignored: type[Exception]) -> None:
        with suppress(ignored):
            while module := waiting.popleft():
                built[module.key] = module.build()

    helpers = []
    try:
        with suppress(RuntimeError):  # no thread can start once the interpreter is shutting down
            for _ in range(min(len(waiting), cores, MAX_COMPILERS) - 1):
                helper = threading.Thread(target=work, args=[Exception], name="fuse compiler")
                helper.start()
                helpers.append(helper)
        work(IndexError)
    finally:
        waiting.clear()
    for helper in helpers:
        helper.join()
    return built
