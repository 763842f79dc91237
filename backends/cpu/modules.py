"""The libraries that a launch on the CPU needs: its kernel, the runtime, and shufflers."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

from fuse.base.backend import Code

from .compiler import Compiler
from .library import Library
from .plan import Blueprint, defines

MANY_SCALAR_BYTES = 160  # past this, prelude/cpu/elementwise.h loads scalars at each use
MAX_COMPILERS = 8


class Module(NamedTuple):
    key: tuple[object, ...]
    build: Callable[[], bytes]
    shared: bool  # it serves all kernels, and is never unloaded


_loaded: WeakValueDictionary[tuple[object, ...], Library] = WeakValueDictionary()
_shared: list[Library] = []


def kernel(compiler: Compiler, code: Code, blueprint: Blueprint, *more: str) -> Module:
    def build() -> bytes:
        # Reordering frees a selection's masks sooner, but loads a long list of scalars too early.
        # In the passes of a row kernel it makes addresses spill.
        reorder = code.scalar_bytes <= MANY_SCALAR_BYTES or "where(" in code.source
        reorder &= not code.accumulators
        options = [*defines(code, blueprint), *more]
        return compiler.kernel(code.source, options, code.fast_math, reorder)

    return Module((compiler, code.key, blueprint, more), build, shared=False)


def runtime(compiler: Compiler) -> Module:
    return _shared_module(compiler, "cpu/runtime.cpp", "-pthread")


def shuffler(compiler: Compiler, size: int) -> Module:
    """The quick strided copies for elements of `size` bytes."""
    return _shared_module(compiler, "cpu/shuffles.cpp", f"-DFUSE_ELEMENT_BYTES={size}")


def _shared_module(compiler: Compiler, name: str, option: str) -> Module:
    build = partial(compiler.library, f'#include "{name}"', [option])
    return Module((compiler.vector_bytes, name, option), build, shared=True)


def load(modules: list[Module], cores: Callable[[], int]) -> list[Library]:
    """Each module's library. Those that must be compiled are compiled side by side."""
    found = {module.key: _loaded.get(module.key) for module in modules}
    missing = {module.key: module for module in modules if not found[module.key]}
    built = _build_together(missing.values(), cores()) if len(missing) > 1 else {}
    libraries = []
    for module in modules:
        if (library := _loaded.get(module.key)) is None:
            library = _loaded[module.key] = Library(built.get(module.key) or module.build())
            if module.shared:
                library.unload.detach()
                _shared.append(library)
        libraries.append(library)
    return libraries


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
